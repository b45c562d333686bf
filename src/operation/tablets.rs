//! An operation's calls to the primaries' tablets. No client's text comes here but as a literal.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::context::OperationContext;
use super::migration::Migration;
use super::view::{ClusterView, unknown};
use crate::cluster::{Rpc, ShardName, WorkflowKey};
use crate::config::Limits;
use crate::error::{Error, Kind, Result, bail};
use crate::fleet::ShardFault;
use crate::journal::WorkflowLock;
use crate::vitess::{Dba, Vttablet};

/// Makes a call to each of these shards' tablets, all at once, and returns each one's answer.
pub(super) async fn answers<T, F: Future<Output = Result<(), String>>>(
    parts: Vec<(ShardName, T)>,
    look: &ClusterView<'_>,
    call: impl Fn(Vttablet, T) -> F,
) -> Vec<Result<()>> {
    let mut calls = Vec::new();
    for (name, part) in parts {
        let call = tablet(&name, look).map(|tablet| call(tablet, part));
        calls.push(async move { call?.await.map_err(failure(&name)) });
    }
    join_all(calls).await
}

/// The same, where the first to fail, in their order, is the error.
pub(super) async fn each<T, F: Future<Output = Result<(), String>>>(
    parts: Vec<(ShardName, T)>,
    look: &ClusterView<'_>,
    call: impl Fn(Vttablet, T) -> F,
) -> Result<()> {
    answers(parts, look, call).await.into_iter().collect()
}

/// The same, with one call for all.
pub(super) async fn all<F: Future<Output = Result<(), String>>>(
    shards: &[ShardName],
    look: &ClusterView<'_>,
    call: impl Fn(Vttablet) -> F,
) -> Result<()> {
    let parts = Vec::from_iter(shards.iter().map(|name| (name.clone(), ())));
    each(parts, look, |tablet, ()| call(tablet)).await
}

/// vtctld waits for a tablet that is down for as long as the call lasts, and meanwhile no other step
/// and no other cutover could be made.
pub(super) async fn ping_primaries(it: &Migration, cx: &OperationContext) -> Result<()> {
    let (look, timeout) = (cx.look().await?, cx.backends.shards.limits().shard_timeout);
    all(&it.shards(), &look, |tablet| async move { tablet.ping(timeout).await }).await
}

pub(super) fn dba(name: &ShardName, look: &ClusterView<'_>) -> Result<Dba> {
    let (shard, shards) = (look.shard(name).map_err(unknown)?, &look.cx.backends.shards);
    let Rpc::At(address) = &shard.rpc else { return Err(on(name, &ShardFault::NoPrimary)) };
    Dba::new(address, &shards.config.tablets, &shard.db_name, shards.limits().reload_timeout)
}

/// The error for a call that a tablet has failed.
pub(super) fn failure(shard: &ShardName) -> impl FnOnce(String) -> Error {
    |cause| on(shard, &ShardFault::Tablet(cause))
}

fn tablet(name: &ShardName, look: &ClusterView<'_>) -> Result<Vttablet> {
    let tablet = look.cx.backends.shards.tablet(look.shard(name).map_err(unknown)?);
    tablet.and_then(|it| it.ok_or(ShardFault::NoPrimary)).map_err(|fault| on(name, &fault))
}

fn on(shard: &ShardName, fault: &ShardFault) -> Error {
    Kind::Unreachable.error(format!("shard {shard} {fault}"))
}

/// Statements for one tablet's `VReplicationExec`, each of which ends in its WHERE.
#[derive(Debug)]
pub(super) struct Order {
    pub shard: ShardName,
    /// The shard's clock, in Unix seconds, when the rows were read that they rest on.
    pub now: i64,
    pub statements: Vec<String>,
}

/// Under these workflows' lock, has `orders` read their rows, and sends what it returns. It sends nothing
/// if a stop wants the lock first.
///
/// A call may reach its tablet long after it has timed out. So each statement matches rows only for a few
/// seconds by its shard's clock, and the lock is kept until it is answered or has expired. No statement
/// can then undo a client's stop.
pub(super) async fn dispatch(
    workflows: &BTreeSet<WorkflowKey>,
    orders: impl Future<Output = Result<Vec<Order>>> + Unpin,
    look: &ClusterView<'_>,
) -> Result<()> {
    let (mut lock, limits) =
        (WorkflowLock::new(&look.cx.backends.journal), look.cx.backends.shards.limits());
    lock.acquire(workflows, limits.turn_timeout).await?;
    let Some(orders) = lock.give_way(orders).await.transpose()? else { return Ok(()) };
    if !lock.is_held() {
        bail!(LockTimeout, "the workflows' lock has lapsed");
    }
    let (seconds, timeout) = (valid_seconds(limits), limits.reload_timeout);
    let expired = Instant::now() + Duration::from_secs(seconds);
    let parts = Vec::from_iter(orders.into_iter().map(|it| (it.shard.clone(), it)));
    let mut calls = pin!(each(parts, look, |tablet, order| async move {
        let expiry = order.now.saturating_add_unsigned(seconds);
        for statement in &order.statements {
            tablet.exec(&format!("{statement} and unix_timestamp() < {expiry}"), timeout).await?;
        }
        Ok(())
    }));
    let answer = timeout_at(expired, &mut calls).await;
    if matches!(answer, Ok(Err(_))) {
        sleep_until(expired).await;
    }
    // A tablet that has begun a statement finishes it before it takes a stop's.
    lock.release().await;
    match answer {
        Ok(answer) => answer,
        Err(_) => calls.await,
    }
}

/// Less than a dead proxy keeps its locks for, and than a stop waits for one.
fn valid_seconds(limits: &Limits) -> u64 {
    (limits.turn_lease / 4 * 3).min(limits.turn_timeout / 2).as_secs().clamp(2, 5)
}
