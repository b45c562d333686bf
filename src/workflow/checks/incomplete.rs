//! A workflow that does not move all that it should. Vitess notices none of this in a stream, a VDiff
//! or `workflow show`.

use std::collections::BTreeSet;

use super::{Check, Consequence, Finding, PASS, always, fail, worst};
use crate::cluster::ShardName;
use crate::error::{excerpt, listing};
use crate::stream::WorkflowType;
use crate::workflow::key_range::KeyRange;
use crate::workflow::{Facts, Need, Workflow};

pub(crate) const INCOMPLETE: Check = Check {
    name: "incomplete",
    role: Consequence::Both,
    applies: always,
    needs: &[Need::Records, Need::Schemas, Need::Partner],
    judge: incomplete,
};

/// SwitchTraffic refuses a MoveTables unless it has every shard of both keyspaces, serving or not.
pub(super) const SWITCHABLE_SHARDS: Check = Check {
    role: Consequence::Blocker,
    applies: |it| it.is_of_type(WorkflowType::MoveTables) && !moves_some_shards(it),
    needs: &[Need::Records],
    judge: switchable_shards,
    ..INCOMPLETE
};

fn incomplete(workflow: &Workflow, facts: &Facts) -> Finding {
    workflow.require_whole()?;
    // Online DDL has a workflow of its own on each shard, as has a stream with no name.
    if workflow.is_frozen()
        || workflow.is_of_type(WorkflowType::OnlineDdl)
        || workflow.key.name.is_empty()
    {
        return PASS;
    }
    worst([
        targets(workflow, facts),
        sources(workflow, facts),
        tables(workflow, facts),
        partner(workflow, facts),
    ])
}

fn way_out(workflow: &Workflow) -> &'static str {
    match workflow.key.is_reverse() {
        true => {
            "Rows are not being copied back, so do not reverse traffic. Do not cancel it either: that may drop the live tables."
        }
        false => "Rows are not being moved. Create the workflow anew.",
    }
}

fn moves_some_shards(workflow: &Workflow) -> bool {
    workflow.moves_by_shard() || workflow.moves_one_tenant()
}

fn ranges<'a>(shards: impl IntoIterator<Item = &'a ShardName>) -> Vec<KeyRange> {
    Vec::from_iter(BTreeSet::from_iter(shards.into_iter().map(|it| KeyRange::of(&it.shard))))
}

/// Every row has a shard to go to.
fn targets(workflow: &Workflow, facts: &Facts) -> Finding {
    let keyspace = &workflow.key.keyspace;
    // Before Vitess 15 a Reshard has no type, and this is how it shows.
    let is_reshard = workflow.source_keyspace() == Some(keyspace);
    if moves_some_shards(workflow) {
        return PASS;
    }
    let wanted = if is_reshard { ranges(workflow.sources()) } else { vec![KeyRange::all()] };
    let present = ranges(workflow.targets());
    if let Some(gap) = wanted.iter().find_map(|range| range.gap(&present)) {
        return fail(
            format!("it has no stream in {keyspace} for the key range {gap}"),
            way_out(workflow),
        );
    }
    if is_reshard {
        return PASS;
    }
    let own = workflow.shards();
    let serving = facts.records.get(keyspace)?.iter().filter(|(_, record)| record.is_serving);
    match listing(serving.map(|(shard, _)| shard).filter(|shard| !own.contains(shard.as_str()))) {
        none if none.is_empty() => PASS,
        shards => fail(
            format!("it has no stream on the serving shards {shards} of {keyspace}"),
            way_out(workflow),
        ),
    }
}

/// Each shard reads every source that can have rows for it: all of them, once the two sides are seen
/// to be sharded by different keys.
fn sources(workflow: &Workflow, facts: &Facts) -> Finding {
    let Some(keyspace) = workflow.source_keyspace() else { return PASS };
    let links = workflow
        .links()
        .iter()
        .map(|(target, sources)| (target, KeyRange::of(&target.shard), ranges(sources)));
    let links: Vec<_> = links.collect();
    let reads_all = !workflow.moves_by_shard()
        && links.iter().any(|(_, own, sources)| sources.iter().any(|it| !it.overlaps(own)));
    worst(links.into_iter().map(|(target, own, sources)| {
        let Some(gap) = if reads_all { KeyRange::all() } else { own }.gap(&sources) else {
            return PASS;
        };
        let source = facts.show(keyspace, keyspace);
        fail(
            format!("shard {target} has no stream from {source} for the key range {gap}"),
            way_out(workflow),
        )
    }))
}

fn tables(workflow: &Workflow, facts: &Facts) -> Finding {
    if !workflow.can_switch() {
        return PASS;
    }
    let tables = workflow.tables()?;
    let mut wanted: BTreeSet<_> = tables.named.iter().collect();
    if tables.has_pattern {
        for source in workflow.sources() {
            wanted.extend(facts.schemas.get(source)?.keys().filter(|it| tables.contains(it)));
        }
    }
    worst(workflow.targets().into_iter().chain(workflow.sources()).map(|shard| {
        let schema = facts.schemas.get(shard)?;
        let Some(table) = wanted.iter().find(|table| !schema.contains_key(**table)) else {
            return PASS;
        };
        fail(
            format!("table '{}' is missing on {}", excerpt(table), facts.show_shard(shard)),
            way_out(workflow),
        )
    }))
}

fn partner(workflow: &Workflow, facts: &Facts) -> Finding {
    let is_way_back = workflow.key.is_reverse() && workflow.switches_traffic();
    let Some(partner) = workflow.partner().filter(|_| is_way_back) else { return PASS };
    if *facts.has_partner.get(&workflow.key)? {
        return PASS;
    }
    fail(
        format!(
            "its forward workflow is gone from {}",
            facts.show(&partner.keyspace, &partner.keyspace)
        ),
        "A reversal that fails leaves it so. Once it has caught up, REVERSE TRAFFIC under the forward \
         workflow's name takes traffic back. Do not cancel it: that may drop the live tables.",
    )
}

fn switchable_shards(workflow: &Workflow, facts: &Facts) -> Finding {
    workflow.require_whole()?;
    worst([workflow.targets(), workflow.sources()].map(|side| {
        let Some(ShardName { keyspace, .. }) = side.first() else { return PASS };
        let own: BTreeSet<_> = side.iter().map(|it| &it.shard).collect();
        let records = facts.records.get(keyspace)?;
        let idle = records.iter().filter(|(shard, record)| !record.is_serving && !own.contains(shard));
        match listing(idle.map(|(shard, _)| facts.show(keyspace, format!("{keyspace}/{shard}")))) {
            none if none.is_empty() => PASS,
            shards => fail(format!("SwitchTraffic refuses while there are shards that it lacks, though they do not serve: {shards}"), ""),
        }
    }))
}
