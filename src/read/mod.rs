//! Runs a [`ReadPlan`]: gathers its sources from the shards and the journal, and has them evaluated.

mod details;
mod evaluate;
mod gather;
mod history;
mod json;
mod summaries;

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use futures_util::future::try_join_all;

pub(crate) use self::evaluate::Evaluations;
pub(crate) use self::gather::{Access, Gathered};
use crate::budget::Budget;
use crate::catalog::{Table, information_schema};
use crate::change::ChangeSet;
use crate::cluster::ShardSpec;
use crate::error::Result;
use crate::fleet::{Shards, Topology};
use crate::journal::Journal;
use crate::lock;
use crate::plan::{ReadPlan, Scope, Source};
use crate::row::text::parse;
use crate::row::{ColumnDef, Datum, Grid, Output, Rows, Type, Value, Warning};
use crate::stream::{Column, Columns, Stream, shown};

/// What one statement reads with.
pub(crate) struct Reader<'a> {
    pub shards: &'a Shards,
    pub journal: &'a Journal,
    pub evaluations: &'a Evaluations,
    pub topology: &'a Topology,
    pub scope: Scope<'a>,
    /// The session's variables that the evaluator has to share.
    pub settings: Vec<(&'static str, Value)>,
    /// Whether a shard that does not answer is left out, with a warning.
    pub partial: bool,
    /// The client's own uncommitted writes.
    pub overlay: Option<&'a ChangeSet>,
    pub notes: Notes,
}

/// What a statement has met with so far.
#[derive(Default)]
pub(crate) struct Notes {
    warnings: Mutex<Vec<Warning>>,
    /// Each shard that was asked, with whether it answered.
    asked: Mutex<Vec<(Arc<ShardSpec>, bool)>>,
    budget: Budget,
}

impl Reader<'_> {
    /// Answers a query.
    pub async fn select(&self, plan: &ReadPlan) -> Result<Rows> {
        let relations =
            try_join_all(plan.sources.iter().map(|source| self.relation(source))).await?;
        self.answer(plan, relations).await
    }

    /// Answers a query, and tells `selected` of every stream that it may have selected, with the
    /// columns that it read.
    pub async fn select_for_update(
        &self,
        plan: &ReadPlan,
        mut selected: impl FnMut(&Stream, Columns) + Send,
    ) -> Result<Rows> {
        let mut relations = Vec::new();
        for source in &plan.sources {
            if source.table != Some(Table::Streams) {
                relations.push(self.relation(source).await?);
                continue;
            }
            let columns = source.stream_columns();
            let gathered =
                self.streams(&source.route, columns.with(Column::Workflow), Access::Read);
            let streams = gathered.await?.streams;
            let relation = self.relation_of(&streams, source)?;
            let rows =
                streams.iter().zip(relation.rows()).filter(|(_, row)| source.may_select(*row));
            rows.for_each(|(stream, _)| selected(stream, columns));
            relations.push(relation);
        }
        self.answer(plan, relations).await
    }

    /// A source's rows, with the source's columns.
    pub async fn relation(&self, source: &Source) -> Result<Grid> {
        let streams = || self.streams(&source.route, source.stream_columns(), Access::Read);
        let Some(table) = source.table else { return Ok(Grid::default()) };
        let whole = match table {
            Table::Streams => return self.relation_of(&streams().await?.streams, source),
            Table::Log | Table::CopyState => return self.details(table, source).await,
            Table::Workflows => summaries::workflows(&streams().await?.streams),
            Table::Tags => summaries::tags(&streams().await?.streams),
            Table::Shards => self.shard_rows(source).await,
            Table::Changes | Table::ChangeStreams => self.history(table, source).await?,
            Table::Information(table) => {
                information_schema::rows(table, &self.scope.schemas()).into_iter().collect()
            }
        };
        let position = |column: &ColumnDef| table.definition().position(column.name);
        let outputs: Vec<_> =
            source.columns.iter().filter_map(position).map(Output::Column).collect();
        whole.project(&outputs, |_| Ok(()))
    }

    /// The rows of a source of `_vt.vreplication`.
    pub fn relation_of(&self, streams: &[Stream], source: &Source) -> Result<Grid> {
        let columns: Vec<_> = source.stream_columns().iter().collect();
        let mut rows = Grid::with_capacity(streams.len(), streams.len() * columns.len());
        // Counted again, since a compressed `pos` grows.
        let budget = Budget::default();
        for stream in streams {
            let row = rows.push(columns.iter().map(|column| match column {
                Column::Id => Datum::Int(stream.id),
                _ => typed(stream.value(*column), column.ty()),
            }));
            budget.spend(row, self.shards.limits())?;
        }
        Ok(rows)
    }

    /// The result of a plan over its sources' rows.
    pub async fn answer(&self, plan: &ReadPlan, mut relations: Vec<Grid>) -> Result<Rows> {
        let Some(shortcut) = &plan.shortcut else {
            return self.evaluate(self.prepare(plan, Access::Read).await?, plan, relations).await;
        };
        // A query with no table has one row.
        let rows = relations.pop().unwrap_or_else(|| [Vec::new()].into_iter().collect());
        let budget = Budget::default();
        shortcut.apply(rows, |row| budget.spend(row, self.shards.limits()))
    }

    pub fn warn(&self, warning: Warning) {
        const MOST_WARNINGS: usize = 1024;
        let mut warnings = lock(&self.notes.warnings);
        if warnings.len() < MOST_WARNINGS {
            warnings.push(warning);
        }
    }

    pub fn warnings(&self) -> Vec<Warning> {
        lock(&self.notes.warnings).clone()
    }

    /// Takes the warnings, and forgets what has been gathered: the statement ends or begins again.
    pub fn restart(&self) -> Vec<Warning> {
        self.notes.budget.reset();
        lock(&self.notes.asked).clear();
        std::mem::take(&mut lock(&self.notes.warnings))
    }
}

/// A value as a shard prints it, as a value of its column's type.
fn typed<'a>(bytes: Option<impl Into<Cow<'a, [u8]>>>, ty: Type) -> Datum<Cow<'a, [u8]>> {
    let Some(bytes) = bytes.map(Into::into) else { return Datum::Null };
    let longest = if let Type::Varchar(length) = ty { length as usize } else { usize::MAX };
    match ty {
        Type::Bool | Type::Int | Type::BigInt => parse(&bytes).map_or(Datum::Null, Datum::Int),
        Type::UnsignedBigInt => parse(&bytes).map_or(Datum::Null, Datum::UInt),
        Type::DateTime => {
            let parts = bytes.split(|byte| b"- :".contains(byte)).map_while(parse::<u16>);
            match parts.collect::<Vec<_>>()[..] {
                [year @ 1..=9999, month, day, hour, minute, second] => Datum::Date(
                    year,
                    month as u8,
                    day as u8,
                    hour as u8,
                    minute as u8,
                    second as u8,
                    0,
                ),
                _ => Datum::Null,
            }
        }
        _ if bytes.len() <= longest && bytes.is_ascii() => Datum::Bytes(bytes),
        _ => Datum::Bytes(
            shown(&bytes).chars().take(longest).collect::<String>().into_bytes().into(),
        ),
    }
}
