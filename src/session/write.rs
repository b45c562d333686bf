//! A client's writes: at once, or as part of its transaction.

use std::sync::Arc;

use futures_util::FutureExt;

use super::{Run, Session};
use crate::error::{Error, Kind, Result, bail};
use crate::fleet::{Freshness, Topology};
use crate::plan::{Scope, UpdatePlan, plan_update};
use crate::row::{Done, Rows};
use crate::statement::Write;
use crate::write::{Author, Committed, Request, Resolution, Resolved};

/// A write with its plan, where it has one.
enum Planned {
    Update(Box<UpdatePlan>),
    Undo(u64),
}

impl Planned {
    fn new(write: &Write, scope: &Scope) -> Result<Self> {
        Ok(match write {
            Write::Update(update) => Self::Update(Box::new(plan_update(update, scope)?)),
            Write::Undo(id) => {
                scope.user.require(crate::cluster::Role::Tagger, "UNDO CHANGE")?;
                Self::Undo(*id)
            }
        })
    }

    fn only_keyspace(&self) -> Option<&str> {
        if let Self::Update(plan) = self { plan.only_keyspace() } else { None }
    }

    fn request(&self, strict: bool) -> Request<'_> {
        match self {
            Self::Update(plan) => Request::Update { plan, strict },
            Self::Undo(id) => Request::Undo(*id),
        }
    }
}

impl Session {
    pub(super) async fn write(&mut self, write: &Write, text: &str, run: &Run) -> Result<Done> {
        self.begin_implicitly();
        let resolved = match self.transaction {
            Some(_) => self.write_later(write, text, run).await.inspect_err(|error| {
                log(run, text, Err(error));
            })?,
            None => {
                let written = self.write_now(write, text, run).await;
                log(run, text, written.as_ref().map(|(_, committed)| committed));
                let (resolved, committed) = written?;
                self.warnings.extend(committed.warnings);
                resolved
            }
        };
        self.tallies = resolved.tallies;
        let matched: u64 = self.tallies.iter().map(|tally| tally.matched).sum();
        let changed: u64 = self.tallies.iter().map(|tally| tally.changed).sum();
        Ok(Done {
            rows_affected: if self.login.found_rows { matched } else { changed },
            info: format!(
                "Rows matched: {matched}  Changed: {changed}  Warnings: {}  Shards: {}",
                self.warnings.len(),
                self.tallies.len()
            ),
        })
    }

    async fn write_now(
        &mut self,
        write: &Write,
        text: &str,
        run: &Run,
    ) -> Result<(Resolved, Committed)> {
        if self.next_read_only.take().unwrap_or(self.variables.read_only()) {
            bail!(ReadOnlyTransaction, "Cannot execute statement in a READ ONLY transaction.");
        }
        let (planned, topology, resolution) = self.resolve(write, run).await?;
        let (request, reader) =
            (planned.request(self.variables.strict()), self.reader(run, &topology));
        let staging = run.writer.stage_statement(resolution, request, &reader);
        let (mut resolved, staged) = run.limited(staging).await?;
        self.warnings.append(&mut resolved.warnings);
        let committed = match staged {
            Some(staged) => run.writer.commit(staged, run.author(text)).await?,
            None => Committed::default(),
        };
        Ok((resolved, committed))
    }

    async fn write_later(&mut self, write: &Write, text: &str, run: &Run) -> Result<Resolved> {
        if self.transaction.as_ref().is_some_and(|transaction| transaction.read_only) {
            bail!(ReadOnlyTransaction, "Cannot execute statement in a READ ONLY transaction.");
        }
        let (_, _, resolution) = self.resolve(write, run).await?;
        let mut resolved = resolution.release().await;
        self.warnings.append(&mut resolved.warnings);
        if let Some(transaction) = &mut self.transaction {
            transaction.add(
                std::mem::take(&mut resolved.set),
                Some(text),
                run.writer.shards.limits(),
            )?;
        }
        Ok(resolved)
    }

    /// Resolves a write on the topology as it is now.
    ///
    /// Resolving changes nothing. So a write to one keyspace begins on the last topology, and
    /// begins again unless vtctld has meanwhile confirmed that keyspace's shards.
    async fn resolve(
        &mut self,
        write: &Write,
        run: &Run,
    ) -> Result<(Planned, Arc<Topology>, Resolution)> {
        let shards = &run.writer.shards;
        if let Some(last) = shards.remembered()
            && let Ok(planned) = Planned::new(write, &self.scope(run, &last))
            && let Some(keyspace) = planned.only_keyspace()
            && let Ok(((), resolution)) = tokio::try_join!(
                shards.confirms(&last, keyspace).map(|holds| holds.then_some(()).ok_or(())),
                self.resolve_on(&last, &planned, run).map(Ok),
            )
        {
            return Ok((planned, last, resolution?));
        }
        let topology = self.topology(run, Freshness::Current).await?;
        let planned = Planned::new(write, &self.scope(run, &topology))?;
        let resolution = self.resolve_on(&topology, &planned, run).await?;
        Ok((planned, topology, resolution))
    }

    async fn resolve_on(
        &self,
        topology: &Topology,
        planned: &Planned,
        run: &Run,
    ) -> Result<Resolution> {
        let (request, reader) =
            (planned.request(self.variables.strict()), self.reader(run, topology));
        run.limited(async {
            let resolution = run.writer.resolve(request, &reader).await?;
            if self.transaction.is_none() {
                run.writer.probe_tablets(&resolution.resolved.set, topology).await?;
            }
            Ok(resolution)
        })
        .await
    }

    /// `EXPLAIN UPDATE`: takes no turn, locks nothing and changes nothing.
    pub(super) async fn explain(&mut self, write: &Write, run: &Run) -> Result<Rows> {
        let topology = self.topology(run, Freshness::Current).await?;
        let reader = self.reader(run, &topology);
        let planned = Planned::new(write, &reader.scope)?;
        let request = planned.request(self.variables.strict());
        let resolved = run.limited(request.resolve(&reader)).await?;
        let rows = resolved.explain(&reader);
        self.warnings.extend(resolved.warnings);
        Ok(rows)
    }
}

/// Gives a write its line in the log, unless it reached the journal: the commit logs those, since
/// their client may be gone by then.
pub(super) fn log(run: &Run, statement: &str, result: Result<&Committed, &Error>) {
    match result {
        Ok(Committed { id: None, .. }) => log_outcome(run, statement, Ok("unchanged")),
        Err(error) if error.kind() != Kind::Incomplete => log_outcome(run, statement, Err(error)),
        _ => {}
    }
}

/// Logs an operator's `RETRY CHANGE` or `ABANDON CHANGE`.
pub(super) fn log_decision<T>(run: &Run, verb: &str, change: u64, result: Result<T>) -> Result<T> {
    log_outcome(run, &format!("{verb} CHANGE {change}"), result.as_ref().map(|_| "done"));
    result
}

fn log_outcome(run: &Run, statement: &str, result: Result<&str, &Error>) {
    let Author { user, client, statement } = run.author(statement);
    match result {
        Ok(outcome) => tracing::info!(user, client, statement, outcome, "write"),
        Err(error) => {
            let code = error.code();
            let outcome = if error.kind() == Kind::Incomplete { "pending" } else { "refused" };
            tracing::info!(user, client, statement, outcome, code, %error, "write");
        }
    }
}
