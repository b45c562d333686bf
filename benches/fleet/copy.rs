//! How long the copy of 8 tables takes when four workflows share it, and when one does it all.

use std::time::{Duration, Instant};

use crate::harness::{Move, Vitess};
use crate::proxy::Proxy;
use crate::report::{Report, Table, figure};
use crate::shards::set_sync;
use crate::support::PATIENCE;
use crate::timing::Samples;

const TABLES: [&str; 8] = ["t1", "t2", "t3", "t4", "t5", "t6", "t7", "t8"];
const ROWS: usize = 100_000;
/// Of two times, the median by nearest rank is the shorter.
const ROUNDS: usize = 2;
const SOURCE: u32 = 100;
const TARGET: u32 = 200;

pub fn measure(report: &mut Report, sync: bool) {
    eprintln!("Starting Vitess");
    let vitess = Move::cluster();
    let checksums = |uid, keyspace| {
        let tables = TABLES.map(|table| format!("vt_{keyspace}.{table}")).join(", ");
        let rows = vitess.tablet(uid).admin().rows(&format!("checksum table {tables}"));
        Vec::from_iter(rows.into_iter().map(|mut row| row.remove(1)))
    };
    let proxy = Proxy::start(&vitess.config().user("admin", "admin", &[]));
    let (mut db, mut target) = (proxy.client_as("admin"), vitess.tablet(TARGET).admin());
    set_sync(&mut target, sync);

    let (tables, mut copies) = (TABLES.join(","), 0);
    let mut copy = |by_proxy: bool, delay: Duration| {
        copies += 1;
        let name = format!("copy{copies}");
        let command = |workflow: &str, action: &str| {
            vitess.run(&format!(
                "MoveTables --target-keyspace customer --workflow {workflow} {action}"
            ));
        };
        delay_commits(&vitess, delay);
        let began = Instant::now();
        match by_proxy {
            true => {
                _ = db.execute(&format!(
                    "move tables {tables} from commerce to customer as {name} parallel 4"
                ))
            }
            false => {
                command(&name, &format!("create --source-keyspace commerce --tables {tables}"))
            }
        }
        let copied = "select workflow from _vt.vreplication
                      where state = 'Running' and pos <> '' and id not in (select vrepl_id from _vt.copy_state)";
        while target.column(copied).len() < if by_proxy { 4 } else { 1 } {
            assert!(began.elapsed() < PATIENCE, "the copy does not end");
            std::thread::sleep(Duration::from_millis(50));
        }
        let took = began.elapsed();
        eprintln!(
            "  {} with commits delayed by {delay:?}: {took:.1?}",
            if by_proxy { "four" } else { "one" }
        );
        assert_eq!(
            checksums(TARGET, "customer"),
            checksums(SOURCE, "commerce"),
            "the copy differs"
        );
        delay_commits(&vitess, Duration::ZERO);
        target.column(copied).iter().for_each(|workflow| command(workflow, "cancel"));
        took
    };

    // A workflow catches up between two tables, which takes a second however small they are.
    fill(&vitess, 1);
    let fixed = [true, false].map(|by_proxy| figure(copy(by_proxy, Duration::ZERO).as_secs_f64()));
    fill(&vitess, ROWS);
    let mut table = Table::of_times("Copy 8 tables, on Vitess", "the target's commits");
    for (case, what, delay) in [
        ("as they are", "Copy 8 tables with PARALLEL 4, on Vitess", 0),
        ("delayed by 20 ms", "The same with the target's commits delayed by 20 ms", 20),
    ] {
        let delay = Duration::from_millis(delay);
        let (own, theirs) = (0..ROUNDS).map(|_| (copy(true, delay), copy(false, delay))).unzip();
        let (own, theirs) = (Samples::new("PARALLEL 4", own), Samples::new("one workflow", theirs));
        table.compare(case, [&own, &theirs]);
        let [own, theirs] = [own, theirs].map(|it| it.median() / 1e3);
        report.figure(
            what,
            format!(
                "{} s, {} × as fast as one workflow's {} s",
                figure(own),
                figure(theirs / own),
                figure(theirs)
            ),
        );
    }
    report.figure(
        "The same with one row in each table, and no delay",
        format!("{} s, and {} s in one workflow", fixed[0], fixed[1]),
    );
    report.add(vec![table]);
}

/// Gives the source its tables, with rows of about 200 bytes and a secondary key.
fn fill(vitess: &Vitess, rows: usize) {
    let mut source = vitess.tablet(SOURCE).admin();
    for table in TABLES {
        source.execute(&format!(
            "use vt_commerce; set cte_max_recursion_depth = {rows}; drop table if exists {table};
             create table {table} (id bigint primary key, owner bigint, note varchar(200), key (owner));
             insert into {table}
             with recursive n (i) as (select 1 union all select i + 1 from n where i < {rows})
             select i, crc32(i), repeat(md5(i), 6) from n;
             analyze table {table}"
        ));
    }
    vitess.run("ReloadSchemaKeyspace --include-primary commerce");
}

/// Commits that overlap share the wait, as they share that for a semi-synchronous replica.
fn delay_commits(vitess: &Vitess, delay: Duration) {
    let statement = format!("set global binlog_group_commit_sync_delay = {}", delay.as_micros());
    vitess.tablet(TARGET).admin().execute(&statement);
}
