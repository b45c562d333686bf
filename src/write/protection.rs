//! Looks again at whole workflows, for what Vitess has begun since a change was resolved. That may
//! show only in Vitess's locks, or on a stream that the change does not touch.

use std::collections::BTreeSet;

use super::roll_forward::Reach;
use crate::change::StreamChange;
use crate::cluster::WorkflowKey;
use crate::error::{Result, bail};
use crate::fleet::locks::UnreadLocks;
use crate::fleet::{self, Access, ShardFaults, ShardRead, Shards, Topology, streams};
use crate::row::Warning;
use crate::stream::{Column, Columns, Holds};

/// What holds some workflows now, and what could not be asked.
pub(super) struct Findings {
    pub holds: Holds,
    /// The shards that did not answer, any of which may show a cutover.
    pub silent: ShardFaults,
    pub unread_locks: Option<UnreadLocks>,
}

/// The last look before the point of no return, while the rows are locked. Whoever takes one of
/// Vitess's locks after it has to wait for the commit before writing those rows.
pub(super) async fn check_locks(
    shards: &Shards,
    topology: &Topology,
    changes: &[StreamChange],
    reach: &Reach,
) -> Result<Option<Warning>> {
    match locked(shards, topology, &restricted(changes), reach).await {
        Ok(holds) => check(changes, &holds).map(|()| None),
        Err(unread) => check_blind(changes, &unread).map(|()| Some(unread.warning())),
    }
}

/// Judges changes while a cutover may be under way unseen. A stop goes through: it may be what ends
/// an emergency.
pub(super) fn check_blind(changes: &[StreamChange], unread: &UnreadLocks) -> Result<()> {
    if changes.iter().any(StreamChange::exceeds_a_stop) { Err(unread.refusal()) } else { Ok(()) }
}

/// Fails a COMMIT if Vitess has taken over one of its workflows while the client thought. Locks
/// that cannot be read are left to [`check_locks`].
pub(super) async fn check_workflows(
    shards: &Shards,
    topology: &Topology,
    changes: &[StreamChange],
    reach: &Reach,
) -> Result<()> {
    let Findings { holds, silent, .. } = look(shards, topology, changes, reach).await;
    silent.check()?;
    check(changes, &holds)
}

fn check(changes: &[StreamChange], holds: &Holds) -> Result<()> {
    for change in changes.iter().filter(|change| !change.only_tags()) {
        if let Some(hold) = holds.forbidding(&change.workflow_key(), change.stops()) {
            bail!(Conflict, "Stream {} has become protected {hold}.", change.key);
        }
    }
    Ok(())
}

/// Looks at the workflows of these streams.
pub(super) async fn look(
    shards: &Shards,
    topology: &Topology,
    changes: &[StreamChange],
    reach: &Reach,
) -> Findings {
    let workflows = restricted(changes);
    let asked = topology.shards.iter().filter(|it| reach.includes(&it.keyspace, &it.shard));
    let reads = ShardRead::of_workflows(&workflows, asked);
    let columns = Columns::of(&[Column::Protected]);
    let (locked, (streams, silent)) = tokio::join!(
        locked(shards, topology, &workflows, reach),
        streams::survey(shards, &reads, columns, Access::Read, &|_| Ok(())),
    );
    let unread_locks = locked.as_ref().err().cloned();
    let mut holds = locked.unwrap_or_default();
    holds.add_streams(&streams);
    Findings { holds, silent, unread_locks }
}

/// The workflows in which something other than tags is still to change.
fn restricted(changes: &[StreamChange]) -> BTreeSet<WorkflowKey> {
    let open = changes.iter().filter(|it| !it.progress.is_terminal() && !it.only_tags());
    open.map(StreamChange::workflow_key).collect()
}

/// What Vitess's locks hold.
async fn locked(
    shards: &Shards,
    topology: &Topology,
    workflows: &BTreeSet<WorkflowKey>,
    reach: &Reach,
) -> Result<Holds, UnreadLocks> {
    if workflows.is_empty() || reach.ignores_locks {
        return Ok(Holds::default());
    }
    let keyspaces: Vec<_> = workflows.iter().map(|it| it.keyspace.as_str()).collect();
    let locks = shards.locks(topology, Access::Write, &keyspaces).await.map_err(UnreadLocks)?;
    let locks = locks.unwrap_or_default();
    Ok(fleet::locks::holds(shards, topology, &locks, workflows, &reach.left_out).await)
}
