//! Time columns follow the session's `time_zone`, as the shards' own do.

use crate::support::*;

const ZONES: [&str; 4] = ["+00:00", "+05:00", "-13:59", "+14:00"];

#[test]
fn the_log_has_the_times_that_its_shard_gives() {
    let cluster = Cluster::builder().only(&[100]).start();
    let proxy = cluster.proxy();
    let (mut ours, mut shard) = (proxy.client(), cluster.shard(100).admin());
    let first = shard.value("select unix_timestamp(min(created_at)) from vreplication_log");
    for zone in ZONES {
        shard.execute(&format!("set time_zone = '{zone}'"));
        for shortcuts in ["on", "off"] {
            ours.execute(&format!("set time_zone = '{zone}', vrproxy_shortcuts = {shortcuts}"));
            for sql in [
                "select id, created_at, updated_at from vreplication_log order by created_at, id",
                "select min(created_at), max(updated_at) from vreplication_log",
                "select id, unix_timestamp(created_at) from vreplication_log order by id",
                // As Grafana writes a panel's range.
                &format!(
                    "select id from vreplication_log where created_at \
                     between from_unixtime({first}) and from_unixtime({first} + 60) order by id"
                ),
            ] {
                let expected = shard.lines(sql);
                assert!(!expected.is_empty(), "{sql}");
                assert_eq!(ours.lines(sql), expected, "{zone}, shortcuts {shortcuts}: {sql}");
            }
        }
    }
}

#[test]
fn a_change_is_recent_in_every_zone_to_a_query_and_to_an_update() {
    let cluster = Cluster::builder().only(&[100]).start();
    let proxy = cluster.proxy();
    let mut client = proxy.client();
    client.execute("update vreplication set tags = 'first' where workflow = 'sales'");
    let recent = "select count(*) from vrproxy.changes where id = 1 \
                  and time between now() - interval 30 minute and now() + interval 1 minute";
    for zone in ZONES {
        client.execute(&format!("set time_zone = '{zone}'"));
        assert_eq!(client.value(recent), "1", "{zone}");
        let time = client.value("select time from vrproxy.changes where id = 1");
        let by_time = format!("select min(id) from vrproxy.changes where time = '{time}'");
        assert_eq!(client.value(&by_time), "1", "{zone}");
        client.execute(&format!(
            "update vreplication set tags = ({recent}) where workflow = 'sales'"
        ));
        assert_eq!(cluster.column("sales", "tags"), ["1"; 2], "{zone}");
    }
}
