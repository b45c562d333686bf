//! A stop stays a stop, and a group stays whole, through real migrations.

use crate::harness::{Flow, Move, Table, Traffic, Vitess};
use crate::support::*;

const STOP: &str = "update vreplication set state = 'Stopped' where has_tag(tags, 'g')";
const START: &str =
    "update vreplication set state = 'Running' where has_tag(tags, 'g') and protected is null";

#[track_caller]
fn tag(client: &mut Client, flow: Flow, tags: &str) {
    client.execute(&format!("update vreplication set tags = '{tags}' where {}", flow.named()));
}

/// Asserts that the group's stop and start reach every stream of these workflows.
#[track_caller]
fn assert_obey(vitess: &Vitess, client: &mut Client, flows: &[Flow], streams: u64) {
    assert_eq!(client.execute(STOP).affected, streams);
    flows.iter().for_each(|flow| flow.assert_stands_still(vitess));
    assert_eq!(client.execute(START).affected, streams);
    flows.iter().for_each(|flow| flow.assert_flows(vitess));
}

fn protection(client: &mut Client, flow: Flow) -> String {
    client.value(&format!("select protected from vreplication where {}", flow.named()))
}

/// Keeps a table from being written until it is dropped.
fn block_writes(vitess: &Vitess, table: Table) -> Client {
    let mut admin = vitess.tablet(table.tablets[0]).admin();
    admin.execute(&format!("lock tables {} read", table.name));
    admin
}

#[test]
fn a_group_stays_whole_through_cutovers() {
    let (vitess, item) = (Move::cluster(), Move::of("item"));
    vitess.create_tables("commerce", &["item"]);
    item.create(&vitess, "");
    let cut_over = |action| vitess.retry(&item.command(action));
    let journal = Server::shared(0).new_database();
    let config = vitess.config().set("journal", journal);
    let mut proxy = config.start();
    let mut client = proxy.client();
    tag(&mut client, item.forward, "g");

    // With no monitor: the reverse workflow joins the group, and the workflow comes back into it.
    for (action, flow) in [("switchtraffic", item.reverse), ("reversetraffic", item.forward)] {
        cut_over(action);
        let _traffic = Traffic::start(&vitess, &[flow.source]);
        assert_obey(&vitess, &mut client, &[flow], 1);
    }

    // No proxy runs during two cutovers. The monitors of two then carry once between them.
    tag(&mut client, item.forward, "g,h");
    let carries = "select count(*) from vrproxy.changes where user = 'vrproxy'";
    let before: u32 = client.value(carries).parse().unwrap();
    proxy.kill();
    cut_over("switchtraffic");
    cut_over("reversetraffic");
    assert_eq!(item.forward.stored(&vitess, "tags"), [""]);
    let monitored = config.set("monitor.interval", "20ms");
    let monitors = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| monitored.start())).map(|it| it.join().unwrap())
    });
    eventually("the tags are carried", || {
        [item.forward, item.reverse].iter().all(|flow| flow.stored(&vitess, "tags") == ["g,h"])
    });
    let mut client = monitors[0].client();
    let carried = format!(
        "select count(*) from (select id from vrproxy.changes where user = 'vrproxy' order by id
         limit {before}, 99) c join vrproxy.change_streams on change_id = id"
    );
    assert_eq!(client.value(&carried), "2");

    // Tags that are cleared stay so.
    tag(&mut client, item.forward, "");
    cut_over("switchtraffic");
    cut_over("reversetraffic");
    client.execute(STOP);
    assert_eq!(item.forward.stored(&vitess, "concat(tags, '/', state)"), ["/Running"]);

    // So does a namesake go without, though no proxy sees the first workflow go.
    tag(&mut client, item.forward, "g");
    drop(monitors);
    cut_over("cancel");
    item.create(&vitess, "");
    proxy.restart();
    assert_eq!(proxy.client().execute(STOP).affected, 0);
    let _traffic = Traffic::start(&vitess, &[item.forward.source]);
    item.forward.assert_flows(&vitess);
    assert_eq!(item.forward.stored(&vitess, "tags"), [""]);
}

#[test]
fn what_vitess_has_under_way_refuses_a_stop() {
    let (mut vitess, item, other) = (Move::cluster(), Move::of("item"), Move::of("other"));
    vitess.create_tables("commerce", &["item", "other"]);
    [item, other].iter().for_each(|it| it.create(&vitess, ""));
    let journal = Server::shared(0).new_database();
    let config = vitess.config().set("journal", journal.clone());
    let proxy = config.user("clerk", "reader", &["commerce"]).start();
    let mut client = proxy.client();
    tag(&mut client, item.forward, "g");
    let traffic = Traffic::start(&vitess, &[item.forward.source]);
    item.forward.assert_flows(&vitess);

    // A VDiff, held up before its snapshot and so before it marks any stream.
    let mut source = vitess.tablet(100).admin();
    drop(traffic);
    source.execute("lock tables vt_commerce.item write");
    let uuid = item.forward.begin_vdiff(&vitess).unwrap();
    client.refused(1644, STOP).mentions("(vdiff)").mentions("VDiff stop");
    assert_eq!(protection(&mut client, item.forward), "vdiff");
    source.execute("unlock tables");
    item.forward.wait_for_vdiff(&vitess, &uuid);
    let traffic = Traffic::start(&vitess, &[item.forward.source]);
    assert_obey(&vitess, &mut client, &[item.forward], 1);
    drop(traffic);

    // A cutover, which waits for the target to catch up and has marked no stream yet.
    let hold_cutover = |vitess: &Vitess, flow: Flow, id: u32| {
        let blocker = block_writes(vitess, flow.target);
        vitess
            .tablet(flow.source.tablets[0])
            .admin()
            .execute(&format!("insert into {} (id) values ({id})", flow.source.name));
        blocker
    };
    let locks =
        "select keyspace, workflow, action, waiting, since > utc_timestamp() - interval 1 hour
                 from vrproxy.locks where workflow is not null";
    let mut late = proxy.client();
    late.execute(&format!("begin; {STOP}"));
    let blocker = hold_cutover(&vitess, item.forward, 4_000_000);
    std::thread::scope(|scope| {
        let cutover = scope.spawn(|| {
            vitess.run(
                &item.command("switchtraffic --timeout 100s --max-replication-lag-allowed 100s"),
            )
        });
        eventually("the lock shows", || {
            client.lines(locks) == ["customer|item|WorkflowSwitchTraffic|0|1"]
        });
        assert_eq!(proxy.client_as("clerk").lines(locks), [""; 0]);
        client.refused(1644, STOP).mentions("(cutover)").mentions("WorkflowSwitchTraffic on");
        late.refused(1213, "commit").mentions("WorkflowSwitchTraffic on");
        client.refused(1644, "undo change 3").mentions("(cutover)");
        assert_eq!(protection(&mut client, item.forward), "cutover");
        // Its neighbour is none of its business.
        client.execute("workflow customer.other stop");
        drop(blocker);
        cutover.join().unwrap();
    });

    // The way back holds the frozen workflow too, which it recreates. A vtctld that dies leaves its lock.
    let blocker = hold_cutover(&vitess, item.reverse, 4_000_001);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            vitess
                .attempt(
                    &item.command(
                        "reversetraffic --timeout 100s --max-replication-lag-allowed 100s",
                    ),
                )
                .unwrap_err()
        });
        eventually("the lock shows", || {
            client.lines(locks) == ["commerce|item_reverse|WorkflowSwitchTraffic|0|1"]
        });
        client.refused(1644, "workflow customer.item stop").mentions("commerce/item_reverse");
        vitess.kill_vtctld();
    });
    drop(blocker);
    vitess.restart_vtctld();
    let stop = "workflow commerce.item_reverse stop";
    client.refused(1644, stop).mentions("vrproxy_ignore_locks");

    // Recovery honours it too. A proxy that sees no locks records the stop, and loses its COMMIT.
    let relay = Relay::to(vitess.tablet(100).mysql.address());
    relay.intercept(|_, _, bytes| {
        if bytes.windows(12).any(|it| it == b"/* commit */") { Verdict::Cut } else { Verdict::Pass }
    });
    let blind = vitess.listing(&[100]).via(100, &relay).set("journal", journal);
    blind.set("limits.recovery_interval", "0s").start().client().refused(1180, stop);
    let pending = client.value("select id from vrproxy.changes where status = 'pending'");
    let retry = format!("retry change {pending}");
    client.refused(1180, &retry).mentions("WorkflowSwitchTraffic on");
    assert_eq!(item.reverse.stored(&vitess, "state"), ["Running"]);

    proxy.client_as("tagger").refused(1142, "set vrproxy_ignore_locks = 1");
    client.execute("set vrproxy_ignore_locks = 1");
    proxy.wait_for_log("ignores Vitess's locks");
    client.execute(&retry);
    assert_eq!(client.execute("workflow commerce.item_reverse start").affected, 1);
    assert_eq!(client.execute(stop).affected, 1);
    client.refused(1644, "workflow customer.item start").mentions("(frozen)");
    let _traffic = Traffic::start(&vitess, &[item.reverse.source]);
    item.reverse.assert_stands_still(&vitess);
}

#[test]
fn starts_and_index_builds() {
    let vitess = Move::cluster();
    let [halting, once, atomic, indexed] = ["halting", "once", "atomic", "indexed"].map(Move::of);
    vitess.create_tables("commerce", &["halting", "once", "atomic"]);
    vitess.retry("ApplySchema --sql «create table indexed (id bigint unsigned primary key, n int, key (n))» commerce");
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let (mut source, mut target) = (vitess.tablet(100).admin(), vitess.tablet(200).admin());
    let traffic = Traffic::start(&vitess, &[halting.forward.source]);

    halting.create(&vitess, "--on-ddl STOP");
    tag(&mut client, halting.forward, "g");
    halting.forward.assert_flows(&vitess);
    source.execute("use vt_commerce; alter table halting add note int");
    eventually("it halts", || halting.forward.stored(&vitess, "state") == ["Stopped"]);
    client.refused(1644, START).mentions("add note int");
    halting.forward.assert_stands_still(&vitess);
    target.execute("alter table vt_customer.halting add note int");
    client.execute("workflow customer.halting start");
    assert!(client.warnings()[0].message.contains("add note int"));
    halting.forward.assert_flows(&vitess);

    once.create(&vitess, "--stop-after-copy");
    let has_copied = || once.forward.stored(&vitess, "message") == ["Stopped after copy."];
    eventually("it has copied", has_copied);
    client.execute("workflow customer.once start");
    assert!(client.warnings()[0].message.contains("stop_after_copy"));
    eventually("it stops again", || once.forward.stored(&vitess, "state") == ["Stopped"]);

    // While the source's table is locked the copy stands still, with its index listed as deferred.
    drop(traffic);
    source.execute("insert into indexed values (1, 1)");
    indexed.create(&vitess, "--auto-start=false");
    source.execute("lock tables indexed write");
    client.execute("workflow customer.indexed start");
    eventually("the index is deferred", || {
        target.value("select count(*) from _vt.post_copy_action") == "1"
    });
    eventually("the index is dropped", || {
        target.rows("show index from vt_customer.indexed").len() == 1
    });
    assert_eq!(client.execute("workflow customer.indexed stop").affected, 1);
    // An open transaction that has read the table keeps the ALTER waiting.
    target.execute("begin; select * from vt_customer.indexed");
    source.execute("unlock tables");
    client.execute("workflow customer.indexed start");
    eventually("the build runs", || protection(&mut client, indexed.forward) == "index build");
    client
        .refused(1644, "update vreplication set on_ddl = 'STOP' where workflow = 'indexed'")
        .mentions("indexing 'indexed'");
    let traffic = Traffic::start(&vitess, &[halting.forward.source]);
    assert_eq!(client.execute(STOP).affected, 1);
    halting.forward.assert_stands_still(&vitess);
    target.execute("commit");
    eventually("the build has ended", || protection(&mut client, indexed.forward) == "NULL");
    client.execute(START);
    halting.forward.assert_flows(&vitess);
    client.execute("update vreplication set on_ddl = 'STOP' where workflow = 'indexed'");

    // An atomic copy takes every table, and is protected from the moment that it starts.
    drop(traffic);
    [halting, once, indexed].iter().for_each(|it| _ = vitess.retry(&it.command("cancel")));
    vitess.run(&atomic.command(
        "create --source-keyspace commerce --all-tables --atomic-copy --auto-start=false",
    ));
    let relay = Relay::to(vitess.tablet(200).grpc());
    let slow = vitess.listing(&[200]).set_shard(200, "rpc", relay.address().to_string()).start();
    source.execute("insert into atomic values (1)");
    let blocker = block_writes(&vitess, atomic.forward.target);
    // The proxy reads the row back only once the copy has begun.
    relay.intercept(|_, _, bytes| {
        if bytes.windows(7).any(|it| it == b"update ") { Verdict::Hang } else { Verdict::Pass }
    });
    std::thread::scope(|scope| {
        let start = scope.spawn(|| slow.client().run("workflow customer.atomic start"));
        eventually("the start is stored", || {
            atomic.forward.stored(&vitess, "state") == ["Running"]
        });
        eventually("the reload is sent", || relay.take_sent().contains("update "));
        relay.intercept(|_, direction, _| {
            if direction == Direction::ToClient { Verdict::Hang } else { Verdict::Pass }
        });
        relay.resume();
        eventually("the copy runs", || protection(&mut client, atomic.forward) == "atomic copy");
        relay.heal();
        assert_eq!(start.join().unwrap().unwrap().done.affected, 1);
    });
    drop(blocker);
    let _traffic = Traffic::start(&vitess, &[atomic.forward.source]);
    atomic.forward.assert_flows(&vitess);
}

#[test]
fn a_group_stays_whole_through_a_reshard_of_its_source_and_of_its_target() {
    const ITEM: Table = Table { name: "vt_customer.item", tablets: &[300, 400] };
    const PRODUCT: Table = Table { name: "vt_commerce.product", tablets: &[100] };
    const SALE: Table = Table { name: "vt_commerce.sale", tablets: &[100] };
    const COPY: Table = Table { name: "vt_customer.product", tablets: &[300, 400] };
    let sales = Flow { keyspace: "commerce", workflow: "sales", source: ITEM, target: SALE };
    let catalog = Flow { keyspace: "customer", workflow: "catalog", source: PRODUCT, target: COPY };
    let mut vitess = Vitess::start();
    vitess.add_shards(&[(100, "commerce/0"), (300, "customer/-80"), (400, "customer/80-")]);
    vitess.create_tables("commerce", &["product", "sale"]);
    vitess.create_tables("customer", &["item", "product"]);
    vitess.shard_keyspace("customer", &["item", "product"]);
    [sales, catalog].iter().for_each(|flow| flow.materialize(&vitess));
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    [sales, catalog].iter().for_each(|flow| tag(&mut client, *flow, "g"));

    // New shards are no obstacle before they have a primary. Then they need the account.
    vitess.add_replicas(&[(500, "customer/80-c0"), (600, "customer/c0-")], &[]);
    let traffic = Traffic::start(&vitess, &[ITEM, PRODUCT]);
    assert_obey(&vitess, &mut client, &[sales, catalog], 4);
    [500, 600].iter().for_each(|uid| vitess.promote(*uid));
    let condition = "AND tablet NOT IN ('zone1-0000000500', 'zone1-0000000600')";
    client.refused(1429, STOP).mentions("lacks the proxy's account").mentions(condition);
    assert_eq!(client.execute(&format!("{START} {condition}")).affected, 0);
    [500, 600].iter().for_each(|uid| vitess.create_account(*uid, "_vt"));

    drop(traffic);
    let reshard = "Reshard --target-keyspace customer --workflow split";
    vitess.retry(&format!("{reshard} create --source-shards 80- --target-shards 80-c0,c0-"));
    let item = Table { tablets: &[300, 500], ..ITEM };
    let split = Flow {
        keyspace: "customer",
        workflow: "split",
        source: Table { tablets: &[400], ..ITEM },
        target: item,
    };
    eventually("it has copied", || {
        split.on(&[500, 600]).stored(&vitess, "state") == ["Running"; 2]
    });

    // Its cutover moves `catalog` without that workflow's lock.
    let blocker = block_writes(&vitess, Table { tablets: &[500], ..ITEM });
    vitess.tablet(400).admin().execute("insert into vt_customer.item values ((1 << 63) + 4000000)");
    std::thread::scope(|scope| {
        let cutover = scope.spawn(|| {
            vitess.retry(&format!(
                "{reshard} switchtraffic --timeout 100s --max-replication-lag-allowed 100s"
            ))
        });
        eventually("the lock shows", || {
            client.value("select count(*) from vrproxy.locks where workflow = 'split'") == "1"
        });
        client.refused(1644, "workflow customer.catalog stop").mentions("(cutover)");
        drop(blocker);
        cutover.join().unwrap();
    });
    eventually("sales has moved to the new shards", || sales.stored(&vitess, "id").len() == 3);
    assert_eq!(sales.stored(&vitess, "tags"), ["g", "", ""]);
    let _traffic = Traffic::start(&vitess, &[item, PRODUCT]);
    assert_obey(
        &vitess,
        &mut client,
        &[Flow { source: item, ..sales }, catalog.on(&[300, 500, 600])],
        6,
    );
}

#[test]
fn a_migrates_cells_are_those_of_its_external_cluster() {
    let vitess = crate::harness::Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    // The proxy knows a Migrate by its type alone.
    let audit = crate::harness::AUDIT;
    client.execute(&format!("update vreplication set state = 'Stopped' where {}", audit.named()));
    let retype = |ty| {
        vitess.tablet(200).admin().execute(&format!(
            "update _vt.vreplication set workflow_type = {ty} where workflow = 'audit'"
        ))
    };
    retype(3);
    let set = |cell| format!("update vreplication set cell = '{cell}' where {}", audit.named());
    client.refused(1366, &set("cell1")).mentions("external cluster");
    assert_eq!(client.execute(&set("elsewhere")).affected, 1);
    assert!(client.warnings()[0].message.contains("not checked"));
    assert_eq!(audit.stored(&vitess, "cell"), ["elsewhere"]);
    retype(0);
}
