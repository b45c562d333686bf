//! Locks a write's workflows, with no earlier change to them left half done.
//!
//! A pending change is committed on one shard and not yet on the next. A WHERE on such rows would
//! match some streams of a workflow and miss the others, so the change is rolled forward first.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::detached;
use super::plan::WritePlan;
use super::recovery::recover;
use crate::backends::Backends;
use crate::change::Change;
use crate::cluster::WorkflowKey;
use crate::error::{Result, bail};
use crate::journal::WorkflowLock;

pub(super) async fn lock_workflows(
    lock: &mut WorkflowLock,
    workflows: &BTreeSet<WorkflowKey>,
    plan: &WritePlan<'_>,
    backends: &Arc<Backends>,
) -> Result<()> {
    if lock.covers(workflows) {
        return Ok(());
    }
    let wait = plan.patience(backends.shards.limits());
    // The changes that have been rolled forward, each with why it got no further.
    let mut tried = HashMap::<u64, String>::new();
    loop {
        lock.acquire(workflows, wait).await?;
        if !lock.found_pending() {
            return Ok(());
        }
        let (mut pending, reach) = (Vec::new(), plan.reach());
        for listed in backends.journal.pending().await? {
            if listed.operation.is_none() && !listed.workflows.is_disjoint(workflows) {
                pending.extend(backends.journal.change(listed.id).await?);
            }
        }
        pending.retain(|change| change.unfinished().any(|it| reach.includes_stream(&it.key)));
        let Some(at) = pending.iter().position(|change| !tried.contains_key(&change.id)) else {
            return pending
                .iter()
                .try_for_each(|it| check_clear(it, &tried[&it.id], workflows, plan));
        };
        // Recovery takes a lock of its own, in a task of its own, so that the end of this statement
        // cannot stop it between one shard and the next.
        lock.release().await;
        let (change, topology) = (pending.swap_remove(at), plan.topology.clone());
        let (id, shared) = (change.id, backends.clone());
        let reasons = detached(&backends.tasks, async move {
            recover(&shared.shards, &shared.journal, &topology, &change, &reach, wait).await
        });
        tried.insert(id, reasons.await??.into_iter().next().unwrap_or_default());
    }
}

/// Refuses a write that may touch a stream on which a change is still pending. An operator can thus
/// stop the rest of a workflow, with a dead shard left out by name.
fn check_clear(
    change: &Change,
    reason: &str,
    workflows: &BTreeSet<WorkflowKey>,
    plan: &WritePlan<'_>,
) -> Result<()> {
    let mut unfinished = change.unfinished();
    match unfinished.find(|it| workflows.contains(&it.workflow_key()) && plan.may_write(&it.key)) {
        Some(stream) => bail!(
            LockTimeout,
            "Change {id} is still pending on stream {}. {reason} Try again, or use RETRY CHANGE \
             {id} or ABANDON CHANGE {id}.",
            stream.key,
            id = change.id,
        ),
        None => Ok(()),
    }
}
