//! Builds the AND and the OR of [`Restriction`]s so that a shard is judged by a few lookups, and not
//! against every entry of a long list.

use std::collections::{BTreeMap, BTreeSet};

use super::restriction::{Dimension, Ids, Names, Restriction, key_prefix};
use crate::cluster::subset::either;
use crate::fleet::Filter;
use crate::statement::Junction;

/// The AND of these parts.
pub(super) fn all(parts: Vec<Restriction>) -> Restriction {
    let (mut kept, mut rows) = (Vec::new(), Filter::default());
    let mut excluded = BTreeMap::<_, BTreeSet<_>>::new();
    for part in merge(parts, Junction::And) {
        match part {
            Restriction::Rows(filter) => rows = rows.and(filter),
            Restriction::Exclusion { by, cases } => excluded.entry(by).or_default().extend(cases),
            part => match excluded_names(&part) {
                Some((by, names)) => drop(excluded.entry(by).or_default().insert(names)),
                None => kept.push(part),
            },
        }
    }
    kept.extend(excluded.into_iter().map(|(by, cases)| Restriction::Exclusion { by, cases }));
    kept.extend((rows != Filter::default()).then_some(Restriction::Rows(rows)));
    join(kept, Restriction::All)
}

/// The dimensions and names of `keyspace <> 'a' OR shard <> 'b'`.
fn excluded_names(restriction: &Restriction) -> Option<(Vec<Dimension>, Names)> {
    let Restriction::Any(parts) = restriction else { return None };
    let unequal = |part: &Restriction| match part {
        Restriction::Shards { by, names, negated: true } => Some((*by, only(names)?.clone())),
        _ => None,
    };
    parts.iter().map(unequal).collect()
}

/// The OR of these parts.
pub(super) fn any(parts: Vec<Restriction>) -> Restriction {
    let (mut kept, mut keys) = (Vec::new(), None::<Ids>);
    let mut lookups = BTreeMap::<Vec<Dimension>, BTreeMap<Names, Filter>>::new();
    let mut add = |Case { by, names, mut rows }| {
        let cases = lookups.entry(by).or_default();
        if let Some(known) = cases.remove(&names) {
            rows = union(known, rows);
        }
        cases.insert(names, rows);
    };
    for part in merge(parts, Junction::Or) {
        match part {
            Restriction::All(parts) if parts.is_empty() => return Restriction::NONE,
            Restriction::Keys(ids) => add_keys(keys.get_or_insert_default(), ids),
            Restriction::Lookup { by, cases } => {
                cases
                    .into_iter()
                    .for_each(|(names, rows)| add(Case { by: by.clone(), names, rows }));
            }
            part => match Case::of(&part) {
                Some(case) => add(case),
                None => kept.push(part),
            },
        }
    }
    kept.extend(keys.map(Restriction::Keys));
    // The branches that name no shard hold on all of them.
    let everywhere = lookups.remove(&[][..]).into_iter().flat_map(BTreeMap::into_values);
    kept.extend(everywhere.map(Restriction::Rows));
    kept.extend(lookups.into_iter().map(|(by, cases)| Restriction::Lookup { by, cases }));
    join(kept, Restriction::Any)
}

/// A branch of an OR that gives one name in each of some dimensions, and the rows wanted there.
struct Case {
    by: Vec<Dimension>,
    names: Names,
    rows: Filter,
}

impl Case {
    fn of(branch: &Restriction) -> Option<Self> {
        let parts = match branch {
            Restriction::All(parts) => parts,
            Restriction::Rows(_) => std::slice::from_ref(branch),
            _ => return None,
        };
        let (mut named, mut rows) = (Vec::new(), Filter::default());
        for part in parts {
            match part {
                Restriction::Shards { by, names, negated: false } => {
                    named.push((*by, only(names)?.clone()));
                }
                Restriction::Keys(keys) => {
                    let (keyspace, shards) = only(keys)?;
                    let (shard, ids) = only(shards)?;
                    named.push((Dimension::Key, key_prefix(keyspace, shard)));
                    rows = rows.and(Filter::ids(ids.iter().copied()));
                }
                Restriction::Rows(filter) => rows = rows.and(filter.clone()),
                _ => return None,
            }
        }
        named.sort_unstable();
        let (by, names) = named.into_iter().unzip();
        (!rows.is_empty()).then_some(Self { by, names, rows })
    }
}

fn add_keys(keys: &mut Ids, more: Ids) {
    for (keyspace, shards) in more {
        let known = keys.entry(keyspace).or_default();
        for (shard, ids) in shards {
            known.entry(shard).or_default().extend(ids);
        }
    }
}

/// Like [`Filter::or`], but it keeps a list of any length: the journal is asked for ids as well.
fn union(a: Filter, b: Filter) -> Filter {
    Filter { workflows: either(a.workflows, b.workflows), ids: either(a.ids, b.ids), ..a }
}

/// The operands of an AND or OR with none of the same kind nested among them, and at most one list
/// of names, and one negated list, for each dimension. The lists come first, sorted by dimension.
fn merge(parts: Vec<Restriction>, junction: Junction) -> impl Iterator<Item = Restriction> {
    let (mut pending, mut others) = (parts, Vec::new());
    let mut lists = BTreeMap::<_, BTreeSet<String>>::new();
    while let Some(part) = pending.pop() {
        match (junction, part) {
            (Junction::And, Restriction::All(nested))
            | (Junction::Or, Restriction::Any(nested)) => {
                pending.extend(nested);
            }
            (_, Restriction::Shards { by, names, negated }) => {
                let adds_up = negated == (junction == Junction::And);
                match lists.get_mut(&(by, negated)) {
                    Some(known) if adds_up => known.extend(names),
                    Some(known) => known.retain(|name| names.contains(name)),
                    None => drop(lists.insert((by, negated), names)),
                }
            }
            (_, other) => others.push(other),
        }
    }
    let list = |((by, negated), names)| Restriction::Shards { by, names, negated };
    lists.into_iter().map(list).chain(others)
}

/// Joins parts with `All` or `Any`. A single part stands for itself.
fn join(parts: Vec<Restriction>, junction: fn(Vec<Restriction>) -> Restriction) -> Restriction {
    <[_; 1]>::try_from(parts).map_or_else(junction, |[only]| only)
}

/// The item of a collection that has exactly one.
fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}
