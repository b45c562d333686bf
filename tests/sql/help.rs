//! HELP has a topic for everything, and its examples run.

use crate::stage::*;

#[test]
fn the_contents_lead_to_every_table_and_to_examples_that_run() {
    let mut s = Stage::new();
    let contents = s.db.rows("help 'contents'").remove(0).remove(1);
    let lines = contents.lines().filter_map(|line| line.strip_prefix("  "));
    let names: Vec<_> = lines.map(|line| line.split("  ").next().unwrap()).collect();
    for name in ["WORKFLOW", "WORKFLOWS TAGGED", "UNDO CHANGE", "has_tag", "override_set"] {
        assert!(names.contains(&name), "{name} is not in {contents}");
    }
    for (database, prefix) in [("_vt", ""), ("vrproxy", "vrproxy.")] {
        for table in s.db.column(&format!("show tables from {database}")) {
            let name = format!("{prefix}{table}");
            assert!(names.contains(&name.as_str()), "{name} is not in {contents}");
            let description = s.db.rows(&format!("help '{name}'")).remove(0).remove(1);
            let listed =
                description.lines().skip(2).map(|it| it.split_whitespace().next().unwrap());
            assert_eq!(
                Vec::from_iter(listed),
                s.db.column(&format!("describe {database}.{table}"))
            );
        }
    }
    for name in names {
        let [found, _, example] = &s.db.rows(&format!("help '{name}'"))[0][..] else {
            panic!("{name}")
        };
        assert_eq!(found, name);
        for statement in example.split_terminator(";\n") {
            s.db.execute(statement);
        }
    }
}

#[test]
fn help_finds_a_topic_by_a_pattern_a_part_of_its_name_or_a_word_of_its_text() {
    let mut s = Stage::new();
    for (sql, names) in [
        ("HELP 'workflow'", &["WORKFLOW"][..]),
        ("help undo change", &["UNDO CHANGE"]),
        ("help", &["Contents"]),
        (r"help 'tag\_%'", &["tag_add", "tag_remove"]),
        ("help shards", &["vrproxy.shards"]),
        ("help 'rollback'", &["BEGIN"]),
        ("help json_extract", &["built-in"]),
        ("help 'get_lock'", &[]),
    ] {
        assert_eq!(s.db.column(sql), names, "{sql}");
    }
    // The mysql client tells a topic from a list by its columns.
    let mut mysql = s.cluster.shard(100).admin();
    for (ours, theirs) in [("workflow", "lower"), ("tag%", "log%"), ("zzz", "zzz")] {
        let expected = mysql.table(&format!("help '{theirs}'")).names();
        let sql = format!("help '{ours}'");
        assert_eq!(s.db.table(&sql).names(), expected);
        assert_eq!(s.db.prepared(&sql, ()).unwrap().names(), expected);
    }
    let columns = s.db.rows("help vreplication").remove(0).remove(1);
    let line = |name| columns.lines().find(|line| line.trim_start().starts_with(name)).unwrap();
    assert!(line("tags ").ends_with("taggers write it"), "{columns}");
    assert!(line("state ").ends_with("operators write it; reloads"), "{columns}");
    assert!(line("pos ").ends_with("longtext"), "{columns}");
}
