//! Workflow locks: the right to change some workflows, held by one writer at a time across all
//! proxies. The journal's table and the configuration call a lock a *turn*.
//!
//! A writer draws one ticket for all its workflows, and has the lock when no lower ticket is left
//! for any of them. So locks are granted in order of arrival, and a busy proxy starves no other. A
//! ticket is a lease: unless it is renewed, it lapses by the journal's clock, and never comes back.
//!
//! An urgent write, such as a stop, goes ahead of all that are not. Whoever only waits ahead of it draws a new
//! ticket, and a holder that has changed nothing yet [gives way](WorkflowLock::give_way).

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::bound_sql::BoundSql;
use super::fault::StorageFault;
use super::obstacles::{self, LOOK_INTERVAL};
use super::queue::Position;
use super::store::{BatchKind, millis};
use super::{Journal, Local};
use crate::cluster::WorkflowKey;
use crate::error::{Error, Kind, Result, excerpt, listing};
use crate::sql::list;

/// Between two looks at another proxy's lock: a tenth of the time waited so far, within these bounds.
const SHORTEST_POLL: Duration = Duration::from_millis(4);
const LONGEST_POLL: Duration = Duration::from_millis(200);

/// A holder's rows, for as long as it has that ticket.
const ROWS: &str = "FROM vrproxy_turns WHERE holder = :holder AND ticket = :ticket";

/// One writer's lock on some workflows, or on none yet.
pub(crate) struct WorkflowLock {
    journal: Journal,
    held: Option<Held>,
}

struct Held {
    workflows: BTreeSet<WorkflowKey>,
    found_pending: bool,
    lease: Lease,
}

/// A writer's rows in the journal. A task renews them until this is dropped, and then deletes them.
struct Lease {
    /// Names the rows, even if the answer that held the ticket was lost.
    holder: i64,
    tenure: watch::Sender<Option<Tenure>>,
    keeper: JoinHandle<()>,
    end: DropGuard,
}

/// A ticket that has come first, and has not lapsed.
#[derive(Clone, Copy)]
struct Tenure {
    ticket: i64,
    /// By this machine's clock, and earlier than by the journal's.
    until: Instant,
}

enum Draw {
    Granted { ticket: i64, found_pending: bool },
    Behind { key: i64 },
}

impl WorkflowLock {
    pub fn new(journal: &Journal) -> Self {
        Self { journal: journal.clone(), held: None }
    }

    /// Locks all these workflows, or none. A `wait` of zero tries once.
    ///
    /// What was held before is released first, so that writers cannot deadlock.
    pub async fn acquire(
        &mut self,
        workflows: &BTreeSet<WorkflowKey>,
        wait: Duration,
    ) -> Result<()> {
        self.release().await;
        if workflows.is_empty() {
            return Ok(());
        }
        let (journal, started) = (&self.journal, Instant::now());
        let keys: BTreeMap<_, _> = workflows.iter().map(|it| (key(it), &*it.name)).collect();
        let Local { urgent, ordinary, obstacles, .. } = &*journal.local;
        let (queue, other_queue) =
            if journal.store.is_urgent { (urgent, ordinary) } else { (ordinary, urgent) };
        let position = queue.join(keys.keys().copied().collect());
        if timeout_at(started + wait, position.reach_front()).await.is_err() {
            let blocked = position.blocked();
            if !blocked.is_empty() {
                return Err(busy(&keys, &blocked, "Another statement"));
            }
        }

        let (lease, mut anew) = (Lease::new(journal, position), false);
        loop {
            let asked = Instant::now();
            let drawn = draw(journal, lease.holder, &keys, anew).await;
            match drawn.map_err(|fault| journal.explain(&fault))? {
                Draw::Granted { ticket, found_pending } => {
                    lease.tenure.send_replace(Some(Tenure::new(journal, ticket, asked)));
                    self.held = Some(Held { workflows: workflows.clone(), found_pending, lease });
                    return Ok(());
                }
                Draw::Behind { key } if started.elapsed() >= wait => {
                    lease.end().await;
                    let who = if other_queue.has_line(key) {
                        "Another statement"
                    } else {
                        "Another proxy"
                    };
                    return Err(busy(&keys, &[key], who));
                }
                Draw::Behind { .. } => {
                    let pause = (started.elapsed() / 10).clamp(SHORTEST_POLL, LONGEST_POLL);
                    sleep(pause.min(journal.limits.turn_lease / 3)).await;
                    anew = obstacles.include(&journal.store, lease.holder).await;
                }
            }
        }
    }

    /// Unlocks, and waits until the journal has been told. If it cannot be, the lease lapses there.
    /// Dropping the lock does the same without the wait.
    pub async fn release(&mut self) {
        if let Some(held) = self.held.take() {
            held.lease.end().await;
        }
    }

    /// Runs work that can be done again. If an urgent write waits for the lock meanwhile, drops the work and
    /// unlocks instead.
    pub async fn give_way<T>(&mut self, work: impl Future<Output = T> + Unpin) -> Option<T> {
        let is_in_the_way = async {
            sleep(LOOK_INTERVAL).await;
            while !self.is_in_the_way().await {
                sleep(LOOK_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            done = work => return Some(done),
            () = is_in_the_way, if self.held.is_some() && !self.journal.store.is_urgent => {}
        }
        self.release().await;
        None
    }

    /// Whether an urgent write waits for this lock, whose own holder is none.
    pub async fn is_in_the_way(&self) -> bool {
        self.journal.local.obstacles.include(&self.journal.store, self.holder()).await
    }

    pub fn covers(&self, workflows: &BTreeSet<WorkflowKey>) -> bool {
        self.held.as_ref().map_or(workflows.is_empty(), |held| workflows.is_subset(&held.workflows))
    }

    /// Whether any change, of whatever workflow, was pending when the lock was granted.
    pub fn found_pending(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.found_pending)
    }

    /// Whether the lock certainly lasts, as far as this machine's clock can tell.
    pub fn is_held(&self) -> bool {
        self.tenure().is_some_and(|tenure| Instant::now() < tenure.until)
    }

    /// A condition that holds, within a write to the journal, only while the lock does.
    pub(super) fn fence(&self) -> BoundSql {
        with_ticket(format!("EXISTS (SELECT 1 {ROWS})"), self.holder(), self.ticket())
    }

    /// A SELECT that has a row where the [fence](Self::fence) holds.
    pub(super) fn find(&self) -> BoundSql {
        find(self.holder(), self.ticket())
    }

    /// A DELETE of the lock's rows, open to further conditions.
    pub(super) fn revocation(&self) -> BoundSql {
        revocation(self.holder())
    }

    fn ticket(&self) -> i64 {
        self.tenure().map_or(0, |tenure| tenure.ticket)
    }

    fn holder(&self) -> i64 {
        self.held.as_ref().map_or(0, |held| held.lease.holder)
    }

    fn tenure(&self) -> Option<Tenure> {
        *self.held.as_ref()?.lease.tenure.borrow()
    }
}

impl Lease {
    fn new(journal: &Journal, position: Position) -> Self {
        let (holder, tenure) =
            (obstacles::new_holder(journal.store.is_urgent), watch::Sender::new(None));
        let end = CancellationToken::new();
        let keeper =
            tokio::spawn(keep(journal.clone(), holder, tenure.clone(), end.clone(), position));
        Self { holder, tenure, keeper, end: end.drop_guard() }
    }

    async fn end(self) {
        drop(self.end);
        // The keeper fails only when the runtime shuts down.
        let _ = self.keeper.await;
    }
}

impl Tenure {
    /// Counts from before the journal was asked, and leaves a tenth for clocks that drift.
    fn new(journal: &Journal, ticket: i64, asked: Instant) -> Self {
        Self { ticket, until: asked + journal.limits.turn_lease / 10 * 9 }
    }
}

/// Draws a ticket, or unless `anew` renews the one that the holder has, and looks who is ahead.
async fn draw(
    journal: &Journal,
    holder: i64,
    keys: &BTreeMap<i64, &str>,
    anew: bool,
) -> Result<Draw, StorageFault> {
    let next = "UPDATE vrproxy_journal SET last_ticket = last_ticket + 1";
    let insert = format!(
        "{} INTO vrproxy_turns (holder, workflow, ticket, expires_ms) VALUES {}",
        journal.store.syntax().insert_missing,
        list(keys.keys().map(|key| format!("(:holder, {key}, 0, 0)"))),
    );
    // If the clock has been put back, a dead proxy's lease would otherwise last that much longer.
    let renew = format!(
        "UPDATE vrproxy_turns SET expires_ms = {expiry}, ticket = CASE \
         WHEN holder = :holder AND (ticket = 0 OR {anew}) \
         THEN (SELECT last_ticket FROM vrproxy_journal) ELSE ticket END \
         WHERE holder = :holder OR expires_ms > {expiry}",
        expiry = expiry(journal),
    );
    let look = "SELECT mine.ticket, ahead.workflow, \
         EXISTS (SELECT 1 FROM vrproxy_changes WHERE status = 'pending') \
         FROM vrproxy_turns AS mine \
         LEFT JOIN vrproxy_turns AS ahead \
         ON ahead.workflow = mine.workflow AND ahead.ticket < mine.ticket \
         WHERE mine.holder = :holder ORDER BY ahead.workflow IS NULL LIMIT 1";
    let mut batch = vec![BoundSql::new(next)];
    batch.extend([insert, renew, look.into()].map(|text| with_holder(text, holder)));
    let rows = journal.store.run(BatchKind::Write, batch).await?;
    let row = rows.first().ok_or_else(StorageFault::lapsed)?;
    Ok(match row.bytes(1) {
        [] => Draw::Granted { ticket: row.number(0)?, found_pending: row.bytes(2) != b"0" },
        _ => Draw::Behind { key: row.number(1)? },
    })
}

/// Renews a lease until it is ended, then gives it up: in the journal first, so that the next in
/// this proxy's queue finds the workflows free.
async fn keep(
    journal: Journal,
    holder: i64,
    tenure: watch::Sender<Option<Tenure>>,
    end: CancellationToken,
    position: Position,
) {
    end.run_until_cancelled(renew(&journal, holder, &tenure)).await;
    end.cancelled().await;
    if let Err(error) = journal.run(BatchKind::Write, vec![revocation(holder)]).await {
        tracing::debug!(%error, "a workflow lock is left to lapse");
    }
    drop(position);
}

/// Returns once the lease has lapsed.
async fn renew(journal: &Journal, holder: i64, tenure: &watch::Sender<Option<Tenure>>) {
    loop {
        sleep(journal.limits.turn_lease / 5).await;
        let Some(Tenure { ticket, .. }) = *tenure.borrow() else { continue };
        let asked = Instant::now();
        let extend = format!(
            "UPDATE vrproxy_turns SET expires_ms = {} WHERE holder = :holder",
            expiry(journal)
        );
        let batch = vec![with_holder(extend, holder), find(holder, ticket)];
        match journal.run(BatchKind::Write, batch).await {
            Ok(rows) if rows.is_empty() => break,
            Ok(_) => drop(tenure.send_replace(Some(Tenure::new(journal, ticket, asked)))),
            Err(error) => tracing::warn!(%error, "a workflow lock could not be renewed"),
        }
    }
    tracing::warn!("a workflow lock has lapsed, and another proxy may have taken it");
    tenure.send_replace(None);
}

/// When a lease that is renewed now lapses, as an expression.
fn expiry(journal: &Journal) -> String {
    format!("{} + {}", journal.store.now(), millis(journal.limits.turn_lease))
}

/// A workflow's key in the journal. Two workflows with one key would only wait for each other.
pub(super) fn key(WorkflowKey { keyspace, name }: &WorkflowKey) -> i64 {
    name_key(&format!("{keyspace}\0{name}"))
}

pub(super) fn name_key(name: &str) -> i64 {
    let digest = Sha256::digest(name);
    i64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

fn find(holder: i64, ticket: i64) -> BoundSql {
    with_ticket(format!("SELECT 1 {ROWS} LIMIT 1"), holder, ticket)
}

fn revocation(holder: i64) -> BoundSql {
    with_holder("DELETE FROM vrproxy_turns WHERE holder = :holder".into(), holder)
}

fn with_holder(text: String, holder: i64) -> BoundSql {
    BoundSql::new(text).number(":holder", holder)
}

fn with_ticket(text: String, holder: i64, ticket: i64) -> BoundSql {
    with_holder(text, holder).number(":ticket", ticket)
}

fn busy(names: &BTreeMap<i64, &str>, blocked: &[i64], who: &str) -> Error {
    let names = blocked.iter().filter_map(|key| names.get(key));
    Kind::LockTimeout.error(format!(
        "{who} is changing workflow {}, and did not finish in time (limits.turn_timeout). Try again.",
        listing(names.map(|name| format!("'{}'", excerpt(name)))),
    ))
}
