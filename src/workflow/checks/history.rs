//! Where the shards are not as the proxy's journal says that they should be.

use std::time::Duration;

use super::{Check, Consequence, Finding, PASS, always, each_stream, fail};
use crate::workflow::facts::{PendingSince, known};
use crate::workflow::{Facts, Need, Workflow};

/// Every change is pending for a moment, on its way to the shards.
const OVERDUE_AFTER: Duration = Duration::from_secs(5);

pub(super) const RESTARTED: Check = Check {
    name: "restarted",
    role: Consequence::Problem,
    applies: always,
    needs: &[Need::Journal],
    judge: restarted,
};

pub(crate) const PENDING: Check = Check {
    name: "pending change",
    role: Consequence::Blocker,
    applies: always,
    needs: &[Need::Journal],
    judge: |workflow, facts| pending(workflow, facts, Duration::ZERO),
};

pub(super) const OVERDUE: Check = Check {
    role: Consequence::Problem,
    judge: |workflow, facts| pending(workflow, facts, OVERDUE_AFTER),
    ..PENDING
};

fn restarted(workflow: &Workflow, facts: &Facts) -> Finding {
    let history = known(&facts.journal)?;
    if history.stops.is_empty() || history.pending.contains_key(&workflow.key) {
        return PASS;
    }
    each_stream(workflow, |stream| match history.stops.get(&stream.key()) {
        Some(change) if stream.is_live() => fail(
            format!("was stopped by change {change}, and runs again"),
            "Stop it again, or START it to accept that.",
        ),
        _ => PASS,
    })
}

fn pending(workflow: &Workflow, facts: &Facts, least_age: Duration) -> Finding {
    match known(&facts.journal)?.pending.get(&workflow.key) {
        Some(PendingSince { change, since })
            if facts.now.duration_since(*since).unwrap_or_default() >= least_age =>
        {
            fail(
                format!("change {change} is not finished"),
                format!(
                    "See vrproxy.change_streams; RETRY CHANGE {change} or ABANDON CHANGE {change}."
                ),
            )
        }
        _ => PASS,
    }
}
