//! Operations: the verbs that are calls to Vitess, from THROTTLE to SWITCH TRAFFIC.
//!
//! A call for one workflow cannot be taken back when the next fails, so an operation is not all or
//! nothing. Instead every member is checked before the first call, the operation is in the journal
//! from then on, and it is finished, taken back, or listed with what is left to do.
//!
//! [`driver`] is the place to start reading. Each kind decides in pure functions: what a member needs
//! (its [`Plan`]), and what comes [`Next`](next::Next) for one that has begun.

mod context;
mod cutover;
mod driver;
mod kinds;
mod merge;
mod migration;
mod move_tables;
mod next;
mod plan;
mod recovery;
mod report;
mod routes;
mod saved;
mod tablets;
mod throttle;
mod vdiff;
mod view;

use std::collections::BTreeSet;
use std::mem::discriminant;
use std::sync::Arc;

use self::context::OperationContext;
use self::driver::{Driver, Initiator};
use self::plan::Plan;
pub(crate) use self::recovery::{OperationRecovery, decide, find};
use self::saved::Saved;
use crate::backends::Backends;
use crate::budget::Budget;
use crate::cluster::WorkflowKey;
use crate::error::{Kind, Result, bail};
use crate::fleet::Lane;
use crate::gather::Caller;
use crate::row::{Rows, Warning};
use crate::statement::{Action, Direction, Group};
use crate::write::{self, Audit};

/// Runs an operation, and answers with a row for each member. Once it is in the journal, neither KILL
/// nor a time limit ends it.
pub(crate) async fn run(
    group: &Group,
    action: Action,
    backends: &Arc<Backends>,
    caller: Caller,
    budget: Arc<Budget>,
    audit: Arc<Audit>,
    warnings: &mut Vec<Warning>,
) -> Result<Rows> {
    let is_emergency = matches!(&action, Action::Switch(it) if it.direction == Direction::Back);
    let backends = backends.in_lane(if is_emergency { Lane::Urgent } else { Lane::Write });
    let cx = OperationContext::new(action, &backends, caller, &budget.memory)?
        .leaving_out(&group.except);
    let result = Box::pin(check_and_drive(group, &cx, &budget, audit)).await;
    warnings.extend(cx.take_warnings());
    result
}

async fn check_and_drive(
    group: &Group,
    cx: &OperationContext,
    budget: &Budget,
    audit: Arc<Audit>,
) -> Result<Rows> {
    let (Backends { shards, journal, tasks, .. }, action) = (&*cx.backends, &cx.action);
    let name = driver::lock_name(action);
    let mut lock = driver::lock(journal, &name, shards.limits().turn_timeout).await?;
    let members = kinds::members(group, cx).await?;

    // A cutover or a MOVE TABLES that has died has the same statement for its way out.
    while let Some(id) = pending_predecessor(&members, &name, cx).await? {
        budget.deadline.lift()?;
        let driver = Driver::resume(cx, lock, id, Initiator::Retry).await?;
        let driver = write::detached(tasks, driver.drive()).await??;
        let is_repeated = driver.saved.action.name() == action.name();
        if driver.saved.is_pending() || (is_repeated && driver.saved.ends_the_statement(&members)) {
            return driver.answer(&audit, cx).await;
        }
        cx.warn(Warning::new(format!("Change {id} came first: {}", driver.saved.detail())));
        lock = driver.into_lock();
    }

    if matches!(action, Action::Merge { .. }) {
        // The merged workflow gets the tags that the rows have.
        cx.carry_tags(&members, shards.limits().turn_timeout).await?;
    }
    let plans = plan::admit(kinds::plan(&members, cx).await?, action)?;
    let saved = Saved::new(action.clone(), group.except.clone(), &plans);
    if !saved.is_pending() {
        audit.log(Ok("unchanged"));
        lock.release().await;
        return Ok(report::rows(&saved));
    }
    budget.deadline.lift()?;
    let (cx, streams) = (cx.clone(), Plan::streams(&plans));
    let work = async move {
        let driver = Driver::record(&cx, lock, name, saved, streams, &audit).await?;
        let driven = driver.drive().await.inspect_err(|error| audit.log(Err(error)))?;
        driven.answer(&audit, &cx).await
    };
    write::detached(tasks, work).await?
}

/// The change of a pending cutover or MOVE TABLES of these workflows, which has to end before another begins.
async fn pending_predecessor(
    members: &BTreeSet<WorkflowKey>,
    lock: &str,
    cx: &OperationContext,
) -> Result<Option<u64>> {
    if lock != driver::ROUTING {
        return Ok(None);
    }
    for change in cx.backends.journal.pending().await? {
        let Some(operation) = change.operation.as_ref().filter(|it| it.lock == lock) else {
            continue;
        };
        if operation.workflows.is_disjoint(members) {
            continue;
        }
        // Whoever wants to go back must not finish a COMPLETE on the way.
        let (id, earlier) = (change.id, Saved::load(&cx.backends.journal, change.id).await?);
        let is_visible = operation.workflows.iter().all(|it| cx.caller.user.sees(&it.keyspace));
        let is_alike = match (&earlier.action, &cx.action) {
            (Action::MoveTables(a), Action::MoveTables(b)) => {
                a == b && members.contains(&earlier.members[0].key())
            }
            (a, b) => discriminant(a) == discriminant(b),
        };
        if !is_alike || !is_visible {
            bail!(
                LockTimeout,
                "Change {id}, a {}, is still pending. Try again, or use RETRY CHANGE {id} or \
                 ABANDON CHANGE {id}.",
                earlier.action.name()
            );
        }
        return Ok(Some(id));
    }
    Ok(None)
}

/// Each member's checks and steps. Nothing is changed, and nothing is locked.
pub(crate) async fn explain(
    group: &Group,
    action: Action,
    backends: &Arc<Backends>,
    caller: Caller,
    budget: &Budget,
    warnings: &mut Vec<Warning>,
) -> Result<Rows> {
    let backends = backends.in_lane(Lane::Write);
    let cx = OperationContext::new(action, &backends, caller, &budget.memory)?
        .leaving_out(&group.except);
    let plans = kinds::plan(&kinds::members(group, &cx).await?, &cx).await?;
    let rows = report::explanation(&plans, &cx.action);
    warnings.extend(cx.take_warnings());
    if let Err(error) = plan::admit(plans, &cx.action) {
        let refusal = Warning::new(format!("It would be refused. {error}"));
        warnings.push(Warning { code: error.code(), ..refusal });
    }
    Ok(rows)
}

/// Whether an error may be gone at the next look.
fn is_passing(kind: Kind) -> bool {
    use Kind::*;
    matches!(kind, Unreachable | LockTimeout | Timeout | OutOfMemory | Journal)
}
