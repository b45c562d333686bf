//! The shards, the journal and the evaluator, as every statement and timer is handed them.

use std::sync::Arc;

use tokio_util::task::TaskTracker;

use crate::fleet::{Lane, Shards};
use crate::journal::Journal;
use crate::read::Evaluations;

/// What statements run against, under one configuration.
pub(crate) struct Backends {
    pub shards: Shards,
    pub journal: Journal,
    pub evaluations: Arc<Evaluations>,
    /// The work that no client can cut short, and that shutdown waits for.
    pub tasks: TaskTracker,
}

impl Backends {
    /// The same, for work of another kind.
    pub fn in_lane(&self, lane: Lane) -> Arc<Self> {
        let Self { shards, journal, evaluations, tasks } = self;
        Arc::new(Self {
            shards: shards.in_lane(lane),
            journal: if lane == Lane::Urgent { journal.urgent() } else { journal.clone() },
            evaluations: evaluations.clone(),
            tasks: tasks.clone(),
        })
    }
}
