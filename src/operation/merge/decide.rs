//! What comes next in a merge. No I/O.
//!
//! Until the merged workflow has started, any doubt puts the members back. After that there is only the way
//! forward, also for a shard on which a failover has lost the earlier steps.

use std::time::Duration;

use super::scene::{MemberStream, MergeScene, Motion, PairScene, PairStage};
use super::{Course, Merging, statements};
use crate::error::{excerpt, listing};
use crate::operation::next::{Calls, Next};
use crate::operation::saved::Step;
use crate::stream::{GtidSet, source};
use crate::workflow::VitessLock;

/// How long a member that gets nowhere is waited for, which is as long as a switch would.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long one that does get somewhere may take to catch up, while the others stand still.
const LONGEST_ALIGNMENT: Duration = Duration::from_mins(10);

pub(super) fn next(task: &Merging, scene: &MergeScene, calls: &Calls) -> Next {
    if scene.is_past_return(task) {
        return finish(task, scene, calls);
    }
    if let Course::Back(cause) = &task.course {
        return put_back(cause, task, scene, calls);
    }
    let back = |cause| Next::Revise(task.on(Course::Back(cause)));
    if let Some(cause) = doubt(scene, calls) {
        return back(cause);
    }
    let (apart, merged) = (scene.at(PairStage::Apart, task), scene.at(PairStage::Merged, task));
    let next = match bring_together(&apart, task, calls) {
        Some(next) => next,
        // Someone has started it, and it stops again at once.
        None if let Some(running) = on_the_way(&merged, task, calls) => running,
        None if let Some(pair) = merged.iter().find(|it| !it.is_intact(task)) => {
            Next::Wait(format!("another command has changed the streams on {}", pair.target))
        }
        None if task.course == Course::Forward => Next::Revise(task.on(Course::Starting)),
        None => calls.repeatedly(Step::StartStreams, "the merged workflow does not start"),
    };
    if let Next::Wait(cause) = next { back(cause) } else { next }
}

/// Why a merge that can still go back has to.
fn doubt(scene: &MergeScene, calls: &Calls) -> Option<String> {
    let stop = scene.stop.map(|id| format!("change {id} has stopped a member"));
    stop.or(scene.locks.first().map(ToString::to_string))
        .or(scene.obstacle.clone())
        .or(calls.first_cause.clone())
        .or(scene.silence.clone())
}

/// The next step for the pairs that are apart, if there are any. It is to wait if they cannot be merged.
fn bring_together(apart: &[&PairScene], task: &Merging, calls: &Calls) -> Option<Next> {
    apart.first()?;
    Some(if let Some(cause) = apart.iter().find_map(|pair| unfitness(pair, task)) {
        Next::Wait(cause)
    } else if apart.iter().flat_map(|pair| pair.present()).any(|it| !it.is_fenced) {
        calls.repeatedly(Step::StopMembers, "the members do not stop")
    } else if let Some(running) = on_the_way(apart, task, calls) {
        running
    } else if apart.iter().any(|pair| !pair.behind().is_empty()) {
        // Members that read different tablets can overshoot, so it may take more than one round.
        calls.repeatedly(Step::Align, "the members come to no common position")
    } else {
        calls.repeatedly(Step::MergeRows, "the members' rows keep changing")
    })
}

/// Why the streams of a pair that is apart cannot be merged.
pub(super) fn unfitness(pair: &PairScene, task: &Merging) -> Option<String> {
    pair.streams.iter().enumerate().find_map(|(member, stream)| {
        let name = name(member, task);
        let (Some(stream), Some(kept)) = (stream, pair.kept()) else {
            return Some(format!(
                "{name} has lost its stream from {} to {}",
                pair.source, pair.target
            ));
        };
        let wrong = match &stream.motion {
            Motion::Halted(message) if message.is_empty() => "is stopped".into(),
            Motion::Halted(message) => format!("has halted: {message}"),
            _ if stream.is_renamed || !stream.has_just(&task.members[member].tables) => {
                "has other rules or another name than it had".into()
            }
            _ if stream.position == GtidSet::default() => "has no position of MySQL's GTIDs".into(),
            _ => format!(
                "differs from {} in {}",
                kept.key,
                source::difference(&kept.source, &stream.source)?
            ),
        };
        Some(format!("stream {} of {name} {wrong}", stream.key))
    })
}

/// What to do about the streams that have yet to reach their `stop_pos`, if there are any.
fn on_the_way(pairs: &[&PairScene], task: &Merging, calls: &Calls) -> Option<Next> {
    let streams = pairs.iter().flat_map(|pair| pair.streams.iter().enumerate());
    let running =
        streams.filter_map(|(member, it)| Some((member, it.as_ref().filter(|it| it.runs())?)));
    let (member, stream) = running.min_by_key(|(_, it)| it.motion == Motion::Running)?;
    let late = format!("stream {} of {} has not caught up", stream.key, name(member, task));
    Some(match &stream.motion {
        Motion::Stalled(cause) if calls.elapsed > PATIENCE => {
            Next::Wait(format!("{late}: {cause}"))
        }
        _ if calls.elapsed > LONGEST_ALIGNMENT => {
            Next::Wait(format!("{late} in {}", humantime::format_duration(LONGEST_ALIGNMENT)))
        }
        _ => Next::Watch(late),
    })
}

fn put_back(cause: &str, task: &Merging, scene: &MergeScene, calls: &Calls) -> Next {
    let cause = cause.trim_end_matches('.');
    let going = format!("it is going back ({cause})");
    if !statements::of(Step::PutBack, task, scene).is_empty() {
        return calls.repeatedly(Step::PutBack, &going);
    }
    if let Some(silence) = &scene.silence {
        return Next::Wait(format!("{going}, and {silence}"));
    }
    if scene.pairs.iter().flat_map(PairScene::present).any(|it| it.is_fenced) {
        return Next::Wait(format!("{going}, and {}", VitessLock::in_the_way(&scene.locks)));
    }
    let is_stopped = |member: &usize| {
        scene.pairs.iter().any(|pair| pair.streams[*member].as_ref().is_some_and(|it| !it.runs()))
    };
    let stopped = listing((0..task.members.len()).filter(is_stopped).map(|it| name(it, task)));
    let remark =
        if stopped.is_empty() { "run".into() } else { format!("these are stopped: {stopped}") };
    Next::Fail(format!("the members were put back, and {remark}. The cause: {cause}"))
}

fn finish(task: &Merging, scene: &MergeScene, calls: &Calls) -> Next {
    const HALF: &str = "the merged workflow has started on some shards";
    let [apart, merged, started] =
        [PairStage::Apart, PairStage::Merged, PairStage::Started].map(|it| scene.at(it, task));
    if !matches!(task.course, Course::Damaged(_)) {
        match started.iter().find_map(|pair| damage(pair, task)) {
            Some(damage) => return Next::Revise(task.on(Course::Damaged(damage))),
            None if !task.may_have_started() => return Next::Revise(task.on(Course::Starting)),
            None => {}
        }
    }
    let must_run = || apart.iter().any(|pair| !pair.behind().is_empty());
    let next = if merged.iter().any(|pair| pair.is_intact(task)) {
        calls.repeatedly(Step::StartStreams, "it does not start on all")
    } else if !merged.is_empty() {
        calls.repeatedly(Step::PutBack, "another command has changed its streams on one")
    } else if scene.stop.is_some() && !calls.is_retry && must_run() {
        Next::Wait(
            "a stop keeps the others from their common position; RETRY CHANGE runs them up to it"
                .into(),
        )
    } else if let Some(next) = bring_together(&apart, task, calls) {
        next
    } else if let Some(silence) = &scene.silence {
        Next::Wait(silence.clone())
    } else {
        return clean_up(task, scene, calls);
    };
    if let Next::Wait(cause) = next { Next::Wait(format!("{HALF}, and {cause}")) } else { next }
}

/// What a command has done to a started pair, by the ids that it had read before the merge.
fn damage(pair: &PairScene, task: &Merging) -> Option<String> {
    let lacks_rules =
        |it: &&MemberStream| task.of.tables.iter().any(|name| !it.tables.contains(name));
    let short = pair.kept().filter(lacks_rules).map(|it| (it, "has lost some of its rules"));
    let (stream, what) =
        short.or(pair.parked().find(|it| !it.is_fenced).map(|it| (it, "has run while parked")))?;
    Some(format!("stream {} {what}", stream.key))
}

fn clean_up(task: &Merging, scene: &MergeScene, calls: &Calls) -> Next {
    if scene.pairs.iter().any(|pair| pair.parked().next().is_some()) {
        return calls.repeatedly(Step::DeleteStreams, "it is merged, and parked streams are left");
    }
    if !calls.has_succeeded(Step::CarryTags) {
        return calls.repeatedly(Step::CarryTags, "it is merged, and the journal lacks its tags");
    }
    let new = &task.of.workflow;
    let stopped = scene.pairs.iter().filter_map(PairScene::kept).find(|it| !it.runs());
    match (&task.course, scene.stop, stopped) {
        (Course::Damaged(damage), ..) => Next::Fail(format!(
            "it is merged, but {damage}, so the target may lack rows or have some twice. Cancel {new}, and \
             move the tables anew"
        )),
        _ if !scene.has_workflow => Next::Fail(format!("it was merged, and {new} is gone")),
        (_, Some(id), _) => Next::Done(format!("into {new}, which change {id} has stopped")),
        (.., Some(it)) => Next::Done(format!("into {new}, whose stream {} is stopped", it.key)),
        _ => Next::Done(format!("into {new}")),
    }
}

fn name(member: usize, task: &Merging) -> String {
    format!("'{}'", excerpt(&task.members[member].workflow))
}
