//! Follows `docs/migration.md`, with its statements and commands as the page has them.

use std::collections::BTreeSet;

use crate::harness::{Move, Traffic, Vitess};
use crate::support::*;

/// The page's sections, in their order.
struct Page(std::vec::IntoIter<String>);

impl Page {
    fn read() -> Self {
        let page = std::fs::read_to_string(root().join("docs/migration.md")).unwrap();
        Self(Vec::from_iter(page.split("\n## ").skip(1).map(String::from)).into_iter())
    }

    /// Runs the commands of the next section, and returns its statements.
    #[track_caller]
    fn section<const N: usize>(&mut self, heading: &str, vitess: &Vitess) -> [String; N] {
        let section = self.0.next().unwrap();
        assert_eq!(section.lines().next(), Some(heading));
        for command in section.lines().filter_map(|line| line.strip_prefix("vtctldclient ")) {
            vitess.retry(command);
        }
        let blocks = section.split("```").filter_map(|block| block.strip_prefix("sql\n"));
        let statements = blocks.flat_map(|block| block.split_terminator(";\n"));
        Vec::from_iter(statements.map(String::from)).try_into().unwrap()
    }
}

#[test]
fn a_group_goes_from_the_copy_to_the_cutover() {
    const ROWS: usize = 3000;
    let (vitess, mut page) = (Move::cluster(), Page::read());
    let moves @ [account, event, invoice] = ["account", "event", "invoice"].map(Move::of);
    vitess.create_tables("commerce", &moves.map(|it| it.table));
    vitess.fill(event.forward.source, ROWS);
    let metrics = ReservedPort::new().unwrap();
    let proxy = vitess
        .config()
        .set("monitor.interval", "200ms")
        .set("metrics", metrics.address().to_string())
        .user("admin", "admin", &[])
        .start();
    let mut db = proxy.client_as("admin");

    let [] = page.section("Create the workflows", &vitess);
    let brake = vitess.slow_down(event.forward, &mut db);
    let traffic = Traffic::start(&vitess, &[account.forward.source, invoice.forward.source]);
    let [tag, start] = page.section("Group them, and start the group", &vitess);
    assert_eq!([tag, start].map(|it| db.execute(&it).affected), [3, 3]);

    let [status, totals] = page.section("How long will it take", &vitess);
    db.execute("workflows tagged 'move' wait until percent = 100 or workflow = 'event'");
    let mut seen = Vec::new();
    eventually("the percentage has risen twice, and there is an ETA", || {
        let row = db.rows("select percent, eta_seconds > 0, tables_left from vrproxy.progress where workflow = 'event'").remove(0);
        seen.push(row[0].parse::<u32>().unwrap());
        BTreeSet::from_iter(&seen).len() > 2 && row[1..] == ["1", "1"]
    });
    assert!(seen.is_sorted() && seen.last() < Some(&100), "{seen:?}");
    let shown = db.rows(&status);
    assert_eq!(shown[0][..5], ["customer", "account", "replicating", "########## 100%", "0s"]);
    assert_eq!([1, 2, 7, 8].map(|at| &shown[1][at]), ["event", "copying", "none", "0"]);
    assert!(shown[1][3].contains("...") && shown[1][4].ends_with(['s', 'm']), "{shown:?}");
    let totals: Vec<usize> = db.rows(&totals)[0].iter().map(|it| it.parse().unwrap()).collect();
    assert!(totals[0] < totals[1] && totals[1].abs_diff(ROWS) < ROWS / 4, "{totals:?}");
    let gauge = |name: &str| -> Option<f64> {
        let series =
            format!(r#"vrproxy_workflow_copy_{name}{{keyspace="customer",workflow="event"}} "#);
        http_get(metrics.address(), "/metrics")
            .lines()
            .find_map(|it| it.strip_prefix(&series)?.parse().ok())
    };
    eventually("the metrics show it", || {
        gauge("ratio").is_some_and(|it| it > 0.0 && it < 1.0) && gauge("eta_seconds") > Some(0.0)
    });
    assert!(!event.would_switch(&vitess));
    db.refused(1644, "workflows tagged 'move' vdiff").mentions("customer.event is copying");
    assert_eq!(vitess.tablet(200).admin().value("select count(*) from _vt.vdiff"), "0");

    let [tune] = page.section("Tune those that are still copying", &vitess);
    assert_eq!(db.execute(&tune).affected, 1);
    let workers = |workflow| {
        vitess.tablet(200).settings(workflow)["vreplication-parallel-insert-workers"].clone()
    };
    assert_eq!([workers("event"), workers("account")], ["4", "1"]);
    drop(brake);

    db.refused(1235, "workflow customer.account throttle")
        .mentions("throttler of keyspace customer is off");
    let [throttle, problems] = page.section("Hold one back at a busy hour", &vitess);
    assert_eq!(db.rows(&throttle)[0][..3], ["customer", "account", "throttled"]);
    eventually("the tablet holds it back", || {
        account
            .forward
            .stored(&vitess, "time_throttled > 0 and reason_throttled like '%explicitly denied%'")
            == ["1"]
    });
    account.forward.assert_stands_still(&vitess);
    invoice.forward.assert_flows(&vitess);
    eventually(
        "it is the one problem",
        || matches!(&db.lines(&problems)[..], [only] if only.starts_with("account|throttled|") && only.contains("UNTHROTTLE")),
    );
    assert_eq!([2, 9].map(|at| db.rows(&status)[0][at].clone()), ["replicating", "1"]);

    let [unthrottle, wait] = page.section("Let it go, and wait for the copy", &vitess);
    let outcomes = |db: &mut Client, action: &str| {
        Vec::from_iter(db.rows(action).into_iter().map(|row| row[1..3].join(" ")))
    };
    assert_eq!(
        outcomes(&mut db, &unthrottle),
        ["account unthrottled", "event unchanged", "invoice unchanged"]
    );
    account.forward.assert_flows(&vitess);
    db.execute(&wait);
    assert_eq!(
        vitess.tablet(200).admin().value("select count(*) from vt_customer.event"),
        ROWS.to_string()
    );

    let [vdiff, wait, compared] = page.section("Verify it", &vitess);
    assert_eq!(outcomes(&mut db, &vdiff), ["account started", "event started", "invoice started"]);
    db.execute(&wait);
    assert_eq!(db.lines(&compared)[1], format!("event|event|{ROWS}|0|0|0"));

    let [ready] = page.section("Is it ready", &vitess);
    eventually("all are ready", || db.lines(&ready) == ["account|1|", "event|1|", "invoice|1|"]);
    assert!(moves.iter().all(|it| it.would_switch(&vitess)));
    assert_eq!(db.lines("select * from vrproxy.problems"), [""; 0]);

    drop(traffic);
    let [explain, switch] = page.section("Cut over", &vitess);
    assert!(db.rows(&explain).iter().all(|row| ["passed", "planned"].contains(&&*row[4])));
    assert_eq!(
        outcomes(&mut db, &switch),
        ["account switched", "event switched", "invoice switched"]
    );
    let traffic = Traffic::start(&vitess, &[account.reverse.source]);
    let [vdiff, wait, status] = page.section("Watch the way back", &vitess);
    let begun = outcomes(&mut db, &vdiff);
    assert_eq!(
        (&*begun[0], &*begun[3], begun.len()),
        ("account_reverse started", "account unchanged", 6)
    );
    db.execute(&wait);
    let shown =
        db.rows(&status).into_iter().map(|row| [0, 2, 7, 8].map(|at| row[at].clone()).join(" "));
    assert_eq!(
        Vec::from_iter(shown),
        [["commerce replicating all 1"; 3], ["customer frozen all 0"; 3]].concat()
    );

    let [stop, start] = page.section("Stop and start the way back", &vitess);
    assert_eq!(db.execute(&stop).affected, 3);
    account.reverse.assert_stands_still(&vitess);
    assert_eq!(db.execute(&start).affected, 3);
    account.reverse.assert_flows(&vitess);
    drop(traffic);

    let [back, again] = page.section("Go back, if you must", &vitess);
    assert_eq!(
        [back, again].map(|it| outcomes(&mut db, &it).concat()),
        ["event reversed", "event switched"]
    );
    let [complete] = page.section("Complete it", &vitess);
    assert_eq!(
        outcomes(&mut db, &complete),
        ["account completed", "event completed", "invoice completed"]
    );
    assert_eq!(
        vitess.tablet(100).admin().column("show tables from vt_commerce"),
        ["_account_old", "_event_old", "_invoice_old"]
    );
    assert_eq!(page.0.next(), None, "a section has no test");
}
