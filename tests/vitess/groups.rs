//! `vrproxy.progress`, `vdiffs` and `problems`, and the actions, against what Vitess itself says and does.

use std::sync::{Arc, Mutex};

use crate::harness::{CATALOG, Fixture, Flow, Move, SALES, Table, Traffic, Vitess};
use crate::support::*;

/// Asserts that `traffic` is as expected for every workflow, and that `status` means the same.
#[track_caller]
fn assert_traffic(vitess: &Vitess, db: &mut Client, command: &str, expected: &str) {
    let status: serde_json::Value =
        serde_json::from_str(&vitess.run(&format!("{command} status --format json"))).unwrap();
    let said = match status["traffic_state"].as_str().unwrap() {
        "Reads Not Switched. Writes Not Switched" => "none",
        "All Reads Switched. Writes Not Switched" => "reads",
        "Reads Not Switched. Writes Switched" => "writes",
        "All Reads Switched. Writes Switched" | "All Reads Switched. All Writes Switched" => "all",
        other if other.contains("partially") => "partial",
        other => panic!("{other}"),
    };
    let shown =
        db.value("select distinct traffic from vrproxy.progress where type <> 'Materialize'");
    assert_eq!((said, &*shown), (expected, expected));
}

/// Switches step by step, and back.
#[track_caller]
fn assert_traffic_follows(vitess: &Vitess, db: &mut Client, command: &str) {
    assert_traffic(vitess, db, command, "none");
    for (step, expected) in [
        ("switchtraffic --tablet-types rdonly", "partial"),
        ("switchtraffic --tablet-types replica --cells zone1", "partial"),
        ("switchtraffic --tablet-types replica", "reads"),
        ("switchtraffic --tablet-types primary", "all"),
        ("reversetraffic --tablet-types replica,rdonly", "writes"),
        ("reversetraffic --tablet-types primary", "none"),
        ("switchtraffic", "all"),
        ("reversetraffic", "none"),
    ] {
        vitess.retry(&format!("{command} {step}"));
        assert_traffic(vitess, db, command, expected);
    }
}

/// Waits until a copy is under way, and asserts that its total is about this many rows.
#[track_caller]
fn assert_counts_up_to(db: &mut Client, flow: Flow, rows: u64) {
    let name = format!("workflow {}.{}", flow.keyspace, flow.workflow);
    db.execute(&format!("{name} start"));
    db.execute(&format!(
        "{name} wait until percent between 1 and 99 and eta_seconds > 0 timeout '100s'"
    ));
    let total: u64 = db
        .value(&format!("select rows_total from vrproxy.progress where {}", flow.named()))
        .parse()
        .unwrap();
    assert!(total.abs_diff(rows) < rows / 4, "{total}");
}

#[test]
fn a_move_is_switched_as_its_status_says_and_ready_as_its_dry_run_says() {
    let (vitess, item) = (Move::cluster(), Move::of("item"));
    vitess.retry("ApplySchema --sql «create table item (id bigint unsigned primary key, note varchar(64))» commerce");
    vitess
        .tablet(100)
        .admin()
        .execute("insert into vt_commerce.item values (4000000, 'first secret')");
    item.create(&vitess, "");
    let proxy = vitess.proxy();
    let mut db = proxy.client();
    db.execute("workflow customer.item wait until phase = 'replicating'");
    assert_traffic_follows(&vitess, &mut db, item.command("").trim_end());
    let traffic = Traffic::start(&vitess, &[item.forward.source]);
    item.forward.assert_flows(&vitess);

    let verify = |db: &mut Client| {
        db.execute("workflow customer.item wait until phase = 'replicating'");
        db.execute("workflow customer.item vdiff");
        db.execute("workflow customer.item wait until vdiff <> 'running'");
    };
    let ready = "select ready, blockers from vrproxy.progress where workflow = 'item'";
    db.wait_for_lines(ready, &["0|vdiff: no VDiff has run"]);

    // A row that differs is counted, and shown nowhere.
    let alter = |note| {
        vitess
            .tablet(200)
            .admin()
            .execute(&format!("update vt_customer.item set note = '{note}' where id = 4000000"))
    };
    alter("second secret");
    verify(&mut db);
    assert_eq!(
        db.lines("select state, mismatched, extra_source + extra_target from vrproxy.vdiffs"),
        ["completed|1|0"]
    );
    db.wait_for_lines(ready, &["0|vdiff: the last VDiff found a mismatch"]);
    assert_eq!(db.column("select kind from vrproxy.problems"), ["vdiff mismatch"]);
    assert!(
        vitess
            .tablet(200)
            .admin()
            .value("select report from _vt.vdiff_table")
            .contains("second secret")
    );
    for table in db.column("select concat(table_schema, '.', table_name) from information_schema.tables where table_schema in ('_vt', 'vrproxy')") {
        assert!(!db.lines(&format!("select * from {table}")).concat().contains(" secret"), "{table}");
    }
    assert!(!proxy.log().contains(" secret"));
    alter("first secret");
    verify(&mut db);

    let mut assert_agrees = |vitess: &Vitess, words: &str| {
        eventually(&format!("ready says {words:?}"), || db.lines(ready)[0].contains(words));
        assert_eq!(db.lines(ready)[0].starts_with('1'), item.would_switch(vitess), "{words}");
    };
    assert_agrees(&vitess, "1|");
    // It lags, since it cannot write.
    let mut blocker = vitess.tablet(200).admin();
    blocker.execute("lock tables vt_customer.item read");
    assert_agrees(&vitess, "0|lagging: the lag is");
    blocker.execute("unlock tables");
    assert_agrees(&vitess, "1|");
    // It fails, since a row is in its way.
    blocker.execute("insert into vt_customer.item (id) values (4000001)");
    vitess.tablet(100).admin().execute("insert into vt_commerce.item (id) values (4000001)");
    assert_agrees(&vitess, "0|error: stream customer/0/");
    blocker.execute("delete from vt_customer.item where id = 4000001");
    proxy
        .client()
        .execute("update vreplication set state = 'Running', message = '' where workflow = 'item'");
    // The data may have gone wrong meanwhile, and a run that begins in the error's second may not see it.
    proxy
        .client()
        .execute("workflow customer.item wait until blockers like 'vdiff: %' and vdiff = 'stale'");
    verify(&mut proxy.client());
    assert_agrees(&vitess, "1|");
    // Its source has gone.
    drop(traffic);
    vitess.tablet(100).stop(Signal::TERM);
    assert_agrees(&vitess, "no primary answers for commerce/0");
    let problems = "select kind, detail like '%has lost its source%commerce/0%' from vrproxy.problems where workflow = 'item'";
    proxy.client().wait_for_lines(problems, &["error|1", "unchecked|0"]);
    vitess.run("DeleteTablets --allow-primary zone1-100");
    let gone =
        "select count(*) from vrproxy.problems where detail like '%has no tablet in commerce/0%'";
    eventually("the topology has none", || proxy.client().value(gone) == "1");
}

#[test]
fn a_reshard_and_a_materialize_have_totals_and_the_reshard_switches_as_its_status_says() {
    const ITEM: Table = Table { name: "vt_customer.item", tablets: &[200] };
    let split = Flow {
        keyspace: "customer",
        workflow: "split",
        source: ITEM,
        target: Table { tablets: &[300, 400], ..ITEM },
    };
    let copy = Flow {
        keyspace: "commerce",
        workflow: "copy",
        source: ITEM,
        target: Table { name: "vt_commerce.sale", tablets: &[100] },
    };
    let mut vitess = Move::cluster();
    vitess.create_tables("commerce", &["sale"]);
    vitess.create_tables("customer", &["item"]);
    vitess.shard_keyspace("customer", &["item"]);
    vitess.fill(ITEM, 8000);
    vitess.add_shards(&[(300, "customer/-80"), (400, "customer/80-")]);
    let proxy = vitess.config().set("monitor.interval", "200ms").start();
    let mut db = proxy.client();

    let traffic = Traffic::start(&vitess, &[ITEM]);

    // A Materialize starts at once, so at first it is given no tablet to read from.
    copy.materialize_with(&vitess, "--tablet-types rdonly");
    let brake = vitess.slow_down(copy, &mut db);
    db.execute("update vreplication set tablet_types = 'primary' where workflow = 'copy'");
    assert_counts_up_to(&mut db, copy, 8000);
    assert_eq!(
        db.lines("select traffic, ready, blockers from vrproxy.progress"),
        ["NULL|NULL|NULL"]
    );
    drop(brake);

    let reshard = "Reshard --target-keyspace customer --workflow split";
    vitess.retry(&format!(
        "{reshard} create --source-shards 0 --target-shards=-80,80- --auto-start=false"
    ));
    let brake = vitess.slow_down(split, &mut db);
    assert_counts_up_to(&mut db, split, 8000);
    drop(brake);
    db.execute("workflow customer.split wait until phase = 'replicating'");
    let done = "select rows_total = rows_copied, percent, tables_left from vrproxy.progress where workflow = 'split'";
    assert_eq!(db.lines(done), ["1|100|0"]);
    drop(traffic);
    assert_traffic_follows(&vitess, &mut db, reshard);
}

#[test]
fn a_move_of_one_shard_and_one_of_a_tenant_switch_as_their_status_says() {
    let mut vitess = Vitess::start();
    vitess.add_shards(&[
        (100, "commerce/-80"),
        (200, "commerce/80-"),
        (300, "customer/-80"),
        (400, "customer/80-"),
    ]);
    vitess.create_tables("commerce", &["item"]);
    ["commerce", "customer"].iter().for_each(|it| vitess.shard_keyspace(it, &["item"]));
    let proxy = vitess.proxy();
    let mut db = proxy.client();
    let command = |name| format!("MoveTables --target-keyspace customer --workflow {name}");
    for (name, shard, before, after) in
        [("low", "-80", "none", "partial"), ("high", "80-", "partial", "all")]
    {
        vitess.retry(&format!(
            "{} create --source-keyspace commerce --all-tables --source-shards={shard}",
            command(name)
        ));
        assert_traffic(&vitess, &mut db, &command(name), before);
        vitess.retry(&format!("{} switchtraffic", command(name)));
        assert_traffic(&vitess, &mut db, &command(name), after);
    }

    let vitess = Move::cluster();
    vitess.retry(
        "ApplySchema --sql «create table item (id bigint primary key, tenant bigint)» commerce",
    );
    let spec = r#"{"multi_tenant_spec": {"tenant_id_column_name": "tenant", "tenant_id_column_type": "INT64"}}"#;
    vitess.run(&format!("ApplyVSchema --vschema «{spec}» customer"));
    Move::of("item").create(&vitess, "--tenant-id 7");
    let proxy = vitess.proxy();
    let mut db = proxy.client();
    db.execute("update vreplication set overrides = override_set(overrides, 'relay-log-max-items', 9) where workflow = 'item'");
    assert_eq!(
        vitess
            .tablet(200)
            .streams("item", "options ->> '$.tenant_id', json_length(options, '$.config')"),
        ["7|1"]
    );
    assert_traffic(&vitess, &mut db, &command("item"), "none");
    for (flags, expected) in
        [("--tablet-types replica,rdonly", "reads"), ("--enable-reverse-replication=false", "all")]
    {
        vitess.retry(&format!("{} switchtraffic {flags}", command("item")));
        assert_traffic(&vitess, &mut db, &command("item"), expected);
    }
}

#[test]
fn an_action_says_what_became_of_each_member_and_can_be_repeated() {
    let vitess = Fixture::take();
    let proxy = vitess.config().user("clerk", "operator", &["commerce"]).start();
    let mut db = proxy.client();
    db.execute("workflow customer.catalog tags 'g'; workflow commerce.sales tags 'g'");
    let uuids = |uid| vitess.tablet(uid).admin().column("select vdiff_uuid from _vt.vdiff");

    // The VDiffs get no rows to compare, and so stay under way.
    let throttlers = |flags: &str| {
        ["commerce", "customer"]
            .map(|it| vitess.run(&format!("UpdateThrottlerConfig {flags} {it}")))
    };
    throttlers("--enable --threshold 3600 --throttle-app rowstreamer");
    for uid in [100, 300, 400] {
        let check = format!("CheckThrottler --app-name rowstreamer zone1-{uid}");
        eventually("the tablet has the rule", || vitess.run(&check).contains("APP_DENIED"));
    }
    // One shard of one member refuses.
    let mut refusing = vitess.tablet(400).admin();
    refusing.execute(
        "set sql_log_bin = 0; create trigger _vt.refuse before insert on _vt.vdiff for each row
         signal sqlstate '45000' set message_text = 'disk on fire'",
    );
    db.refused(1180, "workflows tagged 'g' vdiff")
        .mentions("1 of 2")
        .mentions("customer.catalog failed; commerce.sales started");
    let warnings = db.warnings();
    assert_eq!(warnings[0].message, format!("commerce.sales started: {}", uuids(100)[0]));
    assert!(warnings[1].message.starts_with("customer.catalog failed: "), "{warnings:?}");
    let history = "select c.status, workflow, s.status from vrproxy.changes c
                   join vrproxy.change_streams s on change_id = id where statement like '%vdiff' group by 1, 2, 3 order by 2";
    assert_eq!(db.lines(history), ["abandoned|catalog|abandoned", "abandoned|sales|applied"]);
    assert_eq!(proxy.client_as("clerk").lines(history), [""; 0]);
    proxy.wait_for_log(r#"statement="workflows tagged 'g' vdiff" outcome=abandoned"#);

    refusing.execute("drop trigger _vt.refuse");
    let outcomes = |db: &mut Client, verb: &str| {
        Vec::from_iter(
            db.rows(&format!("workflows tagged 'g' {verb}")).into_iter().map(|row| row[2].clone()),
        )
    };
    // Vitess refuses for as long as the shard that has the VDiff is taking its snapshot.
    let repeated = wait_for("it succeeds", || db.run("workflows tagged 'g' vdiff").ok()).rows();
    assert_eq!([&repeated[0][2], &repeated[1][2]], ["unchanged", "started"]);
    assert_eq!((uuids(100).len(), uuids(300).len(), uuids(300)), (1, 1, uuids(400)));
    db.refused(1644, "workflows tagged 'g' stop").mentions("VDIFF STOP");
    let action = db.value("select max(id) from vrproxy.changes");
    db.refused(1235, &format!("undo change {action}")).mentions("is an action");

    // The library acts too.
    let home = Scratch::new().unwrap();
    let config = vrproxy::Config::load(vitess.config().write(home.path())).unwrap();
    let fleet = block_on(vrproxy::Fleet::open(config)).unwrap();
    let stopped = block_on(fleet.execute("workflows tagged 'g' vdiff stop")).unwrap().rows;
    assert_eq!([&stopped[0][2], &stopped[1][2]].map(Option::as_deref), [Some("stopped"); 2]);
    block_on(fleet.close());
    throttlers("--disable --unthrottle-app rowstreamer");
    assert_eq!(
        db.column("select vdiff from vrproxy.progress where has_tag(tags, 'g')"),
        ["stopped"; 2]
    );
    assert_eq!(outcomes(&mut db, "vdiff stop"), ["unchanged"; 2]);
    [SALES, CATALOG].iter().for_each(|flow| flow.assert_flows(&vitess));
    assert_eq!(db.execute("workflows tagged 'g' stop").affected, 4);
    db.refused(1644, "workflows tagged 'g' vdiff").mentions("is stopped");

    // Vitess starts what the proxy has stopped.
    vitess.run("Workflow --keyspace customer start --workflow catalog");
    assert_eq!(
        db.lines("select workflow, streams from vrproxy.problems where kind = 'restarted'"),
        ["catalog|2"]
    );
    db.execute("workflow customer.catalog start");
    assert_eq!(db.lines("select workflow from vrproxy.problems where kind = 'restarted'"), [""; 0]);
    for flow in [SALES, CATALOG] {
        vitess.run(&format!(
            "VDiff --target-keyspace {} --workflow {} delete all",
            flow.keyspace, flow.workflow
        ));
    }
}

#[test]
fn what_reads_as_healthy_elsewhere_is_a_problem() {
    let vitess = Move::cluster();
    let [lost, halting, held, all] = ["lost", "halting", "held", "vplayer"].map(Move::of);
    vitess.create_tables("commerce", &["lost", "halting", "held", "vplayer"]);
    lost.create(&vitess, "--tablet-types rdonly");
    halting.create(&vitess, "--on-ddl STOP");
    [held, all].iter().for_each(|it| it.create(&vitess, ""));
    let _traffic = Traffic::start(&vitess, &[held.forward.source, halting.forward.source]);
    [held, halting].iter().for_each(|it| it.forward.assert_flows(&vitess));
    let proxy = vitess.config().user("clerk", "reader", &["commerce"]).start();
    let mut db = proxy.client();
    db.execute("update vreplication set tags = 'g' where workflow in ('held', 'vplayer')");
    vitess.tablet(100).admin().execute("use vt_commerce; alter table halting add note int");

    // A rule for one member would hit every stream of the keyspace, so none is made for the other.
    vitess.run("UpdateThrottlerConfig --enable --threshold 3600 customer");
    db.refused(1366, "workflows tagged 'g' throttle")
        .mentions("customer.vplayer")
        .mentions("another app");
    assert!(!vitess.run("GetKeyspace customer").contains("held"));
    db.execute("workflow customer.vplayer stop");
    // One that is only slowed is no problem.
    db.execute("workflow customer.held throttle ratio 0.25 expire '2h'");
    let keyspace: serde_json::Value =
        serde_json::from_str(&vitess.run("GetKeyspace customer")).unwrap();
    assert_eq!(keyspace["keyspace"]["throttler_config"]["throttled_apps"]["held"]["ratio"], 0.25);
    assert_eq!(db.column("select workflow from vrproxy.progress where throttled"), ["held"]);
    assert_eq!(db.lines("select * from vrproxy.problems where workflow = 'held'"), [""; 0]);
    held.forward.assert_flows(&vitess);
    db.execute("workflow customer.held unthrottle");
    // Here it is the rows alone that tell.
    vitess.run("UpdateThrottlerConfig --throttle-app vreplication customer");

    let problems = "select workflow, kind, streams from vrproxy.problems";
    let expected =
        ["halting|halted at ddl|1", "halting|schema|1", "held|throttled|1", "lost|never started|1"];
    db.wait_for_lines(problems, &expected);
    assert_eq!(
        db.column("select status from vreplication where workflow in ('held', 'lost')"),
        ["Running"; 2]
    );
    assert_eq!(proxy.client_as("clerk").lines(problems), [""; 0]);

    let holder = r#"{"Action": "WorkflowSwitchTraffic", "HostName": "dead", "Time": "2020-01-02T03:04:05Z"}"#;
    vitess.put_key("/vitess/global/internal/named_locks/customer/vplayer/locks/1", holder);
    eventually("the lock shows", || db.lines(problems).last().unwrap() == "vplayer|stale lock|1");
}

#[test]
fn the_calls_grow_with_shards_and_not_with_workflows() {
    let vitess = Move::cluster();
    vitess.create_tables("commerce", &["item"]);
    let mut admins = [100, 200].map(|uid| vitess.tablet(uid).admin());
    let mut calls_with = |added: std::ops::Range<u32>| {
        for number in added {
            admins[1].execute(&format!(
                r#"insert into _vt.vreplication set workflow = 'w{number}', db_name = 'vt_customer', pos = '',
                   source = 'keyspace:"commerce" shard:"0" filter:{{rules:{{match:"item" filter:"select * from item"}}}}',
                   max_tps = 0, max_replication_lag = 0, time_updated = 0, transaction_timestamp = 0,
                   state = 'Copying', workflow_type = 1, options = '{{}}';
                   insert into _vt.copy_state (vrepl_id, table_name) values (last_insert_id(), 'item')"#
            ));
        }
        let (relay, sent) = (Relay::to(vitess.vtctld()), Arc::new(Mutex::new(Vec::new())));
        let seen = sent.clone();
        relay.intercept(move |_, direction, bytes| {
            seen.lock().unwrap().extend(bytes.iter().filter(|_| direction == Direction::ToServer));
            Verdict::Pass
        });
        for admin in &mut admins {
            admin.execute("set sql_log_bin = 0; truncate mysql.general_log; set global log_output = 'TABLE', general_log = 1");
        }
        // A new proxy remembers nothing.
        let proxy = vitess.config().set("vitess.vtctld", relay.address().to_string()).start();
        let rows = proxy.client().rows("select * from vrproxy.progress");
        assert!(
            rows.iter().all(|row| [&row[5], &row[7], &row[12]] == ["1", "0", "none"]),
            "{rows:?}"
        );
        // The proxy's own queries, and those with which a tablet answers GetSchema and a probe.
        let queries = "select count(*) from mysql.general_log where argument not like '%@@%' and command_type = 'Query'
             and (user_host like 'vrproxy%' or argument like 'SHOW CREATE DATABASE%' or argument like '%where id = 0')";
        let queries = admins.each_mut().map(|admin| admin.value(queries));
        (rows.len(), (requests(&sent.lock().unwrap()), queries))
    };
    let ((one, few), (hundred, many)) = (calls_with(0..1), calls_with(1..100));
    assert_eq!((one, hundred, &many), (1, 100, &few));
    assert!(few.0 > 0 && few.1.iter().all(|count| count != "0"), "{few:?}");
}

/// How many requests a client has made on an HTTP/2 connection: each begins with a HEADERS frame.
fn requests(sent: &[u8]) -> usize {
    const PREFACE: usize = 24;
    let length = |at: usize| u32::from_be_bytes([0, sent[at], sent[at + 1], sent[at + 2]]) as usize;
    let frames = std::iter::successors(Some(PREFACE), |&at| {
        Some(at + 9 + length(at)).filter(|next| next + 9 <= sent.len())
    });
    frames.filter(|at| sent[at + 3] == 1).count()
}
