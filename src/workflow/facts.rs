//! What is known of the cluster beside the streams' rows. A fetch that has failed is a [`Gap`], and
//! never an empty answer; so is a fact that nobody has asked for.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;
use std::time::SystemTime;

use super::schema::ShardSchema;
use super::traffic::{CellRouting, CellServing};
use super::vdiff::Vdiff;
use super::{CopyRate, Tables, VitessLock};
use crate::cluster::{ShardName, StreamKey, TabletAlias, WorkflowKey};
use crate::error::excerpt;

pub(crate) type Fact<T> = Result<T, Gap>;

/// Why there is no fact. Of two gaps, the greater is the one to report.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gap {
    /// The configuration has no way to it, as where the shards are listed.
    Unconfigured,
    /// With the cause.
    Unknown(Arc<str>),
}

impl Gap {
    fn not_fetched() -> Self {
        Self::Unknown("it was not asked for".into())
    }
}

/// What a check or a column needs to have fetched for a workflow. Each is a field of [`Facts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Primaries,
    Tablets,
    Privileges,
    Routing,
    Serving,
    Records,
    Locks,
    Journal,
    Logs,
    /// [`Self::Primaries`] and [`Self::Logs`], if a stream has fallen quiet.
    Silence,
    /// With the logs, where there are any runs.
    Vdiffs,
    Partner,
    Schemas,
    /// If a table has a cascading key to one outside its workflow.
    Moves,
    Sequences,
}

pub(crate) struct Facts {
    pub now: SystemTime,
    /// The keyspaces whose names the user may be told. `None` is all.
    pub visible: Option<Vec<String>>,
    /// Of the shards on either side.
    pub primaries: Keyed<ShardName, Primary>,
    /// Every tablet of the shards on either side.
    pub tablets: Keyed<ShardName, Vec<TabletState>>,
    /// The cells of each alias.
    pub cell_aliases: Fact<BTreeMap<String, Vec<String>>>,
    /// For a source's shard, whether its tablet may create and run streams.
    pub privileges: Keyed<ShardName, bool>,
    pub routing: Fact<Vec<CellRouting>>,
    /// By keyspace.
    pub serving: Keyed<String, Vec<CellServing>>,
    /// By keyspace and shard, with the shards that have no tablet.
    pub records: Keyed<String, BTreeMap<String, ShardState>>,
    pub locks: Fact<Arc<[VitessLock]>>,
    pub journal: Fact<History>,
    /// By shard and stream. A stream that has logged nothing has no entry.
    pub logs: Keyed<ShardName, HashMap<i64, Log>>,
    /// The runs that a verdict rests on, oldest first.
    pub vdiffs: Keyed<WorkflowKey, Vec<Vdiff>>,
    /// Whether a reverse workflow's partner exists.
    pub has_partner: Keyed<WorkflowKey, bool>,
    pub schemas: Keyed<ShardName, ShardSchema>,
    /// Every forward MoveTables of the cluster.
    pub moves: Fact<Vec<Move>>,
    /// By table. One that is empty has no entry.
    pub greatest_ids: Keyed<ShardName, HashMap<String, i128>>,
    /// `None` where the sequence has no table, or no row.
    pub sequences: Keyed<SequenceName, Option<Sequence>>,
    /// As the monitor has seen them, for the workflows that are copying.
    pub rates: HashMap<WorkflowKey, CopyRate>,
}

impl Facts {
    /// Nothing is known yet.
    pub fn new(now: SystemTime, visible: Option<Vec<String>>) -> Self {
        Self {
            now,
            visible,
            primaries: Keyed::default(),
            tablets: Keyed::default(),
            cell_aliases: Err(Gap::not_fetched()),
            privileges: Keyed::default(),
            routing: Err(Gap::not_fetched()),
            serving: Keyed::default(),
            records: Keyed::default(),
            locks: Err(Gap::not_fetched()),
            journal: Err(Gap::not_fetched()),
            logs: Keyed::default(),
            vdiffs: Keyed::default(),
            has_partner: Keyed::default(),
            schemas: Keyed::default(),
            moves: Err(Gap::not_fetched()),
            greatest_ids: Keyed::default(),
            sequences: Keyed::default(),
            rates: HashMap::new(),
        }
    }

    pub fn is_visible(&self, keyspace: &str) -> bool {
        self.visible.as_ref().is_none_or(|all| all.iter().any(|it| it == keyspace))
    }

    /// The name of something in a keyspace, as the user may be told it.
    pub fn show(&self, keyspace: &str, name: impl std::fmt::Display) -> String {
        if self.is_visible(keyspace) { excerpt(&name.to_string()) } else { "(hidden)".into() }
    }

    pub fn show_shard(&self, shard: &ShardName) -> String {
        self.show(&shard.keyspace, shard)
    }
}

/// Borrows a fact, for `?`.
pub(crate) fn known<T>(fact: &Fact<T>) -> Fact<&T> {
    fact.as_ref().map_err(Gap::clone)
}

/// A fact for each shard, keyspace or workflow. One that is not among them is unknown.
pub(crate) struct Keyed<K, V>(pub HashMap<K, Fact<V>>);

impl<K: Eq + Hash, V> Keyed<K, V> {
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Fact<&V>
    where
        K: Borrow<Q>,
    {
        self.0.get(key).map_or_else(|| Err(Gap::not_fetched()), known)
    }
}

impl<K, V> Default for Keyed<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash, V> FromIterator<(K, Fact<V>)> for Keyed<K, V> {
    fn from_iter<T: IntoIterator<Item = (K, Fact<V>)>>(facts: T) -> Self {
        Self(facts.into_iter().collect())
    }
}

/// The vttablet of a shard's primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Primary {
    Answers,
    Down,
    /// The topology has no tablet in the shard.
    Gone,
}

#[derive(Clone, Debug)]
pub(crate) struct TabletState {
    pub alias: TabletAlias,
    /// As `tablet_types` names it; empty for a type that no stream reads.
    pub tablet_type: &'static str,
    /// `None` for one that has shut down in good order, which Vitess passes over.
    pub answers: Option<bool>,
}

/// A shard's record in the global topology.
#[derive(Clone, Debug, Default)]
pub(crate) struct ShardState {
    pub is_serving: bool,
    /// The tables for which its primary refuses queries.
    pub denied: BTreeSet<String>,
}

/// What the journal has on the workflows.
#[derive(Default)]
pub(crate) struct History {
    /// The oldest change that is not finished.
    pub pending: HashMap<WorkflowKey, PendingSince>,
    /// The change that has stopped a stream, if that was the proxy's last word on its state.
    pub stops: HashMap<StreamKey, u64>,
}

#[derive(Clone, Copy)]
pub(crate) struct PendingSince {
    pub change: u64,
    pub since: SystemTime,
}

/// What `vreplication_log` has on a stream. The times are Unix seconds, by its shard's clock.
#[derive(Clone, Debug, Default)]
pub(crate) struct Log {
    pub created: Option<i64>,
    /// The last entry. Every start, stop and error makes or repeats one.
    pub last: i64,
    pub last_message: String,
    /// When it last halted at a DDL, or met an error in the data.
    pub damaged: Option<i64>,
}

pub(crate) struct Move {
    pub workflow: WorkflowKey,
    pub source_keyspace: String,
    pub tables: Tables,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct SequenceName {
    pub keyspace: String,
    pub table: String,
}

/// The row of a sequence's table. Its tablet hands out the `cache` ids below `next_id` from memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sequence {
    pub next_id: i128,
    pub cache: i128,
}
