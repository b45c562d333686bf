//! Looks at a merge. A target that does not answer costs only its own part, since the others have to be
//! put back without it.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;

use super::scene::{MemberStream, MergeScene, PairScene, PairStage};
use super::{Course, Merging};
use crate::cluster::ShardName;
use crate::error::{Result, excerpt};
use crate::fleet::{Filter, PARKED, ShardRead};
use crate::operation::routes::{self, TableRoutes};
use crate::operation::tablets;
use crate::operation::view::{ClusterView, unknown};
use crate::read::workflows::vdiffs;
use crate::statement::Direction;
use crate::stream::{Column, Columns, Stream};

pub(super) async fn scene(task: &Merging, look: &ClusterView<'_>) -> Result<MergeScene> {
    let (streams, reads, silence) = streams(task, look).await?;
    let by_id = BTreeMap::from_iter(streams.iter().map(|it| ((&it.shard.shard, it.id), it)));
    let stop = look.cx.last_stop_of(&Vec::from_iter(&streams)).await?;
    let has_new_name = |it: &&Stream| it.workflow() == task.of.workflow;
    let has_workflow = streams.iter().any(|it| has_new_name(&it));
    let mut scene = MergeScene { silence, stop, has_workflow, ..MergeScene::default() };
    for pair in &task.pairs {
        if !reads.iter().any(|read| read.shard.shard == pair.target) {
            continue;
        }
        let found = Vec::from_iter(pair.ids.iter().map(|id| by_id.get(&(&pair.target, *id))));
        let streams = found.iter().zip(&task.members);
        let streams = Vec::from_iter(
            streams.map(|(it, own)| it.map(|it| MemberStream::of(it, &own.workflow))),
        );
        scene.pairs.push(PairScene {
            target: task.target(pair),
            source: ShardName {
                keyspace: task.of.source_keyspace.clone(),
                shard: pair.source.clone(),
            },
            now: found.iter().flatten().next().map_or(0, |it| it.now),
            streams,
        });
    }
    if scene.is_past_return(task) {
        return Ok(scene);
    }

    // After the rows, so that whoever has found a member under its own name is seen.
    let mut held = task.workflows();
    held.insert(task.of.key(Direction::Back));
    scene.locks = routes::locks(&task.of, look).await?;
    scene.locks.retain(|lock| held.iter().any(|key| lock.holds(key)));
    if !matches!(task.course, Course::Back(_)) && scene.silence.is_none() {
        let is_own = |it: &Stream| {
            task.pairs.iter().any(|own| own.target == it.shard.shard && own.ids[0] == it.id)
        };
        let is_merged = scene.at(PairStage::Apart, task).is_empty();
        scene.obstacle = match streams.iter().filter(has_new_name).all(is_own) {
            true => Box::pin(obstacle(task, &reads, is_merged, look))
                .await
                .unwrap_or_else(|it| Some(it.to_string())),
            false => Some(format!("another workflow has the name '{}'", task.of.workflow)),
        };
    }
    Ok(scene)
}

/// The rows under any of the merge's names, the reads that were answered, and why one was not.
async fn streams(
    task: &Merging,
    look: &ClusterView<'_>,
) -> Result<(Vec<Stream>, Vec<ShardRead>, Option<String>)> {
    use Column::*;
    let names =
        task.workflows().into_iter().flat_map(|it| [format!("{PARKED}{}", it.name), it.name]);
    let filter = Filter { with_parked: true, ..Filter::workflows(Some(names.collect())) };
    let (mut reads, mut silence) = (Vec::new(), None);
    // A statement that has timed out may still be running. A tablet answers a probe only after it.
    let (targets, timeout) =
        (task.of.destination(Direction::Forward), look.cx.backends.shards.limits().shard_timeout);
    let parts = Vec::from_iter(targets.iter().map(|name| (name.clone(), ())));
    let probes =
        tablets::answers(parts, look, |it, ()| async move { it.probe(timeout).await }).await;
    for (name, probe) in targets.iter().zip(probes) {
        match probe.and_then(|()| look.shard(name).map_err(unknown)) {
            Ok(shard) => reads.push(ShardRead { shard: shard.clone(), filter: filter.clone() }),
            Err(error) => silence = Some(error.to_string()),
        }
    }
    let columns = Columns::of(&[Workflow, Source, Pos, StopPos, Tags, Status, TimeThrottled]);
    let (streams, faults) = look.survey(&reads, columns).await?;
    for (shard, fault) in &faults.0 {
        reads.retain(|read| read.shard != *shard);
        silence = Some(format!("shard {shard} {fault}"));
    }
    Ok((streams, reads, silence))
}

/// What rules a merge out, and does not show in its rows.
async fn obstacle(
    task: &Merging,
    reads: &[ShardRead],
    is_merged: bool,
    look: &ClusterView<'_>,
) -> Result<Option<String>> {
    let (it, gatherer) = (&task.of, look.gatherer());
    let (routes, runs) = tokio::try_join!(
        TableRoutes::read(&it.source_keyspace, &it.keyspace, look),
        vdiffs::all(reads, &gatherer)
    )?;
    if let Some(member) = task.members.iter().find(|it| !routes.are_unswitched(&it.tables)) {
        return Ok(Some(format!("traffic of '{}' is switched", excerpt(&member.workflow))));
    }
    // It would start a member's streams by their ids, parked or not.
    for (key, runs) in &runs {
        if let Some(run) = runs.iter().find(|run| run.is_under_way()) {
            return Ok(Some(format!(
                "VDiff {} of '{}' is under way",
                excerpt(&run.uuid),
                excerpt(&key.name)
            )));
        }
    }
    if !is_merged {
        return Ok(None);
    }
    // A member's cancel drops its tables, and nothing in Vitess notices a rule whose table is missing.
    let targets = it.destination(Direction::Forward);
    let schemas = look.schemas(&targets, &it.tables).await?;
    Ok(targets.iter().zip(schemas).find_map(|(shard, schema)| {
        let missing = it.tables.iter().find(|table| !schema.contains_key(*table))?;
        Some(format!("table '{}' is missing on {shard}", excerpt(missing)))
    }))
}

/// A transaction that a member has taken from a replica, and that the source's primary lacks. The other
/// members might wait for it for ever.
pub(super) async fn errant_gtid(
    task: &Merging,
    scene: &MergeScene,
    look: &ClusterView<'_>,
) -> Result<Option<String>> {
    let sources = BTreeSet::from_iter(scene.pairs.iter().map(|pair| &pair.source));
    let ask = |name| look.ask(name, |it| async move { it.executed().await });
    let executed = try_join_all(Vec::from_iter(sources.iter().copied().map(ask))).await?;
    let executed = BTreeMap::from_iter(sources.into_iter().zip(executed));
    Ok(scene.pairs.iter().find_map(|pair| {
        pair.streams.iter().zip(&task.members).find_map(|(stream, member)| {
            let errant = stream.as_ref()?.position.first_outside(&executed[&pair.source])?;
            Some(format!(
                "'{}' has an errant GTID in {errant}, which the primary of {} has not executed",
                excerpt(&member.workflow),
                pair.source
            ))
        })
    }))
}
