//! A write that meets another: one that is pending, committing, or frozen.

use crate::rig::*;
use crate::support::*;

#[test]
fn a_write_first_finishes_what_is_pending() {
    for (statement, expected) in [
        ("set tags = tag_add(tags, 'x') where workflow = 'w'", "new,x/Running"),
        // As the shards stand, these match half of the workflow.
        ("set tags = 'x' where has_tag(tags, 'new')", "x/Running"),
        ("set state = 'Stopped' where workflow = 'w' and tags = ''", "new/Running"),
        // As the shards stand, this changes half of it.
        ("set tags = '' where workflow = 'w'", "/Running"),
    ] {
        let rig = Rig::without_recovery();
        rig.half_done(TAG);
        rig.nodes[0].shards[WEAK].heal();
        rig.client().execute(&format!("update vreplication {statement}"));
        assert_eq!(rig.status(1), "done");
        rig.assert_shards([expected; 2]);
    }
}

#[test]
fn a_write_that_seems_to_change_nothing_is_not_overtaken_by_a_pending_change() {
    let rig = Rig::without_recovery();
    rig.half_done(TAG);
    rig.nodes[0].shards[WEAK].heal();
    rig.client()
        .execute("update vreplication set tags = '' where workflow = 'w' and shard = '80-'");
    assert_eq!(rig.status(1), "done");
    rig.assert_shards(["new/Running", "/Running"]);
}

#[test]
fn a_change_that_is_stuck_holds_up_only_its_own_streams() {
    let setup = Setup { workflows: &["w", "w2"], ..Setup::default() };
    let rig = setup.limit("recovery_age", "0s").start();
    rig.half_done(STOP);
    rig.nodes[0].shards[WEAK].heal();
    assert_eq!(rig.client().execute(&TAG.replace("'w'", "'w2'")).affected, 4);
    rig.client().refused(1205, TAG).mentions("Change 1");

    // A later change to the rest of the workflow is made, and recovered too.
    lose_commit(&rig.nodes[0].shards[0]);
    rig.client().refused(1180, &format!("{TAG} and shard <> '80-'"));
    rig.nodes[0].shards[0].heal();
    rig.wait_for_status(3, "done");
    rig.assert_shards(["new/Stopped", "/Running"]);
}

fn lose_commit(link: &Relay) {
    link.intercept(
        |_, _, bytes| if Step::Commit.is_in(bytes) { Verdict::Cut } else { Verdict::Pass },
    );
}

#[test]
fn a_write_does_not_act_on_half_of_one_that_is_committing() {
    let rig = Setup { proxies: 2, ..Setup::default() }.start();
    let link = &rig.nodes[0].shards[WEAK];
    let trap = Trap::set(link, Step::Commit, Phase::Before);
    let first = rig.nodes[0].spawn(TAG);
    trap.wait();
    eventually("one shard has committed", || rig.cluster.column("w", "tags")[0] == "new");
    let gathered = Trap::set(&rig.nodes[1].shards[WEAK], Step::Gather, Phase::After);
    let second =
        rig.nodes[1].spawn("update vreplication set state = 'Stopped' where has_tag(tags, 'new')");
    gathered.wait();
    link.heal();
    first.join().unwrap().unwrap();
    rig.nodes[1].shards[WEAK].heal();
    assert_eq!(second.join().unwrap().unwrap().affected, 4);
    rig.assert_shards(["new/Stopped"; 2]);
}

#[test]
fn a_proxy_that_wakes_up_undoes_nothing() {
    for (step, phase) in [(Step::Record, Phase::After), (Step::Commit, Phase::After)] {
        let setup = Setup { storage: Storage::Mysql, proxies: 2, ..Setup::default() };
        let mut rig = setup.limit("shard_timeout", "5s").start();
        let trap = Trap::set(rig.nodes[0].link(step, WEAK), step, phase);
        let call = rig.nodes[0].spawn(STOP);
        trap.wait();
        let victim = Victim { node: 0, shard: WEAK, step };
        Fault::ProxyFrozen.inject(&rig, victim);
        rig.wait_for_status(1, "done");
        rig.nodes[1].spawn(START).join().unwrap().unwrap();
        Fault::ProxyFrozen.mend(&mut rig, victim);
        let answer = call.join().unwrap();
        assert!(matches!(answer, Ok(_) | Err(Failure { code: 1180, .. })), "{answer:?}");
        rig.assert_shards(["/Running"; 2]);
        assert_eq!(rig.status(1), "done");
    }
}
