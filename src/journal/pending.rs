//! The changes that are not finished. Every write has to know whether one concerns it, and a change
//! may have a hundred thousand streams, so each is read once and its workflows are remembered.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use super::changes;
use super::fault::StorageFault;
use super::store::{BatchKind, Store};
use crate::cluster::WorkflowKey;

/// What never changes of a change that is pending.
#[derive(Debug)]
pub(crate) struct PendingChange {
    pub id: u64,
    pub time: SystemTime,
    pub workflows: BTreeSet<WorkflowKey>,
}

/// The changes that were pending when last asked, by their tokens. An id could be another journal's.
#[derive(Default)]
pub(super) struct Pending(Mutex<HashMap<i64, Arc<PendingChange>>>);

impl Pending {
    /// Those that are pending now, oldest first.
    pub async fn list(&self, store: &Store) -> Result<Vec<Arc<PendingChange>>, StorageFault> {
        let select = "SELECT token, id FROM vrproxy_changes WHERE status = 'pending'".to_owned();
        let mut pending = HashMap::new();
        for row in store.run(BatchKind::Read, vec![select]).await? {
            let token = row.number(0)?;
            let mut known = crate::lock(&self.0).get(&token).cloned();
            if known.is_none()
                && let Some(change) = changes::find(store, row.number(1)?).await?
            {
                let (id, time, workflows) = (change.id, change.time, change.workflows());
                known = Some(Arc::new(PendingChange { id, time, workflows }));
            }
            pending.extend(known.map(|change| (token, change)));
        }
        let mut listed: Vec<_> = pending.values().cloned().collect();
        listed.sort_by_key(|change| change.id);
        *crate::lock(&self.0) = pending;
        Ok(listed)
    }
}
