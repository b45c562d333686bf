//! Finishes the changes that a fault left pending, by compare-and-set on whichever server is the
//! primary now. Where finishing could do harm, the change stays pending for an operator to decide.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::commit::{after_commit, incomplete};
use super::journal::Turn;
use super::locked::Locked;
use super::set::same_shard;
use super::{Change, ChangeStatus, Edit, Progress, StreamChange, Writer, undo};
use crate::config::{Role, ShardSpec, User};
use crate::error::{Kind, Result, bail};
use crate::fleet::{Fault, Faults, Freshness, Intention, Topology};
use crate::plan::{Filter, ShardRead};
use crate::stream::{Column, Columns, Protection, Stream, values};

/// Who wants a change finished.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urge {
    /// The proxy by itself, which starts or stops no stream once a change is old.
    Routine,
    /// An operator, by `RETRY CHANGE`.
    Ordered,
}

/// What holds the streams of one change back.
struct Holds {
    too_old: bool,
    /// The protected workflows, by keyspace and name.
    workflows: HashMap<(String, String), Protection>,
}

impl Holds {
    fn reason(&self, change: &StreamChange, stream: &Stream) -> Option<String> {
        let workflow = stream.qualified_workflow();
        match Protection::of(stream).or_else(|| self.workflows.get(&workflow).copied()) {
            _ if change.only_tags() => None,
            Some(why) => Some(format!("stream {} is protected now ({})", change.key, why.name())),
            None if self.too_old && change.sets_state() => Some(
                "the change is older than limits.recovery_age, so only RETRY CHANGE starts or stops \
                 its streams"
                    .into(),
            ),
            None => None,
        }
    }
}

impl Writer {
    /// One round of recovery.
    pub async fn recover(&self) -> Result<()> {
        let pending = self.journal.pending().await?;
        let attempts = pending.iter().map(|change| async move {
            // A turn that is taken means that someone is at work on it.
            let turn = self.journal.take_turn(&change.workflows(), Duration::ZERO).await?;
            let finished = self.finish_by_id(change.id, &turn, Urge::Routine).await;
            turn.release().await;
            finished
        });
        for attempt in join_all(attempts.collect::<Vec<_>>()).await {
            match attempt {
                Err(error) if error.kind() != Kind::LockTimeout => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// `RETRY CHANGE`. Returns how many streams it settled.
    pub async fn retry(&self, id: u64, user: &User) -> Result<u64> {
        let (turn, before) = self.decide(id, user, "RETRY CHANGE").await?;
        let finished = self.finish_by_id(id, &turn, Urge::Ordered).await;
        turn.release().await;
        match finished? {
            Some((change, reasons)) if change.status == ChangeStatus::Pending => {
                Err(incomplete(id, &change.streams, reasons.into_iter()))
            }
            _ => Ok(open_streams(&before)),
        }
    }

    /// `ABANDON CHANGE`: leaves every stream as it is. Returns how many it gave up.
    pub async fn abandon(&self, id: u64, user: &User) -> Result<u64> {
        let (turn, mut change) = self.decide(id, user, "ABANDON CHANGE").await?;
        let open = open_streams(&change);
        if change.status != ChangeStatus::Pending {
            bail!(NotFound, "Change {id} is not pending: it is {}.", change.status.name());
        }
        let unsettled = change.streams.iter_mut().filter(|stream| !stream.progress.is_settled());
        unsettled.for_each(|stream| stream.progress = Progress::Abandoned);
        self.journal.settle(&turn, id, &change.streams).await?;
        turn.release().await;
        Ok(open)
    }

    /// A change that an operator has named, as it is in its turn.
    async fn decide(&self, id: u64, user: &User, what: &str) -> Result<(Turn, Change)> {
        user.require(Role::Operator, what)?;
        let workflows = undo::find(&self.journal, id, user).await?.workflows();
        let turn = self.journal.take_turn(&workflows, self.shards.limits().turn_timeout).await?;
        let change = undo::find(&self.journal, id, user).await?;
        if change.status == ChangeStatus::Abandoned {
            bail!(NotFound, "Change {id} is not pending: it is abandoned.");
        }
        Ok((turn, change))
    }

    /// Reads the change anew, since it may have been settled before the turn was taken.
    async fn finish_by_id(
        &self,
        id: u64,
        turn: &Turn,
        urge: Urge,
    ) -> Result<Option<(Change, Vec<String>)>> {
        let change = self.journal.change(id).await?;
        let Some(mut change) = change.filter(|it| it.status == ChangeStatus::Pending) else {
            return Ok(None);
        };
        let topology = self.shards.topology(Freshness::Current).await?;
        let reasons = self.finish(&mut change, turn, &topology, &[], urge).await?;
        Ok(Some((change, reasons)))
    }

    /// Takes a pending change as far as it can go. Returns why it got no further.
    pub(super) async fn finish(
        &self,
        change: &mut Change,
        turn: &Turn,
        topology: &Topology,
        left_out: &[Arc<ShardSpec>],
        urge: Urge,
    ) -> Result<Vec<String>> {
        let age = change.time.elapsed().unwrap_or_default();
        let holds = &Holds {
            too_old: urge == Urge::Routine && age > self.shards.limits().recovery_age,
            workflows: self.protected_workflows(change, topology, left_out).await,
        };
        let before = change.streams.clone();
        let (mut steps, mut reasons) = (Vec::new(), Vec::new());
        for part in change.streams.chunk_by_mut(|a, b| same_shard(&a.key, &b.key)) {
            let key = part[0].key.clone();
            match topology.find(&key.keyspace, &key.shard) {
                _ if part.iter().all(|stream| stream.progress.is_settled()) => {}
                Some(shard) if left_out.contains(shard) => {}
                Some(shard) => steps.push(async move {
                    let finished = self.finish_shard(shard, part, turn, holds).await;
                    finished.err().map(|fault| (shard.clone(), fault))
                }),
                None => reasons.push(format!("Shard {}/{} is not known.", key.keyspace, key.shard)),
            }
        }
        reasons.extend(Faults(join_all(steps).await.into_iter().flatten().collect()).sentences());
        change.status = ChangeStatus::of(&change.streams);
        if change.streams != before {
            self.journal.settle(turn, change.id, &change.streams).await?;
            tracing::info!(change = change.id, outcome = change.status.name(), "recovery");
        }
        Ok(reasons)
    }

    /// The change's workflows that are frozen or in cutover now, on any shard that answers.
    async fn protected_workflows(
        &self,
        change: &Change,
        topology: &Topology,
        left_out: &[Arc<ShardSpec>],
    ) -> HashMap<(String, String), Protection> {
        let open = change.streams.iter().filter(|it| !it.progress.is_settled() && !it.only_tags());
        let keyspaces: BTreeSet<_> = open.map(|stream| &*stream.key.keyspace).collect();
        let filter = Filter { workflows: Some(change.workflows()), ids: None };
        let concerned =
            |it: &&Arc<ShardSpec>| keyspaces.contains(&*it.keyspace) && !left_out.contains(it);
        let reads = topology.shards.iter().filter(concerned).map(|shard| {
            let read = ShardRead { shard: shard.clone(), filter: filter.clone() };
            let columns = Columns::of(&[Column::Protected]);
            async move { self.shards.streams(&read, columns, Intention::Read, &|_| Ok(())).await }
        });
        let streams = join_all(reads.collect::<Vec<_>>()).await.into_iter().flatten().flatten();
        streams.filter_map(|stream| Protection::of_workflow(&stream)).collect()
    }

    async fn finish_shard(
        &self,
        shard: &Arc<ShardSpec>,
        part: &mut [StreamChange],
        turn: &Turn,
        holds: &Holds,
    ) -> Result<(), Fault> {
        let mut open: Vec<_> = part.iter_mut().filter(|it| !it.progress.is_settled()).collect();
        let (due, held) =
            self.shards.step(shard, self.store(shard, &mut open, turn, holds)).await?;
        // Only what is due is reloaded: a stream that is held back may be NotReloaded too.
        let mut reloaded: Vec<_> = due.iter().map(|at| open[*at].clone()).collect();
        let outcome = self.reload(shard, &mut reloaded, turn).await;
        due.iter().zip(reloaded).for_each(|(at, change)| open[*at].progress = change.progress);
        outcome?;
        held.map_or(Ok(()), |reason| Err(Fault::Held(reason)))
    }

    /// Stores what is not stored yet. Returns the positions of the streams that now hold their new
    /// values, and why another was held back.
    async fn store(
        &self,
        shard: &Arc<ShardSpec>,
        open: &mut [&mut StreamChange],
        turn: &Turn,
        holds: &Holds,
    ) -> Result<(Vec<usize>, Option<String>), Fault> {
        // A demoted primary may hold anything, the new values included, and it would not count.
        let nothing = ShardRead { shard: shard.clone(), filter: Filter::ids([0]) };
        self.shards.streams(&nothing, Columns::default(), Intention::Write, &|_| Ok(())).await?;

        let edited: Columns =
            open.iter().flat_map(|it| it.edits.iter()).map(|it| it.column).collect();
        let ids: Vec<_> = open.iter().map(|change| change.key.id).collect();
        let columns = edited.with(Column::Protected);
        let (mut locked, streams) = Locked::begin(&self.shards, shard, ids, columns).await?;
        if !turn.is_held() {
            return Err(Fault::Held("the workflow's turn has lapsed".into()));
        }
        let (mut due, mut writes, mut held) = (Vec::new(), Vec::new(), None);
        for (at, change) in open.iter_mut().enumerate() {
            let found = streams.binary_search_by_key(&change.key.id, |stream| stream.id).ok();
            let Some((stream, stored)) =
                found.and_then(|at| Some((&streams[at], judge(change, &streams[at])?)))
            else {
                change.progress = Progress::Overtaken;
                continue;
            };
            match holds.reason(change, stream).filter(|_| !stored || change.reload) {
                Some(reason) => {
                    change.progress =
                        if stored { Progress::NotReloaded } else { Progress::Pending };
                    held = Some(reason);
                }
                None => {
                    due.push(at);
                    let needed =
                        change.edits.iter().filter(|edit| holds_value(stream, edit, &edit.old));
                    writes.extend((!stored).then(|| (stream, needed.cloned().collect::<Vec<_>>())));
                }
            }
        }
        locked
            .write(&writes.iter().map(|(stream, edits)| (*stream, &**edits)).collect::<Vec<_>>())
            .await?;
        let answer = locked.commit().await;
        due.iter().for_each(|at| open[*at].progress = after_commit(&answer, open[*at]));
        answer.map(|()| (due, held))
    }
}

fn open_streams(change: &Change) -> u64 {
    change.streams.iter().filter(|stream| !stream.progress.is_settled()).count() as u64
}

/// Whether a stream holds the change's new values, or still needs some of them. `None` if it is
/// another stream by now, or holds a third value.
fn judge(change: &StreamChange, stream: &Stream) -> Option<bool> {
    if stream.get(Column::Workflow) != change.workflow {
        return None;
    }
    let mut stored = true;
    for edit in change.edits.iter() {
        let holds = |value| holds_value(stream, edit, value);
        if holds(&edit.old) && !holds(&edit.new) {
            stored = false;
        } else if !holds(&edit.new) && !(edit.column == Column::Message && change.edits.len() > 1) {
            // A stream rewrites its own message, which must not keep the rest of a change from it.
            return None;
        }
    }
    Some(stored)
}

fn holds_value(stream: &Stream, edit: &Edit, value: &Option<bytes::Bytes>) -> bool {
    values::equivalent(edit.column, stream.get(edit.column).as_deref(), value.as_deref())
}
