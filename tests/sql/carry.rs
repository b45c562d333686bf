//! Tags stay when streams are recreated, which the tests do here as Vitess does. `tests/vitess` has
//! Vitess do it.

use crate::stage::*;
use crate::support::*;

const STOP: &str = "update vreplication set state = 'Stopped' where has_tag(tags, 'g')";

/// Adds a stream that begins at its predecessor's position, and returns its id.
fn add_successor(cluster: &Cluster, uid: u32, workflow: &str) -> u64 {
    let mut admin = cluster.shard(uid).admin();
    admin.execute(&format!(
        r#"insert into vreplication set workflow = '{workflow}', db_name = 'vt_{}', options = '{{}}',
           source = 'keyspace:"customer" shard:"-80"', pos = 'MySQL56/1:1', max_tps = 1 << 62,
           max_replication_lag = 0, state = 'Running', time_updated = 0, transaction_timestamp = 0"#,
        cluster.shard(uid).tablet.keyspace
    ));
    admin.value("select last_insert_id()").parse().unwrap()
}

fn recreate(cluster: &Cluster, uid: u32, workflow: &str) -> u64 {
    cluster
        .shard(uid)
        .admin()
        .execute(&format!("delete from vreplication where workflow = '{workflow}'"));
    add_successor(cluster, uid, workflow)
}

fn carries(db: &mut Client) -> Vec<String> {
    db.column("select id from vrproxy.changes where user = 'vrproxy'")
}

/// Waits until the monitor has looked at everything that there is now.
fn wait_for_round(proxy: &Proxy, cluster: &Cluster) {
    let journal = rusqlite::Connection::open(proxy.home().join("vrproxy.db")).unwrap();
    journal.busy_timeout(PATIENCE).unwrap();
    // A round takes its workflows in order, and may have begun before the first of these.
    for _ in 0..2 {
        let name = format!("zz{}", cluster.shard(100).add_stream("unnamed", ""));
        cluster.shard(100).admin().execute(&format!(
            "update vreplication set workflow = '{name}' where workflow = 'unnamed'"
        ));
        let query = format!(
            "select count(*) > 0 from vrproxy_workflows where instr(lineage, '\"{name}\"')"
        );
        eventually("the monitor has looked", || {
            journal.query_row(&query, [], |row| row.get(0)).unwrap()
        });
    }
}

fn monitored(cluster: &Cluster) -> ProxyConfig {
    cluster.config().set("monitor.interval", "50ms")
}

#[test]
fn a_statement_that_selects_by_tag_first_carries_what_is_due() {
    let by_subquery = "update vreplication set state = 'Stopped'
        where (keyspace, workflow) in (select keyspace, workflow from vrproxy.tags where tag = 'g')";
    for stop in [STOP, by_subquery, &format!("begin; {STOP}; commit")] {
        let mut s = Stage::new();
        s.db.execute("workflow commerce.sales tags 'g,h'");
        let id = recreate(&s.cluster, 100, "sales");

        let explained =
            s.db.column(&format!("explain {}", if stop == by_subquery { stop } else { STOP }));
        assert_eq!(explained, [format!("commerce/0/{id}")]);
        assert_eq!(s.cluster.column("sales", "tags"), [""]);
        s.db.execute(stop);
        assert_eq!(s.cluster.column("sales", "concat(tags, ' ', state)"), ["g,h Stopped"]);
        assert_eq!(carries(&mut s.db), ["2"]);
    }
}

#[test]
fn a_carry_can_be_undone_and_is_not_repeated() {
    let mut s = Stage::new();
    s.db.execute("workflow commerce.sales tags 'g'");
    recreate(&s.cluster, 100, "sales");
    s.db.execute("update vreplication set tags = tag_add(tags, 'x') where workflow = 'sales'");
    assert_eq!(s.cluster.column("sales", "tags"), ["g,x"]);
    s.db.execute("undo change 3; undo change 2");
    assert_eq!(s.db.execute(STOP).affected, 0);
    recreate(&s.cluster, 100, "sales");
    assert_eq!(s.db.execute(STOP).affected, 0);
    assert_eq!(s.cluster.column("sales", "tags"), [""]);
}

#[test]
fn a_namesake_and_its_successors_get_no_tags() {
    let mut s = Stage::new();
    s.db.execute("workflow commerce.sales tags 'g'");
    let created = recreate(&s.cluster, 100, "sales");
    s.cluster.shard(100).admin().execute(&format!(
        r#"insert into vreplication_log (vrepl_id, type, state, message) values ({created},
           'Stream Created', 'Stopped', '{{"db_name":"vt_commerce","pos":"","workflow":"sales"}}')"#
    ));
    recreate(&s.cluster, 100, "sales");
    assert_eq!(s.db.execute(STOP).affected, 0);
    assert_eq!(s.cluster.column("sales", "tags"), [""]);
}

#[test]
fn the_monitor_writes_nothing_at_first_and_then_carries_whoever_set_the_tags() {
    let cluster = Cluster::start();
    cluster.shard(300).admin().execute("update vreplication set tags = 'half' where id = 2");
    let proxy = monitored(&cluster).start();
    wait_for_round(&proxy, &cluster);
    assert_eq!(carries(&mut proxy.client()), [""; 0]);
    assert_eq!(cluster.column("cust2cust_reverse", "tags"), [""; 2]);

    cluster
        .shard(100)
        .admin()
        .execute("update vreplication set tags = 'legacy' where workflow = 'orders'");
    wait_for_round(&proxy, &cluster);
    recreate(&cluster, 100, "orders");
    recreate(&cluster, 400, "move_reviews");
    recreate(&cluster, 200, "cust2cust_reverse");
    eventually("the tags are carried", || {
        cluster.column("orders", "tags") == ["legacy"]
            && cluster.column("cust2cust_reverse", "tags") == ["reshard"]
    });
    assert_eq!(cluster.column("move_reviews", "tags"), ["half", ""]);
    proxy.wait_for_log("write user=vrproxy");
}

#[test]
fn carrying_can_be_switched_off() {
    for (key, own) in [("monitor.reverse_tags", "g"), ("monitor.carry_tags", "")] {
        let mut s = Stage::with(Cluster::start(), |config| config.set(key, false));
        s.db.execute("workflow customer.move_events tags 'g'");
        recreate(&s.cluster, 400, "move_events");
        add_successor(&s.cluster, 100, "move_events_reverse");
        s.db.execute(STOP);
        assert_eq!(s.cluster.column("move_events", "tags"), ["g", own]);
        assert_eq!(s.cluster.column("move_events_reverse", "tags"), [""]);
    }
}

#[test]
fn a_dead_shard_costs_the_monitor_only_its_own_part() {
    let cluster = Cluster::start();
    let relay = cluster.shard(400).relay();
    let proxy = monitored(&cluster).via(400, &relay).set("limits.history_age", "1s").start();
    proxy
        .client()
        .execute("update vreplication set tags = 'g' where workflow in ('sales', 'move_events')");
    relay.cut();
    recreate(&cluster, 100, "sales");
    cluster.shard(300).admin().execute("delete from vreplication where workflow = 'move_events'");
    eventually("the tags are carried", || cluster.column("sales", "tags") == ["g"]);

    // A workflow that is gone is forgotten meanwhile. One with a stream on the dead shard is not.
    cluster.shard(100).admin().execute("delete from vreplication where workflow = 'orders'");
    let journal = rusqlite::Connection::open(proxy.home().join("vrproxy.db")).unwrap();
    journal.busy_timeout(PATIENCE).unwrap();
    let query = r#"select count(*) = 0 from vrproxy_workflows where instr(lineage, '"orders"')"#;
    eventually("it is pruned", || journal.query_row(query, [], |row| row.get(0)).unwrap());
    recreate(&cluster, 400, "move_events");
    relay.heal();
    eventually("the tags are carried", || cluster.column("move_events", "tags") == ["g"]);
}
