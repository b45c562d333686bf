//! What can go wrong with the journal's storage, and what an operator should do about it.

use crate::config::JournalLocation;
use crate::error::{Error, Kind};

/// A failed call to the storage.
#[derive(Debug)]
pub(super) struct StorageFault {
    pub cause: Cause,
    /// The storage's own words.
    detail: String,
    /// Whether the write may have taken effect, or may yet.
    pub in_doubt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// No answer, or a refusal that has no cause of its own here.
    Unavailable,
    /// Another process holds the write lock.
    Busy,
    Full,
    Damaged,
    /// Written by a later release.
    Newer,
    /// Another program's database.
    Foreign,
    /// The file can be neither opened nor created.
    BadPath,
    /// The writer's lock has lapsed.
    Lapsed,
}

impl StorageFault {
    pub fn new(cause: Cause, detail: impl ToString) -> Self {
        Self { cause, detail: detail.to_string(), in_doubt: false }
    }

    pub fn timeout() -> Self {
        Self::new(Cause::Unavailable, "no answer within limits.shard_timeout")
    }

    pub fn lapsed() -> Self {
        Self::new(Cause::Lapsed, "it was not renewed within limits.turn_lease")
    }

    pub fn doubted(self, in_doubt: bool) -> Self {
        Self { in_doubt: self.in_doubt || in_doubt, ..self }
    }

    /// Whether only another configuration or another release can help.
    pub fn is_permanent(&self) -> bool {
        matches!(self.cause, Cause::Newer | Cause::Foreign | Cause::BadPath)
    }

    pub fn explain(&self, location: &JournalLocation) -> Error {
        let (place, check) = match location {
            JournalLocation::Sqlite(path) => {
                (path.display().to_string(), "Check its disk and its permissions.")
            }
            JournalLocation::Mysql { server, database } => (
                format!("mysql://{}/{database}", server.address),
                "Check that the server is up and writable, and the account's grants.",
            ),
        };
        let (state, way_out) = match self.cause {
            Cause::Unavailable => ("is unavailable", check),
            Cause::Busy => ("is locked", "Try again; if it lasts, end the process that holds it."),
            Cause::Full => ("is full", "Free some space on its disk."),
            Cause::Damaged => (
                "is damaged",
                "Move it aside to start an empty one, then look for split workflows with \
                 SELECT * FROM vrproxy.workflows WHERE NOT uniform.",
            ),
            Cause::Newer => ("was written by a newer vrproxy", "Upgrade this proxy."),
            Cause::Foreign => ("is another program's database", "Set journal to another path."),
            Cause::BadPath => {
                ("cannot be opened", "Set journal to a path in a directory that vrproxy may write.")
            }
            Cause::Lapsed => ("has ended this proxy's lock on the workflow", "Try again."),
        };
        Kind::Journal.error(format!("The journal {place} {state} ({}). {way_out}", self.detail))
    }
}
