//! The bound on a join. A row is repeated as often as the other side has its key's most common value.

use super::relation::{COUNTLESS, GatheredColumn, Relation};
use super::shape::{Equality, JoinKind, On};
use crate::statement::ColumnName;

/// A join of two relations.
pub(super) struct Joining<'a> {
    pub kind: JoinKind,
    pub on: &'a On,
    /// The WHERE. Its equalities reject an outer join's NULLs, so they hold of every join.
    pub filter: &'a [Equality],
    /// Whether the right side has other rows for each row on the left.
    pub lateral: bool,
}

impl Joining<'_> {
    pub fn apply<'a>(&self, mut left: Relation<'a>, mut right: Relation<'a>) -> Relation<'a> {
        let shared = self.shared_columns(&left, &right);
        let (left_key, right_key) = self.keys(&left, &right, &shared);
        // How many rows of the other side one row may meet.
        let per_left = right.most_alike(&right_key);
        let per_right = if self.lateral { left.rows } else { left.most_alike(&left_key) };
        let (from_left, from_right) = (left.rows * per_left, right.rows * per_right);
        let rows = match self.kind {
            JoinKind::Inner => from_left.min(from_right),
            JoinKind::Left => from_left.min(from_right + left.rows),
            JoinKind::Right => from_right.min(from_left + right.rows),
        };
        let rows = rows.min(COUNTLESS);

        let multiplied_by = match rows > left.rows + right.rows {
            true => Some(format!("the join of {} with {}", tables(&left), tables(&right)).into()),
            false => left.multiplied_by.take().or(right.multiplied_by.take()),
        };
        let merged = if self.kind == JoinKind::Right { &mut left } else { &mut right };
        for column in &mut merged.columns {
            column.hidden |= shared.iter().any(|name| column.is(name));
        }
        repeat(&mut left, per_left, rows, self.kind == JoinKind::Right);
        repeat(&mut right, per_right, rows, self.kind == JoinKind::Left);
        left.columns.append(&mut right.columns);
        Relation {
            rows,
            columns: left.columns,
            shuffled: left.shuffled || right.shuffled || !matches!(self.on, On::Equalities(_)),
            product: left.product.times(right.product),
            multiplied_by,
        }
    }

    /// The columns of USING or NATURAL.
    fn shared_columns(&self, left: &Relation, right: &Relation) -> Vec<ColumnName> {
        let bare = |name: &str| ColumnName { table: None, name: name.into(), position: None };
        match self.on {
            On::Equalities(_) => Vec::new(),
            On::Using(names) => names.iter().map(|name| bare(name)).collect(),
            On::Natural => (right.columns.iter().filter(|it| !it.hidden))
                .filter_map(|column| column.name.map(bare))
                .filter(|name| left.column(name).is_some())
                .collect(),
        }
    }

    /// The columns of each side that are equal to one of the other.
    fn keys<'a>(
        &self,
        left: &Relation<'a>,
        right: &Relation<'a>,
        shared: &[ColumnName],
    ) -> (Vec<GatheredColumn<'a>>, Vec<GatheredColumn<'a>>) {
        let on = if let On::Equalities(on) = self.on { &on[..] } else { &[] };
        let equal = on.iter().chain(self.filter).filter_map(|equality| match equality {
            Equality::Columns(a, b) => Some([(a, b), (b, a)]),
            Equality::Constants { .. } => None,
        });
        // A name that both sides have is one column, which is equal to itself in any row.
        let is_own = |own: &Relation, other: &Relation, name| {
            own.column(name).is_some() && other.column(name).is_none()
        };
        let across =
            equal.flatten().filter(|(a, b)| is_own(left, right, a) && is_own(right, left, b));
        (across.chain(shared.iter().map(|name| (name, name))))
            .filter_map(|(a, b)| left.origin(a).zip(right.origin(b)))
            .filter(|(a, b)| a.compares_exactly_with(b))
            .unzip()
    }
}

/// Repeats each row of one side of a join that has `rows` rows.
fn repeat(side: &mut Relation, times: f64, rows: f64, padded: bool) {
    for column in &mut side.columns {
        column.size = column.size.concentrated(times * side.rows / rows);
        if let Some(origin) = &mut column.origin {
            origin.repeats = rows.min(origin.repeats * times);
            origin.padded |= padded;
        }
    }
}

/// The names of a relation's first tables, for a message.
fn tables(relation: &Relation) -> String {
    let runs = relation.columns.chunk_by(|a, b| a.table == b.table);
    crate::sql::list(runs.take(8).map(|run| super::quoted(run[0].table)))
}
