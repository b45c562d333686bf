//! Pruning and pushdown: the shards that a condition can hold on, and what each may leave out.
//!
//! Only a stream's identity is used for this. It never changes, so that a transaction's own writes
//! cannot make a row match that was left out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Place;
use crate::cluster::{ShardSpec, StreamKey};
use crate::fleet::{Filter, ShardRead};
use crate::statement::{ColumnName, Condition, Literal, Test};

/// A part of a stream's identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dimension {
    Keyspace,
    Shard,
    Tablet,
    Key,
    Workflow,
    Id,
}

/// A [`Condition`], less all that says nothing of identity.
#[derive(Debug)]
pub(super) enum Restriction {
    All(Vec<Restriction>),
    Any(Vec<Restriction>),
    /// A shard's keyspace, name or tablet is, or is not, one of these.
    Shards {
        by: Dimension,
        names: BTreeSet<String>,
        negated: bool,
    },
    /// The ids in each keyspace and shard.
    Keys(BTreeMap<Arc<str>, BTreeMap<Arc<str>, BTreeSet<i64>>>),
    Rows(Filter),
}

/// The shards to ask for one table.
#[derive(Clone, Debug, Default)]
pub(crate) struct Route {
    pub reads: Vec<ShardRead>,
    /// What else there is to read of the same workflows, where whole workflows matter.
    pub siblings: Vec<ShardRead>,
    /// The shards that `<>` or `NOT IN` names. They are never contacted.
    pub left_out: Vec<Arc<ShardSpec>>,
    /// The keyspaces that the condition allows, whether or not a shard of theirs can match.
    pub keyspaces: BTreeSet<String>,
    /// The one keyspace that it would keep to, whatever other keyspaces there were.
    pub only_keyspace: Option<String>,
}

impl Restriction {
    const NONE: Self = Self::All(Vec::new());

    /// `dimension` tells which part of the identity a column is, if any.
    pub fn of(
        condition: &Condition,
        dimension: &impl Fn(&ColumnName) -> Option<Dimension>,
    ) -> Self {
        let each = |parts: &[Condition]| parts.iter().map(|it| Self::of(it, dimension)).collect();
        match condition {
            Condition::All(parts) => Self::All(each(parts)),
            Condition::Any(parts) => Self::Any(each(parts)),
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
                Self::Rows(Filter { workflows: Some(texts(values)?), ids: None })
            }
            (Id, Test::In(values)) if values.len() <= Filter::LONGEST_LIST => {
                let ids = values.iter().map(Literal::integer).collect::<Option<_>>()?;
                Self::Rows(Filter { workflows: None, ids: Some(ids) })
            }
            _ => return None,
        })
    }

    fn keys(keys: impl IntoIterator<Item = StreamKey>) -> Self {
        let mut ids = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for key in keys {
            ids.entry(key.keyspace).or_default().entry(key.shard).or_default().insert(key.id);
        }
        Self::Keys(ids)
    }

    /// The rows that can match on a shard; `None` if none can.
    fn on(&self, shard: &ShardSpec) -> Option<Filter> {
        match self {
            Self::All(parts) => {
                let both = |filter: Filter, part: &Self| Some(filter.and(part.on(shard)?));
                parts.iter().try_fold(Filter::default(), both).filter(|filter| !filter.is_empty())
            }
            Self::Any(parts) => parts.iter().filter_map(|part| part.on(shard)).reduce(Filter::or),
            Self::Shards { by, names, negated } => {
                let listed = match (by, &shard.tablet) {
                    (Dimension::Keyspace, _) => names.contains(&shard.keyspace),
                    (Dimension::Shard, _) => names.contains(&shard.shard),
                    (_, Some(tablet)) => names.contains(&tablet.to_string()),
                    // While a shard has no primary, no tablet's name finds it or leaves it out.
                    (_, None) => false,
                };
                (listed != *negated).then(Filter::default)
            }
            Self::Keys(ids) => {
                let ids = ids.get(shard.keyspace.as_str())?.get(shard.shard.as_str())?;
                Some(Filter { workflows: None, ids: Some(ids.clone()) })
            }
            Self::Rows(filter) => Some(filter.clone()),
        }
    }

    /// The ids that can match, in a table that is not spread over shards.
    pub fn ids(&self) -> Option<BTreeSet<i64>> {
        match self {
            Self::All(parts) => parts.iter().filter_map(Self::ids).reduce(|a, b| &a & &b),
            Self::Any(parts) => parts.iter().try_fold(BTreeSet::new(), |mut all, part| {
                all.extend(part.ids()?);
                Some(all)
            }),
            Self::Rows(filter) => filter.ids.clone(),
            _ => None,
        }
    }

    /// The keyspace that it names, if no other can match.
    fn only_keyspace(&self) -> Option<&str> {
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
            _ => None,
        }
    }

    /// Whether its conditions on `keyspace` allow this one.
    fn allows(&self, keyspace: &str) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.allows(keyspace)),
            Self::Any(parts) => parts.iter().any(|part| part.allows(keyspace)),
            Self::Shards { by: Dimension::Keyspace, names, negated } => {
                names.contains(keyspace) != *negated
            }
            _ => true,
        }
    }

    /// Whether `<>` and `NOT IN` alone rule a shard out.
    fn leaves_out(&self, shard: &ShardSpec) -> bool {
        match self {
            Self::All(parts) => parts.iter().any(|part| part.leaves_out(shard)),
            Self::Any(parts) => {
                parts.iter().any(|part| part.leaves_out(shard)) && self.on(shard).is_none()
            }
            Self::Shards { negated: true, .. } => self.on(shard).is_none(),
            _ => false,
        }
    }
}

impl Route {
    pub(super) fn new<'a>(
        restriction: &Restriction,
        place: &Place,
        visible: impl Iterator<Item = &'a Arc<ShardSpec>>,
    ) -> Self {
        let only_keyspace = place.keyspace.as_deref().or(restriction.only_keyspace());
        let mut route = Self { only_keyspace: only_keyspace.map(str::to_owned), ..Self::default() };
        for shard in visible {
            let in_place = place.keyspace.as_ref().is_none_or(|it| *it == shard.keyspace);
            if in_place
                && !route.keyspaces.contains(&shard.keyspace)
                && restriction.allows(&shard.keyspace)
            {
                route.keyspaces.insert(shard.keyspace.clone());
            }
            match place.holds(shard).then(|| restriction.on(shard)).flatten() {
                Some(filter) => route.reads.push(ShardRead { shard: shard.clone(), filter }),
                None if restriction.leaves_out(shard) => route.left_out.push(shard.clone()),
                None => {}
            }
        }
        route
    }

    /// The route to these streams.
    pub fn to_streams(
        keys: impl IntoIterator<Item = StreamKey>,
        shards: &[Arc<ShardSpec>],
    ) -> Self {
        Self::new(&Restriction::keys(keys), &Place::default(), shards.iter())
    }

    /// Adds the reads that complete every workflow that the route touches.
    pub fn with_siblings(mut self, shards: &[Arc<ShardSpec>]) -> Self {
        let mut wanted = BTreeMap::<&str, Filter>::new();
        let mut own = BTreeMap::new();
        for ShardRead { shard, filter } in &self.reads {
            let whole = Filter { workflows: filter.workflows.clone(), ids: None };
            let known = wanted.remove(shard.keyspace.as_str());
            wanted.insert(&shard.keyspace, known.into_iter().fold(whole, Filter::or));
            own.insert((&shard.keyspace, &shard.shard), filter);
        }
        let missing = |shard: &Arc<ShardSpec>| {
            let filter = wanted.get(shard.keyspace.as_str())?;
            let covered = own.get(&(&shard.keyspace, &shard.shard)) == Some(&filter);
            (!covered && !self.left_out.contains(shard))
                .then(|| ShardRead { shard: shard.clone(), filter: filter.clone() })
        };
        self.siblings = shards.iter().filter_map(missing).collect();
        self
    }
}
