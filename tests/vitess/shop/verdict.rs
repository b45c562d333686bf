//! What the proxy says of a migration.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use super::Migration;
use crate::support::{Failure, PATIENCE};

/// Columns of the workflow's row in `vrproxy.progress`.
#[derive(Debug)]
pub struct Progress {
    pub ready: bool,
    pub blockers: String,
    pub vdiff: String,
    pub throttled: String,
}

impl Progress {
    /// Whether a check has failed. One that could not be made has not.
    pub fn fails(&self, check: &str) -> bool {
        let texts = self.blockers.split("; ").filter_map(|it| it.strip_prefix(check));
        texts.filter_map(|it| it.strip_prefix(": ")).any(|text| !text.starts_with("unchecked"))
    }
}

#[derive(Debug)]
pub struct Problem {
    pub kind: String,
    pub detail: String,
}

/// Looks until `holds`, and fails once a look that *began* after `limit` finds otherwise. So a busy
/// machine cannot fail a promise about what the proxy knows by when.
#[track_caller]
pub fn within<T: Debug>(
    limit: Duration,
    what: &str,
    mut look: impl FnMut() -> T,
    holds: impl Fn(&T) -> bool,
) -> T {
    let start = Instant::now();
    loop {
        let (is_last, seen) = (start.elapsed() >= limit, look());
        if holds(&seen) {
            return seen;
        }
        assert!(!is_last, "within {limit:?}, {what}; but the proxy says {seen:?}");
        std::thread::sleep(Duration::from_millis(300));
    }
}

impl Migration {
    #[track_caller]
    pub fn progress(&self) -> Progress {
        self.try_progress().unwrap()
    }

    #[track_caller]
    pub fn try_progress(&self) -> Result<Progress, Failure> {
        let answer = self.proxy.client().run(&format!(
            "select ready, blockers, vdiff, throttled from vrproxy.progress where workflow = '{}'",
            self.workflow()
        ))?;
        let [row] =
            <[_; 1]>::try_from(answer.rows()).expect("progress has one row for the workflow");
        let [ready, blockers, vdiff, throttled] = row.try_into().unwrap();
        Ok(Progress { ready: ready == "1", blockers, vdiff, throttled })
    }

    /// The problems of the workflow in both directions, and those of no workflow.
    #[track_caller]
    pub fn problems(&self) -> Vec<Problem> {
        let rows = self.proxy.client().rows(&format!(
            "select kind, detail from vrproxy.problems
             where workflow in ('{0}', '{0}_reverse') or workflow is null",
            self.name
        ));
        let problem = |row: Vec<String>| Problem { kind: row[0].clone(), detail: row[1].clone() };
        rows.into_iter().map(problem).collect()
    }

    /// Asserts that the workflow becomes ready, and has no problem.
    #[track_caller]
    pub fn assert_ready(&self) {
        let look = || (self.progress(), self.problems());
        within(PATIENCE, "it should be ready, with no problem", look, |(progress, problems)| {
            progress.ready && problems.is_empty()
        });
    }
}
