//! Pruning and pushdown: the shards that a condition can hold on, and what each may leave out.
//!
//! Only a stream's identity is used for this. It never changes, so that a transaction's own writes
//! cannot make a row match that was left out.

mod restriction;
mod simplify;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) use self::restriction::{Dimension, Restriction};
use super::Place;
use crate::cluster::{ShardSpec, StreamKey};
use crate::fleet::{Filter, ShardRead};

/// The shards to ask for one table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Route {
    pub reads: Vec<ShardRead>,
    /// The reads for the other streams of the same workflows, which decide their protection.
    pub siblings: Vec<ShardRead>,
    /// The shards that `<>` or `NOT IN` names. They are never contacted.
    pub left_out: Vec<Arc<ShardSpec>>,
    /// The keyspaces that the condition allows, whether or not a shard of theirs can match.
    pub keyspaces: BTreeSet<String>,
    /// The one keyspace that the condition can hold in, whatever the topology is.
    pub only_keyspace: Option<String>,
}

impl Route {
    pub(super) fn new<'a>(
        restriction: &Restriction,
        place: &Place,
        visible: impl Iterator<Item = &'a Arc<ShardSpec>>,
    ) -> Self {
        let only_keyspace = place.keyspace.as_deref().or(restriction.only_keyspace());
        let mut route = Self { only_keyspace: only_keyspace.map(str::to_owned), ..Self::default() };
        for shard in visible {
            let in_place = place.keyspace.as_ref().is_none_or(|it| *it == shard.keyspace);
            if in_place
                && !route.keyspaces.contains(&shard.keyspace)
                && restriction.allows(&shard.keyspace)
            {
                route.keyspaces.insert(shard.keyspace.clone());
            }
            match place.holds(shard).then(|| restriction.on(shard)).flatten() {
                Some(filter) => route.reads.push(ShardRead { shard: shard.clone(), filter }),
                None if restriction.leaves_out(shard) => route.left_out.push(shard.clone()),
                None => {}
            }
        }
        route
    }

    /// The route to these streams.
    pub fn to_streams(
        keys: impl IntoIterator<Item = StreamKey>,
        shards: &[Arc<ShardSpec>],
    ) -> Self {
        Self::new(&Restriction::keys(keys), &Place::default(), shards.iter())
    }

    /// Makes sure that these shards are not contacted.
    pub fn leave_out(&mut self, shards: &[Arc<ShardSpec>]) {
        self.reads.retain(|read| !shards.contains(&read.shard));
        self.siblings.retain(|read| !shards.contains(&read.shard));
        self.left_out.extend_from_slice(shards);
    }

    /// Adds the reads that complete every workflow that the route touches.
    pub fn with_siblings(mut self, shards: &[Arc<ShardSpec>]) -> Self {
        let mut wanted = BTreeMap::<&str, Filter>::new();
        let mut own = BTreeMap::new();
        for ShardRead { shard, filter } in &self.reads {
            let whole = Filter::workflows(filter.workflows.clone());
            let known = wanted.remove(shard.keyspace.as_str());
            wanted.insert(
                &shard.keyspace,
                known.into_iter().fold(whole, |whole, known| known.or(whole)),
            );
            own.insert((&shard.keyspace, &shard.shard), filter);
        }
        let left_out: BTreeSet<_> =
            self.left_out.iter().map(|it| (&it.keyspace, &it.shard)).collect();
        let missing = |shard: &Arc<ShardSpec>| {
            let filter = wanted.get(shard.keyspace.as_str())?;
            let name = (&shard.keyspace, &shard.shard);
            let covered = own.get(&name) == Some(&filter);
            (!covered && !left_out.contains(&name))
                .then(|| ShardRead { shard: shard.clone(), filter: filter.clone() })
        };
        self.siblings = shards.iter().filter_map(missing).collect();
        self
    }
}

#[cfg(test)]
mod tests;
