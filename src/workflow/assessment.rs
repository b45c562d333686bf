//! The one judgement of a workflow. `ready`, `blockers`, `vrproxy.problems`, STATUS, WAIT, the metrics
//! and the refusals of THROTTLE and VDIFF each print an [`Assessment`].

use std::collections::BTreeSet;

use super::checks::{CHECKS, Check, Consequence, Failure, state};
use super::facts::Gap;
use super::{Facts, Need, Workflow};

/// The most characters of one blocker. A stream's own error may be much longer.
const LONGEST_BLOCKER: usize = 400;

/// The question that an assessment answers.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// Would a plain SwitchTraffic succeed now, and do no harm?
    Cutover,
    /// Does anything need a person?
    Watch,
    /// Do these checks pass?
    Only(&'static [Check]),
}

impl Purpose {
    fn checks(self, workflow: &Workflow) -> impl Iterator<Item = &'static Check> {
        let checks: &[Check] = match self {
            Self::Cutover if !workflow.switches_traffic() => &[],
            Self::Cutover if workflow.is_frozen() => const { &[state::STATE] },
            Self::Cutover | Self::Watch => CHECKS,
            Self::Only(checks) => checks,
        };
        checks.iter().filter(move |check| {
            let is_asked = match self {
                Self::Cutover => check.role != Consequence::Problem,
                Self::Watch => check.role.is_problem(),
                Self::Only(_) => true,
            };
            is_asked && (check.applies)(workflow)
        })
    }

    /// The names of the checks that it makes of a workflow. Some come twice.
    pub fn names(self, workflow: &Workflow) -> impl Iterator<Item = &'static str> {
        self.checks(workflow).map(|check| check.name)
    }

    /// The facts that it takes to assess a workflow.
    pub fn needs(self, workflow: &Workflow) -> impl Iterator<Item = Need> {
        self.checks(workflow).flat_map(|check| check.needs).copied()
    }
}

/// The checks of one workflow that have not passed.
#[derive(Default)]
pub(crate) struct Assessment {
    failed: Vec<(&'static Check, Failure)>,
    unchecked: Vec<(&'static Check, Gap)>,
}

/// A row of `vrproxy.problems`.
#[derive(Debug)]
pub(crate) struct Problem {
    pub kind: &'static str,
    /// How many streams have it.
    pub streams: usize,
    /// Of the first of them, with the way out.
    pub detail: String,
}

impl Problem {
    /// The kind for what could not be checked.
    pub const UNCHECKED: &str = "unchecked";

    pub fn kinds() -> BTreeSet<&'static str> {
        let checks = CHECKS.iter().filter(|check| check.role.is_problem());
        checks.map(|check| check.name).chain([Self::UNCHECKED]).collect()
    }

    pub(super) fn of(kind: &'static str, failure: &Failure, streams: usize) -> Self {
        let mut detail = format!("{}. {}", failure.what.trim_end_matches('.'), failure.advice);
        detail.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        Self { kind, streams: failure.streams.unwrap_or(streams), detail: detail.trim_end().into() }
    }

    pub fn unchecked(streams: usize, detail: String) -> Self {
        Self { kind: Self::UNCHECKED, streams, detail }
    }
}

impl Assessment {
    pub fn of(workflow: &Workflow, facts: &Facts, purpose: Purpose) -> Self {
        let mut assessment = Self::default();
        for check in purpose.checks(workflow) {
            match (check.judge)(workflow, facts) {
                Ok(None) => {}
                Ok(Some(failure)) => assessment.failed.push((check, failure)),
                Err(gap) => assessment.unchecked.push((check, gap)),
            }
        }
        assessment
    }

    /// Each check that has failed, with what is wrong.
    pub fn failures(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let failed = self.failed.iter().filter(|(check, _)| check.role != Consequence::Warning);
        failed.map(|(check, failure)| (check.name, &*failure.what))
    }

    /// Whether a failure may be due to facts that are old, or were read at different moments.
    pub fn deserves_second_look(&self) -> bool {
        let is_fleeting = |need: &Need| {
            matches!(need, Need::Schemas | Need::Records | Need::Partner | Need::Privileges)
        };
        self.failed.iter().any(|(check, _)| check.needs.iter().any(is_fleeting))
    }

    /// Each check that has failed or is unknown, with why. With none, the answer is yes.
    pub fn blockers(&self) -> Vec<String> {
        let failed = self.failures().map(|(name, what)| format!("{name}: {what}"));
        let unknown = self.unknown().map(|(name, cause)| format!("{name}: unchecked, {cause}"));
        // A list of blockers has semicolons between them.
        let item = |text: String| text.replace(';', ",").chars().take(LONGEST_BLOCKER).collect();
        let mut blockers: Vec<_> = failed.chain(unknown).map(item).collect();
        blockers.dedup();
        blockers
    }

    /// The problems of a workflow that has this many streams.
    pub fn problems(&self, streams: usize) -> Vec<Problem> {
        let failed = self.failed.iter().map(|(check, it)| Problem::of(check.name, it, streams));
        let names: BTreeSet<_> = self.unknown().map(|(name, _)| name).collect();
        let unchecked = self.unknown().next().map(|(_, cause)| {
            let names = Vec::from_iter(names).join(", ");
            Problem::unchecked(
                streams,
                format!("These checks could not be made: {names}. The first cause: {cause}."),
            )
        });
        failed.chain(unchecked).collect()
    }

    /// What a user should know, though it is in nobody's way.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        let warned = self.failed.iter().filter(|(check, _)| check.role == Consequence::Warning);
        warned.map(|(_, failure)| &*failure.what)
    }

    /// The checks for which the configuration has no source of facts.
    pub fn unconfigured(&self) -> impl Iterator<Item = &'static str> {
        let skipped = self.unchecked.iter().filter(|(_, gap)| *gap == Gap::Unconfigured);
        skipped.map(|(check, _)| check.name)
    }

    /// Each check that could not be made, with the cause.
    pub fn unknown(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.unchecked.iter().filter_map(|(check, gap)| match gap {
            Gap::Unknown(cause) => Some((check.name, &**cause)),
            Gap::Unconfigured => None,
        })
    }
}
