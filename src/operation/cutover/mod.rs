//! SWITCH TRAFFIC, REVERSE TRAFFIC and COMPLETE. A workflow and its reverse are one member, a [`Migration`],
//! under the forward name.
//!
//! [`look`] makes a [`Scene`](scene::Scene) of it, [`checks`] decides whether it may begin, [`switch`]
//! and [`complete`] what comes next, and [`steps`] does that.

mod checks;
mod complete;
mod look;
mod scene;
pub(super) mod steps;
mod switch;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub(super) use self::switch::Switching;
use super::context::OperationContext;
use super::driver::ROUTING;
use super::kinds::streams_of;
use super::migration::Migration;
use super::next::{Calls, Next};
use super::plan::{Plan, named};
use super::saved::{Step, Task};
use super::view::{ClusterView, unknown};
use crate::cluster::WorkflowKey;
use crate::error::{Kind, Result, bail, excerpt};
use crate::fleet::Access;
use crate::statement::{Action, Group, Selector};
use crate::stream::{Column, Columns};
use crate::workflow::{VitessLock, Workflow};

/// The members of a statement, by their forward names. A group's may be of any type.
pub(super) async fn members(
    group: &Group,
    look: &ClusterView<'_>,
) -> Result<BTreeSet<WorkflowKey>> {
    let columns = Columns::of(&[Column::Workflow, Column::WorkflowType, Column::Source]);
    let verb = look.cx.action.name();
    let Selector::Named { keyspace, name } = &group.selector else {
        let streams = streams_of(group, columns, Access::Write, look).await?;
        return Ok(Workflow::all(&streams, |_| true).iter().map(forward_key).collect());
    };
    let key = WorkflowKey { keyspace: keyspace.clone().unwrap_or_default(), name: name.clone() };
    if key.is_reverse() {
        let forward = excerpt(&key.partner_name());
        bail!(
            NotSupported,
            "{verb} takes a workflow by its forward name, '{forward}', and never its reverse."
        );
    }
    // Its cutover may have to be mended while one of its shards is down, or its streams are gone.
    let pending = look.cx.backends.journal.pending().await?;
    let mut cutovers = pending.iter().flat_map(|it| &it.operation).filter(|it| it.lock == ROUTING);
    if look.cx.caller.user.sees(&key.keyspace) && cutovers.any(|it| it.workflows.contains(&key)) {
        return Ok([key].into());
    }
    let error = match streams_of(group, columns, Access::Write, look).await {
        Ok(streams) => {
            let workflows = Workflow::all(&streams, |_| true);
            if let Some(other) = workflows.iter().find(|it| !it.switches_traffic()) {
                bail!(
                    NotSupported,
                    "{verb} is for MoveTables and Reshard, and {}.",
                    other_type(other)
                );
            }
            return Ok(workflows.iter().map(forward_key).collect());
        }
        Err(error) if error.kind() == Kind::NotFound => error,
        Err(error) => return Err(error),
    };
    let mut orphans = orphans(&key, look).await?;
    orphans.retain(|it| keyspace.as_ref().is_none_or(|wanted| *wanted == it.keyspace));
    if orphans.len() == 1 { Ok(orphans) } else { Err(error) }
}

fn forward_key(workflow: &Workflow) -> WorkflowKey {
    let is_reverse = workflow.key.is_reverse() && workflow.switches_traffic();
    workflow.partner().filter(|_| is_reverse).unwrap_or_else(|| workflow.key.clone())
}

fn other_type(workflow: &Workflow) -> String {
    format!(
        "'{}' is of the type {}",
        excerpt(&workflow.key.name),
        workflow.type_name().unwrap_or("unknown")
    )
}

/// The reverse workflow that a forward one of this name would have, in each keyspace that the user sees.
fn possible_partners(forward: &WorkflowKey, look: &ClusterView<'_>) -> BTreeSet<WorkflowKey> {
    let shards = look.topology.shards.iter().filter(|it| look.cx.caller.user.sees(&it.keyspace));
    shards
        .map(|it| WorkflowKey { keyspace: it.keyspace.clone(), name: forward.partner_name() })
        .collect()
}

/// The forward workflows of this name that are known by their reverse. A reversal that fails deletes one.
async fn orphans(forward: &WorkflowKey, look: &ClusterView<'_>) -> Result<BTreeSet<WorkflowKey>> {
    let found = look.find(&possible_partners(forward, look)).await?;
    Ok(found.workflows().iter().filter(|it| it.switches_traffic()).map(forward_key).collect())
}

/// Checks a member, and decides what it needs.
pub(super) async fn plan(member: &WorkflowKey, look: &ClusterView<'_>) -> Result<Plan> {
    look.cx.require_visible(&member.keyspace)?;
    let mut found = look.find(&[member.clone()].into()).await?;
    if found.workflows().is_empty() {
        found = look.find(&possible_partners(member, look)).await?;
    }
    let workflows = found.workflows();
    let Some(workflow) = workflows.iter().find(|it| forward_key(it) == *member) else {
        bail!(NotFound, "{} is gone.", named(member));
    };
    if !workflow.switches_traffic() {
        return Ok(Plan::nothing(workflow, other_type(workflow)));
    }
    let it = Migration::of(workflow)?;
    look.cx.require_visible(&it.source_keyspace)?;
    let (checks, work) = match &look.cx.action {
        Action::Switch(switch) => Box::pin(checks::before_switch(&it, switch, look)).await?,
        Action::Complete { despite } => {
            Box::pin(checks::before_completion(&it, despite, look)).await?
        }
        _ => bail!(Internal, "{} is no cutover.", look.cx.action.name()),
    };
    let mut plan = Plan::new(workflow, checks, work);
    (plan.workflow, plan.source_keyspace) = (member.clone(), Some(it.source_keyspace));
    Ok(plan)
}

pub(super) async fn next_of_switch(
    task: &Switching,
    calls: &Calls,
    look: &ClusterView<'_>,
) -> Result<Next> {
    switch::next(task, &look::of_switch(task, look).await?, calls).map_err(unknown)
}

pub(super) async fn next_of_completion(
    it: &Migration,
    calls: &Calls,
    look: &ClusterView<'_>,
) -> Result<Next> {
    let (scene, remains) = (look::scene(it, None, look).await?, look::remains(it, look).await?);
    complete::next(it, &scene, &remains, calls).map_err(unknown)
}

/// Refuses to give up a switch that nobody else would finish or take back.
pub(super) async fn check_abandonable(task: &Switching, cx: &OperationContext) -> Result<()> {
    let scene = look::of_switch(task, &cx.look().await?).await?;
    if !scene.locks.is_empty() {
        bail!(
            Protected,
            "The switch cannot be abandoned: {}.",
            VitessLock::in_the_way(&scene.locks)
        );
    }
    if scene.stage(task.direction).map_err(unknown)?.is_dead() {
        let verb = task.direction.verb();
        bail!(
            Protected,
            "The switch is half made, and cannot be abandoned. {verb} finishes it or rolls it back."
        );
    }
    Ok(())
}

/// The steps of a cutover that goes well, each with what it does.
pub(super) fn outline(task: &Task, first: Step) -> Option<Vec<(Step, String)>> {
    match task {
        Task::Switch(task) => Some(switch::outline(task, first)),
        Task::Complete(it) => Some(vec![(first, complete::outline(it))]),
        _ => None,
    }
}
