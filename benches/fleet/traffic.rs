//! What each kind of write sends to the shards, as a relay sees it.

use std::time::Duration;

use crate::reads::{self, GROUP_BY, GROUPED};
use crate::relay::Request;
use crate::report::Table;
use crate::shards::{Fleet, WORKFLOW};
use crate::writes::new_tag;

/// In the texts, `{}` stands for the value that is written.
struct Write {
    name: &'static str,
    assignment: &'static str,
    /// What then holds for every stream.
    outcome: &'static str,
    /// Two values, the second of which the streams began with. `None` means new tags.
    values: Option<[&'static str; 2]>,
    in_transaction: bool,
}

const TAG: Write = Write {
    name: "set tags",
    assignment: "tags = '{}'",
    outcome: "tags = '{}'",
    values: None,
    in_transaction: false,
};

const WRITES: [Write; 7] = [
    TAG,
    Write {
        name: "tag_add",
        assignment: "tags = tag_add(tags, '{}')",
        outcome: "tags like '%,{}'",
        ..TAG
    },
    Write {
        name: "an expression for each stream",
        assignment: "tags = concat('{}-', id)",
        outcome: "tags = concat('{}-', id)",
        ..TAG
    },
    Write { name: "set tags, in a transaction", in_transaction: true, ..TAG },
    Write {
        name: "stop, start",
        assignment: "state = '{}'",
        outcome: "state = '{}'",
        values: Some(["Stopped", "Running"]),
        ..TAG
    },
    Write {
        name: "set on_ddl",
        assignment: "on_ddl = '{}'",
        outcome: "(source like '%on_ddl:STOP%') = ('{}' = 'STOP')",
        values: Some(["STOP", "IGNORE"]),
        ..TAG
    },
    Write {
        name: "on_ddl, by an expression",
        assignment: "on_ddl = upper('{}')",
        outcome: "(source like '%on_ddl:EXEC%') = ('{}' = 'exec')",
        values: Some(["exec", "ignore"]),
        ..TAG
    },
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Count {
    /// Round trips in a row.
    trips: usize,
    statements: usize,
}

pub fn count(fleets: impl Iterator<Item = Fleet>) -> Vec<Table> {
    let (sizes, counts): (Vec<_>, Vec<_>) = fleets.map(|it| (it.size, observe(it))).unzip();
    let heading = || {
        let sizes = sizes.iter().map(ToString::to_string);
        ["write".into()].into_iter().chain(sizes)
    };
    let mut trips = Table::new("Round trips in a row", heading());
    let mut statements = Table::new("Statements sent, for each shard", heading());
    for (at, write) in WRITES.iter().enumerate() {
        let found: Vec<_> = sizes.iter().zip(&counts).map(|(size, all)| (size, all[at])).collect();
        let name = || [write.name.to_owned()].into_iter();

        let cells = found.iter().map(|(_, count)| count.trips.to_string());
        trips.line(name().chain(cells));

        let cells = found.iter().map(|(size, count)| {
            format!("{:.1}", count.statements as f64 / f64::from(size.shards))
        });
        statements.line(name().chain(cells));
    }
    vec![trips, statements]
}

/// Counts each write twice and keeps the lower count, since a stall can only add to it.
fn observe(mut fleet: Fleet) -> [Count; WRITES.len()] {
    let network = fleet.behind_relay(Duration::ZERO);
    let mut proxy = fleet.quiet_proxy();
    proxy.run(&format!("{} {GROUP_BY}", reads::query(GROUPED)));
    WRITES.map(|write| {
        let values = write.values.map_or_else(|| [new_tag(), new_tag()], |it| it.map(String::from));
        let [first, second] = values.map(|value| {
            let assignment = write.assignment.replace("{}", &value);
            let update = format!("update _vt.vreplication set {assignment} where {WORKFLOW}");
            let script = if write.in_transaction {
                vec!["begin", &update, "commit"]
            } else {
                vec![&*update]
            };
            let trips = network.observe(|| script.iter().for_each(|sql| drop(proxy.run(sql))));
            fleet.assert_all(&write.outcome.replace("{}", &value));
            let statements = trips.iter().flatten().map(Request::statements).sum();
            assert!(statements >= fleet.shards.len(), "the write did not go through the relay");
            Count { trips: trips.len(), statements }
        });
        first.min(second)
    })
}
