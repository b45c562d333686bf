//! Applies a change set to every shard, or to none.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::{join_all, try_join_all};
use tokio::sync::OwnedSemaphorePermit;

use super::Writer;
use super::locked::{Locked, Updates};
use crate::change::{ChangeSet, ChangeStatus, Intent, Progress, StreamChange, same_shard};
use crate::cluster::{ShardSpec, StreamKey};
use crate::error::{Error, Kind, Result, bail, listing};
use crate::fleet::{ShardFault, ShardFaults, Topology};
use crate::journal::{RecordError, Turn};
use crate::read::Reader;
use crate::row::Warning;
use crate::stream::Columns;

/// A change that is written on every shard and committed on none. Dropping it rolls back.
pub(crate) struct Staged {
    pub(super) written: Written,
    pub(super) turn: Turn,
}

pub(super) struct Written {
    /// In the order of the streams' keys.
    shards: Vec<Locked>,
    changes: Vec<StreamChange>,
    began: Instant,
    place: Option<OwnedSemaphorePermit>,
}

/// Who asked for a change, and in what words.
pub(crate) struct Author {
    pub user: String,
    /// The client's address.
    pub client: String,
    pub statement: String,
}

/// A change that is stored on every shard and, where that matters, running.
#[derive(Default)]
pub(crate) struct Committed {
    /// `None` where there was nothing to do.
    pub id: Option<u64>,
    pub warnings: Vec<Warning>,
}

/// `place` is a stream's key, or its shard.
fn conflict(place: impl std::fmt::Display) -> Error {
    Kind::Conflict.error(format!(
        "Someone else changed or removed a stream ({place}) after it was read. Nothing changed; \
         try again."
    ))
}

impl Writer {
    /// Locks, checks and writes on all shards at once.
    pub(super) async fn stage(&self, set: &ChangeSet, reader: &Reader<'_>) -> Result<Written> {
        let (topology, shortcuts) = (reader.topology, reader.scope.shortcuts);
        let streams: Vec<_> = set.streams.iter().collect();
        let mut parts = Vec::new();
        for part in streams.chunk_by(|(a, _), (b, _)| same_shard(a, b)) {
            let (key, _) = part[0];
            parts.push((
                topology.find(&key.keyspace, &key.shard).ok_or_else(|| conflict(key))?,
                part,
            ));
        }
        let changes = set.changes();
        let place = self.commits.clone().acquire_owned().await.ok();
        let began = Instant::now();
        let steps = parts.iter().map(|(shard, part)| async move {
            let step = self.shards.step(shard, self.stage_shard(shard, part, shortcuts));
            step.await.map_err(|fault| ShardFaults::one(shard, fault))
        });
        let shards = try_join_all(steps.collect::<Vec<_>>()).await?;
        Ok(Written { shards, changes, began, place })
    }

    /// Checks that the tablets which would have to reload answer. It comes before [`Writer::stage`].
    pub async fn probe_tablets(&self, set: &ChangeSet, topology: &Topology) -> Result<()> {
        let mut keys: Vec<_> =
            set.streams.iter().filter(|(_, it)| it.reload).map(|(key, _)| key).collect();
        keys.dedup_by(|a, b| same_shard(a, b));
        let shards: Vec<_> =
            keys.iter().filter_map(|key| topology.find(&key.keyspace, &key.shard)).collect();
        let answers = join_all(shards.iter().map(|shard| self.shards.probe(shard))).await;
        let failed = shards
            .into_iter()
            .zip(answers)
            .filter_map(|(it, answer)| Some((it.clone(), answer.err()?)));
        let faults = ShardFaults(failed.collect());
        faults.0.iter().for_each(|(shard, fault)| self.shards.report(shard, fault));
        faults.check()
    }

    async fn stage_shard(
        &self,
        shard: &Arc<ShardSpec>,
        part: &[(&StreamKey, &Intent)],
        shortcuts: bool,
    ) -> Result<Locked, ShardFault> {
        // The server tries each stream against each distinct value.
        const MOST_RETAGGED: usize = 1024;
        let retags = part.iter().map(|(key, intent)| Some((key.id, intent.retag()?)));
        if shortcuts
            && part.len() <= MOST_RETAGGED
            && let Some(retags) = retags.collect::<Option<Vec<_>>>()
        {
            let locked = Locked::retag(&self.shards, shard, &retags).await?;
            return locked.ok_or_else(|| conflict(shard).into());
        }
        let ids: Vec<_> = part.iter().map(|(key, _)| key.id).collect();
        let columns = part
            .iter()
            .map(|(_, intent)| intent.columns())
            .fold(Columns::default(), Columns::union);
        let mut updates = Updates::default();
        part.iter().try_for_each(|(key, intent)| updates.add(key, &intent.edits(), intent.site))?;
        let (locked, streams) = Locked::begin(&self.shards, shard, ids, columns, &updates).await?;
        for (at, (key, intent)) in part.iter().enumerate() {
            if !streams.get(at).is_some_and(|it| it.id == key.id && intent.holds_for(it)) {
                return Err(conflict(key).into());
            }
        }
        locked.wrote(&updates)?;
        Ok(locked)
    }

    /// Passes the point of no return. From there on it runs to its end, even if nobody waits for it.
    pub async fn commit(self: &Arc<Self>, staged: Staged, author: Author) -> Result<Committed> {
        let writer = self.clone();
        let task = self.tasks.spawn(async move {
            let Staged { written, turn } = staged;
            let committed = writer.record_and_commit(written, &turn, &author).await;
            turn.release().await;
            committed
        });
        task.await.unwrap_or_else(|error| {
            bail!(
                Incomplete,
                "The change was cut short ({error}). See vrproxy.changes for its fate."
            )
        })
    }

    async fn record_and_commit(
        &self,
        Written { shards, mut changes, began, place }: Written,
        turn: &Turn,
        Author { user, client, statement }: &Author,
    ) -> Result<Committed> {
        if changes.is_empty() {
            self.roll_back(shards).await;
            return Ok(Committed::default());
        }
        // By now a shard may have ended its transaction, which it does if the proxy stalls.
        if began.elapsed() > self.shards.limits().shard_timeout {
            bail!(
                LockTimeout,
                "The shards' locks ran out before COMMIT. Nothing changed; try again."
            );
        }
        let id = match self.journal.record(turn, user, statement, &changes).await {
            Ok(id) => id,
            Err(RecordError::Refused(error)) => {
                self.roll_back(shards).await;
                return Err(error);
            }
            Err(RecordError::Unknown(error)) => {
                self.roll_back(shards).await;
                tracing::warn!(user, client, statement, outcome = "unknown", %error, "write");
                bail!(
                    Incomplete,
                    "No shard has changed yet, but the journal may have the change; if it has, the \
                     proxy will finish it. See vrproxy.changes. {error}"
                );
            }
        };

        let specs: Vec<_> = shards.iter().map(|locked| locked.shard.clone()).collect();
        let commits = specs
            .iter()
            .zip(shards)
            .map(|(shard, locked)| self.shards.step(shard, locked.commit()));
        let answers = join_all(commits.collect::<Vec<_>>()).await;
        drop(place);

        let mut faults = ShardFaults::default();
        let mut parts = changes.chunk_by_mut(|a, b| same_shard(&a.key, &b.key)).peekable();
        let mut reloads = Vec::new();
        for (shard, answer) in specs.iter().zip(answers) {
            // A shard whose streams were only checked has no part.
            let Some(part) = parts.next_if(|part| part[0].key.is_on(shard)) else { continue };
            part.iter_mut().for_each(|change| change.progress = after_commit(&answer, change));
            match answer {
                Ok(()) => {
                    let due = part.iter_mut().filter(|change| change.reload).collect();
                    reloads.push(async move { (shard, self.reload(shard, due, turn).await) });
                }
                Err(fault) => faults.0.push((shard.clone(), fault)),
            }
        }
        let mut warnings = Vec::new();
        for (shard, reloaded) in join_all(reloads).await {
            match reloaded {
                Ok(found) => warnings.extend(found),
                Err(fault) => faults.0.push((shard.clone(), fault)),
            }
        }

        let settled = self.journal.conclude(turn, id, &changes).await;
        let status = ChangeStatus::of(&changes);
        let (streams, shards) = (changes.len(), specs.len());
        tracing::info!(
            user,
            client,
            statement,
            outcome = status.name(),
            change = id,
            streams,
            shards,
            "write"
        );
        if status == ChangeStatus::Pending {
            return Err(incomplete(id, &changes, faults.sentences()));
        }
        if let Err(error) = settled {
            warnings.push(Warning::new(format!(
                "Change {id} is done, but still listed as pending. {error}"
            )));
        }
        Ok(Committed { id: Some(id), warnings })
    }

    async fn roll_back(&self, shards: Vec<Locked>) {
        let limit = self.shards.limits().shard_timeout;
        // A rollback that fails or hangs loses its connection, which comes to the same.
        let _ =
            tokio::time::timeout(limit, join_all(shards.into_iter().map(Locked::rollback))).await;
    }
}

/// How far a stream has come, given its shard's answer to COMMIT.
pub(super) fn after_commit(answer: &Result<(), ShardFault>, change: &StreamChange) -> Progress {
    match answer {
        Ok(()) if change.reload => Progress::NotReloaded,
        Ok(()) => Progress::Applied,
        Err(ShardFault::Connection(_) | ShardFault::Timeout(_) | ShardFault::Locked) => {
            Progress::Unknown
        }
        Err(_) => Progress::Pending,
    }
}

/// Error 1180: what became of each shard, and why.
pub(super) fn incomplete(
    id: u64,
    changes: &[StreamChange],
    mut reasons: impl Iterator<Item = String>,
) -> Error {
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for part in changes.chunk_by(|a, b| same_shard(&a.key, &b.key)) {
        let least = part.iter().map(|change| change.progress).min().unwrap_or(Progress::Pending);
        shards
            .entry(least)
            .or_default()
            .push(format!("{}/{}", part[0].key.keyspace, part[0].key.shard));
    }
    let outcomes = shards.into_iter().map(|(progress, shards)| {
        let gloss =
            if progress == Progress::NotReloaded { " (stored, not yet in effect)" } else { "" };
        format!("{}{gloss}: {}", progress.name(), listing(shards))
    });
    Kind::Incomplete.error(format!(
        "Change {id} is not finished; {}. The proxy will finish it: see vrproxy.change_streams, or \
         use RETRY CHANGE {id} or ABANDON CHANGE {id}. {}",
        outcomes.collect::<Vec<_>>().join("; "),
        reasons.next().unwrap_or_default()
    ))
}
