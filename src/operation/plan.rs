//! What each member of an operation needs, and whether the operation may begin. No I/O.

use std::fmt::Display;

use bytes::Bytes;

use super::migration::Migration;
use super::saved::{Step, Task};
use crate::change::{Progress, StreamChange};
use crate::cluster::{StreamKey, WorkflowKey};
use crate::error::{Kind, Result, bail, excerpt, listing};
use crate::statement::{Action, Direction};
use crate::stream::Column;
use crate::workflow::checks::{health, history};
use crate::workflow::{Assessment, Phase, Purpose, Workflow};

/// One member, as it is now.
pub(super) struct Plan {
    pub workflow: WorkflowKey,
    /// Where its reverse workflow is or would be, in an operation for admins.
    pub source_keyspace: Option<String>,
    pub checks: Checks,
    pub work: Work,
    /// `None` if it has no streams yet.
    phase: Option<Phase>,
    /// With their stored name, for the history.
    streams: Vec<(StreamKey, Option<Bytes>)>,
}

pub(super) enum Work {
    /// It needs no call, for this reason.
    Nothing(String),
    /// It is left for another statement, for this reason.
    Later(String),
    /// With its first step.
    Begin(Task, Step),
    /// Its cutover has died. That is mended with no checks.
    WayOut(Task),
    /// The one task of a MERGE or a MOVE TABLES, under the name that the statement gives.
    Joint(Task),
    /// That task serves it.
    Served,
}

#[derive(Default)]
pub(super) struct Checks(pub Vec<CheckResult>);

pub(super) struct CheckResult {
    pub name: &'static str,
    pub verdict: CheckOutcome,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CheckOutcome {
    Passed,
    Failed,
    Unchecked,
    Waived,
}

impl Plan {
    pub fn new(workflow: &Workflow, checks: Checks, work: Work) -> Self {
        let streams = workflow.streams.iter().map(|it| (it.key(), it.get(Column::Workflow)));
        let (phase, streams) = (Some(workflow.phase()), streams.collect());
        Self { workflow: workflow.key.clone(), source_keyspace: None, checks, work, phase, streams }
    }

    pub fn joint(it: &Migration, checks: Checks, task: Task) -> Self {
        let (workflow, source_keyspace) =
            (it.key(Direction::Forward), Some(it.source_keyspace.clone()));
        let (work, streams) = (Work::Joint(task), Vec::new());
        Self { workflow, source_keyspace, checks, work, phase: None, streams }
    }

    pub fn nothing(workflow: &Workflow, reason: impl Into<String>) -> Self {
        Self::new(workflow, Checks::default(), Work::Nothing(reason.into()))
    }

    /// The operation as the history keeps it: the streams of the members that need a call, with no edit.
    pub fn streams(plans: &[Self]) -> Vec<StreamChange> {
        let called = plans.iter().filter(|plan| !matches!(plan.work, Work::Nothing(_)));
        let change = |(key, workflow)| StreamChange {
            key,
            workflow,
            edits: [].into(),
            reload: false,
            progress: Progress::Pending,
        };
        let mut streams = Vec::from_iter(called.flat_map(|it| it.streams.clone()).map(change));
        streams.sort_by(|a, b| a.key.cmp(&b.key));
        streams
    }

    /// Refuses a member for which a check has failed, or could not be made.
    pub fn require_fit(&self, action: &Action) -> Result<()> {
        let blockers = self.checks.blockers().map(|it| match it.verdict {
            CheckOutcome::Unchecked => format!("{}: unchecked, {}", it.name, it.detail),
            _ => format!("{}: {}", it.name, it.detail),
        });
        let (name, blockers) = (named(&self.workflow), Vec::from_iter(blockers).join("; "));
        if blockers.is_empty() {
            return Ok(());
        }
        let verb = action.name();
        if self.checks.blockers().all(|it| it.verdict == CheckOutcome::Unchecked) {
            bail!(Unreachable, "{name} cannot be checked for {verb}: {blockers}.");
        }
        let state = match self.phase {
            _ if action.is_cutover() => String::new(),
            None => bail!(Protected, "{verb} is refused: {blockers}."),
            Some(Phase::Error) => " failing, and".into(),
            Some(phase) => format!(" {}, and", phase.name()),
        };
        Err(Kind::Protected.error(format!("{name} is{state} not fit for {verb}: {blockers}.")))
    }
}

impl Checks {
    pub fn of(workflow: &Workflow, purpose: Purpose, assessment: &Assessment) -> Self {
        let mut checks = Self::default();
        for name in purpose.names(workflow) {
            checks.add(name, None);
        }
        for (name, what) in assessment.failures() {
            checks.add(name, Some(what.into()));
        }
        for (name, cause) in assessment.unknown() {
            checks.set(CheckResult {
                name,
                verdict: CheckOutcome::Unchecked,
                detail: cause.into(),
            });
        }
        checks
    }

    /// Adds a check, with what is wrong if it has failed.
    pub fn add(&mut self, name: &'static str, failure: Option<String>) {
        let verdict = if failure.is_some() { CheckOutcome::Failed } else { CheckOutcome::Passed };
        self.set(CheckResult { name, verdict, detail: failure.unwrap_or_default() });
    }

    /// Of two findings of one name, a pass gives way.
    pub fn set(&mut self, checked: CheckResult) {
        match self.0.iter_mut().find(|it| it.name == checked.name) {
            Some(earlier) if earlier.verdict == CheckOutcome::Passed => *earlier = checked,
            Some(_) if checked.verdict == CheckOutcome::Passed => {}
            Some(earlier) if earlier.detail == checked.detail => {}
            _ => self.0.push(checked),
        }
    }

    /// Adds a check that has failed for these things, if there are any. `what` is said of them.
    pub fn add_for<T: Display>(
        &mut self,
        name: &'static str,
        what: &str,
        failed: impl IntoIterator<Item = T>,
    ) {
        let failed = listing(failed.into_iter().map(|it| excerpt(&it.to_string())));
        self.add(name, (!failed.is_empty()).then(|| format!("{what}: {failed}")));
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|it| it.name != name);
    }

    pub fn waive(&mut self, names: &[String]) {
        let is_named = |it: &&mut CheckResult| names.iter().any(|name| name == it.name);
        let waived =
            self.0.iter_mut().filter(is_named).filter(|it| it.verdict != CheckOutcome::Passed);
        waived.for_each(|it| it.verdict = CheckOutcome::Waived);
    }

    pub fn blockers(&self) -> impl Iterator<Item = &CheckResult> {
        self.0
            .iter()
            .filter(|it| matches!(it.verdict, CheckOutcome::Failed | CheckOutcome::Unchecked))
    }

    pub fn are_met(&self) -> bool {
        self.blockers().next().is_none()
    }

    /// Whether all that is wrong may be over in a moment: a stream has only just been started, or a
    /// write is on its way to the shards.
    pub fn are_fleeting(&self) -> bool {
        self.blockers()
            .all(|it| it.name == history::PENDING.name || it.detail.ends_with(health::UNHEARD))
    }
}

pub(super) fn named(WorkflowKey { keyspace, name }: &WorkflowKey) -> String {
    format!("Workflow {keyspace}.{}", excerpt(name))
}

/// Refuses the operation whole, unless every member is fit for it.
pub(super) fn admit(mut plans: Vec<Plan>, action: &Action) -> Result<Vec<Plan>> {
    // No other member's blocker may keep an outage from ending.
    if plans.iter().any(|plan| matches!(plan.work, Work::WayOut(_))) {
        for plan in plans.iter_mut().filter(|plan| matches!(plan.work, Work::Begin(..))) {
            let reason = "another member's cutover had died; repeat the statement";
            (plan.work, plan.checks) = (Work::Later(reason.into()), Checks::default());
        }
    }
    plans.iter().try_for_each(|plan| plan.require_fit(action))?;
    let begun = plans.iter().filter(|plan| matches!(plan.work, Work::Begin(..)));
    let names = Vec::from_iter(begun.map(|plan| excerpt(&plan.workflow.name)));
    if let Action::Switch(switch) = action
        && switch.direction == Direction::Forward
        && !switch.one_by_one
        && names.len() > 1
    {
        bail!(
            Protected,
            "{} workflows would switch one after another ({}). Between them the application's tables \
             are split, and a stream that reads tables of two of them stops for good. Make one \
             workflow of them with MERGE INTO, or accept that with ONE BY ONE.",
            names.len(),
            listing(&names)
        );
    }
    Ok(plans)
}
