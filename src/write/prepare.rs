//! The first phase of a commit: on every shard at once, a transaction locks and updates the rows.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};

use super::plan::WritePlan;
use super::protection::check_locks;
use crate::change::{ChangeSet, StreamChange, WriteRun};
use crate::cluster::{ShardSpec, StreamKey};
use crate::error::{Error, Kind, Result};
use crate::fleet::{
    Lane, ShardFault, ShardFaults, ShardPlace, ShardTransaction, Shards, Topology, Updates,
};
use crate::row::Warning;
use crate::stream::Columns;

/// A change that is written on every shard and committed on none. Dropping it rolls back.
pub(super) struct PreparedChange {
    /// In the order of the streams' keys.
    pub transactions: Vec<ShardTransaction>,
    /// The streams that change. The others were only locked and compared.
    pub streams: Vec<StreamChange>,
    /// What the last look at Vitess's locks could not see.
    pub warning: Option<Warning>,
    began: Instant,
    /// How long a shard keeps its transaction open for a silent proxy.
    lifetime: Duration,
}

/// Checks that the tablets which would have to reload answer, before any row is locked.
pub(super) async fn probe(shards: &Shards, topology: &Topology, set: &ChangeSet) -> Result<()> {
    let reloaded = set.runs().into_iter().filter(|run| run.write.reload);
    let mut keys: Vec<_> = reloaded.map(|run| run.first).collect();
    keys.dedup_by(|a, b| a.shares_shard_with(b));
    shards
        .probe_each(
            keys.iter()
                .filter_map(|key| topology.find(&key.keyspace, &key.shard))
                .collect::<Vec<_>>(),
        )
        .await
}

/// Fails with [`Kind::Conflict`] if a stream is no longer as it was read, or Vitess has locked its
/// workflow meanwhile.
pub(super) async fn prepare(
    shards: &Shards,
    plan: &WritePlan<'_>,
    set: &ChangeSet,
) -> Result<PreparedChange> {
    let topology = &plan.topology;
    let runs = set.runs();
    let mut parts = Vec::new();
    for part in runs.chunk_by(|a, b| a.first.shares_shard_with(&b.first)) {
        let key = &part[0].first;
        parts.push((topology.find(&key.keyspace, &key.shard).ok_or_else(|| conflict(key))?, part));
    }
    let streams = set.changes();
    let places = shards.places(parts.iter().map(|(shard, _)| *shard).collect()).await?;
    let (began, lifetime) = (Instant::now(), shards.limits().shard_timeout);
    let steps = parts.iter().zip(places).map(|((shard, part), place)| async move {
        let step = pin!(prepare_shard(shards, shard, place, part));
        shards.limited(shard, step).await.map_err(|fault| ShardFaults::one(shard, fault))
    });
    let transactions = try_join_all(steps.collect::<Vec<_>>()).await?;
    let warning =
        check_locks(&shards.in_lane(Lane::Prepared), topology, &streams, &plan.reach()).await?;
    Ok(PreparedChange { transactions, streams, warning, began, lifetime })
}

async fn prepare_shard(
    shards: &Shards,
    shard: &Arc<ShardSpec>,
    place: ShardPlace,
    part: &[WriteRun<'_>],
) -> Result<ShardTransaction, ShardFault> {
    let (mut columns, mut updates) = (Columns::default(), Updates::default());
    for WriteRun { first, ids, write } in part {
        columns = columns.union(write.compared());
        updates.add(first, ids, &write.edits(), write.site)?;
    }
    let each = || part.iter().flat_map(|run| run.ids.iter().map(move |id| (*id, run)));
    let ids: Vec<_> = each().map(|(id, _)| id).collect();
    let (transaction, locked) =
        ShardTransaction::begin(shards, shard, place, ids, columns, &updates).await?;
    for (at, (id, run)) in each().enumerate() {
        if !locked.get(at).is_some_and(|stream| stream.id == id && run.write.holds_for(stream)) {
            return Err(conflict(&StreamKey { id, ..run.first.clone() }).into());
        }
    }
    transaction.check_matched(&updates)?;
    Ok(transaction)
}

fn conflict(key: &StreamKey) -> Error {
    Kind::Conflict.error(format!(
        "Someone else changed or removed a stream ({key}) after it was read. Try again."
    ))
}

impl PreparedChange {
    /// Whether a shard may have ended its transaction by now, which it does if the proxy stalls.
    pub fn has_expired(&self) -> bool {
        self.began.elapsed() > self.lifetime
    }

    /// Frees the rows. A rollback that fails or hangs loses its connection, which frees them too.
    pub async fn roll_back(self) {
        let rollbacks = join_all(self.transactions.into_iter().map(ShardTransaction::roll_back));
        let _ = tokio::time::timeout(self.lifetime, rollbacks).await;
    }
}
