//! The GROUP BY of a plain query: counts, and the sums and extremes of whole numbers.

use std::collections::HashMap;

use crate::budget::Pacer;
use crate::error::Result;
use crate::row::{Cell, ColumnDef, ColumnType, Field, Grid, Row, Type, Value};
use crate::statement::Aggregate;

#[derive(Debug, Default)]
pub(super) struct Grouping {
    /// How many columns the source has.
    pub width: usize,
    /// Columns of the source, of text or whole numbers. With none, all rows are one group.
    pub keys: Vec<usize>,
    /// Each at most once.
    pub totals: Vec<Total>,
}

/// An aggregate of a column of the source.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Total {
    pub aggregate: Aggregate,
    /// `None` is `*`.
    pub column: Option<usize>,
}

/// The result's column for an aggregate, if the proxy can compute it as MySQL does.
pub(super) fn field(aggregate: Aggregate, of: Option<Type>, heading: &str) -> Option<Field> {
    let column = match (aggregate, of) {
        (Aggregate::Count, _) => ColumnDef::new("", Type::BigInt),
        (_, Some(ty @ (Type::Int | Type::BigInt))) => ColumnDef::nullable("", ty),
        _ => return None,
    };
    let field = Field::of_column(&column, None).aliased("", heading);
    Some(match aggregate {
        Aggregate::Sum => {
            Field { ty: ColumnType::MYSQL_TYPE_NEWDECIMAL, length: field.length + 22, ..field }
        }
        _ => field,
    })
}

struct RowGroup<'a> {
    /// `None` where there are neither keys nor rows, which still makes one group.
    first: Option<Row<'a>>,
    /// One for each aggregate; `None` until it has met a value.
    totals: Vec<Option<i128>>,
}

impl Grouping {
    /// Has a total computed, unless it is already. Returns its column in the grouped rows.
    pub fn add(&mut self, total: Total) -> usize {
        let known = self.totals.iter().position(|known| *known == total);
        self.width
            + known.unwrap_or_else(|| {
                self.totals.push(total);
                self.totals.len() - 1
            })
    }

    /// Gives a row for each group: its keys in their columns of the source, then its aggregates.
    /// `admit` sees the first row of each group before the group is created, and can refuse it.
    pub fn run(
        &self,
        rows: &Grid,
        pacer: &Pacer,
        admit: impl Fn(Row) -> Result<()>,
    ) -> Result<Grid> {
        let new_group = |first| RowGroup { first, totals: vec![None; self.totals.len()] };
        let (mut groups, mut positions, mut key) = (Vec::new(), HashMap::new(), Vec::new());
        for row in rows.rows() {
            pacer.step()?;
            self.write_key(row, &mut key);
            let at = match positions.get(&key) {
                Some(&at) => at,
                None => {
                    admit(row)?;
                    positions.insert(key.clone(), groups.len());
                    groups.push(new_group(Some(row)));
                    groups.len() - 1
                }
            };
            for (total, Total { aggregate, column }) in
                groups[at].totals.iter_mut().zip(&self.totals)
            {
                *total = fold(*aggregate, *total, column.map_or(Cell::Int(1), |at| row.get(at)));
            }
        }
        if groups.is_empty() && self.keys.is_empty() {
            groups.push(new_group(None));
        }
        groups.iter().map(|group| pacer.step().map(|()| self.finish(group))).collect()
    }

    fn finish(&self, group: &RowGroup) -> Vec<Value> {
        let mut row = vec![Value::NULL; self.width];
        for &at in &self.keys {
            row[at] = group.first.map_or(Value::NULL, |first| first.get(at).into());
        }
        row.extend(group.totals.iter().zip(&self.totals).map(
            |(total, Total { aggregate, .. })| match (aggregate, total) {
                (Aggregate::Count, None) => Value::Int(0),
                (Aggregate::Sum, total) => total.map(|sum| sum.to_string()).into(),
                (_, total) => total.and_then(|total| i64::try_from(total).ok()).into(),
            },
        ));
        row
    }

    /// Bytes that are equal for just the rows of one group.
    fn write_key(&self, row: Row, key: &mut Vec<u8>) {
        key.clear();
        for at in &self.keys {
            let value = row.get(*at);
            key.push(u8::from(value == Cell::Null));
            match value {
                Cell::Int(number) => key.extend(number.to_le_bytes()),
                Cell::Bytes(text) => key.extend(text.len().to_le_bytes().iter().chain(text)),
                _ => {}
            }
        }
    }
}

fn fold(aggregate: Aggregate, total: Option<i128>, value: Cell) -> Option<i128> {
    let number = match (aggregate, value) {
        (_, Cell::Null) => return total,
        (Aggregate::Count, _) => 1,
        (_, Cell::Int(number)) => i128::from(number),
        _ => return total,
    };
    Some(total.map_or(number, |total| match aggregate {
        Aggregate::Count | Aggregate::Sum => total + number,
        Aggregate::Min => total.min(number),
        Aggregate::Max => total.max(number),
    }))
}
