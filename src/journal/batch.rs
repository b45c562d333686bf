//! What the journal's storage is given, and what it answers.

use std::str::FromStr;

use tokio::time::Instant;

use super::bound_sql::BoundSql;
use super::fault::{Cause, StorageFault};

/// Stored bytes are held as the driver reads them, as rows, and decoded.
pub(super) const STORED_COPIES: usize = 3;

/// What a batch is for. Each purpose has a connection of its own, so that a long read of the
/// history delays no change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BatchKind {
    Read,
    History,
    /// Survives the proxy's death, but perhaps not a power cut.
    Write,
    /// On disk before it is answered, and with it every write before it.
    DurableWrite,
}

impl BatchKind {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::DurableWrite)
    }
}

pub(super) struct Batch {
    pub kind: BatchKind,
    pub statements: Vec<BoundSql>,
    pub deadline: Instant,
}

/// A row of a result, with numbers in decimal.
pub(super) struct StoredRow(pub Vec<Vec<u8>>);

impl StoredRow {
    pub fn bytes(&self, column: usize) -> &[u8] {
        self.0.get(column).map_or(&[], Vec::as_slice)
    }

    pub fn text(&self, column: usize) -> String {
        String::from_utf8_lossy(self.bytes(column)).into_owned()
    }

    pub fn number<T: FromStr>(&self, column: usize) -> Result<T, StorageFault> {
        self.text(column)
            .parse()
            .map_err(|_| StorageFault::new(Cause::Damaged, "a number is not valid"))
    }
}
