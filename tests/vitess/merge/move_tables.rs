//! MOVE TABLES: its split, what it refuses, and a group that is half made.

use super::rig::{Group, Shared, Site, command};
use crate::cutover::rig::{await_step, send};
use crate::harness::Ledger;

const WAY: &str = "from commerce to customer";

/// Creates tables in `commerce`, each as its name and what follows its key, and lists them in the target's vschema.
fn create(site: &Site, tables: &[(&str, &str)]) {
    let ddl = tables
        .iter()
        .map(|(name, rest)| format!("create table {name} (id bigint primary key{rest});"));
    site.vitess.run(&format!("ApplySchema --sql «{}» commerce", ddl.collect::<String>()));
    let mut vschema: serde_json::Value =
        serde_json::from_str(&site.vitess.run("GetVSchema customer")).unwrap();
    for (name, _) in tables.iter().filter(|(name, _)| *name != "unlisted") {
        vschema["tables"][name] =
            serde_json::json!({"column_vindexes": [{"column": "id", "name": "bits"}]});
    }
    site.vitess.run(&format!("ApplyVSchema --vschema «{vschema}» customer"));
}

#[test]
fn tables_are_split_by_size_and_key_and_made_as_vtctldclient_would() {
    let site = &mut *Shared::take();
    let key = ", foreign key (id) references parent (id)";
    create(
        site,
        &[("large", ", pad text"), ("parent", ""), ("child", key), ("small", ""), ("model", "")],
    );
    site.tablets_of("commerce", "0")[0].admin().execute(
        "use vt_commerce; insert into large with recursive n (i) as (select 1 union all select i + 1 from n where i < 500)
         select i, repeat('x', 2000) from n; analyze table large",
    );
    let statement = format!("move tables small, child, large, parent {WAY} as split parallel 2");
    let explained = site.db.rows(&format!("explain {statement}"));
    let creations = explained.iter().filter(|row| row[3] == "create workflow").map(|row| &row[5]);
    assert_eq!(Vec::from_iter(creations), ["split_1: large", "split_2: child, parent, small"]);
    assert_eq!(
        site.on_targets("select id from _vt.vreplication where workflow like 'split%'"),
        [""; 0]
    );

    let made = ["customer|split_1|created|large", "customer|split_2|created|child, parent, small"];
    assert_eq!(site.db.lines(&statement), made);
    site.db.execute("workflows tagged 'split' wait until phase = 'replicating' timeout '2m'");
    assert_eq!(site.on_targets("select count(*) from vt_customer.large"), ["250"; 2]);
    site.vitess.run(&command("model", "create --source-keyspace commerce --tables model"));
    // Vitess's own start of a new workflow drops the order that its client asks for.
    let settings = |workflow: &str| {
        site.on_targets(&format!(
            "select cell, replace(tablet_types, 'in_order:', ''), options, defer_secondary_keys, workflow_type, workflow_sub_type,
             replace(replace(source, '{}', ''), ' ', '') from _vt.vreplication where workflow = '{workflow}'",
            workflow.replace("split_1", "large")
        ))
    };
    assert_eq!(settings("split_1"), settings("model"));

    let ids = site.on_targets("select id, workflow, tags from _vt.vreplication");
    assert_eq!(site.db.lines(&statement), made);
    assert_eq!(site.on_targets("select id, workflow, tags from _vt.vreplication"), ids);
    for workflow in ["split_1", "split_2", "model"] {
        site.vitess.run(&command(workflow, "cancel"));
    }

    let joined = format!("move tables child, parent {WAY} as joined parallel 2");
    assert_eq!(site.db.lines(&joined), ["customer|joined|created|child, parent"]);
    assert!(site.db.warnings()[0].message.contains("foreign keys"));
    site.vitess.run(&command("joined", "cancel"));
}

#[test]
fn what_would_fail_halfway_or_lose_rows_is_refused_first() {
    let site = &mut *Shared::take();
    let [plain, cascading] = ["", " on delete cascade"]
        .map(|it| format!(", foreign key (id) references owner (id){it}"));
    let tables = ["free", "filled", "unlisted", "busy", "owner"].map(|name| (name, ""));
    create(site, &[&tables[..], &[("owned", &*plain), ("doomed", &*cascading)]].concat());
    site.vitess.primaries("customer")[1]
        .admin()
        .execute("create table vt_customer.filled (id bigint primary key); insert into vt_customer.filled values (1)");
    site.db.execute(&format!("move tables busy {WAY} as taken"));
    site.db.execute("workflow customer.taken tags 'taken,label'");
    let state = |site: &Site| {
        let topology =
            ["GetRoutingRules", "GetVSchema customer", "FindAllShardsInKeyspace customer"];
        let rows = ["select id from _vt.vreplication", "show tables from vt_customer"];
        (topology.map(|it| site.vitess.run(it)), rows.map(|it| site.on_targets(it)))
    };
    let before = state(site);
    for (code, statement, words) in [
        (1644, format!("free, missing {WAY} as new"), "has none of these to move: missing"),
        (1644, format!("free, `a'b` {WAY} as new"), "a'b"),
        (1644, format!("free, unlisted {WAY} as new"), "lacks: unlisted"),
        (1644, format!("free, filled {WAY} as new"), "rows already in: filled"),
        (1644, format!("free, busy {WAY} as new"), "busy by customer.taken"),
        (1644, format!("owner, doomed {WAY} as new"), "cascades into: doomed"),
        (1644, format!("owned {WAY} as new"), "stays behind: owner"),
        (1644, format!("free {WAY} as taken"), "in use: customer.taken"),
        (1644, format!("free, owner {WAY} as taken parallel 2"), "in use: customer.taken"),
        (1644, format!("free {WAY} as label"), "as a tag: customer.taken"),
        (1049, "free from nowhere to customer as new".into(), "nowhere"),
        (1366, format!("free, free {WAY} as new"), "twice"),
        (1366, format!("free, owner {WAY} as new parallel 0"), "PARALLEL"),
        (1366, format!("free, owner {WAY} as new parallel 3"), "PARALLEL"),
    ] {
        site.db.refused(code, &format!("move tables {statement}")).mentions(words);
    }
    let fine = format!("move tables free {WAY} as new");
    site.witness.client().refused(1142, &fine);
    site.witness.client_as("halfway").refused(1044, &fine);
    assert_eq!(state(site), before);
    site.vitess.run(&command("taken", "cancel"));
}

#[test]
fn a_group_that_is_half_made_is_completed_by_a_repeat_or_by_recovery() {
    let site = &mut *Shared::take();
    for (name, is_stopped) in [("again", false), ("later", true)] {
        let ledger = Ledger::open(name, 3, &site.vitess, &site.gate);
        let statement =
            format!("move tables {} {WAY} as {name} parallel 3", ledger.tables().join(", "));
        let (proxy, relay) =
            site.proxies.start_relayed(|it| it.set("limits.recovery_interval", "0s"));
        site.proxies.hang_at("tag streams", &relay);
        let (_, sent) = send(&proxy, statement.clone());
        await_step(&mut site.db, "tag streams");
        proxy.kill();
        sent.join().unwrap().unwrap_err();

        if is_stopped {
            site.db.execute(&format!("workflow customer.{name}_1 stop"));
        } else {
            // As if vtctld had been cut short before it came to the last shard.
            let last = site.vitess.primaries("customer")[1].uid;
            site.vitess
                .exec(last, &format!("delete from _vt.vreplication where workflow = '{name}_1'"));
            site.db
                .refused(1205, &statement.replace("parallel 3", "parallel 2"))
                .mentions("still pending");
            assert_eq!(site.db.rows(&statement).len(), 3);
        }
        assert!(site.recover().starts_with("done"));
        let tables = site
            .db
            .rows(&format!("explain {statement}"))
            .into_iter()
            .filter(|row| row[3] == "create workflow");
        let members =
            tables.map(|row| row[5].split_once(": ").map(|(a, b)| (a.into(), b.into())).unwrap());
        let group = Group { name: name.into(), ledger, members: members.collect() };
        assert_eq!(group.rows(site, "tags"), [name; 6]);
        if is_stopped {
            group.assert_apart(site, ["Stopped"; 3]);
            site.db.execute(&group.statement("start"));
        }
        site.db.execute(&group.statement("wait until phase = 'replicating' timeout '2m'"));
        site.db.execute(&group.merge());
        group.assert_equal(site);
        group.discard(site);
    }
}

#[test]
fn a_creation_that_vitess_fails_stays_pending_and_can_be_given_up_and_repeated() {
    let site = &mut *Shared::take();
    create(site, &[("first", ""), ("second", "")]);
    let statement = format!("move tables first, second {WAY} as failed parallel 2");
    // Vitess cannot create a table that has a view's name.
    site.on_targets("create view vt_customer.second as select 1");
    site.db.refused(1180, &statement).mentions("is pending").mentions("'failed_2' is not created");
    let streams =
        "select workflow, state, tags from _vt.vreplication where workflow like 'failed%'";
    assert_eq!(site.on_targets(streams), ["failed_1|Stopped|failed"; 2]);
    let id = await_step(&mut site.db, "create workflow");
    site.db.execute(&format!("abandon change {id}"));

    site.on_targets("drop view vt_customer.second");
    let made = ["customer|failed_1|created|first", "customer|failed_2|created|second"];
    assert_eq!(site.db.lines(&statement), made);
    site.db.execute("workflows tagged 'failed' wait until phase = 'replicating' timeout '2m'");
    for workflow in ["failed_1", "failed_2"] {
        site.vitess.run(&command(workflow, "cancel"));
    }
}
