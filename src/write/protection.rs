//! Looks again at whole workflows, for what Vitess has begun since a change was resolved. That may
//! show only in Vitess's locks, or on a stream that the change does not touch.

use std::collections::BTreeSet;

use super::roll_forward::Reach;
use crate::change::StreamChange;
use crate::cluster::WorkflowKey;
use crate::error::{Result, bail};
use crate::fleet::{self, Access, ShardFaults, ShardRead, Shards, Topology, streams};
use crate::stream::{Column, Columns, Holds};

/// The last look before the point of no return, while the rows are locked. Whoever takes one of
/// Vitess's locks after it has to wait for the commit before writing those rows.
pub(super) async fn check_locks(
    shards: &Shards,
    topology: &Topology,
    changes: &[StreamChange],
    reach: &Reach,
) -> Result<()> {
    check(changes, &locked(shards, topology, &restricted(changes), reach).await)
}

/// Fails a COMMIT if Vitess has taken one of its workflows in hand while the client thought.
pub(super) async fn check_workflows(
    shards: &Shards,
    topology: &Topology,
    changes: &[StreamChange],
    reach: &Reach,
) -> Result<()> {
    let (holds, silent) = holds(shards, topology, changes, reach).await;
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

/// What holds the workflows of these streams now, and the shards that did not answer.
pub(super) async fn holds(
    shards: &Shards,
    topology: &Topology,
    changes: &[StreamChange],
    reach: &Reach,
) -> (Holds, ShardFaults) {
    let workflows = restricted(changes);
    let asked = topology.shards.iter().filter(|it| reach.includes(&it.keyspace, &it.shard));
    let reads = ShardRead::of_workflows(&workflows, asked);
    let (mut holds, (streams, silent)) = tokio::join!(
        locked(shards, topology, &workflows, reach),
        streams::survey(shards, &reads, Columns::of(&[Column::Protected]), Access::Read, &|_| Ok(
            ()
        )),
    );
    holds.add_streams(&streams);
    (holds, silent)
}

/// The workflows in which something other than tags is still to change.
fn restricted(changes: &[StreamChange]) -> BTreeSet<WorkflowKey> {
    let open = changes.iter().filter(|it| !it.progress.is_terminal() && !it.only_tags());
    open.map(StreamChange::workflow_key).collect()
}

/// What Vitess's locks hold. Where they cannot be read, the rows' marks have to do.
async fn locked(
    shards: &Shards,
    topology: &Topology,
    workflows: &BTreeSet<WorkflowKey>,
    reach: &Reach,
) -> Holds {
    if workflows.is_empty() || reach.ignores_locks {
        return Holds::default();
    }
    let keyspaces: Vec<_> = workflows.iter().map(|it| it.keyspace.as_str()).collect();
    let locks = shards.locks(topology, Access::Write, &keyspaces).await.ok().flatten();
    fleet::locks::holds(shards, topology, &locks.unwrap_or_default(), workflows, &reach.left_out)
        .await
}
