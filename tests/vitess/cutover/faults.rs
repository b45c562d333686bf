//! Cutovers that die. Writes have to return with no help, but for the line that breaks a dead vtctld's
//! locks. `scripts/cutover-faults` tries every fault in both directions, on a Reshard too.

use super::rig::*;
use crate::harness::{self, CATALOG, Flow, Store, Traffic, Vitess};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// When the journal has the step, and vtctld not yet the call.
    ProxyBefore(&'static str),
    ProxyInCatchUp,
    ProxyAtCommit,
    VtctldInCatchUp,
    VtctldAtCommit,
    /// The same, under `vtctldclient`.
    TheirVtctldInCatchUp,
    /// A primary of the side that traffic is to go to, with its MySQL.
    PrimaryInCatchUp,
    Kill,
}
use Fault::*;

const OF_PROXY: [Fault; 6] = [
    ProxyBefore("switch writes"),
    ProxyInCatchUp,
    ProxyAtCommit,
    ProxyBefore("switch reads"),
    ProxyBefore("carry tags"),
    Kill,
];
const OF_VITESS: [Fault; 4] =
    [PrimaryInCatchUp, VtctldInCatchUp, VtctldAtCommit, TheirVtctldInCatchUp];

pub fn is_thorough() -> bool {
    std::env::var_os("CUTOVER_FAULTS").is_some()
}

/// Each fault strikes the switch that traffic can take next, or else one in each direction.
fn strike_each(faults: &[Fault], vitess: &mut Vitess, store: &Store, proxies: &Proxies) {
    let witness = proxies.start();
    let mut db = witness.client_as("admin");
    db.execute(&store.statement("tags 'g'"));
    let wanted = std::env::var("CUTOVER_FAULTS").unwrap_or_default();
    for &fault in faults.iter().filter(|it| format!("{it:?}").contains(&wanted)) {
        let next = store.traffic(vitess) == "none";
        for forward in [next].into_iter().chain(is_thorough().then_some(!next)) {
            go(!forward, vitess, store, &mut db);
            println!("{fault:?}, {}", verb(forward));
            let has_arrived = strike(fault, forward, vitess, store, proxies, &mut db);
            let is_switched = has_arrived == forward;
            store.assert_sound(vitess, if is_switched { "all" } else { "none" });
            assert_eq!(store.streams(vitess, is_switched, "state, tags"), ["Running|g"; 2]);
            let others = store.streams(vitess, !is_switched, "message");
            assert!(others.iter().all(|it| it == "FROZEN"), "{others:?}");
        }
    }
}

/// Takes traffic to the target or back, if it is not there, and waits until the other side follows.
pub fn go(forward: bool, vitess: &Vitess, store: &Store, db: &mut Client) {
    db.execute(&store.statement(verb(forward)));
    store.assert_sound(vitess, if forward { "all" } else { "none" });
}

/// Returns whether traffic has gone over all the same.
fn strike(
    fault: Fault,
    forward: bool,
    vitess: &mut Vitess,
    store: &Store,
    proxies: &Proxies,
    db: &mut Client,
) -> bool {
    // Before its point of no return, a Reshard is taken back, and a MoveTables finished.
    let (statement, is_reshard) =
        (store.statement(verb(forward)), store.source_keyspace == "customer");
    if let ProxyBefore(step) = fault {
        let (proxy, _relay) = proxies.start_hanging(step);
        let (_, sent) = send(&proxy, statement);
        await_step(db, step);
        proxy.kill();
        sent.join().unwrap().unwrap_err();
        let (end, has_arrived) = (await_end(db), step != "switch writes");
        assert_eq!(end.starts_with("done"), has_arrived, "{end}");
        return has_arrived;
    }
    let proxy = proxies.start();
    let mut brake = match fault {
        ProxyAtCommit | VtctldAtCommit => Brake::at_commit(vitess, store, forward),
        _ => Brake::at_catch_up(vitess, store, forward),
    };
    if fault == TheirVtctldInCatchUp {
        let action = if forward {
            "switchtraffic --tablet-types primary"
        } else {
            "reversetraffic --tablet-types primary"
        };
        let (before, command, shared) =
            (vitess.vtctld_log().matches(CATCH_UP).count(), store.command(action), &*vitess);
        std::thread::scope(|scope| {
            scope.spawn(|| shared.attempt(&command).unwrap_err());
            eventually("it waits", || shared.vtctld_log().matches(CATCH_UP).count() > before);
            shared.kill_vtctld();
        });
        drop(brake);
        vitess.restart_vtctld();
        store.application.assert_refused();
        paste(vitess, &db.refused(1644, &statement));
        let advice =
            db.value("select detail from vrproxy.problems where kind = 'writes refused' limit 1");
        assert!(advice.contains(&verb(forward).to_uppercase()[..14]), "{advice}");
        db.refused(1644, &store.statement(verb(!forward))).mentions("has died half made");
        // No check is in its way.
        let way_out = db.run(&statement.replace(" despite vdiff", ""));
        assert_eq!(way_out.is_ok(), !is_reshard, "{way_out:?}");
        return !is_reshard;
    }
    let (connection, sent) = send(&proxy, statement.clone());
    let sent = brake.await_switch(vitess, sent);
    match fault {
        Kill => {
            proxy.client_as("admin").execute(&format!("kill {connection}"));
            store.application.assert_refused();
            drop(brake);
        }
        VtctldInCatchUp | VtctldAtCommit => {
            vitess.kill_vtctld();
            drop(brake);
            vitess.restart_vtctld();
            let failure = sent.join().unwrap().unwrap_err();
            assert_eq!(failure.code, 1180, "{failure:?}");
            store.application.assert_refused();
            let id = db.value("select id from vrproxy.changes where status = 'pending'");
            db.refused(1644, &format!("abandon change {id}")).mentions("cannot be abandoned");
            paste(vitess, &db.refused(1180, &statement));
        }
        PrimaryInCatchUp => {
            let uid = store.side(forward).0[0];
            vitess.tablet(uid).stop(Signal::KILL);
            vitess.tablet(uid).mysql.kill();
            drop(brake);
            // The sequences are on tablet 100.
            if forward || is_reshard {
                store.assert_stored(vitess, !forward);
            }
            vitess.tablet(uid).mysql.restart();
            vitess.restart_tablet(uid);
            // Vitess's rollback waits for that tablet, once it has given the writes back.
            sent.join().unwrap().unwrap_err().mentions("rolled back");
        }
        _ => {
            proxy.kill();
            if fault == ProxyInCatchUp {
                await_rollback(vitess);
            }
            drop(brake);
        }
    }
    let end = await_end(db);
    let has_arrived = !matches!(fault, ProxyInCatchUp | PrimaryInCatchUp)
        && (fault, is_reshard) != (VtctldInCatchUp, true);
    assert_eq!(end.starts_with("done"), has_arrived, "{end}");
    has_arrived
}

/// Waits until Vitess has given up its last wait for catch-up.
fn await_rollback(vitess: &Vitess) {
    eventually("Vitess rolls back", || {
        vitess.vtctld_log().rsplit(CATCH_UP).next().unwrap().contains("cancelMigration")
    });
}

/// Traffic is on the new shards. They get another workflow, which each switch stops and migrates.
pub fn strike_reshard(vitess: &mut Vitess, store: &Store, proxies: &Proxies) {
    vitess.add_shards(&[(500, "commerce/0")]);
    vitess.create_tables("commerce", &["product"]);
    for uid in [100, 300, 400] {
        vitess
            .tablet(uid)
            .admin()
            .execute("create table vt_customer.product (id bigint unsigned primary key)");
    }
    let mut vschema: serde_json::Value =
        serde_json::from_str(&vitess.run("GetVSchema customer")).unwrap();
    vschema["tables"]["product"] = vschema["tables"]["split_order"].clone();
    vitess.run(&format!("ApplyVSchema --vschema «{vschema}» customer"));
    let source = harness::Table { name: "vt_commerce.product", tablets: &[500] };
    let catalog = Flow { source, ..CATALOG };
    catalog.materialize(vitess);
    let _traffic = Traffic::start(vitess, &[source]);
    catalog.assert_flows(vitess);

    let all = [&OF_PROXY[..], &OF_VITESS].concat();
    strike_each(
        if is_thorough() { &all } else { &[ProxyInCatchUp, VtctldInCatchUp] },
        vitess,
        store,
        proxies,
    );
    catalog.on(store.side(store.traffic(vitess) == "all").0).assert_flows(vitess);
}

#[test]
fn writes_return_when_the_proxy_is_killed_at_any_step_or_its_client_is() {
    let mut shared = Shared::take();
    let (vitess, gate) = shared.parts();
    let (store, proxies) = (Store::moving("killed", vitess, gate), Proxies::new(vitess));
    strike_each(&OF_PROXY, vitess, &store, &proxies);
}

#[test]
fn writes_return_when_vtctld_or_a_primary_is_killed() {
    let mut shared = Shared::take();
    let (vitess, gate) = shared.parts();
    let (store, proxies) = (Store::moving("lost", vitess, gate), Proxies::new(vitess));
    strike_each(&OF_VITESS, vitess, &store, &proxies);
}

#[test]
fn a_reversal_that_fails_and_loses_the_forward_workflow_can_be_repeated() {
    let mut shared = Shared::take();
    let (vitess, gate) = shared.parts();
    let (store, proxies) = (Store::moving("orphan", vitess, gate), Proxies::new(vitess));
    let proxy = proxies.start();
    let mut db = proxy.client_as("admin");
    db.execute(&store.statement("tags 'g'"));
    db.execute(&store.statement(SWITCH));

    let mut brake = Brake::at_catch_up(vitess, &store, false);
    let sent = brake.await_switch(vitess, send(&proxy, store.statement(REVERSE)).1);
    // Vitess gives up on a stream that says so.
    let stop = "update _vt.vreplication set state = 'Stopped' where workflow = 'orphan_reverse'";
    vitess.tablet(100).admin().execute(stop);
    await_rollback(vitess);
    drop(brake);
    sent.join()
        .unwrap()
        .unwrap_err()
        .mentions("rolled back")
        .mentions("deleted the forward workflow");
    assert_eq!(store.streams(vitess, false, "id"), [""; 0]);
    store.assert_sound(vitess, "all");
    let advice = db.value("select detail from vrproxy.problems where workflow = 'orphan_reverse' and kind = 'incomplete'");
    assert!(advice.contains("REVERSE TRAFFIC"), "{advice}");
    db.refused(1644, &store.statement("complete")).mentions("only a frozen workflow");

    assert_eq!(outcome(&mut db, &store.statement(REVERSE)).0, "reversed");
    store.assert_sound(vitess, "none");
    assert_eq!(store.streams(vitess, false, "state, tags"), ["Running|g"; 2]);
}

#[test]
fn a_completion_that_dies_is_finished_and_drops_nothing() {
    let mut shared = Shared::take();
    let (vitess, gate) = shared.parts();
    let (store, proxies) = (Store::moving("halved", vitess, gate), Proxies::new(vitess));
    let idle = proxies.start_idle();
    let (mut db, complete) = (idle.client_as("admin"), store.statement("complete"));
    db.execute(&store.statement(SWITCH));
    store.assert_sound(vitess, "all");

    // Before its call it can be given up, and whoever wants to go back does not finish it.
    let (dying, _relay) = proxies.start_hanging("complete");
    let (_, sent) = send(&dying, complete.clone());
    let id = await_step(&mut db, "complete");
    dying.kill();
    sent.join().unwrap().unwrap_err();
    db.refused(1205, &store.statement(REVERSE)).mentions("a COMPLETE, is still pending");
    idle.client().refused(1142, &format!("abandon change {id}"));
    assert_eq!(db.execute(&format!("abandon change {id}")).affected, 2);
    store.assert_sound(vitess, "all");

    // One table is renamed, and the other is in use.
    let (name, mut source) = (store.name, vitess.tablet(100).admin());
    drop(store);
    let mut reader = vitess.tablet(100).admin();
    reader.execute(&format!("begin; select * from vt_commerce.{name}_order limit 1"));
    let dying = proxies.start_idle();
    let (_, sent) = send(&dying, complete.clone());
    let tables = format!("show tables from vt_commerce like '%{name}%'");
    let waiting = "select count(*) from information_schema.processlist where info like 'rename table%_order%'";
    eventually("the second rename waits", || source.value(waiting) == "1");
    dying.kill();
    sent.join().unwrap().unwrap_err();
    eventually("Vitess has given up", || db.rows("select * from vrproxy.locks").is_empty());
    drop(reader);
    assert_eq!(vitess.tablet(300).streams(name, "message"), ["FROZEN"]);

    let _recovering = proxies.start();
    assert!(await_end(&mut db).starts_with("done"));
    assert_eq!(source.column(&tables), ["_halved_line_old", "_halved_order_old", "halved_seq"]);
    assert_eq!(vitess.tablet(300).streams(name, "id"), [""; 0]);
    assert!(!vitess.run("GetRoutingRules").contains(name));
}

#[test]
fn a_pending_vdiff_is_finished_by_recovery_and_ended_by_a_stop() {
    let mut shared = Shared::take();
    let (vitess, gate) = shared.parts();
    let (store, proxies) = (Store::moving("held", vitess, gate), Proxies::new(vitess));
    let idle = proxies.start_idle();
    let mut db = idle.client_as("admin");
    let runs = || {
        vitess.tablet(300).admin().value("select count(*) from _vt.vdiff where workflow = 'held'")
    };
    let leave_pending = |db: &mut Client, verb: &str, step: &str| {
        let (dying, _relay) = proxies.start_hanging(step);
        let (_, sent) = send(&dying, store.statement(verb));
        let id = await_step(db, step);
        dying.kill();
        sent.join().unwrap().unwrap_err();
        id
    };

    vitess.run("UpdateThrottlerConfig --enable --threshold 3600 customer");
    let ids = [
        leave_pending(&mut db, "throttle", "set rule"),
        leave_pending(&mut db, "vdiff", "begin vdiff"),
    ];
    assert_eq!(db.execute(&store.statement("stop")).affected, 2);
    for id in ids {
        db.refused(1180, &format!("retry change {id}")).mentions("has been stopped by change");
    }
    assert!(await_end(&mut db).starts_with("abandoned"));
    assert!(!vitess.run("GetKeyspace customer").contains("held"));
    assert_eq!(
        (runs(), store.streams(vitess, false, "state")),
        ("0".into(), vec!["Stopped".into(); 2])
    );
    vitess.run("UpdateThrottlerConfig --disable customer");

    // A call that hangs neither keeps a stop out, nor undoes it when it arrives.
    db.execute(&store.statement("start"));
    let (slow, relay) = proxies.start_hanging("begin vdiff");
    let (_, sent) = send(&slow, store.statement("vdiff"));
    await_step(&mut db, "begin vdiff");
    assert_eq!(db.execute(&store.statement("stop")).affected, 2);
    relay.intercept(|_, _, _| Verdict::Pass);
    relay.resume();
    sent.join().unwrap().unwrap_err().mentions("no answer in 4s");
    assert_eq!(
        (runs(), store.streams(vitess, false, "state")),
        ("0".into(), vec!["Stopped".into(); 2])
    );
    drop(slow);

    db.execute(&store.statement("start"));
    leave_pending(&mut db, "vdiff", "begin vdiff");
    let _recovering = proxies.start();
    assert!(await_end(&mut db).starts_with("done"));
    db.execute(&store.statement("wait until vdiff = 'clean' timeout '100s'"));
    assert_eq!(runs(), "1");
}

/// Vitess passes through these states too quickly to be killed in them.
#[test]
fn states_that_are_made_by_hand_are_mended() {
    let mut shared = Shared::take();
    let (vitess, gate) = shared.parts();
    let (store, proxies) = (Store::moving("mended", vitess, gate), Proxies::new(vitess));
    let idle = proxies.start_idle();
    let (mut db, switch) = (idle.client_as("admin"), store.statement("switch traffic"));
    let die_before = |db: &mut Client, verb: &str, step: &str| {
        let (dying, _relay) = proxies.start_hanging(step);
        let (_, sent) = send(&dying, store.statement(verb));
        let id = await_step(db, step);
        dying.kill();
        sent.join().unwrap().unwrap_err();
        id
    };

    let id = die_before(&mut db, "switch traffic reads despite vdiff", "switch reads");
    db.refused(1180, &format!("retry change {id}")).mentions("reads are not switched");
    idle.wait_for_log("step=\"publish routing\"");

    // The source is closed, and Vitess cannot repeat the switch without a target's tablet.
    vitess.run("SetShardTabletControl --denied-tables mended_line,mended_order commerce/0 primary");
    vitess.run("RefreshStateByShard commerce/0");
    store.application.assert_refused();
    vitess.tablet(400).stop(Signal::KILL);
    db.refused(1180, &switch).mentions("rolled back");
    idle.wait_for_log("step=reopen");
    store.assert_stored(vitess, false);
    vitess.restart_tablet(400);
    store.assert_sound(vitess, "none");

    db.execute(&store.statement("wait until blockers not like '%error%' timeout '100s'"));
    db.execute(&store.statement(SWITCH));
    for tablets in [&[400][..], &[300, 400]] {
        let thaw =
            "update _vt.vreplication set message = 'stopped for cutover' where workflow = 'mended'";
        tablets.iter().for_each(|uid| _ = vitess.tablet(*uid).admin().execute(thaw));
        db.refused(1644, &store.statement(REVERSE)).mentions("has died half made");
        assert_eq!(outcome(&mut db, &switch).0, "switched");
        assert_eq!(store.streams(vitess, false, "message"), ["FROZEN"; 2]);
    }
    store.assert_sound(vitess, "all");

    die_before(&mut db, "complete", "complete");
    vitess.run(&store.command("complete --rename-tables --keep-routing-rules"));
    let others = vitess
        .run("GetRoutingRules")
        .lines()
        .filter(|it| it.contains("from_table") && !it.contains("mended"))
        .count();
    assert_eq!(outcome(&mut db, &store.statement("complete")).0, "completed");
    let rules = vitess.run("GetRoutingRules");
    assert_eq!((rules.contains("mended"), rules.matches("from_table").count()), (false, others));
}
