//! Whether the WHERE of an UPDATE names a stream, or only finds it in a group.
//!
//! A name counts in its own OR branch alone: in `has_tag(tags, 'x') OR (tablet = 'zone1-300' AND
//! id = 3)`, stream 3 of another tablet is found by its tag.

use super::guard::Guard;
use super::local::Predicate;
use crate::row::{ColumnDef, Row};
use crate::statement::Condition;

/// A condition, taken apart as far as its branches differ in whether they name what they select.
#[derive(Debug)]
pub(super) enum Naming {
    Uniform { names: bool, predicate: Predicate },
    All(Vec<Naming>),
    Any(Vec<Naming>),
}

impl Naming {
    pub fn of(condition: &Condition, columns: &[ColumnDef], guard: &Guard) -> Self {
        let each =
            |parts: &[Condition]| parts.iter().map(|it| Self::of(it, columns, guard)).collect();
        match (guard.names(condition), condition) {
            (None, Condition::All(parts)) => Self::All(each(parts)),
            (None, Condition::Any(parts)) => Self::Any(each(parts)),
            (names, _) => Self::Uniform {
                names: names == Some(true),
                predicate: Predicate::of(condition, columns, &|column| guard.owns(column)),
            },
        }
    }

    /// Whether a branch that can hold for this row names it. `None` if none can hold.
    pub fn names(&self, row: Row) -> Option<bool> {
        match self {
            Self::Uniform { names, predicate } => predicate.admits(row).then_some(*names),
            Self::All(parts) => {
                parts.iter().try_fold(false, |so_far, it| Some(it.names(row)? || so_far))
            }
            Self::Any(parts) => parts.iter().filter_map(|part| part.names(row)).max(),
        }
    }
}
