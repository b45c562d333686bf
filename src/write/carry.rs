//! Keeps groups whole: gives a workflow's tags to the streams that Vitess makes in place of its own.
//!
//! The journal has a [`Lineage`](crate::change::Lineage) for each workflow. Every write of tags updates it in the transaction
//! that records the write, and a *carry* brings it up to date with the shards. A carry is a write
//! like any other, by the user `vrproxy`; most have nothing to store but lineages.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{Audit, Origin, Request, Resolved, submit};
use crate::backends::Backends;
use crate::budget::Budget;
use crate::cluster::{ShardSpec, WorkflowKey};
use crate::config::MonitorSettings;
use crate::error::{Kind, Result};
use crate::fleet::{Access, Topology};
use crate::gather::{Caller, Gatherer, Tagged};
use crate::group::due;
use crate::journal::Journal;
use crate::stream::{Column, Columns};

/// Some workflows whose lineages may be out of date.
#[derive(Clone)]
pub(crate) struct Carry {
    pub workflows: BTreeSet<WorkflowKey>,
    pub topology: Arc<Topology>,
    /// The shards to read. Each has just answered, so that no lock is held while a dead one is asked.
    pub shards: Vec<Arc<ShardSpec>>,
    /// How long to wait for the workflows' lock.
    pub wait: Duration,
}

/// Runs a carry. It is boxed because a write may begin one.
pub(crate) fn run<'a>(
    backends: &'a Arc<Backends>,
    carry: Carry,
    budget: &Budget,
) -> BoxFuture<'a, Result<()>> {
    let caller = Caller::proxy();
    let audit = Arc::new(Audit::of_carry(&caller.user.name));
    // It has a point of no return of its own, after which the statement that began it can still end.
    let budget =
        Budget::new(backends.shards.limits(), budget.deadline.fork(), budget.memory.sibling());
    let request = Request { origin: Origin::Carry(carry), caller, budget: budget.into(), audit };
    Box::pin(async move { submit(backends, request, &mut Vec::new()).await.map(drop) })
}

/// Runs the carry that a write needs first. Error 1180 would promise that write too, so a carry that
/// is left pending is like any other change in its way: it is rolled forward, or the write fails.
pub(super) async fn run_first(
    backends: &Arc<Backends>,
    carry: Carry,
    budget: &Budget,
) -> Result<()> {
    match run(backends, carry, budget).await {
        Err(error) if error.kind() == Kind::Incomplete => Ok(()),
        outcome => outcome,
    }
}

/// The tags that are due, and the lineages once they are stored.
pub(super) async fn resolve(
    Carry { workflows, shards, .. }: &Carry,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<Resolved> {
    let due = due::of(workflows, shards, Access::Write, gatherer, journal).await?;
    let tags = Columns::of(&[Column::Tags]);
    let mut resolved = Resolved { lineages: due.lineages, ..Resolved::new(tags, gatherer.budget) };
    for (stream, due) in &due.streams {
        let writes = vec![(Column::Tags, Some(due.to_string().into()))];
        resolved.add(stream, tags, writes, gatherer.scope.user, || false)?;
    }
    Ok(resolved)
}

/// A caller who sees the streams as they would be after a carry. Nothing is written.
pub(super) async fn imagine(
    carry: &Carry,
    backends: &Backends,
    caller: &Caller,
    budget: &Budget,
) -> Result<Caller> {
    let proxy = Caller::proxy();
    let gatherer = Gatherer::new(&backends.shards, &carry.topology, &proxy, budget);
    let mut carried = resolve(carry, &gatherer, &backends.journal).await?.set;
    if let Some(own) = &caller.uncommitted {
        Arc::make_mut(&mut carried).extend(own);
    }
    Ok(Caller { uncommitted: Some(carried), ..caller.clone() })
}

/// Updates the lineages for what a statement writes, or else says which workflows have to be carried
/// before it can be resolved. `seen` are the streams whose tags it has read.
pub(super) async fn follow(
    resolved: &mut Resolved,
    seen: &Tagged,
    journal: &Journal,
    config: &MonitorSettings,
) -> Result<()> {
    let retagged = resolved.set.retagged_workflows();
    let workflows: BTreeSet<_> = retagged.iter().chain(seen.keys()).cloned().collect();
    if workflows.is_empty() {
        return Ok(());
    }
    let mut lineages = journal.lineages(Some(&workflows)).await?;
    let tagged = lineages.iter().filter(|(_, lineage)| !lineage.tags().is_empty());
    let tagged: BTreeSet<_> = tagged.map(|(workflow, _)| workflow).collect();
    let tagged_names: BTreeSet<_> = tagged.iter().map(|workflow| &workflow.name).collect();
    for (workflow, shards) in seen {
        let lineage = lineages.get(workflow);
        let mut new = shards.iter().flat_map(|(shard, ids)| {
            let known = lineage.and_then(|it| it.shards.get(shard));
            let new =
                ids.iter().filter(move |id| !known.is_some_and(|it| it.tags.contains_key(id)));
            new.map(move |id| (shard, *id))
        });
        let joins = config.reverse_tags
            && workflow.is_reverse()
            && tagged_names.contains(&workflow.partner_name());
        let may_inherit = joins || tagged.contains(workflow);
        let is_written = |(shard, id): (&String, i64)| {
            let write = resolved.set.get(&workflow.keyspace, shard, id);
            write.is_some_and(|it| it.new_tags().is_some())
        };
        if new.any(|stream| may_inherit || is_written(stream)) {
            resolved.to_carry.insert(workflow.clone());
            let partners = seen.keys().filter(|it| joins && it.name == workflow.partner_name());
            resolved.partners.extend(partners.cloned());
        }
    }
    lineages.retain(|workflow, _| retagged.contains(workflow));
    resolved.set.update_lineages(&mut lineages);
    resolved.lineages = lineages;
    Ok(())
}
