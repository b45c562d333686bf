//! A shard that is down, read-only, hung or locked: the error names it, and no shard changes.

use std::time::Instant;

use crate::stage::*;
use crate::support::*;

const TAG: &str =
    "update vreplication set tags = 'x' where workflow = 'move_events' and keyspace = 'customer'";

fn impatient(config: ProxyConfig) -> ProxyConfig {
    // A statement would outlast the client's patience, so only the shard's own timeout can end it.
    config
        .set("limits.shard_timeout", "3s")
        .set("limits.lock_timeout", "1s")
        .set("limits.statement_timeout", "10m")
}

#[test]
fn a_write_needs_every_shard_and_works_again_when_the_shard_does() {
    let mut s = Stage::with(Cluster::builder().private(400).start(), impatient);
    let server = s.cluster.shard(400).server.clone();
    type Action = fn(&Server);
    let faults: [(&str, Action, Action); 3] = [
        ("killed", Server::kill, Server::restart),
        ("frozen", Server::freeze, Server::thaw),
        ("demoted", |server| server.set_read_only(true), |server| server.set_read_only(false)),
    ];
    for (fault, begin, end) in faults {
        let update = TAG.replace("'x'", &format!("'{fault}'"));
        s.db.rows("select * from vreplication");
        begin(&server);
        s.db.refused(1429, &update).mentions("customer/80-");
        end(&server);
        s.unchanged();
        s.db.execute(&update);
        s.changed_each(EVENTS, &[&format!("tags={fault}")]);
    }

    server.set_read_only(true);
    assert_eq!(s.db.value("select count(*) from vreplication"), "17");
    assert_eq!(
        s.db.lines("select shard, reachable, writable from vrproxy.shards where not writable"),
        ["80-|1|0"]
    );
    server.restart();
    assert_eq!(s.db.execute(TAG).affected, 2, "connections from before a restart are replaced");
}

#[test]
fn a_locked_row_fails_the_write_and_not_the_read() {
    let mut s = Stage::with(Cluster::start(), |config| config.set("limits.lock_timeout", "1s"));
    let mut holder = s.cluster.shard(400).admin();
    holder.execute("begin; select id from vreplication where id = 3 for update");
    s.db.refused(1205, TAG).mentions("customer/80-");
    s.unchanged();
    s.cluster.shard(300).admin().execute("select id from vreplication for update nowait");
    assert_eq!(s.db.value("select count(*) from vreplication where workflow = 'move_events'"), "2");
    s.db.execute("update vreplication set tags = 'neighbour' where workflow = 'move_reviews'");
    s.changed_each(REVIEWS, &["tags=neighbour"]);

    holder.execute("rollback");
    s.db.execute(TAG);
    s.changed_each(EVENTS, &["tags=x"]);
}

#[test]
fn locks_on_the_rows_around_a_workflow_hold_up_no_write_to_it() {
    let mut s = Stage::with(Cluster::start(), |config| config.set("limits.lock_timeout", "1s"));
    let mut holder = s.cluster.shard(100).admin();
    for id in [4, 7] {
        holder.execute(&format!(
            "set autocommit = 0; select id from vreplication where id = {id} for update"
        ));
    }
    for (column, value) in [("tags", "x"), ("state", "Stopped")] {
        s.db.execute(&format!(
            "update vreplication set {column} = '{value}' where workflow = 'sales'"
        ));
        s.changed_each(SALES, &[&format!("{column}={value}")]);
    }
    // Three ids in a row are locked by one scan.
    holder.execute("rollback; select id from vreplication where id = 4 for update");
    holder.execute("select id from vreplication where id = 8 for update");
    s.db.execute(
        "update vreplication set tags = 'y' where tablet = 'zone1-100' and id in (5, 6, 7)",
    );
    s.changed_each(&[SALES, &ORDERS[..1]].concat(), &["tags=y"]);
}

#[test]
fn a_read_only_shard_fails_a_write_even_if_it_shows_no_such_stream() {
    let mut s = Stage::on(Cluster::builder().private(400).start());
    s.cluster.shard(400).server.set_read_only(true);
    let update = "update vreplication set tags = 'x' where workflow = 'sales'";
    s.db.refused(1429, update).mentions("customer/80-");
    s.unchanged();
}

#[test]
fn a_shard_that_is_left_out_by_name_is_never_contacted() {
    let cluster = Cluster::start();
    let relay = cluster.shard(400).relay();
    relay.cut();
    let mut s = Stage::with(cluster, |config| config.via(400, &relay));
    s.db.refused(1429, "select id from vreplication").mentions("customer/80-");
    s.db.refused(1429, "select id from vreplication where shard <> '80-' or id = 1");
    s.refuses([(1429, TAG), (1429, "update vreplication set tags = 'x' where workflow = 'sales'")]);

    let attempts = relay.connections();
    for (predicate, count) in [
        ("shard <> '80-'", "14"),
        ("shard != '80-' and id > 0", "14"),
        ("shard not in ('80-', '0')", "3"),
        ("tablet <> 'zone1-400'", "14"),
        ("tablet in ('zone1-100', 'zone1-0000000200')", "11"),
        ("keyspace = 'commerce'", "9"),
        ("keyspace <> 'customer' or shard = '-80'", "12"),
        ("stream_key in ('customer/-80/1', 'commerce/0/3')", "2"),
    ] {
        assert_eq!(
            s.db.value(&format!("select count(*) from vreplication where {predicate}")),
            count
        );
    }
    s.db.execute(&format!("{TAG} and shard <> '80-'"));
    s.changed(&["customer/-80/3 tags=x"]);
    s.db.execute("update vreplication set state = 'Stopped' where workflow = 'move_events' and shard <> '80-'");
    assert_warned(&mut s.db, "customer/80-");
    s.changed(&["customer/-80/3 state=Stopped"]);
    s.db.execute("use commerce");
    assert_eq!(s.db.value("select count(*) from vreplication"), "9");
    assert_eq!(relay.connections(), attempts);
}

#[test]
fn partial_reads_warn_of_each_missing_shard_and_never_feed_a_write() {
    let cluster = Cluster::start();
    let (first, last) = (cluster.shard(100).relay(), cluster.shard(400).relay());
    let mut s = Stage::with(cluster, |config| impatient(config).via(100, &first).via(400, &last));
    s.db.execute("set vrproxy_partial_reads = 1");
    assert_eq!(s.db.table("select id from vreplication").done.warnings, 0);
    first.cut();
    last.hang();

    let partial =
        s.db.table("select shard, count(*) from vreplication group by shard order by shard");
    assert_eq!(partial.lines(), ["-80|3", "0|2"]);
    assert_eq!(partial.done.warnings, 2);
    assert_warned(&mut s.db, "commerce/0");
    assert_warned(&mut s.db, "customer/80-");

    last.cut();
    assert_eq!(
        s.db.value("select streams from vrproxy.workflows where workflow = 'cust2cust'"),
        "1"
    );
    assert_warned(&mut s.db, "customer/80-");
    s.proxy.client().refused(1429, "select id from vreplication");
    s.refuses([
        (1429, TAG),
        (1429, "update vreplication set tags = (select count(*) from vreplication) where stream_key = 'customer/0/3'"),
    ]);
}

#[test]
fn a_late_answer_is_never_taken_for_the_next_one() {
    let cluster = Cluster::builder().only(&[300, 400]).start();
    let relay = cluster.shard(400).relay();
    let mut s = Stage::with(cluster, |config| impatient(config).via(400, &relay));
    let of = |id: u32| {
        format!("select workflow from vreplication where stream_key = 'customer/80-/{id}'")
    };
    assert_eq!(s.db.value(&of(1)), "cust2cust");
    relay.hang();
    let start = Instant::now();
    s.db.refused(1429, &of(2));
    assert!(start.elapsed().as_secs() >= 2, "the shard gets its whole timeout");
    relay.heal();
    for _ in 0..10 {
        assert_eq!(s.db.value(&of(3)), "move_events");
    }
}

#[test]
fn the_proxys_own_tables_answer_with_every_shard_down() {
    let cluster = Cluster::builder().only(&[300, 400]).start();
    let relays = [300, 400].map(|uid| cluster.shard(uid).relay());
    let mut s = Stage::with(cluster, |config| config.via(300, &relays[0]).via(400, &relays[1]));
    s.db.execute(TAG);
    relays.iter().for_each(Relay::cut);
    s.proxy.restart();

    let mut db = s.proxy.client();
    assert_eq!(
        db.lines("select keyspace, shard, tablet, reachable from vrproxy.shards"),
        ["customer|-80|zone1-0000000300|0", "customer|80-|zone1-0000000400|0"]
    );
    assert!(db.column("select error from vrproxy.shards").iter().all(|error| error.len() > 4));
    assert_eq!(db.rows("select * from vrproxy.shards").len(), 2);
    assert_eq!(db.lines("select user, status, streams from vrproxy.changes"), ["operator|done|2"]);
    assert_eq!(
        db.rows("select * from vrproxy.changes where status = 'done' order by id desc limit 5")
            .len(),
        1
    );
    db.refused(1429, "select * from vreplication");
}

#[test]
fn a_filter_that_is_too_deep_to_parse_leaves_only_the_size_of_its_copy_unknown() {
    let mut s = Stage::new();
    for link in
        [" join b".repeat(400), " join b".repeat(250), " where 1".to_owned() + &"+1".repeat(4000)]
    {
        let source = format!(
            r#"keyspace:"commerce" shard:"0" filter:{{rules:{{match:"a" filter:"select * from a{link}"}}}}"#
        );
        let set =
            format!("update vreplication set source = '{source}' where workflow = 'move_events'");
        [300, 400].into_iter().for_each(|uid| s.directly(uid, &set));
        let progress =
            "select phase, rows_total from vrproxy.progress where workflow = 'move_events'";
        assert_eq!(s.db.lines(progress), ["copying|NULL"]);
    }
}
