//! The periodic look at all streams, after which the tags that are due are carried.
//!
//! A shard that does not answer costs only its own part: no lock is held while it is waited for, and
//! its streams are never taken for gone.

use std::sync::Arc;
use std::time::Duration;

use crate::budget::Budget;
use crate::cluster::ShardSpec;
use crate::error::{Kind, Result};
use crate::fleet::{Access, Filter, Freshness, ShardRead, streams};
use crate::stream::{Column, Columns};
use crate::write::{Backends, Carry, carry};

/// How many workflows one carry locks. An operator's write to any of them waits for it.
const CARRIED_AT_ONCE: usize = 64;

/// One round. `budget` makes that of each part of it.
pub(crate) async fn round(backends: &Arc<Backends>, budget: impl Fn() -> Budget) -> Result<()> {
    let Carry { workflows, topology, shards, wait } = look(backends, &budget()).await?;
    // A reverse workflow inherits from its partner, which therefore comes first.
    let mut workflows = Vec::from_iter(workflows);
    workflows.sort_by_key(|workflow| workflow.is_reverse());
    let carry = async |workflows: &[_]| {
        let (workflows, topology, shards) =
            (workflows.iter().cloned().collect(), topology.clone(), shards.clone());
        carry::run(backends, Carry { workflows, topology, shards, wait }, &budget()).await
    };
    let mut outcome = Ok(());
    for batch in workflows.chunks(CARRIED_AT_ONCE) {
        if carry(batch).await.is_ok() {
            continue;
        }
        for workflow in batch.chunks(1) {
            match carry(workflow).await {
                // Someone is at work on it, and the next round will see.
                Err(error) if error.kind() == Kind::LockTimeout => {}
                carried => outcome = outcome.and(carried),
            }
        }
    }
    outcome
}

/// Reads every stream, and finds the workflows that are not as the journal remembers them.
async fn look(backends: &Backends, budget: &Budget) -> Result<Carry> {
    let Backends { shards, journal, .. } = backends;
    let topology = shards.topology(Freshness::Recent).await?;
    let all =
        |shard: &Arc<ShardSpec>| ShardRead { shard: shard.clone(), filter: Filter::default() };
    let (reads, counter) = (Vec::from_iter(topology.shards.iter().map(all)), budget.counter());
    let columns = Columns::of(&[Column::Workflow, Column::Tags]);
    // A primary that has been demoted may show streams that are long gone, so it counts as silent.
    let (streams, silent) =
        streams::survey(shards, &reads, columns, Access::Write, &|row| counter.admit(row)).await;
    if let Some(error) = silent.of_statement() {
        return Err(error.clone());
    }
    let is_silent = |shard: &Arc<_>| silent.0.iter().any(|(it, _)| Arc::ptr_eq(it, shard));
    let answered: Vec<_> = topology.shards.iter().filter(|it| !is_silent(it)).cloned().collect();

    let lineages = journal.lineages(None).await?;
    let mut workflows =
        budget.compute(|| Ok(carry::outdated(&streams, &topology, &answered, &lineages)))?;
    if !workflows.is_empty() {
        // Recovery finishes these first.
        let pending = journal.pending().await?;
        workflows.retain(|workflow| !pending.iter().any(|it| it.workflows.contains(workflow)));
    }
    Ok(Carry { workflows, topology, shards: answered, wait: Duration::ZERO })
}
