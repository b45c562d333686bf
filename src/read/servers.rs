//! Chooses the MySQL servers that may evaluate a query.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use crate::cluster::{Address, ShardSpec, User};
use crate::fleet::{Pool, Shards, Topology};
use crate::gather::Contacted;
use crate::plan::ReadPlan;

/// How many replicas and primaries one query tries. A firewall may hide every replica, and each
/// that is tried then costs a wait.
const REPLICAS: usize = 2;
const PRIMARIES: usize = 8;
/// How long a replica that has failed is passed over.
const REPLICA_REST: Duration = Duration::from_mins(1);

/// The servers to try, the best first: the configured evaluator alone, or else replicas and then
/// primaries. None is of a keyspace that the user may not see, or of a shard that is left out.
pub(super) async fn candidates(
    shards: &Shards,
    topology: &Topology,
    user: &User,
    plan: &ReadPlan,
    contacted: &Contacted,
) -> Vec<Arc<Pool>> {
    if let Some(configured) = &shards.config.evaluator {
        return vec![shards.evaluator(&configured.address)];
    }
    let left_out: Vec<_> = plan.sources.iter().flat_map(|it| &it.route.left_out).collect();
    let is_allowed = |it: &&Arc<ShardSpec>| user.sees(&it.keyspace) && !left_out.contains(it);

    let replicas = topology.replicas.iter().filter(|replica| {
        topology.find(&replica.keyspace, &replica.shard).as_ref().is_some_and(is_allowed)
    });
    let replicas = replicas.take(REPLICAS).map(|replica| reachable(shards, &replica.mysql));
    let replicas = join_all(replicas.collect::<Vec<_>>()).await.into_iter().flatten();

    // A primary that has just answered, or that the query needs anyway, comes first. A server that
    // also holds a shard that is left out may be the dead one, so it comes last.
    let needed = plan.sources.iter().flat_map(|it| &it.route.reads).map(|read| &read.shard);
    let (doubtful, spare): (Vec<_>, Vec<_>) = (topology.shards.iter().filter(is_allowed))
        .partition(|shard| left_out.iter().any(|other| other.mysql == shard.mysql));
    let has_failed = |it: &Arc<ShardSpec>| contacted.failed.iter().any(|f| f.mysql == it.mysql);
    let others = needed.chain(spare).chain(doubtful).filter(|shard| !has_failed(shard));
    replicas.chain(primaries(shards, contacted.answered.iter().chain(others))).collect()
}

/// A replica's pool, if it has a connection or gets one quickly. The proxy has no other reason to
/// know whether a replica is up, and a dead one must not hold up a write.
async fn reachable(shards: &Shards, address: &Address) -> Option<Arc<Pool>> {
    let pool = shards.evaluator(address);
    if pool.failed_at().is_some_and(|time| time.elapsed() < REPLICA_REST) {
        return None;
    }
    let connected = tokio::time::timeout(shards.limits().shard_timeout / 10, pool.acquire()).await;
    pool.set_failed(!matches!(connected, Ok(Ok(_))));
    connected.ok()?.ok()?.release();
    Some(pool)
}

/// The pools of the first few of these shards' primaries, with those that failed last time at the end.
fn primaries<'a>(
    shards: &Shards,
    preferred: impl Iterator<Item = &'a Arc<ShardSpec>>,
) -> Vec<Arc<Pool>> {
    let (mut seen, mut sound, mut failed) = (HashSet::new(), Vec::new(), Vec::new());
    for address in preferred.filter_map(|shard| shard.mysql.as_ref()).filter(|it| seen.insert(*it))
    {
        let pool = shards.evaluator(address);
        if pool.failed_at().is_some() { &mut failed } else { &mut sound }.push(pool);
        if sound.len() == PRIMARIES {
            break;
        }
    }
    sound.into_iter().chain(failed).take(PRIMARIES).collect()
}
