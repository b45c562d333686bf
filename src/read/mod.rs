//! Runs a [`ReadPlan`]: gathers its sources from the shards and the journal, and has them evaluated.

mod budget;
mod details;
mod evaluate;
mod gather;
mod history;
mod json;
mod summaries;

use std::sync::{Arc, Mutex};

use futures_util::future::try_join_all;

use self::budget::Budget;
pub(crate) use self::evaluate::Evaluations;
pub(crate) use self::gather::{Access, Gathered};
use crate::catalog::{ColumnDef, Table, Type, information_schema};
use crate::change::ChangeSet;
use crate::change::journal::Journal;
use crate::config::ShardSpec;
use crate::error::Result;
use crate::fleet::{Shards, Topology};
use crate::lock;
use crate::plan::{ReadPlan, Scope, Source};
use crate::reply::{Rows, Value, Warning};
use crate::stream::{Column, Columns, Stream, shown};

/// A source's rows, with the source's columns.
pub(crate) type Relation = Vec<Vec<Value>>;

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
            let relation = relation_of(&streams, source);
            let rows = streams.iter().zip(&relation).filter(|(_, row)| source.may_select(row));
            rows.for_each(|(stream, _)| selected(stream, columns));
            relations.push(relation);
        }
        self.answer(plan, relations).await
    }

    pub async fn relation(&self, source: &Source) -> Result<Relation> {
        let streams = || self.streams(&source.route, source.stream_columns(), Access::Read);
        let Some(table) = source.table else { return Ok(Vec::new()) };
        let whole = match table {
            Table::Streams => {
                let columns: Vec<_> = source.stream_columns().iter().collect();
                let streams = streams().await?.streams.into_iter();
                // Counted again, since a compressed `pos` grows.
                let budget = Budget::default();
                let admit =
                    |row: Vec<Value>| budget.spend(&row, self.shards.limits()).map(|()| row);
                return streams.map(|stream| admit(into_row(stream, &columns))).collect();
            }
            Table::Log | Table::CopyState => return self.details(table, source).await,
            Table::Workflows => summaries::workflows(&streams().await?.streams),
            Table::Tags => summaries::tags(&streams().await?.streams),
            Table::Shards => self.shard_rows(source).await,
            Table::Changes | Table::ChangeStreams => self.history(table, source).await?,
            Table::Information(table) => information_schema::rows(table, &self.scope.schemas()),
        };
        let position = |column: &ColumnDef| table.definition().position(column.name);
        let positions: Vec<_> = source.columns.iter().filter_map(position).collect();
        let narrow = |mut row: Vec<Value>| {
            positions.iter().map(|at| std::mem::replace(&mut row[*at], Value::NULL)).collect()
        };
        Ok(whole.into_iter().map(narrow).collect())
    }

    /// The result of a plan over its sources' rows.
    pub async fn answer(&self, plan: &ReadPlan, mut relations: Vec<Relation>) -> Result<Rows> {
        let Some(shortcut) = &plan.shortcut else {
            return self.evaluate(self.prepare(plan, Access::Read).await?, plan, relations).await;
        };
        // A query with no table has one row.
        let rows = relations.pop().unwrap_or_else(|| vec![Vec::new()]);
        let budget = Budget::default();
        let admit = |row: Vec<Value>| budget.spend(&row, self.shards.limits()).map(|()| row);
        let rows = shortcut.apply(rows).map(admit).collect::<Result<_>>()?;
        Ok(Rows { fields: shortcut.fields.clone(), rows })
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

/// The rows of a source of `_vt.vreplication`.
pub(crate) fn relation_of(streams: &[Stream], source: &Source) -> Relation {
    let columns: Vec<_> = source.stream_columns().iter().collect();
    streams.iter().map(|stream| row_of(stream, &columns)).collect()
}

fn row_of(stream: &Stream, columns: &[Column]) -> Vec<Value> {
    let value = |column: &Column| match column {
        Column::Id => Value::Int(stream.id),
        _ => typed(stream.get(*column), column.ty()),
    };
    columns.iter().map(value).collect()
}

/// The same without copying: from the last column, since the derived ones read those before them.
fn into_row(mut stream: Stream, columns: &[Column]) -> Vec<Value> {
    let value = |column: &Column| match column {
        Column::Id => Value::Int(stream.id),
        _ => typed(stream.take(*column), column.ty()),
    };
    let mut row: Vec<_> = columns.iter().rev().map(value).collect();
    row.reverse();
    row
}

/// A value as a shard prints it, as a value of its column's type.
fn typed(text: Option<impl Into<Vec<u8>>>, ty: Type) -> Value {
    let Some(text) = text else { return Value::NULL };
    let text =
        String::from_utf8(text.into()).unwrap_or_else(|it| shown(it.as_bytes()).into_owned());
    match ty {
        Type::Bool | Type::Int | Type::BigInt => text.parse().map_or(Value::NULL, Value::Int),
        Type::UnsignedBigInt => text.parse().map_or(Value::NULL, Value::UInt),
        Type::DateTime => {
            let parts = text.split(['-', ' ', ':']).map_while(|part| part.parse::<u16>().ok());
            match parts.collect::<Vec<_>>()[..] {
                [year @ 1..=9999, month, day, hour, minute, second] => Value::Date(
                    year,
                    month as u8,
                    day as u8,
                    hour as u8,
                    minute as u8,
                    second as u8,
                    0,
                ),
                _ => Value::NULL,
            }
        }
        Type::Varchar(length) if text.len() > length as usize => {
            text.chars().take(length as usize).collect::<String>().into()
        }
        _ => text.into(),
    }
}
