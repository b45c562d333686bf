//! The `overrides` column, on shards with no tablet. `tests/vitess` has what tablets make of it.

use std::collections::BTreeMap;

use serde_json::json;

use crate::stage::*;
use crate::support::*;

const SET: &str = "update vreplication set overrides = override_set(overrides, 'relay_log_max_items', 80) \
                   where workflow = 'sales'";

#[test]
fn only_the_config_of_options_changes_and_undo_brings_it_back() {
    let mut s = Stage::new();
    let tenant = r#""shards": ["-80"], "tenant_id": "7 \"é\"""#;
    s.directly(
        100,
        &format!(
            "update vreplication set options = '{{{}}}' where id = 5",
            tenant.replace('\\', r"\\")
        ),
    );
    // What a row has that is older than the column.
    s.directly(100, "update vreplication set options = 'null' where id = 6");
    assert_eq!(
        s.db.column("select overrides from vreplication where workflow = 'sales'"),
        ["{}"; 2]
    );

    let new = r#"{"relay-log-max-items": "80"}"#;
    assert_eq!(s.db.rows(&format!("explain {SET}"))[0][3..], ["overrides", "{}", new, "change"]);
    s.unchanged();
    assert_eq!(s.db.execute(SET).affected, 2);
    s.changed(&[
        &format!(r#"commerce/0/5 options={{"config": {new}, {tenant}}}"#),
        &format!(r#"commerce/0/6 options={{"config": {new}}}"#),
    ]);
    assert_eq!(s.db.execute(SET).affected, 0);
    assert_eq!(s.db.column("select distinct new_value from vrproxy.change_streams"), [new]);

    s.db.execute("undo change 1");
    s.changed(&[&format!("commerce/0/5 options={{{tenant}}}"), "commerce/0/6 options={}"]);
}

#[test]
fn a_transaction_sees_its_own_overrides_and_conflicts_only_over_them() {
    let mut s = Stage::new();
    let set = "update vreplication set overrides = override_set(overrides, ?, ?) where stream_key = 'commerce/0/5'";
    let read = "select overrides, options from vreplication where stream_key = 'commerce/0/5'";
    s.db.execute("begin");
    s.db.prepared(set, ("vreplication_retry_delay", "1m")).unwrap();
    s.db.prepared(set, ("relay-log-max-size", 9000)).unwrap();
    let own = s.db.lines(read);
    s.directly(100, "update vreplication set options = json_object('tenant_id', '7') where id = 5");
    s.db.execute("commit");
    let config = r#"{"relay-log-max-size": "9000", "vreplication-retry-delay": "1m"}"#;
    assert_eq!(own, [format!(r#"{config}|{{"config": {config}}}"#)]);
    s.changed(&[&format!(r#"commerce/0/5 options={{"config": {config}, "tenant_id": "7"}}"#)]);

    s.db.execute("begin; update vreplication set overrides = override_remove(overrides, 'relay_log_max_size') where workflow = 'sales'");
    assert_eq!(s.db.rows(read)[0][0], r#"{"vreplication-retry-delay": "1m"}"#);
    s.directly(100, "update vreplication set options = '{}' where id = 5");
    s.db.refused(1213, "commit");
    s.unchanged();
}

#[test]
fn one_statement_sets_or_removes_every_key() {
    let mut s = Stage::new();
    let refusal = s.db.refused(1366, &SET.replace("relay_log_max_items", "?"));
    let keys = refusal.message.split_once("The keys are ").unwrap().1.split('.').next().unwrap();
    let value = |key: &str| match key.rsplit('-').next().unwrap() {
        "duration" | "error" | "tolerance" | "delay" => "5s",
        _ if key.contains("dynamic") || key.contains("compressed") => "true",
        _ => "2",
    };
    let settings: BTreeMap<_, _> = keys.split(", ").map(|key| (key, value(key))).collect();
    assert_eq!(settings.len(), 15);
    let mut assign = |call: &dyn Fn(String, &str, &str) -> String| {
        let nested =
            settings.iter().fold("overrides".into(), |it, (key, value)| call(it, key, value));
        let update =
            format!("update vreplication set overrides = {nested} where workflow = 'sales'");
        assert_eq!(s.db.execute(&update).affected, 2);
        let stored = s.cluster.column("sales", "options");
        assert_eq!(stored[0], stored[1]);
        serde_json::from_str::<serde_json::Value>(&stored[0]).unwrap()
    };
    let (all, none) = (json!({ "config": settings }), json!({}));
    assert_eq!(assign(&|it, key, value| format!("override_set({it}, '{key}', '{value}')")), all);
    assert_eq!(assign(&|it, key, _| format!("override_remove({it}, '{key}')")), none);
    assert_eq!(assign(&|it, key, value| format!("json_set({it}, '$.\"{key}\"', '{value}')")), all);
    assert_eq!(assign(&|it, key, _| format!("json_remove({it}, '$.\"{key}\"')")), none);
}

#[test]
fn a_value_that_could_halt_a_stream_changes_nothing() {
    let mut s = Stage::new();
    let set = |value: &str| {
        format!("update vreplication set overrides = {value} where workflow = 'sales'")
    };
    s.refuses([
        (1366, set("json_set(overrides, '$.no_such_key', '1')")),
        (1366, set("override_set(overrides, 'vreplication-retry-delay', '5')")),
        (1366, set("override_set(overrides, 'vreplication-retry-delay', 5)")),
        (1366, set("override_set(overrides, 'vreplication-replica-lag-tolerance', '500ms')")),
        (1366, set("override_set(overrides, 'relay-log-max-items', if(cell is null, 1, 0))")),
        (1366, set("override_set(overrides, 'relay-log-max-items', 1.5)")),
        (1366, set("override_set(overrides, 'relay-log-max-items', null)")),
        (1366, set("override_set(overrides, 'relay-log-max-items', '')")),
        (1366, set("override_set(overrides, 'relay-log-max-items', json_array(1))")),
        (1366, set("json_array()")),
        (1366, set(r#"'{"vreplication-retry-delay": "50ms"}'"#)),
        (1366, set(r#"'{"no_such_key": "1"}'"#)),
        (1366, set("override_set(overrides, 'vstream-packet-size', 16777216)")),
        (1048, set("null")),
        (1143, "update vreplication set options = json_set(options, '$.config.x', '1') where workflow = 'sales'".into()),
        (1644, SET.replace("sales", "cust2cust")),
    ]);
    s.proxy.client_as("tagger").refused(1143, SET).mentions("operator role");
    s.db.refused(1143, "update vreplication set options = '{\"a\": 1}' where workflow = 'sales'")
        .mentions("override_set");
}

#[test]
fn a_write_answers_only_for_the_values_that_it_changes() {
    let mut s = Stage::new();
    let set = |value: &str| {
        format!("update vreplication set overrides = {value} where stream_key = 'commerce/0/5'")
    };
    let store = |config: &str| {
        format!(r#"update vreplication set options = '{{"config": {{{config}}}}}' where id = 5"#)
    };
    let stored = |config: &str| format!(r#"commerce/0/5 options={{"config": {{{config}}}}}"#);
    let theirs = r#""vreplication-retry-delay": "50ms", "key-of-a-later-release-of-vitess": "1""#;
    let with_items = |items| format!(r#""relay-log-max-items": "{items}", {theirs}"#);
    s.directly(100, &store(theirs));

    s.db.execute(&set("override_set(overrides, 'relay-log-max-items', 80)"));
    s.changed(&[&stored(&with_items(80))]);
    s.db.execute(&set(&format!("'{{{}}}'", with_items(90))));
    s.changed(&[&stored(&with_items(90))]);
    s.refuses([
        (1366, set("override_set(overrides, 'vreplication-retry-delay', '60ms')")),
        (1366, set("json_set(overrides, '$.vreplication_retry_delay', '1s')")),
        (1366, set(r#"json_set(overrides, '$."key-of-a-later-release-of-vitess"', '2')"#)),
    ]);
    s.db.execute(&set("override_set(overrides, 'vreplication-retry-delay', '1s')"));
    s.db.execute("undo change 3; undo change 2; undo change 1");
    s.changed(&[&stored(theirs)]);

    // No tablet would start the stream with this one.
    s.directly(100, &store(r#""vreplication-retry-delay": "5""#));
    s.refuses([(1366, set("override_set(overrides, 'relay-log-max-items', 80)"))]);
}

#[test]
fn an_older_grant_or_an_older_vitess_refuses_nothing_else() {
    let cluster = Cluster::builder().vitess(300, 20).vitess(400, 19).start();
    let (sidecar, account) = (cluster.shard(100).sidecar.clone(), cluster.account.clone());
    cluster
        .shard(100)
        .admin()
        .execute(&format!("revoke update (options) on vreplication from {account}"));
    let mut s = Stage::on(cluster);

    let refusal = s.db.refused(1143, SET);
    s.unchanged();
    // As an ORM saves a row: with the overrides that it has.
    s.db.execute("update vreplication set overrides = overrides, tags = 'a' where workflow in ('sales', 'move_reviews')");
    s.changed_each(&[SALES, REVIEWS].concat(), &["tags=a"]);
    let read = "select overrides from vreplication where workflow = 'move_reviews'";
    assert_eq!(s.db.column(read), [r#"{"vreplication-net-read-timeout": "600"}"#, "NULL"]);
    assert_eq!(
        s.db.value("select uniform from vrproxy.workflows where workflow = 'move_reviews'"),
        "1"
    );
    for shard in ["-80", "80-"] {
        let set = format!(
            "update vreplication set overrides = '{{\"relay-log-max-items\": 1}}' where workflow = 'move_reviews' and shard = '{shard}'"
        );
        s.db.refused(1143, &set).mentions("Vitess 21");
    }

    // The refusal has the statements that mend it.
    let (_, grant) = refusal.message.split_once("on each primary: ").unwrap();
    assert!(grant.starts_with(&format!("USE `{sidecar}`; GRANT UPDATE (options)")), "{grant}");
    s.cluster.shard(100).admin().execute(grant.trim_end_matches(" Nothing changed."));
    assert_eq!(s.db.execute(SET).affected, 2);
}
