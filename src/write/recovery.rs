//! Finishes the changes that a fault left pending: in the proxy's periodic rounds, before a write to
//! the same workflows, or on an operator's `RETRY CHANGE`. `ABANDON CHANGE` gives one up instead.

use std::collections::{BTreeSet, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::report::incomplete;
use super::roll_forward::{Reach, Trigger, roll_forward};
use super::{Audit, detached, undo};
use crate::backends::Backends;
use crate::budget::Deadline;
use crate::change::{Change, ChangeStatus, Progress, StreamChange};
use crate::error::{Kind, Result, bail, listing};
use crate::fleet::{Freshness, Lane, Shards, Topology};
use crate::gather::Caller;
use crate::journal::{Journal, PendingChange, WorkflowLock};
use crate::row::Warning;

/// What an operator wants done with a pending change.
#[derive(Clone, Copy)]
pub(crate) enum Decision {
    Retry,
    /// Leave every stream as it is.
    Abandon,
}

/// What came of a [`Decision`].
pub(crate) struct Decided {
    /// How many streams it applied, or gave up.
    pub streams: u64,
    pub warning: Option<Warning>,
}

/// The periodic rounds. A change that stays pending is tried less and less often.
#[derive(Default)]
pub(crate) struct Recovery(HashMap<u64, Backoff>);

#[derive(Default)]
pub(crate) struct Backoff {
    rounds: u64,
    /// The round in which to try again.
    next: u64,
}

impl Backoff {
    const LONGEST_PAUSE: u64 = 30;

    /// Counts a round, and says whether to try in it. The pause is a tenth of the rounds so far.
    pub fn is_due(&mut self) -> bool {
        self.rounds += 1;
        let is_due = self.rounds >= self.next;
        if is_due {
            self.next = self.rounds + (self.rounds / 10).min(Self::LONGEST_PAUSE);
        }
        is_due
    }
}

impl Recovery {
    /// One round. Changes that share a workflow go one after the other, oldest first.
    pub async fn round(&mut self, backends: &Backends) -> Result<()> {
        let Backends { shards, journal, .. } = &*backends.in_lane(Lane::Write);
        let (pending, reach) = (journal.pending().await?, Reach::default());
        self.0.retain(|id, _| pending.binary_search_by_key(id, |change| change.id).is_ok());
        let mut waiting = Vec::new();
        for PendingChange { id, .. } in
            pending.iter().filter(|it| it.operation.is_none()).map(Arc::as_ref)
        {
            if self.0.entry(*id).or_default().is_due() {
                waiting.extend(journal.change(*id).await?);
            }
        }
        while !waiting.is_empty() {
            let mut taken = BTreeSet::new();
            let is_free = |change: &mut Change| {
                let workflows = change.unfinished_workflows();
                let free = taken.is_disjoint(&workflows);
                taken.extend(workflows);
                free
            };
            let wave: Vec<_> = waiting.extract_if(.., is_free).collect();
            let topology = shards.topology(Freshness::Current).await?;
            let attempt = |it| recover(shards, journal, &topology, it, &reach, Duration::ZERO);
            for outcome in join_all(wave.iter().map(attempt)).await {
                outcome?;
            }
        }
        Ok(())
    }
}

/// Rolls one change forward, unless someone else is at work on its workflows for longer than
/// `wait`. Returns why it got no further.
pub(super) async fn recover(
    shards: &Shards,
    journal: &Journal,
    topology: &Topology,
    change: &Change,
    reach: &Reach,
    wait: Duration,
) -> Result<Vec<String>> {
    let mut lock = WorkflowLock::new(journal);
    let steps = async {
        match lock_change(&mut lock, journal, change, wait).await {
            Ok(mut change) => {
                let trigger = Trigger::Automatic;
                match roll_forward(shards, journal, topology, &lock, &mut change, reach, trigger)
                    .await
                {
                    // It has been withdrawn, which is no concern of whoever came upon it.
                    Err(error) if change.status == ChangeStatus::Abandoned => {
                        Ok(vec![error.to_string()])
                    }
                    reasons => reasons,
                }
            }
            Err(error) if error.kind() == Kind::LockTimeout => {
                Ok(vec!["Someone else is at work on it.".to_owned()])
            }
            // It has been finished and pruned meanwhile.
            Err(error) if error.kind() == Kind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    };
    let reasons = steps.await;
    lock.release().await;
    reasons
}

/// Carries out an operator's decision, in a task of its own. The deadline holds until the change's
/// workflows are locked.
pub(crate) async fn decide(
    backends: &Arc<Backends>,
    decision: Decision,
    id: u64,
    caller: Caller,
    deadline: Deadline,
    audit: Arc<Audit>,
) -> Result<Decided> {
    // The change may be a start or a stop.
    let shared = backends.in_lane(Lane::Urgent);
    let task = async move {
        let Backends { shards, journal, .. } = &*shared;
        let mut lock = WorkflowLock::new(journal);
        let steps = async {
            let change = undo::find(journal, id, &caller.user).await?;
            if change.operation.is_some() {
                bail!(NotFound, "Change {id} is not pending: it is {}.", change.status.name());
            }
            if let Decision::Retry = decision {
                let workflows = change.unfinished_workflows();
                shards.await_recovery(|it, _| workflows.iter().any(|w| w.keyspace == it)).await;
            }
            let change =
                lock_change(&mut lock, journal, &change, shards.limits().turn_timeout).await?;
            match (decision, change.status) {
                (Decision::Abandon, ChangeStatus::Pending) => {
                    deadline.lift()?;
                    abandon(journal, &lock, change).await
                }
                (Decision::Abandon, status)
                | (Decision::Retry, status @ ChangeStatus::Abandoned) => {
                    bail!(NotFound, "Change {id} is not pending: it is {}.", status.name())
                }
                (Decision::Retry, _) => {
                    let topology = shards.topology(Freshness::Current).await?;
                    deadline.lift()?;
                    let reach = Reach { ignores_locks: caller.ignores_locks, ..Reach::default() };
                    retry(shards, journal, &topology, &lock, change, &reach).await
                }
            }
        };
        let result = deadline.run(pin!(steps)).await;
        lock.release().await;
        audit.log(result.as_ref().map(|_| "done"));
        result
    };
    detached(&backends.tasks, task).await?
}

/// Locks the workflows in which a change is unfinished, and reads it anew: it may have come further
/// during the wait.
async fn lock_change(
    lock: &mut WorkflowLock,
    journal: &Journal,
    change: &Change,
    wait: Duration,
) -> Result<Change> {
    lock.acquire(&change.unfinished_workflows(), wait).await?;
    journal.change(change.id).await?.ok_or_else(|| undo::no_such_change(change.id))
}

async fn retry(
    shards: &Shards,
    journal: &Journal,
    topology: &Topology,
    lock: &WorkflowLock,
    mut change: Change,
    reach: &Reach,
) -> Result<Decided> {
    let applied_before = change.count(Progress::Applied);
    let reasons =
        roll_forward(shards, journal, topology, lock, &mut change, reach, Trigger::Retry).await?;
    if change.status == ChangeStatus::Pending {
        return Err(incomplete(change.id, &change.streams, reasons.into_iter()));
    }
    let overtaken = change.streams.iter().filter(|stream| stream.progress == Progress::Overtaken);
    let warning = (change.status == ChangeStatus::Overtaken).then(|| {
        let keys = listing(overtaken.map(|stream| &stream.key));
        Warning::new(format!("Left alone, being gone or changed by someone else: {keys}."))
    });
    Ok(Decided { streams: change.count(Progress::Applied) - applied_before, warning })
}

async fn abandon(journal: &Journal, lock: &WorkflowLock, mut change: Change) -> Result<Decided> {
    let maybe_stored = |it: &&StreamChange| it.reload && it.progress != Progress::Pending;
    let unloaded = listing(change.unfinished().filter(maybe_stored).map(|stream| &stream.key));
    // The journal does not keep how a tablet's call has failed.
    let warning = (!unloaded.is_empty()).then(|| {
        Warning::new(format!(
            "Not reloaded: {unloaded}. A stream whose tablet failed in reloading it is halted, though \
             it says Running; one whose tablet was not reached goes on as before, whatever its row \
             says. To make them agree, UPDATE them with SET state = state."
        ))
    });
    change.abandon();
    journal.save_progress(lock, change.id, &change.streams).await?;
    Ok(Decided { streams: change.count(Progress::Abandoned), warning })
}

#[cfg(test)]
mod tests {
    use super::Backoff;

    #[test]
    fn a_change_is_tried_in_each_early_round_and_later_in_every_thirtieth() {
        let mut backoff = Backoff::default();
        let tried: Vec<_> = (1..=1000).filter(|_| backoff.is_due()).collect();
        assert_eq!(tried[..20], Vec::from_iter(1..=20));
        assert!(tried.windows(2).all(|pair| pair[1] - pair[0] == (pair[0] / 10).clamp(1, 30)));
    }
}
