//! The MySQL protocol, towards clients.
//!
//! `opensrv-mysql` runs the command loop and writes the responses. It trusts its input and cannot
//! express some fields that drivers rely on, so it runs behind the adapter in [`opensrv`]:
//!
//! ```text
//! socket -> transport -> frontend -> stub -> opensrv-mysql -> shim -> Handler
//! socket <- transport <- send buffer <------ opensrv-mysql <- shim <- Answer
//! ```
//!
//! [`transport`] frames packets under the limits of size and time, and [`login`] authenticates the
//! client. [`frontend`] then reads each command, and [`shim`] runs it on the client's [`Handler`].
//! What a connection holds counts against the process's memory limit: see [`memory`].

mod codec;
mod command;
mod compression;
mod connection;
mod cursor;
mod frontend;
mod full_login;
mod handler;
mod handshake;
mod listener;
mod login;
mod memory;
mod opensrv;
mod packet;
mod parameters;
mod password;
mod shim;
mod statements;
pub(crate) mod tls;
mod transport;

#[cfg(fuzzing)]
pub(crate) use connection::{ListenerState, serve};
pub(crate) use handler::{Answer, Handler, Login, Prepared, SERVER_VERSION, Sessions, Status};
pub(crate) use listener::listen;
