//! Bounds on a table's rows and columns, and what filters, groups and unions make of them.
//!
//! A column remembers the gathered table that it came from, and how often one row of that may
//! appear. Together with the table's statistics, that bounds how many rows can agree on a key.

use std::collections::HashMap;
use std::rc::Rc;

use super::shape::Equality;
use super::size::Size;
use super::statistics::{ColumnSet, Frequency, Statistics, bit};
use crate::row::Type;
use crate::statement::ColumnName;

/// More rows than any server holds. A bound that stops here can still be divided by.
pub(super) const COUNTLESS: f64 = 1e30;

#[derive(Clone)]
pub(super) struct Relation<'a> {
    /// At least 1.
    pub rows: f64,
    pub columns: Vec<ColumnBound<'a>>,
    /// Whether the columns may be in another order than MySQL's, as after USING.
    pub shuffled: bool,
    pub product: Product,
    /// The join that last multiplied the rows, in words.
    pub multiplied_by: Option<Rc<str>>,
}

#[derive(Clone)]
pub(super) struct ColumnBound<'a> {
    pub table: &'a str,
    /// `None` where it is not known, so that any name may mean this column.
    pub name: Option<&'a str>,
    /// Whether USING has left it to be found only with its table's name.
    pub hidden: bool,
    pub size: Size,
    pub origin: Option<GatheredColumn<'a>>,
}

/// The gathered column whose values a column has.
#[derive(Clone, Copy)]
pub(super) struct GatheredColumn<'a> {
    pub statistics: &'a Statistics<'a>,
    pub column: usize,
    /// Tells this use of the table from others. Columns of one use come from the same row.
    pub table_use: usize,
    /// In how many rows one gathered row may appear.
    pub repeats: f64,
    /// Columns in which no two of the gathered rows that are left agree, after a GROUP BY.
    pub unique: Option<ColumnSet>,
    /// Whether an outer join may have added rows of NULLs.
    pub padded: bool,
}

/// The tables that MySQL may join in any order, as if no condition held between them.
#[derive(Clone, Copy)]
pub(super) struct Product {
    pub tables: f64,
    rows: f64,
    smallest: f64,
    width: f64,
}

impl Product {
    pub const EMPTY: Self = Self { tables: 0.0, rows: 1.0, smallest: COUNTLESS, width: 0.0 };

    pub fn times(self, other: Self) -> Self {
        Self {
            tables: self.tables + other.tables,
            rows: self.rows * other.rows,
            smallest: self.smallest.min(other.smallest),
            width: self.width + other.width,
        }
    }

    /// The bytes of the partial joins, in the worst order: that with the smallest table last.
    pub fn partial_joins(self) -> f64 {
        if self.tables < 3.0 {
            0.0
        } else {
            (self.tables - 2.0) * self.rows / self.smallest * self.width
        }
    }
}

impl<'a> ColumnBound<'a> {
    pub fn computed(name: Option<&'a str>, size: Size) -> Self {
        Self { table: "", name, hidden: false, size, origin: None }
    }

    pub fn is(&self, name: &ColumnName) -> bool {
        name.table.as_ref().map_or(!self.hidden, |table| table == self.table)
            && self.name.is_some_and(|own| own.eq_ignore_ascii_case(&name.name))
    }

    /// Whether MySQL may take the name for this column.
    pub fn may_be(&self, name: &ColumnName) -> bool {
        self.name.is_none_or(|own| alike(own, &name.name))
            && name.table.as_ref().is_none_or(|table| alike(table, self.table))
    }
}

/// Whether MySQL may take two names for the same. Beyond ASCII it has its own idea of letter case.
fn alike(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || !a.is_ascii() || !b.is_ascii()
}

impl GatheredColumn<'_> {
    /// Whether its values are text, or else whole numbers; `None` for other types. Only two columns
    /// that agree in this are compared exactly: as a number, all text without digits is 0.
    fn is_text(&self) -> Option<bool> {
        match self.statistics.columns[self.column].ty {
            Type::Json | Type::DateTime => None,
            ty => Some(ty.is_text()),
        }
    }

    pub fn compares_exactly_with(&self, other: &Self) -> bool {
        self.is_text().is_some() && self.is_text() == other.is_text()
    }
}

/// For each use of a table among some columns: one of its columns, and the set of them all.
fn by_table_use<'a>(columns: &[GatheredColumn<'a>]) -> Vec<(GatheredColumn<'a>, ColumnSet)> {
    let mut uses: Vec<(GatheredColumn, ColumnSet)> = Vec::new();
    for origin in columns {
        match uses.iter_mut().find(|(it, _)| it.table_use == origin.table_use) {
            Some((_, set)) => *set |= bit(origin.column),
            None => uses.push((*origin, bit(origin.column))),
        }
    }
    uses
}

impl<'a> Relation<'a> {
    /// A table that MySQL does not merge into the joins around it.
    pub fn new(rows: f64, columns: Vec<ColumnBound<'a>>) -> Self {
        let rows = rows.clamp(1.0, COUNTLESS);
        let product = Product::EMPTY;
        Self { rows, columns, shuffled: false, product, multiplied_by: None }.materialized()
    }

    pub fn gathered(statistics: &'a Statistics<'a>) -> Self {
        let column = |(column, size): (usize, &Size)| {
            let origin = GatheredColumn {
                statistics,
                column,
                table_use: 0,
                repeats: 1.0,
                unique: None,
                padded: false,
            };
            let name = statistics.columns[column].name;
            ColumnBound { origin: Some(origin), ..ColumnBound::computed(Some(name), *size) }
        };
        Self::new(statistics.rows(), statistics.sizes.iter().enumerate().map(column).collect())
    }

    /// Makes it a table of a FROM. The uses of tables in it are numbered from `first_use`, so that
    /// two uses of one CTE differ. Returns the next free number.
    pub fn used_as(&mut self, alias: &'a str, first_use: usize) -> usize {
        let mut numbers = HashMap::new();
        for column in &mut self.columns {
            column.table = alias;
            if let Some(origin) = &mut column.origin {
                let next = first_use + numbers.len();
                origin.table_use = *numbers.entry(origin.table_use).or_insert(next);
            }
        }
        first_use + numbers.len()
    }

    /// The columns of `*`, or of `table.*`.
    pub fn wildcard(&self, table: Option<&str>) -> impl Iterator<Item = ColumnBound<'a>> {
        let is_meant =
            move |it: &&ColumnBound| table.map_or(!it.hidden, |name| alike(name, it.table));
        self.columns.iter().filter(is_meant).map(|it| ColumnBound {
            table: "",
            hidden: false,
            ..*it
        })
    }

    /// The same rows as further rows of a CTE.
    pub fn named_like(mut self, cte: &Self) -> Self {
        self.settle_order();
        for (column, named) in self.columns.iter_mut().zip(&cte.columns) {
            *column = ColumnBound::computed(named.name, column.size);
        }
        self
    }

    pub fn materialized(mut self) -> Self {
        let Self { rows, .. } = self;
        self.product = Product { tables: 1.0, rows, smallest: rows, width: self.width() };
        self
    }

    /// The mean bytes of a row, with each value's length and flags.
    pub fn width(&self) -> f64 {
        self.columns.iter().map(|column| column.size.mean + 4.0).sum::<f64>() + 16.0
    }

    pub fn bytes(&self) -> f64 {
        self.rows * self.width()
    }

    /// The one column that has this name for certain.
    pub fn column(&self, name: &ColumnName) -> Option<&ColumnBound<'a>> {
        let mut found = self.columns.iter().filter(|column| column.is(name));
        found.next().filter(|_| found.next().is_none())
    }

    pub fn origin(&self, name: &ColumnName) -> Option<GatheredColumn<'a>> {
        self.column(name)?.origin
    }

    /// How many rows may agree on these columns.
    pub fn most_alike(&self, key: &[GatheredColumn]) -> f64 {
        let alike = |(origin, set): (GatheredColumn, ColumnSet)| match origin.unique {
            Some(unique) if unique & !set == 0 => origin.repeats,
            _ => origin.repeats * origin.statistics.frequency(set).highest,
        };
        by_table_use(key).into_iter().map(alike).fold(self.rows, f64::min)
    }

    /// Keeps at most so many rows, which may be the longest.
    pub fn limit(&mut self, rows: f64) {
        let rows = rows.min(self.rows).max(1.0);
        for column in &mut self.columns {
            column.size = column.size.concentrated(self.rows / rows);
        }
        self.rows = rows;
    }

    /// Keeps the rows that pass a WHERE. `outer` finds a column that is constant for this relation.
    pub fn filter(
        &mut self,
        filter: &[Equality],
        outer: impl Fn(&ColumnName) -> Option<GatheredColumn<'a>>,
    ) {
        let correlated = |own, other| {
            let shadowed = self.columns.iter().any(|column| column.may_be(other));
            let origin = self.origin(own).filter(|_| !shadowed)?;
            origin.compares_exactly_with(&outer(other)?).then_some((origin, 1.0))
        };
        let fixed = |equality| match equality {
            &Equality::Constants { ref column, count, text } => {
                Some((self.origin(column).filter(|it| it.is_text() == Some(text))?, count as f64))
            }
            Equality::Columns(a, b) => correlated(a, b).or_else(|| correlated(b, a)),
        };
        let (key, counts): (Vec<_>, Vec<f64>) = filter.iter().filter_map(fixed).unzip();
        self.limit(counts.iter().product::<f64>() * self.most_alike(&key));
    }

    /// How many groups these columns make.
    pub fn groups(&self, key: &[GatheredColumn]) -> f64 {
        let groups = |(origin, set): (GatheredColumn, ColumnSet)| {
            let Frequency { distinct, .. } = origin.statistics.frequency(set);
            let all_counted = key.iter().all(|it| bit(it.column) != 0);
            if all_counted { distinct + f64::from(origin.padded) } else { COUNTLESS }
        };
        by_table_use(key).into_iter().map(groups).product::<f64>().min(self.rows)
    }

    /// Keeps one row of each group that these columns make.
    pub fn group(&mut self, key: &[GatheredColumn]) {
        self.limit(self.groups(key));
        if let [(grouped, set)] = by_table_use(key)[..] {
            let origins = self.columns.iter_mut().filter_map(|column| column.origin.as_mut());
            for origin in origins.filter(|it| it.table_use == grouped.table_use) {
                (origin.repeats, origin.unique) = (1.0, Some(set));
            }
        }
    }

    /// Forgets where the columns came from, as after a UNION.
    pub fn forget_origins(&mut self) {
        self.columns.iter_mut().for_each(|column| column.origin = None);
    }

    /// Makes a column's position safe to go by: where the order is in doubt, any may be any.
    pub fn settle_order(&mut self) {
        if std::mem::take(&mut self.shuffled) {
            let any = self.columns.iter().map(|it| it.size).fold(Size::NOTHING, Size::or);
            self.columns.fill(ColumnBound::computed(None, any));
        }
    }

    /// Adds the rows of another relation.
    pub fn union(mut self, mut other: Self) -> Self {
        self.settle_order();
        other.settle_order();
        let rows = (self.rows + other.rows).min(COUNTLESS);
        for (column, ColumnBound { size, .. }) in self.columns.iter_mut().zip(other.columns) {
            let mean = (column.size.mean * self.rows + size.mean * other.rows) / rows;
            column.size = Size { mean, ..column.size.or(size) };
        }
        self.forget_origins();
        let multiplied_by = self.multiplied_by.or(other.multiplied_by);
        Self { multiplied_by, ..Self::new(rows, self.columns) }
    }
}
