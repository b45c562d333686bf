//! Sets of names or ids in which `None` stands for all there are.

use std::collections::BTreeSet;

/// The intersection.
pub(crate) fn both<T: Ord>(a: Option<BTreeSet<T>>, b: Option<BTreeSet<T>>) -> Option<BTreeSet<T>> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.into_iter().filter(|item| b.contains(item)).collect()),
        (a, b) => a.or(b),
    }
}

/// The union.
pub(crate) fn either<T: Ord>(
    a: Option<BTreeSet<T>>,
    b: Option<BTreeSet<T>>,
) -> Option<BTreeSet<T>> {
    let mut all = a?;
    all.extend(b?);
    Some(all)
}
