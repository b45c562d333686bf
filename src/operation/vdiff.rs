//! VDIFF and VDIFF STOP. Both are judged by what the shards have afterwards. vtctld's answer tells too
//! little: it fails where a shard had the run already, and succeeds in stopping one that goes on.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::context::OperationContext;
use super::next::{Calls, Next};
use super::plan::{Checks, Plan, Work};
use super::saved::{Step, Task};
use super::view::ClusterView;
use crate::cluster::WorkflowKey;
use crate::error::{Result, bail};
use crate::read::workflows::vdiffs;
use crate::statement::Action;
use crate::workflow::checks::{health, locks, state, throttled};
use crate::workflow::vdiff::Vdiff;
use crate::workflow::{Purpose, Workflow};

/// How long VDIFF STOP waits for a new VDiff to list its tables.
const LISTING_TIME: Duration = Duration::from_secs(5);

/// A VDiff waits for the streams to reach a position, and meanwhile they cannot be stopped.
const FIT: Purpose =
    Purpose::Only(&[state::STATE, health::ERROR, throttled::HELD_BACK, locks::UNLOCKED]);

pub(super) async fn plan(workflows: &[Workflow<'_>], look: &ClusterView<'_>) -> Result<Vec<Plan>> {
    let (action, shards) = (&look.cx.action, &look.cx.backends.shards);
    if let Some(WorkflowKey { keyspace, .. }) =
        workflows.iter().find(|it| !it.is_whole).map(|it| &it.key)
    {
        let verb = action.name();
        bail!(
            Unreachable,
            "{verb} needs every shard of keyspace {keyspace}: vtctld asks them all."
        );
    }
    let purpose = if *action == Action::Vdiff { FIT } else { Purpose::Only(&[]) };
    let (assessments, _) = look.assess(workflows, purpose, &[]).await?;
    let targets =
        HashSet::<_>::from_iter(workflows.iter().flat_map(|it| &it.streams).map(|it| &it.shard));
    shards.probe_each(targets).await?;
    let reads = look.reads(&workflows.iter().map(|it| it.key.clone()).collect());
    let runs = vdiffs::all(&reads, &look.gatherer()).await?;
    let plan = |(workflow, assessment): (&Workflow, _)| {
        let runs = runs.get(&workflow.key).map_or(&[][..], Vec::as_slice);
        match action {
            Action::Vdiff => plan_begin(workflow, Checks::of(workflow, FIT, assessment), runs),
            _ => plan_stop(workflow, runs),
        }
    };
    Ok(workflows.iter().zip(&assessments).map(plan).collect())
}

fn plan_begin(workflow: &Workflow, checks: Checks, runs: &[Vdiff]) -> Plan {
    let (checks, uuid) = match runs.iter().rfind(|run| run.is_under_way()) {
        Some(run) if run.covers(&workflow.shards()) => {
            return Plan::nothing(workflow, format!("VDiff {} is under way", run.uuid));
        }
        // After a cutover a group has both a frozen workflow and its reverse, which is the one to compare.
        _ if workflow.is_frozen() => return Plan::nothing(workflow, "it is frozen"),
        // An earlier attempt has reached only some shards.
        Some(run) => (Checks::default(), run.uuid.clone()),
        None => (checks, new_uuid()),
    };
    let shards = workflow.shards().into_iter().map(str::to_owned).collect();
    Plan::new(workflow, checks, Work::Begin(Task::Vdiff { uuid, shards }, Step::BeginVdiff))
}

fn plan_stop(workflow: &Workflow, runs: &[Vdiff]) -> Plan {
    let uuids =
        Vec::from_iter(runs.iter().filter(|run| is_retried(run)).map(|run| run.uuid.clone()));
    if uuids.is_empty() {
        return Plan::nothing(workflow, "no VDiff is under way");
    }
    Plan::new(workflow, Checks::default(), Work::Begin(Task::VdiffStop { uuids }, Step::StopVdiff))
}

pub(super) fn after_begin(
    uuid: &str,
    shards: &BTreeSet<String>,
    runs: &[Vdiff],
    calls: &Calls,
) -> Next {
    let shards = shards.iter().map(String::as_str).collect();
    match runs.iter().any(|run| run.uuid == uuid && run.covers(&shards)) {
        true => Next::Done(uuid.into()),
        false => undone(Step::BeginVdiff, "some shard lacks the VDiff", calls),
    }
}

pub(super) fn after_stop(uuids: &[String], runs: &[Vdiff], calls: &Calls) -> Next {
    const RETRIED: &str = "Vitess is going to retry the VDiff, and it can be stopped once it runs";
    match runs.iter().any(|run| is_retried(run) && uuids.contains(&run.uuid)) {
        true => undone(Step::StopVdiff, RETRIED, calls),
        false => Next::Done(uuids.join(", ")),
    }
}

/// What follows a step whose effect the shards lack.
fn undone(step: Step, symptom: &str, calls: &Calls) -> Next {
    if calls.has(step) {
        Next::Fail(calls.failure(step).unwrap_or(symptom).into())
    } else {
        Next::Begin
    }
}

pub(super) async fn runs(member: &WorkflowKey, cx: &OperationContext) -> Result<Vec<Vdiff>> {
    let look = cx.look().await?;
    let mut all = vdiffs::all(&look.reads(&[member.clone()].into()), &look.gatherer()).await?;
    Ok(all.remove(member).unwrap_or_default())
}

/// A stop waits for this call, so it is given up well before the stop would be.
pub(super) async fn begin(
    member: &WorkflowKey,
    uuid: &str,
    cx: &OperationContext,
) -> Result<(), String> {
    let limit = cx.backends.shards.limits().turn_timeout / 2;
    let answer = timeout(limit, cx.vtctld.begin_vdiff(member, uuid)).await;
    answer.map_err(|_| format!("no answer in {}", humantime::format_duration(limit)))?
}

pub(super) async fn stop(
    member: &WorkflowKey,
    uuids: &[String],
    cx: &OperationContext,
) -> Result<(), String> {
    // A VDiff that is stopped before it has listed its tables counts as failed, and Vitess retries it.
    let listed = async {
        while runs(member, cx).await.is_ok_and(|runs| runs.iter().any(Vdiff::is_beginning)) {
            sleep(LISTING_TIME / 20).await;
        }
    };
    let _ = timeout(LISTING_TIME, listed).await;
    for uuid in uuids {
        cx.vtctld.stop_vdiff(member, uuid).await?;
    }
    // Only deleting it ends the retries of a run that can never begin. It has no results.
    for run in runs(member, cx).await.map_err(|error| error.to_string())? {
        if run.is_futile() && uuids.contains(&run.uuid) {
            cx.vtctld.delete_vdiff(member, &run.uuid).await?;
        }
    }
    Ok(())
}

fn is_retried(run: &Vdiff) -> bool {
    run.is_under_way() || run.is_futile()
}

/// A random UUID, of version 4.
fn new_uuid() -> String {
    let bits = rand::random::<u128>() & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
