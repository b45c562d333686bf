//! What a condition says of a stream's identity, and so of the shards that it can hold on.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::simplify;
use crate::cluster::{ShardSpec, StreamKey};
use crate::fleet::Filter;
use crate::statement::{ColumnName, Condition, Literal, Test};

/// A part of a stream's identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::plan) enum Dimension {
    Keyspace,
    Shard,
    Tablet,
    Key,
    Workflow,
    Id,
}

/// Stream ids, by keyspace and shard.
pub(super) type Ids = BTreeMap<Arc<str>, BTreeMap<Arc<str>, BTreeSet<i64>>>;

/// A shard's name in each of some dimensions. For [`Dimension::Key`] that is `keyspace/shard`.
pub(super) type Names = Vec<String>;

/// A [`Condition`], without all that says nothing of identity.
#[derive(Debug)]
pub(in crate::plan) enum Restriction {
    All(Vec<Restriction>),
    Any(Vec<Restriction>),
    /// A shard's keyspace, name or tablet is, or is not, one of these.
    Shards {
        by: Dimension,
        names: BTreeSet<String>,
        negated: bool,
    },
    Keys(Ids),
    Rows(Filter),
    /// A shard's names are one of the cases, which gives its rows. The dimensions are sorted.
    Lookup {
        by: Vec<Dimension>,
        cases: BTreeMap<Names, Filter>,
    },
    /// A shard's names, in two dimensions or more, are none of these.
    Exclusion {
        by: Vec<Dimension>,
        cases: BTreeSet<Names>,
    },
}

impl Dimension {
    /// `None` where a shard has no primary: no tablet's name then finds it or leaves it out.
    fn name_of(self, shard: &ShardSpec) -> Option<Cow<'_, str>> {
        match self {
            Self::Keyspace => Some(shard.keyspace.as_str().into()),
            Self::Shard => Some(shard.shard.as_str().into()),
            Self::Tablet => Some(shard.tablet.as_ref()?.to_string().into()),
            Self::Key => Some(key_prefix(&shard.keyspace, &shard.shard).into()),
            Self::Workflow | Self::Id => None,
        }
    }
}

/// What the keys of a shard's streams have in common.
pub(super) fn key_prefix(keyspace: &str, shard: &str) -> String {
    format!("{keyspace}/{shard}")
}

fn names_of(shard: &ShardSpec, by: &[Dimension]) -> Option<Names> {
    by.iter().map(|by| Some(by.name_of(shard)?.into_owned())).collect()
}

/// A filter without the lists that are too long to send to a shard.
fn sendable(filter: &Filter) -> Filter {
    fn short<T: Clone>(list: Option<&BTreeSet<T>>) -> Option<BTreeSet<T>> {
        list.filter(|list| list.len() <= Filter::LONGEST_LIST).cloned()
    }
    Filter {
        workflows: short(filter.workflows.as_ref()),
        ids: short(filter.ids.as_ref()),
        ..Filter::default()
    }
}

impl Restriction {
    pub(super) const NONE: Self = Self::All(Vec::new());

    /// `dimension` tells which part of the identity a column is, if any.
    pub fn of(
        condition: &Condition,
        dimension: &impl Fn(&ColumnName) -> Option<Dimension>,
    ) -> Self {
        let each = |parts: &[Condition]| parts.iter().map(|it| Self::of(it, dimension)).collect();
        match condition {
            Condition::All(parts) => simplify::all(each(parts)),
            Condition::Any(parts) => simplify::any(each(parts)),
            Condition::Test(column, test) => {
                dimension(column).and_then(|by| Self::test(by, test)).unwrap_or(Self::NONE)
            }
            _ => Self::NONE,
        }
    }

    fn test(by: Dimension, test: &Test) -> Option<Self> {
        use Dimension::*;
        // A number makes MySQL compare text as numbers, and U+FFFD may stand for any stored bytes.
        let texts = |values: &[Literal]| -> Option<BTreeSet<String>> {
            let text =
                |value: &Literal| Some(value.text().filter(|t| !t.contains('\u{fffd}'))?.into());
            values.iter().map(text).collect()
        };
        Some(match (by, test) {
            (Keyspace | Shard | Tablet, Test::In(values) | Test::NotIn(values)) => {
                Self::Shards { by, names: texts(values)?, negated: matches!(test, Test::NotIn(_)) }
            }
            (Key, Test::In(values)) => {
                Self::keys(texts(values)?.iter().filter_map(|key| StreamKey::parse(key)))
            }
            (Workflow, Test::In(values)) if values.len() <= Filter::LONGEST_LIST => {
                Self::Rows(Filter::workflows(Some(texts(values)?)))
            }
            (Id, Test::In(values)) if values.len() <= Filter::LONGEST_LIST => {
                let ids = values.iter().map(Literal::integer).collect::<Option<_>>()?;
                Self::Rows(Filter { ids: Some(ids), ..Filter::default() })
            }
            _ => return None,
        })
    }

    pub(super) fn keys(keys: impl IntoIterator<Item = StreamKey>) -> Self {
        let mut ids = Ids::new();
        for key in keys {
            ids.entry(key.keyspace).or_default().entry(key.shard).or_default().insert(key.id);
        }
        Self::Keys(ids)
    }

    /// The rows that can match on a shard; `None` if none can.
    pub(super) fn on(&self, shard: &ShardSpec) -> Option<Filter> {
        match self {
            Self::All(parts) => {
                let both = |filter: Filter, part: &Self| Some(filter.and(part.on(shard)?));
                parts.iter().try_fold(Filter::default(), both).filter(|filter| !filter.is_empty())
            }
            Self::Any(parts) => {
                let mut filters = parts.iter().filter_map(|part| part.on(shard));
                let mut either = filters.next()?;
                // Once every row is wanted, no further branch can add one.
                while either != Filter::default()
                    && let Some(filter) = filters.next()
                {
                    either = either.or(filter);
                }
                Some(either)
            }
            Self::Shards { by, names, negated } => {
                let listed = by.name_of(shard).is_some_and(|name| names.contains(&*name));
                (listed != *negated).then(Filter::default)
            }
            Self::Keys(ids) => {
                let ids = ids.get(shard.keyspace.as_str())?.get(shard.shard.as_str())?;
                Some(Filter::ids(ids.iter().copied()))
            }
            Self::Rows(filter) => (!filter.is_empty()).then(|| sendable(filter)),
            Self::Lookup { by, cases } => cases.get(&names_of(shard, by)?).map(sendable),
            Self::Exclusion { by, cases } => {
                let listed = names_of(shard, by).is_some_and(|names| cases.contains(&names));
                (!listed).then(Filter::default)
            }
        }
    }

    /// The keyspace that it names, if no other can match.
    pub(super) fn only_keyspace(&self) -> Option<&str> {
        match self {
            Self::All(parts) => parts.iter().find_map(Self::only_keyspace),
            Self::Any(parts) => {
                let first = parts.first()?.only_keyspace()?;
                parts[1..].iter().all(|part| part.only_keyspace() == Some(first)).then_some(first)
            }
            Self::Shards { by: Dimension::Keyspace, names, negated: false } if names.len() == 1 => {
                names.first().map(String::as_str)
            }
            Self::Keys(ids) if ids.len() == 1 => ids.keys().next().map(Arc::as_ref),
            Self::Lookup { by, cases } => {
                let at =
                    by.iter().position(|by| matches!(by, Dimension::Keyspace | Dimension::Key))?;
                let mut keyspaces = cases.keys().map(|names| match by[at] {
                    Dimension::Key => names[at].split('/').next(),
                    _ => Some(names[at].as_str()),
                });
                let first = keyspaces.next()?;
                first.filter(|_| keyspaces.all(|other| other == first))
            }
            _ => None,
        }
    }

    /// Whether its conditions on `keyspace` allow this one.
    pub(super) fn allows(&self, keyspace: &str) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.allows(keyspace)),
            Self::Any(parts) => parts.iter().any(|part| part.allows(keyspace)),
            Self::Shards { by: Dimension::Keyspace, names, negated } => {
                names.contains(keyspace) != *negated
            }
            Self::Lookup { by, cases } if by.first() == Some(&Dimension::Keyspace) => {
                let mut from_keyspace = cases.range(vec![keyspace.to_owned()]..);
                from_keyspace.next().is_some_and(|(names, _)| names[0] == keyspace)
            }
            _ => true,
        }
    }

    /// Whether `<>` and `NOT IN` alone rule a shard out.
    pub(super) fn leaves_out(&self, shard: &ShardSpec) -> bool {
        match self {
            Self::All(parts) => parts.iter().any(|part| part.leaves_out(shard)),
            Self::Any(parts) => {
                parts.iter().any(|part| part.leaves_out(shard)) && self.on(shard).is_none()
            }
            Self::Shards { negated: true, .. } | Self::Exclusion { .. } => self.on(shard).is_none(),
            _ => false,
        }
    }
}
