//! The VDiffs that the shards have, and the rows of `vrproxy.vdiffs`.

use std::collections::{BTreeMap, HashMap};

use super::reads_of;
use crate::cluster::WorkflowKey;
use crate::error::Result;
use crate::fleet::{ShardRead, vdiffs};
use crate::gather::Gatherer;
use crate::read::typing::typed;
use crate::row::{Grid, Type, Value};
use crate::workflow::Workflow;
use crate::workflow::vdiff::{Comparison, Vdiff};

/// Every run of the workflows that these reads ask for, oldest first.
pub(crate) async fn all(
    reads: &[ShardRead],
    gatherer: &Gatherer<'_>,
) -> Result<BTreeMap<WorkflowKey, Vec<Vdiff>>> {
    let parts = gatherer.sidecar_rows("vdiffs", reads, vdiffs::select_all).await?;
    gatherer.budget.compute(|| Ok(vdiffs::add_up(reads, &parts)))
}

/// Each workflow's last run.
pub(super) async fn last(
    workflows: &[Workflow<'_>],
    gatherer: &Gatherer<'_>,
) -> Result<HashMap<WorkflowKey, Vdiff>> {
    let reads = reads_of(workflows.iter());
    let parts = gatherer.sidecar_rows("last vdiffs", &reads, vdiffs::select_last).await?;
    let runs = gatherer.budget.compute(|| Ok(vdiffs::add_up(&reads, &parts)))?;
    Ok(runs.into_iter().filter_map(|(workflow, mut runs)| Some((workflow, runs.pop()?))).collect())
}

pub(super) fn time(text: Option<&str>) -> Value {
    typed(text.map(str::as_bytes), Type::DateTime).into()
}

/// A row for each run and table. A run that has listed no table yet has one row, without counts.
pub(in crate::read) async fn rows(reads: &[ShardRead], gatherer: &Gatherer<'_>) -> Result<Grid> {
    let runs = all(reads, gatherer).await?;
    let runs = runs.iter().flat_map(|(workflow, runs)| runs.iter().map(move |run| (workflow, run)));
    let rows = runs.flat_map(|(workflow, run)| {
        let tables = run.tables.iter().map(Some).chain(run.tables.is_empty().then_some(None));
        tables.map(move |table| row(workflow, run, table))
    });
    Ok(rows.collect())
}

fn row(workflow: &WorkflowKey, run: &Vdiff, table: Option<(&String, &Comparison)>) -> Vec<Value> {
    let (name, compared) = table.unzip();
    vec![
        workflow.keyspace.as_str().into(),
        workflow.name.as_str().into(),
        run.uuid.as_str().into(),
        name.into(),
        compared.map_or(run.state, |table| run.state_of(table)).name().into(),
        compared.map(|it| it.rows_compared).into(),
        compared.map(|it| it.mismatched).into(),
        compared.map(|it| it.extra_source).into(),
        compared.map(|it| it.extra_target).into(),
        time(run.started.as_deref()),
        time(run.completion()),
    ]
}
