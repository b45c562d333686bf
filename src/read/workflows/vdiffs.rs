//! The VDiffs that the shards have, and the rows of `vrproxy.vdiffs`.

use std::time::{Duration, SystemTime};

use crate::cluster::WorkflowKey;
use crate::error::Result;
use crate::fleet::vdiffs::Runs;
use crate::fleet::{ShardRead, vdiffs};
use crate::gather::Gatherer;
use crate::read::typing::datetime;
use crate::row::{Grid, Value};
use crate::workflow::vdiff::{Comparison, Vdiff};

/// Every run of the workflows that these reads ask for.
pub(crate) async fn all(reads: &[ShardRead], gatherer: &Gatherer<'_>) -> Result<Runs> {
    let parts = gatherer.sidecar_rows("vdiffs", reads, vdiffs::select_all).await?;
    let answers = reads.iter().zip(&parts).map(|(read, rows)| (&*read.shard, &**rows));
    gatherer.budget.compute(|| Ok(vdiffs::add_up(answers)))
}

pub(super) fn time(unix_seconds: Option<i64>) -> Value {
    let time = |seconds: i64| {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds.try_into().ok()?))
    };
    unix_seconds.and_then(time).map_or(Value::NULL, datetime)
}

/// A row for each run and table. A run that has listed no table yet has one row, without counts.
pub(in crate::read) async fn rows(reads: &[ShardRead], gatherer: &Gatherer<'_>) -> Result<Grid> {
    let runs = all(reads, gatherer).await?;
    let runs = runs.iter().flat_map(|(workflow, runs)| runs.iter().map(move |run| (workflow, run)));
    let rows = runs.flat_map(|(workflow, run)| {
        let tables = run.tables();
        let unlisted = tables.is_empty().then_some(None);
        tables.into_iter().map(Some).chain(unlisted).map(move |table| row(workflow, run, table))
    });
    Ok(rows.collect())
}

fn row(workflow: &WorkflowKey, run: &Vdiff, table: Option<(&str, Comparison)>) -> Vec<Value> {
    let (name, compared) = table.unzip();
    vec![
        workflow.keyspace.as_str().into(),
        workflow.name.as_str().into(),
        run.uuid.as_str().into(),
        name.into(),
        compared.map_or(run.state(), |table| table.state).name().into(),
        compared.map(|it| it.rows_compared).into(),
        compared.map(|it| it.mismatched).into(),
        compared.map(|it| it.extra_source).into(),
        compared.map(|it| it.extra_target).into(),
        time(run.started()),
        time(run.completed()),
    ]
}
