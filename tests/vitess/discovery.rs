//! Finding the shards through vtctld, and doing without it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::harness::{CATALOG, Checked, Fixture, Flow, Table, Traffic, Vitess};
use crate::support::*;
use crate::workflows::set;

#[track_caller]
fn assert_warns_of_vtctld(client: &mut Client) {
    let warnings = client.warnings();
    assert!(warnings.iter().any(|warning| warning.message.contains("vtctld")), "{warnings:?}");
}

#[test]
fn every_shard_is_found_whether_it_serves_or_not() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let expected = vitess.tablets().map(|tablet| {
        let (alias, mysql) = (tablet.alias(), tablet.mysql.address());
        format!("{}|{}|{alias}|{mysql}|1|1", tablet.keyspace, tablet.shard)
    });
    let found = client.lines(
        "select keyspace, shard, tablet, address, reachable, writable from vrproxy.shards order by 3",
    );
    assert_eq!(found, expected.collect::<Vec<_>>());
    assert_eq!(
        client.lines(
            "select keyspace, workflow, streams, state from vrproxy.workflows order by 1, 2"
        ),
        [
            "commerce|sales|2|Running",
            "customer|audit|1|Running",
            "customer|catalog|2|Running",
            "customer|cust2cust|2|Stopped",
            "customer|cust2cust_reverse|2|Running",
        ]
    );
}

#[test]
fn cells_and_aliases_are_those_of_the_topology_now() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let statement = format!("update vreplication set cell = 'east' where {}", CATALOG.named());
    client.refused(1366, &statement).mentions("east");

    vitess.run("AddCellsAlias --cells cell1,cell2 east");
    assert_eq!(client.execute(&statement).affected, 2);
    CATALOG.assert_flows(&vitess);
    vitess.run("DeleteCellsAlias east");
}

#[test]
fn a_write_that_keeps_to_one_keyspace_asks_about_no_other() {
    let vitess = Fixture::take();
    let vtctld = vitess.config().0["vitess"]["vtctld"].as_str().unwrap().parse().unwrap();
    let relay = Relay::to(vtctld);
    let config = vitess.config().set("vitess.vtctld", relay.address().to_string());
    let proxy = config.set("limits.shard_timeout", "5m").start();
    let mut client = proxy.client();
    client.rows("select shard from vrproxy.shards");

    let set_tags = "vreplication set tags = tags where";
    let within = format!("{set_tags} {}", CATALOG.named());
    for (confined, update) in [
        (true, within.clone()),
        (true, format!("customer.{set_tags} workflow = 'catalog'")),
        (true, format!("{set_tags} stream_key in ('customer/-80/1', 'customer/80-/1')")),
        (false, format!("{set_tags} workflow = 'catalog'")),
        (false, format!("{set_tags} workflow = 'catalog' and keyspace <> 'commerce'")),
        (false, format!("{within} or workflow = 'audit'")),
        (false, format!("{within} or stream_key = 'later/0/1'")),
        (false, format!("{within} and exists (select 1 from vrproxy.tags)")),
        (false, within.replace("tags", "cell")),
    ] {
        relay.take_sent();
        client.execute(&format!("update {update}"));
        let asked = relay.take_sent();
        assert!(asked.contains("customer"), "{update}");
        assert_eq!(!asked.contains("commerce"), confined, "{update}");
    }
}

#[test]
fn readiness_asks_vtctld_only_until_the_shards_are_known() {
    let vitess = Fixture::take();
    let relay = Relay::to(vitess.config().0["vitess"]["vtctld"].as_str().unwrap().parse().unwrap());
    let config = vitess.config().set("vitess.vtctld", relay.address().to_string());
    let proxy = config.set("metrics", "127.0.0.1:0").start();
    let line = proxy.wait_for_log("metrics on ");
    let address = line.split_once("metrics on ").unwrap().1.split(' ').next().unwrap();
    let asks_vtctld = || {
        let (mut socket, mut page) = (TcpStream::connect(address).unwrap(), String::new());
        socket.write_all(b"GET /readyz HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
        socket.read_to_string(&mut page).unwrap();
        assert!(page.contains("200 OK"), "{page}");
        relay.take_sent().contains("customer")
    };
    assert!(asks_vtctld());
    // Longer than a read takes a topology for recent.
    std::thread::sleep(Duration::from_secs(2));
    assert!(!asks_vtctld());
}

#[test]
fn while_locks_cannot_be_read_only_tags_and_stops_go_through() {
    let vitess = Fixture::take();
    let relay = Relay::to(vitess.vtctld());
    let shard = Relay::to(vitess.tablet(300).mysql.address());
    let journal = tempfile::tempdir().unwrap();
    let shared = |config: ProxyConfig| {
        let path = journal.path().join("journal.db").display().to_string();
        config.set("journal", path).set("limits.recovery_interval", "0s").start()
    };
    let proxy = shared(vitess.config().set("vitess.vtctld", relay.address().to_string()));
    let (mut client, mut late) = (proxy.client(), proxy.client());
    let update =
        |assignments| format!("update vreplication set {assignments} where {}", CATALOG.named());
    let on_ddl = update("on_ddl = 'STOP'");
    let assert_warns = |client: &mut Client| {
        let warnings = client.warnings();
        assert!(
            warnings.iter().any(|it| it.message.contains("locks cannot be read")),
            "{warnings:?}"
        );
    };
    let cut_at_locks = |_, _, bytes: &mut [u8]| {
        if bytes.windows(11).any(|it| it == b"named_locks") {
            Verdict::Close
        } else {
            Verdict::Pass
        }
    };

    // vtctld tells the topology and not the locks; then it tells nothing.
    for is_gone in [false, true] {
        relay.heal();
        set(&mut client, CATALOG, "state = 'Running'");
        late.execute(&format!("begin; {on_ddl}"));
        if is_gone {
            relay.cut()
        } else {
            relay.intercept(cut_at_locks)
        }
        late.refused(1429, "commit").mentions("vrproxy_ignore_locks");
        for refused in
            [&on_ddl, &format!("explain {on_ddl}"), &update("state = 'Stopped', on_ddl = 'EXEC'")]
        {
            client.refused(1429, refused).mentions("locks cannot be read");
        }
        assert_eq!(set(&mut client, CATALOG, &format!("tags = '{is_gone}'")).affected, 2);
        assert_eq!(set(&mut client, CATALOG, "state = 'Stopped', tags = 'a'").affected, 2);
        assert_warns(&mut client);
        client.execute(&format!("begin; {}; commit", update("state = 'Stopped'")));
        assert_warns(&mut client);
        client.refused(1429, &update("state = 'Running'"));
        assert_eq!(
            CATALOG.stored(&vitess, "concat(state, source like '%on_ddl%')"),
            ["Stopped0"; 2]
        );
    }

    // Recovery waits too. A proxy with listed shards sees no locks: it records a start, and loses its COMMIT.
    shard.intercept(|_, _, bytes| {
        if bytes.windows(12).any(|it| it == b"/* commit */") { Verdict::Cut } else { Verdict::Pass }
    });
    shared(vitess.listing(&[300, 400]).via(300, &shard))
        .client()
        .refused(1180, &update("state = 'Running'"));
    let retry = format!("retry change {}", client.value("select max(id) from vrproxy.changes"));
    client.refused(1180, &retry).mentions("locks cannot be read");
    assert_eq!(CATALOG.stored(&vitess, "state"), ["Stopped", "Running"]);

    client.execute(&format!("set vrproxy_ignore_locks = 1; {retry}"));
    assert_eq!(client.execute(&on_ddl).affected, 2);
    CATALOG.assert_flows(&vitess);
}

#[test]
fn where_locks_are_never_seen_no_write_waits_for_vtctld() {
    let vitess = Fixture::take();
    let relay = Relay::to(vitess.vtctld());
    // vtctld quotes a path that is not valid, and so gives the answer of Consul and ZooKeeper.
    relay.intercept(|_, _, bytes| {
        const ANSWER: &[u8] = b"GetVersion not supported";
        if let Some(at) = bytes.windows(20).position(|it| it == b"/global/vrproxy-asks") {
            bytes[at..at + ANSWER.len()].copy_from_slice(ANSWER);
        }
        Verdict::Pass
    });
    let config = vitess.config().set("vitess.vtctld", relay.address().to_string());
    Checked::run(&config).assert_says("vtctld", "locks are not seen");
    let proxy = config.start();
    let mut client = proxy.client();
    client.rows("select shard from vrproxy.shards");
    relay.cut();
    assert_eq!(set(&mut client, CATALOG, "on_ddl = 'STOP'").affected, 2);
    assert_warns_of_vtctld(&mut client);
}

#[test]
fn while_vtctld_is_down_the_last_topology_serves_with_a_warning() {
    let mut vitess = Fixture::take();
    let proxy = vitess.config().set("limits.shard_timeout", "5s").start();
    let mut client = proxy.client();
    let count = "select count(*) from vreplication";
    assert_eq!(client.value(count), "9");

    vitess.signal_vtctld(Signal::STOP);
    assert_eq!(set(&mut client, CATALOG, "tags = 'hung'").affected, 2);
    assert_warns_of_vtctld(&mut client);

    vitess.kill_vtctld();
    assert_eq!(set(&mut client, CATALOG, "state = 'Stopped'").affected, 2);
    assert_warns_of_vtctld(&mut client);
    CATALOG.assert_stands_still(&vitess);
    assert_eq!(client.value(count), "9");
    assert_warns_of_vtctld(&mut client);
    Checked::run(&vitess.config())
        .assert_faults(&["vtctld"])
        .assert_says("vtctld", "connection refused");

    // A proxy that has never seen the topology does not pass an empty table off as the answer.
    let newcomer = vitess.proxy();
    newcomer.client().refused(1429, count).mentions("vtctld");

    vitess.restart_vtctld();
    assert_eq!(set(&mut client, CATALOG, "state = 'Running'").warnings, 0);
    CATALOG.assert_flows(&vitess);
    eventually("the newcomer finds the shards", || newcomer.client().run(count).is_ok());
}

#[test]
fn names_come_from_the_topology_and_no_shard_goes_missing_silently() {
    const COPY: Flow = Flow {
        keyspace: "shop",
        workflow: "copy",
        source: Table { name: "legacy.a", tablets: &[100] },
        target: Table { name: "legacy.b", tablets: &[100] },
    };
    let mut vitess = Vitess::start();
    vitess.run("CreateKeyspace --sidecar-db-name _vt_shop shop");
    vitess.add_replicas(&[(100, "shop/0")], &["--init-db-name-override=legacy"]);
    let proxy = vitess.proxy();
    let mut client = proxy.client();

    // A shard that has never had a primary holds no streams, with tablets or without.
    assert_eq!(client.lines("select shard from vrproxy.shards"), [""; 0]);
    vitess.run("CreateShard --include-parent planned/0");
    vitess.promote(100);
    vitess.create_account(100, "_vt_shop");
    vitess.create_tables("shop", &["a", "b"]);
    let _traffic = Traffic::start(&vitess, &[COPY.source]);
    COPY.materialize(&vitess);
    COPY.assert_flows(&vitess);
    assert_eq!(set(&mut client, COPY, "state = 'Stopped'").affected, 1);
    COPY.assert_stands_still(&vitess);
    assert_eq!(client.lines("select stream_key, db_name from vreplication"), ["shop/0/1|legacy"]);
    Checked::run(&vitess.config())
        .assert_faults(&[])
        .assert_says("vtctld", "1 shard in 1 keyspace");

    // A cell that is down and holds no primary holds up no write.
    vitess.run("DeleteShards --recursive --even-if-serving planned/0");
    let nothing_listens = ReservedPort::new().unwrap();
    vitess.add_cell("remote", nothing_listens.address());
    let started = set(&mut client, COPY, "state = 'Running'");
    assert_eq!((started.affected, started.warnings), (1, 0));
    COPY.assert_flows(&vitess);

    // But it might have tablets of a shard that has lost its primary, and has none elsewhere.
    vitess.tablet(100).stop(Signal::TERM);
    vitess.run("DeleteTablets --allow-primary zone1-100");
    let config = vitess.config().set("limits.shard_timeout", "5s");
    Checked::run(&config).assert_faults(&["shop/0"]).assert_says("shop/0", "no primary");
}
