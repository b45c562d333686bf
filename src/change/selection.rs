//! Which part of the history a query can match.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::StreamKey;
use crate::cluster::subset::{both, either};

/// At least the changes that a query can match. `None` is any.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Selection {
    pub ids: Option<BTreeSet<i64>>,
    /// By [`ChangeStatus::name`](super::ChangeStatus::name).
    pub statuses: Option<BTreeSet<String>>,
    /// A change has one of these streams, and its others do not matter.
    pub streams: Option<BTreeSet<StreamKey>>,
    /// A change has a stream of a workflow with one of these names.
    pub workflows: Option<BTreeSet<String>>,
}

impl Selection {
    /// What both select. The streams and the workflows may be of two rows of one change, so of two
    /// such lists only the first counts.
    pub fn and(self, other: Self) -> Self {
        Self {
            ids: both(self.ids, other.ids),
            statuses: both(self.statuses, other.statuses),
            streams: self.streams.or(other.streams),
            workflows: self.workflows.or(other.workflows),
        }
    }

    /// At least what either selects.
    pub fn or(self, other: Self) -> Self {
        Self {
            ids: either(self.ids, other.ids),
            statuses: either(self.statuses, other.statuses),
            streams: either(self.streams, other.streams),
            workflows: either(self.workflows, other.workflows),
        }
    }

    /// Keeps those of a shard's stream ids that matter.
    pub fn retain(&self, keyspace: &Arc<str>, shard: &Arc<str>, ids: &mut Vec<i64>) {
        let Some(streams) = &self.streams else { return };
        let key = |id| StreamKey { keyspace: keyspace.clone(), shard: shard.clone(), id };
        let is_on_shard = streams.range(key(i64::MIN)..=key(i64::MAX)).next().is_some();
        ids.retain(|id| is_on_shard && streams.contains(&key(*id)));
    }
}
