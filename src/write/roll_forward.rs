//! Rolls a pending change forward, by compare-and-set on whichever server is the
//! primary now. Where finishing could do harm, the change stays pending for an operator to decide.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;

use super::commit::after_commit;
use super::protection::{self, Findings};
use super::reload::reload_shard;
use super::withdraw;
use crate::change::{Change, ChangeStatus, Edit, Progress, StreamChange};
use crate::cluster::{ShardSpec, StreamKey};
use crate::error::Result;
use crate::fleet::{
    Access, ShardFault, ShardFaults, ShardPlace, ShardTransaction, Shards, Topology, Updates,
    streams,
};
use crate::journal::{Journal, WorkflowLock};
use crate::stream::{Column, Columns, Hold, Stream, values};

/// Why a change is rolled forward.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trigger {
    /// By the proxy itself, which starts or stops no stream where an operator might not.
    Automatic,
    /// By an operator's `RETRY CHANGE`.
    Retry,
}

/// What a statement has recovery, or a check, look at. The default is everything.
#[derive(Default)]
pub(super) struct Reach {
    /// `None` is every keyspace.
    pub keyspaces: Option<BTreeSet<String>>,
    /// The shards that a statement has left out by name.
    pub left_out: Vec<Arc<ShardSpec>>,
    /// `vrproxy_ignore_locks`.
    pub ignores_locks: bool,
}

impl Reach {
    pub fn includes(&self, keyspace: &str, shard: &str) -> bool {
        self.keyspaces.as_ref().is_none_or(|keyspaces| keyspaces.contains(keyspace))
            && !self.left_out.iter().any(|it| it.keyspace == keyspace && it.shard == shard)
    }

    pub fn includes_stream(&self, key: &StreamKey) -> bool {
        self.includes(&key.keyspace, &key.shard)
    }
}

/// What holds the streams of one change back.
struct Hindrances {
    trigger: Trigger,
    too_old: bool,
    found: Findings,
}

impl Hindrances {
    fn reason(&self, change: &StreamChange, stream: &Stream) -> Option<String> {
        if change.only_tags() {
            return None;
        }
        let own = Hold::of(stream).find(|hold| hold.forbids(change.stops()));
        let inherited = self.found.holds.forbidding(&stream.workflow_key(), change.stops());
        if let Some(hold) = own.as_ref().or(inherited) {
            return Some(format!("stream {} is protected now {hold}", change.key));
        }
        if let Some((sibling, _)) =
            self.found.silent.0.iter().find(|(it, _)| it.keyspace == stream.shard.keyspace)
        {
            return Some(format!("shard {sibling}, which might show a cutover, does not answer"));
        }
        if let Some(unread) = self.found.unread_locks.as_ref().filter(|_| change.exceeds_a_stop()) {
            return Some(format!("{unread}, and a cutover may hold one"));
        }
        if self.trigger == Trigger::Retry || !change.sets_state() {
            return None;
        }
        // It may have been started and have met a DDL since, which starting it again would skip.
        if stream.halting_ddl().is_some() && !change.stops() {
            return Some(format!(
                "stream {} is stopped at a DDL; RETRY CHANGE starts it",
                change.key
            ));
        }
        self.too_old.then(|| {
            "the change is past limits.recovery_age; RETRY CHANGE starts or stops its streams"
                .into()
        })
    }
}

/// Takes a change as far as it can go on the shards within reach, and saves its progress. Returns
/// why it got no further. One that a tablet refuses is [withdrawn](withdraw), with [`withdraw::error`].
pub(super) async fn roll_forward(
    shards: &Shards,
    journal: &Journal,
    topology: &Topology,
    lock: &WorkflowLock,
    change: &mut Change,
    reach: &Reach,
    trigger: Trigger,
) -> Result<Vec<String>> {
    let (reasons, faults) =
        advance(shards, journal, topology, lock, change, reach, trigger).await?;
    let Some(refusal) = withdraw::refusal(&change.streams, &faults) else { return Ok(reasons) };
    let inverse = match withdraw::is_withdrawal(change) {
        true => None,
        false => Some(withdraw::record_inverse(journal, lock, change.id, &change.streams).await?),
    };
    change.abandon();
    journal.save_progress(lock, change.id, &change.streams).await?;
    tracing::warn!(change = change.id, outcome = change.status.name(), refusal, "recovery");
    let Some(mut inverse) = inverse else { return Ok(vec![refusal]) };
    let back = roll_forward(shards, journal, topology, lock, &mut inverse, reach, Trigger::Retry);
    let reasons = Box::pin(back).await?;
    Err(withdraw::error(&refusal, &inverse, reasons))
}

/// One attempt. Returns why it got no further, and the faults among those reasons.
async fn advance(
    shards: &Shards,
    journal: &Journal,
    topology: &Topology,
    lock: &WorkflowLock,
    change: &mut Change,
    reach: &Reach,
    trigger: Trigger,
) -> Result<(Vec<String>, ShardFaults)> {
    let found = protection::look(shards, topology, &change.streams, reach).await;
    let too_old = change.time.elapsed().is_ok_and(|age| age > shards.limits().recovery_age);
    let restraints = &Hindrances { trigger, too_old, found };
    let before = change.streams.clone();
    let (mut steps, mut reasons, mut faults) = (Vec::new(), Vec::new(), ShardFaults::default());
    for part in change.streams.chunk_by_mut(StreamChange::shares_shard_with) {
        let key = &part[0].key;
        if part.iter().all(|stream| stream.progress.is_terminal()) || !reach.includes_stream(key) {
            continue;
        }
        let Some(shard) = topology.find(&key.keyspace, &key.shard) else {
            reasons.push(format!("Shard {}/{} is not known.", key.keyspace, key.shard));
            continue;
        };
        match restraints.found.silent.0.iter().find(|(failed, _)| failed == shard) {
            Some(failed) => faults.0.push(failed.clone()),
            None => steps.push(async move {
                let finished = roll_shard_forward(shards, shard, part, lock, restraints).await;
                finished.err().map(|fault| (shard.clone(), fault))
            }),
        }
    }
    faults.0.extend(join_all(steps).await.into_iter().flatten());
    faults.put_halts_first();
    reasons.extend(faults.sentences());
    change.status = ChangeStatus::of(&change.streams);
    if change.streams != before {
        journal.save_progress(lock, change.id, &change.streams).await?;
        tracing::info!(change = change.id, outcome = change.status.name(), "recovery");
    }
    Ok((reasons, faults))
}

async fn roll_shard_forward(
    shards: &Shards,
    shard: &Arc<ShardSpec>,
    part: &mut [StreamChange],
    lock: &WorkflowLock,
    restraints: &Hindrances,
) -> Result<(), ShardFault> {
    // A demoted primary may hold anything, the new values included, and it would not count.
    streams::check_writable(shards, shard).await?;
    let mut open: Vec<_> = part.iter_mut().filter(|it| !it.progress.is_terminal()).collect();
    let place = shards.place(shard, Access::Write).await?;
    let stored = store(shards, shard, place, &mut open, lock, restraints);
    let (due, held) = shards.limited(shard, pin!(stored)).await?;
    let due = open.into_iter().zip(due).filter_map(|(change, due)| due.then_some(change));
    let due: Vec<_> = due.filter(|change| change.progress == Progress::NotReloaded).collect();
    if !due.is_empty() {
        // A probe gives up sooner than a reload, and an operator may be waiting for the lock.
        shards.probe(shard).await?;
        reload_shard(shards, shard, due, lock).await?;
    }
    held.map_or(Ok(()), |reason| Err(ShardFault::Held(reason)))
}

/// Stores what is not stored yet. Returns for each stream whether it may go on to be reloaded,
/// and why one was held back.
async fn store(
    shards: &Shards,
    shard: &Arc<ShardSpec>,
    place: ShardPlace,
    open: &mut [&mut StreamChange],
    lock: &WorkflowLock,
    restraints: &Hindrances,
) -> Result<(Vec<bool>, Option<String>), ShardFault> {
    let edited: Columns = open.iter().flat_map(|it| it.edits.iter()).map(|it| it.column).collect();
    let ids: Vec<_> = open.iter().map(|change| change.key.id).collect();
    let columns = edited.with(Column::Protected);
    let mut updates = Updates::default();
    let (mut transaction, streams) =
        ShardTransaction::begin(shards, shard, place, ids, columns, &updates).await?;
    if !lock.is_held() {
        return Err(ShardFault::Held("the workflow's lock has lapsed".into()));
    }
    let (mut due, mut held) = (vec![false; open.len()], None);
    for (change, due) in open.iter_mut().zip(&mut due) {
        let found = streams.binary_search_by_key(&change.key.id, |stream| stream.id).ok();
        let lacking = found.and_then(|at| Some((&streams[at], lacking(change, &streams[at])?)));
        let Some((stream, edits)) = lacking else {
            change.progress = Progress::Overtaken;
            continue;
        };
        if edits.is_empty() {
            change.progress = after_commit(&Ok(()), change);
        } else if change.progress == Progress::Unknown {
            change.progress = Progress::Pending;
        }
        match restraints.reason(change, stream).filter(|_| !change.progress.is_terminal()) {
            Some(reason) => held = Some(reason),
            None => {
                *due = true;
                updates.add(&change.key, &[change.key.id], &edits, stream.on_ddl_site())?;
            }
        }
    }
    transaction.update(&updates).await?;
    let answer = transaction.commit().await;
    for (change, due) in open.iter_mut().zip(&due) {
        if *due && change.progress == Progress::Pending {
            change.progress = after_commit(&answer, change);
        }
    }
    answer.map(|()| (due, held))
}

/// The edits that a stream still lacks. `None` if it is another stream by now, or someone else has
/// written it since.
fn lacking(change: &StreamChange, stream: &Stream) -> Option<Vec<Edit>> {
    if stream.get(Column::Workflow) != change.workflow {
        return None;
    }
    let mut lacking = Vec::new();
    for edit in change.edits.iter() {
        let now = stream.get(edit.column);
        let holds = |value: &Option<Bytes>| {
            values::equivalent(edit.column, now.as_deref(), value.as_deref())
        };
        // Once the new value was stored, the old one is someone's doing; except that a stream that
        // was not reloaded can write Running over its stop.
        let reverted = change.progress == Progress::NotReloaded
            && !(edit.column == Column::State && change.stops());
        // A stream rewrites its own message, which must not keep the rest of a change from it.
        let incidental = edit.column == Column::Message && change.edits.len() > 1;
        if holds(&edit.new) {
            continue;
        } else if holds(&edit.old) && !reverted {
            lacking.push(edit.clone());
        } else if !incidental {
            return None;
        }
    }
    Some(lacking)
}
