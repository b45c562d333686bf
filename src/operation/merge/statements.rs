//! The SQL of a merge's steps. No I/O.
//!
//! A tablet judges a WHERE, halts the streams that match, and only then runs the statement, by their ids.
//! So a stream that runs can change in between, and what depends on that is decided in the SET.

use super::Merging;
use super::scene::{COMPARED, HELD, MemberStream, MergeScene, PairScene, PairStage, STOPPED};
use crate::cluster::ShardSpec;
use crate::fleet::PARKED;
use crate::operation::saved::Step;
use crate::operation::tablets::Order;
use crate::sql::{self, list};
use crate::stream::{GtidSet, MERGE_MARK, source, tags};

const UPDATE: &str = "update _vt.vreplication set";

/// A step's statements, for each shard on which it has anything to do. They are the same few for any number
/// of members.
pub(super) fn of(step: Step, task: &Merging, scene: &MergeScene) -> Vec<Order> {
    let is_past_return = scene.is_past_return(task);
    let order = |pairs: &[PairScene]| {
        let at = |stage| Vec::from_iter(pairs.iter().filter(|pair| pair.stage(task) == stage));
        let (apart, merged) = (at(PairStage::Apart), at(PairStage::Merged));
        let (intact, changed): (Vec<_>, Vec<_>) = merged.iter().partition(|it| it.is_intact(task));
        let statements = match step {
            Step::StopMembers => vec![stop(&apart, task)],
            Step::Align => vec![align(&apart)],
            Step::MergeRows => vec![merge(&apart, task)],
            Step::StartStreams => vec![start(&intact, scene)],
            Step::PutBack if is_past_return => vec![unmerge(&changed, task)],
            Step::PutBack => vec![unmerge(&merged, task), release(&apart, task, scene)],
            Step::DeleteStreams => vec![delete_parked(&at(PairStage::Started))],
            _ => Vec::new(),
        };
        let (shard, statements) =
            (pairs[0].target.clone(), statements.into_iter().flatten().collect());
        Order { shard, now: pairs.iter().map(|it| it.now).max().unwrap_or(0), statements }
    };
    let orders = scene.pairs.chunk_by(|a, b| a.target == b.target).map(order);
    orders.filter(|order| !order.statements.is_empty()).collect()
}

/// Stops the streams that run, behind a `stop_pos` that they have passed already.
fn stop(pairs: &[&PairScene], task: &Merging) -> Option<String> {
    let streams = Vec::from_iter(all(pairs).into_iter().filter(|it| !it.is_fenced));
    let fences = by_id(streams.iter().map(|it| (*it, fence(&it.position))), "stop_pos");
    Some(format!(
        "{UPDATE} stop_pos = if(state = 'Running', {fences}, stop_pos), \
         message = if(state = 'Running', '{STOPPED}', message), \
         state = if(state = 'Running', 'Stopped', state) \
         where {} and {} and state = 'Running' and ifnull(stop_pos, '') = ''",
        have_ids(&streams)?,
        are_members(task),
    ))
}

fn align(pairs: &[&PairScene]) -> Option<String> {
    let (mut behind, mut aims) = (Vec::new(), Vec::new());
    for pair in pairs {
        let (streams, aim) = (pair.behind(), fence(&pair.aim()));
        aims.extend(have_ids(&streams).map(|ids| format!("when {ids} then {aim}")));
        behind.extend(streams);
    }
    Some(format!(
        "{UPDATE} stop_pos = case {} end, message = '', state = 'Running' where {} and {}",
        aims.join(" "),
        have_ids(&behind)?,
        are_as_seen(&behind)?,
    ))
}

fn merge(pairs: &[&PairScene], task: &Merging) -> Option<String> {
    let mut sources = Vec::new();
    for pair in pairs {
        let merged = source::with_all_rules(&Vec::from_iter(pair.present().map(|it| &*it.source)))?;
        sources.push((pair.kept()?, sql::hex(&merged)));
    }
    let (kept, streams) = (have_ids(&kept(pairs))?, all(pairs));
    Some(format!(
        "{UPDATE} source = {}, workflow = if({kept}, {}, concat('{PARKED}', workflow)), \
         db_name = if({kept}, db_name, concat('{PARKED}', db_name)) where {} and {}",
        by_id(sources, "source"),
        sql::bytes(task.of.workflow.as_bytes()),
        have_ids(&streams)?,
        are_as_seen(&streams)?,
    ))
}

/// After a client's stop, the merged workflow is set free and not started.
fn start(pairs: &[&PairScene], scene: &MergeScene) -> Option<String> {
    let lists = scene.pairs.iter().flat_map(PairScene::present).map(|it| &*it.tags);
    Some(format!(
        "{UPDATE} tags = {}, stop_pos = null, message = '', state = '{}' where {} and {}",
        sql::bytes(tags::union(lists).as_bytes()),
        if scene.stop.is_none() { "Running" } else { "Stopped" },
        have_ids(&kept(pairs))?,
        are_as_seen(&all(pairs))?,
    ))
}

/// The inverse of [`merge`]. It is right only as long as the kept streams have not moved.
fn unmerge(pairs: &[&PairScene], task: &Merging) -> Option<String> {
    let (kept, own) = (kept(pairs), &task.members[0]);
    let mut sources = Vec::new();
    for stream in &kept {
        sources.push((*stream, sql::hex(&source::with_rules_for(&stream.source, &own.tables)?)));
    }
    let renamed = Vec::from_iter(all(pairs).into_iter().filter(|it| it.is_renamed));
    let (is_kept, rest) = (have_ids(&kept)?, PARKED.len() + 1);
    Some(format!(
        "{UPDATE} source = {}, workflow = if({is_kept}, {}, substring(workflow, {rest})), \
         db_name = if({is_kept}, db_name, substring(db_name, {rest})) where {} and {}",
        by_id(sources, "source"),
        sql::bytes(own.workflow.as_bytes()),
        have_ids(&renamed)?,
        are_as_seen(&kept)?,
    ))
}

/// Clears our `stop_pos`, and starts just the streams that the merge has stopped. After a client's stop it
/// starts none, and stops those that it had set going.
fn release(pairs: &[&PairScene], task: &Merging, scene: &MergeScene) -> Option<String> {
    let (mut fenced, mut free) = (Vec::new(), Vec::new());
    for (member, stream) in pairs.iter().flat_map(|pair| pair.streams.iter().enumerate()) {
        let Some(stream) =
            stream.as_ref().filter(|it| it.is_fenced && !scene.is_locked(member, task))
        else {
            continue;
        };
        fenced.push(stream);
        if stream.has_just(&task.members[member].tables) {
            free.push(stream);
        }
    }
    let is_held = HELD.map(|it| format!("message like '{it}%'")).join(" or ");
    let state = match (scene.stop, have_ids(&free)) {
        (None, Some(free)) => {
            format!("if(state = 'Stopped' and ({is_held}) and {free}, 'Running', state)")
        }
        _ => "if(state = 'Running', 'Stopped', state)".into(),
    };
    Some(format!(
        "{UPDATE} state = {state}, message = if({is_held}, '', message), stop_pos = null \
         where {} and {} and stop_pos like '%{MERGE_MARK}'",
        have_ids(&fenced)?,
        are_members(task),
    ))
}

fn delete_parked(pairs: &[&PairScene]) -> Option<String> {
    let parked = have_ids(&Vec::from_iter(pairs.iter().flat_map(|pair| pair.parked())))?;
    Some(format!("delete from _vt.vreplication where {parked} and db_name like '{PARKED}%'"))
}

/// For the tablet's `vt_dba`. Vitess's own call takes one workflow at a time, and only while it has streams.
pub(super) fn delete_vdiffs(task: &Merging, shard: &ShardSpec) -> String {
    let sidecar = sql::name(&shard.sidecar);
    format!(
        "delete v, t, l from {sidecar}.vdiff v left join {sidecar}.vdiff_table t on t.vdiff_id = v.id \
         left join {sidecar}.vdiff_log l on l.vdiff_id = v.id \
         where v.keyspace = {} and v.db_name = {} and v.workflow in ({})",
        sql::bytes(shard.keyspace.as_bytes()),
        sql::bytes(shard.db_name.as_bytes()),
        list(task.workflows().iter().map(|it| sql::bytes(it.name.as_bytes()))),
    )
}

fn fence(position: &GtidSet) -> String {
    sql::bytes(format!("{position}{MERGE_MARK}").as_bytes())
}

fn all<'a>(pairs: &[&'a PairScene]) -> Vec<&'a MemberStream> {
    pairs.iter().flat_map(|pair| pair.present()).collect()
}

fn kept<'a>(pairs: &[&'a PairScene]) -> Vec<&'a MemberStream> {
    pairs.iter().filter_map(|pair| pair.kept()).collect()
}

fn by_id<'a>(values: impl IntoIterator<Item = (&'a MemberStream, String)>, other: &str) -> String {
    let cases = values.into_iter().map(|(it, value)| format!("when {} then {value}", it.key.id));
    format!("case id {} else {other} end", Vec::from_iter(cases).join(" "))
}

/// `None` if there are no streams, and so nothing to do.
fn have_ids(streams: &[&MemberStream]) -> Option<String> {
    (!streams.is_empty()).then(|| format!("id in ({})", list(streams.iter().map(|it| it.key.id))))
}

fn are_members(task: &Merging) -> String {
    format!(
        "workflow in ({})",
        list(task.members.iter().map(|it| sql::bytes(it.workflow.as_bytes())))
    )
}

/// Holds for every row or for none, so that a statement is never half run.
fn are_as_seen(streams: &[&MemberStream]) -> Option<String> {
    Some(format!(
        "{} = (select count(*) from _vt.vreplication where {} and sha2(concat_ws('', {}), 256) in ({}))",
        streams.len(),
        have_ids(streams)?,
        list(COMPARED),
        list(streams.iter().map(|it| format!("'{}'", it.digest))),
    ))
}
