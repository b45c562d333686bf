//! The tables that have a row for each workflow, or for each thing about one.
//!
//! Beside the streams they need facts from the shards, the tablets, vtctld and the journal. Each kind of
//! fact is fetched once for all workflows, and only if the query names a column that needs it.

pub(crate) mod copies;
pub(crate) mod problems;
pub(super) mod progress;
pub(super) mod summaries;
mod traffic;
pub(crate) mod vdiffs;

use std::collections::BTreeMap;

use crate::error::Result;
use crate::fleet::ShardRead;
use crate::gather::Gatherer;
use crate::stream::Stream;
use crate::workflow::{Throttler, Workflow};

/// The workflows of the streams that were gathered by these reads.
pub(super) fn of<'a>(
    streams: &'a [Stream],
    reads: &[ShardRead],
    gatherer: &Gatherer,
) -> Vec<Workflow<'a>> {
    let failed = gatherer.contacted().failed;
    let asked = reads.iter().map(|read| &read.shard).filter(|shard| !failed.contains(shard));
    let incomplete = gatherer.topology.keyspaces_beyond(asked);
    Workflow::all(streams, |keyspace| !incomplete.contains(keyspace))
}

/// Reads of these workflows, from the shards on which they have streams.
fn reads_of<'a>(workflows: impl Iterator<Item = &'a Workflow<'a>> + Clone) -> Vec<ShardRead> {
    let streams = workflows.clone().flat_map(|workflow| &workflow.streams);
    let shards: BTreeMap<_, _> =
        streams.map(|it| ((&it.shard.keyspace, &it.shard.shard), &it.shard)).collect();
    ShardRead::of_workflows(
        &workflows.map(|workflow| workflow.key.clone()).collect(),
        shards.into_values(),
    )
}

/// Each keyspace's throttler, as far as vtctld tells.
async fn throttlers(gatherer: &Gatherer<'_>) -> Result<BTreeMap<String, Throttler>> {
    let asked =
        gatherer.ask_vtctld("The throttler's rules", async |vtctld| vtctld.throttlers().await);
    Ok(asked.await?.unwrap_or_default())
}
