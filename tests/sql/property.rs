//! Generated statements mean through the proxy what they mean on one plain table.
//!
//! `VRPROXY_SEED` and `VRPROXY_CASES` choose other statements, and more of them.

mod fairness;

use self::fairness::Rules;
use crate::generate::{Generator, Statement, Update};
use crate::oracle::{Oracle, awkward_cluster, difference};
use crate::support::*;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn cases() -> u64 {
    setting("VRPROXY_CASES", 1000)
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
    generator: Generator,
    seed: u64,
    oracle: Oracle,
    db: Client,
    /// Each shard's name, and an administrator's connection to it.
    shards: Vec<(String, Client)>,
    cluster: Cluster,
    _proxy: Proxy,
}

impl Trial {
    fn new() -> Self {
        let cluster = awkward_cluster();
        let proxy = cluster.proxy();
        let mut db = proxy.client();
        let mut oracle = Oracle::of(&cluster, &mut db);
        // In a strict mode an UPDATE fails on a bad conversion in any row that it happens to look at.
        for db in [&mut db, &mut oracle.db] {
            db.execute("set sql_mode = 'ONLY_FULL_GROUP_BY', sql_safe_updates = 0");
        }
        // MySQL lets no subquery read the table that is being updated, so those read a copy.
        oracle.db.execute("create table earlier select * from vreplication");
        let shards = cluster.shards.iter().map(|shard| (shard.name(), shard.admin())).collect();
        let seed = setting("VRPROXY_SEED", 1);
        Self { generator: Generator::new(seed), seed, oracle, db, shards, cluster, _proxy: proxy }
    }

    /// Sets the proxy's shortcuts, and returns how to describe a failure of the statement.
    fn prepare(&mut self, sql: &str, prepared: bool, shortcuts: bool) -> String {
        self.db.execute(&format!("set vrproxy_shortcuts = {}", u8::from(shortcuts)));
        format!("seed {}, prepared: {prepared}, shortcuts: {shortcuts}\n{sql}", self.seed)
    }

    /// Compares a query's answers in all four ways, and returns whether they have rows.
    fn select(&mut self, statement: &Statement) -> bool {
        let (sql, _) = statement.render("vreplication", false);
        let mut has_rows = false;
        for prepared in [false, true] {
            let expected = send(&mut self.oracle.db, statement, "vreplication", prepared);
            has_rows = !expected.as_ref().expect(&sql).values.is_empty();
            for shortcuts in [true, false] {
                let context = self.prepare(&sql, prepared, shortcuts);
                let actual = send(&mut self.db, statement, "vreplication", prepared);
                if let Some(fault) = difference(&expected, &actual, sql.contains(" limit ")) {
                    panic!("{context}\n{fault}");
                }
            }
        }
        has_rows
    }

    /// Compares an UPDATE's counts. Returns its description, and its changed rows unless it is refused.
    fn update(&mut self) -> (String, Option<u64>) {
        let Update { statement, filter } = self.generator.update();
        let (sql, _) = statement.render("vreplication", false);
        let (prepared, shortcuts) = (self.generator.one_in(2), self.generator.one_in(2));
        let context = self.prepare(&sql, prepared, shortcuts);
        let mut rules = Rules { filter: &filter, prepared, oracle: &mut self.oracle.db };
        let actual = match send(&mut self.db, &statement, "vreplication", prepared) {
            Err(failure) if rules.is_fair(&failure) => return (context, None),
            outcome => outcome.expect(&context).done,
        };
        let expected =
            send(&mut self.oracle.db, &statement, "earlier", prepared).expect(&context).done;
        let counts =
            |done: &Done| (done.affected, done.info.split("  Warnings").next().map(String::from));
        assert_eq!(counts(&actual), counts(&expected), "{context}");
        self.oracle
            .db
            .execute("delete from earlier; insert into earlier select * from vreplication");
        (context, Some(expected.affected))
    }

    /// Compares what operators set, on the shards themselves and in the judge's table.
    fn assert_same_table(&mut self, context: &str) {
        let of_shard = |(name, admin): &mut (String, Client)| {
            admin.lines(&format!("select concat('{name}/', id), tags, cell from vreplication"))
        };
        let mut stored: Vec<_> = self.shards.iter_mut().flat_map(of_shard).collect();
        let mut expected = self.oracle.db.lines("select stream_key, tags, cell from vreplication");
        stored.sort();
        expected.sort();
        assert_eq!(stored, expected, "{context}");
    }
}

#[test]
fn selects_give_the_same_names_types_and_rows() {
    let mut trial = Trial::new();
    let mut with_rows = 0;
    for _ in 0..cases() {
        let statement = trial.generator.select();
        with_rows += u64::from(trial.select(&statement));
    }
    assert!(with_rows > cases() / 2, "only {with_rows} statements found a row");
}

#[test]
fn lists_of_rows_select_the_same_streams() {
    let mut trial = Trial::new();
    let (cases, mut with_rows) = (cases() / 4, 0);
    for _ in 0..cases {
        let statement = trial.generator.select_by_list();
        with_rows += u64::from(trial.select(&statement));
    }
    assert!(with_rows > cases / 2, "only {with_rows} statements found a row");
}

#[test]
fn updates_give_the_same_counts_and_the_same_table() {
    let mut trial = Trial::new();
    let before = trial.cluster.snapshot();
    let (mut refused, mut changing) = (0, 0);
    for _ in 0..cases() {
        let (context, changed) = trial.update();
        trial.assert_same_table(&context);
        refused += u64::from(changed.is_none());
        changing += u64::from(changed > Some(0));
    }
    assert!(
        refused < cases() / 3 && changing > cases() / 3,
        "{refused} were refused, {changing} changed a row"
    );
    let changes = trial.cluster.snapshot().changes_since(&before);
    assert!(
        changes.iter().all(|change| change.contains(" tags=") || change.contains(" cell=")),
        "{changes:?}"
    );
}

#[test]
fn transactions_see_and_leave_the_same_table() {
    const STEPS: [&str; 4] = ["savepoint s", "savepoint s", "rollback to s", "select 1"];
    let mut trial = Trial::new();
    for _ in 0..cases() / 25 {
        let mut history = String::new();
        let mut both = |trial: &mut Trial, sql: &str, context: &str| {
            trial.db.execute(sql);
            trial.oracle.db.execute(sql);
            history += &format!("{context}\n{sql}\n");
        };
        both(&mut trial, "begin; savepoint s", "");
        for _ in 0..4 {
            let (context, _) = trial.update();
            let step = trial.generator.pick(&STEPS);
            both(&mut trial, step, &context);
            let statement = trial.generator.select_streams();
            trial.select(&statement);
        }
        let end = trial.generator.pick(&["commit", "commit", "rollback"]);
        both(&mut trial, end, "");
        trial.assert_same_table(&history);
    }
}
