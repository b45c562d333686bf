//! Very many clients, and very many shards.

use std::thread::sleep;
use std::time::Duration;

use crate::client::scatter;
use crate::reads::query;
use crate::report::{Report, figure};
use crate::shards::{Servers, Size, WORKFLOW};
use crate::timing::timed;
use crate::writes::{new_tag, tag_statement};

pub fn equal_reads(report: &mut Report, servers: &Servers) {
    const CLIENTS: usize = 200;
    const DASHBOARD: &str = "select * from vrproxy.workflows";
    let fleet = servers.fleet(Size { shards: 128, streams: 1 });
    let proxy = fleet.proxy();
    let mut clients = Vec::from_iter((0..CLIENTS).map(|_| proxy.another_client()));
    let mut rows_read_for = |count| {
        let before = fleet.rows_read();
        let answer = scatter(&mut clients[..count], &vec![DASHBOARD.to_owned(); count]);
        assert_eq!(answer.count(), count);
        fleet.rows_read() - before
    };
    // A round of the monitor can only add to a count.
    let alone = (0..3).map(|_| rows_read_for(1)).min().unwrap();
    assert!(alone >= fleet.size.total(), "the servers do not count their reads");
    let together = (0..5).map(|_| rows_read_for(CLIENTS)).max().unwrap();
    report.figure(
        "200 clients that send one query at once, on 128 shards",
        format!("{} reads of each shard", together.div_ceil(alone)),
    );
}

pub fn largest_fleet(report: &mut Report, servers: &Servers) {
    /// Six rounds of the monitor.
    const WATCH: Duration = Duration::from_secs(60);
    let fleet = servers.fleet(Size { shards: 1024, streams: 157 });
    let (mut proxy, total, tag) = (fleet.proxy(), fleet.size.total(), new_tag());
    let set_state =
        |state| format!("update _vt.vreplication set state = '{state}' where {WORKFLOW}");

    let (rows, select) = timed(|| proxy.run(&query("*")).count());
    assert_eq!(rows, total);
    let (_, tagging) = timed(|| proxy.run(&tag_statement(&tag)));
    let (_, stop) = timed(|| proxy.run(&set_state("Stopped")));
    fleet.assert_all(&format!("tags = '{tag}' and state = 'Stopped'"));
    proxy.run(&set_state("Running"));
    let times = [select, tagging, stop].map(|time| figure(time.as_secs_f64()));
    report.figure(
        "`select *`, tag and stop, on 1,024 shards with 160,768 streams",
        format!("{} s", times.join(", ")),
    );

    // The first rounds after a write record what it changed.
    sleep(WATCH / 3);
    let (before, rows_read) = (proxy.processor_time(), fleet.rows_read());
    sleep(WATCH);
    let share = (proxy.processor_time() - before).div_duration_f64(WATCH);
    assert!(fleet.rows_read() - rows_read >= 4 * total, "the monitor has not read the streams");
    report.figure("The monitor on that fleet", format!("{}% of a core", figure(100.0 * share)));
}
