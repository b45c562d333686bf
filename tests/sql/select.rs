//! The breadth of MySQL's SELECT: each line of `selects.sql` gives what it gives on one plain table.

use crate::oracle::{Oracle, awkward_cluster, difference};
use crate::stage::*;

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
