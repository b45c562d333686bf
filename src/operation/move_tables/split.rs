//! Divides tables among workflows. No I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// What the split needs to know of a table.
#[derive(Default)]
pub(super) struct Load {
    pub bytes: u64,
    /// The tables that its foreign keys refer to.
    pub parents: BTreeSet<String>,
    /// Whether its primary vindex changes between two sharded keyspaces.
    pub is_rekeyed: bool,
}

#[derive(Default)]
struct Bundle {
    tables: Vec<String>,
    bytes: u64,
    is_rekeyed: bool,
}

impl Bundle {
    fn add(&mut self, other: Self) {
        self.tables.extend(other.tables);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.is_rekeyed |= other.is_rekeyed;
    }
}

/// Up to `most` lists of tables, of about equal size, and each in the order of their names.
///
/// Tables that foreign keys join stay together. A workflow with a rekeyed table reads every source shard,
/// and can be merged only with its like, so if any list has one then all do.
pub(super) fn split(tables: &BTreeMap<String, Load>, most: usize) -> Vec<Vec<String>> {
    let mut bundles = connected(tables);
    bundles.sort_by_key(|it| Reverse(it.bytes));
    let has_rekeyed = bundles.iter().any(|it| it.is_rekeyed);
    let mut members = Vec::new();
    let mut rest = Vec::new();
    for bundle in bundles {
        let can_lead = members.len() < most && bundle.is_rekeyed == has_rekeyed;
        if can_lead { &mut members } else { &mut rest }.push(bundle);
    }
    for bundle in rest {
        if let Some(least) = members.iter_mut().min_by_key(|it| (it.bytes, it.tables.len())) {
            least.add(bundle);
        }
    }
    members.iter_mut().for_each(|it| it.tables.sort());
    members.into_iter().map(|it| it.tables).collect()
}

fn connected(tables: &BTreeMap<String, Load>) -> Vec<Bundle> {
    let mut neighbours = BTreeMap::<_, Vec<_>>::new();
    for (child, load) in tables {
        for parent in &load.parents {
            neighbours.entry(child).or_default().push(parent);
            neighbours.entry(parent).or_default().push(child);
        }
    }
    let (mut left, mut bundles) = (BTreeMap::from_iter(tables), Vec::new());
    while let Some(first) = left.keys().next() {
        let (mut open, mut bundle) = (vec![*first], Bundle::default());
        while let Some(name) = open.pop() {
            let Some(&Load { bytes, is_rekeyed, .. }) = left.remove(name) else { continue };
            bundle.add(Bundle { tables: vec![name.clone()], bytes, is_rekeyed });
            open.extend(neighbours.get(name).into_iter().flatten());
        }
        bundles.push(bundle);
    }
    bundles
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each table is its name, its size, and then `!` if it is rekeyed or the name of a parent.
    fn of(tables: &str, most: usize) -> String {
        let table = |text: &str| {
            let words = Vec::from_iter(text.split(' '));
            let parents = words[2..].iter().map(|it| it.to_string()).collect();
            let load =
                Load { bytes: words[1].parse().unwrap(), parents, is_rekeyed: text.ends_with('!') };
            (words[0].to_owned(), load)
        };
        let members = split(&tables.split(", ").map(table).collect(), most);
        Vec::from_iter(members.iter().map(|it| it.concat())).join(" ")
    }

    #[test]
    fn the_largest_go_first_each_to_the_lightest_member() {
        assert_eq!(of("a 1, b 9, c 5, d 4, e 1", 2), "ab cde");
        assert_eq!(of("a 0, b 0, c 0, d 0", 2), "ac bd");
        assert_eq!(of("a 1, b 2", 1), "ab");
    }

    #[test]
    fn tables_that_keys_join_stay_together() {
        assert_eq!(of("a 1 c, b 1, c 1, d 1 c, e 1 e", 5), "acd b e");
        assert_eq!(of("a 1 b, b 1 a", 2), "ab");
    }

    #[test]
    fn every_member_has_a_rekeyed_table_if_any_has() {
        assert_eq!(of("a 9, b 8, c 1 !, d 2 !", 4), "bd ac");
    }
}
