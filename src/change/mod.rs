//! Writing.

pub(crate) mod journal;
mod record;

pub(crate) use record::{Change, ChangeStatus, Edit, Progress, StreamChange};
