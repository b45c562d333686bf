//! Finishes a change that a fault left pending, by compare-and-set on whichever server is the
//! primary now. Where finishing could do harm, the change stays pending for an operator to decide.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;

use super::Writer;
use super::commit::after_commit;
use super::locked::{Locked, Updates};
use crate::change::{self, Change, ChangeStatus, Edit, Progress, StreamChange, same_shard};
use crate::cluster::ShardSpec;
use crate::error::Result;
use crate::fleet::{Filter, Freshness, ShardFault, ShardFaults, ShardRead, Topology};
use crate::journal::Turn;
use crate::stream::{Column, Columns, Protection, Stream, values};

/// Who wants a change finished.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Urge {
    /// The proxy by itself, which starts or stops no stream where an operator might not.
    Routine,
    /// An operator, by `RETRY CHANGE`.
    Ordered,
}

/// What holds the streams of one change back.
struct Holds {
    urge: Urge,
    too_old: bool,
    /// The protected workflows, by keyspace and name.
    workflows: HashMap<(String, String), Protection>,
}

impl Holds {
    fn reason(&self, change: &StreamChange, stream: &Stream) -> Option<String> {
        if change.only_tags() {
            return None;
        }
        let inherited = || self.workflows.get(&stream.qualified_workflow()).copied();
        if let Some(protection) = Protection::of(stream).or_else(inherited) {
            return Some(format!("stream {} is protected now ({})", change.key, protection.name()));
        }
        if self.urge == Urge::Ordered || !change.sets_state() {
            return None;
        }
        // It may have been started and have met a DDL since, which starting it again would skip.
        let at_ddl = stream.bytes(Column::Message).starts_with(b"Stopped at DDL")
            && !values::is_live(stream.bytes(Column::State));
        if at_ddl && !change.stops() {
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

impl Writer {
    /// Takes a pending change as far as it can go. Returns why it got no further.
    pub(super) async fn finish(
        &self,
        change: &mut Change,
        turn: &Turn,
        left_out: &[Arc<ShardSpec>],
        urge: Urge,
    ) -> Result<Vec<String>> {
        let topology = &self.shards.topology(Freshness::Current).await?;
        let (workflows, silent) =
            self.protected_workflows(&change.streams, topology, left_out).await;
        let too_old =
            change.time.elapsed().is_ok_and(|age| age > self.shards.limits().recovery_age);
        let holds = &Holds { urge, too_old, workflows };
        let before = change.streams.clone();
        let (mut steps, mut reasons, mut faults) = (Vec::new(), Vec::new(), ShardFaults::default());
        for part in change.streams.chunk_by_mut(|a, b| same_shard(&a.key, &b.key)) {
            let key = part[0].key.clone();
            if part.iter().all(|stream| stream.progress.is_settled()) {
                continue;
            }
            let Some(shard) = topology.find(&key.keyspace, &key.shard) else {
                reasons.push(format!("Shard {}/{} is not known.", key.keyspace, key.shard));
                continue;
            };
            if let Some(failed) = silent.0.iter().find(|(failed, _)| failed == shard) {
                faults.0.push(failed.clone());
            } else if !left_out.contains(shard) {
                steps.push(async move {
                    let finished = self.finish_shard(shard, part, turn, holds).await;
                    finished.err().map(|fault| (shard.clone(), fault))
                });
            }
        }
        faults.0.extend(join_all(steps).await.into_iter().flatten());
        reasons.extend(faults.sentences());
        change.status = ChangeStatus::of(&change.streams);
        if change.streams != before {
            self.journal.settle(turn, change.id, &change.streams).await?;
            tracing::info!(change = change.id, outcome = change.status.name(), "recovery");
        }
        Ok(reasons)
    }

    /// The workflows of these streams that are frozen or in cutover now, where that matters, and
    /// the shards that did not tell.
    pub(super) async fn protected_workflows(
        &self,
        changes: &[StreamChange],
        topology: &Topology,
        left_out: &[Arc<ShardSpec>],
    ) -> (HashMap<(String, String), Protection>, ShardFaults) {
        let open = changes.iter().filter(|it| !it.progress.is_settled() && !it.only_tags());
        let keyspaces: BTreeSet<_> = open.map(|stream| &*stream.key.keyspace).collect();
        let workflows = change::workflows(changes.iter().map(|change| &change.workflow));
        let filter = Filter { workflows: Some(workflows), ids: None };
        let concerned =
            |it: &&Arc<ShardSpec>| keyspaces.contains(&*it.keyspace) && !left_out.contains(it);
        let reads = topology.shards.iter().filter(concerned);
        let reads = reads.map(|shard| ShardRead { shard: shard.clone(), filter: filter.clone() });
        let columns = Columns::of(&[Column::Protected]);
        let (streams, silent) = self.shards.survey(reads.collect(), columns, &|_| Ok(())).await;
        (streams.iter().filter_map(Protection::of_workflow).collect(), silent)
    }

    async fn finish_shard(
        &self,
        shard: &Arc<ShardSpec>,
        part: &mut [StreamChange],
        turn: &Turn,
        holds: &Holds,
    ) -> Result<(), ShardFault> {
        // A demoted primary may hold anything, the new values included, and it would not count.
        self.shards.check_writable(shard).await?;
        let mut open: Vec<_> = part.iter_mut().filter(|it| !it.progress.is_settled()).collect();
        let (due, held) =
            self.shards.step(shard, self.store(shard, &mut open, turn, holds)).await?;
        let due = open.into_iter().zip(due).filter_map(|(change, due)| due.then_some(change));
        let due: Vec<_> = due.filter(|change| change.progress == Progress::NotReloaded).collect();
        if !due.is_empty() {
            // A probe gives up sooner than a reload, and an operator may be waiting for the turn.
            self.shards.probe(shard).await?;
            self.reload(shard, due, turn).await?;
        }
        held.map_or(Ok(()), |reason| Err(ShardFault::Held(reason)))
    }

    /// Stores what is not stored yet. Returns for each stream whether it may go on to be reloaded,
    /// and why one was held back.
    async fn store(
        &self,
        shard: &Arc<ShardSpec>,
        open: &mut [&mut StreamChange],
        turn: &Turn,
        holds: &Holds,
    ) -> Result<(Vec<bool>, Option<String>), ShardFault> {
        let edited: Columns =
            open.iter().flat_map(|it| it.edits.iter()).map(|it| it.column).collect();
        let ids: Vec<_> = open.iter().map(|change| change.key.id).collect();
        let columns = edited.with(Column::Protected);
        let mut updates = Updates::default();
        let (mut locked, streams) =
            Locked::begin(&self.shards, shard, ids, columns, &updates).await?;
        if !turn.is_held() {
            return Err(ShardFault::Held("the workflow's turn has lapsed".into()));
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
            match holds.reason(change, stream).filter(|_| !change.progress.is_settled()) {
                Some(reason) => held = Some(reason),
                None => {
                    *due = true;
                    updates.add(&change.key, &edits, stream.on_ddl_site())?;
                }
            }
        }
        locked.write(&updates).await?;
        let answer = locked.commit().await;
        for (change, due) in open.iter_mut().zip(&due) {
            if *due && change.progress == Progress::Pending {
                change.progress = after_commit(&answer, change);
            }
        }
        answer.map(|()| (due, held))
    }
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
