//! A workflow as a whole: how far it has come, whether it is ready for its cutover, and what is wrong
//! with it. All of that follows from its streams, and from the [`Facts`] that `group` has fetched.
//! Nothing here does I/O.
//!
//! [`Assessment`] is the place to start reading, and [`checks`] has a file for each family of checks.

mod assessment;
pub(crate) mod checks;
pub(crate) mod facts;
mod key_range;
mod lock;
mod rate;
pub(crate) mod schema;
mod tables;
pub(crate) mod throttler;
mod totals;
pub(crate) mod traffic;
pub(crate) mod vdiff;

#[cfg(test)]
mod golden;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

pub(crate) use self::assessment::{Assessment, Problem, Purpose};
use self::facts::{Fact, Gap};
pub(crate) use self::facts::{Facts, Need};
pub(crate) use self::lock::VitessLock;
pub(crate) use self::rate::{CopyRate, CopyRates};
pub(crate) use self::tables::Tables;
pub(crate) use self::totals::{CopySource, Estimate, TableSizes};
use crate::cluster::{ShardName, WorkflowKey};
use crate::row::text::parse;
use crate::stream::{Column, Protection, Stream, WorkflowType, overrides, shown, tags};

/// The values of `workflow_type`, by their number.
const TYPES: [&str; 6] =
    ["Materialize", "MoveTables", "CreateLookupIndex", "Migrate", "Reshard", "OnlineDDL"];
/// The `workflow_sub_type` of a MoveTables that goes shard by shard.
const BY_SHARD: &[u8] = b"1";

/// The streams of one workflow. A method tells only what the gathered columns show.
pub(crate) struct Workflow<'a> {
    pub key: WorkflowKey,
    /// At least one.
    pub streams: Vec<&'a Stream>,
    /// Whether every shard of its keyspace has been read.
    pub is_whole: bool,
    links: OnceLock<Links>,
    tables: OnceLock<Option<Tables>>,
}

/// Each shard that has streams of a workflow, with the shards of this cluster that they read.
pub(crate) type Links = BTreeMap<ShardName, BTreeSet<ShardName>>;

/// Where a workflow is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Some stream has not reached its source yet.
    Starting,
    Copying,
    Replicating,
    Stopped,
    Error,
    /// Writes are switched, and its partner replicates now.
    Frozen,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Copying => "copying",
            Self::Replicating => "replicating",
            Self::Stopped => "stopped",
            Self::Error => "error",
            Self::Frozen => "frozen",
        }
    }
}

impl<'a> Workflow<'a> {
    /// The workflows of these streams, by keyspace and name. `is_whole` is asked of each keyspace.
    pub fn all(streams: &'a [Stream], is_whole: impl Fn(&str) -> bool) -> Vec<Self> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        let is_named = |stream: &Stream| stream.value(Column::Workflow).is_some();
        for run in streams.chunk_by(|a, b| a.is_beside(b) && is_named(a) == is_named(b)) {
            let name = is_named(&run[0]).then(|| run[0].workflow());
            found.entry((&run[0].shard.keyspace, name)).or_default().extend(run);
        }
        let workflow = |streams: Vec<&'a Stream>| {
            let (key, (links, tables)) = (streams[0].workflow_key(), Default::default());
            Self { is_whole: is_whole(&key.keyspace), key, streams, links, tables }
        };
        found.into_values().map(workflow).collect()
    }

    /// Its name, unless that is NULL.
    pub fn name(&self) -> Option<&str> {
        self.streams[0].value(Column::Workflow).map(|_| &*self.key.name)
    }

    /// For what can be told only of all its streams.
    pub fn require_whole(&self) -> Fact<()> {
        let gap = || Gap::Unknown("not every shard of the keyspace was read".into());
        self.is_whole.then_some(()).ok_or_else(gap)
    }

    pub fn count(&self, test: impl Fn(&Stream) -> bool) -> usize {
        self.streams.iter().filter(|stream| test(stream)).count()
    }

    pub fn any(&self, test: impl Fn(&Stream) -> bool) -> bool {
        self.streams.iter().any(|stream| test(stream))
    }

    pub fn shards(&self) -> BTreeSet<&'a str> {
        self.streams.iter().map(|stream| &*stream.shard.shard).collect()
    }

    pub fn links(&self) -> &Links {
        self.links.get_or_init(|| {
            let mut links = Links::new();
            for run in self.streams.chunk_by(|a, b| a.is_beside(b)) {
                let sources = run.iter().filter_map(|stream| stream.source_shard());
                links.entry(run[0].shard.name()).or_default().extend(sources);
            }
            links
        })
    }

    pub fn targets(&self) -> BTreeSet<&ShardName> {
        self.links().keys().collect()
    }

    pub fn sources(&self) -> BTreeSet<&ShardName> {
        self.links().values().flatten().collect()
    }

    /// The keyspace that it reads, if that is of this cluster.
    pub fn source_keyspace(&self) -> Option<&str> {
        self.links().values().flatten().next().map(|shard| &*shard.keyspace)
    }

    /// Its own keyspace, and the one that it reads.
    pub fn keyspaces(&self) -> BTreeSet<&str> {
        self.source_keyspace().into_iter().chain([&*self.key.keyspace]).collect()
    }

    /// The workflow that would run the other way.
    pub fn partner(&self) -> Option<WorkflowKey> {
        Some(WorkflowKey {
            keyspace: self.source_keyspace()?.into(),
            name: self.key.partner_name(),
        })
    }

    /// The tables that it writes. Vitess gives all its streams the same.
    pub fn tables(&self) -> Fact<&Tables> {
        let tables = self.tables.get_or_init(|| Tables::of(self.streams[0].bytes(Column::Source)));
        tables.as_ref().ok_or_else(|| Gap::Unknown("its rules do not parse".into()))
    }

    pub fn is_of_type(&self, ty: WorkflowType) -> bool {
        self.streams[0].is_of_type(ty)
    }

    pub fn type_name(&self) -> Option<&'static str> {
        TYPES.get(usize::try_from(self.numbers(Column::WorkflowType).max()?).ok()?).copied()
    }

    /// Whether it is of a type that SwitchTraffic takes.
    pub fn switches_traffic(&self) -> bool {
        self.is_of_type(WorkflowType::MoveTables) || self.is_of_type(WorkflowType::Reshard)
    }

    /// Whether its cutover is still to come.
    pub fn can_switch(&self) -> bool {
        self.switches_traffic() && !self.is_frozen()
    }

    pub fn moves_by_shard(&self) -> bool {
        self.streams[0].bytes(Column::WorkflowSubType) == BY_SHARD
    }

    pub fn moves_one_tenant(&self) -> bool {
        let options = self.streams[0].bytes(Column::Options);
        let options = serde_json::from_slice::<serde_json::Value>(options);
        options.is_ok_and(|it| it["tenant_id"].as_str().is_some_and(|id| !id.is_empty()))
    }

    /// The tags that any of its streams has.
    pub fn tags(&self) -> String {
        tags::union(self.streams.iter().map(|it| shown(it.bytes(Column::Tags))))
    }

    /// None once it is frozen, since there is nothing left for it to catch up with.
    pub fn max_lag_seconds(&self) -> Option<i64> {
        self.numbers(Column::LagSeconds).max().filter(|_| !self.is_frozen())
    }

    pub fn rows_copied(&self) -> i64 {
        self.numbers(Column::RowsCopied).fold(0, i64::saturating_add)
    }

    /// Whether no stream has anything left to copy.
    pub fn has_copied(&self) -> bool {
        !self.any(|stream| stream.is_copying() || stream.is_unstarted())
    }

    pub fn is_frozen(&self) -> bool {
        self.any(Stream::is_frozen)
    }

    pub fn protection(&self) -> Option<Protection> {
        self.streams.iter().filter_map(|stream| stream.protection()).min()
    }

    pub fn phase(&self) -> Phase {
        match self.protection() {
            Some(Protection::Frozen) => Phase::Frozen,
            // A stop leaves the text of the last error in the row.
            _ if self.any(|stream| stream.is_failing() && !stream.is_stopped()) => Phase::Error,
            _ if !self.any(Stream::is_live) => Phase::Stopped,
            _ if self.any(Stream::is_copying) => Phase::Copying,
            _ if self.any(Stream::is_unstarted) => Phase::Starting,
            _ => Phase::Replicating,
        }
    }

    /// Those of the tags and the settings on which its streams differ. A list of tags is a set here.
    pub fn disagreements(&self) -> Vec<Column> {
        let set = |list: &[u8]| BTreeSet::from_iter(tags::items(&shown(list)).map(str::to_owned));
        let differs = |&column: &Column| {
            // A shard whose Vitess is too old for overrides has no say in them.
            let has_say = |it: &&&Stream| column != Column::Overrides || it.value(column).is_some();
            let mut values =
                self.streams.iter().filter(has_say).map(|it| it.value(column).unwrap_or_default());
            let Some(first) = values.next() else { return false };
            values.any(|other| match column {
                _ if other == first => false,
                Column::Tags => set(&other) != set(&first),
                Column::Overrides => !overrides::agree(&other, &first),
                _ => true,
            })
        };
        Column::settings().with(Column::Tags).iter().filter(differs).collect()
    }

    fn numbers(&self, column: Column) -> impl Iterator<Item = i64> {
        self.streams.iter().filter_map(move |stream| parse(&stream.value(column)?))
    }
}
