//! What each member of an action needs, or why the action is refused whole. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use bytes::Bytes;

use crate::cluster::{StreamKey, WorkflowKey};
use crate::error::{Result, bail, excerpt};
use crate::statement::Verb;
use crate::stream::{Column, Protection};
use crate::workflow::vdiff::Vdiff;
use crate::workflow::{Phase, ThrottleRule, Throttler, Workflow};

type Runs = BTreeMap<WorkflowKey, Vec<Vdiff>>;

/// One workflow of an action.
pub(super) struct Member {
    pub workflow: WorkflowKey,
    /// Its streams, with their stored name, for the history.
    pub streams: Vec<(StreamKey, Option<Bytes>)>,
    pub step: Step,
}

pub(super) enum Step {
    /// It needs no call, for this reason.
    Nothing(String),
    /// With its outcome, once it has been made.
    Call(Call, Option<Result<(), String>>),
}

pub(super) enum Call {
    Throttle(ThrottleRule),
    Unthrottle,
    /// With the run's uuid.
    BeginVdiff(String),
    StopVdiffs(Vec<String>),
}

impl Member {
    fn new(workflow: &Workflow, step: Step) -> Self {
        let streams =
            workflow.streams.iter().map(|it| (it.key(), it.get(Column::Workflow))).collect();
        Self { workflow: workflow.key.clone(), streams, step }
    }

    pub fn call(&self) -> Option<&Call> {
        if let Step::Call(call, _) = &self.step { Some(call) } else { None }
    }

    /// Judges a call about a VDiff by what the shards have now. vtctld's answer tells too little: it
    /// fails where a shard had the run already, and succeeds in stopping one that goes on.
    pub fn confirm(&mut self, runs: &Runs) {
        let Step::Call(call, Some(outcome)) = &mut self.step else { return };
        let mut runs = runs.get(&self.workflow).into_iter().flatten();
        let shards: BTreeSet<_> = self.streams.iter().map(|(key, _)| &*key.shard).collect();
        let (is_done, otherwise) = match call {
            Call::BeginVdiff(uuid) => (
                runs.any(|run| run.uuid == *uuid && run.covers(&shards)),
                "some shard lacks the VDiff",
            ),
            Call::StopVdiffs(uuids) => (
                !runs.any(|run| run.is_under_way && uuids.contains(&run.uuid)),
                "Vitess is going to retry the VDiff, and it can be stopped once it runs",
            ),
            Call::Throttle(_) | Call::Unthrottle => return,
        };
        *outcome = if is_done { Ok(()) } else { outcome.clone().and(Err(otherwise.into())) };
    }
}

fn named(workflow: &Workflow) -> String {
    format!("Workflow {}.{}", workflow.key.keyspace, excerpt(&workflow.key.name))
}

/// Refuses a workflow that is held in any of these ways.
fn check_holds(workflow: &Workflow, forbids: impl Fn(Protection) -> bool) -> Result<()> {
    let holds = workflow.streams.iter().flat_map(|stream| stream.holds());
    match holds.filter(|hold| forbids(hold.protection)).min() {
        Some(hold) => bail!(Protected, "{} is protected {hold}.", named(workflow)),
        None => Ok(()),
    }
}

pub(super) fn throttles(
    verb: Verb,
    workflows: &[Workflow],
    throttlers: &BTreeMap<String, Throttler>,
) -> Result<Vec<Member>> {
    let now = SystemTime::now();
    let step = |workflow: &Workflow| {
        let WorkflowKey { keyspace, name } = &workflow.key;
        if !Throttler::can_single_out(name) {
            bail!(
                InvalidValue,
                "{} has a name that the throttler would take for another app, so a rule for it would \
                 hit more than this workflow. STOP it instead.",
                named(workflow)
            );
        }
        let throttler = throttlers.get(keyspace);
        let Verb::Throttle { ratio, expire } = verb else {
            let has_rule =
                throttler.and_then(|it| it.rules.get(name)).is_some_and(|rule| rule.expires > now);
            return Ok(if has_rule {
                Step::Call(Call::Unthrottle, None)
            } else {
                Step::Nothing("it has no rule".into())
            });
        };
        if !throttler.is_some_and(|it| it.enabled) {
            bail!(
                NotSupported,
                "The throttler of keyspace {keyspace} is off, so a rule would do nothing. vtctldclient \
                 UpdateThrottlerConfig --enable {keyspace} turns it on, and with it throttling by \
                 replica lag for every app."
            );
        }
        // Vitess is waiting for the streams to catch up.
        check_holds(workflow, |it| {
            matches!(it, Protection::Cutover | Protection::VdiffSnapshot | Protection::StopPosition)
        })?;
        Ok(Step::Call(Call::Throttle(ThrottleRule { ratio, expires: now + expire }), None))
    };
    workflows.iter().map(|workflow| Ok(Member::new(workflow, step(workflow)?))).collect()
}

pub(super) fn vdiffs(verb: Verb, workflows: &[Workflow], runs: &Runs) -> Result<Vec<Member>> {
    let step = |workflow: &Workflow| {
        let mut under_way =
            runs.get(&workflow.key).into_iter().flatten().filter(|run| run.is_under_way);
        if verb == Verb::Vdiff {
            return begin_vdiff(workflow, under_way.next_back());
        }
        let uuids: Vec<_> = under_way.map(|run| run.uuid.clone()).collect();
        Ok(if uuids.is_empty() {
            Step::Nothing("no VDiff is under way".into())
        } else {
            Step::Call(Call::StopVdiffs(uuids), None)
        })
    };
    workflows.iter().map(|workflow| Ok(Member::new(workflow, step(workflow)?))).collect()
}

fn begin_vdiff(workflow: &Workflow, under_way: Option<&Vdiff>) -> Result<Step> {
    match (under_way, workflow.phase()) {
        (Some(run), _) if run.covers(&workflow.shards()) => {
            return Ok(Step::Nothing(format!("VDiff {} is under way", run.uuid)));
        }
        // After a cutover a group has both a frozen workflow and its reverse, which is the one to compare.
        (_, Phase::Frozen) => return Ok(Step::Nothing("it is frozen".into())),
        // An earlier attempt has reached only some shards.
        (Some(run), _) => return Ok(Step::Call(Call::BeginVdiff(run.uuid.clone()), None)),
        (None, _) => {}
    }
    check_holds(workflow, |_| true)?;
    let phase = match workflow.phase() {
        Phase::Replicating if workflow.any(|stream| !stream.is_live()) => "partly stopped",
        Phase::Replicating => return Ok(Step::Call(Call::BeginVdiff(new_uuid()), None)),
        Phase::Error => "failing",
        phase => phase.name(),
    };
    bail!(
        Protected,
        "{} is {phase}, and a VDiff needs every stream to have copied and to be running.",
        named(workflow)
    )
}

/// A random UUID, of version 4.
fn new_uuid() -> String {
    let bits = rand::random::<u128>() & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
