//! A condition that the proxy tests on gathered rows itself.

use std::collections::BTreeSet;

use crate::row::{Cell, ColumnDef, Row, Type};
use crate::statement::{ColumnName, Condition, Literal, Test};
use crate::stream::tags;

/// A [`Condition`] on one table, with its columns found. What MySQL alone can judge is `Unknown`.
#[derive(Debug)]
pub(crate) enum Predicate {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Check(usize, Check),
    Unknown,
}

#[derive(Debug)]
pub(crate) enum Check {
    Text { values: BTreeSet<Vec<u8>>, negated: bool },
    Number { values: BTreeSet<i64>, negated: bool },
    Null { negated: bool },
    HasTag(String),
    InSet(String),
}

impl Predicate {
    /// `owns` tells whether a column's qualifier, or its lack of one, means this table.
    pub fn of(
        condition: &Condition,
        columns: &[ColumnDef],
        owns: &impl Fn(&ColumnName) -> bool,
    ) -> Self {
        let each =
            |parts: &[Condition]| parts.iter().map(|it| Self::of(it, columns, owns)).collect();
        match condition {
            Condition::All(parts) => Self::All(each(parts)),
            Condition::Any(parts) => Self::Any(each(parts)),
            Condition::Test(column, test) if owns(column) => columns
                .iter()
                .position(|known| known.name.eq_ignore_ascii_case(&column.name))
                .and_then(|at| Some(Self::Check(at, Check::of(test, columns[at].ty)?)))
                .unwrap_or(Self::Unknown),
            _ => Self::Unknown,
        }
    }

    /// Whether it holds for just the rows that its condition holds for.
    pub(super) fn is_exact(&self) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().all(Self::is_exact),
            Self::Check(..) => true,
            Self::Unknown => false,
        }
    }

    /// Whether a row may match. With no NOT above the checks, SQL's NULL can count as false.
    pub fn admits(&self, row: Row) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.admits(row)),
            Self::Any(parts) => parts.iter().any(|part| part.admits(row)),
            Self::Check(at, check) => check.passes(row.get(*at)),
            Self::Unknown => true,
        }
    }
}

impl Check {
    fn of(test: &Test, ty: Type) -> Option<Self> {
        let text = matches!(ty, Type::Varchar(_) | Type::MediumText | Type::LongText);
        let number = matches!(ty, Type::Bool | Type::Int | Type::BigInt);
        let negated = matches!(test, Test::NotIn(_) | Test::IsNotNull);
        Some(match test {
            Test::IsNull | Test::IsNotNull if ty != Type::DateTime => Self::Null { negated },
            Test::In(values) | Test::NotIn(values) if text => {
                let values = values.iter().map(|value| Some(value.text()?.into()));
                Self::Text { values: values.collect::<Option<_>>()?, negated }
            }
            Test::In(values) | Test::NotIn(values) if number => {
                let values = values.iter().map(Literal::integer);
                Self::Number { values: values.collect::<Option<_>>()?, negated }
            }
            Test::HasTag(tag) if text && !tag.contains(',') => {
                Self::HasTag(tag.trim_matches(' ').to_owned())
            }
            Test::InSet(item) if text && !item.is_empty() && !item.contains([',', ' ']) => {
                Self::InSet(item.clone())
            }
            _ => return None,
        })
    }

    fn passes(&self, value: Cell) -> bool {
        match (self, value) {
            (Self::Null { negated }, value) => (value == Cell::Null) != *negated,
            (Self::Text { values, negated }, Cell::Bytes(text)) => {
                values.contains(text) != *negated
            }
            (Self::Number { values, negated }, Cell::Int(number)) => {
                values.contains(&number) != *negated
            }
            (Self::HasTag(tag), Cell::Bytes(list)) => {
                tags::items(&String::from_utf8_lossy(list)).any(|item| item == tag)
            }
            (Self::InSet(wanted), Cell::Bytes(list)) => {
                list.split(|byte| *byte == b',').any(|item| item == wanted.as_bytes())
            }
            _ => false,
        }
    }
}
