//! Follows `docs/migration.md`, with its statements and commands as the page has them.

use std::collections::BTreeSet;

use crate::harness::{Flow, Move, SMALL_BATCHES, Traffic, Vitess};
use crate::support::*;

/// The page's sections, in their order.
struct Page(std::vec::IntoIter<String>);

impl Page {
    fn read() -> Self {
        let page = read("docs/migration.md");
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
        statements(&section).try_into().unwrap()
    }
}

fn read(path: &str) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
}

fn statements(markdown: &str) -> Vec<String> {
    let blocks = markdown.split("```").filter_map(|block| block.strip_prefix("sql\n"));
    blocks.flat_map(|block| block.split_terminator(";\n")).map(String::from).collect()
}

/// Each member's name and outcome.
#[track_caller]
fn outcomes(db: &mut Client, action: &str) -> Vec<String> {
    db.rows(action).into_iter().map(|row| row[1..3].join(" ")).collect()
}

#[test]
fn the_seven_statements_are_the_readmes_and_the_sections_have_them_in_order() {
    let page = read("docs/migration.md");
    let (opening, sections) = page.split_once("\n## ").unwrap();
    let seven = statements(opening);
    assert_eq!(seven.len(), 7);
    assert!(read("README.md").contains(&format!("```sql\n{};\n```", seven.join(";\n"))));
    let mut run = statements(sections);
    run.retain(|it| seven.contains(it));
    assert_eq!(run, seven);
}

#[test]
fn a_split_move_goes_from_the_copy_to_its_completion() {
    const ROWS: usize = 3000;
    const TABLES: [&str; 4] = ["customers", "events", "order_lines", "orders"];
    let (mut vitess, mut page) = (Vitess::start(), Page::read());
    vitess.add_shards_with(&[(100, "commerce/0"), (200, "customer/0")], &SMALL_BATCHES);
    vitess.create_tables("commerce", &[&TABLES[..], &["invoices", "payments"]].concat());
    vitess.create_tables("customer", &["events"]);
    let events = Move::of("events").forward;
    vitess.fill(events.source, ROWS);
    let brake = vitess.brake(events.target);
    let small = ["customers", "order_lines", "orders"].map(Move::of);
    let traffic = Traffic::start(&vitess, &small.map(|it| it.forward.source));
    let metrics = ReservedPort::new().unwrap();
    let proxy = vitess
        .config()
        .set("monitor.interval", "200ms")
        .set("metrics", metrics.address().to_string())
        .user("admin", "admin", &[])
        .start();
    let mut db = proxy.client_as("admin");
    let assert_planned = |db: &mut Client, explain: &str| {
        let plan = db.rows(explain);
        assert!(plan.iter().all(|row| ["passed", "planned"].contains(&&*row[4])), "{plan:?}");
        assert!(plan.iter().any(|row| row[4] == "planned"), "{plan:?}");
    };
    let would_switch = |workflow: &str| {
        let command = format!("MoveTables --target-keyspace customer --workflow {workflow}");
        vitess.attempt(&format!("{command} switchtraffic --dry-run")).is_ok()
    };

    let [explain, create] = page.section("Start the copy", &vitess);
    assert_planned(&mut db, &explain);
    assert_eq!(vitess.tablet(200).admin().value("select count(*) from _vt.vreplication"), "0");
    let created = db.lines(&create);
    assert_eq!((&*created[0], created.len()), ("customer|shop_1|created|events", 4));
    let [held, other] = [2, 3].map(|member| {
        let workflow = format!("shop_{member}").leak();
        let is_its =
            |it: &&Move| created.contains(&format!("customer|{workflow}|created|{}", it.table));
        Flow { workflow, ..small.iter().find(is_its).unwrap().forward }
    });

    let [status, totals] = page.section("Watch it", &vitess);
    db.execute("workflows tagged 'shop' wait until percent = 100 or workflow = 'shop_1'");
    let mut seen = Vec::new();
    eventually("the percentage has risen twice, and there is an ETA", || {
        let row = db.rows("select percent, eta_seconds > 0, tables_left from vrproxy.progress where workflow = 'shop_1'").remove(0);
        seen.push(row[0].parse::<u32>().unwrap());
        BTreeSet::from_iter(&seen).len() > 2 && row[1..] == ["1", "1"]
    });
    assert!(seen.is_sorted() && seen.last() < Some(&100), "{seen:?}");
    let shown = db.rows(&status);
    assert_eq!([1, 2, 7, 8].map(|at| &shown[0][at]), ["shop_1", "copying", "none", "0"]);
    assert!(shown[0][3].contains("...") && shown[0][4].ends_with(['s', 'm']), "{shown:?}");
    assert_eq!(shown[1][..5], ["customer", "shop_2", "replicating", "########## 100%", "0s"]);
    let totals: Vec<usize> = db.rows(&totals)[0].iter().map(|it| it.parse().unwrap()).collect();
    assert!(totals[0] < totals[1] && totals[1].abs_diff(ROWS) < ROWS / 4, "{totals:?}");
    let gauge = |name: &str| -> Option<f64> {
        let series =
            format!(r#"vrproxy_workflow_copy_{name}{{keyspace="customer",workflow="shop_1"}} "#);
        http_get(metrics.address(), "/metrics")
            .lines()
            .find_map(|it| it.strip_prefix(&series)?.parse().ok())
    };
    eventually("the metrics show it", || {
        gauge("ratio").is_some_and(|it| it > 0.0 && it < 1.0) && gauge("eta_seconds") > Some(0.0)
    });
    assert!(!would_switch("shop_1"));
    db.refused(1644, "workflows tagged 'shop' vdiff").mentions("customer.shop_1 is copying");
    assert_eq!(vitess.tablet(200).admin().value("select count(*) from _vt.vdiff"), "0");
    db.refused(1644, "workflows tagged 'shop' merge into shop")
        .mentions("shop_1")
        .mentions("copying");

    let [tune] = page.section("Tune those that are still copying", &vitess);
    assert_eq!(db.execute(&tune).affected, 1);
    let workers = |workflow| {
        vitess.tablet(200).settings(workflow)["vreplication-parallel-insert-workers"].clone()
    };
    assert_eq!([workers("shop_1"), workers("shop_2")], ["4", "1"]);
    drop(brake);

    db.refused(1235, "workflow customer.shop_2 throttle")
        .mentions("throttler of keyspace customer is off");
    let [throttle, problems] = page.section("Hold one back at a busy hour", &vitess);
    assert_eq!(outcomes(&mut db, &throttle), ["shop_2 throttled"]);
    eventually("the tablet holds it back", || {
        held.stored(&vitess, "time_throttled > 0 and reason_throttled like '%explicitly denied%'")
            == ["1"]
    });
    held.assert_stands_still(&vitess);
    other.assert_flows(&vitess);
    eventually(
        "it is the one problem",
        || matches!(&db.lines(&problems)[..], [only] if only.starts_with("shop_2|throttled|") && only.contains("UNTHROTTLE")),
    );
    assert_eq!([2, 9].map(|at| db.rows(&status)[1][at].clone()), ["replicating", "1"]);

    // The merge follows at once, as it does in a script.
    let [unthrottle, wait] = page.section("Let it go, and wait for the copy", &vitess);
    assert_eq!(
        outcomes(&mut db, &unthrottle),
        ["shop_1 unchanged", "shop_2 unthrottled", "shop_3 unchanged", "shop_4 unchanged"]
    );
    db.execute(&wait);
    assert_eq!(
        vitess.tablet(200).admin().value("select count(*) from vt_customer.events"),
        ROWS.to_string()
    );

    let [merge] = page.section("Merge", &vitess);
    assert_eq!(
        db.lines(&merge),
        [1, 2, 3, 4].map(|it| format!("customer|shop_{it}|merged|into shop"))
    );
    let warnings = db.warnings();
    assert!(warnings.iter().any(|it| it.message.contains("overrides")), "{warnings:?}");
    assert_eq!(
        vitess.tablet(200).admin().lines("select workflow, tags from _vt.vreplication"),
        ["shop|shop"]
    );

    let [vdiff, wait, compared] = page.section("Verify it", &vitess);
    assert_eq!(outcomes(&mut db, &vdiff), ["shop started"]);
    db.execute(&wait);
    assert_eq!(db.column(&compared), TABLES);
    assert_eq!(db.lines(&compared)[1], format!("events|{ROWS}|0|0|0"));
    held.assert_flows(&vitess);

    let [ready] = page.section("Is it ready", &vitess);
    db.wait_for_lines(&ready, &["shop|1|"]);
    assert!(would_switch("shop"));
    assert_eq!(db.lines("select * from vrproxy.problems"), [""; 0]);

    drop(traffic);
    let [explain, switch] = page.section("Cut over", &vitess);
    assert_planned(&mut db, &explain);
    assert_eq!(outcomes(&mut db, &switch), ["shop switched"]);
    let reverse = Flow { workflow: "shop_reverse", ..small[0].reverse };
    let traffic = Traffic::start(&vitess, &[reverse.source]);
    let [vdiff, wait, status] = page.section("Watch the way back", &vitess);
    assert_eq!(outcomes(&mut db, &vdiff), ["shop_reverse started", "shop unchanged"]);
    db.execute(&wait);
    let shown =
        db.rows(&status).into_iter().map(|row| [0, 2, 7, 8].map(|at| row[at].clone()).join(" "));
    assert_eq!(Vec::from_iter(shown), ["commerce replicating all 1", "customer frozen all 0"]);

    let [stop, start] = page.section("Stop and start the way back", &vitess);
    assert_eq!(db.execute(&stop).affected, 1);
    reverse.assert_stands_still(&vitess);
    assert_eq!(db.execute(&start).affected, 1);
    reverse.assert_flows(&vitess);
    drop(traffic);

    let [back, again] = page.section("Go back, if you must", &vitess);
    assert_eq!(
        [back, again].map(|it| outcomes(&mut db, &it).concat()),
        ["shop reversed", "shop switched"]
    );
    let [complete] = page.section("Complete it", &vitess);
    assert_eq!(outcomes(&mut db, &complete), ["shop completed"]);
    let old_tables =
        || vitess.tablet(100).admin().column("show tables from vt_commerce like '%old'");
    assert_eq!(old_tables(), TABLES.map(|it| format!("_{it}_old")));

    let [tag, start, copied, vdiff, clean, switch, complete] =
        page.section("Workflows that vtctldclient has made", &vitess);
    assert_eq!([tag, start].map(|it| db.execute(&it).affected), [2, 2]);
    db.execute(&copied);
    db.refused(1644, "workflows tagged 'billing' merge into billing").mentions("on_ddl");
    assert_eq!(outcomes(&mut db, &vdiff), ["invoices started", "payments started"]);
    db.execute(&clean);
    assert_eq!(outcomes(&mut db, &switch), ["invoices switched", "payments switched"]);
    assert_eq!(outcomes(&mut db, &complete), ["invoices completed", "payments completed"]);
    assert_eq!(old_tables().len(), 6);
    assert_eq!(page.0.next(), None, "a section has no test");
}
