//! Resolves a write in the turn of its workflows.
//!
//! Rows read outside the turn may be half of another change: committed on one shard, and not yet on
//! the next. A WHERE on them would match some streams of a workflow and miss the others. So a write
//! counts as resolved only if it held every turn it needs before it read, with nothing pending.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::finish::Urge;
use super::{Request, Resolved, Staged, Writer};
use crate::change::{self, Change, ChangeSet};
use crate::cluster::{ShardSpec, StreamKey};
use crate::error::{Kind, Result, bail};
use crate::journal::Turn;
use crate::read::Reader;

/// How often a statement is resolved before it gives up on streams that keep changing.
const ATTEMPTS: usize = 8;

/// A turn, and the changes to its workflows that could not be finished, each with the reason.
struct Cleared {
    turn: Turn,
    /// The workflows that were asked for. The turn may cover more.
    wanted: BTreeSet<String>,
    pending: Vec<(Change, String)>,
}

impl Cleared {
    /// Refuses a write to a workflow that has a change pending on a shard that the write means.
    /// An operator can thus stop the rest of a workflow, with a dead shard left out by name.
    fn check(&self, means: impl Fn(&StreamKey, &str) -> bool) -> Result<()> {
        for (change, reason) in &self.pending {
            let mut open = change.streams.iter().filter(|stream| !stream.progress.is_settled());
            if let Some(stream) = open.find(|it| means(&it.key, &change::turn_name(&it.workflow))) {
                let id = change.id;
                bail!(
                    LockTimeout,
                    "Change {id} is still pending on stream {}. {reason} Nothing changed. Try \
                     again, or use RETRY CHANGE {id} or ABANDON CHANGE {id}.",
                    stream.key
                );
            }
        }
        Ok(())
    }
}

/// A resolved write, with the turn that it was resolved in.
pub(crate) struct Resolution {
    pub resolved: Resolved,
    cleared: Option<Cleared>,
}

impl Resolution {
    /// Gives up the turn, as a transaction does while its client thinks.
    pub async fn release(self) -> Resolved {
        if let Some(cleared) = self.cleared {
            cleared.turn.release().await;
        }
        self.resolved
    }
}

impl Writer {
    pub async fn resolve(&self, request: Request<'_>, reader: &Reader<'_>) -> Result<Resolution> {
        self.resolve_in_turn(request, reader, None).await
    }

    /// Stages a statement that commits by itself, and whose tablets have been probed. If someone
    /// got in between, it is resolved again.
    pub async fn stage_statement(
        &self,
        mut resolution: Resolution,
        request: Request<'_>,
        reader: &Reader<'_>,
    ) -> Result<(Resolved, Option<Staged>)> {
        let mut attempt = 1;
        loop {
            let Resolution { resolved, cleared } = resolution;
            let Some(cleared) = cleared.filter(|_| !resolved.set.is_empty()) else {
                return Ok((resolved, None));
            };
            match self.stage(&resolved.set, reader).await {
                Ok(written) => return Ok((resolved, Some(Staged { written, turn: cleared.turn }))),
                Err(error) if error.kind() == Kind::Conflict && attempt < ATTEMPTS => attempt += 1,
                Err(error) => return Err(error),
            }
            resolution = self.resolve_in_turn(request, reader, Some(cleared)).await?;
            self.probe_tablets(&resolution.resolved.set, reader.topology).await?;
        }
    }

    /// Stages a transaction's changes. Streams that have changed since it read them are a conflict.
    pub async fn stage_transaction(&self, set: &ChangeSet, reader: &Reader<'_>) -> Result<Staged> {
        let cleared = self.clear(set.workflows(), &set.left_out).await?;
        cleared.check(|key, _| set.streams.contains_key(key))?;
        // Vitess may have begun a cutover, on a stream that will not be locked, while the client thought.
        let changes = set.changes();
        let (protected, silent) =
            self.protected_workflows(&changes, reader.topology, &set.left_out).await;
        silent.check()?;
        for change in changes.iter().filter(|change| !change.only_tags()) {
            let workflow = (change.key.keyspace.to_string(), change::turn_name(&change.workflow));
            if let Some(protection) = protected.get(&workflow) {
                let (key, why) = (&change.key, protection.name());
                bail!(Conflict, "Stream {key} has become protected ({why}). Nothing changed.");
            }
        }
        self.probe_tablets(set, reader.topology).await?;
        Ok(Staged { written: self.stage(set, reader).await?, turn: cleared.turn })
    }

    async fn resolve_in_turn(
        &self,
        request: Request<'_>,
        reader: &Reader<'_>,
        mut held: Option<Cleared>,
    ) -> Result<Resolution> {
        let mut wanted = match &held {
            Some(cleared) => cleared.wanted.clone(),
            None => request.workflows(reader).await?,
        };
        for _ in 0..ATTEMPTS {
            if held.is_none() && !wanted.is_empty() {
                held = Some(self.clear(wanted.clone(), request.left_out()).await?);
            }
            if let Some(cleared) = &held {
                cleared
                    .check(|key, workflow| wanted.contains(workflow) && request.may_touch(key))?;
            }
            let resolved = request.resolve(reader).await?;
            let needed = resolved.set.workflows();
            if needed.iter().all(|name| wanted.contains(name)) {
                return Ok(Resolution { resolved, cleared: held });
            }
            wanted.extend(needed);
            // A second turn is never taken while one is held, so that writers cannot deadlock.
            if let Some(cleared) = held.take() {
                cleared.turn.release().await;
            }
        }
        bail!(Conflict, "The workflows that match keep changing. Nothing changed; try again.")
    }

    /// Takes the turn of some workflows, and finishes what is pending for them, but not on the
    /// shards that are left out.
    async fn clear(
        &self,
        wanted: BTreeSet<String>,
        left_out: &[Arc<ShardSpec>],
    ) -> Result<Cleared> {
        let mut workflows = wanted.clone();
        loop {
            let turn =
                self.journal.take_turn(&workflows, self.shards.limits().turn_timeout).await?;
            let mut changes = match turn.found_pending {
                true => self.journal.pending().await.map_err(|it| it.and("Nothing changed."))?,
                false => Vec::new(),
            };
            changes.retain(|change| !change.workflows().is_disjoint(&wanted));
            // A change is finished in the turn of all its workflows.
            workflows.extend(changes.iter().flat_map(Change::workflows));
            if !workflows.iter().all(|name| turn.covers(name)) {
                turn.release().await;
                continue;
            }
            let mut pending = Vec::new();
            for mut change in changes {
                let reasons = self.finish(&mut change, &turn, left_out, Urge::Routine);
                let reason = reasons.await?.into_iter().next().unwrap_or_default();
                pending.push((change, reason));
            }
            return Ok(Cleared { turn, wanted, pending });
        }
    }
}
