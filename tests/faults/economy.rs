//! Cost follows the question. These tests count what passes a relay, or set a limit that a wider read
//! would break.

use std::thread::spawn;

use crate::rig::*;
use crate::support::*;

#[test]
fn reads_that_wait_together_share_a_trip_that_sets_out_after_they_came() {
    const READ: &str = "select max(tags) from vreplication where workflow = 'w' and shard = '80-'";
    let rig = Setup::default().start();
    let link = &rig.nodes[0].shards[WEAK];
    let read = || {
        let mut client = rig.client();
        spawn(move || client.value(READ))
    };
    let answered = Trap::set(link, Step::Gather, Phase::After);
    let first = read();
    answered.wait();
    rig.admin(WEAK).execute(TAG);
    let later = Vec::from_iter((0..30).map(|_| read()));
    rig.nodes[0].proxy.wait_for_statements("max(tags)", 31);

    link.heal();
    assert_eq!(first.join().unwrap(), "");
    later.into_iter().for_each(|read| assert_eq!(read.join().unwrap(), "new"));
    let trips = link.take_sent().matches(".vreplication v ").count();
    assert!((2..=5).contains(&trips), "{trips} trips");
}

#[test]
fn a_statement_about_one_stream_reads_no_other_workflow() {
    let cluster = Cluster::builder().only(&[300, 400]).start();
    let [_, id] = [300, 400].map(|uid| cluster.shard(uid).add_stream("w", ""));
    (0..30).for_each(|n| _ = cluster.shard(300).add_stream(&format!("other{n}"), ""));
    let proxy = cluster.config().set("limits.gathered_rows", 10).start();
    let (mut client, key) = (proxy.client(), format!("where stream_key = 'customer/80-/{id}'"));

    client.refused(1104, "select * from vreplication");
    assert_eq!(client.rows(&format!("select * from vreplication {key}")).len(), 1);
    client.execute(&format!("update vreplication set state = 'Stopped' {key}"));
    assert!(client.warnings()[0].message.contains("1 of 2 streams"));
    assert_eq!(cluster.column("w", "state"), ["Running", "Stopped"]);
}

#[test]
fn a_group_is_one_reload_on_each_tablet() {
    let rig = Setup { workflows: &["w", "w2", "w3"], ..Setup::default() }.start();
    let (mut client, group) = (rig.client(), ["w", "w2", "w3"].map(String::from));
    client.execute("update vreplication set tags = 'g' where workflow in ('w', 'w2', 'w3')");
    for state in ["Stopped", "Running"] {
        client.execute(&format!(
            "update vreplication set state = '{state}' where has_tag(tags, 'g')"
        ));
        assert!(rig.streams(&group).iter().all(|it| it.state == state && it.runs_as == state));
        for link in &rig.nodes[0].tablets {
            assert_eq!(link.take_sent().matches("update _vt.vreplication").count(), 1);
        }
    }
}

#[test]
fn a_pending_change_is_not_read_again_for_each_write_to_another_workflow() {
    let setup = Setup { storage: Storage::Mysql, workflows: &["w", "w2"], ..Setup::default() };
    let rig = setup.limit("recovery_interval", "1h").start();
    rig.half_done(TAG);
    rig.nodes[0].shards[WEAK].heal();
    for tag in 0..10 {
        rig.client()
            .execute(&format!("update vreplication set tags = '{tag}' where workflow = 'w2'"));
    }
    let sent = rig.nodes[0].journal.take_sent();
    assert_eq!(sent.matches("id), checksum, streams from").count(), 1);
    assert_eq!(rig.status(1), "pending");
}

/// A narrow query is judged by the same one with its WHERE out of the planner's sight.
#[test]
fn the_history_is_read_only_where_a_query_can_match() {
    const JOIN: &str = "select c.id, c.status, c.streams, s.stream_key, s.new_value, s.status \
        from vrproxy.changes c join vrproxy.change_streams s on s.change_id = c.id";
    for storage in [Storage::Sqlite, Storage::Mysql] {
        let rig = Setup { storage, workflows: &["w", "w2"], ..Setup::default() }.start();
        let mut client = rig.client();
        for tag in 0..30 {
            let workflow = if tag % 15 == 3 { "w" } else { "w2" };
            client.execute(&format!(
                "update vreplication set tags = '{tag}' where workflow = '{workflow}'"
            ));
        }
        let key = client.value("select min(stream_key) from vreplication where workflow = 'w'");
        rig.half_done(STOP);
        eventually("the index is complete", || {
            rig.ask_journal("select coalesce(max(change_id), 0) from vrproxy_subjects") == 31
        });
        let config = std::fs::read_to_string(rig.nodes[0].proxy.home().join("vrproxy.toml"));
        let config = ProxyConfig(config.unwrap().parse().unwrap());
        let limited = config.set("limits.gathered_rows", 20).set("limits.recovery_interval", "0s");
        let (limited, order) = (limited.start(), "order by c.id, s.stream_key");

        for (condition, rows) in [
            ("c.id = 4", 4),
            ("s.change_id in (4, 5) and c.id in (5, 6)", 4),
            ("c.status = 'pending'", 4),
            ("s.status = 'unknown'", 2),
            ("s.workflow = 'w'", 12),
            (&format!("s.stream_key = '{key}'"), 3),
            (&format!("s.stream_key = '{key}' and c.status = 'done'"), 2),
        ] {
            let wide = format!("{JOIN} where if({condition}, 1, 0) {order}");
            limited.client().refused(1104, &wide);
            let found = limited.client().lines(&format!("{JOIN} where {condition} {order}"));
            assert_eq!((found.len(), found), (rows, client.lines(&wide)), "{condition}");
        }
    }
}
