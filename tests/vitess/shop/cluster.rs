//! The shop's cluster, which is built once and shared.

use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::{Value, json};

use crate::harness::Vitess;
use crate::support::{Client, eventually};

/// A keyspace, on one side of a migration.
#[derive(Clone, Copy)]
pub struct Side {
    pub keyspace: &'static str,
    /// One tablet, or those of `-80` and `80-`.
    pub primaries: &'static [u32],
}

pub const COMMERCE: Side = Side { keyspace: "commerce", primaries: &[100] };
pub const CUSTOMER: Side = Side { keyspace: "customer", primaries: &[300, 400] };
/// The only replica, which is in [`COMMERCE`].
pub const REPLICA: u32 = 101;

impl Side {
    /// The index in `primaries` of the shard that has a shopper's rows.
    pub fn shard_of(self, shopper: u64) -> usize {
        (shopper >> 63) as usize % self.primaries.len()
    }
}

/// What a test may disturb.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Its own tables and workflows. Other tests run beside it.
    Workflow,
    /// Processes, and settings of a server or a keyspace. If it fails, the cluster is built anew.
    Cluster,
}

/// A turn on the cluster.
pub enum Shop {
    Shared(RwLockReadGuard<'static, Option<Vitess>>),
    Alone(RwLockWriteGuard<'static, Option<Vitess>>),
}

static CLUSTER: RwLock<Option<Vitess>> = RwLock::new(None);

impl Shop {
    pub fn take(reach: Reach) -> Self {
        loop {
            if reach == Reach::Workflow {
                let shared = CLUSTER.read().unwrap_or_else(PoisonError::into_inner);
                if shared.is_some() {
                    return Self::Shared(shared);
                }
            }
            let mut alone = CLUSTER.write().unwrap_or_else(PoisonError::into_inner);
            alone.get_or_insert_with(build);
            if reach == Reach::Cluster {
                return Self::Alone(alone);
            }
        }
    }

    /// Ends the cluster. The next turn gets a new one.
    #[allow(dead_code, reason = "for the oracle")]
    pub fn discard() {
        *CLUSTER.write().unwrap_or_else(PoisonError::into_inner) = None;
    }

    /// The cluster, to restart a process.
    pub fn alone(&mut self) -> &mut Vitess {
        match self {
            Self::Alone(cluster) => cluster.as_mut().unwrap(),
            Self::Shared(_) => panic!("this needs Reach::Cluster"),
        }
    }

    /// To be held while the routing rules or a vschema change: Vitess itself does not lock them.
    pub fn routing(&self) -> MutexGuard<'static, ()> {
        static ROUTING: Mutex<()> = Mutex::new(());
        ROUTING.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What a `vtctldclient` command prints.
    pub fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.run(command)).unwrap()
    }

    /// Adds a table to a keyspace's vschema, or replaces it.
    pub fn describe(&self, side: Side, table: &str, description: Value) {
        let _routing = self.routing();
        let mut vschema = self.json(&format!("GetVSchema {}", side.keyspace));
        vschema["tables"][table] = description;
        self.run(&format!("ApplyVSchema --vschema «{vschema}» {}", side.keyspace));
    }

    /// Applies DDL to every shard of a keyspace.
    pub fn apply(&self, side: Side, ddl: &str) {
        self.run(&format!("ApplySchema --sql «{ddl}» {}", side.keyspace));
    }

    /// A connection to each primary's MySQL, in the keyspace's database.
    pub fn admins(&self, side: Side) -> Vec<Client> {
        let connect = |uid: &u32| {
            let mut admin = self.tablet(*uid).admin();
            admin.execute(&format!("use vt_{}", side.keyspace));
            admin
        };
        side.primaries.iter().map(connect).collect()
    }

    /// Runs a statement on each primary's MySQL, and returns all rows, sorted.
    pub fn on(&self, side: Side, sql: &str) -> Vec<String> {
        let mut lines = Vec::from_iter(self.admins(side).iter_mut().flat_map(|it| it.lines(sql)));
        lines.sort();
        lines
    }

    /// Changes a keyspace's throttler, with the flags of `UpdateThrottlerConfig`.
    pub fn throttler(&self, side: Side, flags: &str) {
        self.run(&format!("UpdateThrottlerConfig {flags} {}", side.keyspace));
    }

    /// Waits until every primary's throttler gives an app this answer, as `OK` or `APP_DENIED`.
    pub fn await_throttler(&self, side: Side, app: &str, answer: &str) {
        await_throttler(self, side, app, answer);
    }
}

impl Deref for Shop {
    type Target = Vitess;

    fn deref(&self) -> &Vitess {
        match self {
            Self::Shared(cluster) => cluster.as_ref().unwrap(),
            Self::Alone(cluster) => cluster.as_ref().unwrap(),
        }
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        if let Self::Alone(cluster) = self
            && std::thread::panicking()
        {
            **cluster = None;
        }
    }
}

fn await_throttler(vitess: &Vitess, side: Side, app: &str, answer: &str) {
    for uid in side.primaries {
        let check = format!("CheckThrottler --app-name {app} --request-heartbeats zone1-{uid}");
        eventually(&format!("tablet {uid} answers {app} with {answer}"), || {
            let said: Value = serde_json::from_str(&vitess.run(&check)).unwrap();
            said["Check"]["response_code"] == answer
        });
    }
}

fn build() -> Vitess {
    let mut vitess = Vitess::start();
    vitess.add_shards(&[(100, "commerce/0"), (300, "customer/-80"), (400, "customer/80-")]);
    vitess.add_replicas(&[(REPLICA, "commerce/0")], &[]);
    // The top bit of `shopper` picks the shard, so nothing but a sequence keeps an id unique.
    let vschema = json!({"sharded": true, "vindexes": {"n": {"type": "numeric"}}});
    vitess.run(&format!("ApplyVSchema --vschema «{vschema}» customer"));
    vitess.run("RebuildKeyspaceGraph commerce customer");
    for side in [COMMERCE, CUSTOMER] {
        vitess.run(&format!("UpdateThrottlerConfig --enable --threshold 86400 {}", side.keyspace));
        await_throttler(&vitess, side, "vreplication", "OK");
    }
    vitess
}
