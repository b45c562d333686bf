//! What a merge costs replication, and what it saves the application at the cutover.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::harness::{Gate, Ledger, Shape, Vitess};
use crate::proxy::Proxy;
use crate::report::{Report, Table, figure};
use crate::support::{Client, PATIENCE, ProxyConfig};
use crate::timing::{median, timed};

const ROUNDS: usize = 3;

/// Cuts over 8 workflows, alternately by MERGE and one switch, and by `vtctldclient` for each.
pub fn cutover(report: &mut Report) {
    const MEMBERS: usize = 8;
    let stage = Stage::start(Proxy::start);
    let mut db = stage.admin();
    let mut table = Table::new(
        "Cut over 8 workflows, on Vitess",
        ["side", "failed transactions", "s without writes", "longest pause, s"],
    );
    let (mut own, mut theirs) = (Vec::new(), Vec::new());
    for round in 0..2 * ROUNDS {
        let (name, by_proxy) = (format!("shop{round}"), round % 2 == 0);
        let (ledger, members) = stage.split(&name, MEMBERS);
        let (application, began) = (&ledger.application, Instant::now());
        if by_proxy {
            merge(&mut db, &name, MEMBERS);
            db.execute(&format!("workflow customer.{name} switch traffic despite vdiff"));
        } else {
            members.iter().for_each(|member| stage.command(member, "switchtraffic"));
        }
        application.assert_writes();
        let (failed, outage) =
            (application.failures().len(), application.time_without_writes(began));
        table.line([
            if by_proxy { "MERGE and SWITCH TRAFFIC" } else { "vtctldclient loop" }.into(),
            failed.to_string(),
            figure(outage.as_secs_f64()),
            figure(application.longest_pause(began).as_secs_f64()),
        ]);
        if by_proxy { &mut own } else { &mut theirs }.push([failed as f64, outage.as_secs_f64()]);

        assert_eq!(ledger.differences(&stage.vitess), [""; 0]);
        // This fails unless all of a workflow's traffic is switched.
        let switched = if by_proxy { vec![name] } else { members };
        switched.iter().for_each(|workflow| stage.command(workflow, "complete"));
        ledger.close(&stage.vitess);
    }
    report.add(vec![table]);
    let medians = |at: usize| [&own, &theirs].map(|side| median(side.iter().map(|it| it[at])));
    let ([failed, their_failed], [outage, their_outage]) = (medians(0), medians(1));
    report.figure(
        "Failed transactions in cutting over 8 workflows by MERGE, on Vitess",
        format!(
            "{failed}, {} × the {their_failed} of a vtctldclient loop",
            figure(failed / their_failed)
        ),
    );
    report.figure(
        "Time without writes in that cutover",
        format!(
            "{} s, {} × the loop's {} s",
            figure(outage),
            figure(outage / their_outage),
            figure(their_outage)
        ),
    );
}

/// Merges 8 workflows, and 32, on the same shards.
pub fn pause(report: &mut Report) {
    const SIZES: [usize; 2] = [8, 32];
    // The monitor's calls would count as the merge's.
    let stage = Stage::start(Proxy::without_monitor);
    let mut db = stage.admin();
    let mut times = Table::new(
        "Merge, on Vitess",
        [
            "workflows",
            "statement, s",
            "replication paused, s",
            "calls to vtctld",
            "calls to tablets",
        ],
    );
    let mut methods = BTreeMap::<String, [u64; 2]>::new();
    let mut results = SIZES.map(|_| Vec::new());
    for round in 0..ROUNDS {
        for (at, members) in SIZES.into_iter().enumerate() {
            let name = format!("merge{round}of{members}");
            let (ledger, _) = stage.split(&name, members);
            let before = stage.vitess.calls();
            let (took, pause) =
                longest_standstill(&stage.vitess, &ledger, || merge(&mut db, &name, members));
            let mut calls = stage.vitess.calls();
            calls.iter_mut().for_each(|(method, count)| *count -= before.get(method).unwrap_or(&0));
            let [vtctld, tablets] = ["Vtctld/", "TabletManager/"].map(|service| {
                calls.iter().filter(|it| it.0.starts_with(service)).map(|it| it.1).sum::<u64>()
            });
            assert!(vtctld > 0 && tablets > 0, "the servers do not count their calls");
            for (method, count) in calls.into_iter().filter(|it| it.1 > 0) {
                let most = &mut methods.entry(method).or_default()[at];
                *most = count.max(*most);
            }
            let [took, pause] = [took, pause].map(|it| it.as_secs_f64());
            times.line([
                members.to_string(),
                figure(took),
                figure(pause),
                vtctld.to_string(),
                tablets.to_string(),
            ]);
            results[at].push([pause, vtctld as f64, tablets as f64]);

            assert_eq!(ledger.differences(&stage.vitess), [""; 0]);
            assert_eq!(ledger.application.failures(), [], "the application has seen an error");
            stage.command(&name, "cancel");
            ledger.close(&stage.vitess);
        }
    }
    let mut calls =
        Table::new("The most calls in a merge", ["method", "8 workflows", "32 workflows"]);
    for (method, [few, many]) in methods {
        calls.line([method, few.to_string(), many.to_string()]);
    }
    report.add(vec![times, calls]);
    let medians = |at: usize| results.each_ref().map(|size| median(size.iter().map(|it| it[at])));
    let [few, many] = medians(0).map(figure);
    report.figure(
        "Replication paused by a merge of 8, and of 32 workflows, on Vitess",
        format!("{few} and {many} s, with no failed transaction"),
    );
    let [vtctld, tablets] = [1, 2].map(|at| medians(at).map(|it| it.to_string()).join(" and "));
    report.figure("Calls in those merges", format!("{vtctld} to vtctld; {tablets} to the tablets"));
}

/// One source shard and two target shards, with a vtgate and a proxy.
struct Stage {
    proxy: Proxy,
    gate: Gate,
    vitess: Vitess,
}

impl Stage {
    fn start(start_proxy: fn(&ProxyConfig) -> Proxy) -> Self {
        eprintln!("Starting Vitess, with a vtgate");
        let (vitess, gate) = Ledger::cluster(Shape::SHARDED_TARGET, &[]);
        Self { proxy: start_proxy(&vitess.config().user("admin", "admin", &[])), gate, vitess }
    }

    fn admin(&self) -> Client {
        self.proxy.client_as("admin")
    }

    /// A new ledger with a workflow for each table, once all have caught up; and their names.
    fn split(&self, name: &str, members: usize) -> (Ledger, Vec<String>) {
        eprintln!("  {members} workflows");
        let (ledger, mut db) =
            (Ledger::open(name, members, &self.vitess, &self.gate), self.admin());
        let tables = ledger.tables().join(", ");
        let created = db.rows(&format!(
            "move tables {tables} from commerce to customer as {name} parallel {members}"
        ));
        assert_eq!(created.len(), members);
        db.execute(&format!(
            "workflows tagged '{name}' wait until phase = 'replicating' and blockers not like '%lagging%'"
        ));
        assert_eq!(ledger.differences(&self.vitess), [""; 0]);
        ledger.application.assert_writes();
        assert_eq!(ledger.application.failures(), [], "the application has seen an error");
        (ledger, created.into_iter().map(|mut row| row.swap_remove(1)).collect())
    }

    fn command(&self, workflow: &str, action: &str) {
        self.vitess
            .run(&format!("MoveTables --target-keyspace customer --workflow {workflow} {action}"));
    }
}

fn merge(db: &mut Client, name: &str, members: usize) {
    let answer = db.rows(&format!("workflows tagged '{name}' merge into {name}"));
    assert_eq!(Vec::from_iter(answer.iter().map(|row| &row[2])), vec!["merged"; members]);
}

/// Runs `job`, and watches the target until every table of every shard has had a write after it.
/// Returns the job's time, and the longest that one of those tables went without a write.
fn longest_standstill(
    vitess: &Vitess,
    ledger: &Ledger,
    job: impl FnOnce() + Send,
) -> (Duration, Duration) {
    // Each of the application's transactions changes this sum in every table.
    let sum = |table: &String| format!("(select sum(n) from vt_customer.{table})");
    let query = format!("select {}", Vec::from_iter(ledger.tables().iter().map(sum)).join(", "));
    let mut shards = Vec::from_iter(vitess.primaries("customer").iter().map(|it| it.admin()));
    let mut look = || Vec::from_iter(shards.iter_mut().flat_map(|it| it.rows(&query).remove(0)));
    let (mut sums, began) = (look(), Instant::now());
    let (mut changed, mut longest, mut ended) = (vec![began; sums.len()], Duration::ZERO, None);
    std::thread::scope(|scope| {
        let job = scope.spawn(|| timed(job).1);
        while ended.is_none_or(|ended| changed.iter().any(|it| *it <= ended)) {
            assert!(began.elapsed() < PATIENCE, "replication has not resumed");
            std::thread::sleep(Duration::from_millis(50));
            let (is_finished, new, now) = (job.is_finished(), look(), Instant::now());
            for ((old, new), changed) in sums.iter().zip(&new).zip(&mut changed) {
                if old != new {
                    longest = longest.max(now - std::mem::replace(changed, now));
                }
            }
            (sums, ended) = (new, ended.or(is_finished.then_some(now)));
        }
        (job.join().unwrap(), longest)
    })
}
