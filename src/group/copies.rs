//! How far each workflow's copy has come.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use futures_util::future::join_all;

use super::{Inquiry, reads_of};
use crate::cluster::{ShardName, WorkflowKey};
use crate::error::Result;
use crate::fleet::tables::Wanted;
use crate::fleet::{ShardRead, shard_sql};
use crate::gather::Gatherer;
use crate::stream::{Stream, shown};
use crate::workflow::{CopySource, Estimate, Workflow};

/// An estimate for each workflow. The tablet of each shard that is being copied from is asked once.
pub(crate) async fn estimates(
    workflows: &[&Workflow<'_>],
    inquiry: &Inquiry<'_>,
) -> Result<Vec<Estimate>> {
    let Gatherer { shards, budget, .. } = *inquiry.gatherer;
    let origins_of =
        |it: &&Workflow| Estimate::needs_sizes(it).then(|| CopySource::all(it)).flatten();
    let origins: Vec<_> = budget.compute(|| Ok(workflows.iter().map(origins_of).collect()))?;

    let mut wanted = BTreeMap::<_, Wanted>::new();
    for origin in origins.iter().flatten().flatten() {
        wanted.entry(origin.shard.clone()).or_default().extend(origin.tables());
    }
    let ask = async |(shard, tables): (ShardName, Wanted)| {
        const WHAT: &str = "The sizes of a source's tables";
        let sizes = inquiry.asker(WHAT, &shard).ok()?.sizes(&tables).await;
        Some((shard.clone(), inquiry.of_shard(WHAT, &shard, sizes).ok()?))
    };
    let sizes = join_all(Vec::from_iter(wanted.into_iter().map(ask))).await;
    let sizes: HashMap<_, _> = sizes.into_iter().flatten().collect();
    inquiry.report()?;

    let rows = |it: &CopySource| it.rows(sizes.get(&it.shard)?);
    let (rates, now) = (shards.rates(), Instant::now());
    let estimate = |(workflow, origins): (&&Workflow, &Option<Vec<CopySource>>)| {
        let total = origins
            .as_ref()
            .and_then(|all| all.iter().try_fold(0_u64, |sum, it| sum.checked_add(rows(it)?)));
        Estimate::of(workflow, total, rates.of(&workflow.key, now))
    };
    Ok(workflows.iter().zip(&origins).map(estimate).collect())
}

/// For each workflow, how many tables some stream has yet to finish. A stream lists its tables only
/// when it begins.
pub(crate) async fn tables_left(
    workflows: &[Workflow<'_>],
    gatherer: &Gatherer<'_>,
) -> Result<Vec<Option<usize>>> {
    let reads = reads_of(workflows.iter().filter(|workflow| workflow.any(Stream::is_copying)));
    let parts = gatherer.sidecar_rows("tables left", &reads, shard_sql::tables_left).await?;
    let mut left = HashMap::<_, BTreeSet<_>>::new();
    for (ShardRead { shard, .. }, part) in reads.iter().zip(&parts) {
        for row in part.rows() {
            let [name, table] = [0, 1].map(|at| row.get(at).bytes().unwrap_or_default());
            let workflow =
                WorkflowKey { keyspace: shard.keyspace.clone(), name: shown(name).into() };
            left.entry(workflow).or_default().insert(table);
        }
    }
    let count = |workflow: &Workflow| match left.get(&workflow.key) {
        _ if !workflow.is_whole => None,
        Some(tables) => Some(tables.len()),
        None => (!workflow.any(Stream::is_unstarted)).then_some(0),
    };
    Ok(workflows.iter().map(count).collect())
}
