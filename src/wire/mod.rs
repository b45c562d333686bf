//! The MySQL protocol, towards clients.

mod handler;

pub(crate) use handler::{Login, Prepared, SERVER_VERSION, Session, Sessions, Status};
