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
