//! A VDiff, added up over the shards that run it. Only counts and states are here: its reports,
//! positions and errors can hold the application's rows, and never leave the shards.

use std::collections::{BTreeMap, BTreeSet};

use super::Workflow;

/// One run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Vdiff {
    pub uuid: String,
    /// The shards that have it.
    pub shards: BTreeSet<String>,
    pub state: State,
    /// Whether any shard is going to go on with it.
    pub is_under_way: bool,
    /// These times are in UTC, as MySQL prints them.
    pub created: String,
    pub started: Option<String>,
    /// When the last of the shards that have completed it did so.
    pub completed: Option<String>,
    pub tables: BTreeMap<String, Comparison>,
}

/// What has come of comparing one table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Comparison {
    /// How many shards have it.
    pub shards: usize,
    pub state: State,
    pub rows_compared: i64,
    pub mismatched: i64,
    pub extra_source: i64,
    pub extra_target: i64,
    /// Vitess's own finding.
    pub has_mismatch: bool,
}

/// In the order in which one shard's state outweighs another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    #[default]
    Completed,
    Pending,
    Started,
    Error,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Running,
    Clean,
    Mismatch,
    Error,
    Stopped,
}

impl State {
    /// A state that Vitess does not have is an error, so that it cannot pass for clean.
    pub fn named(name: &[u8]) -> Self {
        let all = [Self::Completed, Self::Pending, Self::Started, Self::Stopped];
        all.into_iter().find(|state| state.name().as_bytes() == name).unwrap_or(Self::Error)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Pending => "pending",
            Self::Started => "started",
            Self::Error => "error",
            Self::Stopped => "stopped",
        }
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Clean => "clean",
            Self::Mismatch => "mismatch",
            Self::Error => "error",
            Self::Stopped => "stopped",
        }
    }
}

impl Vdiff {
    /// Whether each of its workflow's shards has it. vtctld creates it on each shard by itself.
    pub fn covers(&self, shards: &BTreeSet<&str>) -> bool {
        shards.iter().all(|shard| self.shards.contains(*shard))
    }

    /// Whether some shard is at work on it, and has not listed its tables yet.
    pub fn is_beginning(&self) -> bool {
        let is_listed = self.tables.values().any(|table| table.shards == self.shards.len());
        matches!(self.state, State::Pending | State::Started) && !is_listed
    }

    pub fn has_mismatch(&self) -> bool {
        self.tables.values().any(|table| table.has_mismatch)
    }

    pub fn verdict(&self, workflow: &Workflow) -> Verdict {
        match self.tables.values().map(|table| table.state).fold(self.state, State::max) {
            State::Stopped => Verdict::Stopped,
            State::Error => Verdict::Error,
            State::Pending | State::Started => Verdict::Running,
            State::Completed if self.has_mismatch() => Verdict::Mismatch,
            State::Completed if self.covers(&workflow.shards()) => Verdict::Clean,
            State::Completed => Verdict::Error,
        }
    }

    /// When it was completed, unless a shard has yet to.
    pub fn completion(&self) -> Option<&str> {
        self.completed.as_deref().filter(|_| self.state == State::Completed)
    }

    /// The state of one of its tables, which a shard that has not begun does not list yet.
    pub fn state_of(&self, table: &Comparison) -> State {
        if table.shards < self.shards.len() { table.state.max(self.state) } else { table.state }
    }
}
