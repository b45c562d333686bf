//! The journal: the redo log of every change that the proxy has promised to finish, their history,
//! each workflow's tags, and the locks that keep two writers off one workflow.
//!
//! It lives in a SQLite file or a MySQL database, and any number of proxies may share either. The
//! logic is written once, as SQL that both understand; [`store`] runs it. A write is accepted only
//! from the holder of a [`WorkflowLock`], checked in the same transaction, so a proxy that wakes from
//! a freeze cannot store anything.

mod batch;
mod bound_sql;
mod changes;
mod fault;
mod format;
mod history;
mod index;
mod lineages;
mod lock;
mod mysql;
mod obstacles;
mod operations;
mod pages;
mod pending;
mod queue;
mod schema;
mod sqlite;
mod stops;
mod store;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use self::bound_sql::BoundSql;
use self::changes::Insertion;
use self::fault::StorageFault;
pub(crate) use self::history::history;
pub(crate) use self::lock::WorkflowLock;
use self::obstacles::Obstacles;
pub(crate) use self::operations::Checkpoint;
pub(crate) use self::pages::{End, Pages};
use self::pending::Pending;
pub(crate) use self::pending::{PendingChange, claims};
use self::queue::Queue;
pub(crate) use self::stops::Stops;
use self::store::{BatchKind, Store, StoredRow, millis};
use crate::change::{Change, ChangeStatus, Lineages, StreamChange};
use crate::cluster::WorkflowKey;
use crate::config::{JournalLocation, Limits};
use crate::error::{Error, Result};
use crate::sql::list;
use crate::stream::{Holds, tags};

/// How many changes one transaction prunes, so that it holds up no writer.
const PRUNED_AT_ONCE: usize = 200;

/// A handle to the journal. No call waits for the storage longer than `limits.shard_timeout` a step.
#[derive(Clone)]
pub(crate) struct Journal {
    store: Store,
    limits: Arc<Limits>,
    local: Arc<Local>,
}

/// What this proxy keeps beside the journal, through reloads of its configuration.
#[derive(Default)]
struct Local {
    ordinary: Arc<Queue>,
    urgent: Arc<Queue>,
    obstacles: Obstacles,
    pending: Pending,
    stops: stops::Follower,
}

/// Why [`Journal::record`] has no id to give.
#[derive(Debug)]
pub(crate) enum RecordError {
    /// The change is not in the journal, and never will be.
    Refused(Error),
    /// The journal's answer was lost. If it has the change, recovery will finish it.
    Unknown(Error),
}

impl Journal {
    /// Opens the journal, and creates it if there is none.
    ///
    /// Fails only for what waiting cannot mend: a newer format, another program's database, a path
    /// that cannot be opened. A journal that is down, full or damaged is tried again by every call.
    pub async fn open(location: &JournalLocation, limits: &Limits) -> Result<Self> {
        let store = Store::new(location.clone(), limits.shard_timeout);
        let journal = Self { store, local: Arc::default(), limits: Arc::new(limits.clone()) };
        if let Err(fault) = journal.probe().await {
            let error = journal.explain(&fault);
            if fault.is_permanent() {
                return Err(error);
            }
            tracing::error!(%error, "writes are refused until the journal is usable");
        }
        Ok(journal)
    }

    /// The same journal, under the limits of a reloaded configuration.
    pub fn with_limits(&self, limits: &Limits) -> Self {
        let store = Store::new(self.store.location().clone(), limits.shard_timeout);
        Self { store, local: self.local.clone(), limits: Arc::new(limits.clone()) }
    }

    /// The same journal for a write in [`crate::fleet::Lane::Urgent`], which goes ahead of the others who wait for it or
    /// for a lock.
    pub fn urgent(&self) -> Self {
        let mut journal = self.clone();
        journal.store.is_urgent = true;
        journal
    }

    /// Checks that the journal would take a write.
    pub async fn ping(&self) -> Result<()> {
        self.probe().await.map_err(|fault| self.explain(&fault))
    }

    async fn probe(&self) -> Result<(), StorageFault> {
        let read = "SELECT MAX(id) FROM vrproxy_changes".to_owned();
        self.store.run(BatchKind::Write, vec![read]).await.map(drop)
    }

    /// Stores a change durably, and returns its id: the point of no return. The `lineages` that it
    /// leads to are stored with it, or not at all.
    pub async fn record(
        &self,
        lock: &WorkflowLock,
        user: &str,
        statement: &str,
        streams: &[StreamChange],
        lineages: &Lineages,
    ) -> Result<u64, RecordError> {
        let (insertion, status) = (Insertion::new(), ChangeStatus::of(streams));
        let mut batch =
            insertion.statements(&self.store, user, statement, status, streams, lock.fence());
        batch.extend(lineages::store(lineages, self.store.now(), &lock.fence()));
        self.insert(lock, &insertion, batch).await
    }

    /// Runs the statements that add a change, and finds out whether they have.
    async fn insert(
        &self,
        lock: &WorkflowLock,
        insertion: &Insertion,
        mut batch: Vec<BoundSql>,
    ) -> Result<u64, RecordError> {
        let refused = |fault| RecordError::Refused(self.explain(&fault));
        let unknown = |fault| RecordError::Unknown(self.explain(&fault));

        batch.push(insertion.find());
        let written = self.store.run(BatchKind::DurableWrite, batch).await;
        let (rows, why_not) = match written {
            Ok(rows) => (rows, StorageFault::lapsed()),
            Err(fault) if !fault.in_doubt => return Err(refused(fault)),
            Err(fault) => {
                // The write may still be on its way. Ending the lock makes "not there" final.
                let batch = vec![lock.revocation().and(insertion.is_absent()), insertion.find()];
                let rows = self.store.run(BatchKind::DurableWrite, batch).await;
                (rows.map_err(unknown)?, fault)
            }
        };
        match rows.first() {
            Some(row) => row.number(0).map_err(unknown),
            None => Err(refused(why_not)),
        }
    }

    /// Stores how far a pending change has come. One that is no longer pending stays as it is.
    pub async fn save_progress(
        &self,
        lock: &WorkflowLock,
        id: u64,
        streams: &[StreamChange],
    ) -> Result<()> {
        let status = ChangeStatus::of(streams);
        let update = changes::update(id, status, streams).and(lock.fence());
        // Progress that a power cut loses is found again on the shards. A decision to stop is not.
        let kind = match status {
            ChangeStatus::Pending | ChangeStatus::Done => BatchKind::Write,
            ChangeStatus::Overtaken | ChangeStatus::Abandoned => BatchKind::DurableWrite,
        };
        self.run_locked(kind, lock, vec![update]).await
    }

    /// Stores lineages for which no stream has to change.
    pub async fn save_lineages(&self, lock: &WorkflowLock, lineages: &Lineages) -> Result<()> {
        let statements = lineages::store(lineages, self.store.now(), &lock.fence());
        self.run_locked(BatchKind::Write, lock, statements).await
    }

    /// Runs statements that have the lock's fence, and fails if the lock had lapsed.
    async fn run_locked(
        &self,
        kind: BatchKind,
        lock: &WorkflowLock,
        mut statements: Vec<BoundSql>,
    ) -> Result<()> {
        statements.push(lock.find());
        match self.run(kind, statements).await?.is_empty() {
            true => Err(self.explain(&StorageFault::lapsed())),
            false => Ok(()),
        }
    }

    /// The lineages of these workflows, with those that may be their partners'; or else all.
    pub async fn lineages(&self, workflows: Option<&BTreeSet<WorkflowKey>>) -> Result<Lineages> {
        let kind = if workflows.is_some() { BatchKind::Read } else { BatchKind::History };
        self.select_lineages(kind, lineages::select(workflows)).await
    }

    /// The lineages in which some stream has this tag.
    pub async fn lineages_tagged(&self, tag: &str) -> Result<Lineages> {
        let mut found = self.select_lineages(BatchKind::Read, lineages::select_tagged(tag)).await?;
        found.retain(|_, lineage| tags::has(&lineage.tags(), tag));
        Ok(found)
    }

    async fn select_lineages(&self, kind: BatchKind, select: String) -> Result<Lineages> {
        let rows = self.run(kind, vec![select]).await?;
        let lineages: Result<_, _> = rows.iter().map(lineages::decode).collect();
        lineages.map_err(|fault| self.explain(&fault))
    }

    /// The changes that are not finished, oldest first.
    pub async fn pending(&self) -> Result<Vec<Arc<PendingChange>>> {
        self.local.pending.list(&self.store).await.map_err(|fault| self.explain(&fault))
    }

    /// The operations' claims when [`Self::pending`] was last asked, as each round of recovery does.
    /// This is for reads, which must not wait for the journal.
    pub fn last_claims(&self) -> Holds {
        claims(&self.local.pending.last())
    }

    /// The streams whose last change of state, in the history, was a stop.
    pub async fn stops(&self) -> Result<Stops> {
        self.local
            .stops
            .stops(&self.store, self.limits.history_age)
            .await
            .map_err(|fault| self.explain(&fault))
    }

    /// One change, unless it never was or has been pruned.
    pub async fn change(&self, id: u64) -> Result<Option<Change>> {
        changes::find(&self.store, id).await.map_err(|fault| self.explain(&fault))
    }

    /// Brings the history's [`index`] up to date. A long backlog is left for the next call.
    pub async fn index(&self) -> Result<()> {
        let until = Instant::now() + self.limits.shard_timeout;
        index::extend(&self.store, until).await.map_err(|fault| self.explain(&fault))
    }

    /// Forgets the finished changes that are older than `limits.history_age`, and the workflows that
    /// have been gone for that long.
    pub async fn prune(&self) -> Result<()> {
        let horizon = format!("{} - {}", self.store.now(), millis(self.limits.history_age));
        let gone = format!("FROM vrproxy_workflows WHERE gone_ms < {horizon}");
        if !self.run(BatchKind::History, vec![format!("SELECT 1 {gone} LIMIT 1")]).await?.is_empty()
        {
            self.run(BatchKind::Write, vec![format!("DELETE {gone}")]).await?;
        }
        let old = format!(
            "SELECT id FROM vrproxy_changes WHERE status IN ('done', 'overtaken', 'abandoned') \
             AND time_ms < {horizon} LIMIT {PRUNED_AT_ONCE}",
        );
        // A long backlog is left for the next call.
        let started = Instant::now();
        while started.elapsed() < self.limits.shard_timeout {
            let rows = self.run(BatchKind::History, vec![old.clone()]).await?;
            let ids: Result<Vec<u64>, _> = rows.iter().map(|row| row.number(0)).collect();
            let ids = ids.map_err(|fault| self.explain(&fault))?;
            if ids.is_empty() {
                break;
            }
            let ids = list(ids);
            let deletes = vec![
                format!("DELETE FROM vrproxy_changes WHERE id IN ({ids})"),
                format!("DELETE FROM vrproxy_operations WHERE change_id IN ({ids})"),
                format!("DELETE FROM vrproxy_subjects WHERE change_id IN ({ids})"),
            ];
            self.run(BatchKind::Write, deletes).await?;
        }
        Ok(())
    }

    async fn run(
        &self,
        kind: BatchKind,
        statements: Vec<impl Into<BoundSql>>,
    ) -> Result<Vec<StoredRow>> {
        self.store.run(kind, statements).await.map_err(|fault| self.explain(&fault))
    }

    fn explain(&self, fault: &StorageFault) -> Error {
        fault.explain(self.store.location())
    }
}
