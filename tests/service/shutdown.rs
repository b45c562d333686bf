//! SIGTERM and SIGINT.

use std::thread::{JoinHandle, spawn};

use crate::*;

/// A proxy with a change in flight: one shard has committed it, and the other's COMMIT is held.
struct MidCommit {
    cluster: Cluster,
    relay: Relay,
    proxy: Proxy,
    monitor: Monitor,
    answer: JoinHandle<Result<Table, Failure>>,
}

impl MidCommit {
    fn start(shutdown_timeout: &str) -> Self {
        let cluster = customer();
        let relay = cluster.shard(400).relay();
        let config = cluster.config().via(400, &relay).set("limits.turn_lease", "3s");
        let config = config.set("limits.shard_timeout", "10m").set("limits.lock_timeout", "5m");
        let (proxy, monitor) =
            Monitor::start(config.set("limits.shutdown_timeout", shutdown_timeout));
        let (held, mut client) = (at_commit(&relay, Verdict::Hang), proxy.client());
        let answer = spawn(move || client.run(TAG));
        held.recv_timeout(PATIENCE).unwrap();
        eventually("one shard has it", || cluster.column("cust2cust", "tags")[0] == "a,b");
        Self { cluster, relay, proxy, monitor, answer }
    }

    /// The proxy ends without the second shard, and its next run finishes the change.
    fn assert_cut_short(mut self, words: &str) {
        assert_eq!(self.proxy.wait().code(), Some(0));
        self.proxy.wait_for_log(words);
        self.answer.join().unwrap().unwrap_err();
        self.relay.cut();
        assert_ne!(self.cluster.column("cust2cust", "tags")[1], "a,b");

        self.relay.heal();
        self.proxy.restart();
        eventually("both have it", || self.cluster.column("cust2cust", "tags") == ["a,b", "a,b"]);
    }
}

#[test]
fn idle_clients_and_open_transactions_do_not_hold_the_proxy_up() {
    let cluster = customer();
    let before = cluster.snapshot();
    for signal in [Signal::TERM, Signal::INT] {
        let (proxy, monitor) =
            Monitor::start(cluster.config().set("limits.shutdown_timeout", "1h"));
        let _silent = [proxy.address(), monitor.0].map(|port| TcpStream::connect(port).unwrap());
        let mut client = proxy.client();
        client.execute("begin");
        client.execute(TAG);
        proxy.signal(signal);
        assert_eq!(proxy.wait().code(), Some(0));
        assert!(proxy.log().ends_with("INFO stopped\n"));
        client.run("commit").unwrap_err();
    }
    cluster.assert_unchanged(&before);
}

#[test]
fn a_change_in_flight_is_finished_and_answered() {
    let MidCommit { cluster, relay, proxy, monitor, answer } = MidCommit::start("1h");
    proxy.signal(Signal::TERM);
    eventually("the port is closed", || TcpStream::connect(proxy.address()).is_err());
    assert_eq!(monitor.get("/readyz"), (503, "Shutting down.\n".into()));
    assert_eq!(monitor.get("/healthz").0, 200);

    relay.heal();
    assert_eq!(answer.join().unwrap().unwrap().done.affected, 2);
    assert_eq!(proxy.wait().code(), Some(0));
    assert_eq!(cluster.column("cust2cust", "tags"), ["a,b", "a,b"]);
}

#[test]
fn the_wait_ends_at_shutdown_timeout() {
    let change = MidCommit::start("200ms");
    change.proxy.signal(Signal::TERM);
    change.assert_cut_short("stopped at shutdown_timeout");
}

#[test]
fn a_second_signal_ends_the_wait() {
    let change = MidCommit::start("1h");
    change.proxy.signal(Signal::INT);
    change.proxy.wait_for_log("shutting down");
    change.proxy.signal(Signal::INT);
    change.assert_cut_short("stopping at once");
}
