//! The protections of whole workflows, each with who is behind it.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Protection, Stream};
use crate::cluster::WorkflowKey;
use crate::error::excerpt;

/// One reason why a stream is protected. The lesser of two is the one that `protected` shows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hold {
    pub protection: Protection,
    /// A sentence on who holds the stream, where more is known than the protection says.
    pub holder: Option<Arc<str>>,
}

impl Hold {
    /// The holds that a stream's own shard shows.
    pub fn of(stream: &Stream) -> impl Iterator<Item = Self> + use<> {
        let own = Protection::of(stream).map(|protection| {
            let table =
                stream.indexed_table.as_ref().filter(|_| protection == Protection::IndexBuild);
            let holder = table.map(|it| format!("It is indexing '{}'.", excerpt(it)).into());
            Self { protection, holder }
        });
        let vdiff = stream.vdiff.as_ref().map(|uuid| Self {
            protection: Protection::Vdiff,
            holder: Some(format!("VDiff {} would start it again.", excerpt(uuid)).into()),
        });
        own.into_iter().chain(vdiff)
    }

    /// Whether it rules out a change of more than tags, which may or may not be a stop.
    pub fn forbids(&self, is_stop: bool) -> bool {
        self.protection != if is_stop { Protection::Merge } else { Protection::Vdiff }
    }
}

/// The protection's name, who is behind it, and the way out.
impl std::fmt::Display for Hold {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (name, release) = (self.protection.name(), self.protection.release());
        let holder = self.holder.as_ref().map(|holder| format!(" {holder}")).unwrap_or_default();
        write!(f, "({name}).{holder} It is released by {release}")
    }
}

/// The holds on some workflows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Holds(HashMap<WorkflowKey, Vec<Hold>>);

impl Holds {
    pub fn add(&mut self, workflow: &WorkflowKey, hold: Hold) {
        let holds = self.0.entry(workflow.clone()).or_default();
        if let Err(at) = holds.binary_search(&hold) {
            holds.insert(at, hold);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, other: &Self) {
        for (workflow, holds) in &other.0 {
            holds.iter().for_each(|hold| self.add(workflow, hold.clone()));
        }
    }

    /// Adds what these streams extend to their whole workflows.
    pub fn add_streams<'a>(&mut self, streams: impl IntoIterator<Item = &'a Stream>) {
        for stream in streams {
            for hold in Hold::of(stream).filter(|hold| hold.protection.covers_workflow()) {
                self.add(&stream.workflow_key(), hold);
            }
        }
    }

    /// The first hold on a workflow that rules a change out.
    pub fn forbidding(&self, workflow: &WorkflowKey, is_stop: bool) -> Option<&Hold> {
        self.0.get(workflow)?.iter().find(|hold| hold.forbids(is_stop))
    }

    /// Tells each stream of its workflow's holds.
    pub fn apply(&self, streams: &mut [Stream]) {
        for stream in streams.iter_mut().filter(|_| !self.0.is_empty()) {
            stream.inherited = self.0.get(&stream.workflow_key()).cloned().unwrap_or_default();
        }
    }
}
