//! The rows of `vrproxy.progress`.

use std::collections::{BTreeSet, HashSet};

use futures_util::future::join_all;

use super::summaries::count;
use super::{copies, throttlers, traffic, vdiffs};
use crate::cluster::Rpc;
use crate::error::Result;
use crate::gather::Gatherer;
use crate::plan::Source;
use crate::row::{Grid, Value};
use crate::stream::progress::is_throttled;
use crate::workflow::{Phase, Workflow, readiness};

pub(in crate::read) async fn rows(
    workflows: &[Workflow<'_>],
    source: &Source,
    gatherer: &Gatherer<'_>,
) -> Result<Grid> {
    let names = |wanted: &[&str]| source.columns.iter().any(|column| wanted.contains(&column.name));
    let (tables_left, estimates, throttlers, traffic, vdiffs, down) = tokio::try_join!(
        only_if(names(&["tables_left"]), copies::tables_left(workflows, gatherer)),
        only_if(
            names(&["rows_total", "percent", "eta_seconds"]),
            copies::estimates(workflows, gatherer)
        ),
        only_if(names(&["throttled"]), throttlers(gatherer)),
        only_if(names(&["traffic"]), traffic::of(workflows, gatherer)),
        only_if(
            names(&["vdiff", "vdiff_time", "ready", "blockers"]),
            vdiffs::last(workflows, gatherer)
        ),
        only_if(names(&["ready", "blockers"]), async { Ok(down(workflows, gatherer).await) }),
    )?;
    let row = |(at, workflow): (usize, &Workflow)| {
        let estimate = estimates.get(at).copied().unwrap_or_default();
        let rule =
            throttlers.get(&workflow.key.keyspace).and_then(|it| it.rule_for(&workflow.key.name));
        // A verdict on some of its shards is none on the workflow.
        let vdiff = vdiffs.get(&workflow.key).filter(|_| workflow.is_whole);
        let verdict = vdiff.map(|vdiff| vdiff.verdict(workflow));
        let blockers = down.get(at).filter(|_| workflow.switches_traffic()).map(|down| {
            let mut blockers = readiness::blockers(workflow, verdict, down);
            blockers.extend(gatherer.topology.stale.clone());
            blockers
        });
        vec![
            workflow.key.keyspace.as_str().into(),
            workflow.name().into(),
            workflow.type_name().into(),
            workflow.tags().into(),
            workflow.phase().name().into(),
            tables_left.get(at).copied().flatten().map_or(Value::NULL, count),
            workflow.rows_copied().into(),
            estimate.rows_total.into(),
            estimate.percent.into(),
            estimate.eta_seconds.into(),
            workflow.max_lag_seconds().into(),
            Value::Int((rule.is_some() || workflow.any(is_throttled)).into()),
            traffic.get(at).copied().flatten().map(|it| it.name()).into(),
            verdict.map(|it| it.name()).into(),
            vdiffs::time(vdiff.map(|it| it.completion().unwrap_or(&it.created))),
            blockers.as_ref().map(|it| i64::from(it.is_empty())).into(),
            blockers.map(|it| it.join("; ")).into(),
        ]
    };
    gatherer.budget.compute(|| Ok(workflows.iter().enumerate().map(row).collect()))
}

async fn only_if<T: Default>(wanted: bool, fetch: impl Future<Output = Result<T>>) -> Result<T> {
    if wanted { fetch.await } else { Ok(T::default()) }
}

/// For each workflow that could be switched, the shards on either side whose primary does not answer.
async fn down(workflows: &[Workflow<'_>], gatherer: &Gatherer<'_>) -> Vec<Vec<String>> {
    let Gatherer { shards, topology, .. } = *gatherer;
    let sides = |workflow: &Workflow| -> BTreeSet<_> {
        let streams = workflow.streams.iter().filter(|_| workflow.switches_traffic());
        let targets = streams.clone().map(|it| (it.shard.keyspace.clone(), it.shard.shard.clone()));
        targets.chain(streams.filter_map(|stream| stream.source_shard())).collect()
    };
    let sides: Vec<_> = workflows
        .iter()
        .map(|it| if it.phase() == Phase::Frozen { BTreeSet::new() } else { sides(it) })
        .collect();
    let probe = async |name: &(String, String)| {
        let is_down = match topology.find(&name.0, &name.1) {
            Some(shard) => shard.rpc != Rpc::Unconfigured && shards.probe(shard).await.is_err(),
            // A list of shards in the configuration need not have every source.
            None => topology.is_discovered(),
        };
        is_down.then(|| name.clone())
    };
    let all: BTreeSet<_> = sides.iter().flatten().collect();
    let down: HashSet<_> = join_all(all.into_iter().map(probe).collect::<Vec<_>>())
        .await
        .into_iter()
        .flatten()
        .collect();
    let names = |side: &BTreeSet<_>| {
        side.iter()
            .filter(|it| down.contains(*it))
            .map(|(keyspace, shard)| format!("{keyspace}/{shard}"))
            .collect()
    };
    sides.iter().map(names).collect()
}
