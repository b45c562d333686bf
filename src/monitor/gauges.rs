//! From the streams that the monitor has read to each workflow's metrics.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::FleetSurvey;
use crate::backends::Backends;
use crate::budget::Budget;
use crate::error::Result;
use crate::gather::{Caller, Gatherer};
use crate::group::{self, Inquiry, copies};
use crate::metrics::{Gauges, Round};
use crate::stream::{Column, Stream, progress, tags};
use crate::workflow::{Estimate, Problem, Workflow};

/// The statuses that have a series of their own. A row's `state` could be any text.
const STATUSES: [&str; 6] = ["Running", "Copying", "Lagging", "Stopped", "Error", "Init"];
/// The status of any other stream, and of one whose shard is silent.
const UNKNOWN: &str = "Unknown";

pub(super) async fn measure(
    look: &FleetSurvey,
    last: Option<&Round>,
    backends: &Backends,
    budget: &Budget,
) -> Result<Round> {
    let (proxy, topology) = (Caller::proxy(), &look.topology);
    let gatherer = Gatherer::new(&backends.shards, topology, &proxy, budget);
    let inquiry = Inquiry::new(&gatherer, &backends.journal, &[]);
    let workflows = look.workflows();
    let copying: Vec<_> = workflows.iter().filter(|it| it.any(Stream::is_copying)).collect();
    let keyspaces = topology.shards.iter().map(|shard| shard.keyspace.clone()).collect();
    let (estimates, found) = tokio::try_join!(
        copies::estimates(&copying, &inquiry),
        group::problems(&workflows, &keyspaces, &inquiry),
    )?;

    let estimates: BTreeMap<_, _> = copying.iter().map(|it| &it.key).zip(estimates).collect();
    let mut all = BTreeMap::new();
    for workflow @ Workflow { key, .. } in &workflows {
        let estimate = estimates.get(key).copied().unwrap_or_default();
        all.insert((key.keyspace.clone(), key.name.clone()), gauges(workflow, estimate));
    }
    for (key, own) in found {
        let own = own.iter().map(|problem| (problem.kind, problem.streams)).collect();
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
    let having =
        |kind| all.values().filter(|own| own.problems.iter().any(|(it, _)| *it == kind)).count();
    let problems = Problem::kinds().into_iter().map(|kind| (kind, having(kind))).collect();
    Ok(Round {
        time: SystemTime::now(),
        silent_shards: look.silent.len(),
        problems,
        workflows: all,
    })
}

fn gauges(workflow: &Workflow, estimate: Estimate) -> Gauges {
    let mut streams = BTreeMap::new();
    for status in workflow.streams.iter().filter_map(|stream| stream.value(Column::Status)) {
        let known = STATUSES.into_iter().find(|known| known.as_bytes() == &*status);
        *streams.entry(known.unwrap_or(UNKNOWN)).or_default() += 1;
    }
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
        now.problems.push((Problem::UNCHECKED, known));
    }
}
