//! From a plan to a change set: which streams match, and whether each may have its new values.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::plan::{PlannedWrite, WritePlan};
use super::{Resolved, carry, group, protection, undo, update};
use crate::backends::Backends;
use crate::budget::Budget;
use crate::cluster::WorkflowKey;
use crate::error::Result;
use crate::gather::{Caller, Gatherer};
use crate::read::Evaluator;
use crate::stream::Columns;

/// Resolves a write as if every stream had the tags that it is due. Only the workflows that it then
/// concerns have to be carried first, so that no other's trouble is in its way.
///
/// With `only`, other workflows are left alone: see [`super::search`].
pub(super) async fn resolve(
    plan: &WritePlan<'_>,
    only: Option<&BTreeSet<WorkflowKey>>,
    backends: &Backends,
    caller: &Caller,
    budget: &Budget,
) -> Result<Resolved> {
    let mut resolved = resolve_as_stored(plan, only, backends, caller, budget).await?;
    // A group's members are found with those tags in the first place.
    if !matches!(plan.action, PlannedWrite::Group(_))
        && let Some(first) = plan.carry_for(&mut resolved, backends.shards.limits())
    {
        let caller = Box::pin(carry::imagine(&first, backends, caller, budget)).await?;
        resolved = Box::pin(resolve_as_stored(plan, only, backends, &caller, budget)).await?;
    }
    let Resolved { workflows, to_carry, .. } = &mut resolved;
    to_carry.retain(|workflow| workflows.contains(workflow));
    Ok(resolved)
}

async fn resolve_as_stored(
    plan: &WritePlan<'_>,
    only: Option<&BTreeSet<WorkflowKey>>,
    Backends { shards, journal, evaluations, .. }: &Backends,
    caller: &Caller,
    budget: &Budget,
) -> Result<Resolved> {
    let WritePlan { action, topology, .. } = plan;
    // The gathered rows go with this attempt, and another may need the room.
    let _gathered = budget.memory.scope();
    let mut gatherer = Gatherer::new(shards, topology, caller, budget);
    let follows_tags =
        shards.config.monitor.carry_tags && !matches!(action, PlannedWrite::Carry(_));
    gatherer.tagged = follows_tags.then(Mutex::default);
    let mut resolved = match action {
        PlannedWrite::Update(plan) => {
            let evaluator = Evaluator::new(shards, evaluations, topology, caller, budget);
            update::resolve(plan, only, &gatherer, &evaluator, journal).await?
        }
        PlannedWrite::Group(plan) => group::resolve(plan, only, &gatherer, journal).await?,
        PlannedWrite::Undo(change) => undo::resolve(change.id, &gatherer, journal).await?,
        PlannedWrite::Commit(set) => {
            protection::check_workflows(shards, topology, &set.changes(), &plan.reach()).await?;
            Resolved { set: Arc::clone(set), ..Resolved::new(Columns::default(), budget) }
        }
        PlannedWrite::Carry(it) => carry::resolve(it, &gatherer, journal).await?,
    };
    if let Some(seen) = gatherer.tagged.take() {
        let seen = std::mem::take(&mut *crate::lock(&seen));
        carry::follow(&mut resolved, &seen, journal, &shards.config.monitor).await?;
        resolved.read = gatherer.contacted().answered();
    }
    if let Some(unread) = gatherer.unread_locks() {
        protection::check_blind(&resolved.set.changes(), &unread)?;
    }
    resolved.warnings.splice(0..0, gatherer.take_warnings());
    if let Some(only) = only {
        resolved.workflows.retain(|workflow| only.contains(workflow));
        resolved.to_carry.retain(|workflow| only.contains(workflow));
    }
    resolved.workflows.append(&mut resolved.set.workflows());
    Ok(resolved)
}
