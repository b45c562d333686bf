//! A stop gets through, whatever else is going on.
//!
//! Most time limits here outlast the tests' patience, and what is in the way stays there until the
//! stop has been answered. So a stop that waited for it would fail its test.

use std::thread::{JoinHandle, sleep, spawn};
use std::time::Duration;

use crate::rig::*;
use crate::support::*;

/// Longer than the proxy trusts an idle connection.
const IDLE: Duration = Duration::from_millis(1200);
const TIME_LIMITS: [&str; 4] =
    ["shard_timeout", "lock_timeout", "turn_timeout", "statement_timeout"];

fn patient() -> Setup {
    TIME_LIMITS.into_iter().fold(Setup::default(), |setup, key| setup.limit(key, "1h"))
}

fn add_tag(tag: &str, workflow: &str) -> String {
    format!("update vreplication set tags = tag_add(tags, '{tag}') where workflow = '{workflow}'")
}

/// Reads that differ, so that none can share another's trip.
fn start_readers(rig: &Rig, count: usize) -> Vec<JoinHandle<Answer>> {
    let read = |n| format!("select * from vreplication where workflow = 'poll{n}'");
    (0..count).map(|n| rig.nodes[0].spawn(&read(n))).collect()
}

#[track_caller]
fn assert_all_succeed(calls: impl IntoIterator<Item = JoinHandle<Answer>>) {
    for call in calls {
        call.join().unwrap().unwrap();
    }
}

fn position(bytes: &[u8], words: &str) -> Option<usize> {
    bytes.windows(words.len()).position(|window| window == words.as_bytes())
}

#[test]
fn readers_take_no_connection_that_a_write_needs() {
    let rig = patient().start();
    let link = &rig.nodes[0].shards[WEAK];
    link.intercept(|_, _, it| position(it, "poll").map_or(Verdict::Pass, |_| Verdict::Strand));
    let readers = start_readers(&rig, 40);
    rig.nodes[0].proxy.wait_for_statements("poll", 40);

    rig.client().execute(STOP);
    rig.client().execute(TAG);
    rig.assert_shards(["new/Stopped"; 2]);
    assert!(!readers.iter().any(JoinHandle::is_finished));
    link.heal();
    assert_all_succeed(readers);
}

#[test]
fn a_wait_in_the_proxys_own_queue_is_no_fault_of_the_shard() {
    let rig = Setup::default().limit("shard_timeout", "5s").start();
    // Four reads at a time, each 0.4 s or more: the last waits for longer than `shard_timeout`.
    rig.nodes[0].shards[WEAK].delay(Duration::from_millis(200));
    assert_all_succeed(start_readers(&rig, 64));
}

#[test]
fn a_stop_that_leaves_out_a_frozen_shard_passes_the_writes_that_wait_for_it() {
    for (storage, stopper) in [(Storage::Sqlite, 0), (Storage::Mysql, 1)] {
        let rig = Setup { storage, proxies: 2, ..patient() }.start();
        let link = &rig.nodes[0].shards[WEAK];
        let frozen = Trap::set(link, Step::Lock, Phase::Before);
        let taggers = Vec::from_iter((0..6).map(|_| rig.nodes[0].spawn(&add_tag("t", "w"))));
        frozen.wait();
        rig.nodes[0].proxy.wait_for_statements("tag_add", 6);

        rig.nodes[stopper].proxy.client().execute(&format!("{STOP} and shard <> '80-'"));
        rig.assert_shards(["/Stopped", "/Running"]);
        link.heal();
        assert_all_succeed(taggers);
        rig.assert_shards(["t/Stopped", "t/Running"]);
    }
}

#[test]
fn only_one_probe_waits_for_a_shard_that_is_known_to_be_silent() {
    let rig = Setup::default().limit("shard_timeout", "3s").start();
    let (link, mut client) = (&rig.nodes[0].shards[WEAK], rig.client());
    link.hang();
    client.refused(1429, TAG).mentions("customer/80-");
    let attempts = link.connections();
    for _ in 0..40 {
        client.refused(1429, TAG).mentions("customer/80-");
    }
    assert!(link.connections() < attempts + 20, "the writes have tried the shard themselves");

    link.heal();
    eventually("the shard is used again", || client.run(TAG).is_ok());
    rig.assert_shards(["new/Running"; 2]);
}

#[test]
fn writes_that_wait_for_a_global_read_lock_hold_up_no_other_server() {
    let cluster = Cluster::builder().only(&[100, 400]).private(400).start();
    let (healthy, locked) = (cluster.shard(100), cluster.shard(400));
    healthy.add_stream("w", "");
    let workflows = Vec::from_iter((0..80).map(|n| format!("t{n}")));
    workflows.iter().for_each(|workflow| _ = locked.add_stream(workflow, ""));
    let patient = |config: ProxyConfig, key| config.set(&format!("limits.{key}"), "1h");
    let proxy = TIME_LIMITS.into_iter().fold(cluster.config(), patient).start();

    let mut backup = locked.admin();
    backup.execute("flush tables with read lock");
    let tag = |workflow: &String| {
        let (mut client, statement) = (proxy.client_as("tagger"), add_tag("t", workflow));
        spawn(move || client.run(&statement).map(|table| table.done))
    };
    let taggers = Vec::from_iter(workflows.iter().map(tag));
    proxy.wait_for_statements("tag_add", 80);
    eventually("some wait on the server", || cluster.running_statements().len() >= 4);

    proxy.client().execute(STOP);
    proxy.client_as("tagger").execute(&format!("{TAG} and keyspace = 'commerce'"));
    assert_eq!(cluster.column("w", "concat(tags, '/', state)"), ["new/Stopped"]);
    backup.execute("unlock tables");
    assert_all_succeed(taggers);
    assert_eq!(backup.value("select count(*) from vreplication where tags = 't'"), "80");
}

#[test]
fn a_slow_expression_gives_way_to_a_stop() {
    let rig = patient().start();
    let mut tagger = rig.nodes[0].proxy.client_as("tagger");
    let id = tagger.id();
    let slow = format!("update vreplication set tags = ({}) where workflow = 'w'", endless_query());
    let call = spawn(move || tagger.refused(1317, &slow));
    eventually("it is being evaluated", || {
        rig.cluster.running_statements().iter().any(|it| it.contains("crc32"))
    });

    rig.client().execute(STOP);
    rig.client().execute(&format!("kill query {id}"));
    call.join().unwrap();
    rig.assert_shards(["/Stopped"; 2]);
}

/// Hours of work for MySQL, on a dozen rows.
fn endless_query() -> String {
    let each =
        |pattern: &str| Vec::from_iter((0..11).map(|n| pattern.replace('#', &n.to_string())));
    let (tables, ids) = (each("vreplication v#").join(", "), each("v#.id").join(", "));
    format!("select count(*) from {tables} where crc32(concat({ids})) = 7")
}

#[test]
fn a_group_that_grows_at_every_reading_is_stopped_in_whole_workflows() {
    let rig = patient().start();
    rig.client().execute(TAG);
    let (link, mut client) = (&rig.nodes[0].shards[WEAK], rig.client());
    let mut reading = Trap::set(link, Step::Gather, Phase::Before);
    let call = spawn(move || {
        client.execute("update vreplication set state = 'Stopped' where has_tag(tags, 'new')");
        client.warnings()
    });
    let mut joined = Vec::new();
    while reading.wait_unless(|| call.is_finished()) {
        let workflow = format!("late{}", joined.len());
        rig.cluster.shards.iter().for_each(|it| _ = it.add_stream(&workflow, "tags = 'new'"));
        joined.push(workflow);
        reading = Trap::set(link, Step::Gather, Phase::Before);
        link.resume();
    }

    let warnings = call.join().unwrap();
    rig.assert_shards(["new/Stopped"; 2]);
    for workflow in &joined {
        let states = rig.cluster.column(workflow, "state");
        assert_eq!(states[0], states[1], "{workflow} is split");
    }
    let is_named = |workflow: &&String| warnings.iter().any(|it| it.message.contains(*workflow));
    let named = joined.iter().find(is_named).expect("no warning names a late workflow");
    assert_eq!(rig.cluster.column(named, "state"), ["Running"; 2]);
}

#[test]
fn connections_that_a_firewall_has_forgotten_fail_no_statement() {
    let setup = Setup { storage: Storage::Mysql, ..Setup::default() };
    // With "0s" the journal is still read every two seconds, and so is not idle.
    let rig = setup.limit("shard_timeout", "8s").limit("recovery_interval", "1h").start();
    let (node, mut client) = (&rig.nodes[0], rig.client());
    client.execute(&format!("{STOP}; {START}; {}", TAG.replace("'new'", "lower('NEW')")));
    assert_all_succeed(start_readers(&rig, 16));
    sleep(IDLE);
    node.shards.iter().chain(&node.tablets).for_each(Relay::forget_connections);
    node.journal.forget_connections();

    client.execute(STOP);
    client.execute(&TAG.replace("'new'", "upper(tags)"));
    rig.assert_shards(["NEW/Stopped"; 2]);
    assert_all_succeed(start_readers(&rig, 16));
}

#[test]
fn an_address_that_has_moved_is_followed_to_the_new_primary() {
    let rig = Setup { private: &[WEAK], ..Setup::default() }.start();
    let (standby, link, mut client) = (rig.standby(), &rig.nodes[0].shards[WEAK], rig.client());
    let (old, new) = (&rig.cluster.shards[WEAK].server, &standby.shards[0].server);
    let fail_over = |from: &Server, to: &Server| {
        from.set_read_only(true);
        to.set_read_only(false);
        link.retarget(to.address());
    };
    let read = "select distinct tags from vreplication where workflow = 'w' and shard = '80-'";
    client.execute(&add_tag("a", "w"));

    fail_over(old, new);
    client.execute(&add_tag("b", "w"));
    assert_eq!(standby.column("w", "tags"), ["b"; 2]);
    assert_eq!(client.value(read), "b");

    fail_over(new, old);
    sleep(IDLE);
    assert_eq!(client.value(read), "a");
}

#[test]
fn a_server_with_only_innodb_read_only_is_not_written_to() {
    // MySQL sets that variable only at its start, and Aurora on each of its replicas.
    const VARIABLE: &str = "@@innodb_read_only";
    let rig = Setup::default().start();
    rig.nodes[0].shards[WEAK].intercept(|_, direction, bytes| {
        if let Some(at) = position(bytes, VARIABLE).filter(|_| direction == Direction::ToServer) {
            bytes[at..at + VARIABLE.len()].fill(b' ');
            bytes[at] = b'1';
        }
        Verdict::Pass
    });
    rig.client().refused(1429, STOP).mentions("customer/80-").mentions("read-only");
    rig.assert_shards(["/Running"; 2]);
}

#[test]
fn a_change_is_finished_after_the_clock_has_been_put_back() {
    for storage in [Storage::Sqlite, Storage::Mysql] {
        let mut rig = Setup { storage, ..Setup::default() }.start();
        let victim = kill_proxy_in_a_stop(&rig);
        rig.alter_journal(
            "update vrproxy_turns set expires_ms = expires_ms + 3600000;
             update vrproxy_changes set time_ms = time_ms + 3600000",
        );
        Fault::ProxyKilled.mend(&mut rig, victim);
        rig.wait_for_status(1, "done");
        rig.assert_shards(["/Stopped"; 2]);
    }
}
