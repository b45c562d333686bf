//! Tagging: every way to say it, and what the reply tells.

use std::path::Path;
use std::sync::Barrier;

use crate::stage::*;
use crate::support::*;

const MAIN: &str = "update _vt.vreplication set tags = 'a,b' \
                    where workflow = 'cust2cust' and keyspace = 'customer'";

#[test]
fn the_main_statement_tags_every_stream_and_adds_up_the_shards() {
    for moment in [Moment::Resharding, Moment::Switched] {
        let mut s = Stage::on(Cluster::builder().moment(moment).start());
        let info = "Rows matched: 2  Changed: 2  Warnings: 0".to_owned();
        assert_eq!(s.db.execute(MAIN), Done { affected: 2, info, warnings: 0 });
        s.changed_each(CUST2CUST, &["tags=a,b"]);
    }
}

#[test]
fn all_streams_of_one_tablet_are_reached() {
    let mut s = Stage::new();
    s.add_stream(200, "cust2cust_reverse", "");
    let done =
        s.db.execute("update vreplication set tags = 'r' where workflow = 'cust2cust_reverse'");
    assert_eq!(done.info, "Rows matched: 3  Changed: 3  Warnings: 0");
    s.changed_each(&["customer/0/3", "customer/0/4", "customer/0/5"], &["tags=r"]);
}

#[test]
fn rows_affected_are_changed_rows_or_found_rows() {
    let mut s = Stage::new();
    s.directly(300, "update vreplication set tags = 'a,b' where id = 1");
    let done = s.db.execute(MAIN);
    assert_eq!(done.affected, 1);
    assert!(done.info.starts_with("Rows matched: 2  Changed: 1  Warnings: 0"), "{done:?}");
    assert_eq!(s.db.value("select row_count()"), "1");
    s.changed(&["customer/80-/1 tags=a,b"]);

    assert_eq!(s.db.execute(MAIN).affected, 0);
    let mut finding = Client::connect(s.proxy.options("tagger").client_found_rows(true)).unwrap();
    assert_eq!(finding.execute(MAIN).affected, 2);
    s.unchanged();
}

#[test]
fn tags_are_tidied_and_can_be_reset() {
    let mut s = Stage::new();
    let longest = "é".repeat(512);
    for (written, stored) in [
        ("' b , A,,b,a, '", "b,A,a"),
        ("''", ""),
        ("'two words,naïve,🐬'", "two words,naïve,🐬"),
        ("' , '", ""),
        (r#"'it''s,\"q\",back\\slash'"#, r#"it's,"q",back\slash"#),
        (r"'a\\'", r"a\"),
        ("'x''; drop table t; -- '", "x'; drop table t; --"),
        (r"'100\%,?,:name'", r"100\%,?,:name"),
        (r#""double""#, "double"),
        ("'con' 'cat'", "concat"),
        ("0x686578", "hex"),
        ("_utf8mb4'intro'", "intro"),
        ("42", "42"),
        ("1.50", "1.50"),
        (&format!("'{longest}'"), &longest),
    ] {
        s.db.execute(&format!("update vreplication set tags = {written} where workflow = 'sales'"));
        s.changed_each(SALES, &[&format!("tags={stored}")]);
    }
}

#[test]
fn streams_can_be_picked_in_many_ways() {
    let mut s = Stage::new();
    let one: &[&str] = &["customer/80-/2"];
    let cases: &[(&str, &[&str])] = &[
        ("stream_key = 'customer/80-/2'", one),
        ("'customer/80-/2' = stream_key", one),
        ("stream_key in ('customer/-80/2', 'customer/80-/2', 'customer/80-/99')", REVIEWS),
        ("tablet = 'zone1-400' and id = 2", one),
        ("tablet = 'zone1-0000000400' and id = '2'", one),
        ("keyspace = 'customer' and shard = '80-' and id = 2", one),
        ("keyspace = 'commerce' and shard = '0' and id in (3, 4)", PII),
        ("workflow = 'move_reviews' and shard <> '-80'", one),
        ("workflow = 'move_reviews' and tablet not in ('zone1-300')", one),
        ("workflow = 'orders' and state = 'Error'", &["commerce/0/7"]),
        ("workflow = 'orders' and source_shard = '80-'", &["commerce/0/8"]),
        ("workflow = 'sales' or workflow = 'orders'", &[SALES, ORDERS].concat()),
        ("workflow in ('sales', 'move_events')", &[SALES, EVENTS].concat()),
        ("(`vreplication`.`WORKFLOW` = 'sales') and db_name = 'vt_commerce'", SALES),
        ("_vt.vreplication.workflow = 'sales' order by id desc", SALES),
        ("stream_key in (select stream_key from vreplication where on_ddl = 'STOP')", PII),
        ("(keyspace, workflow) in (select keyspace, workflow from copy_state)", EVENTS),
    ];
    for (n, (predicate, streams)) in cases.iter().enumerate() {
        s.db.execute(&format!("update _vt.vreplication set tags = 't{n}' where {predicate}"));
        s.changed_each(streams, &[&format!("tags=t{n}")]);
    }
    s.db.execute("/* app */ UPDATE `_vt`.`vreplication` AS v SET v.tags = 'v' WHERE v.workflow = 'sales' -- end");
    s.changed_each(SALES, &["tags=v"]);
}

#[test]
fn a_group_is_picked_by_its_tag() {
    let mut s = Stage::new();
    // The stored list is `nightly, reporting`: only the proxy's own function sees past the space.
    let by = |predicate: &str, tag: &str| {
        format!("update vreplication set tags = tag_add(tags, '{tag}') where {predicate}")
    };
    assert_eq!(s.db.execute(&by("find_in_set('reporting', tags)", "x")).affected, 0);
    assert_eq!(s.db.execute(&by("has_tag(tags, 'report')", "x")).affected, 0);
    assert_eq!(s.db.execute(&by("has_tag(tags, 'Reporting')", "x")).affected, 0);
    s.db.execute(&by("has_tag(tags, 'reporting')", "x"));
    s.changed_each(SALES, &["tags=nightly,reporting,x"]);
    s.db.execute(&by("find_in_set('pii', tags) > 0", "y"));
    s.changed_each(PII, &["tags=pii,nightly,y"]);
    s.db.execute(&by("tags = 'reshard'", "z"));
    s.changed_each(CUST2CUST, &["tags=reshard,z"]);
}

#[test]
fn any_expression_computes_the_tags_of_each_stream() {
    let mut s = Stage::new();
    for (expression, first, second) in [
        ("concat(keyspace, ':', source_shard)", "commerce:-80", "commerce:80-"),
        ("tag_add(tag_add(tags, 'a'), id)", "commerce:-80,a,5", "commerce:80-,a,6"),
        ("tag_remove(tag_add(tags, 'a'), concat('commerce:', source_shard))", "a,5", "a,6"),
        ("case when id = 5 then upper(tags) else '' end", "A,5", ""),
        ("(select count(*) from vreplication o where o.id < vreplication.id)", "10", "11"),
        ("if(has_tag(tags, '10'), 'yes', 'no')", "yes", "no"),
    ] {
        s.db.execute(&format!(
            "update vreplication set tags = {expression} where workflow = 'sales'"
        ));
        s.changed(&[&format!("commerce/0/5 tags={first}"), &format!("commerce/0/6 tags={second}")]);
    }
}

#[test]
fn the_tag_functions_take_a_tag_as_plain_text() {
    let mut s = Stage::new();
    for shortcuts in [1, 0] {
        s.db.execute(&format!("set vrproxy_shortcuts = {shortcuts}"));
        for (call, expected) in [
            ("has_tag('a, b ,c', 'b')", "1"),
            ("has_tag('abc', 'a.c')", "0"),
            ("has_tag('abc', 'a%')", "0"),
            ("has_tag('a', 'A')", "0"),
            ("has_tag('two words', 'two')", "0"),
            ("has_tag('two words', 'two words')", "1"),
            ("has_tag('a,b', concat('a', ',b'))", "0"),
            ("has_tag('', '')", "0"),
            ("has_tag('a,,b', '')", "0"),
            ("has_tag(null, 'a')", "NULL"),
            ("tag_add('', 'a')", "a"),
            ("tag_add('a,b', 'a')", "a,b"),
            ("tag_add('a', 'A')", "a,A"),
            ("tag_remove('a', 'a')", ""),
            ("tag_remove('a,a,a,b,a', 'a')", "b"),
            ("tag_remove('ab, a ,ba', 'a')", "ab,ba"),
            ("tag_remove('a+,(,aa', 'a+')", "(,aa"),
            (r"tag_remove('\\E,b', '\\E')", "b"),
        ] {
            assert_eq!(s.db.value(&format!("select {call}")), expected, "{call}");
        }
    }
}

#[test]
fn the_tag_functions_cope_with_the_longest_list() {
    let mut s = Stage::new();
    let letters = || ('a'..='z').chain('A'..='Z');
    let tags: Vec<_> =
        letters().flat_map(|a| letters().map(move |b| format!("{a}{b}"))).take(340).collect();
    let list = tags.join(",");
    s.db.execute(&format!("workflow commerce.sales tags '{list}'"));
    s.changed_each(SALES, &[&format!("tags={list}")]);
    s.db.execute("update vreplication set tags = tag_add(tag_remove(tag_add(tags, 'x'), 'aa'), 'y') where has_tag(tags, 'gB')");
    s.changed_each(SALES, &[&format!("tags={},x,y", &list[3..])]);
}

#[test]
fn vitess_commands_are_statements() {
    let mut s = Stage::new();
    assert_eq!(s.db.execute("WORKFLOW customer.cust2cust TAGS 'a,b'").affected, 2);
    s.changed_each(CUST2CUST, &["tags=a,b"]);
    s.db.execute("workflow `customer`.`cust2cust` tags '';");
    s.changed_each(CUST2CUST, &["tags="]);

    s.db.execute(r#"VReplicationExec zone1-300 "update _vt.vreplication set tags = 'x' where workflow = 'cust2cust'""#);
    s.changed(&["customer/-80/1 tags=x"]);
    s.db.execute(
        "vreplicationexec zone1-0000000400 'update _vt.vreplication set tags = ''y'' where id = 2'",
    );
    s.changed(&["customer/80-/2 tags=y"]);
    let ids =
        s.db.column(r#"VReplicationExec zone1-200 "select id from _vt.vreplication order by id""#);
    assert_eq!(ids, ["3", "4"]);

    s.refuses([
        (1032, "WORKFLOW customer.nothing TAGS 'a'"),
        (1032, "WORKFLOW nowhere.sales TAGS 'a'"),
        (1064, "WORKFLOW customer.cust2cust TAGS"),
        (1064, "WORKFLOW customer.cust2cust TAGS 'a' or 1"),
        (1032, r#"VReplicationExec zone1-999 "select 1""#),
        (1175, r#"VReplicationExec zone1-300 "update _vt.vreplication set tags = 'x'""#),
    ]);
}

#[test]
fn use_narrows_reads_and_writes() {
    let mut s = Stage::new();
    s.add_stream(100, "cust2cust", "");
    for (database, streams) in
        [("customer", "8"), ("`customer/-80`", "3"), ("commerce", "10"), ("_vt", "18")]
    {
        s.db.execute(&format!("use {database}"));
        assert_eq!(s.db.value("select count(*) from vreplication"), streams, "{database}");
        assert_eq!(s.db.value("select count(*) from _vt.vreplication"), streams, "{database}");
        assert_eq!(s.db.value("select database()"), database.trim_matches('`'));
    }
    s.refuses([(1049, "use nowhere"), (1049, "use `customer/40-`")]);

    s.db.execute("use customer");
    s.db.execute("update vreplication set tags = 'k' where workflow = 'cust2cust'");
    s.changed_each(CUST2CUST, &["tags=k"]);
    s.db.refused(1032, "update vreplication set tags = 'k' where workflow = 'sales'")
        .mentions("commerce");

    let mut shard =
        Client::connect(s.proxy.options("tagger").db_name(Some("customer/80-"))).unwrap();
    shard.execute("update vreplication set tags = 's' where id = 2");
    s.changed(&["customer/80-/2 tags=s"]);
}

#[test]
fn explain_lists_old_and_new_values_and_changes_nothing() {
    let mut s = Stage::new();
    let plan = s.db.rows(&format!("explain {MAIN}"));
    assert_eq!(plan.len(), 2);
    for (row, key) in plan.iter().zip(CUST2CUST) {
        for value in [key, "tags", "reshard", "a,b"] {
            assert!(row.iter().any(|cell| cell == value), "no {value} in {row:?}");
        }
    }
    s.refuses([(1175, "explain update vreplication set tags = 'a'")]);
    assert_eq!(s.db.value("select count(*) from vrproxy.changes"), "0");
}

#[test]
fn an_empty_match_is_fine_but_warns() {
    let mut s = Stage::new();
    for predicate in [
        "has_tag(tags, 'none')",
        "workflow = 'sales' and state = 'Init'",
        "stream_key = 'customer/0/9'",
    ] {
        let done = s.db.execute(&format!("update vreplication set tags = 'a' where {predicate}"));
        assert_eq!((done.affected, done.warnings), (0, 1), "{predicate}");
        assert!(done.info.starts_with("Rows matched: 0  Changed: 0  Warnings: 1"), "{done:?}");
        assert_eq!(s.db.warnings().len(), 1);
        assert_eq!(s.db.warnings().len(), 1, "SHOW WARNINGS keeps them");
    }
    s.unchanged();
    s.db.execute(MAIN);
    assert_eq!(s.db.warnings(), []);
}

#[test]
fn a_workflow_created_a_moment_ago_is_found() {
    let mut s = Stage::new();
    let update = "update vreplication set tags = 'n' where workflow = 'new'";
    s.db.refused(1032, update);
    s.add_stream(400, "new", "");
    s.db.execute(update);
    s.changed(&["customer/80-/4 tags=n"]);
}

#[test]
fn sixteen_clients_that_each_add_a_tag_lose_none() {
    let s = Stage::new();
    let tags: Vec<_> = (10..26).map(|n| format!("t{n}")).collect();
    let start = Barrier::new(tags.len());
    std::thread::scope(|scope| {
        for tag in &tags {
            let (mut db, start) = (s.proxy.client_as("tagger"), &start);
            scope.spawn(move || {
                start.wait();
                let update = format!(
                    "update vreplication set tags = tag_add(tags, '{tag}') where workflow = 'move_events'"
                );
                assert_eq!(db.execute(&update).affected, 2);
            });
        }
    });
    let stored = s.cluster.column("move_events", "tags");
    assert_eq!(stored[0], stored[1]);
    let mut found: Vec<_> = stored[0].split(',').collect();
    found.sort_unstable();
    assert_eq!(found, tags);
}

#[test]
fn the_library_example_tags_with_no_listener() {
    let example = Path::new(VRPROXY).with_file_name("examples").join("tag_workflow");
    assert!(example.exists(), "run `cargo build --examples` first, as scripts/test does");
    let (cluster, home) = (Cluster::start(), Scratch::new().unwrap());
    let config = cluster.config().write(home.path());
    let run = |arguments: [&str; 3]| {
        let process = Process::spawn(&example, |command| command.arg(&config).args(arguments));
        (process.wait().success(), process.log())
    };

    let before = cluster.snapshot();
    let printed = "zone1-0000000300 1\nzone1-0000000400 1\n";
    assert_eq!(run(["customer", "cust2cust", "a, it's"]), (true, printed.into()));
    assert_eq!(run(["customer", "cust2cust_reverse", "r"]), (true, "zone1-0000000200 2\n".into()));
    let (succeeded, output) = run(["customer", "x' or workflow = 'move_events", "r"]);
    assert!(!succeeded, "{output}");
    cluster.assert_changes(
        &before,
        &[
            "customer/-80/1 tags=a,it's",
            "customer/80-/1 tags=a,it's",
            "customer/0/3 tags=r",
            "customer/0/4 tags=r",
        ],
    );
}
