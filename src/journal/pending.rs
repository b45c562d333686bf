//! The changes that are not finished. Every write has to know whether one concerns it, and a change
//! may have a hundred thousand streams, so each is read once and its workflows are remembered.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::changes;
use super::fault::StorageFault;
use super::store::{BatchKind, Store};
use super::summary::{self, SUMMARY};
use crate::change::Operation;
use crate::cluster::WorkflowKey;
use crate::stream::Holds;

/// A change that is pending, without its streams.
#[derive(Debug)]
pub(crate) struct PendingChange {
    pub id: u64,
    pub time: SystemTime,
    pub workflows: BTreeSet<WorkflowKey>,
    pub operation: Option<Operation>,
}

/// What the operations among these changes have claimed.
pub(crate) fn claims(pending: &[Arc<PendingChange>]) -> Holds {
    let mut holds = Holds::default();
    for change in pending {
        for (workflow, hold) in change.operation.iter().flat_map(|it| it.holds(change.id)) {
            holds.add(workflow, hold);
        }
    }
    holds
}

/// The changes that were pending when last asked, by their tokens. An id could be another journal's.
#[derive(Default)]
pub(super) struct Pending(Mutex<HashMap<i64, Arc<PendingChange>>>);

impl Pending {
    /// Those that are pending now, oldest first.
    pub async fn list(&self, store: &Store) -> Result<Vec<Arc<PendingChange>>, StorageFault> {
        let select =
            format!("SELECT token, id, {SUMMARY} FROM vrproxy_changes WHERE status = 'pending'");
        let mut pending = HashMap::new();
        for row in store.run(BatchKind::Read, vec![select]).await? {
            let (token, id) = (row.number(0)?, row.number(1)?);
            let operation = summary::decode(id, row.bytes(2))?;
            let mut known =
                crate::lock(&self.0).get(&token).filter(|it| it.operation == operation).cloned();
            if known.is_none()
                && let Some(change) = changes::find(store, id).await?
            {
                let (time, workflows) = (change.time, change.workflows());
                known = Some(Arc::new(PendingChange { id, time, workflows, operation }));
            }
            pending.extend(known.map(|change| (token, change)));
        }
        let mut listed: Vec<_> = pending.values().cloned().collect();
        listed.sort_by_key(|change| change.id);
        *crate::lock(&self.0) = pending;
        Ok(listed)
    }

    /// Those that were pending when last asked.
    pub fn last(&self) -> Vec<Arc<PendingChange>> {
        crate::lock(&self.0).values().cloned().collect()
    }
}
