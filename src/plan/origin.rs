//! The table that a column of the evaluator's result comes from. Grid editors and JDBC update a row
//! only if its columns name their table, and one of them is its key.
//!
//! The evaluator knows a column's table only by the alias that the query gave it.

use super::cost::shape::{
    ItemShape, Join, JoinKind, Over, SelectShape, TableShape, Term, ValueShape, with_stack,
};
use super::{ReadPlan, Source};
use crate::row::{ColumnFlags, Field};

/// The tables in the FROM of a query's outermost SELECT. A union has none.
#[derive(Default)]
pub(crate) struct Origins<'a> {
    by_alias: Vec<(&'a str, &'a Source)>,
    /// Whether an outer join, or an aggregate of no rows, may put NULL in any column.
    adds_nulls: bool,
}

impl<'a> Origins<'a> {
    pub fn of(plan: &'a ReadPlan) -> Self {
        let mut origins = Self::default();
        if let Some(select) = outermost_select(plan) {
            let is_aggregate = |item: &ItemShape| matches!(item, ItemShape::Value { value, .. } if aggregates(value));
            origins.adds_nulls = select.group.is_empty()
                && (select.items.iter().any(is_aggregate)
                    || select.conditions.iter().chain(&select.sort_keys).any(aggregates));
            origins.add(&select.from, plan);
        }
        origins
    }

    fn add(&mut self, joins: &'a [Join], plan: &'a ReadPlan) {
        for join in joins {
            self.adds_nulls |= join.kind != JoinKind::Inner;
            match &join.table {
                TableShape::Named { alias, position, .. } => {
                    let source = plan.source_at.get(position).map(|&at| &plan.sources[at]);
                    self.by_alias.extend(source.map(|source| (alias.as_str(), source)));
                }
                TableShape::Nested(joins) => self.add(joins, plan),
                TableShape::Derived { .. } | TableShape::Json(_) => {}
            }
        }
    }

    /// Gives a field its database, table and flags, if it is a column of one of the tables.
    pub fn complete(&self, mut field: Field) -> Field {
        let column = self.by_alias.iter().find_map(|(alias, source)| {
            let source = Some(source).filter(|_| *alias.as_bytes() == *field.table)?;
            let at = source
                .columns
                .iter()
                .position(|it| it.name.as_bytes().eq_ignore_ascii_case(&field.original_name))?;
            Some(source.field(at, "", ""))
        });
        if let Some(Field { schema, original_table, mut flags, .. }) = column {
            flags &= ColumnFlags::PRI_KEY_FLAG | ColumnFlags::NOT_NULL_FLAG;
            if self.adds_nulls {
                flags.remove(ColumnFlags::NOT_NULL_FLAG);
            }
            field = Field { schema, original_table, flags: field.flags | flags, ..field };
        }
        field
    }
}

fn outermost_select(plan: &ReadPlan) -> Option<&SelectShape> {
    let mut query = plan.shape.queries.last()?;
    loop {
        match &query.terms[..] {
            [Term::Select(select)] => return Some(select),
            [Term::Query(inner)] => query = &plan.shape.queries[*inner],
            _ => return None,
        }
    }
}

fn aggregates(value: &ValueShape) -> bool {
    let ValueShape::Call(call) = value else { return false };
    matches!(call.over, Over::Group | Over::SortedGroup)
        || with_stack(|| call.arguments.iter().any(aggregates))
}
