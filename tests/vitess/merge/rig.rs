//! The cluster that these tests share, one at a time, and a group of workflows on it.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::cutover::rig::{Proxies, await_end};
use crate::harness::{Gate, Ledger, Shape, Tablet, Vitess};
use crate::support::*;

/// A cluster, with a proxy that finishes nothing by itself.
pub struct Site {
    pub db: Client,
    pub witness: Proxy,
    pub proxies: Proxies,
    pub gate: Gate,
    pub vitess: Vitess,
}

impl Site {
    pub fn new(shape: Shape, tablet_flags: &[&str]) -> Self {
        let (vitess, gate) = Ledger::cluster(shape, tablet_flags);
        let proxies = Proxies::new(&vitess);
        let witness = proxies.start_idle();
        Self { db: witness.client_as("admin"), witness, proxies, gate, vitess }
    }

    /// An unsharded source and a sharded target. `commerce/0` and `customer/-80` have a replica.
    pub fn with_replicas() -> Self {
        let mut site = Self::new(Shape::SHARDED_TARGET, &[]);
        site.vitess.add_replicas(&[(101, "commerce/0"), (301, "customer/-80")], &[]);
        site
    }

    /// Has another proxy's recovery end whatever is pending, and returns the last operation's status and detail.
    pub fn recover(&mut self) -> String {
        let _recovering = self.proxies.start();
        await_end(&mut self.db)
    }

    /// The primary of a shard, and its replica.
    pub fn tablets_of(&self, keyspace: &str, shard: &str) -> [&Tablet; 2] {
        let primary =
            self.vitess.primaries(keyspace).into_iter().find(|it| it.shard == shard).unwrap();
        let mut all =
            self.vitess.tablets().filter(|it| it.keyspace == keyspace && it.shard == shard);
        [primary, all.find(|it| it.uid != primary.uid).unwrap()]
    }

    /// Runs a query on each primary of `customer`.
    pub fn on_targets(&self, query: &str) -> Vec<String> {
        self.vitess.primaries("customer").iter().flat_map(|it| it.admin().lines(query)).collect()
    }

    /// Has the tablets of `customer` change a workflow's streams, without the proxy.
    pub fn set(&self, workflow: &str, assignments: &str) {
        for tablet in self.vitess.primaries("customer") {
            let update =
                format!("update _vt.vreplication set {assignments} where workflow = '{workflow}'");
            self.vitess.exec(tablet.uid, &update);
        }
    }
}

pub struct Shared(MutexGuard<'static, Option<Site>>);

impl Shared {
    /// Waits for the cluster's turn. After a test that failed, it is built anew.
    pub fn take() -> Self {
        static SHARED: Mutex<Option<Site>> = Mutex::new(None);
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        shared.get_or_insert_with(Site::with_replicas);
        Self(shared)
    }
}

impl Deref for Shared {
    type Target = Site;

    fn deref(&self) -> &Site {
        self.0.as_ref().unwrap()
    }
}

impl DerefMut for Shared {
    fn deref_mut(&mut self) -> &mut Site {
        self.0.as_mut().unwrap()
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if std::thread::panicking() {
            *self.0 = None;
        }
    }
}

/// A ledger whose three tables move in a workflow each. The name is also the tag.
pub struct Group {
    pub name: String,
    pub ledger: Ledger,
    /// Each workflow with its table. The first is the one that a merge keeps.
    pub members: Vec<(String, String)>,
}

impl Group {
    /// Made by MOVE TABLES, and copied.
    pub fn moving(name: &str, site: &mut Site) -> Self {
        let ledger = Ledger::open(name, 3, &site.vitess, &site.gate);
        let tables = ledger.tables().join(", ");
        let rows = site
            .db
            .rows(&format!("move tables {tables} from commerce to customer as {name} parallel 3"));
        let members = rows.into_iter().map(|row| (row[1].clone(), row[3].clone())).collect();
        let group = Self { name: name.into(), ledger, members };
        group.await_copy(site);
        group
    }

    /// Made by `vtctldclient` for these tables in this order, tagged, and copied.
    pub fn by_hand(name: &str, order: [usize; 3], site: &mut Site) -> Self {
        let ledger = Ledger::open(name, 3, &site.vitess, &site.gate);
        let member = |(at, table): (usize, usize)| {
            (format!("{name}_{}", at + 1), ledger.tables()[table].clone())
        };
        let members = Vec::from_iter(order.into_iter().enumerate().map(member));
        for (workflow, table) in &members {
            site.vitess.run(&command(
                workflow,
                &format!("create --source-keyspace commerce --tables {table}"),
            ));
            site.db.execute(&format!("workflow customer.{workflow} tags '{name}'"));
        }
        let group = Self { name: name.into(), ledger, members };
        group.await_copy(site);
        group
    }

    fn await_copy(&self, site: &mut Site) {
        site.db.execute(&self.statement("wait until phase = 'replicating' timeout '2m'"));
    }

    pub fn statement(&self, verb: &str) -> String {
        format!("workflows tagged '{}' {verb}", self.name)
    }

    pub fn merge(&self) -> String {
        self.statement(&format!("merge into {}", self.name))
    }

    /// Columns of every row that has to do with it, parked or not.
    pub fn rows(&self, site: &Site, columns: &str) -> Vec<String> {
        let name = &self.name;
        site.on_targets(&format!(
            "select {columns} from _vt.vreplication where convert(workflow using latin1)
             regexp '^(merged:)?{name}(_[0-9]+)?$' order by id"
        ))
    }

    /// Keeps a member running and from its source, until the application has left it behind.
    pub fn hold_back(&self, member: usize, site: &Site) {
        site.set(&self.members[member].0, "tablet_types = 'rdonly'");
        self.ledger.application.assert_writes();
    }

    pub fn let_go(&self, member: usize, site: &Site) {
        site.set(&self.members[member].0, "tablet_types = 'in_order:replica,primary'");
    }

    /// Asserts that there is the one workflow and nothing else, in this state.
    #[track_caller]
    pub fn assert_merged(&self, site: &Site, state: &str) {
        let whole = format!("{}|{state}|{}", self.name, self.tables().join(","));
        assert_eq!(self.streams(site), BTreeSet::from([whole]));
        assert!(
            self.rows(site, &format!("find_in_set('{}', tags) > 0", self.name))
                .iter()
                .all(|it| it == "1")
        );
    }

    /// Asserts that the members are as they were made, in these states.
    #[track_caller]
    pub fn assert_apart(&self, site: &Site, states: [&str; 3]) {
        let members = self.members.iter().zip(states);
        let members =
            members.map(|((workflow, table), state)| format!("{workflow}|{state}|{table}"));
        assert_eq!(self.streams(site), members.collect());
    }

    /// Asserts that both keyspaces have every acknowledged write once, and that more arrive.
    #[track_caller]
    pub fn assert_equal(&self, site: &Site) {
        self.ledger.application.assert_writes();
        assert_eq!(self.ledger.differences(&site.vitess), [""; 0]);
    }

    /// The distinct names, states and tables of its rows. None is parked, or has a `stop_pos`.
    #[track_caller]
    fn streams(&self, site: &Site) -> BTreeSet<String> {
        let describe = |line: String| {
            let [workflow, state, rest, source] = line.splitn(4, '|').collect::<Vec<_>>()[..]
            else {
                panic!()
            };
            assert_eq!(rest, "vt_customer", "{line}");
            let rules = source.split("match:\"").skip(1);
            let mut tables = Vec::from_iter(rules.map(|rule| rule.split('"').next().unwrap()));
            tables.sort();
            format!("{workflow}|{state}|{}", tables.join(","))
        };
        let columns = "workflow, state, concat(db_name, ifnull(stop_pos, '')), source";
        self.rows(site, columns).into_iter().map(describe).collect()
    }

    fn tables(&self) -> Vec<String> {
        Vec::from_iter(BTreeSet::from_iter(self.ledger.tables()))
    }

    /// Cancels its workflows, and drops its tables on both sides.
    pub fn discard(self, site: &Site) {
        for workflow in BTreeSet::from_iter(self.rows(site, "workflow")) {
            site.vitess.retry(&command(&workflow, "cancel"));
        }
        self.ledger.close(&site.vitess);
    }
}

/// The `vtctldclient` command for an action on a workflow of `customer`.
pub fn command(workflow: &str, action: &str) -> String {
    format!("MoveTables --target-keyspace customer --workflow {workflow} {action}")
}
