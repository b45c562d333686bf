//! Each fault, before and after each step of a write that tags and stops a workflow, and of one
//! that only tags it.

use crate::checker::{Told, Write, check, reach};
use crate::rig::*;
use crate::support::*;

fn at_every_step(fault: Fault, storage: Storage) {
    let needs_server = matches!(fault, Fault::ShardKilled | Fault::ShardDemoted);
    let private: &[usize] = if needs_server { &[WEAK] } else { &[] };
    let mut setup = Setup { storage, private, ..Setup::hasty() };
    if !matches!(fault, Fault::ProxyFrozen | Fault::LinkSilent) {
        // No time limit needs to run out, and one that did would hide the fault.
        setup = setup.limit("shard_timeout", "5s").limit("reload_timeout", "5s");
    }
    let mut rig = setup.start();
    let replication = Replication::start(&rig);
    let mut names = (0..).map(|n| [format!("w{n}")]);
    let mut workflow = ["w".to_owned()];
    let seen =
        |step: &Step| *step != Step::Update && (storage == Storage::Mysql || !step.is_journal());
    let stopping = Step::ALL.into_iter().filter(seen).map(|step| (step, Some("Stopped")));
    for (step, state) in stopping.chain([(Step::Lock, None), (Step::Commit, None)]) {
        for phase in [Phase::Before, Phase::After] {
            // On a busy machine, a write may time out before it comes to the step.
            let struck = names.by_ref().take(10).any(|new| {
                rig.renew(&std::mem::replace(&mut workflow, new.clone()), &new);
                strike(&mut rig, &replication, &workflow, state, fault, step, phase)
            });
            assert!(struck, "no write came to {step:?}");
        }
    }
    replication.assert_never_stalled();
}

/// Runs one write, and says whether the fault met it.
fn strike(
    rig: &mut Rig,
    replication: &Replication,
    workflow: &[String; 1],
    state: Option<&'static str>,
    fault: Fault,
    step: Step,
    phase: Phase,
) -> bool {
    let victim = Victim { node: 0, shard: WEAK, step };
    let trap = Trap::set(rig.nodes[0].link(step, WEAK), step, phase);
    let and_state = state.map(|state| format!(", state = '{state}'")).unwrap_or_default();
    let call = rig.nodes[0].spawn(&format!(
        "update vreplication set tags = 'new'{and_state} where workflow = '{}'",
        workflow[0]
    ));
    let struck = trap.wait_unless(|| call.is_finished());
    let recorded = struck && (step, phase) >= (Step::Record, Phase::After);
    if struck {
        fault.inject(rig, victim);
        if fault != Fault::ProxyFrozen {
            eventually("the client has its answer", || call.is_finished());
        }
        if fault != Fault::ShardKilled {
            replication.wait_for_progress();
        }
        if matches!(fault, Fault::ProxyKilled | Fault::ProxyFrozen) {
            eventually("the other proxy has finished the change", || rig.pending() == 0);
        }
    }
    let stored_so_far = (fault != Fault::ShardKilled).then(|| rig.streams(workflow));
    let answered = call.is_finished();
    if struck {
        fault.mend(rig, victim);
    }
    rig.nodes[0].links().for_each(Relay::heal);

    let answer = call.join().unwrap();
    let case = format!("{fault:?} {phase:?} {step:?}{and_state}: {answer:?}");
    println!("{case}");
    let (tag, workflows, told) = ("new".to_owned(), workflow.to_vec(), Told::by(&answer));
    let write = Write { tag, workflows, state, wave: 0, told };
    if let Some(streams) = stored_so_far.filter(|_| answered && told == Told::Done) {
        assert_eq!(
            check(std::slice::from_ref(&write), &streams),
            [].into(),
            "OK too early: {case}"
        );
    }
    let streams = wait_for("the change is finished", || {
        Some(rig.streams_at_rest(workflow)).filter(|_| rig.pending() == 0)
    });
    assert_eq!(check(std::slice::from_ref(&write), &streams), [].into(), "{case}\n{streams:?}");
    assert!(!recorded || reach(&write, &streams) == (4, 4), "recorded, and not applied: {case}");
    struck
}

#[test]
fn the_proxy_is_killed() {
    at_every_step(Fault::ProxyKilled, Storage::Mysql);
}

#[test]
fn the_proxy_is_killed_beside_another_on_its_sqlite_file() {
    at_every_step(Fault::ProxyKilled, Storage::Sqlite);
}

#[test]
fn the_proxy_is_frozen() {
    at_every_step(Fault::ProxyFrozen, Storage::Mysql);
}

#[test]
fn a_shard_is_killed() {
    at_every_step(Fault::ShardKilled, Storage::Mysql);
}

#[test]
fn a_shard_turns_read_only() {
    at_every_step(Fault::ShardDemoted, Storage::Mysql);
}

#[test]
fn a_statement_or_its_answer_is_lost() {
    at_every_step(Fault::ConnectionLost, Storage::Mysql);
}

#[test]
fn a_shard_a_tablet_or_the_journal_is_cut_off() {
    at_every_step(Fault::LinkCut, Storage::Mysql);
}

#[test]
fn a_shard_a_tablet_or_the_journal_does_not_answer() {
    at_every_step(Fault::LinkSilent, Storage::Mysql);
}

#[test]
fn the_client_hangs_up() {
    at_every_step(Fault::ClientGone, Storage::Mysql);
}
