//! Goes on with the operations whose driver is gone: in the proxy's periodic rounds, or on an operator's
//! `RETRY CHANGE`. `ABANDON CHANGE` gives one up instead.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;

use super::context::OperationContext;
use super::driver::{self, Driver, Initiator};
use super::saved::{Saved, Task};
use super::{cutover, merge};
use crate::backends::Backends;
use crate::budget::{Budget, Memory, Priority, Reservation};
use crate::change::{ChangeStatus, Progress};
use crate::cluster::User;
use crate::error::{Kind, Result};
use crate::fleet::Lane;
use crate::gather::Caller;
use crate::journal::{Journal, PendingChange};
use crate::row::Warning;
use crate::statement::Action;
use crate::write::{self, Audit, Backoff, Decided, Decision};

/// The periodic rounds. An operation may take minutes, so each has a task of its own.
#[derive(Default)]
pub(crate) struct OperationRecovery(HashMap<u64, Attempts>);

#[derive(Default)]
struct Attempts {
    backoff: Backoff,
    last: Option<JoinHandle<()>>,
}

impl OperationRecovery {
    pub async fn round(&mut self, backends: &Arc<Backends>, memory: &Arc<Memory>) -> Result<()> {
        let pending = backends.journal.pending().await?;
        self.0.retain(|id, _| pending.iter().any(|change| change.id == *id));
        for change in pending {
            let Some(operation) = &change.operation else { continue };
            let Attempts { backoff, last } = self.0.entry(change.id).or_default();
            // Writes may be refused for as long as there is a claim.
            let is_due = backoff.is_due() || operation.claim.is_some();
            if !is_due || last.as_ref().is_some_and(|task| !task.is_finished()) {
                continue;
            }
            let (id, shared, memory) =
                (change.id, backends.clone(), memory.reservation(Priority::Urgent));
            let attempt = async move {
                match recover(&change, &shared, &memory).await {
                    // Someone else is at work on it, or has been.
                    Err(error) if matches!(error.kind(), Kind::LockTimeout | Kind::NotFound) => {}
                    Err(error) => {
                        tracing::debug!(change = id, %error, "an operation stays pending")
                    }
                    Ok(()) => {}
                }
            };
            *last = Some(backends.tasks.spawn(Box::pin(attempt)));
        }
        Ok(())
    }
}

async fn recover(change: &PendingChange, backends: &Backends, memory: &Reservation) -> Result<()> {
    let cx = context(change, backends, None, Caller::proxy(), memory).await?;
    // Whoever asked for it may no longer want it. But nobody wants writes to stay refused.
    let is_old = change.time.elapsed().is_ok_and(|age| age > backends.shards.limits().recovery_age);
    if is_old && !matches!(cx.action, Action::Switch(_)) {
        return Ok(());
    }
    let driver = take_over(change, &cx, Initiator::Recovery, Duration::ZERO).await?.drive().await?;
    if !driver.saved.is_pending() {
        let (outcome, detail) = (driver.saved.status().name(), driver.saved.detail());
        tracing::info!(change = change.id, outcome, detail, "recovery has ended an operation");
    }
    driver.into_lock().release().await;
    Ok(())
}

async fn context(
    change: &PendingChange,
    backends: &Backends,
    decision: Option<Decision>,
    caller: Caller,
    memory: &Reservation,
) -> Result<OperationContext> {
    let Saved { action, .. } = Saved::load(&backends.journal, change.id).await?;
    let is_urgent =
        matches!(action, Action::Switch(_)) || matches!(decision, Some(Decision::Abandon));
    let lane = if is_urgent { Lane::Urgent } else { Lane::Write };
    OperationContext::new(action, &backends.in_lane(lane), caller, memory)
}

async fn take_over(
    change: &PendingChange,
    cx: &OperationContext,
    trigger: Initiator,
    wait: Duration,
) -> Result<Driver> {
    let name = change.operation.as_ref().map_or("", |it| &it.lock);
    let lock = driver::lock(&cx.backends.journal, name, wait).await?;
    Driver::resume(cx, lock, change.id, trigger).await
}

/// The change with this id, if it is a pending operation that this user may know of.
pub(crate) async fn find(
    journal: &Journal,
    id: u64,
    user: &User,
) -> Result<Option<Arc<PendingChange>>> {
    let is_visible = |it: &PendingChange| it.workflows.iter().all(|it| user.sees(&it.keyspace));
    let mut pending = journal.pending().await?.into_iter();
    Ok(pending.find(|it| it.id == id && it.operation.is_some() && is_visible(it)))
}

/// Carries out an operator's decision. The deadline holds until the operation's lock is taken.
pub(crate) async fn decide(
    backends: &Arc<Backends>,
    decision: Decision,
    change: &PendingChange,
    caller: Caller,
    budget: &Budget,
    audit: Arc<Audit>,
) -> Result<Decided> {
    let cx = context(change, backends, Some(decision), caller, &budget.memory).await?;
    cx.caller.user.require(cx.action.role(), &format!("A decision on a {}", cx.action.name()))?;
    let wait = backends.shards.limits().turn_timeout;
    let mut driver = take_over(change, &cx, Initiator::Retry, wait).await?;
    // A merge is not given up where it stands, but goes back.
    let mut going_back = None;
    if let Decision::Abandon = decision {
        for member in driver.saved.members.iter().filter(|it| it.state.is_pending()) {
            match &member.task {
                Some(Task::Switch(task)) => cutover::check_abandonable(task, &driver.cx).await?,
                Some(Task::Merge(task)) => {
                    going_back = Some(merge::abandoned(task, &driver.cx).await?)
                }
                _ => {}
            }
        }
    }
    budget.deadline.lift()?;
    let work = async move {
        let streams = match (decision, going_back) {
            (Decision::Abandon, None) => {
                let abandoned = driver.abandon().await;
                driver.into_lock().release().await;
                audit.log(abandoned.as_ref().map(|_| "done"));
                abandoned?
            }
            (Decision::Abandon, Some(task)) => {
                driver.revise(0, task).await?;
                let driver = driver.drive().await.inspect_err(|error| audit.log(Err(error)))?;
                let (status, abandoned) =
                    (driver.saved.status(), driver.count(Progress::Abandoned));
                let detail = driver.saved.detail();
                let answer = driver.answer(&audit, &cx).await;
                if status == ChangeStatus::Pending {
                    answer?;
                }
                return Ok(Decided { streams: abandoned, warning: Some(Warning::new(detail)) });
            }
            (Decision::Retry, _) => {
                let before = driver.count(Progress::Applied);
                let driver = driver.drive().await.inspect_err(|error| audit.log(Err(error)))?;
                let applied = driver.count(Progress::Applied) - before;
                driver.answer(&audit, &cx).await.map(|_| applied)?
            }
        };
        Ok(Decided { streams, warning: None })
    };
    write::detached(&backends.tasks, work).await?
}
