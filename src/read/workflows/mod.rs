//! The tables that have a row for each workflow, or for each thing about one. `group` fetches what
//! they need beside the streams, and only if the query names a column that needs it.

pub(super) mod problems;
pub(super) mod progress;
pub(super) mod summaries;
pub(crate) mod vdiffs;
