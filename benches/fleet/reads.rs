//! Reading streams: through the proxy, and straight from the shards.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use futures_util::future::try_join_all;
use mysql_async::prelude::Queryable;

use crate::client::{Answer, scatter};
use crate::proxy::Proxy;
use crate::relay::Request;
use crate::report::Table;
use crate::shards::{ACCOUNT, Fleet, PASSWORD, WORKFLOW, WORKFLOW_ON_SHARD};
use crate::support::{Client, block_on, login};
use crate::timing::{Side, compare_all, timed};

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
        let sides = five_columns(&fleet).chain([by_driver(&fleet)]);
        table.compare(fleet.size, &compare_all(sides, time));
    }
    table
}

/// The proxies and the floor, which must all give the rows that the shards hold now.
pub fn five_columns(fleet: &Fleet) -> impl Iterator<Item = Side<'_>> {
    let mut floor = on_shards(fleet, FIVE, "");
    let expected = floor();
    assert_eq!(expected.count(), fleet.size.total());
    by_proxies(fleet, &query(FIVE), &expected).chain([side("floor", &expected, floor)])
}

fn by_proxies<'a>(
    fleet: &'a Fleet,
    query: &str,
    expected: &Answer,
) -> impl Iterator<Item = Side<'a>> + use<'a> {
    let by_proxy = |(name, mut proxy): (_, Proxy)| {
        let query = query.to_owned();
        side(name, expected, move || proxy.run(&query))
    };
    Vec::from_iter(fleet.proxies().map(by_proxy)).into_iter()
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
        let query = format!("{} {GROUP_BY}", query(GROUPED));
        let mut floor = on_shards(&fleet, FIVE, "");
        let mut partial = on_shards(&fleet, GROUPED, GROUP_BY);
        let (rows, groups, partial_groups) = (floor(), fleet.proxy().run(&query), partial());
        let single = |row: Vec<String>| {
            [&row[1], &row[2], &row[3], "1", &row[0], &row[4]].map(String::from).to_vec()
        };
        let expected = merged(rows.rows().map(single));
        assert_eq!(rows.count(), fleet.size.total());
        assert_eq!((groups.count(), &merged(groups.rows())), (expected.len(), &expected));
        assert_eq!(merged(partial_groups.rows()), expected);

        let sides = by_proxies(&fleet, &query, &groups).chain([
            side("floor", &rows, floor),
            side("GROUP BY on each shard", &partial_groups, partial),
        ]);
        table.compare(fleet.size, &compare_all(sides, time));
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
        let mut connection = fleet.connect(shard);
        let expected = connection.run(&direct);
        assert_eq!(expected.count(), 1);
        let direct = side("direct query", &expected, || connection.run(&direct));
        let sides = by_proxies(&fleet, &query, &expected).chain([direct]);
        times.compare(fleet.size, &compare_all(sides, time / 2));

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
