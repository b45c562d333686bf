//! A Reshard names no tables, and closes whole shards, so each check has another way to judge it.

use std::time::Duration;

use super::within;
use crate::harness::Vitess;
use crate::support::{PATIENCE, eventually};

const RESHARD: &str = "Reshard --target-keyspace customer --workflow split";
const VERDICT: &str = "select ready, blockers from vrproxy.progress where workflow = 'split'";
const KINDS: &str = "select kind from vrproxy.problems";

#[test]
fn a_reshard_is_judged_by_its_key_ranges_its_tables_and_its_closed_shards() {
    let mut vitess = Vitess::start();
    vitess.add_shards(&[(200, "customer/0")]);
    vitess.create_tables("customer", &["item", "spare"]);
    vitess.shard_keyspace("customer", &["item", "spare"]);
    vitess.add_shards(&[(300, "customer/-80"), (400, "customer/80-")]);
    vitess.retry(&format!("{RESHARD} create --source-shards 0 --target-shards=-80,80-"));
    let proxy = vitess.proxy();
    proxy.client().execute(
        "workflow customer.split wait until phase = 'replicating';
         workflow customer.split vdiff; workflow customer.split wait until ready timeout '100s'",
    );
    assert_eq!(proxy.client().column(KINDS), [""; 0]);

    // A new proxy has no schema that is some seconds old.
    let assert_incomplete = |vitess: &Vitess| {
        let proxy = vitess.proxy();
        let verdict = proxy.client().lines(VERDICT).concat();
        assert!(verdict.starts_with("0|") && verdict.contains("incomplete: "), "{verdict}");
        assert_eq!(proxy.client().column(KINDS), ["incomplete"]);
    };
    let mut high = vitess.tablet(400).admin();
    high.execute("rename table vt_customer.spare to vt_customer.gone");
    assert_incomplete(&vitess);
    high.execute("rename table vt_customer.gone to vt_customer.spare");
    high.execute("update _vt.vreplication set db_name = 'elsewhere'");
    assert_incomplete(&vitess);
    high.execute("update _vt.vreplication set db_name = 'vt_customer'");
    proxy.client().execute("workflow customer.split wait until ready timeout '100s'");

    // vtctld dies while the switch waits for a row that a target cannot write.
    high.execute("lock tables vt_customer.item read");
    vitess.tablet(200).admin().execute("insert into vt_customer.item values (1 << 63)");
    let switch = format!(
        "{RESHARD} switchtraffic --tablet-types primary --max-replication-lag-allowed 1000h"
    );
    std::thread::scope(|scope| {
        scope.spawn(|| vitess.attempt(&format!("{switch} --timeout 100s")).unwrap_err());
        eventually("the source is closed", || {
            vitess.run("GetSrvKeyspaces customer").contains(r#""query_service_disabled": true"#)
        });
        vitess.kill_vtctld();
    });
    high.execute("unlock tables");
    vitess.restart_vtctld();
    let kinds = || proxy.client().column(KINDS);
    within(Duration::from_secs(30), "writes are refused", kinds, |it| *it == ["writes refused"]);

    vitess.break_locks();
    // A primary that is closed does not answer a refresh, with which every switch begins.
    vitess.run("SetShardTabletControl customer/0 primary");
    vitess.run("RefreshStateByShard customer/0");
    vitess.retry(&switch);
    within(PATIENCE, "the problem should be gone", kinds, Vec::is_empty);
    assert_eq!(high.value("select count(*) from vt_customer.item"), "1");
}
