//! Keeps a write off the workflows that a pending operation has claimed. A claim is stored under the
//! workflow's lock, so whoever holds that lock sees every claim, through whichever proxy.

use crate::change::ChangeSet;
use crate::error::{Result, bail};
use crate::gather::Caller;
use crate::journal::{Journal, WorkflowLock, claims};

pub(super) async fn check_unclaimed(
    set: &ChangeSet,
    lock: &WorkflowLock,
    journal: &Journal,
    caller: &Caller,
) -> Result<()> {
    if !lock.found_pending() || caller.ignores_locks {
        return Ok(());
    }
    let claims = claims(&journal.pending().await?);
    if claims.is_empty() {
        return Ok(());
    }
    for change in set.changes().iter().filter(|change| !change.only_tags()) {
        if let Some(hold) = claims.forbidding(&change.workflow_key(), change.stops()) {
            bail!(Protected, "Stream {} is protected {hold}.", change.key);
        }
    }
    Ok(())
}
