//! Cutovers that go well, and those that are refused.

use super::rig::*;
use crate::harness::Store;
use crate::support::*;

fn there_back_and_there(vitess: &crate::harness::Vitess, store: &Store, db: &mut Client) {
    let mut run = |verb: &str| outcome(db, &store.statement(verb));
    assert_eq!(run(REVERSE).0, "unchanged");
    assert_eq!(run("switch traffic reads").0, "switched");
    store.assert_sound(vitess, "reads");
    assert_eq!(run("reverse traffic reads").0, "reversed");
    store.assert_sound(vitess, "none");

    let (word, detail) = run("switch traffic");
    assert!(
        word == "switched" && detail.starts_with("writes were refused for at most"),
        "{detail}"
    );
    store.assert_sound(vitess, "all");
    assert_eq!(store.streams(vitess, false, "message, tags"), ["FROZEN|g"; 2]);
    assert_eq!(store.streams(vitess, true, "state, tags"), ["Running|g"; 2]);
    assert_eq!(run("switch traffic").0, "unchanged");

    assert_eq!(run("reverse traffic reads").0, "reversed");
    store.assert_sound(vitess, "writes");
    assert_eq!(run("switch traffic").0, "switched");
    assert_eq!(run(REVERSE).0, "reversed");
    store.assert_sound(vitess, "none");
    assert_eq!(store.streams(vitess, false, "state, tags"), ["Running|g"; 2]);

    // The source has given ids again meanwhile, so a sequence is behind once more.
    db.refused(1644, &store.statement("switch traffic")).mentions("vdiff: ");
    assert_eq!(outcome(db, &store.statement(SWITCH)).0, "switched");
    assert!(db.warnings().iter().any(|it| it.message.contains("despite vdiff")));
    store.assert_sound(vitess, "all");
}

fn verify(store: &Store, db: &mut Client) {
    db.execute(&store.statement("tags 'g'"));
    db.refused(1644, &store.statement("switch traffic")).mentions("vdiff: no VDiff has run");
    db.refused(1644, &store.statement("complete")).mentions("not all of it is switched");
    db.execute(&store.statement("vdiff"));
    db.execute(&store.statement("wait until vdiff = 'clean' timeout '100s'"));
}

#[test]
fn a_move_goes_there_back_and_there_and_is_completed() {
    let mut shared = Shared::take();
    let (vitess, gate) = shared.parts();
    let (store, proxies) = (Store::moving("whole", vitess, gate), Proxies::new(vitess));
    let proxy = proxies.start();
    let mut db = proxy.client_as("admin");
    verify(&store, &mut db);
    // A plain switch would give ids twice.
    assert!(
        db.value("select blockers from vrproxy.progress where workflow = 'whole'")
            .contains("sequence: ")
    );

    let plan = db.lines(&format!("explain {}", store.statement("switch traffic")));
    let has = |words: &str| plan.iter().any(|line| line.contains(words));
    assert!(
        has("check|sequence|passed") && has("check|vdiff|passed") && !has("failed"),
        "{plan:?}"
    );
    assert!(has("step|switch writes|planned|refuses writes on commerce/0"), "{plan:?}");
    assert_eq!(store.traffic(vitess), "none");
    there_back_and_there(vitess, &store, &mut db);

    let (complete, mut source) = (store.statement("complete"), vitess.tablet(100).admin());
    source.execute("use vt_commerce; create table _whole_line_old (id int); create table tally (id bigint primary key)");
    db.refused(1644, &complete).mentions("_whole_line_old on commerce/0");
    source.execute("drop table _whole_line_old");
    let reader = "Materialize --target-keyspace commerce --workflow tally";
    vitess.run(&format!(
        r#"{reader} create --source-keyspace commerce --table-settings
           «[{{"target_table":"tally","source_expression":"select id from whole_order"}}]»"#
    ));
    db.refused(1644, &complete).mentions("still read the source: commerce.tally");
    db.refused(1235, "workflow commerce.tally switch traffic").mentions("Materialize");
    db.execute("workflow commerce.tally tags 'tallies'");
    assert_eq!(outcome(&mut db, "workflows tagged 'tallies' switch traffic").0, "unchanged");
    db.refused(1235, "workflow commerce.whole_reverse complete").mentions("forward name");
    vitess.run("Workflow --keyspace commerce delete --workflow tally --keep-data");
    db.execute("workflow commerce.whole_reverse stop");
    db.refused(1644, &complete).mentions("way back: ");
    db.refused(1644, &store.statement(REVERSE)).mentions("stopped");
    db.execute("workflow commerce.whole_reverse start");

    // The library may cut over too.
    db.execute(
        "update vreplication set tags = 'over' where workflow in ('whole', 'whole_reverse')",
    );
    let config = vrproxy::Config::load(proxy.home().join("vrproxy.toml")).unwrap();
    let fleet = block_on(vrproxy::Fleet::open(config)).unwrap();
    let rows = block_on(fleet.execute("workflows tagged 'over' complete")).unwrap().rows;
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row[2].as_deref())), [Some("completed")]);
    block_on(fleet.close());
    assert_eq!(
        source.column("show tables like '%whole%'"),
        ["_whole_line_old", "_whole_order_old", "whole_seq"]
    );
    assert!(!vitess.run("GetRoutingRules").contains("whole"));
    assert_eq!([false, true].map(|reverse| store.streams(vitess, reverse, "id").len()), [0, 0]);
    db.refused(1032, &complete);
    assert_eq!(
        db.lines("select user, status, step from vrproxy.changes order by id desc limit 1"),
        ["library|done|complete"]
    );
}

#[test]
fn a_reshard_goes_there_back_and_there_and_is_completed() {
    let (mut vitess, _gate, store) = Store::resharding("split");
    let proxies = Proxies::new(&vitess);
    let proxy = proxies.start();
    let mut db = proxy.client_as("admin");
    verify(&store, &mut db);
    there_back_and_there(&vitess, &store, &mut db);
    drop(proxy);

    super::faults::strike_reshard(&mut vitess, &store, &proxies);

    let proxy = proxies.start();
    let mut db = proxy.client_as("admin");
    // A reversal that was rolled back has deleted the forward workflow.
    [false, true]
        .into_iter()
        .for_each(|forward| super::faults::go(forward, &vitess, &store, &mut db));
    let plan = db.lines(&format!("explain {}", store.statement("complete")));
    assert!(plan.last().unwrap().ends_with("are deleted, and their data is left"), "{plan:?}");
    if super::faults::is_thorough() {
        // A completion that has died after its first step, which Vitess cannot repeat.
        vitess.run("DeleteShards --recursive customer/0");
    }
    assert_eq!(outcome(&mut db, &store.statement("complete")).0, "completed");
    store.assert_stored(&vitess, true);
    assert!(vitess.attempt("GetShard customer/0").is_err());
    assert_ne!(
        vitess.tablet(100).admin().value("select count(*) from vt_customer.split_order"),
        "0"
    );
    assert_eq!(store.streams(&vitess, false, "id"), [""; 0]);
}

#[test]
fn a_group_with_one_member_that_is_not_ready_switches_none_and_bad_input_changes_nothing() {
    let mut shared = Shared::take();
    let (vitess, gate) = shared.parts();
    let stores = ["ripe", "unripe"].map(|name| Store::moving(name, vitess, gate));
    let proxies = Proxies::new(vitess);
    let proxy = proxies.start();
    let mut db = proxy.client_as("admin");
    db.execute("update vreplication set tags = 'pair' where workflow in ('ripe', 'unripe')");
    let (group, one) = ("workflows tagged 'pair' switch traffic", stores[0].statement(SWITCH));

    db.refused(1644, &format!("{group} despite vdiff")).mentions("ONE BY ONE");
    db.execute("workflow customer.unripe stop");
    let all = format!("{group} one by one despite vdiff");
    db.refused(1644, &all)
        .mentions("customer.unripe")
        .mentions("stopped")
        .mentions("Nothing changed");
    let plan = db.lines(&format!("explain {all}"));
    assert!(
        plan.iter().any(|line| line.starts_with("customer|unripe|check|state|failed")),
        "{plan:?}"
    );
    assert_eq!(db.warnings().last().unwrap().code, 1644);
    db.execute("workflow customer.unripe start");

    db.refused(1366, &format!("{one}, lagging")).mentions("'lagging' is not one");
    proxy.client().refused(1142, &one).mentions("admin role");
    proxy.client_as("halfway").refused(1044, &one).mentions("both keyspaces");
    db.execute("begin");
    db.refused(1179, &one);
    db.execute("rollback");
    vitess
        .listing(&[100, 300, 400])
        .user("admin", "admin", &[])
        .start()
        .client_as("admin")
        .refused(1235, &one);

    // Vitess would raise a sequence that two tables share for only one of them.
    let vschema = vitess.run("GetVSchema customer");
    let mut sharing: serde_json::Value = serde_json::from_str(&vschema).unwrap();
    sharing["tables"]["ripe_line"]["auto_increment"] =
        serde_json::json!({"column": "order_id", "sequence": "commerce.ripe_seq"});
    vitess.run(&format!("ApplyVSchema --vschema «{sharing}» customer"));
    db.refused(1644, &one).mentions("sequence commerce.ripe_seq is behind");
    vitess.run(&format!("ApplyVSchema --vschema «{vschema}» customer"));

    // A rehearsal on a target that was since rebuilt leaves such a row.
    let refusal = {
        let mut source = vitess.tablet(100).admin();
        let ids = stores[0].streams(vitess, false, "id");
        let names = format!("customer-80:{}80-:{}", ids[0], ids[1]);
        let hash = names.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |it, byte| {
            it.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte)
        });
        let id = hash & (u64::MAX >> 1);
        source.execute(&format!("set sql_log_bin = 0; insert into _vt.resharding_journal values ({id}, 'vt_commerce', 'id:{id}')"));
        let refusal = db.refused(1644, &one);
        source.execute(&format!("delete from _vt.resharding_journal where id = {id}"));
        refusal
    };
    refusal.mentions("resharding_journal on commerce/0");
    stores.iter().for_each(|store| store.assert_sound(vitess, "none"));
    assert_eq!(db.value("select count(*) from vrproxy.changes where detail is not null"), "0");

    let words = |rows: Vec<Vec<String>>| Vec::from_iter(rows.iter().map(|row| row[1..3].join(" ")));
    assert_eq!(words(db.rows(&all)), ["ripe switched", "unripe switched"]);
    stores.iter().for_each(|store| store.assert_sound(vitess, "all"));
    assert_eq!(
        words(db.rows("workflows tagged 'pair' reverse traffic")),
        ["ripe reversed", "unripe reversed"]
    );
    stores.iter().for_each(|store| store.assert_sound(vitess, "none"));
    let theirs = "select count(*) from vrproxy.changes where detail is not null";
    assert_eq!([db.value(theirs), proxy.client_as("halfway").value(theirs)], ["2", "0"]);

    // The proxy dies before the second member's turn, and recovery does not begin it.
    let (dying, _relay) = proxies.start_hanging("switch reads");
    let (_, sent) = send(&dying, all);
    await_step(&mut db, "switch reads");
    dying.kill();
    sent.join().unwrap().unwrap_err();
    assert!(
        await_end(&mut db)
            .ends_with("customer.unripe: its client is gone, and recovery begins no switch")
    );
    stores[0].assert_sound(vitess, "all");
    stores[1].assert_sound(vitess, "none");
}

#[test]
fn two_proxies_and_vtctldclient_switch_at_the_same_moment() {
    let mut shared = Shared::take();
    let (vitess, gate) = shared.parts();
    let (store, proxies) = (Store::moving("raced", vitess, gate), Proxies::new(vitess));
    let both = [proxies.start(), proxies.start()];
    let mut db = both[0].client_as("admin");

    let sent = both.each_ref().map(|proxy| send(proxy, store.statement(SWITCH)).1);
    let mut words = sent.map(|it| it.join().unwrap().unwrap().rows()[0][2].clone());
    words.sort();
    assert_eq!(words, ["switched", "unchanged"]);
    store.assert_sound(vitess, "all");
    db.execute(&store.statement(REVERSE));

    // vtctldclient has the lock first.
    let command = store.command("switchtraffic --initialize-target-sequences");
    let vitess = &*vitess;
    std::thread::scope(|scope| {
        let brake = Brake::at_catch_up(vitess, &store, true);
        let theirs = scope.spawn(|| vitess.run(&command));
        eventually("it has the lock", || !db.rows("select * from vrproxy.locks").is_empty());
        db.refused(1644, &store.statement(SWITCH)).mentions("WorkflowSwitchTraffic");
        drop(brake);
        theirs.join().unwrap();
    });
    store.assert_sound(vitess, "all");
    db.execute(&store.statement(REVERSE));

    // It gets in between the proxy's last check and its call.
    let (slow, relay) = proxies.start_hanging("switch writes");
    let (_, sent) = send(&slow, store.statement(SWITCH));
    let id = await_step(&mut db, "switch writes");
    db.refused(1644, &store.statement("stop")).mentions(&format!("Change {id} is at work"));
    let protected = "select distinct protected from vreplication where workflow = 'raced'";
    eventually("the claim shows", || db.value(protected) == "cutover");
    db.execute(&store.statement("tags 'still'"));
    vitess.retry(&command);
    relay.intercept(|_, _, _| Verdict::Pass);
    relay.resume();
    assert_eq!(sent.join().unwrap().unwrap().rows()[0][2], "switched");
    store.assert_sound(vitess, "all");
    assert_eq!(store.streams(vitess, true, "state, tags"), ["Running|still"; 2]);
}
