//! The periodic look at all streams, after which the tags that are due are carried.
//!
//! A shard that does not answer costs only its own part: no lock is held while it is waited for, and
//! its streams are never taken for gone.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::budget::Budget;
use crate::cluster::ShardSpec;
use crate::error::{Kind, Result};
use crate::fleet::{Access, Filter, Freshness, ShardRead, streams};
use crate::row::Row;
use crate::stream::{Column, Columns};
use crate::write::{Backends, Carry, carry};

/// How many workflows one carry locks. An operator's write to any of them waits for it.
const CARRIED_AT_ONCE: usize = 64;

/// How many shards it reads at once. It is in no hurry, and a client's statement that comes meanwhile
/// then finds the connection to most shards free.
const READ_AT_ONCE: usize = 16;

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
    let (counter, columns) = (budget.counter(), Columns::of(&[Column::Workflow, Column::Tags]));
    let admit = |row: Row| counter.admit(row);
    let survey = async |shard: Arc<ShardSpec>| {
        let all = [ShardRead { shard: shard.clone(), filter: Filter::default() }];
        // A primary that has been demoted may show streams that are long gone, so it counts as silent.
        (shard, streams::survey(shards, &all, columns, Access::Write, &admit).await)
    };
    let mut surveys =
        stream::iter(topology.shards.clone()).map(survey).buffer_unordered(READ_AT_ONCE);
    let (mut streams, mut answered) = (Vec::new(), Vec::new());
    while let Some((shard, (found, faults))) = surveys.next().await {
        if let Some(error) = faults.of_statement() {
            return Err(error.clone());
        }
        answered.extend(faults.0.is_empty().then_some(shard));
        streams.extend(found);
    }
    answered.sort_by(|a, b| (&a.keyspace, &a.shard).cmp(&(&b.keyspace, &b.shard)));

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
