//! Keeps groups whole: gives a workflow's tags to the streams that Vitess makes in place of its own.
//!
//! The journal has a [`Lineage`] for each workflow. Every write of tags updates it in the transaction
//! that records the write, and a *carry* brings it up to date with the shards. A carry is a write
//! like any other, by the user `vrproxy`; most have nothing to store but lineages.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, try_join_all};

use super::{Audit, Backends, Origin, Request, Resolved, submit};
use crate::budget::Budget;
use crate::change::{Lineage, Lineages, Sighted, Sighting};
use crate::cluster::{ShardSpec, WorkflowKey};
use crate::config::Monitor;
use crate::error::Result;
use crate::fleet::{Access, ShardFaults, ShardRead, Shards, Topology, creations};
use crate::gather::{Caller, Gatherer, Tagged};
use crate::journal::Journal;
use crate::plan::Route;
use crate::stream::{Column, Columns, Protection, Stream, shown};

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

/// The tags that are due, and the lineages once they are stored.
pub(super) async fn resolve(
    Carry { workflows, topology, shards, .. }: &Carry,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<Resolved> {
    use Column::*;
    let mut lineages = journal.lineages(Some(workflows)).await?;
    let route = Route { reads: ShardRead::of_workflows(workflows, shards), ..Route::default() };
    let has_partner =
        |it: &WorkflowKey| gatherer.shards.config.monitor.reverse_tags && it.is_reverse();
    let mut columns = Columns::of(&[Workflow, Tags, Message, MaxTps]);
    if workflows.iter().any(has_partner) {
        columns = columns.with(SourceKeyspace);
    }
    let streams = gatherer.streams(&route, columns, Access::Write).await?.streams;
    let mut by_workflow = by_workflow(&streams);

    let mut resolved = Resolved::new(Columns::of(&[Tags]), gatherer.budget);
    // A reverse workflow inherits from its partner, which therefore comes first.
    let (reverse, forward): (Vec<_>, Vec<_>) = workflows.iter().partition(|it| it.is_reverse());
    for workflow in forward.into_iter().chain(reverse) {
        let streams = by_workflow.remove(workflow).unwrap_or_default();
        let before = lineages.get(workflow);
        if before.is_none() && streams.is_empty() {
            continue;
        }
        let mut sighted = Vec::new();
        for stream in &streams {
            let source = has_partner(workflow).then(|| stream.value(SourceKeyspace)).flatten();
            let partner = source.map(|keyspace| WorkflowKey {
                keyspace: shown(&keyspace).into_owned(),
                name: workflow.partner_name(),
            });
            sighted.push(Sighted {
                frozen: Protection::of(stream) == Some(Protection::Frozen),
                // This shows at once what the log shows only a moment after the row.
                created: stream.bytes(MaxTps) == b"0",
                partner: partner.and_then(|partner| lineages.get(&partner)),
                ..sighted_as_is(stream)
            });
        }
        mark_created(gatherer.shards, workflow, before, &streams, &mut sighted).await?;
        let read = &shards_read(&workflow.keyspace, topology, shards);
        let after = Lineage::after(before, &Sighting { shards: read, streams: sighted });

        for stream in streams.iter().filter(|it| !it.missing.contains(Tags)) {
            let due = &after.shards[&stream.shard.shard].tags[&stream.id];
            if **due != shown(stream.bytes(Tags)) {
                let writes = vec![(Tags, Some(due.to_string().into()))];
                resolved
                    .add(stream, Columns::of(&[Tags]), writes, gatherer.scope.user, || false)?;
            }
        }
        if before != Some(&after) {
            resolved.lineages.insert(workflow.clone(), after.clone());
            lineages.insert(workflow.clone(), after);
        }
    }
    Ok(resolved)
}

/// Asks the shards' logs about the new streams that might inherit something.
async fn mark_created(
    shards: &Shards,
    workflow: &WorkflowKey,
    lineage: Option<&Lineage>,
    streams: &[&Stream],
    sighted: &mut [Sighted<'_>],
) -> Result<()> {
    let is_new = |it: &Sighted| !lineage.is_some_and(|known| known.knows(it.shard, it.id));
    let is_open =
        |it: &Sighted| is_new(it) && !it.created && (lineage.is_some() || it.partner.is_some());
    let mut after = BTreeMap::new();
    for (stream, _) in streams.iter().zip(&*sighted).filter(|(_, it)| is_open(it)) {
        // Since the last known stream, a namesake may have come and been succeeded itself.
        let name = stream.shard.shard.as_str();
        let known = lineage.filter(|it| !it.unread.contains(name));
        let last = known.map_or(stream.id - 1, |it| it.shards.get(name).map_or(0, |it| it.last_id));
        after.entry(name).or_insert((&stream.shard, last));
    }
    let asked = after.into_iter().map(|(name, (shard, last))| async move {
        let ids = creations::created(shards, shard, &workflow.name, last).await;
        ids.map(|ids| (name, ids)).map_err(|fault| ShardFaults::one(shard, fault))
    });
    let created = BTreeMap::from_iter(try_join_all(asked.collect::<Vec<_>>()).await?);
    for stream in sighted.iter_mut().filter(|it| is_new(it)) {
        stream.created |=
            created.get(stream.shard).and_then(BTreeSet::first).is_some_and(|id| *id <= stream.id);
    }
    Ok(())
}

/// The workflows whose lineages differ from these streams, which are all that some shards have.
pub(crate) fn outdated(
    streams: &[Stream],
    topology: &Topology,
    answered: &[Arc<ShardSpec>],
    lineages: &Lineages,
) -> BTreeSet<WorkflowKey> {
    let mut found = by_workflow(streams);
    lineages.keys().for_each(|workflow| _ = found.entry(workflow.clone()).or_default());
    let mut keyspaces = BTreeMap::new();
    found.retain(|workflow, streams| {
        let read = || shards_read(&workflow.keyspace, topology, answered);
        let shards = keyspaces.entry(workflow.keyspace.clone()).or_insert_with(read);
        let sighting =
            Sighting { shards, streams: streams.iter().map(|it| sighted_as_is(it)).collect() };
        let before = lineages.get(workflow);
        before != Some(&Lineage::after(before, &sighting))
    });
    found.into_keys().collect()
}

/// Updates the lineages for what a statement writes, or else says which workflows have to be carried
/// before it can be resolved. `seen` are the streams whose tags it has read.
pub(super) async fn follow(
    resolved: &mut Resolved,
    seen: &Tagged,
    journal: &Journal,
    config: &Monitor,
) -> Result<()> {
    let retagged = resolved.set.retagged_workflows();
    let workflows: BTreeSet<_> = retagged.iter().chain(seen.keys()).cloned().collect();
    if workflows.is_empty() {
        return Ok(());
    }
    let mut lineages = journal.lineages(Some(&workflows)).await?;
    let tagged = lineages.iter().filter(|(_, lineage)| !lineage.shared_tags().is_empty());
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
            resolved.to_carry.extend(partners.cloned());
        }
    }
    lineages.retain(|workflow, _| retagged.contains(workflow));
    resolved.set.update_lineages(&mut lineages);
    resolved.lineages = lineages;
    Ok(())
}

fn by_workflow(streams: &[Stream]) -> BTreeMap<WorkflowKey, Vec<&Stream>> {
    let mut workflows = BTreeMap::<_, Vec<_>>::new();
    for run in streams.chunk_by(Stream::is_beside) {
        workflows.entry(run[0].workflow_key()).or_default().extend(run);
    }
    workflows
}

/// A stream of which only the tags are known.
fn sighted_as_is(stream: &Stream) -> Sighted<'_> {
    let tags = shown(stream.bytes(Column::Tags)).into();
    Sighted {
        shard: &stream.shard.shard,
        id: stream.id,
        tags,
        frozen: true,
        created: false,
        partner: None,
    }
}

/// Each shard of a keyspace, with whether it is among those that were read.
fn shards_read<'a>(
    keyspace: &str,
    topology: &'a Topology,
    read: &[Arc<ShardSpec>],
) -> BTreeMap<&'a str, bool> {
    let read: BTreeSet<_> =
        read.iter().filter(|it| it.keyspace == keyspace).map(|it| &it.shard).collect();
    let shards = topology.shards.iter().filter(|shard| shard.keyspace == keyspace);
    shards.map(|it| (it.shard.as_str(), read.contains(&it.shard))).collect()
}
