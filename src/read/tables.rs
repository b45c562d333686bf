//! Where each table's rows come from.

use super::typing::typed;
use super::workflows::progress::{self, ProgressRow};
use super::workflows::{problems, summaries, vdiffs};
use super::{details, history, locks, shards};
use crate::budget::Budget;
use crate::catalog::{Table, information_schema};
use crate::error::Result;
use crate::fleet::Access;
use crate::gather::Gatherer;
use crate::group::{self, Inquiry};
use crate::journal::Journal;
use crate::plan::Source;
use crate::row::{ColumnDef, Datum, Grid, Output};
use crate::stream::{Column, Columns, Stream};
use crate::workflow::Workflow;

/// A source's rows, with the source's columns.
pub(crate) async fn rows_of_source(
    source: &Source,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<Grid> {
    let Gatherer { scope, budget, .. } = gatherer;
    let columns = source.stream_columns();
    let streams = || gatherer.streams(&source.route, columns, Access::Read);
    let (reads, keyspaces) = (&source.route.reads, &source.route.keyspaces);
    let summarize = async |summary: fn(&[Workflow]) -> Grid| -> Result<Grid> {
        let streams = streams().await?.streams;
        budget.compute(|| Ok(summary(&group::workflows(&streams, reads, gatherer))))
    };
    let Some(table) = source.table else { return Ok(Grid::default()) };
    let whole = match table {
        Table::Streams => return rows_of_streams(&streams().await?.streams, columns, budget),
        Table::Log | Table::CopyState => return details::rows(table, source, gatherer).await,
        Table::Workflows => summarize(summaries::workflows).await?,
        Table::Tags => summarize(summaries::tags).await?,
        // These are boxed, so that every other query need not have room for their state.
        Table::Progress | Table::Problems => {
            let streams = streams().await?.streams;
            let workflows = group::workflows(&streams, reads, gatherer);
            let inquiry = Inquiry::new(gatherer, journal, &source.route.left_out);
            if table == Table::Problems {
                Box::pin(problems::rows(&workflows, keyspaces, &inquiry)).await?
            } else {
                let rows =
                    Box::pin(progress::of(&workflows, &source.column_names(), &inquiry)).await?;
                budget.compute(|| Ok(rows.iter().map(ProgressRow::row).collect()))?
            }
        }
        Table::Vdiffs => Box::pin(vdiffs::rows(reads, gatherer)).await?,
        Table::Shards => shards::rows(source, gatherer).await,
        Table::Locks => locks::rows(source, gatherer).await?,
        Table::Changes | Table::ChangeStreams => {
            history::rows(table, source, journal, scope.user, budget).await?
        }
        Table::Information(table) => {
            information_schema::rows(table, scope.user, &scope.schemas()).into_iter().collect()
        }
    };
    project(whole, table, source, budget)
}

/// A source's columns, of rows that have all their table's.
pub(super) fn project(whole: Grid, table: Table, source: &Source, budget: &Budget) -> Result<Grid> {
    let position = |column: &ColumnDef| table.definition().position(column.name);
    let outputs: Vec<_> = source.columns.iter().filter_map(position).map(Output::Column).collect();
    budget.memory.grow(whole.footprint())?;
    whole.project(&outputs, |_| Ok(()))
}

/// Rows of `_vt.vreplication`, with these columns.
pub(crate) fn rows_of_streams(
    streams: &[Stream],
    columns: Columns,
    budget: &Budget,
) -> Result<Grid> {
    let columns: Vec<_> = columns.iter().map(|column| (column, column.ty())).collect();
    let mut rows = Grid::with_capacity(streams.len(), streams.len() * columns.len());
    // Counted again, since the values are copied, and a compressed `pos` grows.
    let counter = budget.counter();
    budget.compute(|| {
        streams.iter().try_for_each(|stream| {
            counter.admit(rows.push(columns.iter().map(|&(column, ty)| match column {
                Column::Id => Datum::Int(stream.id),
                _ => typed(stream.value(column), ty),
            })))
        })
    })?;
    Ok(rows)
}
