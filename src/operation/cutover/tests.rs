//! The states that a cutover can die in, among them those that no test can catch Vitess in.

use std::collections::BTreeMap;
use std::time::Duration;

use super::complete::{self, Remains, is_read, old_name};
use super::scene::{Scene, Side, StreamState};
use super::{Migration, Switching, switch};
use crate::cluster::StreamKey;
use crate::operation::next::{Call, Calls, Next};
use crate::operation::routes::Share;
use crate::operation::saved::Step;
use crate::statement::Direction;
use crate::stream::source::Rule;
use crate::workflow::VitessLock;
use crate::workflow::facts::Gap;

fn of(tables: &[&str]) -> Migration {
    let names = |all: &[&str]| all.iter().map(|it| it.to_string()).collect();
    let (keyspace, workflow, source_keyspace) = ("to".into(), "w".into(), "from".into());
    Migration {
        keyspace,
        workflow,
        source_keyspace,
        sources: names(&["0"]),
        targets: names(&["0"]),
        tables: names(tables),
    }
}

/// Each letter is a stream that is `r`unning, `s`topped or `f`rozen.
fn side(streams: &str) -> Side {
    let row = |(id, it)| StreamState {
        key: StreamKey { keyspace: "k".into(), shard: "0".into(), id },
        is_frozen: it == 'f',
        is_stopped: it != 'r',
        is_well: it == 'r',
    };
    let streams = Ok((1..).zip(streams.chars()).map(row).collect());
    Side { is_closed: false, streams, id: Some(7), is_committed: Ok(false), halted: Vec::new() }
}

fn scene(switched: Share, forward: &str, back: &str) -> Scene {
    let (forward, back) = (side(forward), side(back));
    Scene {
        switched: [switched; 3],
        has_rules: true,
        forward,
        back,
        locks: Vec::new(),
        other_locks: Vec::new(),
    }
}

/// The steps that a driver takes while the scene stays as it is, and how that ends.
fn steps(next: impl Fn(&Calls) -> Next) -> (Vec<Step>, String) {
    let mut calls = Calls::default();
    loop {
        match next(&calls) {
            Next::Do(step) => calls.made.push(Call { step, answer: Ok(()), took: Duration::ZERO }),
            end => return (calls.made.iter().map(|it| it.step).collect(), format!("{end:?}")),
        }
        assert!(calls.made.len() < 10, "it goes round");
    }
}

#[track_caller]
fn assert_switch(tables: &[&str], scene: &Scene, expected: &[Step], end: &str) {
    let task = Switching { of: of(tables), direction: Direction::Forward, cutover_id: Some(7) };
    let (taken, ended) = steps(|calls| switch::next(&task, scene, calls).unwrap());
    assert!(taken == expected && ended.starts_with(end), "{taken:?} {ended}");
}

#[test]
fn an_outage_is_repeated_and_taken_back_only_before_its_point_of_no_return() {
    use Step::*;
    let mut outage = scene(Share::None, "ss", "s");
    outage.forward.is_closed = true;
    let refused = "Wait(\"writes are refused";
    assert_switch(&["t"], &outage, &[RestoreStreams, RepeatSwitch, Reopen], refused);
    assert_switch(&[], &outage, &[RestoreStreams, Reopen], refused);
    outage.forward.is_committed = Ok(true);
    assert_switch(&["t"], &outage, &[RepeatSwitch], refused);
    outage.switched[0] = Share::Some;
    assert_switch(&["t"], &outage, &[RepeatSwitch], refused);

    outage.forward.is_committed = Err(Gap::Unknown("a shard is down".into()));
    assert!(outage.stage(Direction::Forward).is_err());
    let (keyspace, holder) = ("to".into(), Default::default());
    outage.locks.push(VitessLock {
        keyspace,
        workflow: None,
        holder,
        waiting: 0,
        lease: Some(255),
    });
    assert_switch(&["t"], &outage, &[], "Wait");
    assert!(
        crate::workflow::VitessLock::in_the_way(&outage.locks)
            .ends_with("run: etcdctl lease revoke ff")
    );
}

#[test]
fn a_switch_that_is_routed_is_finished_and_one_that_is_not_is_never_begun() {
    use Step::*;
    let committed = |mut scene: Scene| {
        scene.forward.is_committed = Ok(true);
        scene
    };
    assert_switch(&["t"], &committed(scene(Share::All, "ss", "s")), &[RepeatSwitch], "Wait");
    assert_switch(&["t"], &committed(scene(Share::All, "fs", "r")), &[FreezeStreams], "Wait");
    assert_switch(&["t"], &committed(scene(Share::All, "ff", "r")), &[CarryTags], "Done");
    assert_switch(
        &["t"],
        &committed(scene(Share::All, "ff", "s")),
        &[CarryTags],
        "Fail(\"traffic is switched, but",
    );
    assert_switch(
        &["t"],
        &committed(scene(Share::None, "rr", "")),
        &[],
        "Fail(\"_vt.resharding_journal",
    );
    assert_switch(
        &["t"],
        &scene(Share::None, "rr", ""),
        &[RefreshTablets],
        "Fail(\"it was rolled back",
    );
    assert_switch(
        &["t"],
        &scene(Share::None, "rr", "s"),
        &[RefreshTablets, RestoreStreams],
        "Fail",
    );
    // What an earlier reversal has frozen is no stray.
    assert_switch(&["t"], &scene(Share::None, "rr", "f"), &[RefreshTablets], "Fail");
}

#[test]
fn a_completion_goes_on_from_wherever_it_was_cut_short() {
    use Step::*;
    for (tables, left, forward, has_rules, expected, end) in [
        (&["t"][..], Share::All, "ff", true, &[][..], "Begin"),
        (&["t"], Share::All, "", true, &[], "Fail"),
        (&["t"], Share::Some, "ff", true, &[RepeatCompletion], "Wait"),
        (&["t"], Share::None, "", true, &[RemoveRules], "Wait"),
        (&["t"], Share::None, "", false, &[], "Done"),
        (&[], Share::Some, "ff", false, &[], "Wait"),
        (&[], Share::None, "ff", false, &[DeleteStreams], "Wait"),
    ] {
        let scene = Scene { has_rules, ..scene(Share::All, forward, "") };
        let remains = Remains { left, in_the_way: BTreeMap::new(), renamed: Vec::new() };
        let (taken, ended) =
            steps(|calls| complete::next(&of(tables), &scene, &remains, calls).unwrap());
        assert!(
            taken == expected && ended.starts_with(end),
            "{left:?} {forward}: {taken:?} {ended}"
        );
    }
    assert_eq!(old_name(&"t".repeat(64)).len(), 64);
}

#[test]
fn a_rule_reads_the_table_of_its_select_or_else_its_own() {
    for (written, filter, expected) in [
        ("item", "", true),
        ("item", "-80", true),
        ("item", "exclude", false),
        ("item", "select * from other", false),
        ("copy", "select item from items", false),
        ("copy", "SELECT id FROM\n`item` where in_keyrange(id, 'a.hash', '-80')", true),
        ("copy", "select id from `commerce`.`item`", true),
        ("copy", "select valid_from from item", true),
    ] {
        let rule = Rule { table: written.into(), filter: filter.into() };
        assert_eq!(is_read("item", &rule), expected, "{filter}");
    }
}
