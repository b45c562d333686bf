//! Runs a [`ReadPlan`]. A [`Gatherer`] fetches the rows of its tables from the shards and the
//! journal; then either the proxy itself or an [`Evaluator`] computes the result from them.

mod details;
mod evaluate;
pub(crate) mod group;
mod history;
mod json;
mod locks;
mod servers;
mod shards;
mod tables;
mod time_zone;
mod typing;
pub(crate) mod workflows;

use futures_util::future::try_join_all;

pub(crate) use self::evaluate::{Evaluations, Evaluator};
pub(crate) use self::tables::{rows_of_source, rows_of_streams};
use crate::catalog::Table;
use crate::error::Result;
use crate::fleet::Access;
use crate::gather::Gatherer;
use crate::journal::Journal;
use crate::plan::ReadPlan;
use crate::row::{Grid, Rows};
use crate::stream::{Column, Columns, Stream};

/// Gathers the rows of each of a query's sources.
pub(crate) async fn gather(
    plan: &ReadPlan,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<Vec<Grid>> {
    try_join_all(plan.sources.iter().map(|source| rows_of_source(source, gatherer, journal))).await
}

/// The same for `SELECT ... FOR UPDATE`: tells `selected` of every stream that the query may
/// select, with the columns that it reads.
pub(crate) async fn gather_for_update(
    plan: &ReadPlan,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
    mut selected: impl FnMut(&Stream, Columns) -> Result<()> + Send,
) -> Result<Vec<Grid>> {
    let mut relations = Vec::new();
    for source in &plan.sources {
        if source.table != Some(Table::Streams) {
            relations.push(rows_of_source(source, gatherer, journal).await?);
            continue;
        }
        let (columns, budget) = (source.stream_columns(), gatherer.budget);
        let gathered =
            gatherer.streams(&source.route, columns.with(Column::Workflow), Access::Read);
        let streams = gathered.await?.streams;
        let relation = rows_of_streams(&streams, columns, budget)?;
        budget.compute(|| {
            streams.iter().zip(relation.rows()).try_for_each(|(stream, row)| {
                budget.deadline.check()?;
                if source.may_select(row) { selected(stream, columns) } else { Ok(()) }
            })
        })?;
        relations.push(relation);
    }
    Ok(relations)
}

/// The result of a query over its sources' rows.
pub(crate) async fn answer(
    plan: &ReadPlan,
    mut relations: Vec<Grid>,
    access: Access,
    gatherer: &Gatherer<'_>,
    evaluator: &Evaluator<'_>,
) -> Result<Rows> {
    if let Some(warning) = &plan.warning {
        gatherer.warn(warning.clone());
    }
    time_zone::localize(&plan.sources, &mut relations, evaluator.caller);
    let Some(shortcut) = &plan.shortcut else {
        let prepared = evaluator.prepare(plan, access, &gatherer.contacted()).await?;
        return evaluator.evaluate(prepared, plan, relations).await;
    };
    // A query with no table has one row.
    let rows = relations.pop().unwrap_or_else(|| [Vec::new()].into_iter().collect());
    let (budget, counter) = (gatherer.budget, gatherer.budget.counter());
    budget.compute(|| shortcut.run(rows, &budget.deadline, |row| counter.admit(row)))
}
