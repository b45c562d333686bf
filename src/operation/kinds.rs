//! The driver's questions, each passed to the kind that it is for.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::context::OperationContext;
use super::next::{Calls, Next};
use super::plan::{Plan, named};
use super::saved::{Step, Task};
use super::view::ClusterView;
use super::{cutover, merge, move_tables, throttle, vdiff};
use crate::cluster::WorkflowKey;
use crate::error::{Result, bail};
use crate::fleet::Access;
use crate::group;
use crate::plan::plan_group;
use crate::statement::{Action, Group, Selector};
use crate::stream::{Column, Columns, Stream};
use crate::workflow::Workflow;

/// How long a stream that has just been started is given to reach its source, and a write to end.
const FIRST_WORD: Duration = Duration::from_secs(10);

/// The workflows that a statement means.
pub(super) async fn members(group: &Group, cx: &OperationContext) -> Result<BTreeSet<WorkflowKey>> {
    if let (Action::MoveTables(_), Selector::Named { keyspace: Some(keyspace), name }) =
        (&cx.action, &group.selector)
    {
        cx.require_visible(keyspace)?;
        return Ok([WorkflowKey { keyspace: keyspace.clone(), name: name.clone() }].into());
    }
    let look = cx.look().await?;
    if cx.action.is_cutover() {
        return Box::pin(cutover::members(group, &look)).await;
    }
    let streams = streams_of(group, Columns::of(&[Column::Workflow]), Access::Write, &look).await?;
    Ok(streams.iter().map(Stream::workflow_key).collect())
}

pub(super) async fn streams_of(
    group: &Group,
    columns: Columns,
    access: Access,
    look: &ClusterView<'_>,
) -> Result<Vec<Stream>> {
    let gatherer = look.gatherer();
    let plan = plan_group(group, columns, &gatherer.scope)?;
    let members = group::members(&plan, access, &gatherer, &look.cx.backends.journal).await?;
    gatherer.take_warnings().into_iter().for_each(|warning| look.cx.warn(warning));
    Ok(members.streams)
}

/// Checks each of these workflows, and decides what it needs.
pub(super) async fn plan(
    members: &BTreeSet<WorkflowKey>,
    cx: &OperationContext,
) -> Result<Vec<Plan>> {
    let until = Instant::now() + FIRST_WORD;
    loop {
        let plans = Box::pin(plan_now(members, &cx.look().await?)).await?;
        let is_blocked = plans.iter().any(|it| !it.checks.are_met());
        if !is_blocked
            || !plans.iter().all(|it| it.checks.are_fleeting())
            || Instant::now() >= until
        {
            return Ok(plans);
        }
        sleep(FIRST_WORD / 40).await;
    }
}

async fn plan_now(members: &BTreeSet<WorkflowKey>, look: &ClusterView<'_>) -> Result<Vec<Plan>> {
    if look.cx.action.is_cutover() {
        let mut plans = Vec::new();
        for member in members {
            plans.push(Box::pin(cutover::plan(member, look)).await?);
        }
        return Ok(plans);
    }
    if let (Action::MoveTables(it), Some(group)) = (&look.cx.action, members.first()) {
        return Ok(vec![Box::pin(move_tables::plan(group, it, look)).await?]);
    }
    let found = look.find(members).await?;
    let workflows = found.workflows();
    if let Some(gone) = members.iter().find(|it| !workflows.iter().any(|found| found.key == **it)) {
        bail!(NotFound, "{} is gone.", named(gone));
    }
    if matches!(look.cx.action, Action::Throttle { .. } | Action::Vdiff) {
        check_unstopped(&workflows, look.cx).await?;
    }
    match &look.cx.action {
        Action::Merge { into } => Box::pin(merge::plan(&workflows, into, look)).await,
        Action::Vdiff | Action::VdiffStop => vdiff::plan(&workflows, look).await,
        _ => throttle::plan(&workflows, look).await,
    }
}

/// The plan of one member at its turn, if it is still fit.
pub(super) async fn plan_again(member: &WorkflowKey, cx: &OperationContext) -> Result<Plan> {
    let Some(plan) = plan(&[member.clone()].into(), cx).await?.pop() else {
        bail!(NotFound, "{} is gone.", named(member));
    };
    plan.require_fit(&cx.action).map(|()| plan)
}

/// A stop that has come since the operation was recorded ends it, as does one that is still pending.
async fn check_unstopped(workflows: &[Workflow<'_>], cx: &OperationContext) -> Result<()> {
    for workflow in workflows {
        if let Some(id) = cx.last_stop_of(&workflow.streams).await? {
            bail!(Protected, "{} has been stopped by change {id}.", named(&workflow.key));
        }
    }
    Ok(())
}

/// Looks at a member that has begun, and decides.
pub(super) async fn next(
    member: &WorkflowKey,
    task: &Task,
    calls: &Calls,
    cx: &OperationContext,
) -> Result<Next> {
    match task {
        Task::Throttle => throttle::next(member, "", calls, cx).await,
        Task::Unthrottle { remark } => throttle::next(member, remark, calls, cx).await,
        Task::Vdiff { uuid, shards } => {
            Ok(vdiff::after_begin(uuid, shards, &vdiff::runs(member, cx).await?, calls))
        }
        Task::VdiffStop { uuids } => {
            Ok(vdiff::after_stop(uuids, &vdiff::runs(member, cx).await?, calls))
        }
        Task::Switch(task) => cutover::next_of_switch(task, calls, &cx.look().await?).await,
        Task::Complete(task) => cutover::next_of_completion(task, calls, &cx.look().await?).await,
        Task::Merge(task) => merge::next(task, calls, &cx.look().await?).await,
        Task::MoveTables(task) => move_tables::next(task, calls, &cx.look().await?).await,
    }
}

/// Takes a step. One that fails may have happened.
pub(super) async fn act(
    member: &WorkflowKey,
    task: &Task,
    step: Step,
    cx: &OperationContext,
) -> Result<(), String> {
    match task {
        Task::Throttle | Task::Unthrottle { .. } => {
            cx.vtctld.throttle(member, throttle::rule(cx)).await
        }
        Task::Vdiff { uuid, .. } => vdiff::begin(member, uuid, cx).await,
        Task::VdiffStop { uuids } => vdiff::stop(member, uuids, cx).await,
        Task::Switch(task) => cutover::steps::of_switch(task, step, cx).await,
        Task::Complete(task) => cutover::steps::of_completion(task, step, cx).await,
        Task::Merge(task) => merge::act(task, step, cx).await.map_err(|it| it.to_string()),
        Task::MoveTables(task) => {
            move_tables::act(task, step, cx).await.map_err(|it| it.to_string())
        }
    }
}
