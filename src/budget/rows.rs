//! Counts rows against `limits.gathered_rows`, `limits.gathered_bytes` and the process's memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Budget;
use crate::error::{Result, bail};
use crate::row::Row;

/// What a value counts for, beside its text.
const VALUE_BYTES: usize = 32;
/// What a row takes of memory beside its values: its place in a grid, and the stream made of it.
const ROW_BYTES: usize = 64;
/// Reading the clock for every row would cost as much as counting it.
const ROWS_BETWEEN_CHECKS: usize = 256;
/// Memory is reserved so far ahead, since all threads share its count.
const STEP_BYTES: usize = 4096;

/// For one task, which may move between threads.
pub(crate) struct RowCounter<'a> {
    budget: &'a Budget,
    rows: AtomicUsize,
    bytes: AtomicUsize,
}

impl<'a> RowCounter<'a> {
    pub(super) fn new(budget: &'a Budget) -> Self {
        Self { budget, rows: 0.into(), bytes: 0.into() }
    }

    /// Counts one more row. Fails if that passes a limit, the statement's deadline included.
    pub fn admit(&self, row: Row) -> Result<()> {
        const WAY_OUT: &str = "Name a workflow or a shard, or select fewer columns.";
        let Budget { deadline, memory, gathered_rows, gathered_bytes } = self.budget;
        let bytes = VALUE_BYTES * row.cells().len() + row.string_bytes();
        let rows = add(&self.rows, 1);
        if rows > *gathered_rows {
            bail!(
                TooBig,
                "The statement needs more than {gathered_rows} rows (limits.gathered_rows). \
                 {WAY_OUT}"
            );
        }
        let all_bytes = add(&self.bytes, bytes);
        if all_bytes > *gathered_bytes {
            bail!(
                TooBig,
                "The statement needs more than {gathered_bytes} bytes (limits.gathered_bytes). \
                 {WAY_OUT}"
            );
        }
        if rows.is_multiple_of(ROWS_BETWEEN_CHECKS) {
            deadline.check()?;
        }
        let held = ROW_BYTES * rows + all_bytes;
        let [before, now] =
            [held - ROW_BYTES - bytes, held].map(|it| it.next_multiple_of(STEP_BYTES));
        if now > before { memory.grow(now - before) } else { Ok(()) }
    }
}

/// Returns the sum. `fetch_add` would wait until the row that has just been copied is in memory.
fn add(count: &AtomicUsize, more: usize) -> usize {
    let sum = count.load(Relaxed) + more;
    count.store(sum, Relaxed);
    sum
}
