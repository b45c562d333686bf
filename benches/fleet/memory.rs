//! The proxy's resident memory, and how it and the time grow with the streams.

use std::time::Duration;

use crate::proxy::Proxy;
use crate::reads::{self, FIVE, GROUP_BY, GROUPED, query};
use crate::report::{Report, Table, figure};
use crate::shards::{Fleet, Servers, Size};
use crate::timing::compare;
use crate::writes::{self, new_tag, tag_statement};

const MIB: f64 = 1024.0;
const CLIENTS: u32 = 1000;
const STATEMENTS: usize = 100_000;

pub fn scale(servers: &Servers, time: Duration) -> Vec<Table> {
    let [small, large] = [13, 130].map(|streams| servers.fleet(Size { shards: 128, streams }));
    let mut times = Table::of_times("Time at ten times the streams", "work");
    let tag = |fleet| writes::by_proxies(fleet).next().unwrap();
    let select = |fleet| reads::five_columns(fleet).next().unwrap();
    for (work, side) in [("tag", &tag as &dyn Fn(_) -> _), ("select", &select)] {
        let [mut many, mut few] = compare([side(&large), side(&small)], time);
        (many.name, few.name) = ("128 × 130", "128 × 13");
        times.compare(work, [&many, &few]);
    }

    let heading = ["statement", "128 × 13, MiB", "128 × 130, MiB", "ratio"];
    let mut memory = Table::new("Memory at ten times the streams", heading);
    for (name, columns) in [("select id", "id"), ("select five columns", FIVE), ("select *", "*")] {
        let [few, many] = [&small, &large].map(|fleet| {
            let (before, peak) = reading(fleet, columns);
            (peak - before) / MIB
        });
        memory.line([name.into(), figure(few), figure(many), figure(many / few)]);
    }
    vec![times, memory]
}

/// What a new proxy holds once it has reached every shard, and its peak over three reads.
fn reading(fleet: &Fleet, columns: &str) -> (f64, f64) {
    let mut proxy = fleet.proxy();
    assert_eq!(proxy.run("select id from _vt.vreplication where workflow = 'none'").count(), 0);
    let before = proxy.resident();
    for _ in 0..3 {
        assert_eq!(proxy.run(&query(columns)).count(), fleet.size.total());
    }
    (before, proxy.peak())
}

pub fn resident(report: &mut Report, servers: &Servers) {
    let fleet = |shards, streams| servers.fleet(Size { shards, streams });
    let mut line = |what: &str, found: f64, unit: &str| {
        report.figure(&format!("Memory {what}"), format!("{} {unit}", figure(found)));
    };

    let wide = fleet(256, 1);
    let mut proxy = wide.proxy();
    assert_eq!(proxy.run(&query("*")).count(), 256);
    assert_eq!(proxy.run(&tag_statement(&new_tag())).affected, 256);
    line("when idle with 256 shards, after a read and a write", proxy.resident() / MIB, "MiB");
    drop(proxy);

    let (_, peak) = reading(&fleet(128, 128), "*");
    line("at the peak of reading 16,384 whole rows", peak / MIB, "MiB");

    let small = fleet(2, 1);
    line("for each of 1,000 idle clients", per_client(&mut small.proxy()), "KiB");

    let mut proxy = small.proxy();
    (0..STATEMENTS / 10).for_each(|number| mixed_statement(&mut proxy, number));
    let early = proxy.resident();
    (STATEMENTS / 10..STATEMENTS).for_each(|number| mixed_statement(&mut proxy, number));
    let what = format!("gained from statement 10,000 ({} MiB) to 100,000", figure(early / MIB));
    line(&what, (proxy.resident() - early) / MIB, "MiB");
}

/// Each client has run a query before it falls idle.
fn per_client(proxy: &mut Proxy) -> f64 {
    let query = query(FIVE);
    proxy.run(&query);
    let before = proxy.resident();
    let mut clients: Vec<_> = (0..CLIENTS).map(|_| proxy.another_client()).collect();
    clients.iter_mut().for_each(|client| assert_eq!(client.run(&query).count(), 2));
    (proxy.resident() - before) / f64::from(CLIENTS)
}

/// Mostly reads, on a fleet of two streams; the failures come from new clients. No text comes twice,
/// so that any cache must be bounded.
fn mixed_statement(proxy: &mut Proxy, number: usize) {
    let distinct = format!("and tags <> 'n{number}'");
    match number % 50 {
        0 => assert_eq!(proxy.run(&tag_statement(&new_tag())).affected, 2),
        1 => assert!(proxy.another_client().attempt(&query(&format!("unknown{number}"))).is_err()),
        2 | 3 => {
            let grouped = format!("{} {distinct} {GROUP_BY}", query(GROUPED));
            assert_eq!(proxy.run(&grouped).count(), 1);
        }
        _ => assert_eq!(proxy.run(&format!("{} {distinct}", query(FIVE))).count(), 2),
    }
}
