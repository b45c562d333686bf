//! `vrproxy.progress`, `vdiffs` and `problems`, as far as the shards' rows decide them.

use crate::stage::*;
use crate::support::*;

/// The sample shards, with every stream up to date for the length of a test.
fn healthy(adjust: impl FnOnce(ProxyConfig) -> ProxyConfig) -> Stage {
    healthy_on(Cluster::start(), adjust)
}

fn healthy_on(cluster: Cluster, adjust: impl FnOnce(ProxyConfig) -> ProxyConfig) -> Stage {
    for shard in &cluster.shards {
        shard.admin().execute(
            "update vreplication set time_updated = unix_timestamp() + 1000, transaction_timestamp = time_updated where pos <> ''",
        );
    }
    Stage::with(cluster, adjust)
}

/// Gives a shard a run of a workflow's VDiff, with the workflow's one table.
fn add_vdiff(s: &mut Stage, uid: u32, workflow: &str, run: u32, state: &str, mismatched: u32) {
    let keyspace = s.cluster.shard(uid).tablet.keyspace;
    let table = if workflow == "sales" { "sales_by_sku" } else { "event" };
    s.directly(
        uid,
        &format!(
            "insert into vdiff set vdiff_uuid = 'run{run}', workflow = '{workflow}', keyspace = '{keyspace}', shard = '', db_name = 'vt_{keyspace}',
                state = '{state}', last_error = 'secret (errno 1062)', options = '{{}}',
                created_at = '2030-01-0{run}', started_at = created_at,
                completed_at = if(state = 'completed', created_at + interval {uid} second, null);
             insert into vdiff_table set vdiff_id = last_insert_id(), table_name = '{table}', state = '{state}',
                lastpk = 'secret', rows_compared = 10, mismatch = {mismatched} > 0,
                report = json_object('MismatchedRows', {mismatched}, 'ExtraRowsTarget', 1, 'MismatchedRowsSample', 'secret')"
        ),
    );
}

#[test]
fn each_sample_workflow_has_its_phase() {
    let mut s = healthy(|config| config);
    assert_eq!(
        s.db.lines("select workflow, phase, tables_left, percent, ready, blockers from vrproxy.progress where type <> 'OnlineDDL'"),
        [
            "email_lookup|stopped|0|100|NULL|NULL",
            "orders|error|0|100|NULL|NULL",
            "pii_customer|replicating|0|100|NULL|NULL",
            "sales|replicating|0|100|NULL|NULL",
            "cust2cust|frozen|0|100|0|state: writes are switched already",
            "cust2cust_reverse|replicating|0|100|0|vdiff: no VDiff has run",
            "move_events|copying|1|NULL|0|state: the copy is not finished; vdiff: no VDiff has run",
            "move_reviews|stopped|NULL|NULL|0|state: 2 of 2 streams are stopped, and the copy is not finished; vdiff: no VDiff has run",
        ]
    );
    // A column has the same values whichever others are named.
    for table in ["vrproxy.progress", "vrproxy.problems"] {
        let whole = s.db.table(&format!("select * from {table}"));
        for (at, name) in whole.names().iter().enumerate() {
            let alone = s.db.column(&format!("select {name} from {table}"));
            assert_eq!(
                alone,
                Vec::from_iter(whole.rows().into_iter().map(|mut row| row.remove(at))),
                "{name}"
            );
        }
    }
}

#[test]
fn a_vdiff_is_added_up_over_its_shards_and_clean_only_on_all_of_them() {
    let mut s = healthy_on(Cluster::builder().vitess(200, 14).start(), |config| {
        config.user("clerk", "reader", &["commerce"])
    });
    let verdict = |s: &mut Stage| {
        s.db.lines("select vdiff, vdiff_time from vrproxy.progress where workflow = 'move_events'")
            .remove(0)
    };
    assert_eq!(verdict(&mut s), "NULL|NULL");
    for (run, first, second, mismatched, expected) in [
        (1, "completed", "completed", 2, "mismatch|2030-01-01 00:06:40"),
        (2, "completed", "started", 0, "running|2030-01-02 00:00:00"),
        (3, "stopped", "error", 0, "stopped|2030-01-03 00:00:00"),
        (4, "error", "started", 0, "error|2030-01-04 00:00:00"),
        (5, "completed", "completed", 0, "clean|2030-01-05 00:06:40"),
    ] {
        add_vdiff(&mut s, 300, "move_events", run, first, mismatched);
        assert!(!verdict(&mut s).starts_with("clean"), "{run}");
        add_vdiff(&mut s, 400, "move_events", run, second, mismatched);
        assert_eq!(verdict(&mut s), expected);
        if run == 4 {
            // Until these end, they may yet find a mismatch.
            s.directly(400, "update vdiff set state = 'stopped' where state = 'started'");
        }
    }
    let runs = s.db.lines("select * from vrproxy.vdiffs where uuid < 'run3'");
    assert_eq!(
        runs,
        [
            "customer|move_events|run1|event|completed|20|4|0|2|2030-01-01 00:00:00|2030-01-01 00:06:40",
            "customer|move_events|run2|event|started|20|0|0|2|2030-01-02 00:00:00|NULL"
        ]
    );
    assert_eq!(s.proxy.client_as("clerk").value("select count(*) from vrproxy.vdiffs"), "0");
}

#[test]
fn a_verdict_rests_on_the_runs_options_and_on_the_streams_log() {
    const VERDICT: &str = "select vdiff, vdiff_time from vrproxy.progress where workflow = 'sales'";
    let server = Server::private(&["--default-time-zone=+05:00"]);
    let mut s = healthy_on(Cluster::builder().on(100, &server).start(), |config| config);
    add_vdiff(&mut s, 100, "sales", 1, "completed", 0);
    assert_eq!(s.db.lines(VERDICT), ["clean|2029-12-31 19:01:40"]);
    let options =
        |json: &str| format!(r#"update vdiff set options = '{{"core_options": {json}}}'"#);
    let logged = |ty: &str, message: &str| {
        format!(
            "delete from vreplication_log where id = 9000; insert into vreplication_log set id = 9000, vrepl_id = 6, state = '',
             type = '{ty}', message = '{message}', created_at = '2030-01-02', updated_at = created_at"
        )
    };
    for (change, expected) in [
        (options(r#"{"max_rows": 10}"#), "partial"),
        (options(r#"{"max_rows": 9223372036854775807, "tables": "sales_by_sku"}"#), "clean"),
        (logged("Message", "error: Duplicate entry (errno 1062) (sqlstate 23000)"), "stale"),
        (logged("Message", "error: Lock wait timeout (errno 1205) (sqlstate HY000)"), "clean"),
        (logged("State Changed", "Stopped at DDL alter table t"), "stale"),
        (logged("Message", "error: read only (errno 1290)"), "clean"),
        (logged("Stream Created", ""), "stale"),
    ] {
        s.directly(100, &change);
        assert_eq!(s.db.rows(VERDICT)[0][0], expected, "{change}");
    }
}

#[test]
fn the_status_of_one_workflow_reads_only_its_own_vdiffs() {
    let mut s = healthy_on(Cluster::builder().private(100).start(), |config| config);
    s.directly(
        100,
        "insert into vdiff (vdiff_uuid, workflow, keyspace, shard, db_name, state)
         with recursive n (i) as (select 1 union all select i + 1 from n where i < 900)
         select i, concat('old', i), 'commerce', '0', 'vt_commerce', 'completed' from n; analyze table vdiff",
    );
    add_vdiff(&mut s, 100, "sales", 1, "completed", 0);
    let mut admin = s.cluster.shard(100).admin();
    let mut rows_read =
        || admin.rows("show global status like 'Innodb_rows_read'")[0][1].parse::<u32>().unwrap();
    let before = rows_read();
    assert_eq!(s.db.rows("workflow commerce.sales status")[0][6], "clean");
    let read = rows_read() - before;
    assert!((1..200).contains(&read), "{read}");
}

#[test]
fn each_kind_of_problem_comes_and_goes() {
    const PROBLEMS: &str = "select kind, streams from vrproxy.problems where workflow = 'sales'";
    let mut s = healthy(|config| config);
    assert_eq!(
        s.db.lines("select workflow, kind, streams from vrproxy.problems"),
        ["orders|error|1"]
    );
    let (ago, throttled) =
        (|seconds| format!("unix_timestamp() - {seconds}"), "time_throttled = time_updated");
    for (assignments, expected) in [
        ("message = 'error: no such table'".into(), &["error|1"][..]),
        ("state = 'Stopped', message = 'Stopped at DDL drop table t'".into(), &["halted at ddl|1"]),
        ("pos = '', time_updated = 20260101000000".into(), &["never started|1"]),
        (format!("transaction_timestamp = {}", ago(500)), &["lagging|1"]),
        (format!("transaction_timestamp = 0, time_updated = {}", ago(500)), &["lagging|1"]),
        (
            format!("transaction_timestamp = 0, time_heartbeat = {}, {throttled}", ago(500)),
            &["throttled|1"],
        ),
        (throttled.into(), &[]),
        ("state = 'Stopped'".into(), &["split|2"]),
        ("state = 'Stopped', message = 'unable to handle journal event'".into(), &["halted|1"]),
        ("source = replace(source, '-80', '-40')".into(), &["incomplete|2"]),
        ("state = 'Stopped', message = 'for vdiff'".into(), &[]),
        ("source = concat(source, ' on_ddl:EXEC')".into(), &["split|2"]),
        ("tags = 'reporting,nightly'".into(), &[]),
        (
            format!(
                r#"options = '{{"config": {{"relay-log-max-items": 5}}}}', time_updated = {}"#,
                ago(20)
            ),
            &["error|1", "split|2"],
        ),
    ] {
        s.directly(100, &format!("create table saved select * from vreplication where id = 5; update vreplication set {assignments} where id = 5"));
        assert_eq!(s.db.lines(PROBLEMS), expected, "{assignments}");
        s.directly(100, "replace into vreplication select * from saved; drop table saved");
    }

    add_vdiff(&mut s, 100, "sales", 1, "completed", 1);
    assert_eq!(s.db.lines(PROBLEMS), ["vdiff mismatch|2"]);
    add_vdiff(&mut s, 100, "sales", 2, "completed", 0);

    // Another proxy on the same journal knows of the stop too.
    s.db.execute("workflow commerce.sales stop");
    s.changed_each(SALES, &["state=Stopped"]);
    assert_eq!(s.db.lines(PROBLEMS), [""; 0]);
    s.directly(100, "update vreplication set state = 'Running' where workflow = 'sales'");
    let other = s
        .cluster
        .config()
        .set("journal", s.proxy.home().join("vrproxy.db").to_str().unwrap())
        .start();
    assert_eq!([s.db.lines(PROBLEMS), other.client().lines(PROBLEMS)], [["restarted|2"]; 2]);
    other.client().execute("workflow commerce.sales stop; workflow commerce.sales start");
    assert_eq!(s.db.lines(PROBLEMS), [""; 0]);
}

#[test]
fn a_dead_shard_makes_nothing_ready_and_leaves_a_pending_change_as_a_problem() {
    let cluster = Cluster::start();
    let relay = cluster.shard(400).relay();
    let journal = Server::shared(0).new_database();
    let mut s = healthy_on(cluster, |config| config.via(400, &relay).set("journal", journal));
    for uid in [300, 400] {
        s.directly(
            uid,
            "delete from copy_state; update vreplication set state = 'Running' where id = 3",
        );
        add_vdiff(&mut s, uid, "move_events", 1, "completed", 0);
    }
    let ready = "select ready, percent, vdiff from vrproxy.progress where workflow = 'move_events'";
    assert_eq!(s.db.lines(ready), ["1|100|clean"]);
    assert_warned(&mut s.db, "ready goes without these checks");
    s.db.execute("use `customer/-80`");
    assert_eq!(s.db.lines(ready), ["0|NULL|NULL"]);

    relay.intercept(|_, _, bytes| {
        if bytes.windows(12).any(|it| it == b"/* commit */") { Verdict::Cut } else { Verdict::Pass }
    });
    s.db.refused(1180, "use _vt; workflow customer.move_events stop");
    s.db.refused(1429, ready);
    s.db.execute("set vrproxy_partial_reads = 1");
    assert_eq!(s.db.lines(ready), ["0|NULL|NULL"]);
    let problems = "select kind from vrproxy.problems where workflow = 'move_events'";
    eventually("the change is overdue", || {
        s.db.column(problems) == ["pending change", "unchecked"]
    });
    let unread = "select keyspace, kind from vrproxy.problems where workflow is null";
    assert_eq!(s.db.lines(unread), ["customer|unchecked"]);
    relay.heal();
    eventually("it is finished", || s.db.column(problems).is_empty());
    s.cluster.shard(400).admin().execute("update vreplication set state = 'Running' where id = 3");
    assert_eq!(s.db.column(problems), ["split", "restarted"]);
}

#[test]
fn the_tables_join_and_choose_an_updates_workflows() {
    let mut s = healthy(|config| config);
    let joined = "select workflow, phase, kind from vrproxy.progress join vrproxy.problems using (keyspace, workflow)
                  left join vrproxy.vdiffs using (keyspace, workflow)";
    assert_eq!(s.db.lines(joined), ["orders|error|error"]);
    for (subquery, tag, streams) in [
        ("problems where kind = 'error'", "broken", ORDERS),
        ("progress where tables_left > 0", "slow", EVENTS),
    ] {
        s.db.execute(&format!(
            "update vreplication set tags = '{tag}' where (keyspace, workflow) in (select keyspace, workflow from vrproxy.{subquery})"
        ));
        s.changed_each(streams, &[&format!("tags={tag}")]);
    }
}
