//! Why a stream does not keep up. Of these checks, and `throttled`, a stream fails only the first that
//! applies, so that a cause is not listed beside its symptoms.

use std::time::Duration;

use super::{
    Check, Consequence, Finding, PASS, always, each_stream, fail, has_failed, throttled, worst,
};
use crate::stream::progress::{self, LAGGING_AFTER_SECONDS};
use crate::stream::{Column, Protection, Stream, overrides, shown};
use crate::workflow::facts::{Fact, Log, Primary, known};
use crate::workflow::{Facts, Need, Workflow};

/// The default of SwitchTraffic's `--max-replication-lag-allowed`.
const MOST_LAG_SECONDS: i64 = 30;
/// A copy that is alive touches its row every few seconds.
const DEAD_COPY: Duration = Duration::from_mins(5);

/// What is wrong with a stream that has only just been started.
pub(crate) const UNHEARD: &str = "has not been heard of since its start";

/// How the messages begin with which Vitess stops a stream for good.
const FINAL_MESSAGES: [&str; 2] =
    ["unable to handle journal event", "There is nothing to replicate"];
/// The same for those that a stream has when it is stopped in the ordinary course of things.
const ORDINARY_MESSAGES: [&str; 4] =
    ["Stopped after copy", "Stopped at ", "Stop position", "Picked source tablet"];

pub(crate) const ERROR: Check = Check {
    name: "error",
    role: Consequence::Both,
    applies: always,
    needs: &[Need::Silence],
    judge: |workflow, facts| each_stream(workflow, |stream| error(stream, facts)),
};

pub(crate) const HALTED_AT_DDL: Check = Check {
    name: "halted at ddl",
    role: Consequence::Both,
    applies: always,
    needs: &[],
    judge: |workflow, _| each_stream(workflow, halted_at_ddl),
};

pub(crate) const HALTED: Check = Check {
    name: "halted",
    role: Consequence::Both,
    applies: always,
    needs: &[Need::Journal],
    judge: |workflow, facts| each_stream(workflow, |stream| halted(stream, facts)),
};

pub(super) const NEVER_STARTED: Check = Check {
    name: "never started",
    role: Consequence::Problem,
    applies: always,
    needs: &[Need::Silence],
    judge: |workflow, facts| each_stream(workflow, |stream| never_started(stream, facts)),
};

pub(super) const LAGGING: Check = Check {
    name: "lagging",
    role: Consequence::Problem,
    applies: always,
    needs: &[Need::Silence, Need::Serving],
    judge: lagging,
};

pub(crate) const CAUGHT_UP: Check = Check {
    name: "lagging",
    role: Consequence::Blocker,
    applies: always,
    needs: &[Need::Logs],
    judge: caught_up,
};

/// Whether a stream runs, and has reached its source, with no error to show for it.
pub(super) fn is_underway(stream: &Stream, facts: &Facts) -> bool {
    stream.is_live() && !stream.is_unstarted() && !has_failed(&error(stream, facts))
}

pub(super) fn is_halted_for_good(stream: &Stream) -> bool {
    stream.is_stopped() && has_message(stream, &FINAL_MESSAGES)
}

fn has_message(stream: &Stream, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|it| stream.bytes(Column::Message).starts_with(it.as_bytes()))
}

fn error(stream: &Stream, facts: &Facts) -> Finding {
    let is_quiet = stream.is_live() && progress::is_quiet(stream);
    let shown_in_row = match stream.is_failing() && stream.halting_ddl().is_none() {
        true => failed(stream, &shown(stream.bytes(Column::Message))),
        false => PASS,
    };
    if !is_quiet {
        return shown_in_row;
    }
    worst([
        lost_tablet(stream, facts),
        lost_source(stream, facts),
        bad_overrides(stream),
        shown_in_row,
        logged_error(stream, facts),
    ])
}

fn failed(stream: &Stream, message: &str) -> Finding {
    let advice = if message.contains("purged required binary logs")
        || message.contains("errno 1236")
    {
        "It cannot heal: its source no longer has the binary logs that it needs. Point it at a tablet \
         that has them, with cell and tablet_types, or create the workflow anew."
    } else if stream.is_live() {
        "It retries by itself."
    } else {
        "Mend the cause, and start it."
    };
    fail(format!("has failed: {message}"), advice)
}

fn lost_tablet(stream: &Stream, facts: &Facts) -> Finding {
    match facts.primaries.get(&stream.shard.name())? {
        Primary::Answers => PASS,
        _ => fail(
            "has no tablet that answers",
            "Start the primary's vttablet, or reparent the shard.",
        ),
    }
}

fn lost_source(stream: &Stream, facts: &Facts) -> Finding {
    let Some(source) = stream.source_shard() else { return PASS };
    let name = facts.show_shard(&source);
    match facts.primaries.get(&source)? {
        Primary::Answers => PASS,
        Primary::Down => fail(
            format!("has lost its source: the primary of {name} is down"),
            "Start it, or reparent the shard.",
        ),
        Primary::Gone => fail(
            format!("has lost its source: the topology has no tablet in {name}"),
            "Bring one back, or delete the workflow.",
        ),
    }
}

fn bad_overrides(stream: &Stream) -> Finding {
    match stream.value(Column::Overrides).map(|stored| overrides::check_stored(&stored)) {
        Some(Err(fault)) => fail(
            "stands still, with overrides that are not valid",
            format!("{fault} Set overrides anew."),
        ),
        _ => PASS,
    }
}

/// Each retry wipes the error from the row for a moment. The log keeps it.
fn logged_error(stream: &Stream, facts: &Facts) -> Finding {
    match unanswered_entry(stream, facts)? {
        Some(log) if log.last_message.to_ascii_lowercase().contains("error") => {
            failed(stream, &log.last_message)
        }
        _ => PASS,
    }
}

/// A stream's log, if the stream has not touched its row since the last entry: a start, or an error.
fn unanswered_entry<'a>(stream: &Stream, facts: &'a Facts) -> Fact<Option<&'a Log>> {
    let log = facts.logs.get(&stream.shard.name())?.get(&stream.id);
    Ok(log.filter(|log| progress::last_update(stream).is_none_or(|word| word <= log.last)))
}

fn halted_at_ddl(stream: &Stream) -> Finding {
    let Some(ddl) = stream.halting_ddl() else { return PASS };
    fail(
        format!("has halted at a DDL: {ddl}"),
        "Apply it to the target, and start the workflow by its name.",
    )
}

fn halted(stream: &Stream, facts: &Facts) -> Finding {
    let message = stream.bytes(Column::Message);
    let is_explained = || {
        stream.is_failing()
            || Protection::of(stream).is_some()
            || has_message(stream, &ORDINARY_MESSAGES)
    };
    if !stream.is_stopped() || message.is_empty() || is_explained() {
        return PASS;
    }
    // Whoever stops a stream through the proxy may leave a message too.
    if !is_halted_for_good(stream) && known(&facts.journal)?.stops.contains_key(&stream.key()) {
        return PASS;
    }
    fail(
        format!("has been stopped by Vitess: {}", shown(message)),
        "A start will not help while that holds. Mend the cause, or create the workflow anew.",
    )
}

fn never_started(stream: &Stream, facts: &Facts) -> Finding {
    if !stream.is_live() || !stream.is_unstarted() || has_failed(&error(stream, facts)) {
        return PASS;
    }
    fail(
        "says Running, and has never reached its source",
        "Check that its cell and tablet_types match a healthy tablet of the source.",
    )
}

fn lagging(workflow: &Workflow, facts: &Facts) -> Finding {
    if has_failed(&throttled::paused(workflow, facts)) {
        return PASS;
    }
    let last_step = facts.rates.get(&workflow.key).and_then(|rate| rate.since_step);
    each_stream(workflow, |stream| {
        if !is_underway(stream, facts) || throttled::stands_still(stream, last_step) {
            return PASS;
        }
        let silent = progress::silent_seconds(stream).unwrap_or(0);
        let unheard = || {
            fail(
                format!("has not been heard of for {silent} s"),
                "Check its tablet and its source.",
            )
        };
        if stream.is_copying() {
            let is_busy =
                stream.indexed_table.is_some() || last_step.is_some_and(|it| it < DEAD_COPY);
            return if silent > DEAD_COPY.as_secs() as i64 && !is_busy { unheard() } else { PASS };
        }
        match progress::lag_seconds(stream).filter(|lag| *lag > LAGGING_AFTER_SECONDS) {
            None => PASS,
            Some(_) if silent > LAGGING_AFTER_SECONDS => unheard(),
            Some(lag) => fail(
                format!("is {lag} s behind"),
                "Check the load on both sides, or tune its overrides.",
            ),
        }
    })
}

fn caught_up(workflow: &Workflow, facts: &Facts) -> Finding {
    let replicates = |stream: &Stream| is_underway(stream, facts) && !stream.is_copying();
    let lags = workflow
        .streams
        .iter()
        .filter(|it| replicates(it))
        .filter_map(|it| progress::lag_seconds(it));
    if let Some(lag) = lags.max().filter(|lag| *lag > MOST_LAG_SECONDS) {
        return fail(
            format!("the lag is {lag} s, and SwitchTraffic allows {MOST_LAG_SECONDS}"),
            "",
        );
    }
    // Until then its row shows the lag that it had before, and nothing of what may be in its way now.
    each_stream(workflow, |stream| {
        let is_unheard = replicates(stream)
            && (progress::lag_seconds(stream).is_none()
                || unanswered_entry(stream, facts)?.is_some());
        if is_unheard { fail(UNHEARD, "") } else { PASS }
    })
}
