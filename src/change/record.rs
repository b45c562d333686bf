//! A change as the journal keeps it: who asked for what, and how far each stream has come.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::Operation;
use crate::cluster::{StreamKey, User, WorkflowKey};
use crate::stream::{Column, shown, values};

/// One committed statement or transaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Change {
    pub id: u64,
    pub time: SystemTime,
    pub user: String,
    pub statement: String,
    pub status: ChangeStatus,
    /// In the order of their keys.
    pub streams: Vec<StreamChange>,
    pub operation: Option<Operation>,
}

/// What a change does to one stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StreamChange {
    pub key: StreamKey,
    /// The stored name, which tells the stream from a later one that has the same id.
    pub workflow: Option<Bytes>,
    /// In the table's order. An edit may leave a value as it is: a restated `state`. An action has none.
    pub edits: Arc<[Edit]>,
    /// Whether the tablet has to reload the stream.
    pub reload: bool,
    pub progress: Progress,
}

/// One column's value before and after, as stored: `None` is NULL, and `old` need not be UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Edit {
    pub column: Column,
    pub old: Option<Bytes>,
    pub new: Option<Bytes>,
}

/// How far a change has come on one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Progress {
    /// Not known to be stored.
    Pending,
    /// COMMIT was sent, and no answer came.
    Unknown,
    /// Stored, but the tablet has not picked it up.
    NotReloaded,
    /// Stored, and picked up where that matters.
    Applied,
    /// The stream is gone or holds a third value, and was left alone.
    Overtaken,
    /// An operator gave it up.
    Abandoned,
}

/// How far a change has come as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChangeStatus {
    Pending,
    Done,
    Overtaken,
    Abandoned,
}

impl Change {
    /// How many streams have come this far.
    pub fn count(&self, progress: Progress) -> u64 {
        self.streams.iter().filter(|stream| stream.progress == progress).count() as u64
    }

    /// Whether it was a call to vtctld, which edits no row.
    pub fn is_action(&self) -> bool {
        self.streams.iter().all(|stream| stream.edits.is_empty())
    }

    /// Gives up the streams that are not finished.
    pub fn abandon(&mut self) {
        let unfinished = self.streams.iter_mut().filter(|stream| !stream.progress.is_terminal());
        unfinished.for_each(|stream| stream.progress = Progress::Abandoned);
        self.status = ChangeStatus::of(&self.streams);
    }

    pub fn workflows(&self) -> BTreeSet<WorkflowKey> {
        let mut all = workflow_keys(self.streams.iter().map(|it| (&it.key, &it.workflow)));
        all.extend(self.operation.iter().flat_map(|it| &it.workflows).cloned());
        all
    }

    /// The streams on which there is still something to do.
    pub fn unfinished(&self) -> impl Iterator<Item = &StreamChange> {
        self.streams.iter().filter(|stream| !stream.progress.is_terminal())
    }

    /// The workflows that recovery has to lock. Those of any two attempts at one change overlap,
    /// since a stream that is finished stays so.
    pub fn unfinished_workflows(&self) -> BTreeSet<WorkflowKey> {
        workflow_keys(self.unfinished().map(|stream| (&stream.key, &stream.workflow)))
    }

    /// Whether all its streams and workflows are in the user's keyspaces.
    pub fn is_visible_to(&self, user: &User) -> bool {
        self.streams.iter().all(|stream| user.sees(&stream.key.keyspace))
            && self.operation.iter().flat_map(|it| &it.workflows).all(|it| user.sees(&it.keyspace))
    }
}

/// The workflows of some streams, each given by its key and its stored workflow name.
pub(super) fn workflow_keys<'a>(
    streams: impl Iterator<Item = (&'a StreamKey, &'a Option<Bytes>)>,
) -> BTreeSet<WorkflowKey> {
    let mut distinct = BTreeSet::new();
    distinct.extend(streams.map(|(key, name)| (&*key.keyspace, name)));
    distinct.into_iter().map(|(keyspace, name)| workflow_key(keyspace, name)).collect()
}

pub(super) fn workflow_key(keyspace: &str, name: &Option<Bytes>) -> WorkflowKey {
    let name = shown(name.as_deref().unwrap_or_default()).into_owned();
    WorkflowKey { keyspace: keyspace.to_owned(), name }
}

impl StreamChange {
    pub fn workflow_key(&self) -> WorkflowKey {
        workflow_key(&self.key.keyspace, &self.workflow)
    }

    pub fn shares_shard_with(&self, other: &Self) -> bool {
        self.key.shares_shard_with(&other.key)
    }

    /// Whether it starts or stops the stream, or makes sure that it runs or stands as its row says.
    pub fn sets_state(&self) -> bool {
        self.edits.iter().any(|edit| edit.column == Column::State)
    }

    pub fn sets_overrides(&self) -> bool {
        self.edits.iter().any(|edit| edit.column == Column::Overrides)
    }

    pub fn stops(&self) -> bool {
        self.edits.iter().any(|edit| values::is_stop(edit.column, edit.new.as_deref()))
    }

    /// Whether it does more than tag and stop its stream.
    pub fn exceeds_a_stop(&self) -> bool {
        let is_within = |edit: &Edit| {
            edit.column == Column::Tags || values::is_stop(edit.column, edit.new.as_deref())
        };
        !self.edits.iter().all(is_within)
    }

    /// Whether a protected stream may take it.
    pub fn only_tags(&self) -> bool {
        self.edits.iter().all(|edit| edit.column == Column::Tags)
    }
}

impl Edit {
    /// Whether the value differs afterwards.
    pub fn changes(&self) -> bool {
        self.old != self.new
    }
}

impl Progress {
    /// Whether nothing is left to do for the stream.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Applied | Self::Overtaken | Self::Abandoned)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Unknown => "unknown",
            Self::NotReloaded => "not reloaded",
            Self::Applied => "applied",
            Self::Overtaken => "overtaken",
            Self::Abandoned => "abandoned",
        }
    }
}

impl ChangeStatus {
    /// The status that follows from the streams' progress.
    pub fn of(streams: &[StreamChange]) -> Self {
        let any = |progress| streams.iter().any(|stream| stream.progress == progress);
        if streams.iter().any(|stream| !stream.progress.is_terminal()) {
            Self::Pending
        } else if any(Progress::Abandoned) {
            Self::Abandoned
        } else if any(Progress::Overtaken) {
            Self::Overtaken
        } else {
            Self::Done
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Done => "done",
            Self::Overtaken => "overtaken",
            Self::Abandoned => "abandoned",
        }
    }
}
