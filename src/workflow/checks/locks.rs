//! A workflow that Vitess is at work on, or that a dead process has left locked.

use std::time::Duration;

use super::{Check, Consequence, Finding, PASS, always, fail};
use crate::cluster::WorkflowKey;
use crate::stream::Protection;
use crate::workflow::facts::known;
use crate::workflow::{Facts, Need, Problem, VitessLock, Workflow};

/// A cutover takes seconds, and Vitess gives up on one within a few minutes.
const STALE_AFTER: Duration = Duration::from_mins(10);

pub(crate) const UNLOCKED: Check = Check {
    name: "lock",
    role: Consequence::Blocker,
    applies: always,
    needs: &[Need::Locks],
    judge: unlocked,
};

/// Fails while Vitess waits for the streams to catch up.
pub(crate) const NOT_AWAITED: Check = Check {
    judge: |workflow, facts| {
        use Protection::*;
        held(workflow, facts, |it| matches!(it, Cutover | VdiffSnapshot | StopPosition))
    },
    ..UNLOCKED
};

pub(super) const STALE_LOCK: Check = Check {
    name: "stale lock",
    role: Consequence::Problem,
    judge: |workflow, facts| {
        let own = known(&facts.locks)?.iter().find(|lock| lock.is_on(&workflow.key));
        own.map_or(PASS, |lock| stale(lock, facts))
    },
    ..UNLOCKED
};

fn held(workflow: &Workflow, facts: &Facts, forbids: impl Fn(Protection) -> bool) -> Finding {
    let holds = workflow.streams.iter().flat_map(|stream| stream.holds());
    match holds.filter(|hold| forbids(hold.protection)).min() {
        Some(hold) => fail(format!("it is protected {hold}"), ""),
        None => known(&facts.locks).and(PASS),
    }
}

/// A switch takes the workflow's lock and those of both keyspaces, whatever the session ignores.
fn unlocked(workflow: &Workflow, facts: &Facts) -> Finding {
    let keyspaces = workflow.keyspaces();
    let is_in_the_way = |lock: &&VitessLock| {
        lock.is_on(&workflow.key)
            || (lock.workflow.is_none() && keyspaces.contains(&*lock.keyspace))
    };
    match facts.locks.iter().flat_map(|all| all.iter()).find(is_in_the_way) {
        Some(lock) if facts.is_visible(&lock.keyspace) => fail(lock.to_string(), ""),
        Some(_) => fail("Vitess has locked its source's keyspace", ""),
        None => held(workflow, facts, |it| it != Protection::Vdiff),
    }
}

/// A keyspace's lock lapses by itself within minutes, and a workflow's only after a day.
fn stale(lock: &VitessLock, facts: &Facts) -> Finding {
    if !lock.is_older_than(STALE_AFTER, facts.now) {
        return PASS;
    }
    let advice = "Until then, SET vrproxy_ignore_locks = 1.";
    fail(
        lock.to_string(),
        format!("If that process has died, run: {}. {advice}", lock.revocation()),
    )
}

/// The stale locks of all workflows. A lock can outlive its workflow, which then has no assessment.
pub(crate) fn all_stale(facts: &Facts) -> impl Iterator<Item = (WorkflowKey, Problem)> {
    facts.locks.iter().flat_map(|all| all.iter()).filter_map(|lock| {
        let key = WorkflowKey { keyspace: lock.keyspace.clone(), name: lock.workflow.clone()? };
        Some((key, Problem::of(STALE_LOCK.name, &stale(lock, facts).ok()??, 0)))
    })
}
