//! An operation as it is stored: beside its change, a row of `vrproxy_operations`. That has a [`summary`],
//! which every proxy reads, and what the operation has saved, which only its kind can.

use super::bound_sql::BoundSql;
use super::changes::{self, Insertion};
use super::fault::{Cause, StorageFault};
use super::format::checksum;
use super::store::BatchKind;
use super::{Journal, RecordError, WorkflowLock, summary};
use crate::change::{ChangeStatus, Operation, StreamChange};
use crate::error::Result;

/// All that is stored of an operation at one step.
pub(crate) struct Checkpoint<'a> {
    pub status: ChangeStatus,
    pub streams: &'a [StreamChange],
    pub operation: Operation,
    pub saved: Vec<u8>,
}

impl Journal {
    /// Stores a new operation durably, and returns the id of its change.
    pub async fn record_operation(
        &self,
        lock: &WorkflowLock,
        user: &str,
        statement: &str,
        checkpoint: &Checkpoint<'_>,
    ) -> Result<u64, RecordError> {
        let (insertion, Checkpoint { status, streams, .. }) = (Insertion::new(), checkpoint);
        let mut batch =
            insertion.statements(&self.store, user, statement, *status, streams, lock.fence());
        let insert = BoundSql::new(format!(
            "{} INTO vrproxy_operations (change_id, checksum, summary, saved) \
             SELECT id, :checksum, :summary, :saved FROM vrproxy_changes WHERE 1 = 1",
            self.store.syntax().insert_missing
        ));
        batch.push(checkpoint.bind(insert).and(insertion.is_it()));
        self.insert(lock, &insertion, batch).await
    }

    /// Stores durably how far a pending operation has come. One that has ended stays as it is.
    pub async fn save_operation(
        &self,
        lock: &WorkflowLock,
        id: u64,
        checkpoint: &Checkpoint<'_>,
    ) -> Result<()> {
        let update = BoundSql::new(
            "UPDATE vrproxy_operations SET checksum = :checksum, summary = :summary, saved = :saved \
             WHERE change_id = :id \
             AND EXISTS (SELECT 1 FROM vrproxy_changes WHERE id = :id AND status = 'pending')",
        );
        let updates = [
            checkpoint.bind(update.number(":id", id.cast_signed())),
            changes::update(id, checkpoint.status, checkpoint.streams),
        ];
        let batch = updates.map(|update| update.and(lock.fence())).into();
        self.run_locked(BatchKind::DurableWrite, lock, batch).await
    }

    /// What an operation has saved.
    pub async fn saved(&self, id: u64) -> Result<Vec<u8>> {
        let select = format!(
            "SELECT checksum, summary, saved FROM vrproxy_operations WHERE change_id = {id}"
        );
        match self.run(BatchKind::Read, vec![select]).await?.pop() {
            Some(row) if row.number(0).ok() == Some(checksum(&row.0[1..].concat())) => {
                Ok(row.bytes(2).to_vec())
            }
            _ => {
                let why = format!("change {id} does not match its checksum");
                Err(self.explain(&StorageFault::new(Cause::Damaged, why)))
            }
        }
    }
}

impl Checkpoint<'_> {
    fn bind(&self, sql: BoundSql) -> BoundSql {
        let summary = summary::encode(self.operation.clone());
        sql.number(":checksum", checksum(&[&summary[..], &self.saved].concat()).into())
            .bytes(":summary", summary)
            .bytes(":saved", self.saved.clone())
    }
}
