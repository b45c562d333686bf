//! What comes next in a switch, in either direction. No I/O.
//!
//! Writes go first, and reads in a call of their own. Vitess would move the reads first and never move
//! them back, so this way a switch that is rolled back leaves all traffic where it was.

use serde::{Deserialize, Serialize};

use super::Migration;
use super::scene::{Scene, Stage};
use crate::error::{excerpt, listing};
use crate::operation::next::{Calls, Next};
use crate::operation::routes::Share;
use crate::operation::saved::Step;
use crate::statement::Direction;
use crate::workflow::VitessLock;
use crate::workflow::facts::Fact;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::operation) struct Switching {
    #[serde(rename = "move")]
    pub(super) of: Migration,
    pub(super) direction: Direction,
    /// Set if it moves writes: see [`Side::id`](super::scene::Side::id).
    pub(super) cutover_id: Option<i64>,
}

pub(super) fn next(task: &Switching, scene: &Scene, calls: &Calls) -> Fact<Next> {
    if !scene.locks.is_empty() {
        return Ok(Next::Wait(VitessLock::in_the_way(&scene.locks)));
    }
    if task.cutover_id.is_none() {
        return Ok(reads_alone(task, scene, calls));
    }
    let direction = task.direction;
    let has_strays =
        !scene.side(direction).halted.is_empty() || !scene.unborn(direction).is_empty();
    let must_restore = has_strays && !calls.has(Step::RestoreStreams);
    Ok(match scene.stage(direction)? {
        Stage::Outage { is_committed: false } if must_restore => Next::Do(Step::RestoreStreams),
        // Vitess cannot repeat a switch without every primary. Nor a Reshard's at all: a tablet that has
        // stopped serving hangs when it is told to again.
        Stage::Outage { is_committed: false }
            if calls.has(Step::RepeatSwitch) || task.of.is_reshard() =>
        {
            calls.once(Step::Reopen, "writes are refused")
        }
        Stage::Outage { .. } => calls.once(Step::RepeatSwitch, "writes are refused"),
        Stage::Unfinished => {
            calls.once(Step::RepeatSwitch, "writes are switched, but the switch is not finished")
        }
        Stage::PartlyFrozen => calls.once(Step::FreezeStreams, "only some streams are frozen"),
        Stage::Split => calls.once(Step::PublishRouting, "the cells route writes differently"),
        Stage::Leftover => Next::Fail(leftover(&task.of, direction, scene)),
        // A rollback that was cut short may have opened the shard's record, and not told its tablet.
        Stage::Open | Stage::HalfRolledBack => match calls.of(Step::RefreshTablets) {
            Some(call) if call.answer.is_ok() && must_restore => Next::Do(Step::RestoreStreams),
            Some(call) if call.answer.is_ok() => Next::Fail(rolled_back(task, scene, calls)),
            _ => calls.once(Step::RefreshTablets, "a tablet may still refuse writes"),
        },
        Stage::Switched if scene.reads(direction) != Share::All => {
            calls.once(Step::SwitchReads, "writes are switched, and reads not yet")
        }
        Stage::Switched if !calls.has_succeeded(Step::CarryTags) => {
            calls.once(Step::CarryTags, "traffic is switched, and the new streams lack their tags")
        }
        Stage::Switched => switched(task, scene, calls)?,
    })
}

fn reads_alone(task: &Switching, scene: &Scene, calls: &Calls) -> Next {
    let cause = calls.first_cause.as_deref().unwrap_or("the call was cut short");
    match scene.reads(task.direction) {
        Share::All => Next::Done("reads".into()),
        // Rules that were saved and not published would take effect at anybody's next rebuild.
        _ if !task.of.is_reshard() && !calls.has_succeeded(Step::PublishRouting) => {
            calls.once(Step::PublishRouting, "the cells may not have the routing rules")
        }
        Share::Some if !calls.has(Step::SwitchReads) => Next::Do(Step::SwitchReads),
        Share::Some => Next::Fail(format!("only some reads are switched: {cause}")),
        Share::None => Next::Fail(format!("reads are not switched: {cause}")),
    }
}

/// The outcome, by what is to be seen and not by Vitess's word.
fn switched(task: &Switching, scene: &Scene, calls: &Calls) -> Fact<Next> {
    let (leader, follower) =
        (scene.streams(task.direction)?, scene.streams(task.direction.opposite())?);
    let name = excerpt(&task.of.key(task.direction.opposite()).name);
    if leader.iter().any(|it| !it.is_frozen) {
        return Ok(Next::Fail("traffic is switched, but the workflow is not frozen".into()));
    }
    if follower.is_empty() || follower.iter().any(|it| !it.is_well) {
        return Ok(Next::Fail(format!(
            "traffic is switched, but '{name}' does not run, so there is no way back. See vrproxy.problems"
        )));
    }
    Ok(Next::Done(match calls.of(Step::SwitchWrites) {
        Some(call) if call.answer.is_ok() => {
            format!(
                "writes were refused for at most {:.1} s",
                (call.took.as_secs_f64() * 10.0).ceil() / 10.0
            )
        }
        Some(_) if !calls.has(Step::RepeatSwitch) => {
            "the call failed, and the switch was made all the same".into()
        }
        _ => "a switch that had been interrupted was finished".into(),
    }))
}

fn rolled_back(
    Switching { of, direction, .. }: &Switching,
    scene: &Scene,
    calls: &Calls,
) -> String {
    let mut text = format!(
        "it was rolled back, and writes go to {} as before.",
        listing(of.origin(*direction))
    );
    if *direction == Direction::Back && scene.streams(Direction::Forward).is_ok_and(<[_]>::is_empty)
    {
        text +=
            " Vitess has deleted the forward workflow; REVERSE TRAFFIC still works under its name.";
    }
    if !scene.side(*direction).halted.is_empty() || scene.streams(*direction).is_err() {
        text += " Some streams may still be stopped; the same statement starts them.";
    }
    text + " The cause: " + calls.first_cause.as_deref().unwrap_or("the switch was cut short")
}

pub(super) fn leftover(it: &Migration, direction: Direction, scene: &Scene) -> String {
    format!(
        "_vt.resharding_journal on {} has a row with this cutover's id, {}, so Vitess would skip the \
         catch-up and lose writes. If it is left from an earlier workflow, delete it there",
        listing(it.origin(direction)),
        scene.side(direction).id.unwrap_or_default(),
    )
}

pub(super) fn outline(
    Switching { of, direction, .. }: &Switching,
    first: Step,
) -> Vec<(Step, String)> {
    let (from, to) = (listing(of.origin(*direction)), listing(of.destination(*direction)));
    let reads = (Step::SwitchReads, format!("routes replica and rdonly reads to {to}"));
    if first == Step::SwitchReads {
        return vec![reads];
    }
    let [leader, follower] = [*direction, direction.opposite()].map(|it| excerpt(&of.key(it).name));
    let sequences = if of.is_reshard() { "" } else { " raises the sequences," };
    let writes = format!(
        "refuses writes on {from} until '{leader}' has caught up,{sequences} routes them to {to}, starts \
         '{follower}' and freezes '{leader}'"
    );
    vec![
        (Step::SwitchWrites, writes),
        reads,
        (Step::CarryTags, format!("gives '{follower}' the tags")),
    ]
}
