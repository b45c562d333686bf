//! What each member of an action needs, or why the action is refused whole. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use bytes::Bytes;

use crate::cluster::{StreamKey, WorkflowKey};
use crate::error::{Result, bail, excerpt};
use crate::fleet::vdiffs::Runs;
use crate::statement::Action;
use crate::stream::Column;
use crate::workflow::checks::{Check, health, locks, state, throttled};
use crate::workflow::throttler::{self, ThrottleRule, Throttler};
use crate::workflow::traffic::CellServing;
use crate::workflow::vdiff::Vdiff;
use crate::workflow::{Assessment, Facts, Phase, Workflow};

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
    /// With what holds the workflow back all the same, if anything.
    Unthrottle(String),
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
    pub fn confirm_vdiff(&mut self, runs: Result<&Runs, &str>) {
        let Step::Call(call, Some(outcome)) = &mut self.step else { return };
        let mut runs = match runs {
            Ok(runs) => runs.get(&self.workflow).into_iter().flatten(),
            Err(cause) => return unconfirmed(outcome, cause),
        };
        let shards: BTreeSet<_> = self.streams.iter().map(|(key, _)| &*key.shard).collect();
        let (is_done, otherwise) = match call {
            Call::BeginVdiff(uuid) => (
                runs.any(|run| run.uuid == *uuid && run.covers(&shards)),
                "some shard lacks the VDiff",
            ),
            Call::StopVdiffs(uuids) => (
                !runs.any(|run| is_retried(run) && uuids.contains(&run.uuid)),
                "Vitess is going to retry the VDiff, and it can be stopped once it runs",
            ),
            Call::Throttle(_) | Call::Unthrottle(_) => return,
        };
        *outcome = if is_done { Ok(()) } else { outcome.clone().and(Err(otherwise.into())) };
    }

    /// The same for a rule, by the cells' copies, which are what the tablets obey.
    pub fn confirm_rule(&mut self, cells: Result<&[CellServing], &str>) {
        let Step::Call(call, Some(outcome)) = &mut self.step else { return };
        let wanted = if let Call::Throttle(rule) = call { Some(rule.ratio) } else { None };
        let differs = |it: &&CellServing| {
            own_rule(&it.throttler, &self.workflow.name).map(|it| it.ratio) != wanted
        };
        match cells.map(|cells| cells.iter().find(differs)) {
            Ok(None) => {}
            Ok(Some(it)) => {
                *outcome = outcome.clone().and(Err(format!("cell {} is not up to date", it.cell)))
            }
            Err(cause) => unconfirmed(outcome, cause),
        }
    }
}

fn unconfirmed(outcome: &mut Result<(), String>, cause: &str) {
    *outcome = outcome.clone().and(Err(format!("its outcome could not be checked: {cause}")));
}

/// The checks that each member has to pass.
pub(super) fn checks(action: Action) -> &'static [Check] {
    match action {
        Action::Throttle { .. } => const { &[locks::NOT_AWAITED] },
        // A VDiff waits for the streams to reach a position, and meanwhile they cannot be stopped.
        Action::Vdiff => {
            const { &[state::STATE, health::ERROR, throttled::HELD_BACK, locks::UNLOCKED] }
        }
        Action::Unthrottle | Action::VdiffStop => &[],
    }
}

fn named(workflow: &Workflow) -> String {
    format!("Workflow {}.{}", workflow.key.keyspace, excerpt(&workflow.key.name))
}

fn require_fit(workflow: &Workflow, assessment: &Assessment, action: Action) -> Result<()> {
    let (name, blockers) = (named(workflow), assessment.blockers().join("; "));
    match (workflow.phase(), action.name()) {
        _ if blockers.is_empty() => Ok(()),
        (_, action) if !assessment.has_failure() => {
            bail!(Unreachable, "{name} cannot be checked for {action}: {blockers}.")
        }
        (Phase::Error, action) => {
            bail!(Protected, "{name} is failing, and not fit for {action}: {blockers}.")
        }
        (phase, action) => {
            bail!(Protected, "{name} is {}, and not fit for {action}: {blockers}.", phase.name())
        }
    }
}

/// The rule that holds a workflow back by its own name.
fn own_rule(throttler: &Throttler, workflow: &str) -> Option<ThrottleRule> {
    throttler.rule(workflow, SystemTime::now()).map(|(_, rule)| rule).filter(|rule| !rule.exempt)
}

/// `records` has each keyspace's throttler, as its own record has it.
pub(super) fn throttles(
    action: Action,
    workflows: &[Workflow],
    assessments: &[Assessment],
    facts: &Facts,
    records: &BTreeMap<String, Throttler>,
) -> Result<Vec<Member>> {
    let member = |(workflow, assessment): (&Workflow, _)| {
        let WorkflowKey { keyspace, name } = &workflow.key;
        if !Throttler::can_single_out(name) {
            bail!(
                InvalidValue,
                "{} has a name that the throttler would take for another app, so a rule for it would \
                 hit more than this workflow. STOP it instead.",
                named(workflow)
            );
        }
        let Ok(cells) = facts.serving.get(keyspace) else {
            bail!(Unreachable, "The cells' throttler rules for {keyspace} are unknown.");
        };
        let copies: Vec<_> = cells.iter().map(|cell| &cell.throttler).collect();
        let step = if let Action::Throttle { ratio, expire } = action {
            let rule = ThrottleRule { ratio, expires: facts.now + expire, exempt: false };
            check_effect(workflow, rule, &copies, facts.now)?;
            require_fit(workflow, assessment, action)?;
            Step::Call(Call::Throttle(rule), None)
        } else {
            let remark = wider_rule(workflow, &copies, facts.now);
            match copies
                .into_iter()
                .chain(records.get(keyspace))
                .any(|it| own_rule(it, name).is_some())
            {
                true => Step::Call(Call::Unthrottle(remark.unwrap_or_default()), None),
                false => Step::Nothing(remark.unwrap_or("it has no rule".into())),
            }
        };
        Ok(Member::new(workflow, step))
    };
    workflows.iter().zip(assessments).map(member).collect()
}

/// A throttler as it would be with another rule for a workflow, or none.
fn with_rule(throttler: &Throttler, workflow: &Workflow, rule: Option<ThrottleRule>) -> Throttler {
    let mut after = throttler.clone();
    after.rules.remove(&workflow.key.name);
    after.rules.extend(rule.map(|rule| (workflow.key.name.clone(), rule)));
    after
}

/// Refuses a rule that would do nothing, or the opposite of what is asked.
fn check_effect(
    workflow: &Workflow,
    rule: ThrottleRule,
    cells: &[&Throttler],
    now: SystemTime,
) -> Result<()> {
    let (keyspace, names) = (&workflow.key.keyspace, throttler::names(workflow));
    if cells.is_empty() || cells.iter().any(|it| !it.enabled) {
        bail!(
            NotSupported,
            "The throttler of keyspace {keyspace} is off, so a rule would do nothing. vtctldclient \
             UpdateThrottlerConfig --enable {keyspace} turns it on, and with it throttling by \
             replica lag for every app."
        );
    }
    for before in cells {
        let after = with_rule(before, workflow, Some(rule));
        let Some((app, new)) = after.deciding(&names, now) else { continue };
        if new.exempt {
            bail!(
                Protected,
                "{} would not be held back: the throttler exempts '{app}'. vtctldclient \
                 UpdateThrottlerConfig --unthrottle-app {app} {keyspace} ends that; or STOP it.",
                named(workflow)
            );
        }
        if let Some((app, old)) = before.deciding(&names, now)
            && app != workflow.key.name
            && !old.exempt
            && old.ratio > new.ratio
        {
            bail!(
                Protected,
                "{} is held back by the rule on '{app}', with ratio {}. A rule of its own would take \
                 that one's place, and let it run faster.",
                named(workflow),
                old.ratio
            );
        }
    }
    Ok(())
}

/// What would hold a workflow back without a rule of its own.
fn wider_rule(workflow: &Workflow, cells: &[&Throttler], now: SystemTime) -> Option<String> {
    cells.iter().find_map(|throttler| {
        let after = with_rule(throttler, workflow, None);
        let (app, rule) = after.deciding(&throttler::names(workflow), now)?;
        (!rule.exempt && rule.ratio > 0.0)
            .then(|| format!("the rule on '{app}' still holds it back, with ratio {}", rule.ratio))
    })
}

fn is_retried(run: &Vdiff) -> bool {
    run.is_under_way() || run.is_futile()
}

pub(super) fn vdiffs(
    action: Action,
    workflows: &[Workflow],
    assessments: &[Assessment],
    runs: &Runs,
) -> Result<Vec<Member>> {
    let member = |(workflow, assessment): (&Workflow, _)| {
        if !workflow.is_whole {
            bail!(
                Unreachable,
                "{} needs every shard of keyspace {}: vtctld asks them all.",
                action.name(),
                workflow.key.keyspace
            );
        }
        let mut runs = runs.get(&workflow.key).into_iter().flatten();
        let step = if action == Action::Vdiff {
            begin_vdiff(workflow, assessment, runs.rfind(|run| run.is_under_way()))?
        } else {
            match Vec::from_iter(runs.filter(|run| is_retried(run)).map(|run| run.uuid.clone())) {
                none if none.is_empty() => Step::Nothing("no VDiff is under way".into()),
                uuids => Step::Call(Call::StopVdiffs(uuids), None),
            }
        };
        Ok(Member::new(workflow, step))
    };
    workflows.iter().zip(assessments).map(member).collect()
}

fn begin_vdiff(
    workflow: &Workflow,
    assessment: &Assessment,
    under_way: Option<&Vdiff>,
) -> Result<Step> {
    Ok(match under_way {
        Some(run) if run.covers(&workflow.shards()) => {
            Step::Nothing(format!("VDiff {} is under way", run.uuid))
        }
        // After a cutover a group has both a frozen workflow and its reverse, which is the one to compare.
        _ if workflow.is_frozen() => Step::Nothing("it is frozen".into()),
        // An earlier attempt has reached only some shards.
        Some(run) => Step::Call(Call::BeginVdiff(run.uuid.clone()), None),
        None => {
            require_fit(workflow, assessment, Action::Vdiff)?;
            Step::Call(Call::BeginVdiff(new_uuid()), None)
        }
    })
}

/// A random UUID, of version 4.
fn new_uuid() -> String {
    let bits = rand::random::<u128>() & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62;
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
