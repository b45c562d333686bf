//! Gathers the streams of a [`Route`].

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::{Gatherer, tagged};
use crate::error::Result;
use crate::fleet::{Access, Filter, ShardRead, streams};
use crate::lock;
use crate::plan::Route;
use crate::row::Row;
use crate::stream::{Column, Columns, Stream};
use crate::workflow::VitessLock;

/// The streams of a [`Route`].
pub(crate) struct Gathered {
    /// In the order of their keys.
    pub streams: Vec<Stream>,
    /// The other streams of their workflows, with only what tells their protection.
    pub siblings: Vec<Stream>,
}

impl Gatherer<'_> {
    /// Gathers these columns, with the client's own writes laid over them.
    pub async fn streams(
        &self,
        route: &Route,
        columns: Columns,
        access: Access,
    ) -> Result<Gathered> {
        let tagged = self.tagged.as_ref().filter(|_| columns.contains(Column::Tags));
        let columns = if tagged.is_some() { columns.with(Column::Workflow) } else { columns };
        let (mut gathered, locks) = self.read(route, columns, access).await?;
        if let Some(own) = &self.caller.uncommitted {
            gathered.streams.iter_mut().for_each(|stream| own.overlay(stream));
        }
        if let Some(tagged) = tagged {
            tagged::add(&mut lock(tagged), &gathered.streams);
        }
        if columns.contains(Column::Protected) {
            self.protect(&mut gathered.streams, &gathered.siblings, route, &locks).await;
        }
        Ok(gathered)
    }

    /// The streams as they are stored and, if their protection is asked for, Vitess's locks.
    async fn read(
        &self,
        route: &Route,
        columns: Columns,
        access: Access,
    ) -> Result<(Gathered, Arc<[VitessLock]>)> {
        self.reserve(route.reads.iter())?;
        let (protects, protection) =
            (columns.contains(Column::Protected), Columns::of(&[Column::Protected]));
        let locks =
            async { if protects { self.locks(route, access).await } else { Arc::default() } };
        // Where the statement names no workflow, only its own streams can tell which are needed.
        let (named, unnamed): (Vec<_>, Vec<_>) =
            route.siblings.iter().cloned().partition(|read| read.filter.workflows.is_some());
        self.reserve(named.iter())?;
        let admit = |row: Row| self.admit(row);
        let read = |reads, columns, access| {
            streams::read_each(self.shards, reads, columns, access, &admit)
        };
        let (own, others, locks) = tokio::join!(
            read(&route.reads, columns, access),
            read(&named, protection, Access::Read),
            locks
        );
        let mut own = self.answers(route.reads.iter().zip(own).chain(named.iter().zip(others)))?;
        let mut siblings = streams::all_in(own.split_off(route.reads.len()), &named, protection);
        let streams = streams::all_in(own, &route.reads, columns);

        let unnamed = narrowed(unnamed, &streams);
        if !unnamed.is_empty() {
            self.reserve(unnamed.iter())?;
            let others = read(&unnamed, protection, Access::Read).await;
            let others = self.answers(unnamed.iter().zip(others))?;
            siblings.extend(streams::all_in(others, &unnamed, protection));
        }
        if !siblings.is_empty() {
            let known: HashSet<_> =
                streams.iter().map(|it| (Arc::as_ptr(&it.shard), it.id)).collect();
            siblings.retain(|it| !known.contains(&(Arc::as_ptr(&it.shard), it.id)));
        }
        Ok((Gathered { streams, siblings }, locks))
    }
}

/// Reads of whole shards, cut down to the workflows of these streams.
fn narrowed(reads: Vec<ShardRead>, streams: &[Stream]) -> Vec<ShardRead> {
    if reads.is_empty() {
        return reads;
    }
    let runs = streams.chunk_by(Stream::is_beside);
    let workflows: BTreeSet<_> = runs.map(|run| run[0].workflow_key()).collect();
    if workflows.len() > Filter::LONGEST_LIST {
        return reads;
    }
    ShardRead::of_workflows(&workflows, reads.iter().map(|read| &read.shard))
}
