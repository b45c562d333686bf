//! Tables that move from `commerce` to `customer` under an [`Application`]'s writes, and in which a
//! row that is lost or applied twice shows.
//!
//! | table | key | each transaction |
//! | --- | --- | --- |
//! | `<name>_log` | none | appends a row |
//! | `<name>_counters` | `id` | raises a counter |
//! | `<name>_entries1`, `<name>_entries2`, ... | `id` | inserts, updates or deletes a row |
//!
//! All have the columns `id`, `account` and `n`. Even accounts are on `-80` and odd ones on `80-`, and a
//! transaction keeps to one account.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::application::Route;
use super::gate::connect;
use super::{Application, Gate, Vitess};
use crate::support::{Failure, eventually, wait_for};

const SOURCE: &str = "commerce";
const TARGET: &str = "customer";
const ACCOUNTS: u64 = 16;

/// Sides that differ and have not changed for this long will stay different.
const SETTLED: Duration = Duration::from_secs(10);

/// Which keyspaces have the shards `-80` and `80-`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub sharded_source: bool,
    pub sharded_target: bool,
}

impl Shape {
    pub const UNSHARDED: Self = Self { sharded_source: false, sharded_target: false };
    pub const SHARDED_SOURCE: Self = Self { sharded_source: true, sharded_target: false };
    pub const SHARDED_TARGET: Self = Self { sharded_source: false, sharded_target: true };
    pub const SHARDED: Self = Self { sharded_source: true, sharded_target: true };
}

pub struct Ledger {
    /// Its ids are the numbers of its transactions.
    pub application: Application,
    tables: Vec<(String, Kind)>,
}

impl Ledger {
    /// `commerce` on tablet 100, and 200 if it is sharded; `customer` likewise on 300 and 400.
    pub fn cluster(shape: Shape, tablet_flags: &[&str]) -> (Vitess, Gate) {
        let sources: &[_] = match shape.sharded_source {
            true => &[(100, "commerce/-80"), (200, "commerce/80-")],
            false => &[(100, "commerce/0")],
        };
        let targets: &[_] = match shape.sharded_target {
            true => &[(300, "customer/-80"), (400, "customer/80-")],
            false => &[(300, "customer/0")],
        };
        let mut vitess = Vitess::start();
        vitess.add_shards_with(&[sources, targets].concat(), tablet_flags);
        for (keyspace, sharded) in [(SOURCE, shape.sharded_source), (TARGET, shape.sharded_target)]
        {
            if sharded {
                let vschema =
                    json!({"sharded": true, "vindexes": {"bits": {"type": "reverse_bits"}}});
                vitess.run(&format!("ApplyVSchema --vschema «{vschema}» {keyspace}"));
            }
        }
        vitess.run(&format!("RebuildKeyspaceGraph {SOURCE} {TARGET}"));
        let gate = Gate::start(&vitess);
        (vitess, gate)
    }

    /// Creates so many tables in `commerce`, and starts the application.
    pub fn open(name: &str, tables: usize, vitess: &Vitess, gate: &Gate) -> Self {
        assert!(tables >= 3, "a ledger has a table of each kind");
        let mut all =
            vec![(format!("{name}_log"), Kind::Log), (format!("{name}_counters"), Kind::Counters)];
        all.extend((1..tables - 1).map(|it| (format!("{name}_entries{it}"), Kind::Entries)));

        let create: String = all.iter().map(|(table, kind)| kind.create(table)).collect();
        change_schema(vitess, &create);
        for keyspace in [SOURCE, TARGET] {
            describe(vitess, keyspace, all.iter().map(|(table, _)| table));
        }
        let mut client = connect(gate.address()).unwrap();
        let probe = Write::Insert.sql(&format!("{SOURCE}.{name}_log"), 0, 0);
        client.execute("begin");
        eventually("vtgate knows the tables", || client.run(&probe).is_ok());
        client.execute("rollback");
        Self { application: keep_books(gate, all.clone()), tables: all }
    }

    /// The log, the counters, and then the entries.
    pub fn tables(&self) -> Vec<String> {
        self.tables.iter().map(|(table, _)| table.clone()).collect()
    }

    /// Where the two keyspaces differ from each other, or from what the application was told, once
    /// replication has had its time. The application is held meanwhile.
    pub fn differences(&self, vitess: &Vitess) -> Vec<String> {
        let _held = self.application.hold();
        let (mut last, mut changed) = (None, Instant::now());
        let [source, target] = wait_for("the sides are equal, or have settled", || {
            let sides = [SOURCE, TARGET].map(|keyspace| self.read(vitess, keyspace));
            if last.as_ref() != Some(&sides) {
                (last, changed) = (Some(sides.clone()), Instant::now());
            }
            (sides[0] == sides[1] || changed.elapsed() > SETTLED).then_some(sides)
        });
        let mut found = [self.audit(SOURCE, &source), self.audit(TARGET, &target)].concat();
        for ((table, _), sides) in self.tables.iter().zip(source.iter().zip(&target)) {
            if let (Ok(source), Ok(target)) = sides {
                found.extend(
                    surplus(source, target).map(|it| format!("{table}: {TARGET} lacks {it}")),
                );
                found.extend(
                    surplus(target, source).map(|it| format!("{table}: {SOURCE} lacks {it}")),
                );
            }
        }
        found
    }

    /// Where the keyspace that gets the writes differs from what the application was told. It serves
    /// after a completion, when there is no other side.
    pub fn errors_in(&self, vitess: &Vitess, keyspace: &str) -> Vec<String> {
        let _held = self.application.hold();
        self.audit(keyspace, &self.read(vitess, keyspace))
    }

    /// Ends the application, and drops the tables that are left in `commerce`.
    pub fn close(self, vitess: &Vitess) {
        let tables = self.tables().join(", ");
        drop(self);
        change_schema(vitess, &format!("drop table if exists {tables}"));
    }

    /// The rows of each table, from the primaries' MySQL.
    fn read(&self, vitess: &Vitess, keyspace: &str) -> Vec<Result<Rows, Failure>> {
        let mut shards = Vec::from_iter(vitess.primaries(keyspace).iter().map(|it| it.admin()));
        let read = |(table, _): &(String, Kind)| {
            let mut rows = Rows::new();
            for shard in &mut shards {
                let query = format!("select id, account, n from vt_{keyspace}.{table}");
                for values in shard.run(&query)?.rows() {
                    let [id, account, n] = [0, 1, 2].map(|at| values[at].parse().unwrap());
                    *rows.entry(Row { id, account, n }).or_default() += 1;
                }
            }
            Ok(rows)
        };
        self.tables.iter().map(read).collect()
    }

    /// Holds a keyspace's tables to the acknowledged transactions, each applied once.
    fn audit(&self, keyspace: &str, side: &[Result<Rows, Failure>]) -> Vec<String> {
        let audit = |((table, kind), rows): (&(String, Kind), &Result<Rows, Failure>)| {
            let rows = match rows {
                Ok(rows) => rows,
                Err(failure) => return Some(format!("{keyspace}.{table}: {}", failure.message)),
            };
            let (expected, mut stored) = (self.expected(*kind), BTreeMap::<u64, u64>::new());
            for (row, count) in rows {
                *stored.entry(row.id).or_default() += row.n * count;
            }
            let ids = BTreeSet::from_iter(expected.keys().chain(stored.keys()));
            let wrong = Vec::from_iter(ids.into_iter().filter_map(|id| {
                let n = stored.get(id).unwrap_or(&0);
                let due = expected.get(id).unwrap_or(&(0..=0));
                (!due.contains(n)).then(|| format!("id {id}, whose n adds up to {n}, not {due:?}"))
            }));
            let (count, first) = (wrong.len(), wrong.first()?);
            Some(format!("{keyspace}.{table}: {count} ids are not as acknowledged, as {first}"))
        };
        self.tables.iter().zip(side).filter_map(audit).collect()
    }

    /// For each id of a table, the sums of `n` that the application's transactions can have left.
    fn expected(&self, kind: Kind) -> BTreeMap<u64, RangeInclusive<u64>> {
        let in_doubt = BTreeSet::from_iter(self.application.in_doubt());
        let mut numbers = in_doubt.clone();
        numbers.extend(self.application.acknowledged());
        let mut expected = BTreeMap::new();
        for number in numbers {
            let (write, id) = kind.write(number);
            let due = expected.entry(id).or_insert(0..=0);
            let (least, most) = (write.apply(*due.start()), write.apply(*due.end()));
            *due = match in_doubt.contains(&number) {
                true => least.min(*due.start())..=most.max(*due.end()),
                false => least..=most,
            };
        }
        expected
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    id: u64,
    account: u64,
    n: u64,
}

/// How often a table has each row.
type Rows = BTreeMap<Row, u64>;

/// Describes the rows that one side has more often than the other.
fn surplus(side: &Rows, other: &Rows) -> Option<String> {
    let more = side.iter().filter(|(row, count)| other.get(row).unwrap_or(&0) < count);
    let (first, _) = more.clone().next()?;
    Some(format!("{} rows, as {first:?}", more.count()))
}

#[derive(Clone, Copy)]
enum Kind {
    Log,
    Counters,
    Entries,
}

#[derive(Clone, Copy)]
enum Write {
    Insert,
    Count,
    Update,
    Delete,
}

/// Four transactions in a row have the same one.
fn account(number: u64) -> u64 {
    number / 4 % ACCOUNTS
}

impl Kind {
    fn create(self, table: &str) -> String {
        let key = if matches!(self, Self::Log) { "" } else { "primary key" };
        format!(
            "create table {table} (id bigint not null {key}, account bigint not null, n bigint not null);"
        )
    }

    /// What the transaction with this number does, and to which id.
    fn write(self, number: u64) -> (Write, u64) {
        match (self, number % 4) {
            (Self::Log, _) | (Self::Entries, 0 | 1) => (Write::Insert, number),
            (Self::Counters, _) => (Write::Count, account(number)),
            (Self::Entries, 2) => (Write::Update, number - 2),
            (Self::Entries, _) => (Write::Delete, number - 2),
        }
    }
}

impl Write {
    fn sql(self, table: &str, id: u64, account: u64) -> String {
        let insert = format!("insert into {table} (id, account, n) values ({id}, {account}, 1)");
        let row = format!("id = {id} and account = {account}");
        match self {
            Self::Insert => insert,
            Self::Count => format!("{insert} on duplicate key update n = n + 1"),
            Self::Update => format!("update {table} set n = n + 1 where {row}"),
            Self::Delete => format!("delete from {table} where {row}"),
        }
    }

    /// The id's `n` afterwards. 0 stands for no row.
    fn apply(self, n: u64) -> u64 {
        match self {
            Self::Insert | Self::Count => n + 1,
            Self::Update if n > 0 => n + 1,
            Self::Update | Self::Delete => 0,
        }
    }
}

fn keep_books(gate: &Gate, tables: Vec<(String, Kind)>) -> Application {
    let mut route = Route::default();
    Application::start(gate, move |client, number| {
        for (table, kind) in &tables {
            let (write, id) = kind.write(number);
            route.run(client, table, |table| write.sql(table, id, account(number)))?;
        }
        Ok(number)
    })
}

/// Runs DDL on the primaries of `commerce`.
fn change_schema(vitess: &Vitess, statements: &str) {
    for primary in vitess.primaries(SOURCE) {
        primary.admin().execute(&format!("use vt_{SOURCE}; {statements}"));
    }
    vitess.run(&format!("ReloadSchemaKeyspace --include-primary {SOURCE}"));
}

/// Adds tables to a keyspace's vschema, if it is sharded.
fn describe<'a>(vitess: &Vitess, keyspace: &str, tables: impl Iterator<Item = &'a String>) {
    let mut vschema: Value =
        serde_json::from_str(&vitess.run(&format!("GetVSchema {keyspace}"))).unwrap();
    if vschema["sharded"] == true {
        for table in tables {
            vschema["tables"][table] =
                json!({"column_vindexes": [{"column": "account", "name": "bits"}]});
        }
        vitess.run(&format!("ApplyVSchema --vschema «{vschema}» {keyspace}"));
    }
}
