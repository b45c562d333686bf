//! Reads streams from the shards, all at once.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use futures_util::future::join_all;

use super::Caller;
use crate::budget::{Budget, RowCounter};
use crate::change::ChangeSet;
use crate::cluster::ShardSpec;
use crate::error::{Result, listing};
use crate::fleet::{Access, ShardFault, ShardFaults, ShardRead, Shards, Topology, streams};
use crate::lock;
use crate::plan::{Route, Scope};
use crate::row::{Row, Warning};
use crate::stream::{Column, Columns, Protection, Stream};

/// Asks the shards on behalf of one statement, and keeps track of what they have sent.
pub(crate) struct Gatherer<'a> {
    pub shards: &'a Shards,
    pub scope: Scope<'a>,
    pub budget: &'a Budget,
    /// Whether a shard that does not answer is left out, with a warning.
    pub partial: bool,
    uncommitted: Option<&'a ChangeSet>,
    counter: RowCounter<'a>,
    contacted: Mutex<Contacted>,
    warnings: Mutex<Vec<Warning>>,
}

/// The shards that a statement has asked so far.
#[derive(Clone, Default)]
pub(crate) struct Contacted {
    pub answered: Vec<Arc<ShardSpec>>,
    pub failed: Vec<Arc<ShardSpec>>,
}

/// The streams of a [`Route`].
pub(crate) struct Gathered {
    /// In the order of their keys.
    pub streams: Vec<Stream>,
    /// The other streams of their workflows, with only what tells their protection.
    pub siblings: Vec<Stream>,
}

/// A shard, and its rows or its fault.
type ShardAnswer<T> = (Arc<ShardSpec>, Result<T, ShardFault>);

impl<'a> Gatherer<'a> {
    pub fn new(
        shards: &'a Shards,
        topology: &'a Topology,
        caller: &'a Caller,
        budget: &'a Budget,
    ) -> Self {
        Self {
            shards,
            scope: caller.scope(topology),
            budget,
            partial: false,
            uncommitted: caller.uncommitted.as_deref(),
            counter: budget.counter(),
            contacted: Mutex::default(),
            warnings: Mutex::default(),
        }
    }

    /// Gathers these columns, with the client's own writes laid over them.
    pub async fn streams(
        &self,
        route: &Route,
        columns: Columns,
        access: Access,
    ) -> Result<Gathered> {
        let protection = Columns::of(&[Column::Protected]);
        let own = route.reads.iter().map(|read| (read, columns, access));
        let others = route.siblings.iter().map(|read| (read, protection, Access::Read));
        let reads = own.chain(others).map(|(read, columns, access)| async move {
            let admit = |row: Row| self.admit(row);
            (read.shard.clone(), streams::read(self.shards, read, columns, access, &admit).await)
        });
        self.reserve(route.reads.iter().chain(&route.siblings))?;
        let mut parts = self.answers(join_all(reads.collect::<Vec<_>>()).await)?;
        let siblings = parts.split_off(route.reads.len());

        let mut streams: Vec<_> = parts.into_iter().flatten().collect();
        if let Some(own) = self.uncommitted {
            streams.iter_mut().for_each(|stream| own.overlay(stream));
        }
        let mut siblings: Vec<_> = siblings.into_iter().flatten().collect();
        if !siblings.is_empty() {
            let known: HashSet<_> =
                streams.iter().map(|it| (Arc::as_ptr(&it.shard), it.id)).collect();
            siblings.retain(|it| !known.contains(&(Arc::as_ptr(&it.shard), it.id)));
        }
        if columns.contains(Column::Protected) {
            extend_protection(&mut streams, &siblings);
            self.warn_of_left_out(route);
        }
        Ok(Gathered { streams, siblings })
    }

    /// The streams of the shards that answer, and the faults of the others.
    pub async fn survey(
        &self,
        reads: &[ShardRead],
        columns: Columns,
    ) -> (Vec<Stream>, ShardFaults) {
        streams::survey(self.shards, reads, columns, &|row| self.admit(row)).await
    }

    pub fn contacted(&self) -> Contacted {
        lock(&self.contacted).clone()
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        std::mem::take(&mut lock(&self.warnings))
    }

    /// Counts the requests that are about to be sent.
    pub(super) fn reserve<'r>(&self, reads: impl Iterator<Item = &'r ShardRead>) -> Result<()> {
        self.budget.memory.grow(reads.map(ShardRead::footprint).sum())
    }

    /// Counts a row that has been gathered.
    pub(super) fn admit(&self, row: Row) -> Result<()> {
        self.counter.admit(row)
    }

    /// Each shard's rows. A shard that failed fails the statement, or has none in a partial read.
    pub(super) fn answers<T: Default>(&self, answers: Vec<ShardAnswer<T>>) -> Result<Vec<T>> {
        let (mut parts, mut faults) = (Vec::new(), ShardFaults::default());
        for (shard, answer) in answers {
            self.note_contact(&shard, answer.is_ok());
            parts.push(answer.unwrap_or_else(|fault| {
                if !faults.0.iter().any(|(failed, _)| *failed == shard) {
                    faults.0.push((shard, fault));
                }
                T::default()
            }));
        }
        if !self.partial || faults.of_statement().is_some() {
            return faults.check().map(|()| parts);
        }
        for sentence in faults.sentences() {
            self.warn(Warning { code: 1429, ..Warning::new(sentence + " Its rows are missing.") });
        }
        Ok(parts)
    }

    pub(super) fn note_contact(&self, shard: &Arc<ShardSpec>, answered: bool) {
        let contacted = &mut *lock(&self.contacted);
        if answered { &mut contacted.answered } else { &mut contacted.failed }.push(shard.clone());
    }

    /// Adds a warning once, though several tables may have met the same shard.
    fn warn(&self, warning: Warning) {
        let mut warnings = lock(&self.warnings);
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    fn warn_of_left_out(&self, route: &Route) {
        let shards =
            listing(route.left_out.iter().filter(|it| route.keyspaces.contains(&it.keyspace)));
        if !shards.is_empty() {
            self.warn(Warning::new(format!(
                "Left out, and not contacted: {shards}. Streams there keep their values, and a \
                 cutover that only they show has not been seen."
            )));
        }
    }
}

/// One stream that is frozen or in cutover protects its whole workflow.
fn extend_protection(streams: &mut [Stream], siblings: &[Stream]) {
    let all = streams.iter().chain(siblings);
    let protected: HashMap<_, _> = all.filter_map(Protection::of_workflow).collect();
    if !protected.is_empty() {
        streams.iter_mut().for_each(|it| it.inherited = protected.get(&it.workflow_key()).copied());
    }
}
