//! What is wrong with a workflow, each with the way out. A healthy one has nothing here.

use std::collections::BTreeMap;
use std::time::Duration;

use super::vdiff::Vdiff;
use super::{CopyRate, ThrottleRule, Workflow};
use crate::error::{excerpt, listing};
use crate::stream::progress::{self, LAGGING_AFTER_SECONDS};
use crate::stream::{Column, Protection, Stream, overrides, shown};

/// A stream that is being throttled, and has applied nothing for this long, is throttled fully.
const STANDSTILL_SECONDS: i64 = 30;
/// A copy's count moves every half a minute.
const COPY_STANDSTILL: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Error,
    HaltedAtDdl,
    NeverStarted,
    Lagging,
    Throttled,
    Split,
    Restarted,
    PendingChange,
    StaleLock,
    VdiffMismatch,
}

impl Kind {
    pub const ALL: [Self; 10] = {
        use Kind::*;
        [
            Error,
            HaltedAtDdl,
            NeverStarted,
            Lagging,
            Throttled,
            Split,
            Restarted,
            PendingChange,
            StaleLock,
            VdiffMismatch,
        ]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::HaltedAtDdl => "halted at ddl",
            Self::NeverStarted => "never started",
            Self::Lagging => "lagging",
            Self::Throttled => "throttled",
            Self::Split => "split",
            Self::Restarted => "restarted",
            Self::PendingChange => "pending change",
            Self::StaleLock => "stale lock",
            Self::VdiffMismatch => "vdiff mismatch",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Problem {
    pub kind: Kind,
    /// How many streams have it.
    pub streams: usize,
    /// Of the first of them.
    pub detail: String,
}

/// What the topology says of the shard that a stream reads from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// Or nothing is known of it.
    Present,
    Down,
    Gone,
}

/// What is known of a workflow beside its rows.
pub(crate) struct Circumstances<'a> {
    pub source: &'a dyn Fn(&str, &str) -> Source,
    /// The change that has stopped a stream, if that was the proxy's last word on its state.
    pub stopped_by: &'a dyn Fn(&Stream) -> Option<u64>,
    pub throttle: Option<ThrottleRule>,
    pub rate: CopyRate,
    pub pending_change: Option<u64>,
    pub last_vdiff: Option<&'a Vdiff>,
}

/// A workflow's problems, but for a stale lock, which can outlive its workflow.
pub(crate) fn of(workflow: &Workflow, around: &Circumstances) -> Vec<Problem> {
    let mut found = BTreeMap::new();
    for stream in &workflow.streams {
        let restarted = (around.stopped_by)(stream)
            .filter(|_| stream.is_live() && around.pending_change.is_none());
        let restarted = restarted.map(|change| {
            let advice = "Stop it again, or START it to accept that.";
            (Kind::Restarted, format!("was stopped by change {change}, and runs again. {advice}"))
        });
        for (kind, what) in of_stream(stream, around).into_iter().chain(restarted) {
            let first =
                || Problem { kind, streams: 0, detail: format!("Stream {} {what}", stream.key()) };
            found.entry(kind).or_insert_with(first).streams += 1;
        }
    }
    let pending = around.pending_change.map(|id| {
        format!("Change {id} is not finished. See vrproxy.change_streams; RETRY CHANGE {id} or ABANDON CHANGE {id}.")
    });
    let mismatch = around.last_vdiff.filter(|vdiff| vdiff.has_mismatch()).map(|vdiff| {
        let tables = vdiff.tables.iter().filter(|(_, it)| it.has_mismatch).map(|(name, _)| excerpt(name));
        format!(
            "VDiff {} found differences in {}. vrproxy.vdiffs has the counts, and vtctldclient VDiff show the rows.",
            excerpt(&vdiff.uuid),
            listing(tables)
        )
    });
    let of_whole = [
        (Kind::Split, split(workflow)),
        (Kind::PendingChange, pending),
        (Kind::VdiffMismatch, mismatch),
    ];
    for (kind, detail) in of_whole {
        found.extend(
            detail.map(|detail| (kind, Problem { kind, streams: workflow.streams.len(), detail })),
        );
    }
    found.into_values().collect()
}

/// The first cause for which a stream does not keep up, as the rest of a sentence about it.
fn of_stream(stream: &Stream, around: &Circumstances) -> Option<(Kind, String)> {
    if let Some(ddl) = stream.halting_ddl() {
        let advice = "Apply it to the target, and start the workflow by its name.";
        return Some((Kind::HaltedAtDdl, format!("has halted at a DDL: {ddl}. {advice}")));
    }
    if let Some(cause) = hidden_failure(stream, around) {
        return Some((Kind::Error, cause));
    }
    if stream.is_failing() {
        let advice = if stream.is_live() {
            "It retries by itself."
        } else {
            "Mend the cause, and start it."
        };
        return Some((
            Kind::Error,
            format!("has failed: {}. {advice}", shown(stream.bytes(Column::Message))),
        ));
    }
    if !stream.is_live() {
        return None;
    }
    if stream.is_unstarted() {
        let advice = "Check that its cell and tablet_types match a healthy tablet of the source.";
        return Some((
            Kind::NeverStarted,
            format!("says Running, and has never reached its source. {advice}"),
        ));
    }
    if let Some(cause) = standstill(stream, around) {
        return Some((Kind::Throttled, cause));
    }
    let lag = progress::lag_seconds(stream)
        .filter(|lag| *lag > LAGGING_AFTER_SECONDS && !stream.is_copying())?;
    Some(match progress::silent_seconds(stream).filter(|silent| *silent > LAGGING_AFTER_SECONDS) {
        Some(silent) => (
            Kind::Lagging,
            format!("has not been heard of for {silent} s. Check its tablet and its source."),
        ),
        None => (
            Kind::Lagging,
            format!("is {lag} s behind. Check the load on both sides, or tune its overrides."),
        ),
    })
}

/// A failure of which a stream's row says nothing, or nothing for minutes.
fn hidden_failure(stream: &Stream, around: &Circumstances) -> Option<String> {
    if !stream.is_live() || !progress::is_quiet(stream) {
        return None;
    }
    if let Some((keyspace, shard)) = stream.source_shard() {
        let source = excerpt(&format!("{keyspace}/{shard}"));
        match (around.source)(&keyspace, &shard) {
            Source::Gone => {
                return Some(format!(
                    "has lost its source: the topology has no tablet in {source}. Bring one back, or delete the workflow."
                ));
            }
            Source::Down => {
                return Some(format!(
                    "has lost its source: the primary of {source} is down. Start it, or reparent the shard."
                ));
            }
            Source::Present => {}
        }
    }
    let fault = overrides::check_stored(&stream.value(Column::Overrides)?).err()?;
    Some(format!("stands still, with overrides that are not valid. {fault} Set overrides anew."))
}

/// Why a stream is throttled fully, if it is.
fn standstill(stream: &Stream, around: &Circumstances) -> Option<String> {
    if let Some(ThrottleRule { expires, .. }) = around.throttle.filter(|rule| rule.ratio >= 1.0) {
        let until = humantime::format_rfc3339_seconds(expires);
        return Some(format!(
            "is paused by a rule of the throttler until {until}. UNTHROTTLE lifts it."
        ));
    }
    let stands_still = match stream.is_copying() {
        true => around.rate.since_step.is_none_or(|since| since > COPY_STANDSTILL),
        false => progress::seconds_since_applied(stream) > STANDSTILL_SECONDS,
    };
    (stands_still && progress::is_throttled(stream)).then(|| {
        let [part, reason] =
            [Column::ComponentThrottled, Column::ReasonThrottled].map(|it| shown(stream.bytes(it)));
        format!(
            "is held back by the throttler ({part}: {reason}). See vtctldclient GetThrottlerStatus."
        )
    })
}

fn split(workflow: &Workflow) -> Option<String> {
    // Vitess stops streams one at a time too, and then says why.
    let is_stopped_by_hand = |stream: &Stream| {
        let message = stream.bytes(Column::Message);
        stream.is_stopped() && Protection::of(stream).is_none() && !message.starts_with(b"Stopped ")
    };
    let is_partly_stopped = workflow.any(is_stopped_by_hand) && workflow.any(Stream::is_live);
    let columns =
        workflow.disagreements().into_iter().chain(is_partly_stopped.then_some(Column::State));
    let columns = Some(listing(columns)).filter(|columns| !columns.is_empty())?;
    Some(format!(
        "Its streams differ in {columns}. One UPDATE of the whole workflow makes them agree."
    ))
}
