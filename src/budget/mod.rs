//! What a statement may use up: time, rows, and its share of the process's memory.

mod deadline;
mod memory;
mod pacer;
mod rows;

pub(crate) use self::deadline::Deadline;
pub(crate) use self::memory::{Memory, Priority, Reservation};
pub(crate) use self::pacer::Pacer;
pub(crate) use self::rows::RowCounter;
use crate::config::Limits;
use crate::error::Result;

/// A statement that holds less memory than this has too little text, and too few rows, to keep a
/// thread busy for long.
const LIGHT: usize = 1 << 20;

/// The limits of one statement, and the memory that it holds.
pub(crate) struct Budget {
    pub deadline: Deadline,
    pub memory: Reservation,
    gathered_rows: usize,
    gathered_bytes: usize,
}

impl Budget {
    pub fn new(limits: &Limits, deadline: Deadline, memory: Reservation) -> Self {
        let Limits { gathered_rows, gathered_bytes, .. } = *limits;
        Self { deadline, memory, gathered_rows, gathered_bytes }
    }

    /// Begins to count one set of rows: all that is gathered, a table, or the result.
    pub fn counter(&self) -> RowCounter<'_> {
        RowCounter::new(self)
    }

    /// Runs a step that does no I/O: in place if the statement is small, and otherwise as
    /// [`Deadline::compute`] does.
    pub fn compute<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.memory.bytes() < LIGHT { work() } else { self.deadline.compute(work) }
    }
}
