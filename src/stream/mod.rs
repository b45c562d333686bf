//! Vitess's rules for a stream: its columns, what they may hold, and what follows from them.
//! Nothing here does I/O.

mod column;
mod gtid;
mod holds;
pub(crate) mod overrides;
pub(crate) mod progress;
mod protection;
mod row;
pub(crate) mod source;
pub(crate) mod tags;
pub(crate) mod values;
mod writable;

pub(crate) use column::{Column, Columns};
pub(crate) use gtid::GtidSet;
pub(crate) use holds::{Hold, Holds};
pub(crate) use protection::{MERGE_MARK, Protection, is_migration_id, unprotected};
pub(crate) use row::{Stream, WorkflowType, shown};
pub(crate) use writable::{Cells, Surroundings, WRITABLE, Writable};
