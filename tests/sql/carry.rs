//! Tags stay when streams are recreated, which the tests do here as Vitess does. `tests/vitess` has
//! Vitess do it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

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
fn every_verb_counts_the_members_that_are_due_the_tag_and_only_a_write_carries() {
    let mut s = Stage::new();
    s.db.execute(
        "update vreplication set tags = 'g' where stream_key in ('commerce/0/5', 'customer/-80/3')",
    );
    recreate(&s.cluster, 100, "sales");
    s.db.execute("workflow customer.move_events tags 'g'");
    add_successor(&s.cluster, 100, "move_events_reverse");
    let before = s.cluster.snapshot();
    let members = ["move_events_reverse", "sales", "move_events"];
    let names = s.db.rows("workflows tagged 'g' status").into_iter().map(|mut row| row.remove(1));
    assert_eq!(Vec::from_iter(names), members);
    assert_eq!(s.db.rows("workflows tagged 'g' show").len(), 4);
    assert_eq!(s.db.rows("explain workflows tagged 'g' stop").len(), 4);
    assert_eq!(
        s.db.execute("workflows tagged 'g' wait until has_tag(tags, 'g')").info,
        "Workflows: 3"
    );
    s.cluster.assert_unchanged(&before);

    assert_eq!(s.db.execute("workflows tagged 'g' stop").affected, 4);
    for workflow in members {
        let rows = s.cluster.column(workflow, "concat(find_in_set('g', tags) > 0, state)");
        assert!(rows.iter().all(|row| row == "1Stopped"), "{workflow}: {rows:?}");
    }
}

#[test]
fn a_stop_carries_only_what_could_gain_its_tag() {
    for stop in [STOP, "workflows tagged 'g' stop"] {
        let mut s = Stage::on(Cluster::builder().private(400).start());
        s.db.execute(
            "workflow commerce.sales tags 'g'; workflow customer.move_events tags 'other'",
        );
        recreate(&s.cluster, 100, "sales");
        recreate(&s.cluster, 400, "move_events");
        let mut backup = s.cluster.shard(400).admin();
        backup.execute("flush tables with read lock");
        s.db.execute(stop);
        assert_eq!(s.cluster.column("sales", "concat(tags, ' ', state)"), ["g Stopped"]);
        assert_eq!(s.cluster.column("move_events", "tags"), ["other", ""]);
    }
}

#[test]
fn a_stop_whose_carry_loses_a_commit_is_made_or_says_that_it_was_not() {
    for (stop, is_back_at_once) in
        [(STOP, true), ("workflows tagged 'g' stop", true), ("workflows tagged 'g' stop", false)]
    {
        let cluster = Cluster::start();
        let relay = cluster.shard(400).relay();
        let mut s = Stage::with(cluster, |config| config.via(400, &relay));
        s.db.execute("workflow customer.move_events tags 'g'");
        [300, 400].into_iter().for_each(|uid| _ = recreate(&s.cluster, uid, "move_events"));
        let lost = AtomicBool::new(false);
        relay.intercept(move |_, _, bytes| {
            let is_commit = bytes.windows(12).any(|it| it == b"/* commit */");
            match is_commit && !(lost.swap(true, Relaxed) && is_back_at_once) {
                true => Verdict::Close,
                false => Verdict::Pass,
            }
        });
        if is_back_at_once {
            s.db.execute(stop);
            assert_eq!(
                s.cluster.column("move_events", "concat(tags, ' ', state)"),
                ["g Stopped"; 2]
            );
        } else {
            s.db.refused(1205, stop).mentions("still pending").mentions("Nothing changed");
            assert_eq!(s.cluster.column("move_events", "state"), ["Running"; 2]);
        }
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
