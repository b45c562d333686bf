//! What the streams' own rows say of the workflow as a whole.

use super::{Check, Consequence, Finding, PASS, always, fail};
use crate::error::listing;
use crate::stream::{Column, Protection, Stream};
use crate::workflow::{Facts, Workflow};

pub(crate) const STATE: Check =
    Check { name: "state", role: Consequence::Blocker, applies: always, needs: &[], judge: state };

pub(super) const SPLIT: Check =
    Check { name: "split", role: Consequence::Problem, applies: always, needs: &[], judge: split };

fn state(workflow: &Workflow, _: &Facts) -> Finding {
    if workflow.is_frozen() {
        return fail("writes are switched already", "");
    }
    // A dry run passes a stopped stream until its lag shows, and the switch itself then fails.
    let stopped = workflow.count(|it| it.is_stopped() || !(it.is_live() || it.is_failing()));
    let reasons = [
        (stopped > 0)
            .then(|| format!("{stopped} of {} streams are stopped", workflow.streams.len())),
        (!workflow.has_copied()).then(|| "the copy is not finished".to_owned()),
    ];
    match Vec::from_iter(reasons.into_iter().flatten()) {
        none if none.is_empty() => workflow.require_whole().and(PASS),
        reasons => fail(reasons.join(", and "), ""),
    }
}

fn split(workflow: &Workflow, _: &Facts) -> Finding {
    // Vitess stops streams one at a time too, and then says why.
    let is_stopped_by_hand = |stream: &Stream| {
        let message = stream.bytes(Column::Message);
        let is_vitess =
            message.starts_with(b"Stopped ") || super::health::is_halted_for_good(stream);
        stream.is_stopped() && Protection::of(stream).is_none() && !is_vitess
    };
    let is_partly_stopped = workflow.any(is_stopped_by_hand) && workflow.any(Stream::is_live);
    let columns =
        workflow.disagreements().into_iter().chain(is_partly_stopped.then_some(Column::State));
    match listing(columns) {
        none if none.is_empty() => PASS,
        columns => fail(
            format!("its streams differ in {columns}"),
            "One UPDATE of the whole workflow makes them agree.",
        ),
    }
}
