//! Every check of a workflow, in a file for each family. To add one, write its [`Check`], and put it
//! in [`CHECKS`].

pub(crate) mod foreign_keys;
pub(crate) mod health;
pub(crate) mod history;
pub(crate) mod incomplete;
pub(crate) mod locks;
mod schema;
pub(crate) mod sequences;
pub(crate) mod state;
pub(crate) mod tablets;
pub(crate) mod throttled;
pub(crate) mod verdict;
mod writes_refused;

use std::collections::BTreeSet;

use super::facts::Fact;
use super::{Facts, Need, Workflow};
use crate::stream::Stream;

/// In the order of their blockers and problems. Two may share a name, where a cutover asks more than
/// a person needs to hear of.
pub(super) const CHECKS: &[Check] = &[
    state::STATE,
    writes_refused::WRITES_REFUSED,
    health::ERROR,
    health::HALTED_AT_DDL,
    health::HALTED,
    health::NEVER_STARTED,
    health::LAGGING,
    health::CAUGHT_UP,
    throttled::STANDING_STILL,
    throttled::HELD_BACK,
    incomplete::INCOMPLETE,
    incomplete::SWITCHABLE_SHARDS,
    schema::SCHEMA,
    schema::NARROWER_WAY_BACK,
    foreign_keys::FOREIGN_KEY,
    sequences::BEFORE_SWITCH,
    sequences::AFTER_SWITCH,
    tablets::TABLETS,
    tablets::WAY_BACK,
    schema::COLUMNS_FOR_WAY_BACK,
    state::SPLIT,
    history::RESTARTED,
    history::PENDING,
    history::OVERDUE,
    locks::UNLOCKED,
    locks::STALE_LOCK,
    verdict::CLEAN,
    verdict::MISMATCH,
];

/// The names of the checks that need any of these facts.
pub(crate) fn needing(facts: &[Need]) -> Vec<&'static str> {
    let checks = CHECKS.iter().filter(|check| check.needs.iter().any(|it| facts.contains(it)));
    Vec::from_iter(BTreeSet::from_iter(checks.map(|check| check.name)))
}

pub(crate) struct Check {
    /// What `blockers` calls it, and its `kind` in `vrproxy.problems`.
    pub name: &'static str,
    pub role: Consequence,
    pub applies: fn(&Workflow) -> bool,
    pub needs: &'static [Need],
    pub judge: fn(&Workflow, &Facts) -> Finding,
}

/// What follows from a check's failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consequence {
    /// The workflow is not `ready`.
    Blocker,
    /// It has a row in `vrproxy.problems`.
    Problem,
    Both,
    /// A query of `ready` has a warning.
    Warning,
}

impl Consequence {
    pub fn is_problem(self) -> bool {
        matches!(self, Self::Problem | Self::Both)
    }
}

/// `None` is a pass. With `?` on each fact that it reads, a check cannot pass on one that is unknown.
pub(crate) type Finding = Fact<Option<Failure>>;

pub(crate) struct Failure {
    /// What is wrong, as a clause.
    pub what: String,
    /// The way out, in sentences.
    pub advice: String,
    /// How many streams have it. `None` is the whole workflow.
    pub streams: Option<usize>,
}

fn fail(what: impl Into<String>, advice: impl Into<String>) -> Finding {
    Ok(Some(Failure { what: what.into(), advice: advice.into(), streams: None }))
}

const PASS: Finding = Ok(None);

fn always(_: &Workflow) -> bool {
    true
}

/// The first failure among the parts of a check. With none, a part that is unknown decides.
fn worst(findings: impl IntoIterator<Item = Finding>) -> Finding {
    let mut gap = None;
    for finding in findings {
        match finding {
            Ok(None) => {}
            Err(other) => gap = gap.max(Some(other)),
            failure => return failure,
        }
    }
    gap.map_or(PASS, Err)
}

/// Judges each stream. A failure's `what` goes on from the stream's name.
fn each_stream(workflow: &Workflow, judge: impl Fn(&Stream) -> Finding) -> Finding {
    worst(workflow.streams.iter().enumerate().map(|(at, stream)| {
        let Some(Failure { what, advice, .. }) = judge(stream)? else { return PASS };
        let others = workflow.streams[at + 1..].iter().filter(|it| has_failed(&judge(it)));
        let what = format!("stream {} {what}", stream.key());
        Ok(Some(Failure { what, advice, streams: Some(1 + others.count()) }))
    }))
}

fn has_failed(finding: &Finding) -> bool {
    matches!(finding, Ok(Some(_)))
}
