//! One proxy, never restarted, through a Reshard from its first new shard to `complete`; and the
//! other streams that Vitess is at work on.

use serde_json::{Value, json};

use crate::harness::{CATALOG, Fixture, Flow, Table, Traffic, Vitess};
use crate::support::{Client, eventually};
use crate::workflows::set;

const RESHARD: &str = "Reshard --target-keyspace customer --workflow cust2cust";
const SPLIT: Flow = Flow {
    keyspace: "customer",
    workflow: "cust2cust",
    source: Table { name: "vt_customer.item", tablets: &[200] },
    target: Table { name: "vt_customer.item", tablets: &[300, 400] },
};

#[track_caller]
fn protection(client: &mut Client, workflow: &str) -> Vec<String> {
    client.column(&format!("select protected from vreplication where workflow = '{workflow}'"))
}

#[test]
fn a_reshard_from_start_to_finish() {
    let mut vitess = Vitess::start();
    vitess.add_shards(&[(200, "customer/0")]);
    vitess.create_tables("customer", &["item"]);
    vitess.shard_keyspace("customer", &["item"]);
    let traffic = Traffic::start(&vitess, &[SPLIT.source]);
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let shards = "select shard from vrproxy.shards order by 1";
    assert_eq!(client.column(shards), ["0"]);

    // New shards, and a workflow that is a moment old.
    vitess.add_shards(&[(300, "customer/-80"), (400, "customer/80-")]);
    vitess.run(&format!(
        "{RESHARD} create --source-shards 0 --target-shards=-80,80- --auto-start=false"
    ));
    assert_eq!(set(&mut client, SPLIT, "tags = 'split', state = 'Running'").affected, 2);
    assert_eq!(client.column(shards), ["-80", "0", "80-"]);
    SPLIT.assert_flows(&vitess);

    drop(traffic);
    vitess.retry(&format!("{RESHARD} switchtraffic"));
    assert_frozen(&vitess, &mut client, "cust2cust");
    assert_eq!(protection(&mut client, "cust2cust_reverse"), ["NULL"; 2]);

    // Back and forth: each switch frees the one workflow and freezes the other.
    vitess.retry(&format!("{RESHARD} reversetraffic"));
    assert_frozen(&vitess, &mut client, "cust2cust_reverse");
    assert_eq!(protection(&mut client, "cust2cust"), ["NULL"; 2]);
    vitess.retry(&format!("{RESHARD} switchtraffic"));
    assert_frozen(&vitess, &mut client, "cust2cust");

    // `complete` needs the mark FROZEN, and drops the old shard.
    assert_eq!(set(&mut client, SPLIT, "tags = 'done'").affected, 2);
    assert_eq!(SPLIT.shown(&vitess, "tags"), vec![json!(["done"]); 2]);
    vitess.run(&format!("{RESHARD} complete"));
    vitess.discard_tablet(200);
    client.refused(1032, "update vreplication set tags = '' where workflow = 'cust2cust_reverse'");
    assert_eq!(client.column(shards), ["-80", "80-"]);
    assert_eq!(client.value("select count(*) from vreplication"), "0");
}

#[track_caller]
fn assert_frozen(vitess: &Vitess, client: &mut Client, workflow: &str) {
    assert_eq!(protection(client, workflow), ["frozen"; 2]);
    client.refused(1644, &format!("workflow customer.{workflow} start")).mentions("frozen");
    let stored = vitess.tablets().flat_map(|tablet| tablet.streams(workflow, "state, message"));
    assert_eq!(stored.collect::<Vec<_>>(), ["Stopped|FROZEN"; 2]);
}

#[test]
fn the_stream_of_an_online_ddl_can_only_be_tagged() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    vitess.create_tables("commerce", &["altered"]);
    let migration = vitess.run(
        "ApplySchema --ddl-strategy «vitess --postpone-completion»
         --sql «alter table altered add note text» commerce",
    );
    let migration = migration.trim();
    eventually("the migration has a stream", || {
        protection(&mut client, migration) == ["online ddl"]
    });

    let update =
        |set: &str| format!("update vreplication set {set} where workflow = '{migration}'");
    client.refused(1644, &update("state = 'Stopped'"));
    assert_eq!(client.execute(&update("tags = 'ddl'")).affected, 1);

    vitess.run(&format!("OnlineDDL cancel commerce {migration}"));
    vitess.exec(100, &format!("delete from _vt.vreplication where workflow = '{migration}'"));
}

#[test]
fn a_vdiff_protects_its_streams_while_it_takes_its_snapshot_and_no_longer() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let vdiff = "VDiff --target-keyspace customer --workflow catalog --format json";

    // The snapshot waits for this transaction on the source.
    let mut writer = vitess.tablet(100).admin();
    writer.execute("begin; delete from vt_commerce.product where id = 0");
    vitess.run(&format!("{vdiff} create --tablet-types primary"));
    eventually("VDiff stops a stream", || {
        protection(&mut client, "catalog").contains(&"vdiff".into())
    });
    client.refused(1644, "workflow customer.catalog start").mentions("vdiff");
    writer.execute("commit");

    eventually("the VDiff completes", || {
        let shown: Value =
            serde_json::from_str(&vitess.run(&format!("{vdiff} show last"))).unwrap();
        shown["State"] == "completed"
    });
    assert_eq!(protection(&mut client, "catalog"), ["NULL"; 2]);
    assert_eq!(set(&mut client, CATALOG, "state = 'Stopped'").affected, 2);
    CATALOG.assert_stands_still(&vitess);
}

#[test]
fn a_mark_that_vitess_left_behind_is_cleared_as_the_manual_says() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut client = proxy.client();
    let id = vitess.tablet(300).streams("catalog", "id").remove(0);
    vitess.exec(
        300,
        &format!("update _vt.vreplication set state = 'Stopped', stop_pos = pos where id = {id}"),
    );
    client.refused(1644, "workflow customer.catalog start").mentions("stop position");

    let page = include_str!("../../docs/vitess-commands.md");
    let documented = page.rsplit('"').nth(1).unwrap();
    vitess.exec(300, &documented.replace("id = 2", &format!("id = {id}")));
    assert_eq!(client.execute("workflow customer.catalog start").affected, 1);
    CATALOG.assert_flows(&vitess);
}
