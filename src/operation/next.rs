//! What passes between the driver and a kind's decision: the calls so far, and what comes next.

use std::time::Duration;

use super::saved::{Step, Task};

/// What a kind decides for a member that has begun, from a new look.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Next {
    Do(Step),
    /// Nothing of it has happened, so it is checked and begun anew.
    Begin,
    /// The task is to be this from now on.
    Revise(Task),
    /// What it has set going is under way, as this says. The kind itself gives that up in time.
    Watch(String),
    /// Something is in its way, with the reason.
    Wait(String),
    Done(String),
    Fail(String),
}

/// The calls that this driver has made for a member.
#[derive(Default)]
pub(super) struct Calls {
    pub made: Vec<Call>,
    /// See [`Member::cause`](super::saved::Member::cause). It may be an earlier driver's.
    pub first_cause: Option<String>,
    /// For how long this driver has been at work on it.
    pub elapsed: Duration,
    /// Whether an operator has asked for this attempt, by RETRY CHANGE or by repeating the statement.
    pub is_retry: bool,
}

pub(super) struct Call {
    pub step: Step,
    pub answer: Result<(), String>,
    pub took: Duration,
}

impl Calls {
    pub fn of(&self, step: Step) -> Option<&Call> {
        self.made.iter().find(|call| call.step == step)
    }

    pub fn has(&self, step: Step) -> bool {
        self.of(step).is_some()
    }

    pub fn has_succeeded(&self, step: Step) -> bool {
        self.of(step).is_some_and(|call| call.answer.is_ok())
    }

    /// Why a step failed, if it was made and did.
    pub fn failure(&self, step: Step) -> Option<&str> {
        self.of(step)?.answer.as_ref().err().map(String::as_str)
    }

    /// A step that is safe to repeat, unless that has not helped. Then `wrong` waits for a later attempt.
    pub fn repeatedly(&self, step: Step, wrong: &str) -> Next {
        const MOST_CALLS: usize = 8;
        const MOST_FAILURES: usize = 2;
        let made = self.made.iter().filter(|call| call.step == step);
        let failures = Vec::from_iter(made.clone().filter_map(|call| call.answer.as_ref().err()));
        match failures.last() {
            Some(cause) if failures.len() >= MOST_FAILURES => {
                Next::Wait(format!("{wrong}: {cause}"))
            }
            _ if made.count() >= MOST_CALLS => Next::Wait(wrong.into()),
            _ => Next::Do(step),
        }
    }

    /// A step, unless it has been made. Then only a later attempt can mend what is `wrong`.
    pub fn once(&self, step: Step, wrong: &str) -> Next {
        match self.failure(step) {
            Some(cause) => Next::Wait(format!("{wrong}: {cause}")),
            None if self.has(step) => Next::Wait(wrong.into()),
            None => Next::Do(step),
        }
    }
}
