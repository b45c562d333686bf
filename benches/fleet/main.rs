//! Measures vrproxy beside direct queries to the shards, and beside Vitess's own tools.
//!
//! Run it with `scripts/bench`. `docs/performance.md` gives the method and the headline ratios. A
//! side that fails to do its work ends the run.

#[allow(dead_code, unused_imports)]
#[path = "../../tests/vitess/harness/mod.rs"]
mod harness;
#[path = "../../tests/support/mod.rs"]
mod support;

mod client;
mod copy;
mod crowd;
mod cutover;
mod emergency;
mod groups;
mod journal;
mod memory;
mod merge;
mod proxy;
mod reads;
mod relay;
mod report;
mod shards;
mod timing;
mod traffic;
mod vitess;
mod vtctld;
mod writes;

use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};

use report::Report;
use shards::{Servers, Size};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Tag a workflow, beside the floor and a shell loop
    Tag,
    /// Select five columns, beside the floor
    Select,
    /// The same with GROUP BY
    Group,
    /// Select one stream by its key, beside a direct query
    Point,
    /// Tag and select with 5 ms between the client and each shard
    Delay,
    /// Count the round trips and statements of each kind of write
    Trips,
    /// Time and memory at ten times the streams
    Scale,
    /// Memory: idle, reading, for each client, and over 100,000 statements
    Memory,
    /// Stop a workflow in five kinds of trouble, beside the same stop alone
    Emergency,
    /// Count the shards' reads for 200 equal queries
    Crowd,
    /// Write beside a large pending change, and search 100,000 changes
    Journal,
    /// Read the newest of 200,000 changes, beside the newest of 20
    History,
    /// A group's verbs among 160,000 streams, and its progress beside many VDiffs
    Members,
    /// Select, tag, stop and monitor 1,024 shards
    Largest,
    /// Tag a workflow on real Vitess, beside vtctlclient
    VitessTag,
    /// List streams on real Vitess, beside GetWorkflows
    VitessList,
    /// Stop a workflow on real Vitess, beside WorkflowUpdate
    VitessStop,
    /// Stop a group of 100 workflows on real Vitess, beside one bare call to each tablet
    VitessGroup,
    /// How long a switch refuses writes on real Vitess, beside vtctldclient
    VitessSwitch,
    /// Cut over 8 workflows on real Vitess by MERGE and one switch, beside a vtctldclient loop
    VitessCutover,
    /// How long a merge of 8 and of 32 workflows pauses replication on real Vitess, and its calls
    VitessMerge,
    /// Copy 8 tables on real Vitess with PARALLEL 4, beside one workflow
    VitessCopy,
}

/// Measures vrproxy, and prints Markdown tables. VRPROXY_BIN names another binary to measure.
/// VRPROXY_BASELINE names a second one, which alternates with it in the parts from tag to delay, and in history.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// What to measure [default: everything]
    parts: Vec<Part>,
    /// Numbers of shards, up to 256. Real Vitess has 2; the parts from scale to largest have their own
    #[arg(long, value_delimiter = ',', default_value = "2,32,128,256",
          value_parser = clap::value_parser!(u32).range(1..=256))]
    shards: Vec<u32>,
    /// Numbers of streams on each shard
    #[arg(long, value_delimiter = ',', default_value = "1,128",
          value_parser = clap::value_parser!(u32).range(1..=1000))]
    streams: Vec<u32>,
    /// How long each comparison runs; longer if it has not had its minimum of rounds
    #[arg(long, default_value = "2s", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Let the shards commit without waiting for the disk. The proxy's journal still waits
    #[arg(long)]
    no_sync: bool,
    /// Put the headline ratios of a whole run into docs/performance.md
    #[arg(long, conflicts_with_all = ["parts", "shards", "streams", "no_sync"])]
    write: bool,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, part: Part) -> bool {
        self.parts.is_empty() || self.parts.contains(&part)
    }

    fn sizes(&self) -> Vec<Size> {
        let sizes = |&streams| self.shards.iter().map(move |&shards| Size { shards, streams });
        self.streams.iter().flat_map(sizes).collect()
    }
}

fn main() {
    if !std::env::args().any(|argument| argument == "--bench") {
        return eprintln!("Run the benchmark with scripts/bench.");
    }
    let (options, start) = (Options::parse(), Instant::now());
    let mut report = Report::begin(!options.no_sync);
    on_mysql(&options, &mut report);
    vitess::measure(&options, &mut report);
    if options.wants(Part::VitessSwitch) {
        cutover::pause(&mut report);
    }
    if options.wants(Part::VitessCutover) {
        merge::cutover(&mut report);
    }
    if options.wants(Part::VitessMerge) {
        merge::pause(&mut report);
    }
    if options.wants(Part::VitessCopy) {
        copy::measure(&mut report, !options.no_sync);
    }
    report.end();
    eprintln!("The run took {} s.", start.elapsed().as_secs());
    if options.write {
        report.write(&support::root().join("docs/performance.md"));
    }
}

/// The parts that need MySQL servers and no Vitess.
fn on_mysql(options: &Options, report: &mut Report) {
    let (servers, sizes, time) = (Servers::new(!options.no_sync), options.sizes(), options.time);
    let fleets = || sizes.iter().map(|size| servers.fleet(*size));
    for part in Part::value_variants().iter().filter(|part| options.wants(**part)) {
        match part {
            Part::Tag => report.add(vec![writes::tag(fleets(), time)]),
            Part::Select => report.add(vec![reads::select(fleets(), time)]),
            Part::Group => report.add(vec![reads::group(fleets(), time)]),
            Part::Point => report.add(reads::point(fleets(), time)),
            Part::Delay => report.add(writes::delayed(fleets(), time)),
            Part::Trips => report.add(traffic::count(fleets())),
            Part::Scale => report.add(memory::scale(&servers, time)),
            Part::Memory => memory::resident(report, &servers),
            Part::Emergency => emergency::measure(report),
            Part::Crowd => crowd::equal_reads(report, &servers),
            Part::Journal => {
                journal::beside_a_pending_change(report, time);
                journal::history(report, &servers);
            }
            Part::History => journal::end_of_history(report, time),
            Part::Members => {
                groups::among_many_streams(report, &servers, time);
                groups::ready_of_many_workflows(report, &servers, time);
                groups::beside_old_vdiffs(report, &servers);
            }
            Part::Largest => crowd::largest_fleet(report, &servers),
            Part::VitessTag
            | Part::VitessList
            | Part::VitessStop
            | Part::VitessGroup
            | Part::VitessSwitch
            | Part::VitessCutover
            | Part::VitessMerge
            | Part::VitessCopy => {}
        }
    }
}
