//! Shards that differ: in their release of Vitess, their databases, and the size and bytes of values.

use crate::stage::*;
use crate::support::*;

#[test]
fn every_release_from_12_on_is_read_and_written_beside_the_newest() {
    for release in [12, 13, 14, 15, 16, 20, 21, 23] {
        let mut s = Stage::on(Cluster::builder().only(&[300, 400]).vitess(300, release).start());
        let all = s.db.table("select * from vreplication where id = 3 order by shard");
        let stored = s.cluster.shard(300).admin().table("select * from vreplication where id = 3");
        for (name, shown) in
            all.names().iter().zip(&all.rows()[0]).take_while(|(n, _)| *n != "keyspace")
        {
            let position = stored.names().iter().position(|column| column == name);
            let expected = position.map_or("NULL".into(), |at| text(&stored.values[0][at]));
            assert_eq!(*shown, expected, "{name} in Vitess {release}");
        }
        let lacking = s.db.value("select count(*) from vreplication where options is null");
        assert_eq!(lacking, if release < 20 { "3" } else { "0" });
        assert_eq!(s.db.value("select count(distinct stream_key) from copy_state"), "2");
        assert_eq!(s.db.value("select count(*) from vrproxy.workflows where uniform"), "3");

        s.db.execute(
            "update vreplication set tags = 'a', state = 'Stopped' where workflow = 'move_events'",
        );
        s.changed_each(EVENTS, &["tags=a", "state=Stopped"]);
    }
}

#[test]
fn release_11_has_no_tags_to_write() {
    let mut s = Stage::on(Cluster::builder().vitess(300, 11).start());
    let tags =
        s.db.column("select tags from vreplication where workflow = 'cust2cust' order by shard");
    assert_eq!(tags, ["NULL", "reshard"]);
    assert_eq!(s.db.value("select count(*) from vreplication where tags is null"), "3");
    assert_eq!(
        s.db.value("select stream_key from vreplication where has_tag(tags, 'reshard')"),
        "customer/80-/1"
    );
    for value in ["'a'", "tag_add(tags, 'a')"] {
        let update = format!("update vreplication set tags = {value} where workflow = 'cust2cust'");
        s.db.refused(1143, &update).mentions("customer/-80");
    }
    s.unchanged();
    s.db.execute("workflow customer.move_events stop");
    s.changed_each(EVENTS, &["state=Stopped"]);
}

#[test]
fn an_upgrade_or_a_downgrade_needs_no_restart() {
    let mut s = Stage::on(Cluster::builder().only(&[300]).vitess(300, 20).start());
    let query = "select reason_throttled from vreplication where id = 1";
    assert_eq!(s.db.value(query), "NULL");
    s.directly(300, "alter table vreplication add reason_throttled varchar(1000) default 'new' after id, add from_the_future int");
    eventually("the new column is read", || s.db.value(query) == "new");
    s.directly(300, "alter table vreplication drop reason_throttled");
    assert_eq!(s.db.value(query), "NULL");
    s.db.execute("workflow customer.cust2cust tags 'a'");
    s.changed(&["customer/-80/1 tags=a"]);
}

#[test]
fn two_keyspaces_in_one_table_stay_apart() {
    // As in Vitess's default layout, the sidecar here is `_vt`; most other tests name another.
    let cluster = Cluster::builder().only(&[100]).shard(500, "twin", "0").private(100).start();
    let home = cluster.shard(100);
    assert_eq!(home.sidecar, "_vt");
    home.add_stream("sales", "db_name = 'twin_db'");
    home.add_stream("sales", "db_name = 'vt_unlisted'");
    home.admin()
        .execute("insert into copy_state (vrepl_id, table_name) values (12, 't'), (13, 'u')");
    let address = home.server.address().to_string();
    let mut s = Stage::with(cluster, |config| {
        config
            .set_shard(500, "mysql", address)
            .set_shard(500, "db_name", "twin_db")
            .unset_shard(500, "sidecar")
    });

    let keys =
        s.db.column("select stream_key from vreplication where workflow = 'sales' order by 1");
    assert_eq!(keys, ["commerce/0/5", "commerce/0/6", "twin/0/12"]);
    assert_eq!(s.db.lines("select stream_key, table_name from copy_state"), ["twin/0/12|t"]);
    assert_eq!(s.db.value("select count(*) from vreplication_log where keyspace = 'twin'"), "0");
    s.db.execute(
        "update vreplication set tags = 'x' where tablet = 'zone1-100' and id in (12, 13)",
    );
    s.unchanged();
    s.db.execute("workflow twin.sales tags 't'");
    // Snapshots name a row after the shard that the table was made for.
    s.changed(&["commerce/0/12 tags=t"]);
    s.db.execute("update vreplication set tags = 'b' where workflow = 'sales' and keyspace in ('twin', 'commerce')");
    s.changed_each(&["commerce/0/5", "commerce/0/6", "commerce/0/12"], &["tags=b"]);
}

#[test]
fn a_source_of_five_mebibytes_is_read_whole_and_edited_in_place() {
    let mut s = Stage::on(Cluster::builder().only(&[300, 400]).start());
    let rules = r#"repeat('rules:{match:"t" filter:"select \'é\\"\' from t"} ', 110000)"#;
    s.directly(300, &format!(r#"update vreplication set source = concat('keyspace:"k" shard:"0" filter:{{', {rules}, '}}') where id = 3"#));
    let source = s.cluster.column("move_events", "source").remove(0);
    assert!(source.len() > 5 << 20);

    let from = "from vreplication where stream_key = 'customer/-80/3'";
    assert!(s.db.value(&format!("select source {from}")) == source);
    assert_eq!(
        s.db.lines(&format!("select length(source), source_keyspace {from}")),
        [format!("{}|k", source.len())]
    );
    assert_eq!(s.db.rows("select * from vreplication order by lower(workflow), id + 0").len(), 6);
    s.db.execute("update vreplication set tags = 'big' where workflow = 'move_events' and source like '%filter%'");
    s.changed_each(EVENTS, &["tags=big"]);
    s.db.execute("update vreplication set on_ddl = 'EXEC' where workflow = 'move_events'");
    assert!(s.cluster.column("move_events", "source")[0] == source + " on_ddl:EXEC");
}

#[test]
fn a_compressed_position_is_shown_expanded_and_left_compressed() {
    let mut s = Stage::new();
    let position = s.cluster.column("sales", "pos").remove(0);
    s.directly(100, "update vreplication set pos = compress(pos) where id = 5");
    assert_eq!(
        s.db.value("select pos from vreplication where stream_key = 'commerce/0/5'"),
        position
    );
    let found =
        s.db.column(&format!("select id from vreplication where pos = '{position}' order by id"));
    assert_eq!(found, ["3", "5"]);
    s.db.execute(
        "update vreplication set tags = 'z' where workflow = 'sales' and pos like 'MySQL56/%'",
    );
    s.changed_each(SALES, &["tags=z"]);
}

#[test]
fn bytes_that_are_not_utf8_are_shown_replaced_and_never_written_back() {
    let mut s = Stage::new();
    s.directly(
        100,
        r"update vreplication set message = concat('key \'', x'ff00c3', '\' \\ ') where id = 7",
    );
    let shown = "key '\u{fffd}\0\u{fffd}' \\ ";
    for column in ["message", "concat(message)"] {
        let query = format!("select {column} from vreplication where stream_key = 'commerce/0/7'");
        assert_eq!(s.db.table(&query).values, [[shown.into()]]);
    }
    assert_eq!(s.db.value("select id from vreplication where message like '%\u{fffd}%'"), "7");
    s.db.execute("update vreplication set tags = 'm', message = message where workflow = 'orders'");
    s.changed_each(ORDERS, &["tags=m"]);
    s.db.execute(
        "update vreplication set message = '' where workflow = 'orders' and message <> ''",
    );
    s.changed(&["commerce/0/7 message="]);

    s.directly(100, "update vreplication set tags = x'61ff' where id = 5");
    s.refuses([(
        1366,
        "update vreplication set tags = tag_add(tags, 'b') where workflow = 'sales'",
    )]);
    s.db.execute("update vreplication set tags = 'clean' where workflow = 'sales'");
    s.changed_each(SALES, &["tags=clean"]);
}

#[test]
fn a_cluster_with_no_streams_gives_empty_results() {
    let mut s = Stage::on(Cluster::builder().moment(Moment::Empty).start());
    for table in
        ["vreplication", "vreplication_log", "copy_state", "vrproxy.workflows", "vrproxy.tags"]
    {
        let all = s.db.table(&format!("select * from {table}"));
        assert!(all.values.is_empty() && all.names().contains(&"workflow".into()), "{table}");
        assert_eq!(s.db.lines(&format!("select count(*), max(workflow) from {table}")), ["0|NULL"]);
    }
    s.refuses([(1032, "workflow customer.cust2cust tags 'a'")]);
}
