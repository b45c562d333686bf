//! `vrproxy.changes`, `vrproxy.change_streams` and `UNDO CHANGE`.

use crate::rig::*;
use crate::support::*;

#[test]
fn the_history_says_who_changed_what_and_when() {
    for storage in [Storage::Sqlite, Storage::Mysql] {
        let mut rig = Setup { storage, ..Setup::default() }.start();
        rig.nodes[0].proxy.client_as("tagger").execute(TAG);
        let mut client = rig.client();
        client.refused(1366, "update vreplication set state = 'Paused' where workflow = 'w'");
        client.execute(&format!("explain {STOP}"));
        for statement in ["begin", STOP, "rollback", "begin", STOP] {
            client.execute(statement);
        }
        client.execute(
            "update vreplication set cell = 'zone2' where workflow = 'w' and shard = '-80'",
        );
        client.execute("commit");
        rig.nodes[0].restart();

        let mut reader = rig.nodes[0].proxy.client_as("reader");
        assert_eq!(
            reader.lines(
                "select id, user, status, streams, abs(timestampdiff(minute, time, utc_timestamp())) < 10
                 from vrproxy.changes order by id"
            ),
            ["1|tagger|done|4|1", "2|operator|done|4|1"]
        );
        let statements = reader.column("select statement from vrproxy.changes order by id");
        assert_eq!(statements[0], TAG);
        assert!(statements[1].contains(STOP) && statements[1].contains("zone2"), "{statements:?}");
        assert_eq!(
            reader.lines(
                "select change_id, column_name, old_value, new_value, s.status, count(*)
                 from vrproxy.change_streams s join vreplication using (stream_key, workflow)
                 where workflow = 'w' group by 1, 2, 3, 4, 5 order by 1, 2"
            ),
            [
                "1|tags||new|applied|4",
                "2|cell|NULL|zone2|applied|2",
                "2|state|Running|Stopped|applied|4"
            ]
        );

        let mut outsider = rig.nodes[0].proxy.client_as("outsider");
        assert_eq!(outsider.value("select count(*) from vrproxy.changes"), "0");
        assert_eq!(outsider.value("select count(*) from vrproxy.change_streams"), "0");
    }
}

#[test]
fn the_ends_of_a_long_history_are_read_alone_and_as_in_the_whole() {
    const COPIES: i64 = 300;
    for storage in [Storage::Sqlite, Storage::Mysql] {
        let cluster = Cluster::start();
        let journal = Journal::new(storage);
        let config = cluster.config().set("journal", journal.location()).user(
            "clerk",
            "tagger",
            &["commerce"],
        );
        let config = config
            .user("nobody", "reader", &["none"])
            .set("evaluator", Server::shared(0).new_database());
        let unindexed = config.clone().set("limits.recovery_interval", "0s").start();
        let tag = |user: &str, tag: &str, condition: &str| {
            let update = format!("update vreplication set tags = '{tag}' where {condition}");
            unindexed.client_as(user).execute(&update);
        };
        // The clerk sees 1, 2 and 4, which then lie behind many that are not for it to see.
        tag("clerk", "a", "workflow = 'sales'");
        tag("operator", "b", "workflow = 'orders'");
        tag("operator", "c", "workflow in ('sales', 'move_events')");
        tag("clerk", "d", "stream_key = 'commerce/0/5'");
        tag("operator", "e", "workflow = 'move_events'");
        let last = 5 + COPIES;
        journal.alter(&format!(
            "insert into vrproxy_changes
             with recursive n (i) as (select 6 union all select i + 1 from n where i < {last})
             select i, i, time_ms, status, stream_count, checksum, user_name, statement, streams
             from n, vrproxy_changes where id = 5;
             update vrproxy_journal set last_change = {last}"
        ));
        let assert_as_in_the_whole = |proxy: &Proxy| {
            for user in ["operator", "clerk", "nobody"] {
                let (mut client, mut whole) = (proxy.client_as(user), proxy.client_as(user));
                whole.execute("set vrproxy_shortcuts = 0");
                for query in [
                    "max(id) from T",
                    "min(id) from T",
                    "(select max(id) from T) + 1",
                    "(select max(id) from T where id < 5)",
                    "(select max(id) from T), (select count(*) from T)",
                    "max(id), min(id) from T",
                    "count(id) from T order by id desc limit 1",
                    "max(id) from T where user = 'clerk'",
                    "max(id) from T group by user order by user",
                    "max(streams) from T",
                    "* from T order by id desc limit 5",
                    "* from T order by id limit 2, 3",
                    "id from T order by id desc limit 298, 5",
                    "id from T order by id desc limit 0",
                    "id from T where status = 'done' and streams <> 2 order by id desc limit 2",
                    "id from T where user = 'clerk' order by id desc, time limit 9",
                    "id from T where id < 5 order by id desc limit 2",
                    "id from T order by user, id desc limit 1",
                    "streams as id from T order by id desc limit 1",
                ] {
                    let query = format!("select {}", query.replace('T', "vrproxy.changes"));
                    let lines =
                        |it: &mut Client| it.run(&query).map(|it| it.lines()).map_err(|it| it.code);
                    assert_eq!(
                        lines(&mut client),
                        lines(&mut whole),
                        "{storage:?}, {user}: {query}"
                    );
                }
            }
        };
        assert_as_in_the_whole(&unindexed);
        let indexing = config.clone().set("limits.recovery_interval", "100ms").start();
        let indexed = "select coalesce(max(change_id), 0) from vrproxy_subjects";
        eventually("the history is indexed", || journal.ask(indexed) == last);
        drop(indexing);
        tag("clerk", "f", "workflow = 'sales'");
        assert_as_in_the_whole(&unindexed);

        // Any read of the changes between would now fail. The clerk's shard may be gone by now.
        journal.alter("update vrproxy_changes set status = 'damaged' where id between 6 and 200");
        let proxy = config.set_shard(100, "keyspace", "other").start();
        let ids = |user| {
            let newest = "select id from vrproxy.changes order by id desc limit 4";
            proxy.client_as(user).column(newest).join(" ")
        };
        assert_eq!([ids("operator"), ids("clerk")], ["306 305 304 303", "306 4 2 1"]);
        assert_eq!(proxy.client().value("select max(id) from vrproxy.changes"), "306");
        let mut clerk = proxy.client_as("clerk");
        clerk.execute("set @last = (select max(id) from vrproxy.changes)");
        assert_eq!(clerk.value("select @last"), "306");
        assert!(proxy.client().run("select count(*) from vrproxy.changes").is_err());
    }
}

#[test]
fn old_history_is_pruned_and_a_pending_change_is_not() {
    let mut rig = Setup::default().limit("history_age", "1s").start();
    rig.client().execute(STOP);
    rig.half_done(TAG);
    let age = "select unixepoch('subsec') * 1000 - max(time_ms) > 1000 from vrproxy_changes";
    eventually("both changes are old", || rig.ask_journal(age) == 1);
    rig.nodes[0].restart();
    let listed = || rig.client().lines("select id, status from vrproxy.changes");
    eventually("only the pending change is left", || listed() == ["2|pending"]);
    rig.client().refused(1032, "undo change 1");
}

#[test]
fn undo_restores_every_byte() {
    let rig = Setup::default().start();
    rig.admin(WEAK).execute(
        "update vreplication set tags = ' b, a,,b', tablet_types = 'REPLICA', message = 'an error'
         where workflow = 'w'",
    );
    let before = rig.cluster.snapshot();
    let mut client = rig.client();
    client.execute(
        "update vreplication set tags = 'new', state = 'Stopped', cell = 'zone2',
         tablet_types = 'primary', on_ddl = 'STOP', message = '' where workflow = 'w'",
    );
    let after = rig.cluster.snapshot();
    assert_eq!(client.execute("undo change 1").affected, 4);
    rig.cluster.assert_unchanged(&before);
    rig.assert_shards(["/Running", " b, a,,b/Running"]);

    // An undo is a change like any other.
    assert_eq!(client.value("select statement from vrproxy.changes where id = 2"), "undo change 1");
    client.execute("undo change 2");
    rig.cluster.assert_unchanged(&after);
    rig.assert_shards(["new/Stopped"; 2]);
}

#[test]
fn undo_keeps_what_was_written_since() {
    let rig = Setup::default().start();
    let mut client = rig.client();
    client.execute(TAG);
    client.execute(STOP);
    rig.admin(WEAK).execute("update vreplication set tags = 'third' where workflow = 'w'");
    client.refused(1213, "undo change 1").mentions("customer/80-");
    rig.assert_shards(["new/Stopped", "third/Stopped"]);

    rig.admin(WEAK).execute(TAG);
    assert_eq!(client.execute("undo change 1").affected, 4);
    rig.assert_shards(["/Stopped"; 2]);
}

#[test]
fn undo_does_not_start_a_frozen_workflow() {
    let rig = Setup::default().start();
    rig.client().execute(STOP);
    rig.admin(WEAK).execute("update vreplication set message = 'FROZEN' where workflow = 'w'");
    rig.client().refused(1644, "undo change 1");
    rig.assert_shards(["/Stopped"; 2]);
}

#[test]
fn undo_takes_back_the_half_of_an_abandoned_change() {
    let rig = Setup::default().start();
    rig.half_done(STOP);
    rig.client().execute("abandon change 1");
    rig.nodes[0].shards[WEAK].heal();
    assert_eq!(rig.client().execute("undo change 1").affected, 2);
    rig.assert_shards(["/Running"; 2]);
}

#[test]
fn undo_takes_back_a_commit_whose_answer_was_lost() {
    let rig = Setup::default().start();
    rig.half_done(TAG);
    // The COMMIT did arrive after all.
    rig.admin(WEAK).execute("update vreplication set tags = 'new' where workflow = 'w'");
    rig.client().execute("abandon change 1");
    rig.nodes[0].shards[WEAK].heal();
    assert_eq!(rig.client().execute("undo change 1").affected, 4);
    rig.assert_shards(["/Running"; 2]);
}
