//! `ready`, `clean` and an empty `problems` can be trusted. Each test has something go wrong with a
//! migration that is ready, and expects the proxy to name it; and to say `ready` again once it is mended.

mod cutovers;
mod outages;
mod reshard;
mod tables;
mod throttling;
mod vdiffs;

use std::time::{Duration, Instant};

use crate::shop::mishaps::SCHEMA_AGE;
use crate::shop::{Migration, Mishap, Problem, Progress, within};

/// By when the proxy reports a problem, unless the manual gives a time of its own.
const SOON: Duration = SCHEMA_AGE;

impl Migration {
    /// Has a mishap strike, and asserts that `ready` is 0 in time, and that `check` says why.
    #[track_caller]
    fn assert_catches(&mut self, mishap: Mishap, check: &str) -> Progress {
        (mishap.strike)(self);
        self.assert_blocked(mishap.grace, check)
    }

    #[track_caller]
    fn assert_blocked(&self, grace: Duration, check: &str) -> Progress {
        let start = Instant::now();
        let look = || {
            let (is_due, progress) = (start.elapsed() >= grace, self.progress());
            assert!(!(is_due && progress.ready), "it is ready after {grace:?}: {progress:?}");
            progress
        };
        let is_blocked = |it: &Progress| !it.ready && it.fails(check);
        within(grace + SOON, &format!("`{check}` should block it"), look, is_blocked)
    }

    #[track_caller]
    fn assert_problem(&self, limit: Duration, kind: &str) -> Problem {
        let is_wanted = |problem: &Problem| problem.kind == kind;
        let what = format!("`{kind}` should be a problem");
        let problems = within(limit, &what, || self.problems(), |all| all.iter().any(is_wanted));
        problems.into_iter().find(is_wanted).unwrap()
    }

    /// Mends a mishap, and asserts that this is all that it takes.
    #[track_caller]
    fn assert_mends(&mut self, mishap: Mishap) {
        (mishap.mend)(self);
        self.assert_ready();
    }

    /// Asserts that Vitess agrees that the workflow is not ready.
    #[track_caller]
    fn assert_dry_run_fails(&self, words: &str) {
        let output = self.shop.attempt(&self.switch_command("--dry-run")).unwrap_err();
        assert!(output.contains(words), "{output}");
    }
}
