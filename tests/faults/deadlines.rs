//! KILL and the time limit end a statement that waits, and never the recovery that it has begun.

use crate::rig::*;
use crate::support::*;

/// Runs a statement, kills it once `is_waiting` holds, and returns its error.
fn killed(rig: &Rig, statement: &str, is_waiting: impl FnOnce()) -> Failure {
    let mut victim = rig.client();
    let id = victim.id();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| victim.refused(1317, statement));
        is_waiting();
        rig.client().execute(&format!("kill query {id}"));
        running.join().unwrap()
    })
}

#[test]
fn recovery_outlives_the_write_that_began_it() {
    let rig = Rig::without_recovery();
    rig.half_done(STOP);
    rig.nodes[0].shards[WEAK].heal();
    // Recovery has stored the stop on the weak shard, and its tablet has not heard of it yet.
    let trap = Trap::set(&rig.nodes[0].shards[WEAK], Step::Commit, Phase::After);
    killed(&rig, TAG, || trap.wait()).mentions("Nothing changed");
    assert_eq!(rig.status(1), "pending");

    rig.nodes[0].shards[WEAK].heal();
    rig.wait_for_status(1, "done");
    rig.assert_shards(["/Stopped"; 2]);
}

#[test]
fn a_decision_that_waits_for_its_lock_obeys_kill_and_the_time_limit() {
    let setup = Setup::default().limit("recovery_interval", "0s").limit("turn_timeout", "1h");
    let rig = setup.limit("statement_timeout", "5s").limit("shard_timeout", "1h").start();
    rig.half_done(TAG);
    let link = &rig.nodes[0].shards[WEAK];
    link.heal();
    let trap = Trap::set(link, Step::Update, Phase::Before);
    let holder = rig.nodes[0].spawn("retry change 1");
    trap.wait();

    for statement in ["retry change 1", "abandon change 1"] {
        let is_listed = |count| {
            let running = rig.client().lines("show processlist");
            running.iter().filter(|line| line.ends_with(" change 1")).count() == count
        };
        killed(&rig, statement, || eventually("it runs", || is_listed(2)));
    }
    rig.client().refused(3024, "abandon change 1").mentions("Nothing changed");

    // The first RETRY is past its point of no return, and so past its time limit too.
    link.heal();
    assert_eq!(holder.join().unwrap().unwrap().affected, 2);
    assert_eq!(rig.status(1), "done");
    rig.nodes[0].proxy.wait_for_log("CHANGE 1\" outcome=done");
    let log = rig.nodes[0].proxy.log();
    let outcomes = |outcome| log.matches(&format!("CHANGE 1\" outcome={outcome}")).count();
    assert_eq!((outcomes("refused"), outcomes("done")), (3, 1), "{log}");
}

#[test]
fn a_commit_that_is_killed_says_that_its_transaction_is_over() {
    let rig = Rig::without_recovery();
    let trap = Trap::set(&rig.nodes[0].shards[WEAK], Step::Lock, Phase::After);
    let failure = killed(&rig, &format!("begin; {TAG}; commit"), || trap.wait());
    failure.mentions("Nothing changed. The transaction was rolled back.");
    rig.nodes[0].shards[WEAK].heal();
    assert_eq!(rig.client().execute(STOP).affected, 4);
    rig.assert_shards(["/Stopped"; 2]);
}

#[test]
fn a_read_only_transaction_decides_nothing() {
    let rig = Rig::without_recovery();
    rig.half_done(TAG);
    rig.nodes[0].shards[WEAK].heal();
    let mut client = rig.client();
    client.execute("start transaction read only");
    for statement in ["retry change 1", "abandon change 1", "undo change 1"] {
        client.refused(1792, statement);
    }
    assert_eq!(rig.status(1), "pending");
    rig.assert_shards(["new/Running", "/Running"]);
}
