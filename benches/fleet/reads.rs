//! Reading streams: through the proxy, and straight from the shards.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures_util::future::try_join_all;
use mysql_async::prelude::Queryable;

use crate::client::{Answer, scatter};
use crate::relay::Request;
use crate::report::Table;
use crate::shards::{ACCOUNT, Fleet, PASSWORD, WORKFLOW, WORKFLOW_ON_SHARD};
use crate::support::{Client, block_on, login};
use crate::timing::{Side, compare, timed};

pub const FIVE: &str = "id, workflow, state, cell, time_updated";
/// The same five columns, grouped.
pub const GROUPED: &str = "workflow, state, cell, count(*), sum(id), max(time_updated)";
pub const GROUP_BY: &str = "group by workflow, state, cell";
const STORED: &str = "id, workflow, source, pos, stop_pos, max_tps, max_replication_lag, cell, \
    tablet_types, time_updated, transaction_timestamp, state, message, db_name, rows_copied, tags, \
    time_heartbeat, workflow_type, time_throttled, component_throttled, reason_throttled, \
    workflow_sub_type, defer_secondary_keys, options";

/// The proxy's query for these columns of the workflow.
pub fn query(columns: &str) -> String {
    format!("select {columns} from _vt.vreplication where {WORKFLOW}")
}

pub fn select(fleets: impl Iterator<Item = Fleet>, time: Duration) -> Table {
    let mut table = Table::of_times("Select five columns", "shards × streams");
    for fleet in fleets {
        let [proxy, floor] = five_columns(&fleet);
        let [proxy, floor, driver] = compare([proxy, floor, by_driver(&fleet)], time);
        table.compare(fleet.size, &proxy, &[&floor, &driver]);
    }
    table
}

/// The proxy and the floor, which must both give the rows that the shards hold now.
pub fn five_columns(fleet: &Fleet) -> [Side<'_>; 2] {
    let (mut proxy, query) = (fleet.proxy(), query(FIVE));
    let mut floor = on_shards(fleet, FIVE, "");
    let expected = floor();
    assert_eq!(expected.count(), fleet.size.total());
    [side("vrproxy", &expected, move || proxy.run(&query)), side("floor", &expected, floor)]
}

/// The floor's queries through the proxy's MySQL driver, which decodes each row and drops it.
fn by_driver(fleet: &Fleet) -> Side<'_> {
    let connect = |shard| Client::connect(login(fleet.address(shard), ACCOUNT, PASSWORD)).unwrap();
    let mut clients: Vec<_> = fleet.shards.iter().map(connect).collect();
    let queries =
        fleet.statements(|table| format!("select {FIVE} from {table} where {WORKFLOW_ON_SHARD}"));
    Side::new("driver alone", move || {
        let counts = clients.iter_mut().zip(&queries).map(|(client, query)| {
            client.conn().query_fold(query, 0, |count, _: mysql_async::Row| count + 1)
        });
        let (counts, time) = timed(|| block_on(try_join_all(counts)).unwrap());
        assert_eq!(counts.iter().sum::<usize>(), fleet.size.total());
        time
    })
}

pub fn group(fleets: impl Iterator<Item = Fleet>, time: Duration) -> Table {
    let mut table = Table::of_times("Select five columns with GROUP BY", "shards × streams");
    for fleet in fleets {
        let (mut proxy, query) = (fleet.proxy(), format!("{} {GROUP_BY}", query(GROUPED)));
        let mut floor = on_shards(&fleet, FIVE, "");
        let mut partial = on_shards(&fleet, GROUPED, GROUP_BY);
        let (rows, groups, partial_groups) = (floor(), proxy.run(&query), partial());
        let single = |row: Vec<String>| {
            [&row[1], &row[2], &row[3], "1", &row[0], &row[4]].map(String::from).to_vec()
        };
        let expected = merged(rows.rows().map(single));
        assert_eq!(rows.count(), fleet.size.total());
        assert_eq!((groups.count(), &merged(groups.rows())), (expected.len(), &expected));
        assert_eq!(merged(partial_groups.rows()), expected);

        let sides = [
            side("vrproxy", &groups, move || proxy.run(&query)),
            side("floor", &rows, floor),
            side("GROUP BY on each shard", &partial_groups, partial),
        ];
        let [proxy, floor, partial] = compare(sides, time);
        table.compare(fleet.size, &proxy, &[&floor, &partial]);
    }
    table
}

/// Merges rows of [`GROUPED`] that belong to one group.
fn merged(rows: impl Iterator<Item = Vec<String>>) -> BTreeMap<Vec<String>, [u64; 3]> {
    let mut groups = BTreeMap::<_, [u64; 3]>::new();
    for row in rows {
        let number = |at: usize| row[at].parse::<u64>().unwrap();
        let [count, sum, max] = groups.entry(row[..3].to_vec()).or_default();
        (*count, *sum, *max) = (*count + number(3), *sum + number(4), number(5).max(*max));
    }
    groups
}

pub fn point(fleets: impl Iterator<Item = Fleet>, time: Duration) -> Vec<Table> {
    let mut times = Table::of_times("Select one stream by its key", "shards × streams");
    let heading = ["shards × streams", "shards asked", "requests", "statements"];
    let mut counts = Table::new("What selecting one stream sends", heading);
    for mut fleet in fleets {
        let (shard, id) = (fleet.shards.last().unwrap(), fleet.size.streams);
        let key = format!("customer/{}/{id}", shard.name);
        let query = format!("select {STORED} from _vt.vreplication where stream_key = '{key}'");
        let direct = format!("select {STORED} from {}.vreplication where id = {id}", shard.sidecar);
        let (mut proxy, mut connection) = (fleet.proxy(), fleet.connect(shard));
        let expected = connection.run(&direct);
        assert_eq!(expected.count(), 1);
        let sides = [
            side("vrproxy", &expected, || proxy.run(&query)),
            side("direct query", &expected, || connection.run(&direct)),
        ];
        let [own, direct] = compare(sides, time / 2);
        times.compare(fleet.size, &own, &[&direct]);

        let network = fleet.behind_relay(Duration::ZERO);
        let mut proxy = fleet.quiet_proxy();
        let mut read = || assert_eq!(proxy.run(&query).digest(), expected.digest());
        read();
        let requests: Vec<_> = network.observe(read).into_iter().flatten().collect();
        // Each shard has connections of its own.
        let asked = requests.iter().map(|it| it.from).collect::<HashSet<_>>();
        let statements = requests.iter().map(Request::statements).sum();
        let found = [asked.len(), requests.len(), statements];
        let cells = [fleet.size.to_string()].into_iter().chain(found.map(|it| it.to_string()));
        counts.line(cells);
    }
    vec![times, counts]
}

/// A side whose every answer must have the rows of `expected`.
fn side<'a>(
    name: &'static str,
    expected: &Answer,
    mut read: impl FnMut() -> Answer + 'a,
) -> Side<'a> {
    let expected = (expected.count(), expected.digest());
    Side::new(name, move || {
        let (answer, time) = timed(&mut read);
        assert_eq!((answer.count(), answer.digest()), expected, "{name} gave other rows");
        time
    })
}

fn on_shards(fleet: &Fleet, columns: &str, tail: &str) -> impl FnMut() -> Answer + use<> {
    let select =
        |table: &str| format!("select {columns} from {table} where {WORKFLOW_ON_SHARD} {tail}");
    let (mut connections, queries) = (fleet.connect_all(), fleet.statements(select));
    move || scatter(&mut connections, &queries)
}
