//! SIGTERM and KILL in the middle of a change.

use std::net::TcpStream;

use crate::rig::*;
use crate::support::*;

#[test]
fn sigterm_lets_a_change_finish() {
    for client_stays in [true, false] {
        let rig = Setup::default().limit("shutdown_timeout", "10m").start();
        let node = &rig.nodes[0];
        let trap = Trap::set(&node.shards[WEAK], Step::Commit, Phase::Before);
        let call = node.spawn(STOP);
        trap.wait();
        if !client_stays {
            node.front.cut();
        }
        node.proxy.signal(Signal::TERM);
        eventually("the proxy stops accepting", || {
            TcpStream::connect(node.proxy.address()).is_err()
        });
        assert_eq!(node.proxy.status(), None);

        node.shards[WEAK].heal();
        assert_eq!(call.join().unwrap().ok().map(|done| done.affected), client_stays.then_some(4));
        assert_eq!(node.proxy.wait().code(), Some(0));
        rig.assert_shards(["/Stopped"; 2]);
        assert_eq!(rig.pending(), 0);
        assert_eq!(rig.ask_journal("select count(*) from vrproxy_turns"), 0);
    }
}

#[test]
fn sigterm_leaves_a_change_past_the_deadline_to_the_next_start() {
    let setup = Setup::default().limit("shutdown_timeout", "1s").limit("shard_timeout", "1h");
    let mut rig = setup.start();
    let node = &mut rig.nodes[0];
    let trap = Trap::set(&node.shards[WEAK], Step::Commit, Phase::Before);
    let call = node.spawn(STOP);
    trap.wait();
    node.proxy.signal(Signal::TERM);
    assert_eq!(node.proxy.wait().code(), Some(0));
    let failure = call.join().unwrap().unwrap_err();
    assert!(matches!(failure.code, 0 | 1180), "{failure:?}");

    node.shards[WEAK].cut();
    node.shards[WEAK].heal();
    node.restart();
    rig.wait_for_status(1, "done");
    rig.assert_shards(["/Stopped"; 2]);
}

#[test]
fn kill_does_not_stop_a_change_that_the_journal_has() {
    for step in [Step::Record, Step::Commit, Step::Reload] {
        let setup = Setup { storage: Storage::Mysql, ..Setup::default() };
        let rig = setup.limit("recovery_interval", "0s").limit("turn_lease", "1m").start();
        let link = rig.nodes[0].link(step, WEAK);
        let trap = Trap::set(link, step, Phase::Before);
        let mut client = rig.client();
        let id = client.id();
        let call = std::thread::spawn(move || client.run(STOP));
        trap.wait();
        rig.client().execute(&format!("kill query {id}"));
        link.heal();
        assert_eq!(call.join().unwrap().unwrap().done.affected, 4, "{step:?}");
        rig.assert_shards(["/Stopped"; 2]);
    }
}
