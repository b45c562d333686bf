//! A tablet that is down, hung or demoted, before a statement or in the middle of it.

use crate::harness::{CATALOG, Checked, Fixture, REVERSE, Vitess};
use crate::support::{Client, Direction, Relay, Server, Signal, Verdict, eventually};
use crate::workflows::set;

const STOP: &str = "update _vt.vreplication set state = 'Stopped' where workflow = 'catalog'";

/// With the vttablet of `80-` out of reach, a stop of both shards changes neither.
#[track_caller]
fn assert_stops_neither(vitess: &Vitess, client: &mut Client) {
    let loads = CATALOG.on(&[300]).loads(vitess);
    client.refused(1429, STOP).mentions("customer/80-");
    assert_eq!(CATALOG.stored(vitess, "state"), ["Running"; 2]);
    assert_eq!(CATALOG.on(&[300]).loads(vitess), loads);
}

#[test]
fn with_one_vttablet_down_a_stop_stops_neither_shard_unless_it_leaves_that_one_out() {
    let mut vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();

    // A vttablet that shuts down blanks its record; one that crashes leaves it as it was.
    for (signal, tag) in [(Signal::TERM, "shut-down"), (Signal::KILL, "crashed")] {
        set(&mut client, CATALOG, "state = 'Running'");
        CATALOG.assert_flows(&vitess);
        vitess.tablet(400).stop(signal);
        assert_stops_neither(&vitess, &mut client);
        Checked::run(&vitess.config()).assert_faults(&["customer/80-"]);

        assert_eq!(set(&mut client, CATALOG, &format!("tags = '{tag}'")).affected, 2);
        assert_eq!(CATALOG.stored(&vitess, "tags"), [tag; 2]);

        assert_eq!(client.execute(&format!("{STOP} and shard <> '80-'")).affected, 1);
        let warnings = client.warnings();
        assert!(warnings.iter().any(|warning| warning.message.contains("80-")), "{warnings:?}");
        CATALOG.on(&[300]).assert_stands_still(&vitess);
        assert_eq!(CATALOG.stored(&vitess, "state"), ["Stopped", "Running"]);
        vitess.restart_tablet(400);
    }

    // The first statement after the tablet is back reaches it.
    assert_eq!(client.execute(STOP).affected, 1);
    CATALOG.assert_stands_still(&vitess);
}

#[test]
fn the_address_of_a_vttablet_that_has_shut_down_serves_only_for_the_same_server() {
    let mut vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    set(&mut client, CATALOG, "tags = 'before'");
    vitess.tablet(400).stop(Signal::TERM);

    // Another server answers there, as far as the proxy can tell.
    let mut admin = vitess.tablet(400).admin();
    let server_id = admin.value("select @@server_id");
    admin.execute("set global server_id = 7");
    for id in admin.column("select id from information_schema.processlist where user = 'vrproxy'") {
        _ = admin.run(&format!("kill {id}"));
    }
    let tag = format!("update vreplication set tags = 'after' where {}", CATALOG.named());
    client.refused(1429, &tag).mentions("another server");
    assert_eq!(CATALOG.stored(&vitess, "tags"), ["before"; 2]);

    admin.execute(&format!("set global server_id = {server_id}"));
    assert_eq!(client.execute(&tag).affected, 2);
    vitess.restart_tablet(400);
}

#[test]
fn a_vttablet_that_hangs_fails_the_statement_before_anything_changes() {
    let vitess = Fixture::take();
    let proxy = vitess.config().set("limits.shard_timeout", "5s").start();
    let mut client = proxy.client();
    set(&mut client, CATALOG, "cell = 'cell1'");
    CATALOG.assert_flows(&vitess);

    vitess.tablet(400).signal(Signal::STOP);
    assert_stops_neither(&vitess, &mut client);
    vitess.tablet(400).signal(Signal::CONT);
    assert_eq!(client.execute(STOP).affected, 2);
    CATALOG.assert_stands_still(&vitess);
}

#[test]
fn a_tablet_lost_after_the_commit_is_reported_and_reloaded_once_it_is_back() {
    for verdict in [Verdict::Cut, Verdict::Hang] {
        let vitess = Fixture::take();
        let network = Relay::to(vitess.tablet(400).grpc());
        let config = vitess.listing(&[200, 300, 400]).set("limits.reload_timeout", "5s");
        let proxy = config.set_shard(400, "rpc", network.address().to_string()).start();
        let mut client = proxy.client();
        set(&mut client, CATALOG, "tags = 'no-call'");
        assert_eq!(network.connections(), 0, "tagging called the tablet");

        // The probe is a SELECT, and passes.
        network.intercept(move |_, direction, bytes| {
            let reload = String::from_utf8_lossy(bytes).to_lowercase().contains("update ");
            if direction == Direction::ToServer && reload { verdict } else { Verdict::Pass }
        });
        client.refused(1180, STOP).mentions("customer/80-").mentions("not reloaded");
        assert_eq!(CATALOG.stored(&vitess, "state"), ["Stopped"; 2]);
        CATALOG.on(&[300]).assert_stands_still(&vitess);
        let status = "select status from vrproxy.changes order by id desc limit 1";
        assert_eq!(client.value(status), "pending");

        network.heal();
        eventually("the proxy finishes the change", || client.value(status) == "done");
        CATALOG.assert_stands_still(&vitess);
    }
}

#[test]
fn a_tablet_that_halts_a_stream_and_then_fails_is_reported_as_that() {
    let vitess = Fixture::take();
    let proxy = vitess.config().set("limits.recovery_interval", "0s").start();
    let (mut client, mut admin) = (proxy.client(), vitess.tablet(400).admin());
    // The proxy's UPDATE changes the value, and passes. The tablet's comes after it.
    admin.execute(
        "set sql_log_bin = 0;
         create trigger _vt.in_the_way before update on _vt.vreplication for each row
         if old.tablet_types = 'primary,spare' then signal sqlstate '45000'; end if",
    );
    let update =
        format!("update vreplication set tablet_types = 'primary,spare' where {}", CATALOG.named());
    let failures = [&update, "retry change 1"].map(|statement| client.refused(1180, statement));
    admin.execute("drop trigger _vt.in_the_way");
    for failure in failures {
        failure.mentions("customer/80- (zone1-0000000400) has streams that are halted");
    }

    client.execute("abandon change 1");
    let warning = client.warnings().remove(0).message;
    assert!(
        warning.starts_with("Not reloaded: customer/80-/") && warning.contains("halted"),
        "{warning}"
    );
    assert_eq!(CATALOG.stored(&vitess, "state"), ["Running"; 2]);
    CATALOG.on(&[400]).assert_stands_still(&vitess);
    set(&mut client, CATALOG, "state = state");
    CATALOG.assert_flows(&vitess);
}

#[test]
fn after_a_reparent_the_next_update_lands_on_the_new_primary() {
    let mut vitess = Fixture::take();
    let (proxy, listing) = (vitess.proxy(), vitess.listing(&[200, 300, 400]));
    let mut client = proxy.client();
    let tablets = format!("select distinct tablet from vreplication where {}", REVERSE.named());
    assert_eq!(client.value(&tablets), "zone1-0000000200");
    vitess.add_replicas(&[(201, "customer/0")], &[]);
    let moved = REVERSE.on(&[201]);

    vitess.promote(201);
    moved.assert_flows(&vitess);
    assert_eq!(set(&mut client, REVERSE, "state = 'Stopped'").affected, 2);
    moved.assert_stands_still(&vitess);
    assert_eq!(moved.stored(&vitess, "state"), ["Stopped"; 2]);
    assert_eq!(client.value(&tablets), "zone1-0000000201");

    // A list of shards cannot follow, and says so.
    let stale = listing.start();
    let tag = format!("update vreplication set tags = 'lost' where {}", REVERSE.named());
    stale.client().refused(1429, &tag).mentions("customer/0");
    Checked::run(&listing)
        .assert_faults(&["customer/0"])
        .assert_says("customer/0", "read-only")
        .assert_says("customer/0", "vreplication engine is closed");

    vitess.promote(200);
    assert_eq!(set(&mut client, REVERSE, "state = 'Running'").affected, 2);
    REVERSE.assert_flows(&vitess);
    vitess.discard_tablet(201);
    vitess.run("DeleteTablets zone1-201");
}

#[test]
fn a_replica_evaluates_in_its_primarys_place_for_as_long_as_it_is_up() {
    let mut vitess = Fixture::take();
    vitess.add_replicas(&[(201, "customer/0")], &[]);
    let replica = vitess.tablet(201).mysql.clone();
    eventually("the replica has the proxy's account", || {
        !replica.admin().rows("select 1 from mysql.user where user = 'vrproxy'").is_empty()
    });
    let config = vitess.config().user("clerk", "reader", &["commerce"]);
    let proxy = config.set("limits.shard_timeout", "1m").start();
    let evaluated = |server: &Server| -> u64 {
        server.admin().rows("show global status like 'Com_stmt_execute'")[0][1].parse().unwrap()
    };
    let on_primaries = || [100, 200, 300, 400].map(|uid| evaluated(&vitess.tablet(uid).mysql));
    let count = "select count(distinct keyspace) from vreplication";

    let (before, before_on_primaries) = (evaluated(&replica), on_primaries());
    assert_eq!(proxy.client().value(count), "2");
    assert_eq!((evaluated(&replica), on_primaries()), (before + 1, before_on_primaries));
    // It is not of this user's keyspace.
    assert_eq!(proxy.client_as("clerk").value(count), "1");
    assert_eq!(evaluated(&replica), before + 1);

    replica.kill();
    assert_eq!(proxy.client().value(count), "2");
    vitess.discard_tablet(201);
    vitess.run("DeleteTablets zone1-201");
}
