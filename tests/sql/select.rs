//! The breadth of MySQL's SELECT: each line of `selects.sql` gives what it gives on one plain table.

use mysql_async::Value;

use crate::oracle::{Oracle, awkward_cluster, difference};
use crate::stage::*;
use crate::support::block_on;

#[test]
fn every_form_of_select_is_answered_as_mysql_answers_it() {
    let cluster = awkward_cluster();
    let proxy = cluster.proxy();
    let mut db = proxy.client();
    db.execute("use _vt");
    let mut oracle = Oracle::of(&cluster, &mut db);

    let mut faults = Vec::new();
    let mut section = "";
    for line in include_str!("selects.sql").lines().filter(|line| !line.is_empty()) {
        if let Some(heading) = line.strip_prefix("-- ") {
            section = heading;
            continue;
        }
        let sql = &line.replace('⏎', "\n");
        let fault = [("text", 1), ("text", 0), ("prepared", 1), ("prepared", 0)]
            .into_iter()
            .find_map(|(protocol, shortcuts)| {
                db.execute(&format!("set vrproxy_shortcuts = {shortcuts}"));
                let [expected, actual] = [&mut oracle.db, &mut db]
                    .map(|db| if protocol == "text" { db.run(sql) } else { db.prepared(sql, ()) });
                let fault = if expected.is_err() != section.starts_with("Errors") {
                    Some(format!("  is in the wrong section: {:?}", expected.err()))
                } else if section.starts_with("Refused") {
                    let refused = matches!(&actual, Err(failure) if failure.code == 1235);
                    (!refused).then(|| {
                        format!(
                            "  should fail with 1235: {:?}",
                            actual.map(|table| table.values.len())
                        )
                    })
                } else {
                    difference(&expected, &actual, section.starts_with("Order"))
                };
                Some(format!("{line}\n  {protocol}, shortcuts = {shortcuts}\n{}", fault?))
            });
        faults.extend(fault);
    }
    assert!(faults.is_empty(), "{} faults\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn a_setting_is_honoured_as_mysql_honours_it_or_refused() {
    let cluster = awkward_cluster();
    let proxy = cluster.proxy();
    let mut oracle = Oracle::of(&cluster, &mut proxy.client());
    let (mut faults, mut honoured) = (Vec::new(), 0);
    for setting in [
        "sql_mode = ''",
        "sql_mode = 'ANSI'",
        "sql_mode = 'ANSI_QUOTES'",
        "sql_mode = 'PIPES_AS_CONCAT'",
        "sql_mode = 'HIGH_NOT_PRECEDENCE'",
        "sql_mode = 'NO_BACKSLASH_ESCAPES'",
        "sql_mode = 'IGNORE_SPACE'",
        "sql_mode = 'TRADITIONAL,NO_UNSIGNED_SUBTRACTION'",
        "names utf8mb4 collate utf8mb4_bin",
        "names utf8mb4 collate utf8mb4_0900_ai_ci",
        "names utf8mb3",
        "names latin1",
        "character_set_results = null",
        "sql_select_limit = 2",
        "time_zone = '+05:30'",
        "div_precision_increment = 9",
        "group_concat_max_len = 8",
        "lc_time_names = 'de_DE'",
    ] {
        let mut db = proxy.client();
        if let Err(failure) = db.run(&format!("set {setting}")) {
            assert!([1231, 1235].contains(&failure.code), "{setting}: {failure:?}");
            continue;
        }
        honoured += 1;
        block_on(oracle.db.conn().reset()).unwrap();
        oracle.db.execute(&format!(
            "set names utf8mb4 collate utf8mb4_general_ci, time_zone = '+00:00'; set {setting}"
        ));
        for sql in [
            "select stream_key, workflow from vreplication order by stream_key",
            "select stream_key from vreplication order by stream_key limit 3",
            "select count(*) from (select id from vreplication) d",
            r#"select count(*) from vreplication where shard <> "shard""#,
            "select count(*) from vreplication where shard = '-' || '80'",
            "select count(*) from vreplication where keyspace = 'nowhere' || 1 and id = 3",
            "select count(*) from vreplication where not id = 3",
            r"select count(*) from vreplication where keyspace = 'c\ustomer' or has_tag(tags, 'p\ii')",
            "select id from vreplication where workflow = 'café'",
            "select workflow, upper(workflow), length('é') from vreplication where workflow like 'caf%'",
            "select 'a' = 'A', 'a' = 'a ', collation('a') from vreplication limit 1",
            "select count (*) from vreplication where 0",
            "select keyspace, count(*) from vreplication where keyspace = 'commerce'",
            "select cast(0 as unsigned) - id from vreplication where stream_key = 'commerce/0/3'",
            "select from_unixtime(time_updated), dayname('2026-01-01'), id / 7 from vreplication where stream_key = 'commerce/0/3'",
            "select group_concat(shard order by shard) from vreplication",
        ] {
            let (expected, actual) = (oracle.db.run(sql), db.run(sql));
            // An unknown function is 1630 to MySQL, where it has a database to look in.
            let both_fail =
                matches!((&expected, &actual), (Err(failure), Err(_)) if failure.code == 1630);
            let fault = difference(&expected, &actual, true).filter(|_| !both_fail);
            faults.extend(fault.map(|fault| format!("set {setting}; {sql}\n{fault}")));
        }
    }
    assert!(faults.is_empty(), "{} faults\n{}", faults.len(), faults.join("\n"));
    assert!(honoured >= 10, "only {honoured} settings are honoured");
}

#[test]
fn a_parameter_works_wherever_mysql_takes_one() {
    let cluster = awkward_cluster();
    let proxy = cluster.proxy();
    let mut db = proxy.client();
    let mut oracle = Oracle::of(&cluster, &mut db);
    let date = Value::Date(2026, 12, 25, 7, 57, 0, 0);
    let cases: Vec<(&str, Vec<Value>)> = vec![
        ("where id = ?", vec!["3".into()]),
        ("where id = ?", vec![2.5.into()]),
        ("where id = -? or id = 1-?", vec![(-3).into(), (-3).into()]),
        ("where id < ?", vec![u64::MAX.into()]),
        ("where workflow = ?", vec![7.into()]),
        ("where workflow <=> ?", vec![Value::NULL]),
        ("where shard not in (?, ?)", vec!["0".into(), Value::NULL]),
        ("where workflow = ?", vec!["x' or 1 -- ".into()]),
        ("where message = ?", vec!["it's a \\ \"quote\"\n".into()]),
        ("where workflow = ?", vec![b"caf\xc3\xa9".into()]),
        ("where workflow = binary ?", vec!["Sales".into()]),
        ("where workflow = ? collate utf8mb4_general_ci", vec!["SALES".into()]),
        ("where workflow like concat(?, '%') escape ?", vec!["move|_".into(), "|".into()]),
        ("where ? and id between ? and ?", vec![1.into(), 2.into(), 3.into()]),
        ("where ? in (workflow, keyspace)", vec!["7up".into()]),
        ("where json_contains_path(options, 'one', ?)", vec!["$.config".into()]),
        ("where ? member of (options->'$.lookup_vindexes')", vec!["email_lookup".into()]),
        (
            "where date '2026-12-20' + interval (id % 99) day > ? - interval ? day",
            vec![date.clone(), 1.into()],
        ),
        (
            "where stream_key in (select stream_key from vreplication_log where created_at < ?)",
            vec![date],
        ),
        ("group by stream_key, max_tps having max(id) > ?", vec![9.into()]),
        ("order by field(shard, ?), stream_key limit ?, ?", vec!["0".into(), 1.into(), 3.into()]),
        (
            "order by lag(id, ?, ?) over (order by stream_key), stream_key limit ?",
            vec![2.into(), 0.into(), 4.into()],
        ),
        (
            "order by sum(id) over (order by stream_key rows ? preceding), stream_key limit 4",
            vec![1.into()],
        ),
        ("order by ?, stream_key limit 4", vec![2.into()]),
        ("order by ?, stream_key limit 4", vec!["id".into()]),
    ];
    let mut faults = Vec::new();
    for (n, (clauses, parameters)) in cases.into_iter().enumerate() {
        let sql = format!("select stream_key, max_tps from vreplication {clauses}");
        // Each case is prepared anew: MySQL keeps the types of an earlier execution's parameters.
        let sql = format!("{sql} -- {n}");
        let [expected, actual] =
            [&mut oracle.db, &mut db].map(|db| db.prepared(&sql, parameters.clone()));
        assert!(expected.is_ok(), "{sql}: {expected:?}");
        let fault = difference(&expected, &actual, sql.contains("limit"));
        faults.extend(fault.map(|fault| format!("{sql} with {parameters:?}\n{fault}")));
    }
    assert!(faults.is_empty(), "{} faults\n{}", faults.len(), faults.join("\n"));
}

#[test]
fn a_list_of_20_000_rows_is_answered_as_mysql_answers_it() {
    let cluster = awkward_cluster();
    let proxy = cluster.proxy();
    let mut db = proxy.client();
    let mut oracle = Oracle::of(&cluster, &mut db);
    let absent: String = (0..20_000).map(|n| format!("('customer', 'w{n}'), ")).collect();
    let pairs = format!("{absent}('commerce', 'sales'), ('7up', 'orders'), ('7up', 'sales')");
    for not in ["", "not "] {
        let sql = format!(
            "select stream_key from vreplication where (keyspace, workflow) {not}in ({pairs})"
        );
        let (expected, actual) = (oracle.db.run(&sql), db.run(&sql));
        assert!(expected.as_ref().unwrap().values.len() >= 3);
        assert_eq!(difference(&expected, &actual, false), None, "{not}in");
    }
}

#[test]
fn a_short_tablet_alias_means_the_padded_one() {
    let mut s = Stage::new();
    for (predicate, count) in [
        ("tablet = 'zone1-300'", "3"),
        ("'zone1-300' = v.tablet", "3"),
        ("tablet <=> 'zone1-0300'", "3"),
        ("tablet <> 'zone1-300'", "14"),
        ("not (tablet = 'zone1-300' or id < 0)", "14"),
        ("tablet in ('zone1-300', 'zone1-0000000200')", "5"),
        ("tablet not in ('zone1-100')", "8"),
        ("(tablet, id) in (('zone1-300', 1), ('zone1-100', 3))", "2"),
        ("tablet = 'zone1-30'", "0"),
    ] {
        assert_eq!(
            s.db.value(&format!("select count(*) from vreplication v where {predicate}")),
            count,
            "{predicate}"
        );
    }
    let bound = s.db.prepared("select count(*) from vreplication where tablet = ?", ("zone1-300",));
    assert_eq!(bound.unwrap().lines(), ["3"]);
}

#[test]
fn mysqls_warnings_are_passed_on() {
    let mut s = Stage::new();
    let result =
        s.db.table("select workflow + 0 from vreplication where stream_key = 'commerce/0/5'");
    assert_eq!((result.lines(), result.done.warnings), (vec!["0".into()], 1));
    assert_eq!(s.db.warnings()[0].code, 1292);
    s.db.refused(1054, "select nothing from vreplication");
    assert_eq!(s.db.warnings()[0].code, 1054);
}
