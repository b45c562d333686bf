//! Counts the rows and bytes that one statement holds.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::config::Limits;
use crate::error::{Result, bail};
use crate::row::Row;

/// What a value counts for, beside its text.
const VALUE_BYTES: usize = 32;

#[derive(Default)]
pub(crate) struct Budget {
    rows: AtomicUsize,
    bytes: AtomicUsize,
}

impl Budget {
    pub fn spend(&self, row: Row, limits: &Limits) -> Result<()> {
        const WAY_OUT: &str = "Name a workflow or a shard, or select fewer columns.";
        let bytes: usize =
            row.cells().map(|value| VALUE_BYTES + value.bytes().map_or(0, <[u8]>::len)).sum();
        if self.rows.fetch_add(1, Relaxed) >= limits.gathered_rows {
            let limit = limits.gathered_rows;
            bail!(
                TooBig,
                "The statement needs more than {limit} rows (limits.gathered_rows). {WAY_OUT}"
            );
        }
        if self.bytes.fetch_add(bytes, Relaxed) + bytes > limits.gathered_bytes {
            let limit = limits.gathered_bytes;
            bail!(
                TooBig,
                "The statement needs more than {limit} bytes (limits.gathered_bytes). {WAY_OUT}"
            );
        }
        Ok(())
    }

    pub fn reset(&self) {
        self.rows.store(0, Relaxed);
        self.bytes.store(0, Relaxed);
    }
}
