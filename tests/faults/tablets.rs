//! A change that is stored, and a tablet that picks it up late or not at all.

use crate::rig::*;
use crate::support::*;

#[test]
fn a_tablet_that_does_not_answer_is_asked_again() {
    let rig = Setup::default().limit("reload_timeout", "3s").start();
    let link = &rig.nodes[0].tablets[WEAK];
    Trap::set(link, Step::Reload, Phase::Before);
    rig.client().refused(1180, STOP).mentions("not reloaded").mentions("customer/80-");
    assert_eq!(rig.cluster.column("w", "state"), ["Stopped"; 4]);
    assert_eq!(rig.progress()[2..], ["not reloaded"; 2]);
    link.cut();
    link.heal();
    rig.wait_for_status(1, "done");
    rig.assert_shards(["/Stopped"; 2]);
}

#[test]
fn a_stop_that_reaches_the_tablet_late_undoes_no_start() {
    let rig = Setup { proxies: 2, ..Setup::default() }.limit("reload_timeout", "3s").start();
    let (link, tablet) = (&rig.nodes[0].tablets[WEAK], &rig.tablets[WEAK]);
    let trap = Trap::set(link, Step::Reload, Phase::Before);
    let call = rig.nodes[0].spawn(STOP);
    trap.wait();
    // A gRPC call ends in a frame of its own, which the proxy must get the time to send.
    rig.client().execute("select 1");
    // Frozen, the proxy does not even cancel its call.
    rig.nodes[0].proxy.signal(Signal::STOP);
    rig.wait_for_status(1, "done");
    rig.nodes[1].spawn(START).join().unwrap().unwrap();
    let calls = tablet.calls();
    link.heal();
    eventually("the old call has run", || tablet.calls() > calls);
    rig.nodes[0].proxy.signal(Signal::CONT);
    let _ = call.join().unwrap();
    rig.assert_shards(["/Running"; 2]);
}

#[test]
fn a_silent_tablet_does_not_keep_an_operator_from_deciding() {
    let setup = Setup::default().limit("shard_timeout", "5s").limit("reload_timeout", "1h");
    let rig = setup.start();
    let link = &rig.nodes[0].tablets[WEAK];
    rig.half_done(STOP);
    link.hang();
    rig.nodes[0].shards[WEAK].heal();
    eventually("recovery has come to the tablet", || {
        rig.cluster.column("w", "state") == ["Stopped"; 4]
    });
    rig.client().refused(1205, TAG).mentions("ABANDON CHANGE 1");
    rig.client().execute("abandon change 1");
}

#[test]
fn recovery_does_not_start_a_stream_that_was_stopped_after_the_change() {
    let rig = Rig::without_recovery();
    rig.client().execute(STOP);
    let link = &rig.nodes[0].tablets[WEAK];
    let trap = Trap::set(link, Step::Reload, Phase::Before);
    let call = rig.nodes[0].spawn(START);
    trap.wait();
    link.cut();
    call.join().unwrap().unwrap_err().mentions("not reloaded");
    rig.admin(WEAK).execute(STOP);
    link.heal();

    let mut client = rig.client();
    client.execute("retry change 2");
    assert!(client.warnings()[0].message.contains("customer/80-"));
    assert_eq!(rig.status(2), "overtaken");
    rig.assert_shards(["/Running", "/Stopped"]);
}

#[test]
fn only_an_operator_starts_a_stream_past_a_ddl() {
    let rig = Setup::default().start();
    rig.client().execute(STOP);
    rig.half_done(START);
    // For all that the proxy knows, the start was committed, and the stream has met a DDL since.
    rig.admin(WEAK).execute(
        "update vreplication set message = 'Stopped at DDL drop table t' where workflow = 'w'",
    );
    rig.nodes[0].shards[WEAK].heal();
    rig.client().refused(1205, TAG).mentions("DDL");
    rig.assert_shards(["/Running", "/Stopped"]);
    rig.client().execute("retry change 2");
    rig.assert_shards(["/Running"; 2]);
}

#[test]
fn a_stream_that_writes_running_over_its_stop_is_stopped_all_the_same() {
    let rig = Rig::without_recovery();
    let link = &rig.nodes[0].tablets[WEAK];
    let trap = Trap::set(link, Step::Reload, Phase::Before);
    let call = rig.nodes[0].spawn(STOP);
    trap.wait();
    rig.admin(WEAK).execute(START);
    link.heal();
    call.join().unwrap().unwrap();
    rig.assert_shards(["/Stopped"; 2]);
}
