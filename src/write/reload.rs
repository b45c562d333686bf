//! Has a tablet pick up what is stored. It builds a stream's controller from the row once, and
//! never looks again: without this, a row could say Stopped while its stream runs on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;

use super::commit::Committed;
use crate::change::{Progress, StreamChange};
use crate::cluster::ShardSpec;
use crate::fleet::{Access, Filter, ShardFault, ShardRead, Shards, Topology, streams};
use crate::journal::WorkflowLock;
use crate::row::Warning;
use crate::sql;
use crate::stream::{Column, Columns, Hold, Protection, Stream, shown, unprotected, values};

/// Which rows the call for a stop applies to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StopRows {
    /// Those that say Stopped. A call that arrives late, after someone's start, then does nothing.
    IfStored,
    /// Any: a stream has written Running over its stop, before the tablet could halt it.
    Regardless,
}

/// Reloads, on all shards at once, the streams that are stored and wait for that.
pub(super) async fn reload(
    shards: &Shards,
    topology: &Topology,
    lock: &WorkflowLock,
    Committed { streams, faults, .. }: &mut Committed,
    warnings: &mut Vec<Warning>,
) {
    let mut reloads = Vec::new();
    for part in streams.chunk_by_mut(StreamChange::shares_shard_with) {
        let Some(shard) = topology.find(&part[0].key.keyspace, &part[0].key.shard) else {
            continue;
        };
        let due = part.iter_mut().filter(|it| it.progress == Progress::NotReloaded).collect();
        reloads.push(async move { (shard, reload_shard(shards, shard, due, lock).await) });
    }
    for (shard, reloaded) in join_all(reloads).await {
        match reloaded {
            Ok(raised) => warnings.extend(raised),
            Err(fault) => faults.0.push((shard.clone(), fault)),
        }
    }
    faults.put_halts_first();
}

/// Reloads stored streams of one shard, with no row lock held, and reads them back. Each one
/// that is then as the change wants it counts as applied.
pub(super) async fn reload_shard(
    shards: &Shards,
    shard: &Arc<ShardSpec>,
    mut due: Vec<&mut StreamChange>,
    lock: &WorkflowLock,
) -> Result<Vec<Warning>, ShardFault> {
    let (mut warnings, mut cause, mut refusal) = (Vec::new(), None, None);
    for stop in [StopRows::IfStored, StopRows::Regardless] {
        if due.is_empty() {
            break;
        }
        let called = match call_tablet(shards, shard, statements(shard, &due, stop), lock).await {
            Err(ShardFault::Refused(_)) => call_for_each(shards, shard, &mut due, stop, lock).await,
            called => called.map(|()| None),
        };
        refusal = refusal.or(called.inspect_err(|fault| shards.report(shard, fault))?);
        if due.is_empty() {
            break;
        }
        let filter = Filter::ids(due.iter().map(|change| change.key.id));
        let read = ShardRead { shard: shard.clone(), filter };
        let columns = Columns::of(&[Column::State, Column::Protected]);
        let streams = streams::read(shards, read, columns, Access::Read).await?;
        due.retain_mut(|change| {
            let found = streams.binary_search_by_key(&change.key.id, |stream| stream.id).ok();
            let stream = found.map(|at| &streams[at]);
            match read_back(change, stream, &mut warnings) {
                Ok(runs_on) => runs_on,
                Err(hold) => {
                    cause = Some(format!("Vitess has taken over stream {} {hold}", change.key));
                    false
                }
            }
        });
    }
    let cause = cause.or(due.first().map(|it| format!("stream {} was started again", it.key)));
    refusal.or(cause.map(ShardFault::NotReloaded)).map_or(Ok(warnings), Err)
}

/// Calls the tablet for one stream at a time, after it has refused one and so left the others of the
/// same call halted. Those that it refuses are taken out of `due`; the last refusal is returned.
async fn call_for_each(
    shards: &Shards,
    shard: &ShardSpec,
    due: &mut Vec<&mut StreamChange>,
    stop: StopRows,
    lock: &WorkflowLock,
) -> Result<Option<ShardFault>, ShardFault> {
    let mut refusal = None;
    for change in std::mem::take(due) {
        let alone = [change];
        match call_tablet(shards, shard, statements(shard, &alone, stop), lock).await {
            Ok(()) => due.extend(alone),
            // To be halted is all that a stop asks for.
            Err(ShardFault::Refused(_)) if alone[0].stops() && !alone[0].sets_overrides() => {
                due.extend(alone)
            }
            Err(fault @ ShardFault::Refused(_)) => refusal = Some(fault),
            Err(fault) => return Err(fault),
        }
    }
    Ok(refusal)
}

async fn call_tablet(
    shards: &Shards,
    shard: &ShardSpec,
    statements: Vec<String>,
    lock: &WorkflowLock,
) -> Result<(), ShardFault> {
    let Some(tablet) = shards.tablet(shard)? else { return Ok(()) };
    for statement in statements {
        // Without the lock, a restated stop could undo someone's later start.
        if !lock.is_held() {
            return Err(ShardFault::NotReloaded("the workflow's lock has lapsed".into()));
        }
        let called = tablet.exec(&statement, shards.limits().reload_timeout).await;
        called.map_err(ShardFault::of_reload)?;
    }
    Ok(())
}

/// Sets a stream's progress by its row after the call. Returns whether it runs on despite a stop, or the
/// hold that kept the call from it or will undo it.
fn read_back(
    change: &mut StreamChange,
    stream: Option<&Stream>,
    warnings: &mut Vec<Warning>,
) -> Result<bool, Hold> {
    let key = &change.key;
    let Some(stream) = stream.filter(|it| it.get(Column::Workflow) == change.workflow) else {
        warnings.push(Warning::new(format!("Stream {key} was removed meanwhile.")));
        change.progress = Progress::Overtaken;
        return Ok(false);
    };
    let is_in_the_way = |hold: &Hold| match hold.protection {
        Protection::Vdiff => change.stops(),
        protection => protection.blocks_reload(),
    };
    Hold::of(stream).find(is_in_the_way).map_or(Ok(()), Err)?;
    let state = stream.bytes(Column::State);
    if change.stops() && values::is_live(state) {
        return Ok(true);
    }
    if change.sets_state() && !change.stops() && !values::is_live(state) {
        let (state, message) = (shown(state), shown(stream.bytes(Column::Message)));
        warnings.push(Warning::new(format!("Stream {key} is {state} again: {message}")));
    }
    change.progress = Progress::Applied;
    Ok(false)
}

/// The tablet halts the streams that match, runs the UPDATE, and starts them from their rows.
///
/// A stop is restated, since a live stream may write Running until it is halted. A start is not,
/// which would override a stop by a DDL or a cutover. So there is one statement for all the streams
/// that stop, and one for all others, of however many workflows.
fn statements(shard: &ShardSpec, due: &[&mut StreamChange], stop: StopRows) -> Vec<String> {
    let mut groups = BTreeMap::<_, (Vec<_>, BTreeSet<_>)>::new();
    for change in due {
        let (ids, workflows) = groups.entry(change.stops()).or_default();
        ids.push(change.key.id);
        workflows.insert(change.workflow.as_deref().unwrap_or_default());
    }
    let statement = |(stops, (ids, workflows)): (bool, (Vec<i64>, BTreeSet<&[u8]>))| {
        format!(
            "update _vt.vreplication set state = {} where id in ({}) and db_name = {} \
             and ifnull(workflow, '') in ({}){} and {}",
            if stops { "'Stopped'" } else { "state" },
            sql::list(ids),
            sql::bytes(shard.db_name.as_bytes()),
            sql::list(workflows.into_iter().map(sql::bytes)),
            if stops && stop == StopRows::IfStored { " and state = 'Stopped'" } else { "" },
            unprotected(),
        )
    };
    groups.into_iter().map(statement).collect()
}
