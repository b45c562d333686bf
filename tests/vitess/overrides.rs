//! `overrides` reach the tablets in the spelling of their release, and never leave a stream dead.

use crate::harness::{CATALOG, Fixture, SALES, Vitess, release};
use crate::support::*;

fn set(key: &str, value: &str) -> String {
    format!(
        "update vreplication set overrides = override_set(overrides, '{key}', '{value}') where {}",
        CATALOG.named()
    )
}

fn retry_delay() -> &'static str {
    if release() < 23 { "vreplication_retry_delay" } else { "vreplication-retry-delay" }
}

/// The retry delay with which each of the workflow's tablets runs it.
fn in_effect(vitess: &Vitess) -> [String; 2] {
    [300, 400].map(|uid| vitess.tablet(uid).settings("catalog")[retry_delay()].clone())
}

#[test]
fn either_spelling_takes_effect_and_can_be_undone() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut db = proxy.client();
    for (key, value) in [("vreplication-retry-delay", "7s"), ("vreplication_retry_delay", "8s")] {
        assert_eq!(db.execute(&set(key, value)).affected, 2);
        assert_eq!(in_effect(&vitess), [value; 2]);
    }
    let stored = format!(r#"{{"config": {{"{}": "8s"}}}}"#, retry_delay());
    assert_eq!(CATALOG.stored(&vitess, "options"), [&*stored; 2]);

    // Vitess's own command would store this, and kill the streams.
    let loads = CATALOG.loads(&vitess);
    db.refused(1366, &set("vreplication-retry-delay", "5")).mentions("with its unit");
    assert_eq!(
        (CATALOG.loads(&vitess), CATALOG.stored(&vitess, "options")),
        (loads, vec![stored; 2])
    );

    // The tablets take every key that the manual lists, with the value that it gives.
    let manual = std::fs::read_to_string(root().join("docs/groups.md")).unwrap();
    let rows = manual.lines().filter(|line| {
        ["| `relay-", "| `vreplication-", "| `vstream"].iter().any(|it| line.starts_with(it))
    });
    let all: serde_json::Map<_, _> = rows
        .map(|row| Vec::from_iter(row.split('`')))
        .map(|it| (it[1].into(), it[3].into()))
        .collect();
    assert_eq!(all.len(), 15);
    db.execute(&format!(
        "update vreplication set overrides = '{}' where {}",
        serde_json::Value::from(all),
        CATALOG.named()
    ));
    CATALOG.assert_flows(&vitess);
    assert_eq!(CATALOG.shown(&vitess, "state"), ["Running"; 2]);

    for change in db.column("select id from vrproxy.changes order by id desc") {
        db.execute(&format!("undo change {change}"));
    }
    assert_eq!(
        (in_effect(&vitess), CATALOG.stored(&vitess, "options")),
        (["1s"; 2].map(String::from), vec!["{}".into(); 2])
    );
}

#[test]
fn what_a_tablet_refuses_goes_back_on_every_shard() {
    let vitess = Fixture::take();
    // The relay has one tablet pass for a release with the other spelling.
    let relay = Relay::to(vitess.tablet(400).grpc());
    let misleading = |at_reload: Verdict| {
        relay.intercept(move |_, _, bytes| {
            if let Some(at) = bytes.windows(15).position(|it| it == b"vtorcdata.proto") {
                bytes[at..at + 15].copy_from_slice(if release() < 23 {
                    b"vtctldata.proto"
                } else {
                    b"no_such_f.proto"
                });
            }
            if bytes.windows(7).any(|it| it == b"update ") { at_reload } else { Verdict::Pass }
        });
    };
    let config = vitess.listing(&[300, 400]).set_shard(400, "rpc", relay.address().to_string());
    let mut proxy = config.set("limits.recovery_interval", "0s").start();
    let mut db = proxy.client();
    let assert_as_before = || {
        assert_eq!(CATALOG.stored(&vitess, "concat(options, tags, state)"), ["{}Running"; 2]);
        assert_eq!(in_effect(&vitess), ["1s"; 2]);
        CATALOG.assert_flows(&vitess);
    };
    let write = set("vreplication-retry-delay", "7s")
        .replace("set overrides", "set tags = 'tuned', overrides");

    misleading(Verdict::Pass);
    db.refused(1366, &write)
        .mentions("unknown vreplication config flag")
        .mentions("old values back");
    assert_as_before();
    assert_eq!(
        db.lines("select user, status from vrproxy.changes"),
        ["operator|abandoned", "vrproxy|done"]
    );

    // The same where it is recovery, in the next proxy, that meets the refusal.
    misleading(Verdict::Close);
    db.refused(1180, &write);
    relay.heal();
    proxy.rewrite(&vitess.listing(&[300, 400]));
    proxy.restart();
    eventually("it is withdrawn", || {
        proxy.client().column("select status from vrproxy.changes where id > 2")
            == ["abandoned", "done"]
    });
    assert_as_before();
}

#[test]
fn a_stream_that_vitess_has_killed_is_found_stopped_and_mended() {
    let vitess = Fixture::take();
    let proxy = vitess.proxy();
    let mut db = proxy.client();
    let flag = format!("--config-overrides {}=5", retry_delay());
    vitess
        .attempt(&format!("Workflow --keyspace commerce update --workflow sales {flag}"))
        .unwrap_err();
    // It has failed at the first of the two streams, and left the second as it was.
    assert_eq!(SALES.shown(&vitess, "state"), ["Running"; 2]);
    // `audit` is incomplete, since its one stream is on a shard that does not serve.
    let problems = "select workflow, kind, detail like '%overrides that are not valid%' \
        from vrproxy.problems where workflow <> 'audit'";
    db.wait_for_lines(problems, &["sales|error|1", "sales|split|0"]);

    assert_eq!(db.execute("workflow commerce.sales stop").affected, 2);
    let mend = format!(
        "update vreplication set overrides = '{{}}', state = 'Running' where {}",
        SALES.named()
    );
    assert_eq!(db.execute(&mend).affected, 2);
    SALES.assert_flows(&vitess);
    assert_eq!(db.lines(problems), [""; 0]);
    let change = db.value("select max(id) from vrproxy.changes");
    db.refused(1366, &format!("undo change {change}")).mentions("'5' is no value");
}
