//! SHOW PROCESSLIST, KILL and KILL QUERY.

use std::thread;

use crate::support::*;

/// Goes through 17^9 rows.
pub const ENDLESS: &str = "\
    select sum(a.id ^ b.id ^ c.id ^ d.id ^ e.id ^ f.id ^ g.id ^ h.id ^ i.id) as endless \
    from vreplication a, vreplication b, vreplication c, vreplication d, \
    vreplication e, vreplication f, vreplication g, vreplication h, vreplication i";

fn is_evaluating(cluster: &Cluster) -> bool {
    cluster.running_statements().iter().any(|statement| statement.contains("endless"))
}

#[test]
fn the_process_list_shows_the_proxys_own_clients() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let (mut operator, mut reader) = (proxy.client(), proxy.client_as("reader"));
    reader.execute("use customer");
    let (operator_id, reader_id) = (operator.id(), reader.id());
    assert_eq!(reader.value("select connection_id()"), reader_id.to_string());

    let list = operator.table("show full processlist");
    assert_eq!(list.names(), cluster.shard(100).admin().table("show processlist").names());
    let summary = |row: &Vec<String>| [0, 1, 3, 4, 7].map(|column| row[column].as_str()).join("|");
    assert_eq!(
        list.rows().iter().map(summary).collect::<Vec<_>>(),
        [
            format!("{operator_id}|operator|NULL|Query|show full processlist"),
            format!("{reader_id}|reader|customer|Sleep|NULL"),
        ]
    );
    assert_eq!(reader.column("show processlist"), [reader_id.to_string()]);

    drop(reader);
    eventually("the reader is gone", || operator.rows("show processlist").len() == 1);
}

#[test]
fn kill_query_stops_the_work_and_keeps_the_connection() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let (mut victim, mut killer) = (proxy.client_as("reader"), proxy.client_as("reader"));
    let kill = format!("kill query {}", victim.id());
    thread::scope(|scope| {
        scope.spawn(|| victim.refused(1317, ENDLESS));
        eventually("a shard evaluates the query", || is_evaluating(&cluster));
        killer.execute(&kill);
    });
    eventually("the shard stops", || !is_evaluating(&cluster));

    // With no statement under way, it does not touch the next one.
    killer.execute(&kill);
    assert_eq!(victim.value("select count(*) from vreplication"), "17");
}

#[test]
fn kill_query_frees_an_update_that_waits_for_a_lock() {
    let cluster = Cluster::start();
    let proxy = cluster.config().set("limits.lock_timeout", "25s").start();
    let before = cluster.snapshot();
    let mut holder = cluster.shard(400).admin();
    holder.execute("begin; select id from vreplication for update");

    let (mut victim, mut killer) = (proxy.client(), proxy.client());
    let kill = format!("kill query {}", victim.id());
    let update = "update vreplication set tags = 'a' where workflow = 'move_events'";
    let waiting = format!(
        "select 1 from information_schema.innodb_trx join information_schema.processlist
         on id = trx_mysql_thread_id where trx_state = 'LOCK WAIT' and user = '{}'",
        cluster.account
    );
    thread::scope(|scope| {
        scope.spawn(|| victim.refused(1317, update));
        eventually("the update waits", || !holder.rows(&waiting).is_empty());
        killer.execute(&kill);
    });
    holder.execute("rollback");
    eventually("the shards are idle", || cluster.running_statements().is_empty());
    cluster.assert_unchanged(&before);
    assert_eq!(victim.execute(update).affected, 2);
}

#[test]
fn kill_closes_the_connection_and_drops_its_transaction() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let before = cluster.snapshot();
    let (mut victim, mut operator) = (proxy.client_as("tagger"), proxy.client());
    victim.execute("begin");
    victim.execute("update vreplication set tags = 'a' where workflow = 'sales'");

    proxy.client_as("reader").refused(1095, &format!("kill {}", victim.id()));
    operator.refused(1094, "kill 4000000000");
    operator.execute(&format!("kill connection {}", victim.id()));
    eventually("the victim is gone", || operator.rows("show processlist").len() == 1);
    assert!(victim.run("commit").is_err());
    cluster.assert_unchanged(&before);
}

#[test]
fn ctrl_c_in_the_mysql_client_stops_the_query() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    let client = Process::spawn(crate::mysql_client(), |command| {
        command.args(["--no-defaults", "-h127.0.0.1", "-ureader", "-e", ENDLESS]);
        command.arg(format!("-P{}", proxy.address().port())).env("MYSQL_PWD", PASSWORD)
    });
    eventually("a shard evaluates the query", || is_evaluating(&cluster));
    client.signal(Signal::INT);
    client.wait_for_log("ERROR 1317");
    eventually("the shard stops", || !is_evaluating(&cluster));
}
