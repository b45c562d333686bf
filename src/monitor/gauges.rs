//! From the streams that the monitor has read to each workflow's metrics.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use super::Look;
use crate::budget::Budget;
use crate::error::Result;
use crate::fleet::ShardRead;
use crate::gather::{Caller, Gatherer};
use crate::metrics::{Gauges, Round};
use crate::read::workflows::{copies, problems};
use crate::stream::{Column, Stream, progress, tags};
use crate::workflow::problems::Kind;
use crate::workflow::{Estimate, Workflow};
use crate::write::Backends;

/// The statuses that have a series of their own. A row's `state` could be any text.
const STATUSES: [&str; 6] = ["Running", "Copying", "Lagging", "Stopped", "Error", "Init"];
/// The status of any other stream, and of one whose shard is silent.
const UNKNOWN: &str = "Unknown";

pub(super) async fn measure(
    mut look: Look,
    last: Option<&Round>,
    backends: &Backends,
    budget: &Budget,
) -> Result<Round> {
    let (proxy, topology) = (Caller::proxy(), look.topology.clone());
    let mut gatherer = Gatherer::new(&backends.shards, &topology, &proxy, budget);
    gatherer.partial = true;
    add_sources(&mut look, &gatherer).await;
    let workflows = look.workflows();
    let keyspaces = topology.shards.iter().map(|shard| shard.keyspace.clone()).collect();
    let (estimates, found) = tokio::try_join!(
        copies::estimates(&workflows, &gatherer),
        problems::find(&workflows, &keyspaces, &gatherer, &backends.journal),
    )?;

    let mut all = BTreeMap::new();
    for (workflow, estimate) in workflows.iter().zip(estimates) {
        all.insert(
            (workflow.key.keyspace.clone(), workflow.key.name.clone()),
            gauges(workflow, estimate),
        );
    }
    let having =
        |kind: Kind| found.values().filter(|own| own.iter().any(|it| it.kind == kind)).count();
    let problems = Kind::ALL.map(|kind| (kind.name(), having(kind))).to_vec();
    for (key, own) in found {
        let own = own.iter().map(|problem| (problem.kind.name(), problem.streams)).collect();
        all.entry((key.keyspace, key.name)).or_default().problems = own;
    }
    let silent = look.silent_keyspaces();
    for (key, before) in last
        .iter()
        .flat_map(|it| &it.workflows)
        .filter(|((keyspace, _), _)| silent.contains(&**keyspace))
    {
        keep_unseen(all.entry(key.clone()).or_default(), before);
    }
    let silent_shards = topology.shards.len() - look.answered.len();
    Ok(Round { time: SystemTime::now(), silent_shards, problems, workflows: all })
}

/// Reads `source` and `pos`, which can be long, for only the workflows that are copying or quiet.
async fn add_sources(look: &mut Look, gatherer: &Gatherer<'_>) {
    let needs_more =
        |stream: &&Stream| stream.is_copying() || (stream.is_live() && progress::is_quiet(stream));
    let wanted: BTreeSet<_> =
        look.streams.iter().filter(needs_more).map(Stream::workflow_key).collect();
    let reads = ShardRead::of_workflows(&wanted, &look.answered);
    let (longer, _) =
        gatherer.survey(&reads, Column::health().with(Column::Source).with(Column::Pos)).await;
    let place = |stream: &Stream| (Arc::as_ptr(&stream.shard), stream.id);
    let mut longer: HashMap<_, _> =
        longer.into_iter().map(|stream| (place(&stream), stream)).collect();
    for stream in &mut look.streams {
        if let Some(longer) = longer.remove(&place(stream)) {
            *stream = longer;
        }
    }
}

fn gauges(workflow: &Workflow, estimate: Estimate) -> Gauges {
    let mut streams = BTreeMap::new();
    for status in workflow.streams.iter().filter_map(|stream| stream.value(Column::Status)) {
        let known = STATUSES.into_iter().find(|known| known.as_bytes() == &*status);
        *streams.entry(known.unwrap_or(UNKNOWN)).or_default() += 1;
    }
    let estimate = if workflow.any(Stream::is_copying) { estimate } else { Estimate::default() };
    Gauges {
        streams,
        // The lag of a stream that is stopped, or frozen, grows for ever.
        lag_seconds: workflow
            .streams
            .iter()
            .filter(|it| it.is_live())
            .filter_map(|it| progress::lag_seconds(it))
            .max(),
        rows_copied: workflow.is_whole.then(|| workflow.rows_copied()),
        percent: estimate.percent,
        eta_seconds: estimate.eta_seconds,
        problems: Vec::new(),
        tags: tags::items(&workflow.tags()).map(str::to_owned).collect(),
    }
}

/// Counts the streams that are missing since the last round as unknown, and not as gone.
fn keep_unseen(now: &mut Gauges, before: &Gauges) {
    let [seen, known] = [&*now, before].map(|gauges| gauges.streams.values().sum::<usize>());
    if known > seen {
        *now.streams.entry(UNKNOWN).or_default() += known - seen;
    }
    if seen == 0 {
        now.tags.clone_from(&before.tags);
    }
}
