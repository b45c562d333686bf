//! What grid editors, forms and runbooks send out of habit.

use mysql_async::consts::ColumnFlags;

use crate::stage::*;
use crate::support::*;

/// Each column's name, database, table, alias of the table, and flags.
fn origins(table: &Table) -> Vec<String> {
    let describe = |column: &mysql_async::Column| {
        let has = |flag, name| if column.flags().contains(flag) { name } else { "" };
        format!(
            "{}={}.{}.{} in {}{}{}",
            column.name_str(),
            column.schema_str(),
            column.org_table_str(),
            column.org_name_str(),
            column.table_str(),
            has(ColumnFlags::PRI_KEY_FLAG, " key"),
            has(ColumnFlags::NOT_NULL_FLAG, " not null"),
        )
    };
    table.columns.iter().map(describe).collect()
}

#[test]
fn a_column_names_its_table_and_key_whoever_evaluates_the_query() {
    let server = Server::private(&[]);
    let (mut s, mut mysql) = (Stage::new(), server.admin());
    for (database, table) in [
        ("_vt", "vreplication"),
        ("_vt", "vreplication_log"),
        ("customer", "vreplication"),
        ("vrproxy", "shards"),
    ] {
        mysql.execute(&format!("create database if not exists {database}; use {database}"));
        mysql.execute(&s.db.rows(&format!("show create table {database}.{table}"))[0][1]);
    }
    mysql.execute("use _vt");
    for sql in [
        "select stream_key from vreplication v where workflow like 'ord%'",
        "select * from vreplication where workflow like 'ord%' order by stream_key limit 200",
        "select v.stream_key k, tags as state, state tags from _vt.vreplication as v where id + 1",
        "select STREAM_KEY from customer.vreplication where workflow like 'c%'",
        "select * from vrproxy.shards where shard like '%-'",
        "select v.stream_key, l.id, l.state from vreplication v join vreplication_log l \
         on l.stream_key = v.stream_key",
        "select stream_key from vreplication where workflow in (select type from vreplication_log v)",
        "with c as (select 1 from vreplication_log v) select stream_key from vreplication v, c",
        "(select stream_key from vreplication where tags like '%')",
    ] {
        let expected = origins(&mysql.table(sql));
        let lower = |origins: Vec<String>| origins.join("\n").to_lowercase();
        assert_eq!(lower(origins(&s.db.table(sql))), lower(expected.clone()), "{sql}");
        assert_eq!(lower(origins(&s.db.prepared(sql, ()).unwrap())), lower(expected), "{sql}");
    }
    let prepared = "select stream_key from vreplication v where workflow like ?";
    let statement = block_on(mysql_async::prelude::Queryable::prep(s.db.conn(), prepared)).unwrap();
    assert_eq!(statement.columns()[0].org_table_str(), "vreplication");

    // An editor must not take any of these for a row's key, nor a driver for a value that is there.
    for sql in [
        "select upper(stream_key) stream_key from vreplication v",
        "select stream_key from (select tags stream_key from vreplication v) v",
        "with v as (select tags stream_key from vreplication v) select stream_key from v",
        "select stream_key from vreplication v union select tags from vreplication v",
    ] {
        let column = s.db.table(sql).columns.remove(0);
        assert_eq!((column.schema_str(), column.org_table_str()), ("".into(), "".into()), "{sql}");
        assert!(!column.flags().contains(ColumnFlags::PRI_KEY_FLAG), "{sql}");
    }
    for sql in [
        "select distinct tags stream_key from vreplication v order by 1",
        "select tags stream_key, count(*) from vreplication v group by 1 having count(*)",
        "select tags stream_key, rank() over (order by state) from vreplication v",
        "select sql_buffer_result tags stream_key from vreplication v",
        "select (select v.tags) stream_key from vreplication v",
    ] {
        let column = s.db.table(sql).columns.remove(0);
        assert!(column.org_table_str().is_empty() || column.org_name_str() == "tags", "{sql}");
        assert!(!column.flags().contains(ColumnFlags::PRI_KEY_FLAG), "{sql}");
    }
    s.db.execute("set sql_mode = ''");
    for sql in [
        "select l.state from vreplication v left join vreplication_log l on 0 limit 1",
        "select state, count(*) from vreplication where tags like 'none'",
    ] {
        let table = s.db.table(sql);
        assert_eq!(table.rows()[0][0], "NULL");
        assert!(!table.columns[0].flags().contains(ColumnFlags::NOT_NULL_FLAG), "{sql}");
    }
}

#[test]
fn a_limit_that_keeps_every_matching_stream_is_accepted() {
    let mut s = Stage::new();
    for (tag, rest) in [
        ("sequel", "WHERE (`stream_key` = 'commerce/0/7') LIMIT 1"),
        (
            "adminer",
            "WHERE `stream_key` = 'commerce/0/7' AND `stream_key` = 'commerce/0/7' COLLATE utf8mb4_bin LIMIT 1",
        ),
        ("ordered", "where stream_key = 'commerce/0/7' order by id desc limit 1"),
        ("most", "where stream_key = 'commerce/0/7' limit 18446744073709551615"),
    ] {
        let done = s.db.execute(&format!("UPDATE `_vt`.`vreplication` SET `tags`='{tag}' {rest}"));
        assert_eq!((done.affected, done.warnings), (1, 0), "{rest}");
        s.changed(&[&format!("commerce/0/7 tags={tag}")]);
    }
    let bound = "update vreplication set tags = ? where workflow = ? limit ?";
    assert_eq!(s.db.prepared(bound, ("a", "cust2cust", 2)).unwrap().done.affected, 2);
    s.changed_each(CUST2CUST, &["tags=a"]);
    assert_eq!(
        s.db.execute("update vreplication set tags = 'a' where tags = 'no' limit 0").affected,
        0
    );
}

#[test]
fn a_limit_that_would_cut_the_match_is_refused() {
    let mut s = Stage::new();
    let update = |rest| format!("update vreplication set tags = 'a' where {rest}");
    s.db.refused(1235, &update("workflow = 'cust2cust' limit 1")).mentions("of the 2 streams");
    // As in MySQL, a stream counts if it matches, though it has the value already.
    s.directly(300, "update vreplication set tags = 'a' where id = 1");
    s.refuses([
        (1235, update("workflow = 'cust2cust' order by shard desc limit 1")),
        (1235, update("workflow = 'cust2cust' and tags like '%' limit 1")),
        (1235, format!("explain {}", update("workflow = 'sales' limit 1"))),
        (1235, update("stream_key = 'commerce/0/7' limit 0")),
        (1175, update("tags like 'a' limit 1")),
        (1064, update("workflow = 'sales' limit 0, 2")),
        (1064, update("workflow = 'sales' limit 2 offset 1")),
        (1064, update("workflow = 'sales' limit 1 + 1")),
        (1064, update("workflow = 'sales' limit '2'")),
        (1064, update("workflow = 'sales' limit 2 order by id")),
    ]);
    s.db.execute("begin");
    s.db.refused(1235, &update("workflow = 'sales' limit 1"));
    s.db.execute("commit");
    s.unchanged();
}

#[test]
fn a_form_that_saves_the_state_as_it_stands_gets_no_warning() {
    let mut s = Stage::new();
    let save = |tags: &str, state: &str| {
        format!(
            "UPDATE `vreplication` SET `state` = '{state}', `message` = '', `tags` = '{tags}' \
             WHERE `stream_key` = 'commerce/0/5' LIMIT 1"
        )
    };
    s.directly(100, "update vreplication set message = '' where id = 5");
    let done = s.db.execute(&save("new", "Running"));
    assert_eq!((done.affected, done.warnings), (1, 0));
    s.changed(&["commerce/0/5 tags=new"]);

    s.db.execute(&save("new", "Stopped"));
    assert_warned(&mut s.db, "1 of 2 streams of commerce.sales");
    s.changed(&["commerce/0/5 state=Stopped"]);

    // Of two workflows, only one has its state changed.
    s.db.execute(
        "update vreplication set state = 'Stopped', tags = 'two' \
         where stream_key in ('commerce/0/5', 'commerce/0/3')",
    );
    let warnings = s.db.warnings();
    assert!(
        matches!(&warnings[..], [only] if only.message.contains("pii_customer")),
        "{warnings:?}"
    );
}

#[test]
fn an_id_from_a_runbook_is_warned_of_unless_it_has_its_shard() {
    let mut s = Stage::new();
    let runbook = "select count(*) from vreplication_log where vrepl_id = 3";
    let on = |shard: &Shard| shard.admin().value(runbook).parse::<u32>().unwrap();
    let everywhere: u32 = s.cluster.shards.iter().map(on).sum();
    for shortcuts in [0, 1] {
        s.db.execute(&format!("set vrproxy_shortcuts = {shortcuts}"));
        let table = s.db.table(runbook);
        assert_eq!((table.lines(), table.done.warnings), (vec![everywhere.to_string()], 1));
        assert_warned(&mut s.db, "vreplication_log.vrepl_id");
    }
    s.db.prepared("select state from vreplication where id = ?", (3,)).unwrap();
    assert_warned(&mut s.db, "across 4 shards");

    s.db.execute(
        "explain update vreplication set tags = 'a' \
         where stream_key in (select stream_key from vreplication_log where vrepl_id = 3)",
    );
    assert_warned(&mut s.db, "vreplication_log.vrepl_id");

    let here = on(s.cluster.shard(100)).to_string();
    for sql in [
        format!("{runbook} and keyspace = 'commerce'"),
        format!("VReplicationExec 'zone1-100' '{runbook}'"),
        format!("use `commerce/0`; {runbook}"),
    ] {
        let table = s.db.table(&sql);
        assert_eq!((table.lines(), table.done.warnings), (vec![here.clone()], 0), "{sql}");
    }
}

#[test]
fn vreplication_exec_takes_its_tablet_in_any_quotes() {
    let mut s = Stage::new();
    let query = "select id, workflow from _vt.vreplication order by id";
    let expected = s.cluster.shard(100).admin().lines(&query.replace("_vt.", ""));
    for tablet in ["'zone1-100'", "\"zone1-0000000100\"", "`zone1-100`", "zone1-100"] {
        assert_eq!(s.db.lines(&format!("VReplicationExec {tablet} '{query}'")), expected);
        assert_eq!(s.db.lines(&format!("vreplicationexec {tablet} \"{query};\"")), expected);
    }
    let update =
        r#"VReplicationExec 'zone1-100' 'update _vt.vreplication set tags = "a" ' 'where id = 5'"#;
    assert_eq!(s.db.column(&format!("explain {update}")), ["commerce/0/5"]);
    s.db.execute(update);
    s.changed(&["commerce/0/5 tags=a"]);
}
