//! The streams whose tags a write has read. They may be due tags first, which changes its answer.

use std::collections::BTreeMap;

use crate::cluster::WorkflowKey;
use crate::stream::Stream;

/// The ids of some streams, by their workflow and the name of their shard.
pub(crate) type Tagged = BTreeMap<WorkflowKey, BTreeMap<String, Vec<i64>>>;

pub(super) fn add(tagged: &mut Tagged, streams: &[Stream]) {
    for run in streams.chunk_by(Stream::is_beside) {
        let shards = tagged.entry(run[0].workflow_key()).or_default();
        let ids = shards.entry(run[0].shard.shard.clone()).or_default();
        ids.extend(run.iter().map(|stream| stream.id));
    }
}
