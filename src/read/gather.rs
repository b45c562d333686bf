//! Reads streams from the shards, all at once.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;

use super::Reader;
use crate::cluster::ShardSpec;
use crate::error::{Result, listing};
use crate::fleet::{Intention, ShardFault, ShardFaults, ShardRead};
use crate::lock;
use crate::plan::Route;
use crate::row::{Row, Warning};
use crate::stream::{Column, Columns, Protection, Stream};

/// Why rows are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// To be changed: every shard has to answer, and to be writable.
    Write,
}

/// The streams of a [`Route`].
pub(crate) struct Gathered {
    /// In the order of their keys.
    pub streams: Vec<Stream>,
    /// The other streams of their workflows, with only what tells their protection.
    pub siblings: Vec<Stream>,
}

/// A shard, and its rows or its fault.
type Answer<T> = (Arc<ShardSpec>, Result<T, ShardFault>);

impl Reader<'_> {
    /// Gathers these columns, with the client's own writes laid over them.
    pub async fn streams(
        &self,
        route: &Route,
        columns: Columns,
        access: Access,
    ) -> Result<Gathered> {
        let intention = if access == Access::Write { Intention::Write } else { Intention::Read };
        let protection = Columns::of(&[Column::Protected]);
        let own = route.reads.iter().map(|read| (read, columns, intention));
        let others = route.siblings.iter().map(|read| (read, protection, Intention::Read));
        let reads = own.chain(others).map(|(read, columns, intention)| async move {
            let admit = |row: Row| self.admit(row);
            (read.shard.clone(), self.shards.streams(read, columns, intention, &admit).await)
        });
        let mut parts = self.answers(join_all(reads.collect::<Vec<_>>()).await)?;
        let siblings = parts.split_off(route.reads.len());

        let mut streams: Vec<_> = parts.into_iter().flatten().collect();
        if let Some(own) = self.overlay {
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
        reads: Vec<ShardRead>,
        columns: Columns,
    ) -> (Vec<Stream>, ShardFaults) {
        self.shards.survey(reads, columns, &|row| self.admit(row)).await
    }

    /// Counts a row that has been gathered.
    pub(super) fn admit(&self, row: Row) -> Result<()> {
        self.notes.budget.spend(row, self.shards.limits())
    }

    /// Each shard's rows. A shard that failed fails the statement, or has none in a partial read.
    pub(super) fn answers<T: Default>(&self, answers: Vec<Answer<T>>) -> Result<Vec<T>> {
        let (mut parts, mut faults) = (Vec::new(), ShardFaults::default());
        for (shard, answer) in answers {
            self.note_asked(&shard, answer.is_ok());
            parts.push(answer.unwrap_or_else(|fault| {
                if !faults.0.iter().any(|(failed, _)| *failed == shard) {
                    faults.0.push((shard, fault));
                }
                T::default()
            }));
        }
        if !self.partial
            || faults.0.iter().any(|(_, fault)| matches!(fault, ShardFault::Statement(_)))
        {
            return faults.check().map(|()| parts);
        }
        for sentence in faults.sentences() {
            let warning =
                Warning { code: 1429, ..Warning::new(sentence + " Its rows are missing.") };
            if !lock(&self.notes.warnings).contains(&warning) {
                self.warn(warning);
            }
        }
        Ok(parts)
    }

    pub(super) fn note_asked(&self, shard: &Arc<ShardSpec>, answered: bool) {
        lock(&self.notes.asked).push((shard.clone(), answered));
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
        streams
            .iter_mut()
            .for_each(|it| it.inherited = protected.get(&it.qualified_workflow()).copied());
    }
}
