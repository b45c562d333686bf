//! Looks again at whole workflows, for a cutover that Vitess has begun since a change was resolved.
//! It may show only on a stream that the change does not lock.

use std::collections::{BTreeSet, HashMap};

use super::roll_forward::Reach;
use crate::change::{ChangeSet, StreamChange};
use crate::cluster::WorkflowKey;
use crate::error::{Result, bail};
use crate::fleet::{Filter, ShardFaults, ShardRead, Shards, Topology, streams};
use crate::stream::{Column, Columns, Protection};

/// Fails a COMMIT if Vitess has taken one of its workflows in hand while the client thought.
pub(super) async fn check_unprotected(
    shards: &Shards,
    topology: &Topology,
    set: &ChangeSet,
) -> Result<()> {
    let (changes, reach) =
        (set.changes(), Reach { keyspaces: None, left_out: set.left_out.clone() });
    let (protected, silent) = protected_workflows(shards, topology, &changes, &reach).await;
    silent.check()?;
    for change in changes.iter().filter(|change| !change.only_tags()) {
        if let Some(protection) = protected.get(&change.workflow_key()) {
            bail!(Conflict, "Stream {} has become protected ({}).", change.key, protection.name());
        }
    }
    Ok(())
}

/// Those workflows of these streams that are frozen or in cutover now, and the shards that did not
/// answer. A stream that is finished, or gets only tags, is not asked about.
pub(super) async fn protected_workflows(
    shards: &Shards,
    topology: &Topology,
    changes: &[StreamChange],
    reach: &Reach,
) -> (HashMap<WorkflowKey, Protection>, ShardFaults) {
    let open = changes.iter().filter(|it| !it.progress.is_terminal() && !it.only_tags());
    let (keyspaces, names): (BTreeSet<_>, _) =
        open.map(StreamChange::workflow_key).map(|it| (it.keyspace, it.name)).unzip();
    let filter = Filter { workflows: Some(names), ids: None };
    let asked = topology.shards.iter().filter(|it| keyspaces.contains(&it.keyspace));
    let asked = asked.filter(|shard| reach.includes(&shard.keyspace, &shard.shard));
    let reads: Vec<_> =
        asked.map(|shard| ShardRead { shard: shard.clone(), filter: filter.clone() }).collect();
    let columns = Columns::of(&[Column::Protected]);
    let (streams, silent) = streams::survey(shards, &reads, columns, &|_| Ok(())).await;
    (streams.iter().filter_map(Protection::of_workflow).collect(), silent)
}
