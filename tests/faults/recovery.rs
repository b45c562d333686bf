//! A change that could not be finished at once: recovery, `RETRY CHANGE` and `ABANDON CHANGE`.

use crate::rig::*;
use crate::support::*;

/// Waits until recovery has twice tried a pending change, or at least left it alone for a while.
fn let_recovery_try(rig: &Rig) {
    let (tickets, started) = (rig.tickets(), std::time::Instant::now());
    eventually("recovery has run", || {
        rig.tickets() >= tickets + 2 || started.elapsed().as_secs() >= 2
    });
}

#[test]
fn a_half_done_change_is_reported_listed_and_finished() {
    let rig = Setup::default().start();
    let before = rig.cluster.snapshot();
    let failure = rig.half_done(TAG);
    failure.mentions("Change 1").mentions("customer/-80").mentions("customer/80-");
    failure.mentions("applied").mentions("unknown");
    rig.assert_shards(["new/Running", "/Running"]);
    assert_eq!(rig.status(1), "pending");
    assert_eq!(rig.progress(), ["applied", "applied", "unknown", "unknown"]);

    rig.nodes[0].shards[WEAK].heal();
    rig.wait_for_status(1, "done");
    assert_eq!(rig.progress(), ["applied"; 4]);
    let changes = rig.cluster.snapshot().changes_since(&before);
    assert!(
        changes.len() == 4 && changes.iter().all(|it| it.ends_with(" tags=new")),
        "{changes:?}"
    );
}

#[test]
fn a_proxy_finishes_at_its_start_what_it_was_killed_in() {
    for storage in [Storage::Sqlite, Storage::Mysql] {
        let mut rig = Setup { storage, ..Setup::default() }.start();
        let victim = kill_proxy_in_a_stop(&rig);
        Fault::ProxyKilled.mend(&mut rig, victim);
        rig.wait_for_status(1, "done");
        rig.assert_shards(["/Stopped"; 2]);
    }
}

#[test]
fn a_change_is_finished_on_the_new_primary() {
    let rig = Setup { private: &[WEAK], ..Setup::default() }.start();
    let promoted = rig.standby();

    rig.half_done(TAG);
    rig.cluster.shards[WEAK].server.set_read_only(true);
    let link = &rig.nodes[0].shards[WEAK];
    link.heal();
    let_recovery_try(&rig);
    assert_eq!(rig.status(1), "pending");

    link.retarget(promoted.shards[0].server.address());
    link.cut();
    link.heal();
    rig.wait_for_status(1, "done");
    assert_eq!(promoted.column("w", "tags"), ["new"; 2]);
    rig.assert_shards(["new/Running", "/Running"]);
}

#[test]
fn a_stream_that_has_moved_on_is_left_alone() {
    for meddling in [
        "update vreplication set tags = 'third'",
        "update vreplication set workflow = 'another'",
        "update vreplication set db_name = 'vt_another'",
        "delete from vreplication",
    ] {
        let rig = Setup::default().start();
        rig.half_done(TAG);
        rig.admin(WEAK).execute(&format!("{meddling} where workflow = 'w' order by id limit 1"));
        let before = rig.cluster.snapshot();
        rig.nodes[0].shards[WEAK].heal();
        rig.wait_for_status(1, "overtaken");
        let mut progress = rig.progress();
        progress.sort();
        assert_eq!(progress, ["applied", "applied", "applied", "overtaken"], "{meddling}");
        assert_eq!(rig.cluster.snapshot().changes_since(&before).len(), 1, "{meddling}");
    }
}

#[test]
fn recovery_waits_for_a_locked_row() {
    let rig = Setup::default().limit("lock_timeout", "1s").start();
    rig.half_done(TAG);
    let mut holder = rig.admin(WEAK);
    holder.execute("begin; select id from vreplication where workflow = 'w' for update");
    rig.nodes[0].shards[WEAK].heal();
    let_recovery_try(&rig);
    assert_eq!(rig.status(1), "pending");
    holder.execute("rollback");
    rig.wait_for_status(1, "done");
    rig.assert_shards(["new/Running"; 2]);
}

#[test]
fn recovery_keeps_off_a_workflow_that_vitess_has_taken_in_hand() {
    // One stream's mark protects its whole workflow, also on another shard.
    for marked in [WEAK, 0] {
        let rig = Setup::default().start();
        rig.half_done(STOP);
        let mark = |message| {
            rig.admin(marked).execute(&format!(
                "update vreplication set message = '{message}' where workflow = 'w' order by id limit 1"
            ))
        };
        mark("stopped for cutover");
        rig.nodes[0].shards[WEAK].heal();
        let_recovery_try(&rig);
        rig.client().refused(1180, "retry change 1").mentions("cutover");
        rig.assert_shards(["/Stopped", "/Running"]);
        mark("");
        rig.wait_for_status(1, "done");
        rig.assert_shards(["/Stopped"; 2]);
    }
}

#[test]
fn recovery_waits_for_a_vdiff_and_for_a_sibling_that_might_show_one() {
    let rig = Setup::default().start();
    rig.half_done(STOP);
    rig.nodes[0].shards[0].cut();
    rig.nodes[0].shards[WEAK].heal();
    let_recovery_try(&rig);
    rig.client().refused(1180, "retry change 1").mentions("might show a cutover");

    rig.admin(0).execute(
        "insert into vdiff (vdiff_uuid, workflow, keyspace, shard, db_name, state, options)
         select 'u-1', workflow, '', '', db_name, 'started', '{}' from vreplication
         where workflow = 'w' limit 1",
    );
    rig.nodes[0].shards[0].heal();
    let_recovery_try(&rig);
    rig.client().refused(1180, "retry change 1").mentions("VDiff u-1");
    rig.assert_shards(["/Stopped", "/Running"]);

    rig.admin(0).execute("update vdiff set state = 'completed'");
    rig.wait_for_status(1, "done");
    rig.assert_shards(["/Stopped"; 2]);
}

#[test]
fn an_old_stop_waits_for_an_operator() {
    let rig = Setup::default().limit("recovery_age", "0s").start();
    rig.half_done(STOP);
    rig.nodes[0].shards[WEAK].heal();
    let_recovery_try(&rig);
    rig.client().refused(1205, TAG).mentions("RETRY CHANGE 1").mentions("ABANDON CHANGE 1");
    rig.assert_shards(["/Stopped", "/Running"]);
    rig.client().execute("retry change 1");
    rig.assert_shards(["/Stopped"; 2]);

    rig.half_done(TAG);
    rig.nodes[0].shards[WEAK].heal();
    rig.wait_for_status(2, "done");
}

#[test]
fn retry_says_what_is_still_in_the_way() {
    let rig = Rig::without_recovery();
    rig.half_done(STOP);
    rig.client().refused(1180, "RETRY CHANGE 1").mentions("customer/80-");
    rig.nodes[0].shards[WEAK].heal();
    rig.client().execute("RETRY CHANGE 1");
    assert_eq!(rig.status(1), "done");
    rig.assert_shards(["/Stopped"; 2]);

    // A change that is done is never applied again.
    rig.client().execute(START);
    let _ = rig.client().run("RETRY CHANGE 1");
    rig.assert_shards(["/Running"; 2]);
}

#[test]
fn an_abandoned_change_stays_as_it_is() {
    let rig = Setup::default().start();
    rig.half_done(TAG);
    rig.client().execute("ABANDON CHANGE 1");
    assert_eq!(rig.status(1), "abandoned");
    assert_eq!(rig.progress(), ["applied", "applied", "abandoned", "abandoned"]);
    rig.nodes[0].shards[WEAK].heal();
    let _ = rig.client().run("RETRY CHANGE 1");
    rig.client().execute("update vreplication set tags = tag_add(tags, 'x') where workflow = 'w'");
    rig.assert_shards(["new,x/Running", "x/Running"]);
}

#[test]
fn only_someone_who_could_make_a_change_decides_on_it() {
    let rig = Rig::without_recovery();
    rig.half_done(STOP);
    rig.nodes[0].shards[WEAK].heal();
    let refuses = |verb| {
        for (user, code) in [("reader", 1142), ("tagger", 1142), ("outsider", 1032)] {
            // A tagger may undo a change, but not to this column.
            let code = if (user, verb) == ("tagger", "undo") { 1143 } else { code };
            rig.nodes[0].proxy.client_as(user).refused(code, &format!("{verb} change 1"));
        }
        rig.client().refused(1032, &format!("{verb} change 2"));
    };
    refuses("retry");
    refuses("abandon");
    rig.assert_shards(["/Stopped", "/Running"]);
    rig.client().execute("retry change 1");
    refuses("undo");
    rig.assert_shards(["/Stopped"; 2]);
}
