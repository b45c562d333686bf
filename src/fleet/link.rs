//! The way to one shard's primary, with a circuit breaker.
//!
//! A server that refuses connections costs nobody any time. One that has *stalled* costs each
//! statement a whole time limit, with its locks held. So once a step has waited in vain, one probe
//! does the waiting for all, and other steps fail at once until that gets through.

use std::sync::{Arc, Weak};
use std::time::Duration;

use mysql_async::prelude::Queryable;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::lane::{Lane, Permit, Places};
use super::{Access, Pool, ShardFault};
use crate::cluster::ShardSpec;
use crate::config::Limits;
use crate::sql;

pub(super) struct Link {
    pub pool: Arc<Pool>,
    places: Places,
    stall: watch::Sender<Option<Stall>>,
    shard_timeout: Duration,
}

/// The use of one connection to a shard, until it is dropped.
pub(crate) struct ShardPlace {
    pub(super) pool: Arc<Pool>,
    _permit: Permit,
}

#[derive(Clone, Copy)]
struct Stall {
    /// Whether the server answers, and only holds up writes.
    answers: bool,
    since: Instant,
}

impl Stall {
    fn holds_up(self, access: Access) -> bool {
        !self.answers || access == Access::Write
    }
}

impl Link {
    pub fn new(pool: Arc<Pool>, limits: &Limits) -> Arc<Self> {
        let (places, stall) = (Places::new(limits.shard_connections), watch::Sender::new(None));
        Arc::new(Self { pool, places, stall, shard_timeout: limits.shard_timeout })
    }

    /// How long a probe may take before its shard counts as stalled.
    fn grace(&self) -> Duration {
        self.shard_timeout / 10
    }

    pub fn is_silent(&self) -> bool {
        self.stall.borrow().is_some_and(|stall| !stall.answers)
    }

    /// Gives a silent server a moment to come back. The caller should hold nothing meanwhile.
    pub async fn await_recovery(&self) {
        let _ = timeout(self.grace(), self.clear_for(Access::Read)).await;
    }

    /// Waits for a place, unless the server is found to have stalled. [`Access::Write`] is for a step
    /// that locks rows.
    pub async fn place(&self, lane: Lane, access: Access) -> Result<ShardPlace, ShardFault> {
        if lane == Lane::Read && self.is_silent() {
            self.await_recovery().await;
        }
        let place = async {
            loop {
                let permit = self.places.take(lane).await;
                if !self.stall.borrow().is_some_and(|stall| stall.holds_up(access)) {
                    return ShardPlace { pool: self.pool.clone(), _permit: permit };
                }
                drop(permit);
                self.clear_for(access).await;
            }
        };
        tokio::select! {
            biased;
            place = place => Ok(place),
            fault = self.stalled(access) => Err(fault),
        }
    }

    async fn clear_for(&self, access: Access) {
        let is_clear = |stall: &Option<Stall>| !stall.is_some_and(|it| it.holds_up(access));
        let _ = self.stall.subscribe().wait_for(is_clear).await;
    }

    /// Ends once a stall has outlasted its grace.
    async fn stalled(&self, access: Access) -> ShardFault {
        let mut stalls = self.stall.subscribe();
        loop {
            let Some(stall) = stalls.borrow_and_update().filter(|it| it.holds_up(access)) else {
                let _ = stalls.changed().await;
                continue;
            };
            if timeout_at(stall.since + self.grace(), stalls.changed()).await.is_err() {
                return match stall.answers {
                    true => ShardFault::Blocked,
                    false => ShardFault::Timeout(self.shard_timeout),
                };
            }
        }
    }

    /// Starts the probe if a step's fault came of waiting. The cause may have been only a slow
    /// query or one locked row, and then the probe is through at once.
    pub fn note(self: &Arc<Self>, shard: &ShardSpec, fault: &ShardFault) {
        let answers = match fault {
            ShardFault::Locked => true,
            ShardFault::Timeout(_) => false,
            _ => return,
        };
        if !answers {
            self.pool.clear();
        }
        let begin = |stall: &mut Option<Stall>| {
            let is_first = stall.is_none();
            stall.get_or_insert(Stall { answers, since: Instant::now() });
            is_first
        };
        if self.stall.send_if_modified(begin) {
            tokio::spawn(probe(Arc::downgrade(self), sql::name(&shard.sidecar)));
        }
    }

    fn set_answers(&self, answers: bool) {
        self.stall.send_if_modified(|stall| {
            let other = stall.as_mut().filter(|stall| stall.answers != answers);
            other.map(|stall| *stall = Stall { answers, since: Instant::now() }).is_some()
        });
    }
}

/// Tries a new connection and a lock on no row, until that ends in anything but a wait.
async fn probe(link: Weak<Link>, sidecar: String) {
    let lock = format!("select 1 from {sidecar}.vreplication where id = 0 for update");
    while let Some(link) = link.upgrade() {
        let attempt = async {
            let mut conn = link.pool.connect().await?;
            link.set_answers(true);
            let locked = conn.query_drop(&lock).await;
            let _ = conn.disconnect().await;
            Ok(locked?)
        };
        match timeout(link.shard_timeout, attempt).await {
            Err(_) => link.set_answers(false),
            Ok(Err(ShardFault::Locked)) => {}
            Ok(_) => return link.stall.send_modify(|stall| *stall = None),
        }
    }
}
