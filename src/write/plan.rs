//! Plans a write on the topology as it is now.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::roll_forward::Reach;
use super::{Carry, Origin, Resolved, undo};
use crate::budget::Budget;
use crate::change::{Change, ChangeSet};
use crate::cluster::{StreamKey, WorkflowKey};
use crate::config::Limits;
use crate::error::Result;
use crate::fleet::{Freshness, ShardRead, Shards, Topology};
use crate::gather::Caller;
use crate::journal::Journal;
use crate::plan::{GroupWritePlan, UpdatePlan, plan_group_write, plan_update};
use crate::row::Warning;
use crate::statement::Write;
use crate::stream::Column;

/// With more pairs of a keyspace and a name than this, it is cheaper to read first, and then to
/// lock those that exist.
const MOST_LOCKED_UNSEEN: usize = 4096;

pub(super) struct WritePlan<'a> {
    pub action: PlannedWrite<'a>,
    pub topology: Arc<Topology>,
    ignores_locks: bool,
}

pub(super) enum PlannedWrite<'a> {
    Update(Box<UpdatePlan>),
    Group(GroupWritePlan),
    Undo(Change),
    Commit(&'a Arc<ChangeSet>),
    Carry(&'a Carry),
}

/// Where a write keeps to known keyspaces, vtctld is asked only to confirm those, so that the size
/// and the health of the others cost it nothing.
pub(super) async fn plan<'a>(
    origin: &'a Origin,
    shards: &Shards,
    journal: &Journal,
    caller: &Caller,
    budget: &Budget,
    warnings: &mut Vec<Warning>,
) -> Result<WritePlan<'a>> {
    let plan_on = async |topology: Arc<Topology>| -> Result<WritePlan<'a>> {
        let action = match origin {
            Origin::Autocommit(write) | Origin::InTransaction(write) => match write {
                Write::Update(update) => {
                    let plan = budget.compute(|| plan_update(update, &caller.scope(&topology)))?;
                    PlannedWrite::Update(Box::new(plan))
                }
                Write::Group(write) => {
                    PlannedWrite::Group(plan_group_write(write, &caller.scope(&topology))?)
                }
                Write::Undo(id) => {
                    PlannedWrite::Undo(undo::find(journal, *id, &caller.user).await?)
                }
            },
            Origin::Commit(set) => {
                // The configuration may have been reloaded since the statements were checked.
                set.check_allowed(&caller.user)?;
                PlannedWrite::Commit(set)
            }
            Origin::Carry(carry) => PlannedWrite::Carry(carry),
        };
        Ok(WritePlan { action, topology, ignores_locks: caller.ignores_locks })
    };
    if let Origin::Carry(carry) = origin {
        return plan_on(carry.topology.clone()).await;
    }
    if let Some(remembered) = shards.remembered()
        && let Ok(plan) = plan_on(remembered).await
        && let Some(keyspaces) = plan.depends_only_on(caller)
    {
        let answers = join_all(keyspaces.iter().map(|it| shards.confirms(&plan.topology, it)));
        if answers.await.into_iter().all(|confirmed| confirmed) {
            return Ok(plan);
        }
    }
    let topology = shards.topology(Freshness::Current).await?;
    warnings.extend(topology.warning());
    plan_on(topology).await
}

impl WritePlan<'_> {
    /// The keyspaces whose shards are all that it needs of the topology, if there are such.
    fn depends_only_on(&self, caller: &Caller) -> Option<Vec<String>> {
        match &self.action {
            // A new cell is checked against the cells of the whole cluster.
            PlannedWrite::Update(plan) if plan.assigned.contains(&Column::Cell) => None,
            PlannedWrite::Update(plan) if let Some(only) = plan.only_keyspace() => {
                Some(vec![only.into()])
            }
            PlannedWrite::Group(plan) if let Some(only) = plan.members.only_keyspace() => {
                Some(vec![only.into()])
            }
            _ => caller.user.keyspaces.clone(),
        }
    }

    /// The workflows that it is known to concern before any stream is read.
    pub fn workflows(&self) -> BTreeSet<WorkflowKey> {
        match &self.action {
            PlannedWrite::Update(plan) => named_by(&target(plan).reads),
            PlannedWrite::Group(plan) => named_by(&plan.members.reads),
            PlannedWrite::Undo(change) => change.workflows(),
            PlannedWrite::Commit(set) => set.workflows(),
            PlannedWrite::Carry(carry) => carry.workflows.clone(),
        }
    }

    /// The shards that may be contacted on its behalf.
    pub fn reach(&self) -> Reach {
        let of_workflows = || self.workflows().into_iter().map(|it| it.keyspace).collect();
        let of_reads =
            |reads: &[ShardRead]| reads.iter().map(|it| it.shard.keyspace.clone()).collect();
        let (keyspaces, left_out) = match &self.action {
            PlannedWrite::Update(plan) => {
                (of_reads(&target(plan).reads), target(plan).left_out.clone())
            }
            PlannedWrite::Group(plan) => {
                (of_reads(&plan.members.reads), plan.members.left_out.clone())
            }
            PlannedWrite::Undo(_) => (of_workflows(), Vec::new()),
            PlannedWrite::Commit(set) => (of_workflows(), set.left_out.clone()),
            PlannedWrite::Carry(carry) => {
                let unread = self.topology.shards.iter().filter(|it| !carry.shards.contains(it));
                (of_workflows(), unread.cloned().collect())
            }
        };
        Reach { keyspaces: Some(keyspaces), left_out, ignores_locks: self.ignores_locks }
    }

    /// Whether it will ask this shard.
    pub fn needs(&self, keyspace: &str, shard: &str) -> bool {
        let PlannedWrite::Update(plan) = &self.action else {
            return self.reach().includes(keyspace, shard);
        };
        let routes = plan.read.sources.iter().map(|source| &source.route);
        let mut reads = routes.flat_map(|route| route.reads.iter().chain(&route.siblings));
        reads.any(|read| read.shard.keyspace == keyspace && read.shard.shard == shard)
    }

    /// Whether it may write this stream, given that it concerns the stream's workflow.
    pub fn may_write(&self, key: &StreamKey) -> bool {
        match &self.action {
            PlannedWrite::Update(plan) => {
                target(plan).reads.iter().any(|read| key.is_on(&read.shard))
            }
            PlannedWrite::Group(plan) => {
                plan.members.reads.iter().any(|read| key.is_on(&read.shard))
            }
            PlannedWrite::Undo(_) => true,
            PlannedWrite::Commit(set) => set.get(&key.keyspace, &key.shard, key.id).is_some(),
            PlannedWrite::Carry(carry) => carry.shards.iter().any(|shard| key.is_on(shard)),
        }
    }

    /// How long it waits for its workflows' lock.
    pub fn patience(&self, limits: &Limits) -> Duration {
        if let PlannedWrite::Carry(carry) = self.action { carry.wait } else { limits.turn_timeout }
    }

    /// The carry that has to come first, if there is one.
    pub fn carry_for(&self, resolved: &mut Resolved, limits: &Limits) -> Option<Carry> {
        if resolved.to_carry.is_empty() {
            return None;
        }
        let (shards, mut workflows) = (take(&mut resolved.read), take(&mut resolved.to_carry));
        let names: BTreeSet<_> = workflows.iter().map(WorkflowKey::partner_name).collect();
        workflows
            .extend(take(&mut resolved.partners).into_iter().filter(|it| names.contains(&it.name)));
        Some(Carry {
            workflows,
            topology: self.topology.clone(),
            shards,
            wait: limits.turn_timeout,
        })
    }
}

/// The workflows that these reads ask for by name.
fn named_by(reads: &[ShardRead]) -> BTreeSet<WorkflowKey> {
    let alike = |a: &ShardRead, b: &ShardRead| {
        a.shard.keyspace == b.shard.keyspace && a.filter.workflows == b.filter.workflows
    };
    let keys = reads.chunk_by(alike).map(|run| &run[0]).flat_map(|ShardRead { shard, filter }| {
        let names = filter.workflows.iter().flatten().cloned();
        names.map(|name| WorkflowKey { keyspace: shard.keyspace.clone(), name })
    });
    let keys: Vec<_> = keys.take(MOST_LOCKED_UNSEEN + 1).collect();
    if keys.len() > MOST_LOCKED_UNSEEN { BTreeSet::new() } else { BTreeSet::from_iter(keys) }
}

/// The route to the table under change.
fn target(plan: &UpdatePlan) -> &crate::plan::Route {
    &plan.read.sources[0].route
}
