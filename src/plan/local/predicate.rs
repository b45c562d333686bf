//! A condition that the proxy tests on gathered rows itself.
//!
//! Testing a row must not cost more as a list grows. So the checks of one column are merged into
//! one set, and the equalities of a row-IN, or of an OR of ANDs, become one lookup.

use std::collections::{BTreeMap, HashMap};

use super::check::{ColumnTest, comparable};
use super::exclusion::{Exclusion, Tuple};
use crate::row::{ColumnDef, Row};
use crate::statement::{ColumnName, Condition, Junction};

/// A [`Condition`] on one table, with each column given by its position.
#[derive(Debug)]
pub(crate) enum Predicate {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Check(usize, ColumnTest),
    /// The row's values in these columns are one of the cases, and it meets what that case adds.
    Lookup {
        columns: Vec<usize>,
        cases: HashMap<Tuple, Predicate>,
    },
    Exclusion(Exclusion),
    /// Only MySQL can judge it.
    Unknown,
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
            Condition::All(parts) => Self::all(each(parts)),
            Condition::Any(parts) => Self::any(each(parts)),
            Condition::Test(column, test) if owns(column) => columns
                .iter()
                .position(|known| known.name.eq_ignore_ascii_case(&column.name))
                .and_then(|at| Some(Self::Check(at, ColumnTest::of(test, &columns[at])?)))
                .unwrap_or(Self::Unknown),
            _ => Self::Unknown,
        }
    }

    /// Whether a row may match. With no NOT above the checks, SQL's NULL can count as false.
    pub fn admits(&self, row: Row) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.admits(row)),
            Self::Any(parts) => parts.iter().any(|part| part.admits(row)),
            Self::Check(at, check) => check.passes(row.get(*at)),
            Self::Lookup { columns, cases } => {
                let value = |&at: &usize| Some(comparable(row.get(at))?.into_owned());
                let tuple: Option<Tuple> = columns.iter().map(value).collect();
                tuple.and_then(|tuple| cases.get(&tuple)).is_some_and(|rest| rest.admits(row))
            }
            Self::Exclusion(exclusion) => exclusion.admits(row),
            Self::Unknown => true,
        }
    }

    /// Whether it holds for just the rows that its condition holds for.
    pub(super) fn is_exact(&self) -> bool {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().all(Self::is_exact),
            Self::Lookup { cases, .. } => cases.values().all(Self::is_exact),
            Self::Check(..) | Self::Exclusion(_) => true,
            Self::Unknown => false,
        }
    }

    /// The AND of these parts.
    fn all(parts: Vec<Self>) -> Self {
        let mut kept = Vec::new();
        let mut excluded = BTreeMap::<_, Vec<_>>::new();
        for part in merge(parts, Junction::And) {
            if let Self::Exclusion(Exclusion { columns, tuples, .. }) = part {
                excluded.entry(columns).or_default().extend(tuples);
            } else if let Some((columns, tuple)) = part.excluded_tuple() {
                excluded.entry(columns).or_default().push(tuple);
            } else {
                kept.push(part);
            }
        }
        let exclusion = |(columns, tuples)| Self::Exclusion(Exclusion::new(columns, tuples));
        kept.extend(excluded.into_iter().map(exclusion));
        join(kept, Self::All)
    }

    /// The columns and values of `a <> 1 OR b <> 2`.
    fn excluded_tuple(&self) -> Option<(Vec<usize>, Tuple)> {
        let Self::Any(parts) = self else { return None };
        let unequal = |part: &Self| match part {
            Self::Check(at, ColumnTest::NotIn(values)) if values.len() == 1 => {
                Some((*at, values.first()?.clone()))
            }
            _ => None,
        };
        parts.iter().map(unequal).collect()
    }

    /// The OR of these parts.
    fn any(parts: Vec<Self>) -> Self {
        let mut kept = Vec::new();
        // By the columns that branches fix and the values that they fix them to: what else they say.
        let mut lookups = BTreeMap::<Vec<usize>, HashMap<Tuple, Vec<Self>>>::new();
        for part in merge(parts, Junction::Or) {
            match part {
                Self::Unknown => return Self::Unknown,
                Self::Lookup { columns, cases } => {
                    let lookup = lookups.entry(columns).or_default();
                    for (tuple, rest) in cases {
                        lookup.entry(tuple).or_default().push(rest);
                    }
                }
                Self::All(mut rest) if rest.iter().any(|it| it.equality().is_some()) => {
                    let (columns, tuple) = rest.iter().filter_map(Self::equality).collect();
                    rest.retain(|it| it.equality().is_none());
                    let case = lookups.entry(columns).or_default().entry(tuple).or_default();
                    case.push(join(rest, Self::All));
                }
                part => kept.push(part),
            }
        }
        for (columns, cases) in lookups {
            let cases = cases.into_iter().map(|(tuple, rests)| (tuple, Self::any(rests))).collect();
            kept.push(Self::Lookup { columns, cases });
        }
        join(kept, Self::Any)
    }

    /// The column and value of `a = 1`.
    fn equality(&self) -> Option<(usize, Vec<u8>)> {
        match self {
            Self::Check(at, ColumnTest::In(values)) if values.len() == 1 => {
                Some((*at, values.first()?.clone()))
            }
            _ => None,
        }
    }
}

/// The operands of an AND or OR with none of the same kind nested among them, and as few checks as
/// will do. The checks come first, in the order of their columns.
fn merge(parts: Vec<Predicate>, junction: Junction) -> impl Iterator<Item = Predicate> {
    let (mut pending, mut checks, mut others, mut unknown) = (parts, Vec::new(), Vec::new(), None);
    while let Some(part) = pending.pop() {
        match (junction, part) {
            (Junction::And, Predicate::All(nested)) | (Junction::Or, Predicate::Any(nested)) => {
                pending.extend(nested);
            }
            (_, Predicate::Check(at, check)) => checks.push((at, check)),
            (_, Predicate::Unknown) => unknown = Some(Predicate::Unknown),
            (_, other) => others.push(other),
        }
    }
    checks.sort_unstable();
    checks.dedup_by(|(at, check), (kept_at, kept)| at == kept_at && kept.absorb(check, junction));
    checks.into_iter().map(|(at, check)| Predicate::Check(at, check)).chain(others).chain(unknown)
}

/// Joins parts with `All` or `Any`. A single part stands for itself.
fn join(parts: Vec<Predicate>, junction: fn(Vec<Predicate>) -> Predicate) -> Predicate {
    <[_; 1]>::try_from(parts).map_or_else(junction, |[only]| only)
}
