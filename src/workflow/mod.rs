//! A workflow as a whole: how far it has come, whether it is ready for its cutover, and what is wrong
//! with it. All of that follows from its streams, and from facts that the caller has fetched. Nothing
//! here does I/O.

pub(crate) mod problems;
mod rate;
pub(crate) mod readiness;
mod throttler;
mod totals;
mod traffic;
pub(crate) mod vdiff;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use self::rate::{CopyRate, CopyRates};
pub(crate) use self::throttler::{ThrottleRule, Throttler};
pub(crate) use self::totals::{Estimate, Origin, TableSizes};
pub(crate) use self::traffic::{CellRouting, CellServing, Traffic};
use crate::cluster::WorkflowKey;
use crate::row::text::parse;
use crate::stream::{Column, Protection, Stream, WorkflowType, overrides, shown, tags};

/// The values of `workflow_type`, by their number.
const TYPES: [&str; 6] =
    ["Materialize", "MoveTables", "CreateLookupIndex", "Migrate", "Reshard", "OnlineDDL"];

/// The streams of one workflow. A method tells only what the gathered columns show.
pub(crate) struct Workflow<'a> {
    pub key: WorkflowKey,
    /// At least one.
    pub streams: Vec<&'a Stream>,
    /// Whether every shard of its keyspace has been read.
    pub is_whole: bool,
}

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
            let key = streams[0].workflow_key();
            Self { is_whole: is_whole(&key.keyspace), key, streams }
        };
        found.into_values().map(workflow).collect()
    }

    /// Its name, unless that is NULL.
    pub fn name(&self) -> Option<&str> {
        self.streams[0].value(Column::Workflow).map(|_| &*self.key.name)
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

    pub fn type_name(&self) -> Option<&'static str> {
        TYPES.get(usize::try_from(self.numbers(Column::WorkflowType).max()?).ok()?).copied()
    }

    /// Whether it is of a type that SwitchTraffic takes.
    pub fn switches_traffic(&self) -> bool {
        [WorkflowType::MoveTables, WorkflowType::Reshard]
            .iter()
            .any(|ty| self.streams[0].is_of_type(*ty))
    }

    /// The tags that any of its streams has.
    pub fn tags(&self) -> String {
        let mut lists: Vec<_> =
            self.streams.iter().map(|it| shown(it.bytes(Column::Tags))).collect();
        lists.dedup();
        tags::normalize(&lists.join(","))
    }

    pub fn max_lag_seconds(&self) -> Option<i64> {
        self.numbers(Column::LagSeconds).max()
    }

    pub fn rows_copied(&self) -> i64 {
        self.numbers(Column::RowsCopied).fold(0, i64::saturating_add)
    }

    /// Whether no stream has anything left to copy.
    pub fn has_copied(&self) -> bool {
        !self.any(|stream| stream.is_copying() || stream.is_unstarted())
    }

    pub fn protection(&self) -> Option<Protection> {
        self.streams.iter().filter_map(|stream| stream.protection()).min()
    }

    pub fn phase(&self) -> Phase {
        match self.protection() {
            Some(Protection::Frozen) => Phase::Frozen,
            _ if self.any(Stream::is_failing) => Phase::Error,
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
