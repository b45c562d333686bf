//! A client that has logged in: what the inbound half and the shim share. The crate reads a command
//! and then answers it, so the two never want it at once.

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::link::Link;
use super::statements::Statements;
use super::{Session, packets};
use crate::error::{Error, Kind};
use crate::row::Parameter;

pub(super) type Shared<'a, S> = Arc<Mutex<Client<'a, S>>>;

pub(super) struct Client<'a, S> {
    pub link: &'a mut Link,
    pub session: S,
    pub statements: Statements,
    pub multi_statements: bool,
    pub shutdown: CancellationToken,
    /// The request slot: what the stub that the crate has been handed stands for.
    pub parked: Request,
    /// Why the inbound half has ended the crate's loop.
    pub restart: Option<Restart>,
}

/// The part of a command that the crate does not get to see.
#[derive(Default)]
pub(super) struct Request {
    /// A statement, or the name of a database, in the client's character set.
    pub text: Arc<[u8]>,
    pub parameters: Vec<Parameter>,
}

/// A command after which the crate must start afresh, and so forget its prepared statements.
pub(super) enum Restart {
    Reset,
    ChangeUser(Vec<u8>),
}

impl<S: Session> Client<'_, S> {
    /// An ERR packet in the client's character set.
    pub fn error_packet(&self, error: &Error) -> Vec<u8> {
        packets::error(error, &self.session.encode(error.message()))
    }
}

pub(super) fn shutting_down() -> Error {
    Kind::ShuttingDown.error("The proxy is shutting down; nothing more was run. Connect again.")
}
