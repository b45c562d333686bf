//! Generated statements mean through the proxy what they mean on one plain table.
//!
//! `VRPROXY_SEED` and `VRPROXY_CASES` choose other statements, and more of them.

use crate::generate::{Generator, Statement};
use crate::oracle::{Oracle, awkward_cluster, difference};
use crate::support::*;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn send(
    db: &mut Client,
    statement: &Statement,
    inner: &str,
    prepared: bool,
) -> Result<Table, Failure> {
    let (sql, parameters) = statement.render(inner, prepared);
    if prepared { db.prepared(&sql, parameters) } else { db.run(&sql) }
}

/// The proxy and the judge, side by side.
struct Trial {
    oracle: Oracle,
    /// With the proxy's shortcuts on, and off.
    clients: [Client; 2],
    cluster: Cluster,
    _proxy: Proxy,
}

impl Trial {
    fn new() -> Self {
        let cluster = awkward_cluster();
        let proxy = cluster.proxy();
        let mut clients = [proxy.client(), proxy.client()];
        let mut oracle = Oracle::of(&cluster, &mut clients[0]);
        clients[1].execute("set vrproxy_shortcuts = 0");
        // In a strict mode an UPDATE fails on a bad conversion in any row that it happens to look at.
        for db in clients.iter_mut().chain([&mut oracle.db]) {
            db.execute("set sql_mode = 'ONLY_FULL_GROUP_BY', sql_safe_updates = 0");
        }
        // MySQL lets no subquery read the table that is being updated, so those read a copy.
        oracle.db.execute("create table earlier select * from vreplication");
        Self { oracle, clients, cluster, _proxy: proxy }
    }

    /// What operators set, on the shards themselves and in the judge's table.
    fn contents(&mut self) -> (Vec<String>, Vec<String>) {
        let of_shard = |shard: &Shard| {
            shard.admin().lines(&format!(
                "select concat('{}/', id), tags, cell from vreplication",
                shard.name()
            ))
        };
        let mut stored: Vec<_> = self.cluster.shards.iter().flat_map(of_shard).collect();
        let mut expected = self.oracle.db.lines("select stream_key, tags, cell from vreplication");
        stored.sort();
        expected.sort();
        (stored, expected)
    }
}

#[test]
fn selects_give_the_same_names_types_and_rows() {
    let (mut trial, seed, cases) =
        (Trial::new(), setting("VRPROXY_SEED", 1), setting("VRPROXY_CASES", 1000));
    let mut generator = Generator::new(seed);
    let (mut faults, mut with_rows) = (Vec::new(), 0);
    for _ in 0..cases {
        let statement = generator.select();
        let (sql, _) = statement.render("vreplication", false);
        for prepared in [false, true] {
            let expected = send(&mut trial.oracle.db, &statement, "vreplication", prepared);
            assert!(expected.is_ok(), "the generator wrote {sql}\n{expected:?}");
            with_rows += u64::from(
                !prepared && expected.as_ref().is_ok_and(|table| !table.values.is_empty()),
            );
            for (db, shortcuts) in trial.clients.iter_mut().zip([true, false]) {
                let actual = send(db, &statement, "vreplication", prepared);
                if let Some(fault) = difference(&expected, &actual, sql.contains(" limit ")) {
                    faults.push(format!(
                        "{sql}\n  prepared: {prepared}, shortcuts: {shortcuts}\n{fault}"
                    ));
                }
            }
        }
    }
    assert!(
        faults.is_empty(),
        "seed {seed}: {} faults\n{}",
        faults.len(),
        faults[..faults.len().min(12)].join("\n")
    );
    assert!(with_rows > cases / 2, "only {with_rows} statements found a row");
}

#[test]
fn updates_give_the_same_counts_and_the_same_table() {
    let (mut trial, seed, cases) =
        (Trial::new(), setting("VRPROXY_SEED", 1), setting("VRPROXY_CASES", 1000));
    let mut generator = Generator::new(seed);
    let before = trial.cluster.snapshot();
    let (mut refused, mut changing) = (0, 0);
    for _ in 0..cases {
        let statement = generator.update();
        let (prepared, shortcuts) = (generator.one_in(2), generator.one_in(2));
        let (sql, _) = statement.render("vreplication", false);
        let context = format!("seed {seed}, prepared: {prepared}, shortcuts: {shortcuts}\n{sql}");
        match send(
            &mut trial.clients[usize::from(!shortcuts)],
            &statement,
            "vreplication",
            prepared,
        ) {
            // The proxy's own rules: an `id` needs its shard, and `orders` its keyspace.
            Err(failure)
                if failure.code == 1052 && (sql.contains("id") || sql.contains("'orders'")) =>
            {
                refused += 1
            }
            // A workflow or a tablet that is named must exist where the statement looks for it.
            Err(failure)
                if failure.code == 1032 && (sql.contains("workflow") || sql.contains("tablet")) =>
            {
                refused += 1
            }
            Err(failure)
                if failure.code == 1049 && (sql.contains("keyspace") || sql.contains("shard")) =>
            {
                refused += 1
            }
            Err(failure) => panic!("{context}\n{failure:?}"),
            Ok(actual) => {
                let expected =
                    send(&mut trial.oracle.db, &statement, "earlier", prepared).expect(&context);
                let counts = |table: &Table| {
                    (
                        table.done.affected,
                        table.done.info.split("  Warnings").next().unwrap().to_owned(),
                    )
                };
                assert_eq!(counts(&actual), counts(&expected), "{context}");
                changing += u64::from(expected.done.affected > 0);
                trial
                    .oracle
                    .db
                    .execute("delete from earlier; insert into earlier select * from vreplication");
            }
        }
        let (stored, expected) = trial.contents();
        assert_eq!(stored, expected, "{context}");
    }
    assert!(
        refused < cases / 3 && changing > cases / 3,
        "{refused} were refused, {changing} changed a row"
    );
    let changes = trial.cluster.snapshot().changes_since(&before);
    assert!(
        changes.iter().all(|change| change.contains(" tags=") || change.contains(" cell=")),
        "{changes:?}"
    );
}
