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
    // A start passes over a frozen member, unless it names it. Any other protection refuses it whole.
    s.directly(300, "update vreplication set tags = 'nightly' where id = 1");
    s.directly(100, "update vreplication set message = 'for vdiff' where id = 5");
    s.refuses([(1644, "workflows tagged 'nightly' start"), (1644, "workflow cust2cust start")]);
    s.directly(100, "update vreplication set message = '' where id = 5");
    s.db.execute("workflows tagged 'nightly' start");
    assert_warned(&mut s.db, "frozen, and were not started: customer.cust2cust");
    s.changed_each(&[SALES, EVENTS].concat(), &["state=Running"]);
}

#[test]
fn a_subject_means_the_same_in_every_session() {
    let mut s = Stage::new();
    s.add_stream(100, "move_events", "tags = 'other'");
    s.directly(300, "update vreplication set tags = ' pii ,x' where id = 3");
    s.db.refused(1052, "workflow move_events stop").mentions("WORKFLOW commerce.move_events");
    s.db.execute("use `customer/-80`; set sql_select_limit = 1");
    assert_eq!(s.db.rows("workflows tagged 'pii' show").len(), 4);
    assert_eq!(s.db.rows("workflows tagged 'pii' status").len(), 2);
    assert_eq!(s.db.execute("workflows tagged 'pii' wait until 1").info, "Workflows: 2");
    assert_eq!(s.db.execute("workflows tagged 'pii' stop").affected, 4);
    s.changed_each(&[PII, EVENTS].concat(), &["state=Stopped"]);
    s.db.execute("workflow move_events start; workflow commerce.pii_customer start");
    s.changed_each(&[PII, EVENTS].concat(), &["state=Running"]);
    s.db.refused(1032, "workflow sales show").mentions("It is on commerce/0");
}

#[test]
fn show_has_the_rows_of_a_select_and_describes_them_when_prepared() {
    let mut s = Stage::new();
    s.directly(400, "update vreplication set tags = 'nightly' where id = 3");
    let shown = s.db.prepared("workflows tagged ? show", ("nightly",)).unwrap();
    let columns = shown.names().join(", ").replace("lag_seconds", "0");
    let selected = s.db.rows(&format!(
        "select {columns} from vreplication where workflow in ('pii_customer', 'sales', 'move_events')
         order by keyspace, workflow, shard, id"
    ));
    let without_lag =
        shown.rows().into_iter().map(|row| [&row[..9], &["0".to_owned()], &row[10..]].concat());
    assert_eq!(Vec::from_iter(without_lag), selected);
}

#[test]
fn a_stream_with_no_workflow_is_a_member_by_its_own_tag() {
    let mut s = Stage::new();
    s.add_stream(100, "a", "workflow = null, tags = 'pii'");
    s.add_stream(100, "b", "workflow = null");
    s.add_stream(100, "c", "workflow = x'ff', tags = 'pii'");
    s.add_stream(100, "d", "workflow = x'ff'");
    assert_eq!(s.db.rows("workflows tagged 'pii' status").len(), 3);
    s.db.execute("workflows tagged 'pii' stop");
    s.changed_each(
        &[PII, &["commerce/0/12", "commerce/0/14", "commerce/0/15"]].concat(),
        &["state=Stopped"],
    );
}

#[test]
fn an_errors_advice_can_be_pasted_and_leaves_the_shard_alone() {
    let cluster = Cluster::start();
    let relays = [200, 400].map(|uid| cluster.shard(uid).relay());
    let mut s = Stage::with(cluster, |config| config.via(200, &relays[0]).via(400, &relays[1]));
    s.directly(300, "update vreplication set tags = 'pii' where id = 3");
    relays.iter().for_each(Relay::cut);
    for verb in ["show", "status", "tags 'pii'", "stop"] {
        let statement = format!("workflows tagged 'pii' {verb} except shard 'customer/0'");
        let refusal = s.db.refused(1429, &statement).message;
        let advice = refusal.split_once("leave it out:").unwrap().1.split_once('.').unwrap().0;
        s.db.table(&(statement + advice));
        assert_warned(&mut s.db, "Left out, and not contacted: customer/0, customer/80-");
    }
    assert_eq!(s.cluster.column("move_events", "state"), ["Stopped", "Copying"]);

    relays.iter().for_each(|relay| _ = (relay.heal(), relay.take_sent()));
    let except = "except shard 'customer/0', 'customer/80-'";
    s.db.execute(&format!(
        "workflows tagged 'pii' wait until phase = 'stopped' timeout '9s' {except}"
    ));
    let status = s.db.rows(&format!("workflow customer.move_events status {except}")).remove(0);
    assert_eq!([2, 3, 8, 9].map(|at| &status[at]), ["stopped", "NULL", "0", "NULL"]);
    assert_eq!(relays.each_ref().map(Relay::take_sent), ["", ""]);
    assert_refused(
        &mut s.db,
        [
            (1049, "workflow sales stop except shard 'customer/-90'"),
            (1366, "workflow sales stop except shard '-80'"),
        ],
    );
}

#[test]
fn a_groups_stop_needs_no_evaluator() {
    let evaluator = ReservedPort::new().unwrap();
    let mut s = Stage::with(Cluster::start(), |it| {
        it.set("evaluator.url", format!("mysql://nobody@{}", evaluator.address()))
    });
    s.db.refused(1429, "select concat(workflow) from vreplication");
    assert_eq!(s.db.rows("workflows tagged 'pii' status").len(), 1);
    s.db.execute("workflows tagged 'pii' stop");
    s.changed_each(PII, &["state=Stopped"]);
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
    assert!(widths.sum::<usize>() < 120, "{row:?}");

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
    assert!(late.message.ends_with("for commerce.pii_customer (phase = replicating)."), "{late:?}");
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

#[test]
fn a_wait_outlasts_a_table_lock_ends_at_its_timeout_and_names_the_blockers() {
    let mut s = Stage::with(Cluster::start(), |config| config.set("limits.lock_timeout", "1s"));
    s.db.refused(3024, "workflow customer.move_events wait until ready timeout '0s'")
        .mentions("customer.move_events (state: the copy is not finished; ")
        .mentions("vdiff: no VDiff has run)");
    // A look that never ends is no answer.
    s.db.refused(3024, "workflow commerce.sales wait until sleep(3) = 0 timeout '1s'");

    s.db.execute("begin; workflow commerce.sales stop");
    s.db.refused(3024, "workflow commerce.sales wait until phase = 'stopped' timeout '0s'");
    s.db.execute("commit");

    let (mut holder, mut client) = (s.cluster.shard(100).admin(), s.proxy.client());
    holder.execute("lock tables vreplication write");
    let waiter = spawn(move || client.run("workflow commerce.sales wait until phase = 'stopped'"));
    s.db.refused(3024, "workflow commerce.sales wait until 1 timeout '3s'").mentions("commerce/0");
    holder.execute("unlock tables");
    assert_eq!(waiter.join().unwrap().unwrap().done.info, "Workflows: 1");
}
