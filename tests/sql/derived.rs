//! The columns that the proxy adds to Vitess's.

use crate::stage::*;

#[test]
fn vitess_columns_come_first_and_the_proxys_say_where_a_stream_runs() {
    let mut s = Stage::new();
    let mut expected = s.cluster.shard(100).admin().table("select * from vreplication").names();
    let added = "keyspace shard tablet stream_key source_keyspace source_shard on_ddl status protected lag_seconds overrides";
    expected.extend(added.split(' ').map(String::from));
    assert_eq!(s.db.table("select * from vreplication").names(), expected);
    assert_eq!(
        s.db.lines(
            "select keyspace, shard, tablet, stream_key, source_keyspace, source_shard, on_ddl \
             from vreplication where id = 3 order by tablet"
        ),
        [
            "commerce|0|zone1-0000000100|commerce/0/3|customer|-80|STOP",
            "customer|0|zone1-0000000200|customer/0/3|customer|-80|IGNORE",
            "customer|-80|zone1-0000000300|customer/-80/3|commerce|0|IGNORE",
            "customer|80-|zone1-0000000400|customer/80-/3|commerce|0|IGNORE",
        ]
    );
}

#[test]
fn status_and_lag_are_reckoned_as_vitess_reckons_them() {
    let mut s = Stage::new();
    // Times are so many seconds ago, or 0; the lag is expected to within the test's own duration.
    let ago = |seconds: u32| format!("unix_timestamp() - {seconds}");
    let times = |updated: &str, transaction: &str, heartbeat: &str| {
        format!(
            "time_updated = {updated}, transaction_timestamp = {transaction}, time_heartbeat = {heartbeat}"
        )
    };
    let soon = "unix_timestamp() + 1000";
    let cases = [
        (times(soon, soon, "0"), "Running", Some(0)),
        (times(soon, &ago(5000), "0"), "Running", Some(5000)),
        (times(&ago(1000), &ago(5000), &ago(1000)), "Lagging", Some(1000)),
        (times(&ago(1000), &ago(5000), &ago(3000)), "Lagging", Some(5000)),
        (times(&ago(2000), "0", "0"), "Lagging", Some(2000)),
        (times("20261225075744", "0", "0") + ", state = 'Stopped'", "Stopped", None),
        (times(soon, "0", "0") + ", state = 'Copying'", "Copying", None),
        (times(soon, "0", "0") + ", message = 'Error in stream: retrying'", "Error", Some(0)),
    ];
    for (n, (assignments, status, lag)) in cases.iter().enumerate() {
        s.add_stream(200, &format!("w{n}"), assignments);
        let row = s
            .db
            .rows(&format!("select status, lag_seconds from vreplication where workflow = 'w{n}'"))
            .remove(0);
        assert_eq!(row[0], *status, "{assignments}");
        assert_eq!(row[1].parse::<i64>().ok().map(|lag| lag / 1000 * 1000), *lag, "{assignments}");
    }

    s.directly(300, "update vreplication set state = 'Running' where id = 3");
    assert_eq!(
        s.db.column("select status from vreplication where workflow = 'move_events'"),
        ["Copying"; 2]
    );
    assert_eq!(s.db.value("select count(*) from vreplication where status = 'Copying'"), "3");
}
