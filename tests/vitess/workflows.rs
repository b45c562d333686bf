//! Stopping, starting, tagging and reconfiguring streams that are running.

use serde_json::json;

use crate::harness::{AUDIT, CATALOG, Fixture, Flow, REVERSE, SALES};
use crate::support::{Client, Done, eventually};

/// Every column that an operator sets, or that must not change with one.
const SETTINGS: &str = "id, workflow, hex(source), stop_pos, max_tps, max_replication_lag, cell, \
    tablet_types, db_name, tags, workflow_type, workflow_sub_type, defer_secondary_keys, options";

#[track_caller]
pub fn set(client: &mut Client, flow: Flow, assignments: &str) -> Done {
    client.execute(&format!("update _vt.vreplication set {assignments} where {}", flow.named()))
}

#[track_caller]
fn read(client: &mut Client, flow: Flow, columns: &str) -> Vec<String> {
    let named = flow.named();
    client
        .lines(&format!("select {columns} from _vt.vreplication where {named} order by stream_key"))
}

#[test]
fn both_streams_on_one_tablet_stop_and_start() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let (settings, loads) = (REVERSE.stored(&vitess, SETTINGS), REVERSE.loads(&vitess));
    let neighbour = (AUDIT.stored(&vitess, SETTINGS), AUDIT.loads(&vitess));

    assert_eq!(set(&mut client, REVERSE, "state = 'Stopped'").affected, 2);
    REVERSE.assert_stands_still(&vitess);
    assert_eq!(REVERSE.shown(&vitess, "state"), ["Stopped"; 2]);
    AUDIT.assert_flows(&vitess);

    assert_eq!(set(&mut client, REVERSE, "state = 'running'").affected, 2);
    REVERSE.assert_flows(&vitess);
    assert_eq!(REVERSE.shown(&vitess, "state"), ["Running"; 2]);
    assert_eq!(REVERSE.stored(&vitess, SETTINGS), settings);
    assert_eq!(REVERSE.loads(&vitess), loads + 4, "two statements, two streams");
    assert_eq!((AUDIT.stored(&vitess, SETTINGS), AUDIT.loads(&vitess)), neighbour);
}

#[test]
fn new_cells_and_tablet_types_reach_both_running_streams() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let searches =
        || vitess.tablet(200).logged("creating tablet picker for source keyspace/shard ");
    let earlier = searches().len();
    let neighbour = (AUDIT.stored(&vitess, SETTINGS), AUDIT.loads(&vitess));

    let done = set(&mut client, REVERSE, "cell = 'cell1,cell2', tablet_types = 'PRIMARY, rdonly'");
    assert_eq!(done.affected, 2);
    let mut searches = searches().split_off(earlier);
    searches.sort();
    let expected = ["customer/-80", "customer/80-"]
        .map(|source| format!("{source} with cell: cell1,cell2 and tabletTypes: primary,rdonly"));
    assert_eq!(searches, expected);
    assert_eq!(REVERSE.stored(&vitess, "cell"), ["cell1,cell2"; 2]);
    assert_eq!(REVERSE.shown(&vitess, "cells"), vec![json!(["cell1", "cell2"]); 2]);
    REVERSE.assert_flows(&vitess);
    assert_eq!((AUDIT.stored(&vitess, SETTINGS), AUDIT.loads(&vitess)), neighbour);
}

#[test]
fn vitess_commands_work_as_statements() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();

    assert_eq!(client.execute("WORKFLOW customer.catalog STOP").affected, 2);
    CATALOG.assert_stands_still(&vitess);
    let shown = client.table("WORKFLOW customer.catalog SHOW").lines();
    assert!(shown.len() == 2 && shown.iter().all(|row| row.contains("Stopped")), "{shown:?}");

    client.execute(
        r#"VReplicationExec zone1-300
           "update _vt.vreplication set state = 'Running' where workflow = 'catalog'""#,
    );
    CATALOG.on(&[400]).assert_stands_still(&vitess);
    assert_eq!(CATALOG.shown(&vitess, "state"), ["Running", "Stopped"]);

    assert_eq!(client.execute("WORKFLOW customer.catalog START").affected, 1);
    CATALOG.assert_flows(&vitess);
}

#[test]
fn tags_show_in_vitess_and_restart_nothing() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client_as("tagger");
    let loads = [REVERSE, CATALOG].map(|flow| flow.loads(&vitess));

    for flow in [REVERSE, CATALOG] {
        assert_eq!(set(&mut client, flow, "tags = 'a, b'").affected, 2);
        assert_eq!(flow.shown(&vitess, "tags"), vec![json!(["a", "b"]); 2]);
        flow.assert_flows(&vitess);
    }
    assert_eq!([REVERSE, CATALOG].map(|flow| flow.loads(&vitess)), loads);

    vitess.run("LegacyVtctlCommand -- Workflow commerce.sales tags from,vitess");
    assert_eq!(read(&mut client, SALES, "has_tag(tags, 'vitess')"), ["1"; 2]);
}

#[test]
fn one_statement_stops_a_tagged_group_and_one_starts_it() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let group = [CATALOG, SALES];
    for flow in group {
        set(&mut client, flow, "tags = tag_add(tags, 'pii')");
    }

    let stopped =
        client.execute("update vreplication set state = 'Stopped' where has_tag(tags, 'pii')");
    assert_eq!(stopped.affected, 4);
    for flow in group {
        flow.assert_stands_still(&vitess);
        assert_eq!(flow.shown(&vitess, "state"), ["Stopped"; 2]);
    }
    REVERSE.assert_flows(&vitess);

    let started =
        client.execute("update vreplication set state = 'Running' where has_tag(tags, 'pii')");
    assert_eq!(started.affected, 4);
    for flow in group {
        flow.assert_flows(&vitess);
        assert_eq!(flow.shown(&vitess, "state"), ["Running"; 2]);
    }
}

#[test]
fn on_ddl_stop_takes_effect_in_a_running_stream() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let sources = CATALOG.stored(&vitess, "source");

    assert_eq!(set(&mut client, CATALOG, "on_ddl = 'STOP'").affected, 2);
    let shown = CATALOG.shown(&vitess, "binlog_source");
    assert!(shown.len() == 2 && shown.iter().all(|source| source["on_ddl"] == "STOP"), "{shown:?}");
    CATALOG.assert_flows(&vitess);

    vitess.tablet(100).admin().execute("use vt_commerce; alter table product comment 'altered'");
    eventually("the DDL stops both streams", || {
        read(&mut client, CATALOG, "state") == ["Stopped"; 2]
    });
    assert_eq!(
        read(&mut client, CATALOG, "message like 'Stopped at DDL%', protected"),
        ["1|NULL"; 2]
    );
    CATALOG.assert_stands_still(&vitess);
    AUDIT.assert_flows(&vitess);

    set(&mut client, CATALOG, "on_ddl = 'IGNORE', message = '', state = 'Running'");
    CATALOG.assert_flows(&vitess);
    assert_eq!(CATALOG.stored(&vitess, "source"), sources);
}

#[test]
fn in_order_survives_every_other_change() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    set(&mut client, REVERSE, "tablet_types = 'IN_ORDER: Replica, Primary'");

    for change in [
        "state = 'Stopped'",
        "message = ''",
        "state = 'Running'",
        "cell = 'cell2'",
        "on_ddl = 'EXEC_IGNORE'",
        "tags = 'x'",
    ] {
        set(&mut client, REVERSE, change);
        let stored = REVERSE.stored(&vitess, "tablet_types");
        assert_eq!(stored, ["in_order:replica,primary"; 2], "after {change}");
    }
    assert_eq!(REVERSE.shown(&vitess, "tablet_selection_preference"), ["INORDER"; 2]);
    REVERSE.assert_flows(&vitess);
}

#[test]
fn restating_a_state_makes_the_stream_agree_with_its_row() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let write_directly = |state: &str| {
        vitess.tablet(200).admin().execute(&format!(
            "update _vt.vreplication set state = '{state}' where workflow = 'cust2cust_reverse'"
        ))
    };

    // Without a reload Vitess pays no heed to the row, which is why the proxy calls the tablet.
    write_directly("Stopped");
    REVERSE.assert_flows(&vitess);
    assert_eq!(set(&mut client, REVERSE, "state = 'Stopped'").affected, 0);
    REVERSE.assert_stands_still(&vitess);

    write_directly("Running");
    REVERSE.assert_stands_still(&vitess);
    assert_eq!(set(&mut client, REVERSE, "state = 'Running'").affected, 0);
    REVERSE.assert_flows(&vitess);
}

#[test]
fn a_stream_that_gave_up_shows_its_error_and_starts_again() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    assert_eq!(read(&mut client, AUDIT, "status, lag_seconds between 0 and 60"), ["Running|1"]);

    let duplicate = 1_u64 << 40;
    vitess
        .tablet(200)
        .admin()
        .execute(&format!("insert into vt_customer.audit values ({duplicate})"));
    vitess
        .tablet(100)
        .admin()
        .execute(&format!("insert into vt_commerce.product values ({duplicate})"));
    eventually("the stream gives up", || read(&mut client, AUDIT, "state") == ["Error"]);
    assert_eq!(read(&mut client, AUDIT, "status, message like '%Duplicate entry%'"), ["Error|1"]);
    assert_eq!(AUDIT.shown(&vitess, "state"), ["Error"]);

    set(&mut client, AUDIT, "state = 'Stopped', message = ''");
    assert_eq!(AUDIT.shown(&vitess, "state"), ["Stopped"]);
    vitess
        .tablet(200)
        .admin()
        .execute(&format!("delete from vt_customer.audit where id = {duplicate}"));
    set(&mut client, AUDIT, "state = 'Running'");
    AUDIT.assert_flows(&vitess);
    assert_eq!(read(&mut client, AUDIT, "status"), ["Running"]);
}

#[test]
fn undoing_a_stop_starts_the_streams() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    set(&mut client, CATALOG, "state = 'Stopped'");
    let change = client.value("select max(id) from vrproxy.changes");
    client.execute(&format!("undo change {change}"));
    CATALOG.assert_flows(&vitess);
}

#[test]
fn every_statement_in_the_table_of_commands_finds_its_streams() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let page = include_str!("../../docs/vitess-commands.md");
    let tables = page.split_once("## What differs").unwrap().0;
    let cells = tables.lines().filter_map(|row| row.strip_suffix("` |")?.rsplit_once("| `"));
    let statements: Vec<_> = cells.map(|(_, statement)| statement).collect();
    assert_eq!(statements.len(), 20);
    for statement in statements {
        let reply = client.table(statement);
        assert!(reply.done.affected > 0 || !reply.values.is_empty(), "{statement}");
    }
    let settings = CATALOG.stored(&vitess, "tags, state, cell, tablet_types");
    let shared = "Running|cell1,cell2|in_order:replica,primary";
    assert_eq!(settings, [format!("a|{shared}"), format!("|{shared}")]);
    CATALOG.assert_flows(&vitess);
}
