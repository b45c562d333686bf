//! Vitess's rules for a stream: its columns, what they may hold, and what follows from them.
//! Nothing here does I/O.

mod column;
mod names;

pub(crate) use column::{Column, Columns};
pub(crate) use names::{StreamKey, TabletAlias};
