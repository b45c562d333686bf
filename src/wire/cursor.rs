//! A read-only cursor: a result that its client fetches some rows at a time.

use std::ops::Range;
use std::sync::Arc;

use crate::budget::Reservation;
use crate::row::{Field, Grid, Rows};

/// As in MySQL, the whole result is computed first, so later statements do not change it.
pub(super) struct ResultCursor {
    pub fields: Arc<[Field]>,
    pub rows: Grid,
    fetched: usize,
    /// Counts the rows, and the buffers of a fetch.
    _memory: Reservation,
}

/// The answer to one fetch.
pub(super) struct CursorBatch {
    pub rows: Range<usize>,
    /// Whether the fetch asked for more rows than were left, which closes the cursor.
    pub is_last: bool,
}

impl ResultCursor {
    pub fn new(Rows { fields, rows }: Rows, memory: Reservation) -> Self {
        Self { fields: fields.into(), rows, fetched: 0, _memory: memory }
    }

    /// Moves past at most so many rows.
    pub fn advance(&mut self, count: u32) -> CursorBatch {
        let (start, wanted) = (self.fetched, self.fetched.saturating_add(count as usize));
        self.fetched = wanted.min(self.rows.len());
        CursorBatch { rows: start..self.fetched, is_last: wanted > self.rows.len() }
    }
}
