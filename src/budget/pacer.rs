//! Checks a statement's deadline during a pass over its rows.

use std::cell::Cell;

use super::Deadline;
use crate::error::Result;

/// Reading the clock costs more than testing a row, so it is read once for this many.
const ROWS_PER_CHECK: usize = 64;

pub(crate) struct Pacer<'a> {
    deadline: &'a Deadline,
    rows: Cell<usize>,
}

impl<'a> Pacer<'a> {
    pub fn new(deadline: &'a Deadline) -> Self {
        Self { deadline, rows: Cell::new(0) }
    }

    /// Counts one row. Fails if the statement has timed out or been killed.
    pub fn step(&self) -> Result<()> {
        let done = self.rows.replace(self.rows.get() + 1);
        if done.is_multiple_of(ROWS_PER_CHECK) { self.deadline.check() } else { Ok(()) }
    }
}
