//! Answers a plain query without the evaluator. That saves its round trips, and lets a client log
//! in and read `vrproxy.shards` while no shard is up.

mod check;
mod exclusion;
mod grouping;
mod predicate;

use std::cmp::Ordering;

use self::grouping::{Grouping, Total};
pub(super) use self::predicate::Predicate;
use super::Source;
use crate::budget::{Deadline, Pacer};
use crate::error::Result;
use crate::row::{Field, Grid, Output, Row, Rows, Type};
use crate::statement::{ColumnName, Item, Limit, Query, SortKey};

/// MySQL sorts by no more than this many bytes of a value.
const SORTED_BYTES: u32 = 1024;

/// A query that the proxy answers itself: filter, group, sort, limit and project, in that order.
#[derive(Debug)]
pub(crate) struct Shortcut {
    pub fields: Vec<Field>,
    outputs: Vec<Output>,
    filter: Predicate,
    grouping: Option<Grouping>,
    /// Columns of the source, each at most once.
    order: Vec<SortKey<usize>>,
    limit: Limit,
}

impl Shortcut {
    /// The shortcut that gives these values for each row that an UPDATE's WHERE matches.
    pub(super) fn of_update(query: &Query, source: &Source, outputs: Vec<Output>) -> Option<Self> {
        let filter = Self::filter(query, source)?;
        let (fields, grouping, order, limit) = Default::default();
        Some(Self { fields, outputs, filter, grouping, order, limit })
    }

    /// The exact predicate of a query that has one SELECT from one table.
    fn filter(query: &Query, source: &Source) -> Option<Predicate> {
        let ([table], [select]) = (&query.tables[..], &query.selects[..]) else { return None };
        let owns = |column: &ColumnName| column.table.as_ref().is_none_or(|it| *it == table.alias);
        Some(Predicate::of(&select.condition, &source.columns, &owns))
            .filter(|filter| filter.is_exact() && !query.approximate)
    }

    /// The shortcut for a SELECT, if the proxy is sure to answer it as MySQL would.
    pub(super) fn of(query: &Query, source: Option<&Source>) -> Option<Self> {
        let plain = query.plain.as_ref()?;
        let filter = match source {
            Some(source) => Self::filter(query, source)?,
            // Without a table there is no FROM, or FROM DUAL.
            None => Some(Predicate::All(Vec::new()))
                .filter(|_| query.selects.iter().all(|it| it.condition.conjuncts().is_empty()))?,
        };
        let alias = query.tables.first().map(|table| &table.alias);
        let owned = |table: &Option<String>| table.is_none() || table.as_ref() == alias;
        let find = |column: &ColumnName| {
            let mut columns = source.filter(|_| owned(&column.table))?.columns.iter();
            columns.position(|known| known.name.eq_ignore_ascii_case(&column.name))
        };

        let count = plain.items.len().min(Rows::MOST_FIELDS);
        let (mut fields, mut outputs) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let width = source.map_or(0, |it| it.columns.len());
        let mut grouping = Grouping { width, ..Grouping::default() };
        for item in &plain.items {
            match item {
                Item::All(table) => {
                    let source = source.filter(|_| owned(table))?;
                    for (at, column) in source.columns.iter().enumerate() {
                        fields.push(source.field(at, alias?, column.name));
                        outputs.push(Output::Column(at));
                    }
                }
                Item::Column { column, heading } => {
                    let at = find(column)?;
                    fields.push(source?.field(at, alias?, heading));
                    outputs.push(Output::Column(at));
                }
                Item::Aggregate { aggregate, column, heading } => {
                    let at = column.as_ref().map_or(Some(None), |column| find(column).map(Some))?;
                    let ty = at.and_then(|at| Some(source?.columns[at].ty));
                    fields.push(grouping::field(*aggregate, ty, heading)?);
                    let total = Total { aggregate: *aggregate, column: at };
                    outputs.push(Output::Column(grouping.add(total)));
                }
                Item::Constant { value, heading } => {
                    fields.push(Field::of_constant(heading, value));
                    outputs.push(Output::Constant(value.clone()));
                }
            }
            if fields.len() > Rows::MOST_FIELDS {
                return None;
            }
        }

        let key = |column: &ColumnName| {
            let at = find(column)?;
            // In ORDER BY and GROUP BY, an alias may hide a column of the same name.
            let hides = |(field, output): (&Field, &Output)| {
                field.name.eq_ignore_ascii_case(column.name.as_bytes())
                    && *output != Output::Column(at)
            };
            let comparable = match source?.columns[at].ty {
                Type::Varchar(length) => length <= SORTED_BYTES,
                Type::DateTime => plain.group.is_empty(),
                ty => matches!(ty, Type::Bool | Type::Int | Type::BigInt),
            };
            (comparable && !fields.iter().zip(&outputs).any(hides)).then_some(at)
        };
        // A repeated key changes neither the order nor the groups, so each is looked at once.
        let mut order = Vec::<SortKey<usize>>::new();
        for SortKey { column, descending } in &plain.order {
            let at = find(column)?;
            if order.iter().all(|earlier| earlier.column != at) {
                order.push(SortKey { column: key(column)?, descending: *descending });
            }
        }
        for column in &plain.group {
            if !grouping.keys.contains(&find(column)?) {
                grouping.keys.push(key(column)?);
            }
        }

        // Any other column in a grouped query is MySQL's to refuse, or to pick a value for.
        let grouped = !grouping.keys.is_empty() || !grouping.totals.is_empty();
        let is_loose = |at: &usize| *at < width && !grouping.keys.contains(at);
        let selects_loose =
            outputs.iter().any(|it| matches!(it, Output::Column(at) if is_loose(at)));
        if grouped && (selects_loose || order.iter().any(|key| is_loose(&key.column))) {
            return None;
        }
        let grouping = grouped.then_some(grouping);
        Some(Self { fields, outputs, filter, grouping, order, limit: plain.limit })
    }

    /// Computes the result from the source's rows, and gives up soon after the deadline does.
    ///
    /// `admit` counts memory, and can refuse it. It sees each row of the result once; in a grouped
    /// query, that is when the group is created.
    pub fn run(
        &self,
        rows: Grid,
        deadline: &Deadline,
        admit: impl Fn(Row) -> Result<()>,
    ) -> Result<Rows> {
        let pacer = Pacer::new(deadline);
        let mut rows = rows.filter(|row| pacer.step().map(|()| self.filter.admits(row)))?;
        if let Some(grouping) = &self.grouping {
            rows = grouping.run(&rows, &pacer, |first| self.admit_group(first, &admit))?;
        }
        if !self.order.is_empty() {
            deadline.check()?;
            rows.sort_by(|a, b| self.compare(a, b));
            deadline.check()?;
        }
        rows.cut(self.limit.offset, self.limit.count.unwrap_or(u64::MAX));
        let rows = rows.project(&self.outputs, |row| {
            pacer.step()?;
            if self.grouping.is_some() { Ok(()) } else { admit(row) }
        })?;
        Ok(Rows { fields: self.fields.clone(), rows })
    }

    /// Shows `admit` the result's row for a new group. Its aggregates are still NULL.
    fn admit_group(&self, first: Row, admit: impl Fn(Row) -> Result<()>) -> Result<()> {
        admit(Grid::default().push(self.outputs.iter().map(|output| match output {
            Output::Column(at) => first.get(*at),
            Output::Constant(value) => value.into(),
        })))
    }

    /// The order of two rows. Within a column all values are of one variant, or NULL, which comes first.
    fn compare(&self, a: Row, b: Row) -> Ordering {
        let mut orders = self.order.iter().map(|&SortKey { column: at, descending }| {
            let order = a.get(at).partial_cmp(&b.get(at)).unwrap_or(Ordering::Equal);
            if descending { order.reverse() } else { order }
        });
        orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    }
}

#[cfg(test)]
mod tests;
