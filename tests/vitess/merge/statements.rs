//! Merges that go well, on to the cutover, and those that are refused.

use super::rig::{Group, Shared, Site, command};
use crate::cutover::rig::{await_step, send};
use crate::harness::{Ledger, Shape};
use crate::support::*;

/// Merges a group in which one member is far behind.
fn merge_from_far_apart(group: &Group, behind: usize, site: &mut Site) {
    let name = &group.members[behind].0;
    site.db.execute(&format!("workflow customer.{name} stop"));
    (0..20).for_each(|_| group.ledger.application.assert_writes());
    site.db.execute(&format!("workflow customer.{name} start"));
    group.hold_back(behind, site);
    let failed = group.ledger.application.failures().len();
    let (_, sent) = send(&site.witness, group.merge());
    await_step(&mut site.db, "align");
    group.let_go(behind, site);
    let merged =
        group.members.iter().map(|(it, _)| format!("customer|{it}|merged|into {}", group.name));
    assert_eq!(sent.join().unwrap().unwrap().lines(), Vec::from_iter(merged));
    assert_eq!(group.ledger.application.failures().len(), failed);
    group.assert_merged(site, "Running");
    group.assert_equal(site);
}

/// Takes the merged workflow through a VDiff, a switch, a reversal, another switch and its completion.
fn cut_over(group: Group, by_proxy: bool, site: &mut Site) {
    let name = &group.name;
    let own = |verb: &str| format!("workflow customer.{name} {verb}");
    let verdict = format!("select vdiff, ready from vrproxy.progress where workflow = '{name}'");
    assert_eq!(site.db.lines(&verdict), ["NULL|0"]);
    match by_proxy {
        true => _ = site.db.execute(&own("vdiff")),
        false => {
            _ = site
                .vitess
                .run(&format!("VDiff --target-keyspace customer --workflow {name} create"))
        }
    }
    site.db.execute(&own("wait until vdiff = 'clean' timeout '2m'"));
    let compared =
        format!("select count(distinct table_name) from vrproxy.vdiffs where workflow = '{name}'");
    assert_eq!(site.db.value(&compared), "3");
    let verbs = [
        ("switch traffic", "switchtraffic"),
        ("reverse traffic", "reversetraffic"),
        ("switch traffic despite vdiff", "switchtraffic"),
        ("complete", "complete"),
    ];
    for (verb, action) in verbs {
        group.assert_equal(site);
        match by_proxy {
            true => _ = site.db.execute(&own(verb)),
            false => _ = site.vitess.run(&command(name, action)),
        }
    }
    group.ledger.application.assert_writes();
    assert_eq!(group.ledger.errors_in(&site.vitess, "customer"), [""; 0]);
    assert_eq!(group.rows(site, "workflow"), [""; 0]);
}

#[test]
fn a_merge_between_sharded_keyspaces_with_compressed_positions_cuts_over() {
    let mut site = Site::new(Shape::SHARDED, &["--vreplication-store-compressed-gtid"]);
    let group = Group::moving("packed", &mut site);
    eventually("the positions are compressed", || {
        group.rows(&site, "uncompress(pos) like 'MySQL56/%'") == ["1"; 6]
    });
    merge_from_far_apart(&group, 0, &mut site);
    cut_over(group, true, &mut site);

    // A workflow with a table that changes its vindex reads every source shard, so each member gets one.
    let ledger = Ledger::open("keyed", 4, &site.vitess, &site.gate);
    let mut vschema: serde_json::Value =
        serde_json::from_str(&site.vitess.run("GetVSchema customer")).unwrap();
    for table in &ledger.tables()[2..] {
        vschema["tables"][table]["column_vindexes"][0]["column"] = "id".into();
    }
    site.vitess.run(&format!("ApplyVSchema --vschema «{vschema}» customer"));
    let tables = ledger.tables().join(", ");
    let made = site
        .db
        .rows(&format!("move tables {tables} from commerce to customer as keyed parallel 4"));
    let members = Vec::from_iter(made.into_iter().map(|row| (row[1].clone(), row[3].clone())));
    assert!(members.len() == 2 && members.iter().all(|it| it.1.contains("entries")), "{members:?}");
    let group = Group { name: "keyed".into(), ledger, members };
    site.db.execute(&group.statement("wait until phase = 'replicating' timeout '2m'"));
    merge_from_far_apart(&group, 1, &mut site);
    assert_eq!(group.rows(&site, "workflow").len(), 4);
}

#[test]
fn a_group_of_vtctldclients_from_a_sharded_source_is_merged_and_cut_over_by_it() {
    let mut site = Site::new(Shape::SHARDED_SOURCE, &[]);
    let group = Group::by_hand("theirs", [1, 0, 2], &mut site);
    merge_from_far_apart(&group, 1, &mut site);
    cut_over(group, false, &mut site);
}

#[test]
fn a_materialize_that_reads_two_members_follows_the_cutover() {
    let mut site = Site::new(Shape::UNSHARDED, &[]);
    site.vitess.add_shards(&[(500, "reports/0")]);
    site.vitess.run("RebuildKeyspaceGraph reports");
    let group = Group::moving("read", &mut site);
    let tables = ["read_log", "read_counters"];
    let settings = tables.map(|table| {
        serde_json::json!({"target_table": table, "source_expression": format!("select * from {table}"), "create_ddl": "copy"})
    });
    site.vitess.run(&format!(
        "Materialize --target-keyspace reports --workflow report create --source-keyspace commerce --table-settings «{}»",
        serde_json::json!(settings)
    ));
    site.db.execute("workflow reports.report wait until phase = 'replicating' timeout '2m'");
    site.db.refused(1644, &group.statement("switch traffic despite vdiff")).mentions("MERGE INTO");

    merge_from_far_apart(&group, 2, &mut site);
    site.db.execute("workflow customer.read switch traffic despite vdiff");
    site.db.wait_for_lines(
        "select source_keyspace, state from _vt.vreplication where workflow = 'report'",
        &["customer|Running"],
    );
    group.assert_equal(&site);
    let _held = group.ledger.application.hold();
    let rows = |uid, database| {
        tables.map(|table| {
            site.vitess
                .tablet(uid)
                .admin()
                .lines(&format!("select * from {database}.{table} order by id"))
        })
    };
    eventually("the report has every row once", || {
        rows(500, "vt_reports") == rows(300, "vt_customer")
    });
}

#[test]
fn the_merged_workflow_has_all_the_tags_and_none_of_the_vdiffs() {
    let site = &mut *Shared::take();
    let group = Group::moving("whole", site);
    site.db.execute("workflow customer.whole_3 tags 'whole,pii'");
    site.db.execute("update _vt.vreplication set overrides = override_set(overrides, 'relay-log-max-items', 100) where workflow = 'whole_2'");
    site.db.execute(&group.statement("vdiff"));
    site.db.execute(&group.statement("wait until vdiff = 'clean' timeout '2m'"));
    let before = group.rows(site, "id, workflow, source");

    let explained = site.db.rows(&format!("explain {}", group.merge()));
    assert!(explained.iter().all(|row| ["passed", "planned"].contains(&&*row[4])), "{explained:?}");
    let steps = explained.iter().filter(|row| row[2] == "step").map(|row| &row[3]);
    assert_eq!(
        Vec::from_iter(steps),
        ["stop members", "align", "merge rows", "start streams", "delete streams"]
    );
    assert_eq!(group.rows(site, "id, workflow, source"), before);

    let kept = group.rows(site, "if(workflow = 'whole_1', id, '')").concat();
    site.db.execute(&group.merge());
    assert!(
        site.db.warnings().iter().any(|it| it.message.contains("'whole_2' differ in overrides"))
    );
    group.assert_merged(site, "Running");
    assert_eq!(group.rows(site, "id").concat(), kept);
    assert_eq!(group.rows(site, "tags"), ["whole,pii"; 2]);
    assert_eq!(
        site.on_targets("select count(*) from _vt.vdiff where workflow like 'whole%'"),
        ["0"; 2]
    );
    let last = "select status, step, detail from vrproxy.changes where step is not null order by id desc limit 1";
    assert_eq!(site.db.lines(last), ["done|carry tags|customer.whole: into whole"]);
    site.db.refused(1366, &group.statement("merge into again")).mentions("this has one");
    cut_over(group, true, site);
}

#[test]
fn a_group_that_is_not_fit_is_refused_and_left_as_it_is() {
    let site = &mut *Shared::take();
    let group = Group::moving("unfit", site);
    let refused = |site: &mut Site, code, statement: &str, words: &str| {
        let rows = |site: &Site| {
            site.on_targets("select workflow, source, state, stop_pos, tags from _vt.vreplication")
        };
        let before = (rows(site), site.db.value("select count(step) from vrproxy.changes"));
        site.db.refused(code, statement).mentions(words);
        assert_eq!((rows(site), site.db.value("select count(step) from vrproxy.changes")), before);
    };
    let merge = &group.merge();
    refused(site, 1644, &group.statement("merge into unfit_2"), "is in use: customer.unfit_2");
    refused(site, 1366, "workflow customer.unfit_1 merge into unfit", "this has one");
    refused(site, 1032, "workflows tagged 'nobody' merge into unfit", "nobody");
    site.witness.client().refused(1142, merge);
    site.witness.client_as("halfway").refused(1044, merge);

    // Each is done to the second member, and then undone.
    let changes = [
        ("state = 'Stopped'", "state = 'Running'", "is stopped"),
        ("workflow_type = 4", "workflow_type = 1", "it is a Reshard"),
        ("workflow_type = 0", "workflow_type = 1", "it is a Materialize"),
        ("workflow_sub_type = 2", "workflow_sub_type = 0", "workflow_sub_type"),
        (
            "source = concat(source, ' on_ddl:STOP')",
            "source = replace(source, ' on_ddl:STOP', '')",
            "in on_ddl",
        ),
        (
            "options = json_set(options, '$.global_keyspace', 'x')",
            "options = json_remove(options, '$.global_keyspace')",
            "in options",
        ),
        (
            "source = replace(source, 'commerce', 'elsewhere')",
            "source = replace(source, 'elsewhere', 'commerce')",
            "its keyspaces: elsewhere to customer",
        ),
        (
            r#"source = replace(source, 'shard:"0"', 'shard:"-"')"#,
            r#"source = replace(source, 'shard:"-"', 'shard:"0"')"#,
            "the shards that its streams join",
        ),
    ];
    let [(_, first), (second, table), _] = &group.members[..] else { panic!() };
    // Read directly, so that no tablet acts on them.
    let directly = |site: &Site, assignments: &str| {
        site.on_targets(&format!(
            "update _vt.vreplication set {assignments} where workflow = '{second}'"
        ))
    };
    let shared = [(table, first), (first, table)]
        .map(|(from, to)| format!("source = replace(source, '{from}', '{to}')"));
    for (change, undo, words) in
        changes.into_iter().chain([(&*shared[0], &*shared[1], "moves table")])
    {
        directly(site, change);
        refused(site, 1644, merge, words);
        directly(site, undo);
    }
    let of_second = format!("from _vt.vreplication where workflow = '{second}'");
    for (list, values, words) in [
        ("copy_state (vrepl_id, table_name)", "id, 't'", "the copy is not finished"),
        ("post_copy_action (vrepl_id, table_name, action)", "id, 't', '{}'", "yet to be built"),
    ] {
        site.on_targets(&format!("insert into _vt.{list} select {values} {of_second}"));
        refused(site, 1644, merge, words);
        site.on_targets(&format!("delete from _vt.{}", list.split(' ').next().unwrap()));
    }

    site.vitess.run("UpdateThrottlerConfig --enable --threshold 86400 customer");
    site.db.execute(&format!("workflow customer.{second} throttle"));
    refused(site, 1644, merge, "throttled");
    site.db.execute(&format!("workflow customer.{second} unthrottle"));
    site.vitess.run("UpdateThrottlerConfig --disable customer");

    site.vitess.run(&command(second, "switchtraffic --tablet-types replica,rdonly"));
    eventually("it is refused for its reads", || {
        site.db.refused(1644, merge).message.contains(&format!("traffic of '{second}' is switched"))
    });
    site.vitess.run(&command(second, "reversetraffic --tablet-types replica,rdonly"));

    site.db.execute(merge);
    group.assert_equal(site);
    group.discard(site);
}
