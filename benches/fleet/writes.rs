//! Tagging a workflow: through the proxy, by the floor, by the proxy's statements alone, and by a
//! shell loop.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::client::scatter;
use crate::reads;
use crate::report::Table;
use crate::shards::{ACCOUNT, Fleet, PASSWORD, WORKFLOW, WORKFLOW_ON_SHARD};
use crate::support::mysql;
use crate::timing::{Samples, Side, compare_all, timed};

const DELAY: Duration = Duration::from_millis(5);

/// A tag that no stream has had, so that every write changes every row.
pub fn new_tag() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("tag{:06}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub fn tag_statement(tag: &str) -> String {
    format!("update _vt.vreplication set tags = '{tag}' where {WORKFLOW}")
}

pub fn tag(fleets: impl Iterator<Item = Fleet>, time: Duration) -> Table {
    let mut table = Table::of_times("Tag a workflow", "shards × streams");
    for fleet in fleets {
        let others = [by_floor(&fleet), by_protocol(&fleet), by_shell_loop(&fleet)];
        table.compare(fleet.size, &compare_all(by_proxies(&fleet).chain(others), time * 2));
    }
    table
}

pub fn delayed(fleets: impl Iterator<Item = Fleet>, time: Duration) -> Vec<Table> {
    let mut tables = ["Tag, with 5 ms to each shard", "Select, with 5 ms to each shard"]
        .map(|title| Table::of_times(title, "shards × streams"));
    for mut fleet in fleets {
        let _network = fleet.behind_relay(DELAY);
        let tags = compare_all(by_proxies(&fleet).chain([by_floor(&fleet)]), time / 2);
        let selects = compare_all(reads::five_columns(&fleet), time / 2);
        for (table, sides) in tables.iter_mut().zip([tags, selects]) {
            let is_delayed = |side: &Samples| side.percentile(1) >= DELAY.as_secs_f64() * 1e3;
            assert!(sides.iter().all(is_delayed), "the relay adds no delay");
            table.compare(fleet.size, &sides);
        }
    }
    tables.into()
}

/// A side whose `write` stores the tag that it is given, and returns how long that took.
fn side<'a>(
    name: &'static str,
    fleet: &'a Fleet,
    mut write: impl FnMut(&str) -> Duration + 'a,
) -> Side<'a> {
    Side::new(name, move || {
        let tag = new_tag();
        let time = write(&tag);
        fleet.assert_all(&format!("tags = '{tag}'"));
        time
    })
}

pub fn by_proxies(fleet: &Fleet) -> impl Iterator<Item = Side<'_>> {
    fleet.proxies().map(move |(name, mut proxy)| {
        side(name, fleet, move |tag| {
            let statement = tag_statement(tag);
            let (answer, time) = timed(|| proxy.run(&statement));
            assert_eq!(answer.affected as usize, fleet.size.total());
            time
        })
    })
}

fn updates(fleet: &Fleet, tag: &str) -> Vec<String> {
    fleet.statements(|table| format!("update {table} set tags = '{tag}' where {WORKFLOW_ON_SHARD}"))
}

fn by_floor(fleet: &Fleet) -> Side<'_> {
    let mut connections = fleet.connect_all();
    side("floor", fleet, move |tag| {
        let updates = updates(fleet, tag);
        timed(|| scatter(&mut connections, &updates)).1
    })
}

/// The proxy's three round trips (read; lock and update; commit), with no journal and no checks.
fn by_protocol(fleet: &Fleet) -> Side<'_> {
    let mut connections = fleet.connect_all();
    let isolation =
        fleet.statements(|_| "set session transaction isolation level read committed".into());
    scatter(&mut connections, &isolation);
    let read = fleet.statements(|table| {
        format!(
            "select id, workflow, tags from {table} where {WORKFLOW_ON_SHARD}; select @@read_only"
        )
    });
    let commit = fleet.statements(|_| "set autocommit = 1, wait_timeout = default".into());
    side("bare protocol", fleet, move |tag| {
        let write = fleet.statements(|table| {
            let rows = format!("id between 1 and {} and {WORKFLOW_ON_SHARD}", fleet.size.streams);
            format!(
                "set wait_timeout = 60, autocommit = 0; \
                 select id, workflow, tags from {table} where {rows} for update; \
                 update {table} set tags = '{tag}' where {rows}"
            )
        });
        timed(|| [&read, &write, &commit].map(|step| scatter(&mut connections, step))).1
    })
}

fn by_shell_loop(fleet: &Fleet) -> Side<'_> {
    // The client would use TLS, which no other side pays for.
    const LOOP: &str = r#"
        while [ $# != 0 ]; do
            "$MYSQL" --no-defaults --ssl-mode=DISABLED -h 127.0.0.1 -P "$1" -u "$ACCOUNT" -e "$2"
            shift 2
        done"#;
    let beside_server = || mysql().program().with_file_name("mysql").into();
    let client = std::env::var_os("MYSQL").unwrap_or_else(beside_server);
    let write = move |tag: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", LOOP, "sh"]);
        shell.env("MYSQL", &client).env("ACCOUNT", ACCOUNT).env("MYSQL_PWD", PASSWORD);
        for (shard, update) in fleet.shards.iter().zip(updates(fleet, tag)) {
            shell.args([fleet.address(shard).port().to_string(), update]);
        }
        let (status, time) = timed(|| shell.status().unwrap());
        assert!(status.success(), "the shell loop failed");
        time
    };
    side("shell loop", fleet, write).slow()
}
