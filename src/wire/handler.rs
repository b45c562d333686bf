//! What the protocol layer needs of the rest of the proxy: accounts to check a login against, and
//! a session to hand each command to.

use std::net::SocketAddr;
use std::ops::Range;

use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

use crate::budget::Reservation;
use crate::error::Result;
use crate::row::{Field, Parameter, Reply};

/// The version in the greeting and in `VERSION()`. Drivers choose their SQL by it.
pub(crate) const SERVER_VERSION: &str = concat!("8.4.0-vrproxy-", env!("CARGO_PKG_VERSION"));

/// An authenticated client.
#[derive(Clone, Debug)]
pub(crate) struct Login {
    pub connection_id: u32,
    pub peer: SocketAddr,
    pub user: String,
    pub database: Option<String>,
    /// The collation id in the client's handshake.
    pub collation: u16,
    /// `CLIENT_FOUND_ROWS`: rows affected are the matched rows, not the changed ones.
    pub found_rows: bool,
    /// The name of the TLS cipher suite, on an encrypted connection.
    pub cipher: Option<String>,
}

/// What every OK and EOF packet tells the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub autocommit: bool,
    pub in_transaction: bool,
    pub warnings: u16,
}

/// A prepared statement's number of parameters, and the columns of its result.
#[derive(Clone, Debug)]
pub(crate) struct Prepared {
    pub parameters: u16,
    pub fields: Vec<Field>,
}

/// A statement's reply, and the memory that it counts for until it has been sent.
pub(crate) struct Answer {
    pub reply: Reply,
    pub memory: Reservation,
}

/// Knows the users, and opens their sessions.
pub(crate) trait Sessions: Send + Sync + 'static {
    type Session: Handler;

    /// The password of a configured user.
    fn password(&self, user: &str) -> Option<SecretString>;

    /// Begins a session after a login or a change of user. Fails past `limits.connections`, and on
    /// a database that does not exist.
    fn open(&self, login: Login) -> impl Future<Output = Result<Self::Session>> + Send;
}

/// One client's state. Dropping it rolls back, and any of its futures may be dropped at any time.
/// SQL arrives, and result sets leave, in the client's character set.
pub(crate) trait Handler: Send + Sync + 'static {
    fn status(&self) -> Status;

    /// An empty reservation for the bytes of a command whose SQL begins so.
    fn reservation(&self, sql: &[u8]) -> Reservation;

    /// The byte ranges of the statements in a `COM_QUERY`. There is always at least one.
    fn split(&self, sql: &[u8]) -> Vec<Range<usize>>;

    /// Runs one statement. `parameters` is `None` for a `COM_QUERY`.
    fn execute(
        &mut self,
        sql: &[u8],
        parameters: Option<&[Parameter]>,
    ) -> impl Future<Output = Result<Answer>> + Send;

    /// Checks a statement without running it. The caller keeps the text for [`Handler::execute`].
    fn prepare(&mut self, sql: &[u8]) -> impl Future<Output = Result<Prepared>> + Send;

    /// `COM_INIT_DB`.
    fn use_database(&mut self, name: &[u8]) -> impl Future<Output = Result<()>> + Send;

    /// `COM_FIELD_LIST`.
    fn fields(&self, table: &[u8]) -> Result<Vec<Field>>;

    /// `COM_STATISTICS`.
    fn statistics(&self) -> String;

    /// `COM_RESET_CONNECTION`: forgets all but the user and the database.
    fn reset(&mut self);

    /// An error message or info line in the client's character set.
    fn encode(&self, message: &str) -> Vec<u8>;

    /// Cancelled when the connection is to close at once: by `KILL`, or as its user is removed.
    fn killed(&self) -> CancellationToken;
}
