//! The MySQL protocol, towards clients.
//!
//! `opensrv-mysql` runs the command loop, but is not fit for a bare socket: it trusts what a client
//! sends, and leaves out of its answers much that drivers rely on. So it runs behind an adapter,
//! and never sees a byte that a client wrote:
//!
//! ```text
//! socket -> link -> login
//!                \> inbound -> opensrv-mysql -> shim -> Session
//! socket <- link <- outbox  <- opensrv-mysql <- shim <- Reply
//! ```
//!
//! [`link`] frames packets under the limits of size and time. [`inbound`] parks each command's
//! payload and hands the crate a stub of a few bytes. [`shim`] runs what is parked on the client's
//! [`Session`], and tells the [`outbox`] how to correct each packet that the crate is about to write.
//! A result's columns and rows go straight to the outbox.

mod client;
mod codec;
mod command;
mod connection;
mod handler;
mod handshake;
mod inbound;
mod link;
mod listener;
mod login;
mod outbox;
mod packets;
mod parameters;
mod password;
mod row;
mod shim;
mod statements;
pub(crate) mod tls;

#[cfg(fuzzing)]
pub(crate) use connection::{Host, serve};
pub(crate) use handler::{Answer, Login, Prepared, SERVER_VERSION, Session, Sessions, Status};
pub(crate) use listener::listen;
