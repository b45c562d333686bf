//! Who asked for a write and in what words, and the one line that the log gets for it.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::change::ChangeStatus;
use crate::error::{Error, Kind};

/// Shared by a session and the task that runs its write. Whichever learns the outcome first writes
/// the line, so there is exactly one, even if the client has left or its time has run out.
pub(crate) struct Audit {
    pub user: String,
    pub statement: String,
    client: String,
    /// Whether it gets a line only if it has changed a stream.
    quiet: bool,
    logged: AtomicBool,
}

impl Audit {
    /// A transaction that only locked rows has no `statement`, and gets no line.
    pub fn new(user: &str, client: SocketAddr, statement: String) -> Self {
        let logged = statement.is_empty().into();
        Self { user: user.to_owned(), statement, client: client.to_string(), quiet: false, logged }
    }

    /// A carry has no client. Whoever began it reports its failure.
    pub(super) fn of_carry(user: &str) -> Self {
        let statement = "/* carry tags to the streams that Vitess has made */".to_owned();
        let (client, logged) = Default::default();
        Self { user: user.to_owned(), statement, client, quiet: true, logged }
    }

    /// Logs a failure, or an outcome for which the journal has no new change.
    pub fn log(&self, result: Result<&str, &Error>) {
        let Some(Self { user, client, statement, quiet: false, .. }) = self.claim() else { return };
        match result {
            Ok(outcome) => tracing::info!(user, client, statement, outcome, "write"),
            Err(error) => {
                let (code, error) = (error.code(), error.clone().of_write());
                let outcome = if error.kind() == Kind::Incomplete { "pending" } else { "refused" };
                tracing::info!(user, client, statement, outcome, code, %error, "write");
            }
        }
    }

    /// Logs a change that the journal has.
    pub fn log_change(&self, change: u64, status: ChangeStatus, streams: usize, shards: usize) {
        let Some(Self { user, client, statement, .. }) = self.claim() else { return };
        let outcome = status.name();
        tracing::info!(user, client, statement, outcome, change, streams, shards, "write");
    }

    /// Logs a change that the journal may or may not have.
    pub fn log_in_doubt(&self, error: &Error) {
        let Some(Self { user, client, statement, .. }) = self.claim() else { return };
        tracing::warn!(user, client, statement, outcome = "unknown", %error, "write");
    }

    fn claim(&self) -> Option<&Self> {
        (!self.logged.swap(true, Relaxed)).then_some(self)
    }
}
