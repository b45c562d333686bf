//! Finds what a name in an expression stands for.

use super::relation::{ColumnBound, GatheredColumn, Relation};
use super::shape::ValueShape;
use super::size::Size;
use crate::statement::ColumnName;

/// The columns that an expression can see.
#[derive(Clone, Copy)]
pub(super) struct NameScope<'s, 'a> {
    /// The rows of its own FROM.
    pub relation: &'s Relation<'a>,
    /// The items of its SELECT so far.
    pub items: &'s [ColumnBound<'a>],
    /// The most rows that one of its SELECT's groups has.
    pub largest_group: f64,
    pub outer: Option<&'s NameScope<'s, 'a>>,
}

impl<'s, 'a> NameScope<'s, 'a> {
    pub fn new(relation: &'s Relation<'a>, outer: Option<&'s NameScope<'s, 'a>>) -> Self {
        Self { relation, items: &[], largest_group: relation.rows, outer }
    }

    /// This scope and those around it.
    pub fn outwards(&self) -> impl Iterator<Item = &NameScope<'s, 'a>> {
        std::iter::successors(Some(self), |scope| scope.outer)
    }

    /// The columns of this scope alone that MySQL may take a name for.
    fn candidates(&self, name: &ColumnName) -> impl Iterator<Item = &ColumnBound<'a>> {
        // An item without an alias is named by its text, which is a short word only if that is all.
        let is_word =
            name.name.len() < 64 && name.name.bytes().all(|it| it.is_ascii_alphanumeric());
        let items = self.items.iter().filter(move |item| item.name.is_some() || !is_word);
        self.relation.columns.iter().chain(items).filter(|column| column.may_be(name))
    }

    /// The size of the largest thing that a name may be.
    pub fn size_of(&self, name: &ColumnName) -> Size {
        let mut found: Option<Size> = None;
        for (depth, scope) in self.outwards().enumerate() {
            for column in scope.candidates(name) {
                let size = if depth == 0 { column.size } else { column.size.at_longest() };
                found = Some(found.map_or(size, |it| it.either(size)));
            }
            if scope.relation.column(name).is_some() {
                break;
            }
        }
        // A keyword, such as CURRENT_DATE.
        found.unwrap_or(Size::scalar(f64::INFINITY))
    }

    /// The gathered column that a name is for certain.
    pub fn origin_of(&self, name: &ColumnName) -> Option<GatheredColumn<'a>> {
        let nearest = self.outwards().find(|scope| scope.candidates(name).next().is_some())?;
        nearest.relation.column(name)?.origin
    }

    /// Whether a name is a column of a SELECT around this one.
    pub fn is_outer(&self, name: &ColumnName) -> bool {
        self.outwards().position(|it| it.relation.column(name).is_some()).is_some_and(|at| at > 0)
    }

    /// Whether a value reads a column of this scope's own FROM.
    pub fn is_read_by(&self, value: &ValueShape) -> bool {
        match value {
            ValueShape::Name(name) => self.relation.column(name).is_some(),
            ValueShape::Call(call) => call.arguments.iter().any(|it| self.is_read_by(it)),
            _ => false,
        }
    }

    /// How many columns a name is compared with, at most.
    pub fn columns(&self) -> usize {
        self.outwards().map(|scope| scope.relation.columns.len() + scope.items.len()).sum()
    }
}
