//! Carries the tags that are due, after a look at all streams. A carry may wait for a row's lock, so it
//! runs beside the monitor's rounds and holds none of them up.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::JoinHandle;

use super::FleetSurvey;
use crate::backends::Backends;
use crate::budget::Budget;
use crate::cluster::WorkflowKey;
use crate::error::{Error, Result};
use crate::group::due;
use crate::write::{Carry, carry};

/// How many workflows one carry locks. An operator's write to any of them waits for it.
const CARRIED_AT_ONCE: usize = 64;

#[derive(Default)]
pub(super) struct Carrier {
    /// The last carries. They end in the first of their failures, which has been logged.
    task: Option<JoinHandle<Option<Error>>>,
}

impl Carrier {
    /// Begins to carry for the workflows that are not as the journal remembers them, unless the last
    /// carries are still under way. `budget` makes that of each.
    pub async fn carry_tags(
        &mut self,
        look: &FleetSurvey,
        backends: &Arc<Backends>,
        budget: impl Fn() -> Budget + Send + Sync + 'static,
    ) -> Result<()> {
        let Some(logged) = self.task.as_mut().map_or(Some(Ok(None)), FutureExt::now_or_never)
        else {
            return Ok(());
        };
        self.task = None;
        let workflows = outdated(look, backends).await?;
        if workflows.is_empty() {
            return Ok(());
        }
        let (topology, shards, shared) =
            (look.topology.clone(), look.answered.clone(), backends.clone());
        let all = Carry { workflows: Default::default(), topology, shards, wait: Duration::ZERO };
        self.task = Some(backends.tasks.spawn(async move {
            let (logged, mut first) = (logged.ok().flatten(), None);
            let carry = |some: &[WorkflowKey]| {
                carry::run(&shared, Carry { workflows: some.iter().cloned().collect(), ..all.clone() }, &budget())
            };
            for batch in workflows.chunks(CARRIED_AT_ONCE) {
                if batch.len() > 1 && carry(batch).await.is_ok() {
                    continue;
                }
                for one in batch.chunks(1) {
                    let Err(error) = carry(one).await else { continue };
                    if first.is_none() && logged.as_ref() != Some(&error) {
                        let WorkflowKey { keyspace, name } = &one[0];
                        tracing::warn!(keyspace, workflow = name, %error, "tags cannot be carried yet");
                    }
                    first.get_or_insert(error);
                }
            }
            first
        }));
        Ok(())
    }
}

async fn outdated(
    FleetSurvey { topology, streams, answered, budget, .. }: &FleetSurvey,
    backends: &Backends,
) -> Result<Vec<WorkflowKey>> {
    let lineages = backends.journal.lineages(None).await?;
    let mut workflows = budget
        .compute(|| Ok(Vec::from_iter(due::outdated(streams, topology, answered, &lineages))))?;
    if !workflows.is_empty() {
        // Recovery finishes these first.
        let pending = backends.journal.pending().await?;
        workflows.retain(|workflow| !pending.iter().any(|it| it.workflows.contains(workflow)));
    }
    // A reverse workflow inherits from its partner, which therefore comes first.
    workflows.sort_by_key(WorkflowKey::is_reverse);
    Ok(workflows)
}
