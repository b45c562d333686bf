//! Which of a shard's streams to read.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::subset::{both, either};
use crate::cluster::{ShardSpec, WorkflowKey};

/// What a merge puts before the `workflow` and the `db_name` of a row to *park* it. Vitess then does not
/// see the row.
pub(crate) const PARKED: &str = "merged:";

/// The rows of one shard that are wanted. `None` is any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Filter {
    pub workflows: Option<BTreeSet<String>>,
    pub ids: Option<BTreeSet<i64>>,
    /// Beside those of `workflows`, at least the streams that have this tag.
    pub or_tagged: Option<String>,
    /// Whether the rows count that a merge has [parked](PARKED).
    pub with_parked: bool,
}

/// A shard to ask.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ShardRead {
    pub shard: Arc<ShardSpec>,
    pub filter: Filter,
}

impl Filter {
    /// A longer list is not worth sending to every shard.
    pub const LONGEST_LIST: usize = 1024;

    pub fn ids(ids: impl IntoIterator<Item = i64>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), ..Self::default() }
    }

    pub fn workflows(names: Option<BTreeSet<String>>) -> Self {
        Self { workflows: names, ..Self::default() }
    }

    /// At least those of these workflows that are in a shard's keyspace.
    pub fn of(workflows: &BTreeSet<WorkflowKey>, shard: &ShardSpec) -> Self {
        let own = workflows.iter().filter(|workflow| workflow.keyspace == shard.keyspace);
        let names: BTreeSet<_> = own.map(|workflow| workflow.name.clone()).collect();
        // A name that is NULL, or is not UTF-8, is not stored as it is shown.
        let is_exact =
            |name: &String| !name.is_empty() && !name.contains(char::REPLACEMENT_CHARACTER);
        Self::workflows(names.iter().all(is_exact).then_some(names))
    }

    /// The rows that both want.
    pub fn and(self, other: Self) -> Self {
        Self {
            workflows: both(self.workflows, other.workflows),
            ids: both(self.ids, other.ids),
            ..Self::default()
        }
    }

    /// At least the rows that either wants.
    pub fn or(self, other: Self) -> Self {
        Self {
            workflows: either(self.workflows, other.workflows)
                .filter(|all| all.len() <= Self::LONGEST_LIST),
            ids: either(self.ids, other.ids).filter(|all| all.len() <= Self::LONGEST_LIST),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        (self.workflows.as_ref().is_some_and(BTreeSet::is_empty) && self.or_tagged.is_none())
            || self.ids.as_ref().is_some_and(BTreeSet::is_empty)
    }
}

impl ShardRead {
    /// A read of every stream that a shard has.
    pub fn whole(shard: &Arc<ShardSpec>) -> Self {
        Self { shard: shard.clone(), filter: Filter::default() }
    }

    /// Reads of these workflows, from those of the shards that can hold any of them.
    pub fn of_workflows<'a>(
        workflows: &BTreeSet<WorkflowKey>,
        shards: impl IntoIterator<Item = &'a Arc<ShardSpec>>,
    ) -> Vec<Self> {
        let read = |shard: &Arc<ShardSpec>| Self {
            shard: shard.clone(),
            filter: Filter::of(workflows, shard),
        };
        shards.into_iter().map(read).filter(|read| !read.filter.is_empty()).collect()
    }

    /// The memory that asking takes: the filter as planned, and its SQL as the driver sends it.
    pub fn footprint(&self) -> usize {
        const ITEM_BYTES: usize = 64;
        let Filter { workflows, ids, .. } = &self.filter;
        let names = workflows.iter().flatten().map(|name| ITEM_BYTES + 6 * name.len());
        names.sum::<usize>() + ITEM_BYTES * ids.as_ref().map_or(0, BTreeSet::len)
    }
}
