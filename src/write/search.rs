//! The workflows that a write has to lock. A statement that selects by tag learns them by reading,
//! and then has to read again with their locks held, when it may find more.
//!
//! A group that keeps growing would keep it reading. So after a few readings the search is *closed*:
//! a workflow that was not in the group at any of them has joined since the statement began, and is
//! left alone, whole, as if it had joined just after the statement.

use std::collections::BTreeSet;

use super::Resolved;
use crate::cluster::WorkflowKey;
use crate::error::{Result, bail};

const OPEN_READINGS: usize = 2;
/// After so many, streams have kept changing under the statement, and it gives up.
const MOST_READINGS: usize = 8;

pub(super) struct Search {
    pub workflows: BTreeSet<WorkflowKey>,
    widenings: usize,
    readings: usize,
}

impl Search {
    /// Begins with the workflows that the write names.
    pub fn new(workflows: BTreeSet<WorkflowKey>) -> Self {
        Self { workflows, widenings: 0, readings: 1 }
    }

    /// The only workflows that the write may still touch, once the search is closed.
    pub fn closed(&self) -> Option<&BTreeSet<WorkflowKey>> {
        (self.widenings >= OPEN_READINGS).then_some(&self.workflows)
    }

    /// Adds what a reading has found, for the next one.
    pub fn widen(&mut self, resolved: &Resolved) -> Result<()> {
        self.workflows.extend(resolved.workflows.iter().chain(&resolved.to_carry).cloned());
        self.widenings += 1;
        if !self.may_repeat() {
            bail!(Conflict, "The workflows that match keep changing. Try again.");
        }
        Ok(())
    }

    /// Counts one more reading, if there may be one.
    pub fn may_repeat(&mut self) -> bool {
        self.readings += 1;
        self.readings <= MOST_READINGS
    }
}
