//! What a write does to streams, as data. Nothing here does I/O.
//!
//! A [`ChangeSet`] is a write that is not committed yet: for each stream, the values that were read
//! and those to store. A [`Change`] is a committed one as the journal keeps it, with how far each
//! stream has come; one that calls Vitess also has an [`Operation`]. A [`Lineage`] is what is remembered
//! of a workflow's tags.

mod lineage;
mod operation;
mod record;
mod selection;
mod set;

pub(crate) use self::lineage::{Lineage, Lineages, ShardLineage, Sighted, Sighting};
pub(crate) use self::operation::{Operation, WorkflowClaim};
pub(crate) use self::record::{Change, ChangeStatus, Edit, Progress, StreamChange};
pub(crate) use self::selection::Selection;
pub(crate) use self::set::{ChangeSet, StreamWrite, WriteRun};
