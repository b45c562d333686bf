//! `WORKFLOWS TAGGED`, STATUS and WAIT UNTIL, and the actions where they are refused.

use std::thread::spawn;

use crate::stage::*;
use crate::support::*;

#[test]
fn a_group_has_every_stream_of_a_workflow_that_has_its_tag_on_any() {
    let mut s = Stage::new();
    s.directly(300, "update vreplication set tags = 'nightly' where id = 3");
    let members = [PII, SALES, EVENTS].concat();
    assert_eq!(s.db.rows("workflows tagged 'nightly' show").len(), members.len());
    assert_eq!(s.db.rows("explain workflows tagged 'nightly' stop").len(), members.len());
    assert_eq!(s.db.execute("workflows tagged 'nightly' stop").affected, 6);
    s.changed_each(&members, &["state=Stopped"]);
    assert_eq!(s.db.prepared("workflows tagged ? start", ("pii",)).unwrap().done.affected, 2);
    s.changed_each(PII, &["state=Running"]);
    assert_eq!(s.db.column("select streams from vrproxy.changes"), ["6", "2"]);

    let verbs = ["start", "stop", "show", "status", "tags 'a'", "wait until 1"];
    s.refuses(verbs.map(|verb| (1032, format!("workflows tagged 'Nightly' {verb}"))));
    // All or nothing: one member is frozen.
    s.directly(300, "update vreplication set tags = 'nightly' where id = 1");
    s.refuses([(1644, "workflows tagged 'nightly' start")]);
}

#[test]
fn a_users_group_is_within_its_keyspaces() {
    let mut s =
        Stage::with(Cluster::start(), |config| config.user("clerk", "operator", &["customer"]));
    s.directly(300, "update vreplication set tags = 'nightly' where id = 3");
    let mut clerk = s.proxy.client_as("clerk");
    assert_eq!(clerk.rows("workflows tagged 'nightly' status").len(), 1);
    clerk.refused(1032, "workflows tagged 'pii' status");
    clerk.execute("workflows tagged 'nightly' stop");
    s.changed_each(EVENTS, &["state=Stopped"]);
}

#[test]
fn status_fits_a_terminal_and_runs_through_the_library() {
    let cluster = Cluster::start();
    let home = Scratch::new().unwrap();
    let config = vrproxy::Config::load(cluster.config().write(home.path())).unwrap();
    let fleet = block_on(vrproxy::Fleet::open(config)).unwrap();
    let status = block_on(fleet.execute("workflows tagged 'pii' status")).unwrap();
    let row: Vec<_> =
        status.rows[0].iter().map(|value| value.as_deref().unwrap_or("NULL")).collect();
    assert_eq!(row[..5], ["commerce", "pii_customer", "replicating", "########## 100%", "0s"]);
    let widths =
        status.columns.iter().zip(&row).map(|(name, value)| name.len().max(value.len()) + 3);
    assert!(widths.sum::<usize>() < 110, "{row:?}");

    block_on(fleet.execute("workflows tagged 'pii' wait until percent = 100")).unwrap();
    assert_eq!(block_on(fleet.execute("workflows tagged 'pii' stop")).unwrap().rows_affected, 2);
    assert_eq!(block_on(fleet.execute("workflows tagged 'pii' vdiff")).unwrap_err().code(), 1235);
    block_on(fleet.close());
}

#[test]
fn an_action_needs_vtctld_an_operator_and_no_transaction() {
    let mut s = Stage::new();
    for verb in ["throttle", "unthrottle", "vdiff", "vdiff stop"] {
        let action = format!("workflow commerce.sales {verb}");
        s.db.refused(1235, &action).mentions("Configure [vitess]").mentions("Nothing changed");
        s.proxy.client_as("tagger").refused(1142, &action);
        s.db.execute("begin; workflow commerce.sales tags 'kept'");
        s.db.refused(1179, &action);
        assert_eq!(
            s.db.value("select tags from vrproxy.workflows where workflow = 'sales'"),
            "kept"
        );
        s.db.execute("rollback");
    }
    let throttle = "workflow commerce.sales throttle expire ? ratio ?";
    assert_eq!(s.db.prepared(throttle, ("1h", 2)).unwrap_err().code, 1366);
    assert_eq!(s.db.prepared(throttle, ("1h", 0.5)).unwrap_err().code, 1235);
    s.unchanged();
    assert_eq!(s.db.value("select count(*) from vrproxy.changes"), "0");
}

#[test]
fn a_wait_holds_nothing_outlasts_a_dead_shard_and_ends_when_every_member_is_there() {
    const WAIT: &str = "workflows tagged 'nightly' wait until phase = 'stopped'";
    let cluster = Cluster::start();
    let relay = cluster.shard(400).relay();
    let mut s = Stage::with(cluster, |config| {
        config.via(400, &relay).set("limits.statement_timeout", "5s")
    });
    s.db.execute("workflow commerce.sales stop");
    let late = s.db.refused(3024, &format!("{WAIT} timeout '1s'"));
    assert!(late.message.ends_with("It does not hold for commerce.pii_customer."), "{late:?}");
    s.db.refused(1054, "workflow commerce.sales wait until no_such_column");

    let waiting = |s: &Stage| {
        let mut client = s.proxy.client_as("reader");
        let id = client.id();
        let waiter = spawn(move || client.run(WAIT));
        s.proxy.wait_for_statements("wait until", 1);
        (id, waiter)
    };
    let (id, killed) = waiting(&s);
    s.db.execute(&format!("kill query {id}"));
    assert_eq!(killed.join().unwrap().unwrap_err().code, 1317);

    relay.cut();
    let (_, waiter) = waiting(&s);
    s.db.refused(3024, &format!("{WAIT} timeout '6s'")).mentions("customer/80-");
    relay.heal();
    assert_eq!(s.db.execute("workflow commerce.pii_customer stop").affected, 2);
    assert_eq!(waiter.join().unwrap().unwrap().done.info, "Workflows: 2");

    s.db.execute("workflow commerce.sales start");
    let (_, waiter) = waiting(&s);
    s.proxy.signal(Signal::TERM);
    assert_eq!(waiter.join().unwrap().unwrap_err().code, 1053);
}
