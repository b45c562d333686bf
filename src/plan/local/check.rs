//! A test of one column of a row.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::row::{Cell, Charset, ColumnDef, Type};
use crate::statement::{Junction, Literal, Test};
use crate::stream::tags;

/// Values are kept as the bytes that [`comparable`] gives. NULL fails every check but `IsNull`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ColumnTest {
    In(BTreeSet<Vec<u8>>),
    NotIn(BTreeSet<Vec<u8>>),
    IsNull,
    IsNotNull,
    /// The column has at least one of these tags.
    HasTag(BTreeSet<String>),
    /// `find_in_set` finds at least one of these items in the column.
    InSet(BTreeSet<Vec<u8>>),
}

/// Bytes that are equal for just the equal values of one column, which holds text or whole
/// numbers. `None` for NULL.
pub(super) fn comparable(value: Cell<'_>) -> Option<Cow<'_, [u8]>> {
    match value {
        Cell::Bytes(text) => Some(text.into()),
        Cell::Int(number) => Some(number.to_le_bytes().to_vec().into()),
        _ => None,
    }
}

impl ColumnTest {
    /// The check for a test of this column, if the proxy can judge it as MySQL does.
    pub(super) fn of(test: &Test, &ColumnDef { ty, charset, .. }: &ColumnDef) -> Option<Self> {
        let compares_as_bytes =
            |text: &&str| charset == Charset::Utf8mb4 || (text.is_ascii() && !text.ends_with(' '));
        let is_text = matches!(ty, Type::Varchar(_) | Type::MediumText | Type::LongText);
        let is_number = matches!(ty, Type::Bool | Type::Int | Type::BigInt);
        let value = |literal: &Literal| {
            let value = if is_text {
                Cell::Bytes(literal.text().filter(compares_as_bytes)?.as_bytes())
            } else {
                Cell::Int(literal.integer().filter(|_| is_number)?)
            };
            comparable(value).map(Cow::into_owned)
        };
        let values = |literals: &[Literal]| literals.iter().map(value).collect::<Option<_>>();
        Some(match test {
            Test::IsNull if ty != Type::DateTime => Self::IsNull,
            Test::IsNotNull if ty != Type::DateTime => Self::IsNotNull,
            Test::In(literals) => Self::In(values(literals)?),
            Test::NotIn(literals) => Self::NotIn(values(literals)?),
            Test::HasTag(tag) if is_text && !tag.contains(',') => {
                Self::HasTag([tag.trim_matches(' ').to_owned()].into())
            }
            Test::InSet(item) if is_text && !item.is_empty() && !item.contains([',', ' ']) => {
                Self::InSet([item.as_bytes().to_vec()].into())
            }
            _ => return None,
        })
    }

    /// Becomes the AND or OR of itself and another check of the same column, if one check can say
    /// that. Returns whether it did; the other is then spent.
    pub(super) fn absorb(&mut self, other: &mut Self, junction: Junction) -> bool {
        use Junction::{And, Or};
        match (junction, self, other) {
            (Or, Self::In(own), Self::In(other))
            | (And, Self::NotIn(own), Self::NotIn(other))
            | (Or, Self::InSet(own), Self::InSet(other)) => own.extend(std::mem::take(other)),
            (Or, Self::HasTag(own), Self::HasTag(other)) => own.extend(std::mem::take(other)),
            (And, Self::In(own), Self::In(other)) | (Or, Self::NotIn(own), Self::NotIn(other)) => {
                own.retain(|value| other.contains(value));
            }
            (_, own, other) => return own == other,
        }
        true
    }

    pub(super) fn passes(&self, value: Cell) -> bool {
        match (self, value) {
            (Self::IsNull, _) => value == Cell::Null,
            (Self::IsNotNull, _) => value != Cell::Null,
            (Self::In(values), _) => comparable(value).is_some_and(|it| values.contains(&*it)),
            (Self::NotIn(values), _) => comparable(value).is_some_and(|it| !values.contains(&*it)),
            (Self::HasTag(wanted), Cell::Bytes(list)) => {
                tags::items(&String::from_utf8_lossy(list)).any(|tag| wanted.contains(tag))
            }
            (Self::InSet(wanted), Cell::Bytes(list)) => {
                list.split(|byte| *byte == b',').any(|item| wanted.contains(item))
            }
            (Self::HasTag(_) | Self::InSet(_), _) => false,
        }
    }
}
