//! Turns: the right to change some workflows, held by one writer at a time across all proxies.
//!
//! A writer draws a ticket for all its workflows at once, and has the turn when no lower ticket is
//! left for any of them. So turns go in order of arrival, and a busy proxy starves no other. A
//! ticket is a lease: unless it is renewed, it lapses by the journal's clock, and never comes back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Journal;
use super::fault::StorageFault;
use super::queue::Place;
use super::store::{BatchKind, millis};
use crate::error::{Error, Kind, Result, excerpt, listing};
use crate::sql::list;

/// Between two looks at another proxy's turn: a tenth of the time waited so far, within these bounds.
const SHORTEST_POLL: Duration = Duration::from_millis(4);
const LONGEST_POLL: Duration = Duration::from_millis(200);

/// The turn of some workflows. Dropping it releases it in the background.
pub(crate) struct Turn {
    /// Whether any change, of whatever workflow, was pending when the turn began.
    pub found_pending: bool,
    workflows: BTreeSet<String>,
    /// Names the turn's rows, even if the answer that held the ticket was lost.
    holder: i64,
    lease: watch::Sender<Standing>,
    keeper: JoinHandle<()>,
    end: DropGuard,
}

#[derive(Clone, Copy)]
enum Standing {
    /// Not granted yet, or lapsed.
    Unheld,
    /// Until a time by this machine's clock, which is earlier than by the journal's.
    Held { ticket: u64, until: Instant },
    /// Its rows are gone from the journal.
    Revoked,
}

enum Draw {
    Granted { ticket: u64, found_pending: bool },
    Behind { workflow: i64 },
}

impl Turn {
    pub fn covers(&self, workflow: &str) -> bool {
        self.workflows.contains(workflow)
    }

    /// Whether the turn certainly lasts, as far as this machine's clock can tell.
    pub fn is_held(&self) -> bool {
        matches!(*self.lease.borrow(), Standing::Held { until, .. } if Instant::now() < until)
    }

    /// Ends the turn. If the journal cannot be told, it lapses there.
    pub async fn release(self) {
        drop(self.end);
        // The keeper fails only when the runtime shuts down.
        let _ = self.keeper.await;
    }

    /// A condition that holds, within a write, only while the turn does.
    pub(super) fn fence(&self) -> String {
        let ticket =
            if let Standing::Held { ticket, .. } = *self.lease.borrow() { ticket } else { 0 };
        format!("EXISTS ({})", find(self.holder, ticket))
    }

    /// A DELETE that ends the turn, open to further conditions.
    pub(super) fn revocation(&self) -> String {
        revocation(self.holder)
    }

    /// Notes that its revocation has run, which [`Turn::release`] then need not repeat.
    pub(super) fn note_revoked(&self) {
        self.lease.send_replace(Standing::Revoked);
    }
}

impl Journal {
    /// Takes the turn of all these workflows, or of none. A `wait` of zero tries once.
    pub async fn take_turn(&self, workflows: &BTreeSet<String>, wait: Duration) -> Result<Turn> {
        let started = Instant::now();
        let deadline = started + wait;
        let holder: i64 = rand::random();
        let mut names: BTreeMap<_, _> = workflows.iter().map(|name| (key(name), &**name)).collect();
        if names.is_empty() {
            // The fence needs a row.
            names.insert(holder, "");
        }

        let place = self.queue.join(names.keys().copied().collect());
        if timeout_at(deadline, place.reach_front()).await.is_err() {
            let blocked = place.blocked();
            if !blocked.is_empty() {
                return Err(busy(&names, &blocked, "Another statement"));
            }
        }

        // From here on the keeper clears up, however this call ends.
        let (lease, end) = (watch::Sender::new(Standing::Unheld), CancellationToken::new());
        let keeper = tokio::spawn(self.clone().keep(holder, lease.clone(), end.clone(), place));
        let (workflows, end) = (workflows.clone(), end.drop_guard());
        let turn = Turn { found_pending: true, workflows, holder, lease, keeper, end };
        loop {
            let asked = Instant::now();
            match self.draw(holder, names.keys()).await {
                Ok(Draw::Granted { ticket, found_pending }) => {
                    turn.lease.send_replace(self.lease(ticket, asked));
                    return Ok(Turn { found_pending, ..turn });
                }
                Ok(Draw::Behind { workflow }) if Instant::now() >= deadline => {
                    turn.release().await;
                    return Err(busy(&names, &[workflow], "Another proxy"));
                }
                Ok(Draw::Behind { .. }) => {
                    let pause = (started.elapsed() / 10).clamp(SHORTEST_POLL, LONGEST_POLL);
                    sleep(pause.min(self.limits.turn_lease / 3)).await;
                }
                Err(fault) => return Err(self.explain(&fault).and("Nothing changed.")),
            }
        }
    }

    /// Draws a ticket, or renews the one that the holder has, and looks who is ahead.
    async fn draw(
        &self,
        holder: i64,
        keys: impl Iterator<Item = &i64>,
    ) -> Result<Draw, StorageFault> {
        let batch = vec![
            "UPDATE vrproxy_journal SET last_ticket = last_ticket + 1".to_owned(),
            format!(
                "{} INTO vrproxy_turns (holder, workflow, ticket, expires_ms) VALUES {}",
                self.store.dialect().insert_missing,
                list(keys.map(|key| format!("({holder}, {key}, 0, 0)"))),
            ),
            format!(
                "UPDATE vrproxy_turns SET {}, ticket = CASE ticket \
                 WHEN 0 THEN (SELECT last_ticket FROM vrproxy_journal) ELSE ticket END \
                 WHERE holder = {holder}",
                self.extension(),
            ),
            format!(
                "SELECT mine.ticket, ahead.workflow, \
                 EXISTS (SELECT 1 FROM vrproxy_changes WHERE status = 'pending') \
                 FROM vrproxy_turns AS mine \
                 LEFT JOIN vrproxy_turns AS ahead \
                 ON ahead.workflow = mine.workflow AND ahead.ticket < mine.ticket \
                 WHERE mine.holder = {holder} ORDER BY ahead.workflow IS NULL LIMIT 1"
            ),
        ];
        let rows = self.store.run(BatchKind::Write, batch).await?;
        let row = rows.first().ok_or_else(StorageFault::lapsed)?;
        Ok(match row.bytes(1) {
            [] => Draw::Granted { ticket: row.number(0)?, found_pending: row.bytes(2) != b"0" },
            _ => Draw::Behind { workflow: row.number(1)? },
        })
    }

    /// Renews a turn until it is ended, then gives it up: in the journal first, so that the next
    /// in this proxy's line finds it free.
    async fn keep(
        self,
        holder: i64,
        lease: watch::Sender<Standing>,
        end: CancellationToken,
        place: Place,
    ) {
        end.run_until_cancelled(self.renew(holder, &lease)).await;
        end.cancelled().await;
        let revoked = matches!(*lease.borrow(), Standing::Revoked);
        if !revoked && let Err(error) = self.run(BatchKind::Write, vec![revocation(holder)]).await {
            tracing::debug!(%error, "a turn is left to lapse");
        }
        drop(place);
    }

    /// Returns once the turn has lapsed.
    async fn renew(&self, holder: i64, lease: &watch::Sender<Standing>) {
        loop {
            sleep(self.limits.turn_lease / 5).await;
            let Standing::Held { ticket, .. } = *lease.borrow() else { continue };
            let asked = Instant::now();
            let extend =
                format!("UPDATE vrproxy_turns SET {} WHERE holder = {holder}", self.extension());
            match self.run(BatchKind::Write, vec![extend, find(holder, ticket) + " LIMIT 1"]).await
            {
                Ok(rows) if rows.is_empty() => break,
                Ok(_) => drop(lease.send_replace(self.lease(ticket, asked))),
                Err(error) => tracing::warn!(%error, "a turn could not be renewed"),
            }
        }
        tracing::warn!("a turn has lapsed, and another proxy may have taken it");
        lease.send_replace(Standing::Unheld);
    }

    fn extension(&self) -> String {
        format!("expires_ms = {} + {}", self.store.now(), millis(self.limits.turn_lease))
    }

    /// Counts from before the journal was asked, and leaves a tenth for clocks that drift.
    fn lease(&self, ticket: u64, asked: Instant) -> Standing {
        Standing::Held { ticket, until: asked + self.limits.turn_lease / 10 * 9 }
    }
}

/// A workflow's key in the journal. Two names with one key would only wait for each other.
pub(super) fn key(workflow: &str) -> i64 {
    let digest = Sha256::digest(workflow);
    i64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

fn find(holder: i64, ticket: u64) -> String {
    format!("SELECT 1 FROM vrproxy_turns WHERE holder = {holder} AND ticket = {ticket}")
}

fn revocation(holder: i64) -> String {
    format!("DELETE FROM vrproxy_turns WHERE holder = {holder}")
}

fn busy(names: &BTreeMap<i64, &str>, blocked: &[i64], who: &str) -> Error {
    let names = blocked.iter().filter_map(|key| names.get(key));
    Kind::LockTimeout.error(format!(
        "{who} is changing workflow {}, and did not finish in time (limits.turn_timeout). \
         Nothing changed. Try again.",
        listing(names.map(|name| format!("'{}'", excerpt(name)))),
    ))
}
