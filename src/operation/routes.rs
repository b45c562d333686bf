//! What Vitess's topology says of a move: where its traffic goes, and who holds a lock.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use super::migration::Migration;
use super::view::{ClusterView, untold};
use crate::cluster::ShardName;
use crate::error::{Error, Kind, Result, bail};
use crate::fleet::Access;
use crate::workflow::VitessLock;
use crate::workflow::facts::ShardState;
use crate::workflow::traffic::{CellRouting, SUFFIXES};

/// A cutover that has held its lock for longer than this has died, and writes no rule.
const LONGEST_CUTOVER: Duration = Duration::from_mins(10);

/// Of cells, tables, shards or streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Share {
    None,
    Some,
    All,
}

impl Share {
    /// `None` where there is nothing to count.
    pub fn of(items: impl IntoIterator<Item = bool>) -> Self {
        let share = |has| if has { Self::All } else { Self::None };
        let shares = items.into_iter().map(share);
        shares.reduce(|a, b| if a == b { a } else { Self::Some }).unwrap_or(Self::None)
    }

    pub fn rest(self) -> Self {
        match self {
            Self::None => Self::All,
            Self::Some => Self::Some,
            Self::All => Self::None,
        }
    }
}

/// Every cell's routing rules, and the records of two keyspaces' shards.
pub(super) struct TableRoutes {
    source_keyspace: String,
    cells: Vec<CellRouting>,
    records: BTreeMap<ShardName, ShardState>,
}

impl TableRoutes {
    pub async fn read(source: &str, target: &str, look: &ClusterView<'_>) -> Result<Self> {
        let vtctld = &look.cx.vtctld;
        let (cells, sources, targets) =
            tokio::try_join!(vtctld.routing(), vtctld.records(source), vtctld.records(target))
                .map_err(untold("the routing rules"))?;
        cells.first().ok_or_else(|| no_cell(target))?;
        let mut records = BTreeMap::new();
        for (keyspace, shards) in [(source, sources), (target, targets)] {
            let name = |shard| ShardName { keyspace: keyspace.into(), shard };
            records.extend(shards.into_iter().map(|(shard, record)| (name(shard), record)));
        }
        Ok(Self { source_keyspace: source.into(), cells, records })
    }

    /// For primaries, replicas and rdonly tablets, the keyspace to which each cell routes each of these
    /// tables of the source. `None` where it has no rule.
    pub fn rules(&self, tables: &[String]) -> [Vec<Option<&String>>; 3] {
        SUFFIXES.map(|suffix| {
            let names = tables.iter().map(|it| format!("{}.{it}{suffix}", self.source_keyspace));
            let names = Vec::from_iter(names);
            self.cells.iter().flat_map(|cell| names.iter().map(|it| cell.tables.get(it))).collect()
        })
    }

    /// Whether all traffic for these tables goes to the source, and no shard there refuses any.
    pub fn are_unswitched(&self, tables: &[String]) -> bool {
        self.rules(tables).iter().flatten().flatten().all(|to| **to == self.source_keyspace)
            && self.denying(tables).all(|shard| shard.keyspace != self.source_keyspace)
    }

    /// The shards that deny any of these tables.
    pub fn denying(&self, tables: &[String]) -> impl Iterator<Item = &ShardName> {
        self.records.keys().filter(|shard| self.denied(shard, tables) != Share::None)
    }

    pub fn denied(&self, shard: &ShardName, tables: &[String]) -> Share {
        let record = self.records.get(shard);
        Share::of(tables.iter().map(|table| record.is_some_and(|it| it.denied.contains(table))))
    }

    /// The names of a keyspace's shards whose primaries serve.
    pub fn serving(&self, keyspace: &str) -> Vec<String> {
        let serving =
            self.records.iter().filter(|(it, state)| it.keyspace == keyspace && state.is_serving);
        serving.map(|(name, _)| name.shard.clone()).collect()
    }
}

pub(super) fn no_cell(keyspace: &str) -> Error {
    Kind::Unreachable.error(format!("No cell serves keyspace {keyspace}."))
}

/// Every workflow's lock, and those of a move's two keyspaces.
pub(super) async fn locks(it: &Migration, look: &ClusterView<'_>) -> Result<Vec<VitessLock>> {
    let keyspaces = Vec::from_iter(BTreeSet::from([&*it.source_keyspace, &*it.keyspace]));
    let locks = look.cx.backends.shards.locks(&look.topology, Access::Write, &keyspaces).await;
    let Some(locks) = locks.map_err(untold("Vitess's locks"))? else {
        bail!(
            NotSupported,
            "{} has to see Vitess's locks, and can only in etcd. Use vtctldclient.",
            look.cx.action.name()
        );
    };
    Ok(locks.to_vec())
}

/// Vitess reads, changes and writes its routing rules with no lock, so one command can lose another's.
/// Says so if the holder of any of these locks may be at that.
pub(super) fn rival(locks: &[VitessLock]) -> Option<String> {
    let now = SystemTime::now();
    let mut cutovers = locks.iter().filter(|lock| lock.is_cutover());
    let is_busy = cutovers.any(|lock| !lock.is_older_than(LONGEST_CUTOVER, now));
    is_busy.then(|| "another workflow's cutover is under way: see vrproxy.locks".into())
}
