//! What the proxy will not do. After each refusal the shards are as they were.

use crate::stage::*;

fn tag_where(predicate: &str) -> String {
    format!("update vreplication set tags = 'x' where {predicate}")
}

fn set_on_sales(assignments: &str) -> String {
    format!("update vreplication set {assignments} where workflow = 'sales'")
}

#[test]
fn every_branch_of_a_where_must_bound_the_update() {
    let unbounded = [
        "1",
        "keyspace = 'customer'",
        "tablet = 'zone1-300'",
        "state = 'Running'",
        "workflow = 0",
        "workflow = ''",
        "workflow = workflow",
        "workflow in ('sales', 0)",
        "workflow in ('sales', workflow)",
        "workflow like 'sales'",
        "workflow >= 'sales'",
        "workflow <> 'sales'",
        "workflow not in ('sales')",
        "workflow = 'sales' = 0",
        "workflow = 'sales' is false",
        "workflow = 'sales' is not null",
        "not workflow = 'sales'",
        "workflow = 'sales' or 1 = 1",
        "workflow = 'sales' || 1",
        "workflow = 'sales' xor 1",
        "workflow = 'sales' and 1 xor 1",
        "workflow = 'sales' and 0 || 1",
        "workflow = 'sales' and state = 'Running' or state = 'Stopped'",
        "workflow = 'sales' between 0 and 1",
        "0 between 0 and workflow = 'sales'",
        "stream_key = 0",
        "tags = ''",
        "has_tag(tags, '')",
        "has_tag('a', 'a')",
        "has_tag(tags, tags)",
        "not has_tag(tags, 'pii')",
        "has_tag(tags, 'pii') = 0",
        "find_in_set('pii', tags) = 0",
        "find_in_set('pii', tags) >= 0",
        "find_in_set('pii', tags) < 2",
        "find_in_set('', tags)",
        "exists (select 1 from vreplication where workflow = 'sales')",
        "stream_key not in (select stream_key from copy_state)",
    ];
    let mut s = Stage::new();
    s.refuses(unbounded.map(|predicate| (1175, tag_where(predicate))));
    s.db.refused(1175, "update vreplication set tags = 'x'").mentions("sql_safe_updates");
}

#[test]
fn only_an_operator_lifts_the_guard() {
    let mut s = Stage::new();
    let mut tagger = s.proxy.client_as("tagger");
    // Whether the SET itself is refused or not, the guard stays.
    let _ = tagger.run("set sql_safe_updates = 0");
    assert!(matches!(tagger.run(&tag_where("1")), Err(failure) if failure.code == 1175));

    s.db.execute("set sql_safe_updates = 0");
    s.proxy.client().refused(1175, &tag_where("1"));
    s.refuses([(1052, tag_where("id = 1")), (1235, tag_where("1 limit 1"))]);
    s.db.execute(&tag_where("keyspace = 'customer' and shard = '0'"));
    s.changed_each(REVERSE, &["tags=x"]);
    assert_eq!(s.db.execute("update vreplication set tags = 'all'").affected, 17);
    s.db.execute("set sql_safe_updates = 1");
    s.db.refused(1175, &tag_where("1"));
}

#[test]
fn an_id_needs_its_shard_and_a_repeated_name_its_keyspace() {
    let mut s = Stage::new();
    s.refuses(
        [
            "id = 3",
            "id in (3, 4)",
            "keyspace = 'customer' and id = 3",
            "shard = '0' and id = 3",
            "tablet in ('zone1-100', 'zone1-200') and id = 3",
            "tablet = 'zone1-100' and id = 3 or id = 4",
        ]
        .map(|predicate| (1052, tag_where(predicate))),
    );

    s.add_stream(300, "sales", "");
    for predicate in ["workflow = 'sales'", "workflow in ('orders', 'sales')"] {
        s.db.refused(1052, &tag_where(predicate)).mentions("commerce").mentions("customer");
    }
    s.unchanged();
    s.db.execute(&tag_where("workflow = 'sales' and keyspace = 'commerce'"));
    s.changed_each(SALES, &["tags=x"]);
}

#[test]
fn a_missing_workflow_is_an_error_that_helps() {
    let mut s = Stage::new();
    s.db.refused(1032, &tag_where("workflow = 'cust2cus'")).mentions("cust2cust");
    s.db.refused(1032, &tag_where("workflow = 'SALES'")).mentions("sales");
    s.db.refused(1032, &tag_where("workflow = 'sales' and keyspace = 'customer'"))
        .mentions("commerce");
    s.db.refused(1032, &tag_where("workflow in ('sales', 'typo')")).mentions("typo");
    s.refuses([
        (1032, tag_where("workflow = 'sales '")),
        (1032, tag_where("tablet = 'zone1-999' and id = 1")),
    ]);
}

#[test]
fn a_value_is_validated_however_it_was_computed() {
    let cases = [
        (1048, "tags = null"),
        (1048, "tags = if(id = 6, null, 'fine')"),
        (1406, "tags = repeat('x', 1025)"),
        (1406, "tags = repeat('é', 513)"),
        (1406, "tags = if(id = 6, repeat('x', 2000), 'fine')"),
        (1366, r"tags = 'a\nb'"),
        (1366, r"tags = 'a\0b'"),
        (1366, "tags = concat('a', char(127), 'b')"),
        (1366, "tags = x'ff'"),
        (1366, "tags = unhex('61ff')"),
        (1048, "state = null"),
        (1366, "state = 'Error'"),
        (1366, "state = 'Paused'"),
        (1366, "state = ''"),
        (1366, "tags = 'fine', state = 'Stoped'"),
        (1366, "tablet_types = 'replica,nonsense'"),
        (1366, "tablet_types = 'replica,in_order:primary'"),
        (1366, r"cell = 'zone1\n,x\ty'"),
        (1406, "cell = repeat('c', 1001)"),
        (1366, "on_ddl = 'DROP'"),
        (1366, "on_ddl = 'STOP stop_after_copy:true'"),
        (1048, "on_ddl = null"),
        (1366, "message = 'FROZEN'"),
    ];
    Stage::new().refuses(cases.map(|(code, assignments)| (code, set_on_sales(assignments))));
}

#[test]
fn other_columns_take_only_the_value_that_they_have() {
    let mut s = Stage::new();
    s.refuses(
        [
            "workflow = 'renamed'",
            "id = id + 100",
            "source = ''",
            "db_name = 'vt_other'",
            "max_tps = 1",
            "stop_pos = ''",
            "keyspace = 'customer'",
            "options = '{\"a\": 1}'",
            "tags = 'fine', rows_copied = rows_copied",
            "pos = pos",
            "time_updated = time_updated",
        ]
        .map(|assignments| (1143, set_on_sales(assignments))),
    );
    s.db.refused(1143, &set_on_sales("pos = pos")).mentions("update_fields");

    s.db.execute(&set_on_sales(
        "tags = 'x', workflow = 'sales', id = id, max_tps = '0', stop_pos = null, source = source, \
         options = '{ }', keyspace = 'commerce', defer_secondary_keys = false, tablet = 'zone1-0000000100'",
    ));
    s.changed_each(SALES, &["tags=x"]);
}

#[test]
fn forms_of_update_that_cannot_be_exact_are_refused() {
    Stage::new().refuses([
        (1235, tag_where("workflow = 'sales' limit 1")),
        (1235, set_on_sales("cell = 'a', tags = cell")),
        (1235, tag_where("workflow = 'sales' /*!99999 and id = 5 */")),
        (1235, "update vreplication a join vreplication b using (workflow) set a.tags = b.tags where a.workflow = 'sales'".into()),
        (1235, set_on_sales("tags = nothing(id)")),
        (1064, set_on_sales("tags = tag_add(tags)")),
        (1054, set_on_sales("tag = 'x'")),
        (1054, set_on_sales("tags = nothing")),
        (1054, tag_where("workflow = 'sales' and nothing = 1")),
        (1054, tag_where("other.workflow = 'sales' and workflow = 'sales'")),
        (1111, set_on_sales("tags = max(tags)")),
        (1111, tag_where("workflow = 'sales' and count(*) > 1")),
        (1242, set_on_sales("tags = (select tags from vreplication)")),
        (1064, "update vreplication set tags = 'x' end where workflow = 'sales'".into()),
        (1064, tag_where("workflow = 'sales' end and id = 5")),
        (1064, tag_where("workflow = 'sales")),
        (1064, tag_where("workflow = 'sales' /* and id = 5")),
        (1146, "update streams set tags = 'x' where workflow = 'sales'".into()),
        (1142, "update vrproxy.workflows set tags = 'x' where workflow = 'sales'".into()),
        (1142, "update _vt.vreplication_log set message = '' where workflow = 'sales'".into()),
    ]);
}

#[test]
fn creating_and_deleting_are_left_to_vitess() {
    let mut s = Stage::new();
    for statement in [
        "insert into _vt.vreplication (workflow) values ('new')",
        "replace into vreplication (id) values (1)",
        "delete from _vt.vreplication where workflow = 'sales'",
        "truncate table vreplication",
        "drop table vreplication",
        "alter table vreplication add column note text",
    ] {
        let failure = s.db.run(statement).unwrap_err();
        assert!([1142, 1235].contains(&failure.code), "{statement}: {failure:?}");
        failure.mentions("vtctldclient");
    }
    s.unchanged();
}

#[test]
fn a_query_sees_nothing_of_the_server_that_evaluates_it() {
    let mut s = Stage::new();
    let real = format!("{}.vreplication", s.cluster.shard(100).sidecar);
    let mut leaked = Vec::new();
    for query in [
        "select * from REAL",
        "select (select count(*) from REAL)",
        "select 1 from vreplication join REAL r on 1",
        "select 1 from vreplication straight_join REAL r",
        "select 1 from vreplication, (REAL r)",
        "select 1 from vreplication order by (select max(id) from REAL)",
        "select 1 from vreplication where id in (table REAL)",
        "select 1 union select id from REAL",
        "with vreplication as (select id from REAL) select * from vreplication",
        "select * from json_table((select json_arrayagg(id) from REAL), '$[*]' columns (a int path '$')) j",
        "select sum(id) over (order by (select max(id) from REAL)) from vreplication",
        "select group_concat(id order by (select max(id) from REAL)) from vreplication",
        "select 1 /*!80000 , (select max(id) from REAL) */ from vreplication",
        "select 1 --(select max(id) from REAL)\nfrom vreplication",
        "select * from mysql.user",
        "select * from performance_schema.global_variables",
        "select load_file('auto.cnf') from vreplication",
        "select get_lock('l', 0) from vreplication",
        "select `get_lock`('l', 0) from vreplication",
        "select sys.version_major() from vreplication",
        "select id from vreplication into outfile 'out'",
        "select id into @kept from vreplication limit 1",
        "select @kept := id from vreplication",
    ] {
        // The proxy must refuse these itself, and not count on the account's grant to do so.
        match s.db.run(&query.replace("REAL", &real)) {
            Err(failure) if [1049, 1064, 1146, 1193, 1235, 1305].contains(&failure.code) => {}
            other => leaked.push(format!("{query}: {:?}", other.map(|table| table.lines()))),
        }
    }
    assert!(leaked.is_empty(), "{leaked:#?}");
    let variables = "select concat(@@datadir, @@global.secure_file_priv, @@port) from vreplication";
    assert_eq!(s.db.column(variables)[0], format!("NULL{}", s.proxy.address().port()));
    for function in ["user()", "current_user", "current_user()", "session_user()", "system_user()"]
    {
        let user = s.db.value(&format!("select {function} from vreplication limit 1"));
        assert!(user.starts_with("operator@"), "{function} is {user}");
    }
}

/// Runs a write, and returns its text in the history.
fn recorded(s: &mut Stage, sql: &str) -> String {
    assert_eq!(s.db.execute(sql).affected, 2);
    s.db.value("select statement from vrproxy.changes order by id desc limit 1")
}

#[test]
fn gaps_do_not_hide_a_write_from_the_history() {
    let mut s = Stage::new();
    let gaps = [" ".into(), " ".repeat(17_000), "\n".repeat(17_000), "/* x */".repeat(3000)];
    for (n, gap) in gaps.iter().enumerate() {
        let sql =
            format!("update vreplication set tags = _utf8mb4 'a' '{n}' where workflow='sales'");
        assert_eq!(recorded(&mut s, &sql.replace(' ', gap)), sql);
    }
    let sql = set_on_sales("tags = 'b'");
    let padded = format!("{sql} ").replace(' ', &gaps[1]);
    let text = recorded(&mut s, &format!("VReplicationExec zone1-100 \"{padded}\""));
    assert_eq!(text, format!("VReplicationExec zone1-100 {sql}"));
}

#[test]
fn a_long_write_keeps_both_ends_of_its_set_and_of_its_where_in_the_history() {
    let mut s = Stage::new();
    let paddings = [format!("'{}'", "é".repeat(20_000)), vec!["'x'"; 10_000].join(", ")];
    for (n, padding) in paddings.iter().enumerate() {
        let middle = format!("), 'no', 't{n}') where workflow = 'sales' and 'y' not in (");
        let sql =
            format!("update vreplication set tags = if('y' in ({padding}{middle}{padding}) and 1");
        let text = recorded(&mut s, &sql);
        assert!(text.starts_with("update vreplication set tags = if("), "{text}");
        assert!(text.contains(&middle) && text.ends_with(") and 1"), "{text}");
        assert!(text.len() <= 16 << 10);
        // What remains and what the notices count make up the statement.
        let pieces: Vec<_> = text.split(" /* ").flat_map(|it| it.split(" bytes cut */ ")).collect();
        let [head, first_cut, middle, second_cut, tail] = pieces[..] else { panic!("{text}") };
        let cut: usize =
            [first_cut, second_cut].map(|it| it.parse::<usize>().unwrap()).iter().sum();
        assert_eq!(head.len() + middle.len() + tail.len() + cut, sql.len());
    }
}

#[test]
fn a_session_keeps_no_name_of_unbounded_length() {
    let mut s = Stage::new();
    let long = "n".repeat(100_000);
    s.db.execute("begin");
    for (code, sql) in [
        (1153, format!("savepoint {long}")),
        (1049, format!("use {long}")),
        (1049, format!("use customer/{long}")),
        (1231, format!("set time_zone = '{long}'")),
        (1231, format!("set sql_mode = '{long}'")),
    ] {
        assert!(s.db.refused(code, &sql).message.len() < 512, "{sql:.40}");
    }
}
