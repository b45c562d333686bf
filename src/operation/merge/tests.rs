//! The states of a merge that no test can catch Vitess in, since they need a command to write a row by its id.

use std::time::Duration;

use super::scene::{MemberStream, MergeScene, Motion, PairScene};
use super::{Course, Merging, decide, statements};
use crate::cluster::{ShardName, StreamKey};
use crate::operation::migration::{Migration, Portion};
use crate::operation::next::{Call, Calls, Next};
use crate::operation::saved::{Step, Task};
use crate::stream::GtidSet;
use crate::workflow::VitessLock;

fn task(course: Course) -> Merging {
    let names = |all: &str| all.chars().map(String::from).collect();
    let member = |it: &str| Portion { workflow: format!("w_{it}"), tables: names(it) };
    let (keyspace, workflow, source_keyspace) = ("to".into(), "w".into(), "from".into());
    let (sources, targets, tables) = (names("0"), names("01"), names("ab"));
    let of = Migration { keyspace, workflow, source_keyspace, sources, targets, tables };
    Merging { of, members: vec![member("a"), member("b")], pairs: Vec::new(), course }
}

/// A target's two streams, each as its tables, its position, and letters: it is re`n`amed, `f`enced,
/// `r`unning, `s`talled, or halted at a `d`dl. Otherwise it is held. `-` is one that is gone.
fn scene(targets: &[&str]) -> MergeScene {
    let pair = |(at, streams): (usize, &&str)| {
        let target = ShardName { keyspace: "to".into(), shard: at.to_string() };
        let stream = |(id, text): (i64, &str)| {
            let [tables, position, marks] = text.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let rules: String =
                tables.chars().map(|it| format!("rules:{{match:'{it}'}}")).collect();
            Some(MemberStream {
                key: StreamKey { keyspace: "to".into(), shard: at.to_string().into(), id },
                is_renamed: marks.contains('n'),
                is_fenced: marks.contains('f'),
                motion: match marks.chars().last() {
                    Some('r') => Motion::Running,
                    Some('s') => Motion::Stalled("it is throttled".into()),
                    Some('d') => Motion::Halted("Stopped at DDL".into()),
                    _ => Motion::Held,
                },
                position: GtidSet::parse(&format!("a:{position}")).unwrap(),
                source: format!("filter:{{{rules}}}").into(),
                tables: tables.chars().map(String::from).collect(),
                tags: "g".into(),
                digest: String::new(),
            })
        };
        let streams = (1..).zip(streams.split(", ")).map(stream).collect();
        PairScene { source: target.clone(), target, now: 0, streams }
    };
    let pairs = targets.iter().enumerate().map(pair).collect();
    MergeScene { pairs, has_workflow: true, ..MergeScene::default() }
}

/// The steps and the turns of its course while the scene stays as it is, and how that ends.
fn follow(course: Course, scene: &MergeScene, seconds: u64) -> String {
    let (mut task, mut story) = (task(course), Vec::new());
    let mut calls = Calls { elapsed: Duration::from_secs(seconds), ..Calls::default() };
    loop {
        match decide::next(&task, scene, &calls) {
            Next::Do(step) => {
                assert!(step == Step::CarryTags || !statements::of(step, &task, scene).is_empty());
                story.extend((!calls.has(step)).then(|| step.name().to_owned()));
                calls.made.push(Call { step, answer: Ok(()), took: Duration::ZERO });
            }
            Next::Revise(Task::Merge(revised)) => {
                task = *revised;
                story.push(format!("{:?}", task.course));
            }
            end => return format!("{} > {end:?}", story.join(" > ")),
        }
        assert!(calls.made.len() + story.len() < 40, "it goes round: {story:?}");
    }
}

#[track_caller]
fn assert_story(course: Course, scene: &MergeScene, beginning: &str) {
    let story = follow(course, scene, 0);
    assert!(story.starts_with(beginning), "{story}");
}

#[test]
fn members_that_have_overshot_are_aligned_again_but_not_for_ever() {
    let crossed = scene(&["a 1-5:7 f, b 1-6 f"]);
    assert_story(
        Course::Forward,
        &crossed,
        "align > Back(\"the members come to no common position\") > put back",
    );
    let [order] = &statements::of(Step::Align, &task(Course::Forward), &crossed)[..] else {
        panic!()
    };
    assert!(order.statements[0].contains("when id in (1, 2) then 'MySQL56/a:1-7,"), "{order:?}");
}

#[test]
fn a_member_is_waited_for_while_it_gets_anywhere() {
    let waits = |marks: &str, seconds| {
        follow(Course::Forward, &scene(&[&format!("a 1-9 f, b 1-5 {marks}")]), seconds)
            .starts_with(" > Watch")
    };
    assert_eq!(
        [waits("fs", 29), waits("fs", 31), waits("fr", 599), waits("fr", 601)],
        [true, false, true, false]
    );
}

#[test]
fn rows_that_have_changed_since_their_merge_are_never_started() {
    for changed in
        ["a 1-5 nf, b 1-5 nf", "ab 1-5 nf, b 1-7 nf", "ab 1-5 nf, b 1-5 n", "ab 1-5 nf, -"]
    {
        let cause = "Back(\"another command has changed the streams on to/0\") > put back";
        assert_story(Course::Forward, &scene(&[changed, "ab 1-5 nf, b 1-5 nf"]), cause);
        // Once another shard has started, this one is taken apart to be merged again.
        assert_story(
            Course::Starting,
            &scene(&[changed, "ab 1-9 nr, b 1-5 nf"]),
            "put back > Wait",
        );
    }
}

#[test]
fn rows_that_may_have_run_as_one_are_never_put_back() {
    for started in ["ab 1-5 n, b 1-5 nf", "ab 1-7 nf, b 1-5 nf", "-, b 1-5 nf"] {
        let scene = scene(&[started, "ab 1-5 nf, b 1-5 nf"]);
        assert_story(Course::Back("why".into()), &scene, "Starting > start streams > Wait");
    }
    let silent = MergeScene { silence: Some("down".into()), ..scene(&["ab 1-5 nf, b 1-5 nf"]) };
    assert_story(Course::Starting, &silent, "start streams > Wait");
    assert_story(Course::Forward, &silent, "Back(\"down\") > put back > Wait");
}

#[test]
fn harm_that_is_done_after_the_start_is_no_success() {
    let lost_rules = "Damaged(\"stream to/0/1 has lost some of its rules\") > carry tags > Fail";
    assert_story(Course::Starting, &scene(&["a 1-9 nr, -"]), lost_rules);
    let has_run = "Damaged(\"stream to/0/2 has run while parked\") > delete streams";
    assert_story(Course::Starting, &scene(&["ab 1-9 nr, b 1-7 nr"]), has_run);
    let cancelled = MergeScene { has_workflow: false, ..scene(&["-, -"]) };
    assert_story(Course::Starting, &cancelled, "carry tags > Fail(\"it was merged, and w is gone");
}

#[test]
fn a_shard_that_a_failover_has_set_back_respects_a_ddl_and_a_stop() {
    let waits = " > Wait(\"the merged workflow has started on some shards, and";
    let halted = scene(&["a 1-5 f, b 1-3 fd", "ab 1-9 nr, b 1-5 nf"]);
    assert_story(Course::Starting, &halted, &format!("{waits} stream to/0/2 of 'w_b' has halted"));
    let stopped =
        MergeScene { stop: Some(7), ..scene(&["a 1-5 f, b 1-3 f", "ab 1-9 n, b 1-5 nf"]) };
    assert_story(Course::Starting, &stopped, &format!("{waits} a stop"));
}

#[test]
fn a_member_that_vitess_has_locked_is_put_back_last() {
    let (keyspace, workflow) = ("to".into(), Some("w_b".into()));
    let lock =
        VitessLock { keyspace, workflow, holder: <_>::default(), waiting: 0, lease: Some(255) };
    let locked = |streams| MergeScene { locks: vec![lock.clone()], ..scene(&[streams]) };
    let orders =
        statements::of(Step::PutBack, &task(Course::Back("why".into())), &locked("a 1 f, b 1 f"));
    assert!(orders[0].statements[0].contains("where id in (1) and"), "{orders:?}");
    assert!(
        follow(Course::Back("why".into()), &locked("a 1 r, b 1 f"), 0).contains("lease revoke ff")
    );
}
