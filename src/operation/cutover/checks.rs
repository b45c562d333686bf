//! Whether a cutover may begin. Every check comes before the first call, so none lengthens the pause.

use std::collections::BTreeSet;
use std::slice;

use super::scene::{Scene, Stage};
use super::{Migration, Switching, complete, look, switch, unknown};
use crate::error::{Result, bail, excerpt, listing};
use crate::operation::plan::{CheckResult, Checks, Work, named};
use crate::operation::routes::{Share, rival};
use crate::operation::saved::{Step, Task};
use crate::operation::view::ClusterView;
use crate::row::Warning;
use crate::statement::{Direction, Switch};
use crate::workflow::checks::{health, locks, sequences, state, tablets, throttled};
use crate::workflow::{Assessment, Purpose, VitessLock, Workflow};

/// Going back needs only what Vitess would fail without, and a failure deletes the forward workflow.
const WAY_BACK: Purpose = Purpose::Only(&[
    state::STATE,
    health::ERROR,
    health::CAUGHT_UP,
    throttled::HELD_BACK,
    tablets::TABLETS,
    locks::UNLOCKED,
]);

pub(super) async fn before_switch(
    it: &Migration,
    switch: &Switch,
    look: &ClusterView<'_>,
) -> Result<(Checks, Work)> {
    let (direction, scene) = (switch.direction, look::scene(it, None, look).await?);
    let task = |cutover_id| Task::Switch(Switching { of: it.clone(), direction, cutover_id });
    let (writes, reads) =
        (task(scene.side(direction).id), Work::Begin(task(None), Step::SwitchReads));
    let mut checks = Checks::default();
    if !check_unlocked(&mut checks, &scene) {
        return Ok((checks, Work::Begin(writes, Step::SwitchWrites)));
    }
    let stage = scene.stage(direction).map_err(unknown)?;
    if stage.is_dead() && !switch.reads_only && scene.side(direction).id.is_some() {
        return Ok((Checks::default(), Work::WayOut(writes)));
    }
    check_whole(&mut checks, &scene)?;
    let has_reads = scene.reads(direction) == Share::All;
    if checks.are_met() && has_reads && (switch.reads_only || stage == Stage::Switched) {
        let work = Work::Nothing(already(switch, &scene)?);
        return Ok((Checks::default(), work));
    }
    checks.add("lock", rival(&scene.other_locks));
    // Reads may always follow the writes.
    if stage == Stage::Switched {
        return Ok((checks, reads));
    }

    let leader = it.key(direction);
    let found = look.find(&[leader.clone()].into()).await?;
    let Some(workflow) = found.workflows().pop() else {
        bail!(Protected, "{} is gone, and {} needs it.", named(&leader), direction.verb());
    };
    assess(&workflow, direction, look).await?.0.into_iter().for_each(|it| checks.set(it));
    if switch.reads_only {
        ["sequence", "way back"].into_iter().for_each(|name| checks.remove(name));
    } else {
        let failure = (stage == Stage::Leftover).then(|| switch::leftover(it, direction, &scene));
        checks.add("resharding journal", failure);
        let failure =
            "it would start the workflow again after the switch. Wait for it, or use VDIFF STOP";
        checks.add("running vdiff", workflow.any(|it| it.vdiff.is_some()).then(|| failure.into()));
    }
    checks.waive(&switch.despite);
    Ok((checks, if switch.reads_only { reads } else { Work::Begin(writes, Step::SwitchWrites) }))
}

/// Why a member needs nothing.
fn already(switch: &Switch, scene: &Scene) -> Result<String> {
    let what = if switch.reads_only { "reads" } else { "reads and writes" };
    if switch.direction == Direction::Back {
        return Ok(format!("{what} go to the source"));
    }
    let back = scene.streams(Direction::Back).map_err(unknown)?;
    let has_way_back = switch.reads_only || (!back.is_empty() && back.iter().all(|it| it.is_well));
    let remark = if has_way_back { "" } else { ", and the reverse workflow does not run" };
    Ok(format!("{what} are switched{remark}"))
}

async fn assess(
    workflow: &Workflow<'_>,
    direction: Direction,
    look: &ClusterView<'_>,
) -> Result<Checks> {
    let purpose = if direction == Direction::Forward { Purpose::Cutover } else { WAY_BACK };
    let (assessments, facts) = look.assess(slice::from_ref(workflow), purpose, &[]).await?;
    let mut checks = Checks::of(workflow, purpose, &assessments[0]);
    assessments[0].warnings().for_each(|warning| look.cx.warn(Warning::new(warning)));
    if direction == Direction::Forward {
        const RAISED: Purpose = Purpose::Only(&[sequences::BEYOND_VITESS]);
        checks.remove(sequences::BEYOND_VITESS.name);
        checks.0.extend(Checks::of(workflow, RAISED, &Assessment::of(workflow, &facts, RAISED)).0);
    }
    Ok(checks)
}

/// Returns whether the scene is at rest, so that more can be told of it.
fn check_unlocked(checks: &mut Checks, scene: &Scene) -> bool {
    checks.add("lock", (!scene.locks.is_empty()).then(|| VitessLock::in_the_way(&scene.locks)));
    scene.locks.is_empty()
}

/// No cutover of it has died, in either direction.
fn check_whole(checks: &mut Checks, scene: &Scene) -> Result<()> {
    let mut failure = None;
    for direction in [Direction::Forward, Direction::Back] {
        match scene.stage(direction).map_err(unknown)? {
            stage if stage.is_dead() => {
                failure = Some(format!(
                    "a switch has died half made; {} finishes it or rolls it back",
                    direction.verb()
                ));
                break;
            }
            Stage::Split => {
                failure = Some("the cells route writes differently; use RebuildVSchemaGraph".into())
            }
            _ => {}
        }
    }
    let streams = |direction| scene.streams(direction).map_err(unknown);
    let (forward, back) = (streams(Direction::Forward)?, streams(Direction::Back)?);
    if scene.writes(Direction::Forward) == Share::All
        && back.is_empty()
        && forward.iter().any(|it| !it.is_frozen)
    {
        failure.get_or_insert(
            "writes are routed to the target, but no switch has frozen the workflow".into(),
        );
    }
    checks.add("cutover", failure);
    Ok(())
}

pub(super) async fn before_completion(
    it: &Migration,
    despite: &[String],
    look: &ClusterView<'_>,
) -> Result<(Checks, Work)> {
    let (scene, remains) = (look::scene(it, None, look).await?, look::remains(it, look).await?);
    let (mut checks, task) = (Checks::default(), Task::Complete(it.clone()));
    if !check_unlocked(&mut checks, &scene) {
        return Ok((checks, Work::Begin(task, Step::Complete)));
    }
    checks.add("lock", rival(&scene.other_locks));
    let forward = scene.streams(Direction::Forward).map_err(unknown)?;
    let failure = if scene.switched != [Share::All; 3] {
        Some("not all of it is switched; use SWITCH TRAFFIC")
    } else if forward.is_empty() || forward.iter().any(|it| !it.is_frozen) {
        Some("Vitess completes only a frozen workflow; use REVERSE TRAFFIC, then SWITCH TRAFFIC")
    } else {
        None
    };
    checks.add("traffic", failure.map(str::to_owned));
    let taken =
        remains.in_the_way.iter().map(|(table, shard)| format!("{} on {shard}", excerpt(table)));
    let taken = Some(listing(taken)).filter(|it| !it.is_empty());
    checks.add(
        "old tables",
        taken.map(|it| format!("the source's tables are to be renamed, and there is {it} already")),
    );
    if remains.left != Share::All {
        // The way back is gone already.
        let work =
            if checks.are_met() { Work::WayOut(task) } else { Work::Begin(task, Step::Complete) };
        return Ok((checks, work));
    }
    check_whole(&mut checks, &scene)?;
    if failure.is_none() {
        check_problems(&mut checks, it, &scene, look).await?;
        check_readers(&mut checks, it, look).await?;
    }
    checks.waive(despite);
    Ok((checks, Work::Begin(task, Step::Complete)))
}

/// Neither workflow has a problem. Any of the reverse workflow's own is the check `way back`.
async fn check_problems(
    checks: &mut Checks,
    it: &Migration,
    scene: &Scene,
    look: &ClusterView<'_>,
) -> Result<()> {
    let found = look.find(&it.keys()).await?;
    let workflows = found.workflows();
    let (assessments, _) = look.assess(&workflows, Purpose::Watch, &[]).await?;
    for (workflow, assessment) in workflows.iter().zip(&assessments) {
        for CheckResult { name, verdict, detail } in
            Checks::of(workflow, Purpose::Watch, assessment).0
        {
            checks.set(match name {
                "vdiff mismatch" => CheckResult { name: "vdiff", verdict, detail },
                "schema" | "sequence" | "foreign key" | "pending change" => {
                    CheckResult { name, verdict, detail }
                }
                _ if !workflow.key.is_reverse() => CheckResult { name, verdict, detail },
                _ if detail.is_empty() => CheckResult { name: "way back", verdict, detail },
                _ => CheckResult { name: "way back", verdict, detail: format!("{name}, {detail}") },
            });
        }
    }
    let back = scene.streams(Direction::Back).map_err(unknown)?;
    let is_stopped = back.is_empty() || back.iter().any(|it| it.is_stopped);
    checks.add("way back", is_stopped.then(|| "the reverse workflow does not run".into()));
    Ok(())
}

async fn check_readers(checks: &mut Checks, it: &Migration, look: &ClusterView<'_>) -> Result<()> {
    let streams = look.all_streams().await?;
    let readers = streams.iter().filter(|stream| complete::reads_source(stream, it));
    let names = BTreeSet::from_iter(readers.map(|it| look.cx.show(&it.workflow_key())));
    let failure = format!("these workflows still read the source: {}", listing(&names));
    checks.add("readers", (!names.is_empty()).then_some(failure));
    Ok(())
}
