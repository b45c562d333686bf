//! Finds the workflows' problems, for `vrproxy.problems` and for the monitor.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::summaries::count;
use super::{throttlers, vdiffs};
use crate::cluster::{Rpc, WorkflowKey};
use crate::error::Result;
use crate::fleet::Access;
use crate::gather::Gatherer;
use crate::journal::Journal;
use crate::lock;
use crate::row::Grid;
use crate::vitess::VitessLock;
use crate::workflow::Workflow;
use crate::workflow::problems::{self, Circumstances, Kind, Problem, Source};

/// Every change is pending for a moment, on its way to the shards.
const PENDING_FOR: Duration = Duration::from_secs(5);
/// A cutover takes seconds, and Vitess gives up on one within a few minutes.
const LOCKED_FOR: Duration = Duration::from_mins(10);

/// The problems of these workflows, and the stale locks of any in these keyspaces.
pub(crate) async fn find(
    workflows: &[Workflow<'_>],
    keyspaces: &BTreeSet<String>,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<BTreeMap<WorkflowKey, Vec<Problem>>> {
    let Gatherer { shards, topology, budget, .. } = *gatherer;
    let of_journal = async {
        match tokio::try_join!(journal.pending(), journal.stops()) {
            Ok(found) => Ok(found),
            Err(error) => gatherer
                .unknown("Pending changes and restarts", error.message())
                .map(|()| Default::default()),
        }
    };
    let locks = async {
        match shards.locks(topology, Access::Read, &[]).await {
            Ok(locks) => Ok(locks.unwrap_or_default()),
            Err(cause) => gatherer.unknown("Vitess's locks", &cause).map(|()| Default::default()),
        }
    };
    let (throttlers, vdiffs, (pending, stops), locks) = tokio::try_join!(
        throttlers(gatherer),
        vdiffs::last(workflows, gatherer),
        of_journal,
        locks
    )?;

    let source = |keyspace: &str, shard: &str| match topology.find(keyspace, shard) {
        Some(shard) if shard.rpc == Rpc::Down => Source::Down,
        None if topology.is_discovered() && topology.stale.is_none() => Source::Gone,
        _ => Source::Present,
    };
    let overdue =
        || pending.iter().filter(|it| it.time.elapsed().is_ok_and(|age| age > PENDING_FOR));
    let of_workflow = |workflow: &Workflow| {
        let key = &workflow.key;
        let around = Circumstances {
            source: &source,
            stopped_by: &|stream| stops.change_of(stream),
            throttle: throttlers.get(&key.keyspace).and_then(|it| it.rule_for(&key.name)),
            rate: lock(&shards.copies().rates).of(key, Instant::now()),
            pending_change: overdue().find(|it| it.workflows.contains(key)).map(|it| it.id),
            last_vdiff: vdiffs.get(key),
        };
        (key.clone(), problems::of(workflow, &around))
    };
    let mut found: BTreeMap<_, _> =
        budget.compute(|| Ok(workflows.iter().map(of_workflow).collect()))?;
    for lock in locks.iter().filter(|lock| keyspaces.contains(&lock.keyspace)) {
        if let Some((key, problem)) = stale(lock, workflows) {
            found.entry(key).or_default().push(problem);
        }
    }
    found.retain(|_, problems| !problems.is_empty());
    Ok(found)
}

/// A keyspace's lock lapses by itself within minutes, and a workflow's only after a day.
fn stale(lock: &VitessLock, workflows: &[Workflow]) -> Option<(WorkflowKey, Problem)> {
    let key = WorkflowKey { keyspace: lock.keyspace.clone(), name: lock.workflow.clone()? };
    lock.since()?.elapsed().ok().filter(|held| *held > LOCKED_FOR)?;
    let streams = workflows.iter().find(|it| it.key == key).map_or(0, |it| it.streams.len());
    let detail = format!(
        "{lock}. If that process has died, revoke its lease with etcdctl; until then, SET vrproxy_ignore_locks = 1."
    );
    Some((key, Problem { kind: Kind::StaleLock, streams, detail }))
}

pub(in crate::read) fn rows(
    workflows: &[Workflow],
    found: BTreeMap<WorkflowKey, Vec<Problem>>,
) -> Grid {
    let by_key: BTreeMap<_, _> =
        workflows.iter().map(|workflow| (&workflow.key, workflow)).collect();
    let rows = found.into_iter().flat_map(|(key, problems)| {
        let tags = by_key.get(&key).map(|workflow| workflow.tags()).unwrap_or_default();
        problems.into_iter().map(move |Problem { kind, streams, detail }| {
            let names = [&key.keyspace, &key.name, &tags].map(|text| text.as_str().into());
            names.into_iter().chain([kind.name().into(), count(streams), detail.into()]).collect()
        })
    });
    rows.collect()
}
