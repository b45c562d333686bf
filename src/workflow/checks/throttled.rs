//! A workflow that a throttler holds back fully. One that is only slowed still catches up.

use std::time::Duration;

use super::{Check, Consequence, Failure, Finding, PASS, each_stream, fail, health, worst};
use crate::error::excerpt;
use crate::stream::{Column, Stream, progress, shown};
use crate::workflow::throttler::{self, Brake};
use crate::workflow::{Facts, Need, Workflow};

/// A stream that is being throttled, and has applied nothing for this long, needs a person.
const STANDSTILL_SECONDS: i64 = 30;
/// The same for a copy, whose count moves every half a minute.
const COPY_STANDSTILL: Duration = Duration::from_secs(90);
/// After this long, a cutover would wait for it with writes refused.
const HALT_SECONDS: i64 = 5;

pub(super) const STANDING_STILL: Check = Check {
    name: "throttled",
    role: Consequence::Problem,
    applies: |workflow| workflow.any(Stream::is_live),
    needs: &[Need::Serving, Need::Silence],
    judge: |workflow, facts| {
        let last_step = facts.rates.get(&workflow.key).and_then(|rate| rate.since_step);
        throttled(workflow, facts, |stream| stands_still(stream, last_step))
    },
};

pub(crate) const HELD_BACK: Check = Check {
    role: Consequence::Blocker,
    judge: |workflow, facts| throttled(workflow, facts, is_held_back),
    ..STANDING_STILL
};

fn throttled(workflow: &Workflow, facts: &Facts, is_held: impl Fn(&Stream) -> bool) -> Finding {
    let by_rule = paused(workflow, facts).and_then(|pause| {
        let Some(Failure { what, advice, .. }) = pause else { return PASS };
        each_stream(workflow, |it| {
            if health::is_underway(it, facts) { fail(&what, &advice) } else { PASS }
        })
    });
    let by_rows = each_stream(workflow, |stream| {
        if !is_held(stream) || !health::is_underway(stream, facts) {
            return PASS;
        }
        let [part, reason] =
            [Column::ComponentThrottled, Column::ReasonThrottled].map(|it| shown(stream.bytes(it)));
        fail(
            format!("is held back by the throttler ({part}: {reason})"),
            "See vtctldclient GetThrottlerStatus.",
        )
    });
    worst([by_rule, by_rows])
}

/// Fails if a rule pauses the workflow. It then shows no lag, unless it has applied a transaction.
pub(super) fn paused(workflow: &Workflow, facts: &Facts) -> Finding {
    let brake = throttler::brake(workflow, facts)?.filter(|brake| brake.rule.ratio >= 1.0);
    let Some(Brake { keyspace, app, rule }) = brake else { return PASS };
    let until = humantime::format_rfc3339_seconds(rule.expires);
    let advice = match app == workflow.key.name {
        true => "UNTHROTTLE lifts it.".to_owned(),
        false => format!(
            "vtctldclient UpdateThrottlerConfig --unthrottle-app {app} {} lifts it.",
            facts.show(keyspace, keyspace)
        ),
    };
    fail(
        format!("is paused by a rule of the throttler on '{}' until {until}", excerpt(app)),
        advice,
    )
}

/// `last_step` is how long ago the count of its workflow's copy was seen to rise.
pub(super) fn stands_still(stream: &Stream, last_step: Option<Duration>) -> bool {
    progress::is_throttled(stream)
        && match stream.is_copying() {
            true => last_step.is_none_or(|since| since > COPY_STANDSTILL),
            false => progress::seconds_since_applied(stream) > STANDSTILL_SECONDS,
        }
}

fn is_held_back(stream: &Stream) -> bool {
    // A source that is throttled goes on sending heartbeats, which hide the lag.
    let is_by_source = stream.bytes(Column::ComponentThrottled) == b"vstreamer";
    progress::is_throttled(stream)
        && !stream.is_copying()
        && (is_by_source || progress::seconds_since_applied(stream) > HALT_SECONDS)
}
