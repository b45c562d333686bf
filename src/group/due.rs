//! The tags that streams are *due*. Vitess gives none to the streams that it makes in place of a
//! workflow's own, so the journal has a [`Lineage`] of each workflow, from which they inherit.
//! Nothing here writes: `write::carry` stores what is due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::try_join_all;

use crate::change::{Lineage, Lineages, Sighted, Sighting};
use crate::cluster::{ShardSpec, WorkflowKey};
use crate::config::MonitorSettings;
use crate::error::Result;
use crate::fleet::{Access, ShardFaults, ShardRead, Shards, Topology, creations};
use crate::gather::{Caller, Gatherer};
use crate::journal::Journal;
use crate::plan::Route;
use crate::stream::{Column, Columns, Stream, shown};

#[derive(Default)]
pub(crate) struct Due {
    /// Each with the tags that it should have.
    pub streams: Vec<(Stream, Arc<str>)>,
    /// Those that are out of date, as they are once the streams have those tags.
    pub lineages: Lineages,
}

/// The workflows that can inherit from these lineages: their own, and the reverse of each, which may
/// be in any keyspace that is read.
pub(super) fn heirs(
    lineages: &Lineages,
    reads: &[ShardRead],
    config: &MonitorSettings,
) -> BTreeSet<WorkflowKey> {
    let keyspaces: BTreeSet<_> = reads.iter().map(|read| &read.shard.keyspace).collect();
    let forward = lineages.keys().filter(|it| config.reverse_tags && !it.is_reverse());
    let reverse = forward.flat_map(|it| {
        keyspaces
            .iter()
            .map(|&keyspace| WorkflowKey { keyspace: keyspace.clone(), name: it.partner_name() })
    });
    reverse.chain(lineages.keys().cloned()).collect()
}

/// Those of the `heirs` that have a stream with no tags of which these lineages know nothing, and the
/// partners that they may inherit from.
pub(super) fn newcomers(
    streams: &[Stream],
    lineages: &Lineages,
    heirs: &BTreeSet<WorkflowKey>,
) -> BTreeSet<WorkflowKey> {
    let mut found = by_workflow(streams);
    let names: BTreeSet<_> = lineages.keys().map(|it| &it.name).collect();
    found.retain(|workflow, streams| {
        let lineage = lineages.get(workflow);
        let may_inherit = lineage.is_some()
            || (workflow.is_reverse() && names.contains(&workflow.partner_name()));
        let is_new = |it: &&Stream| {
            it.bytes(Column::Tags).is_empty()
                && !lineage.is_some_and(|known| known.knows(&it.shard.shard, it.id))
        };
        may_inherit && heirs.contains(workflow) && streams.iter().any(is_new)
    });
    let partners: BTreeSet<_> =
        found.keys().filter(|it| it.is_reverse()).map(WorkflowKey::partner_name).collect();
    let partners = lineages.keys().filter(|it| partners.contains(&it.name)).cloned();
    found.into_keys().chain(partners).collect()
}

/// What these workflows are due, as far as these shards show.
pub(crate) async fn of(
    workflows: &BTreeSet<WorkflowKey>,
    shards: &[Arc<ShardSpec>],
    access: Access,
    statement: &Gatherer<'_>,
    journal: &Journal,
) -> Result<Due> {
    use Column::*;
    // What a session has not committed, or may not see, has no part in it.
    let (topology, proxy) = (statement.topology, Caller::proxy());
    let gatherer = Gatherer::new(statement.shards, topology, &proxy, statement.budget);
    let mut lineages = journal.lineages(Some(workflows)).await?;
    let route = Route { reads: ShardRead::of_workflows(workflows, shards), ..Route::default() };
    let has_partner =
        |it: &WorkflowKey| gatherer.shards.config.monitor.reverse_tags && it.is_reverse();
    let mut columns = Columns::of(&[Workflow, Tags, Message, MaxTps]);
    if workflows.iter().any(has_partner) {
        columns = columns.with(SourceKeyspace);
    }
    let streams = gatherer.streams(&route, columns, access).await?.streams;
    let mut by_workflow = by_workflow(&streams);

    let mut due = Due::default();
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
                frozen: stream.is_frozen(),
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
            let tags = &after.shards[&stream.shard.shard].tags[&stream.id];
            if **tags != shown(stream.bytes(Tags)) {
                due.streams.push(((*stream).clone(), tags.clone()));
            }
        }
        if before != Some(&after) {
            due.lineages.insert(workflow.clone(), after.clone());
            lineages.insert(workflow.clone(), after);
        }
    }
    Ok(due)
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
