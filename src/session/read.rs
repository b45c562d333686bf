//! A client's reads, and what any of its statements reads with.

use std::sync::Arc;

use super::transaction::Transaction;
use super::{Run, Session};
use crate::error::Result;
use crate::fleet::{Freshness, Topology};
use crate::plan::{Scope, compared_columns, plan_select};
use crate::read::{Notes, Reader};
use crate::row::{Rows, Warning};
use crate::statement::Query;
use crate::stream::Stream;

impl Session {
    pub(super) async fn topology(
        &mut self,
        run: &Run,
        freshness: Freshness,
    ) -> Result<Arc<Topology>> {
        let topology = run.limited(run.writer.shards.topology(freshness)).await?;
        if let Some(cause) = &topology.stale {
            self.warnings.push(Warning::new(format!("{cause}; the last known topology serves.")));
        }
        Ok(topology)
    }

    /// The topology for a statement that reads no shard, and can do without one.
    pub(super) async fn any_topology(&self, run: &Run) -> Arc<Topology> {
        run.writer.shards.topology(Freshness::Any).await.unwrap_or_default()
    }

    pub(super) async fn topology_for(&mut self, query: &Query, run: &Run) -> Result<Arc<Topology>> {
        match Scope::reads_shards(query, self.database.as_deref()) {
            true => self.topology(run, Freshness::Recent).await,
            false => Ok(self.any_topology(run).await),
        }
    }

    pub(super) fn scope<'a>(&'a self, run: &'a Run, topology: &'a Topology) -> Scope<'a> {
        Scope {
            user: &run.user,
            database: self.database.as_deref(),
            shards: &topology.shards,
            safe_updates: self.variables.safe_updates(),
            shortcuts: self.variables.shortcuts(),
        }
    }

    pub(super) fn reader<'a>(&'a self, run: &'a Run, topology: &'a Topology) -> Reader<'a> {
        Reader {
            shards: &run.writer.shards,
            journal: &run.writer.journal,
            evaluations: &run.writer.evaluations,
            topology,
            scope: self.scope(run, topology),
            settings: self.variables.evaluator_settings(),
            partial: false,
            overlay: self.transaction.as_ref().map(Transaction::changes),
            notes: Notes::default(),
        }
    }

    pub(super) async fn select(&mut self, query: &Query, mut run: Run) -> Result<Rows> {
        if let Some(limit) = self.variables.max_execution_time() {
            run.deadline = run.deadline.min(tokio::time::Instant::now() + limit);
        }
        if !query.tables.is_empty() {
            self.begin_implicitly();
        }
        let topology = self.topology_for(query, &run).await?;
        let reader =
            Reader { partial: self.variables.partial_reads(), ..self.reader(&run, &topology) };
        let plan = plan_select(query, &reader.scope)?;
        let mut watched = crate::change::ChangeSet::default();
        let mut answer = if query.locking && self.transaction.is_some() {
            let watch = |stream: &Stream, read| watched.watch(stream, compared_columns(read));
            run.limited(reader.select_for_update(&plan, watch)).await?
        } else {
            run.limited(reader.select(&plan)).await?
        };
        let warnings = reader.restart();
        self.warnings.extend(warnings);
        if let Some(transaction) = &mut self.transaction {
            transaction.add(watched, None, run.writer.shards.limits())?;
        }
        if let Some(limit) = self.variables.select_limit().filter(|_| !query.limited) {
            answer.rows.cut(0, limit);
        }
        Ok(answer)
    }
}
