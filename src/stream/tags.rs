//! Tag lists: comma-separated, with no meaning in spaces around a tag, empty items or repeats.

use std::borrow::Borrow;
use std::collections::BTreeSet;

/// The width of the column `tags`, in bytes.
pub(crate) const LONGEST_LIST: usize = 1024;

/// The tags of a list, as any tool may have stored it.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(|item| item.trim_matches(' ')).filter(|item| !item.is_empty())
}

pub(crate) fn has(list: &str, tag: &str) -> bool {
    items(list).any(|item| item == tag)
}

/// The list as the proxy stores it: order and letter case are kept.
pub(crate) fn normalize(list: &str) -> String {
    let mut seen = BTreeSet::new();
    items(list).filter(|item| seen.insert(*item)).collect::<Vec<_>>().join(",")
}

/// The tags that any of these lists has, as one list.
pub(crate) fn union<T: Borrow<str> + PartialEq>(lists: impl IntoIterator<Item = T>) -> String {
    let mut lists = Vec::from_iter(lists);
    lists.dedup();
    normalize(&lists.join(","))
}
