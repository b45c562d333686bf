//! Carries the tags that are due, after a look at all streams.

use std::sync::Arc;
use std::time::Duration;

use super::Look;
use crate::budget::Budget;
use crate::error::{Kind, Result};
use crate::write::{Backends, Carry, carry};

/// How many workflows one carry locks. An operator's write to any of them waits for it.
const CARRIED_AT_ONCE: usize = 64;

/// Carries for the workflows that are not as the journal remembers them. `budget` makes that of each carry.
pub(super) async fn carry_tags(
    look: &Look,
    backends: &Arc<Backends>,
    budget: impl Fn() -> Budget,
) -> Result<()> {
    let Look { topology, streams, answered, .. } = look;
    let lineages = backends.journal.lineages(None).await?;
    let mut workflows = look
        .budget
        .compute(|| Ok(Vec::from_iter(carry::outdated(streams, topology, answered, &lineages))))?;
    if !workflows.is_empty() {
        // Recovery finishes these first.
        let pending = backends.journal.pending().await?;
        workflows.retain(|workflow| !pending.iter().any(|it| it.workflows.contains(workflow)));
    }
    // A reverse workflow inherits from its partner, which therefore comes first.
    workflows.sort_by_key(|workflow| workflow.is_reverse());
    let carry = async |workflows: &[_]| {
        let (workflows, topology, shards) =
            (workflows.iter().cloned().collect(), topology.clone(), answered.clone());
        carry::run(backends, Carry { workflows, topology, shards, wait: Duration::ZERO }, &budget())
            .await
    };
    let mut outcome = Ok(());
    for batch in workflows.chunks(CARRIED_AT_ONCE) {
        if carry(batch).await.is_ok() {
            continue;
        }
        for workflow in batch.chunks(1) {
            match carry(workflow).await {
                // Someone is at work on it, and the next round will see.
                Err(error) if error.kind() == Kind::LockTimeout => {}
                carried => outcome = outcome.and(carried),
            }
        }
    }
    outcome
}
