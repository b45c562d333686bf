//! The tables beside `vreplication`: workflows, tags, shards, the log and the copy's state.

use crate::stage::*;
use crate::support::*;

#[test]
fn workflows_sums_up_each_workflows_streams() {
    let mut s = Stage::new();
    for uid in [100, 200] {
        s.directly(uid, "update vreplication set time_updated = unix_timestamp() + 1000");
    }
    s.add_stream(300, "sales", "state = 'Stopped'");
    assert_eq!(
        s.db.lines("select keyspace, left(workflow, 17), type, shards, streams, state, tags, uniform from vrproxy.workflows order by 1, 2"),
        [
            "commerce|dde40d40_0038_11f|OnlineDDL|1|1|Running||1",
            "commerce|email_lookup|CreateLookupIndex|1|2|Stopped||1",
            "commerce|orders|Materialize|1|2|Error,Running||1",
            "commerce|pii_customer|Materialize|1|2|Running|pii,nightly|1",
            "commerce|sales|Materialize|1|2|Running|nightly,reporting|1",
            "customer|cust2cust|Reshard|2|2|Stopped|reshard|1",
            "customer|cust2cust_reverse|Reshard|1|2|Running||1",
            "customer|move_events|MoveTables|2|2|Copying||1",
            "customer|move_reviews|MoveTables|2|2|Stopped||1",
            "customer|sales|Materialize|1|1|Stopped||1",
        ]
    );
    assert!(
        s.db.value("select message from vrproxy.workflows where workflow = 'orders'")
            .contains("Duplicate entry")
    );

    s.directly(200, "update vreplication set transaction_timestamp = unix_timestamp() - id * 1000, time_heartbeat = 0");
    assert_eq!(s.db.value("select max_lag_seconds div 1000 from vrproxy.workflows where workflow = 'cust2cust_reverse'"), "4");
}

#[test]
fn any_difference_in_what_operators_set_makes_a_workflow_not_uniform() {
    let mut s = Stage::new();
    s.directly(400, "create table saved select * from vreplication");
    for difference in [
        "tags = 'a'",
        "cell = 'zone2'",
        "tablet_types = 'rdonly'",
        "source = concat(source, ' on_ddl:STOP')",
        "state = 'Stopped'",
    ] {
        s.directly(400, &format!("replace into vreplication select * from saved; update vreplication set {difference} where id = 3"));
        assert_eq!(
            s.db.column("select workflow from vrproxy.workflows where not uniform"),
            ["move_events"],
            "{difference}"
        );
    }
}

#[test]
fn a_filter_on_a_summary_does_not_filter_the_streams_beneath_it() {
    let mut s = Stage::new();
    s.directly(300, "update vreplication set tags = 'a, b', state = 'Stopped' where id = 3");
    s.directly(400, "update vreplication set tags = 'b,c' where id = 3");
    for predicate in [
        "tags = 'a,b,c'",
        "has_tag(tags, 'c')",
        "state = 'Copying,Stopped'",
        "workflow = 'move_events' and keyspace = 'customer'",
    ] {
        let found = s.db.lines(&format!(
            "select workflow, streams, tags from vrproxy.workflows where {predicate}"
        ));
        assert_eq!(found, ["move_events|2|a,b,c"], "{predicate}");
    }
    assert_eq!(
        s.db.lines("select streams, total_streams from vrproxy.tags where tag = 'a'"),
        ["1|2"]
    );
    assert_eq!(
        s.db.lines("select tag, keyspace, workflow, streams, total_streams from vrproxy.tags where tag > 'a' order by 1, 3"),
        [
            "b|customer|move_events|2|2",
            "c|customer|move_events|1|2",
            "nightly|commerce|pii_customer|2|2",
            "nightly|commerce|sales|2|2",
            "pii|commerce|pii_customer|2|2",
            "reporting|commerce|sales|2|2",
            "reshard|customer|cust2cust|2|2",
        ]
    );
}

#[test]
fn shards_lists_every_primary() {
    let mut s = Stage::new();
    let expected: Vec<_> = (s.cluster.shards.iter())
        .map(|shard| {
            let Tablet { uid, keyspace, shard: name } = shard.tablet;
            format!("{keyspace}|{name}|zone1-{uid:010}|{}|1|1|NULL", shard.server.address())
        })
        .collect();
    let query = "select keyspace, shard, tablet, address, reachable, writable, error from vrproxy.shards order by tablet";
    assert_eq!(s.db.lines(query), expected);
}

#[test]
fn the_log_and_the_copy_state_are_the_shards_rows_with_their_stream() {
    let mut s = Stage::new();
    for (table, columns) in [
        (
            "vreplication_log",
            "t.id, vrepl_id, type, t.state, created_at, updated_at, t.message, count",
        ),
        ("copy_state", "t.id, vrepl_id, table_name, lastpk"),
    ] {
        for shard in &s.cluster.shards {
            let (name, uid) = (shard.name(), shard.tablet.uid);
            let mut admin = shard.admin();
            admin.execute("set time_zone = '+00:00'");
            let stored = admin.lines(&format!(
                "select {columns}, workflow, concat('{name}/', vrepl_id) \
                 from {table} t join vreplication v on v.id = vrepl_id order by t.id"
            ));
            let shown = s.db.lines(&format!(
                "select {columns}, workflow, stream_key from _vt.{table} t \
                 where concat(keyspace, '/', shard) = '{name}' and workflow is not null order by id"
            ));
            assert_eq!(shown, stored, "{table} of {uid}");
        }
    }
}

#[test]
fn the_tables_join_with_each_other_and_feed_an_update() {
    let mut s = Stage::new();
    assert_eq!(
        s.db.lines(
            "select v.stream_key, w.streams, h.reachable, count(distinct c.id), count(distinct l.id) \
             from vreplication v join vrproxy.workflows w using (keyspace, workflow) \
             join vrproxy.shards h on h.tablet = v.tablet \
             join _vt.copy_state c on c.stream_key = v.stream_key \
             left join _vt.vreplication_log l on l.stream_key = v.stream_key \
             group by 1, 2, 3 order by 1"
        ),
        ["customer/-80/3|2|1|25|5", "customer/80-/3|2|1|26|5"]
    );
    let join = "select count(*) from vreplication v join copy_state c on c.vrepl_id = v.id";
    assert_eq!(
        s.db.value(&format!("{join} and c.shard = v.shard and c.keyspace = v.keyspace")),
        "51"
    );
    for mixing in [
        join,
        &format!("{join} and c.keyspace = v.keyspace"),
        "select count(*) from vreplication v, vreplication_log l where v.id = l.vrepl_id",
        "select id from vreplication v where exists (select 1 from copy_state c where c.vrepl_id = v.id)",
        "select id from vreplication where id in (select vrepl_id from copy_state)",
    ] {
        s.db.refused(1052, mixing).mentions("stream_key");
    }

    for (tag, predicate, streams) in [
        (
            "a",
            "(keyspace, workflow) in (select keyspace, workflow from vrproxy.tags where tag = 'reporting')",
            SALES,
        ),
        (
            "b",
            "(keyspace, workflow) in (select keyspace, workflow from vrproxy.workflows where state like '%Error%')",
            ORDERS,
        ),
        (
            "c",
            "stream_key in (select stream_key from _vt.copy_state where table_name = 'event')",
            EVENTS,
        ),
        (
            "d",
            "stream_key in (select stream_key from vreplication_log where workflow = 'orders' and state = 'Error')",
            &ORDERS[..1],
        ),
        (
            "e",
            "workflow = 'move_reviews' and tablet in (select tablet from vrproxy.shards where writable)",
            REVIEWS,
        ),
    ] {
        s.db.execute(&format!("update vreplication set tags = '{tag}' where {predicate}"));
        s.changed_each(streams, &[&format!("tags={tag}")]);
    }
}

#[test]
fn a_long_log_is_read_only_when_asked_for_and_only_for_the_workflow_named() {
    let cluster = Cluster::builder().only(&[300]).start();
    let mut admin = cluster.shard(300).admin();
    admin.execute(
        "insert into vreplication_log (vrepl_id, type, state, message) \
         with recursive n (i) as (select 1 union all select i + 1 from n where i < 500) \
         select 1, 'State Changed', 'Running', '' from n a, n b where b.i <= 400",
    );
    let relay = cluster.shard(300).relay();
    // Gathering the whole log would be refused.
    let proxy = cluster.config().via(300, &relay).set("limits.gathered_rows", 1000).start();
    let mut db = proxy.client();
    db.rows("select * from vreplication");
    db.rows("select * from vrproxy.workflows");
    db.execute("workflow customer.move_events stop");
    let sent = relay.take_sent();
    // Only a stream with a deferred index has its log looked at, and only the last line.
    let last_lines = "vreplication_log where vrepl_id = a.vrepl_id order by id desc limit 1";
    assert!(
        sent.contains("vreplication") && !sent.replace(last_lines, "").contains("vreplication_log")
    );

    for query in [
        "select count(*) from vreplication_log where workflow = 'move_events'",
        "select count(*) from vreplication_log where stream_key = 'customer/-80/3'",
        "select count(*) from vreplication v join vreplication_log l using (stream_key) where l.workflow = 'move_events'",
        "select count(*) from vreplication v join vreplication_log l using (stream_key) where v.workflow = 'move_events'",
    ] {
        assert_eq!(db.value(query), "5", "{query}");
    }
    db.refused(1104, "select count(*) from vreplication_log").mentions("gathered_rows");

    let proxy = cluster.proxy();
    let newest =
        "select count(*), max(id) > 200000 from vreplication_log where workflow = 'cust2cust'";
    assert_eq!(proxy.client().lines(newest), ["200007|1"]);
}

#[test]
fn with_an_evaluator_no_clients_text_reaches_a_primary() {
    let cluster = Cluster::builder().only(&[300]).start();
    let (shard, server) = (cluster.shard(300).relay(), Server::shared(1));
    let evaluator = Relay::to(server.address());
    let url = server
        .new_database()
        .replace(&server.address().to_string(), &evaluator.address().to_string());
    let mut s = Stage::with(cluster, |config| config.via(300, &shard).set("evaluator", url));

    assert_eq!(s.db.value("select max(reverse(workflow)) from vreplication"), "tsuc2tsuc");
    s.db.execute("update vreplication set tags = reverse(workflow) where workflow = 'cust2cust'");
    s.changed(&["customer/-80/1 tags=tsuc2tsuc"]);
    assert!(evaluator.take_sent().contains("reverse("));
    assert!(!shard.take_sent().contains("reverse("));

    evaluator.cut();
    s.db.refused(1429, "select max(reverse(workflow)) from vreplication").mentions("evaluator");
    assert!(!shard.take_sent().contains("reverse("));
}
