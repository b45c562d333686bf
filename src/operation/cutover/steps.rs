//! The calls of a cutover's steps. No client's text comes here.

use std::collections::BTreeSet;

use futures_util::future::join_all;

use super::complete::old_name;
use super::scene::{Scene, Stage};
use super::{Migration, Switching, look, unknown};
use crate::cluster::{ShardName, StreamKey};
use crate::error::{Error, Kind, Result};
use crate::operation::context::OperationContext;
use crate::operation::routes::Share;
use crate::operation::saved::Step;
use crate::operation::tablets::{self, ping_primaries};
use crate::operation::view::ClusterView;
use crate::sql;
use crate::statement::Direction;
use crate::vitess::Shift;
use crate::workflow::traffic::SUFFIXES;

const RESTART: &str = "update _vt.vreplication set state = 'Running', stop_pos = null, message = '' \
    where ifnull(message, '') != 'FROZEN' and";
const FREEZE: &str = "update _vt.vreplication set message = 'FROZEN' where state = 'Stopped' and";
const DELETE: &str = "delete from _vt.vreplication where state = 'Stopped' and";

pub(in crate::operation) async fn of_switch(
    task: &Switching,
    step: Step,
    cx: &OperationContext,
) -> Result<(), String> {
    // Going back is a switch of the reverse workflow, which works also once the forward one is gone.
    let leader = task.of.key(task.direction);
    if matches!(step, Step::RepeatSwitch | Step::SwitchReads) {
        Box::pin(ping_primaries(&task.of, cx)).await.map_err(|error| error.to_string())?;
    }
    if task.direction == Direction::Back && matches!(step, Step::SwitchWrites | Step::RepeatSwitch)
    {
        // Vitess does this only under the forward name. A Reshard's old shards do not serve without it,
        // and the switch itself says so if it has failed.
        let shards = task.of.destination(task.direction);
        join_all(Vec::from_iter(shards.iter().map(|shard| cx.vtctld.refresh_shard(shard)))).await;
    }
    match step {
        Step::SwitchWrites => cx.vtctld.switch_traffic(&leader, Shift::Writes).await,
        Step::RepeatSwitch => {
            // A Reshard's closed tablets answer no refresh.
            let shift = Shift::WritesAgain { force: task.of.is_reshard() };
            cx.vtctld.switch_traffic(&leader, shift).await
        }
        Step::PublishRouting => cx.vtctld.publish_routing().await,
        Step::CarryTags => {
            let wait = cx.backends.shards.limits().turn_timeout;
            cx.carry_tags(&task.of.keys(), wait).await.map_err(|error| error.to_string())
        }
        _ => Box::pin(on_scene(task, step, cx)).await.map_err(|error| error.to_string()),
    }
}

/// The steps that depend on what there is. They hold no lock of Vitess's, so each looks once more.
async fn on_scene(task: &Switching, step: Step, cx: &OperationContext) -> Result<()> {
    let (look, Switching { of: it, direction, .. }) = (&cx.look().await?, task);
    let scene = look::of_switch(task, look).await?;
    if step == Step::SwitchReads {
        return switch_reads(it, *direction, &scene, cx).await.map_err(failed);
    }
    let stage = scene.stage(*direction).map_err(unknown)?;
    let is_uncommitted = matches!(
        stage,
        Stage::Open | Stage::HalfRolledBack | Stage::Outage { is_committed: false }
    );
    match step {
        Step::RefreshTablets => refresh(&it.origin(*direction), look).await,
        _ if !scene.locks.is_empty() => Err(failed("Vitess has taken a lock meanwhile".into())),
        Step::RestoreStreams if is_uncommitted => {
            let deleted = exec(DELETE, &scene.unborn(*direction), look).await;
            exec(RESTART, &scene.side(*direction).halted, look).await.and(deleted)
        }
        Step::Reopen if is_uncommitted => reopen(it, *direction, look).await,
        Step::FreezeStreams if stage == Stage::PartlyFrozen => {
            exec(FREEZE, &keys(&scene, *direction)?, look).await
        }
        _ => Err(failed("the cutover has moved on meanwhile".into())),
    }
}

async fn switch_reads(
    it: &Migration,
    direction: Direction,
    scene: &Scene,
    cx: &OperationContext,
) -> Result<(), String> {
    // Vitess takes no switch of a reverse workflow that is frozen, or was never made.
    if direction == Direction::Back && scene.writes(direction) == Share::All {
        let [_, replica, rdonly] = scene.switched.map(|share| share != Share::None);
        let shift = Shift::ReadsBack { replica, rdonly };
        return cx.vtctld.switch_traffic(&it.key(Direction::Forward), shift).await;
    }
    cx.vtctld.switch_traffic(&it.key(direction), Shift::Reads).await
}

/// Opens the origin, and denies a MoveTables' tables at the destination again, as Vitess's rollback does.
async fn reopen(it: &Migration, direction: Direction, look: &ClusterView<'_>) -> Result<()> {
    let vtctld = &look.cx.vtctld;
    if it.is_reshard() {
        for shard in it.origin(direction) {
            vtctld.enable_queries(&shard).await.map_err(failed)?;
        }
        return refresh(&it.origin(direction), look).await;
    }
    for (shards, are_denied) in [(it.origin(direction), false), (it.destination(direction), true)] {
        let Some(ShardName { keyspace, .. }) = shards.first() else { continue };
        let records = vtctld.records(keyspace).await.map_err(failed)?;
        for shard in &shards {
            let is_denied = |table: &String| {
                records.get(&shard.shard).is_some_and(|it| it.denied.contains(table))
            };
            let tables =
                Vec::from_iter(it.tables.iter().filter(|it| is_denied(it) != are_denied).cloned());
            vtctld.set_denied(shard, &tables, are_denied).await.map_err(failed)?;
        }
    }
    refresh(&it.origin(direction), look).await?;
    // One that is down reads its record when it is back.
    let _ = refresh(&it.destination(direction), look).await;
    Ok(())
}

pub(in crate::operation) async fn of_completion(
    it: &Migration,
    step: Step,
    cx: &OperationContext,
) -> Result<(), String> {
    if matches!(step, Step::Complete | Step::RepeatCompletion) {
        Box::pin(ping_primaries(it, cx)).await.map_err(|error| error.to_string())?;
    }
    match step {
        Step::RemoveRules => {
            let names =
                ["".into(), format!("{}.", it.source_keyspace), format!("{}.", it.keyspace)];
            let names = names
                .iter()
                .flat_map(|prefix| it.tables.iter().map(move |table| format!("{prefix}{table}")));
            let names: BTreeSet<_> =
                names.flat_map(|name| SUFFIXES.map(|suffix| format!("{name}{suffix}"))).collect();
            cx.vtctld.remove_rules(|from| names.contains(from)).await
        }
        Step::RepeatCompletion => {
            Box::pin(restore_names(it, cx)).await.map_err(|error| error.to_string())?;
            cx.vtctld.complete(&it.key(Direction::Forward)).await
        }
        Step::DeleteStreams => {
            let deleted = async {
                let look = cx.look().await?;
                exec(
                    DELETE,
                    &keys(&look::scene(it, None, &look).await?, Direction::Forward)?,
                    &look,
                )
                .await
            };
            Box::pin(deleted).await.map_err(|error: Error| error.to_string())
        }
        _ => cx.vtctld.complete(&it.key(Direction::Forward)).await,
    }
}

/// Vitess fails on a table that it has renamed already. The only other way past that is to ask it to
/// drop the tables.
async fn restore_names(it: &Migration, cx: &OperationContext) -> Result<()> {
    let look = cx.look().await?;
    for (name, table) in look::remains(it, &look).await?.renamed {
        let dba = tablets::dba(&name, &look)?;
        let rename =
            format!("rename table {} to {}", sql::name(&old_name(&table)), sql::name(&table));
        dba.run(&rename).await.map_err(tablets::failure(&name))?;
    }
    Ok(())
}

fn keys(scene: &Scene, direction: Direction) -> Result<Vec<StreamKey>> {
    Ok(scene.streams(direction).map_err(unknown)?.iter().map(|it| it.key.clone()).collect())
}

/// Has each tablet run a statement, whose WHERE ends in AND, on its part of these streams.
async fn exec(statement: &str, streams: &[StreamKey], look: &ClusterView<'_>) -> Result<()> {
    let timeout = look.cx.backends.shards.limits().reload_timeout;
    let part = |streams: &[StreamKey]| {
        let name = ShardName {
            keyspace: streams[0].keyspace.to_string(),
            shard: streams[0].shard.to_string(),
        };
        (name, format!("{statement} id in ({})", sql::list(streams.iter().map(|it| it.id))))
    };
    let parts = Vec::from_iter(streams.chunk_by(StreamKey::shares_shard_with).map(part));
    tablets::each(parts, look, |tablet, query| async move { tablet.exec(&query, timeout).await })
        .await
}

async fn refresh(shards: &[ShardName], look: &ClusterView<'_>) -> Result<()> {
    let timeout = look.cx.backends.shards.limits().shard_timeout;
    tablets::all(shards, look, |tablet| async move { tablet.refresh(timeout).await }).await
}

fn failed(cause: String) -> Error {
    Kind::Unreachable.error(cause)
}
