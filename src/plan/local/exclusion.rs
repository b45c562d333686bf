//! `(a, b) NOT IN ((1, 2), (3, 4), ...)`, indexed so that a row is not compared with the whole list.

use std::collections::HashMap;

use super::check::comparable;
use crate::row::Row;

/// A value for each of some columns, as [`comparable`] gives them.
pub(super) type Tuple = Vec<Vec<u8>>;

#[derive(Debug)]
pub(crate) struct Exclusion {
    pub(super) columns: Vec<usize>,
    /// Sorted, without repeats.
    pub(super) tuples: Vec<Tuple>,
    /// For each of the columns: which of the tuples have each value.
    by_value: Vec<HashMap<Vec<u8>, Vec<usize>>>,
}

impl Exclusion {
    pub(super) fn new(columns: Vec<usize>, mut tuples: Vec<Tuple>) -> Self {
        tuples.sort_unstable();
        tuples.dedup();
        let mut by_value = vec![HashMap::<_, Vec<_>>::new(); columns.len()];
        for (at, tuple) in tuples.iter().enumerate() {
            for (index, value) in by_value.iter_mut().zip(tuple) {
                index.entry(value.clone()).or_default().push(at);
            }
        }
        Self { columns, tuples, by_value }
    }

    /// Whether a row differs from every tuple. A NULL differs from nothing, as in SQL.
    pub(super) fn admits(&self, row: Row) -> bool {
        let values: Vec<_> = self.columns.iter().map(|&at| comparable(row.get(at))).collect();
        let known = || values.iter().flatten().map(|value| &**value);
        if values.iter().all(Option::is_some) {
            return self
                .tuples
                .binary_search_by(|it| it.iter().map(Vec::as_slice).cmp(known()))
                .is_err();
        }
        // Only a tuple that shares the rarest of the row's values can share them all.
        let sharing = values.iter().zip(&self.by_value).filter_map(|(value, index)| {
            Some(index.get(value.as_deref()?).map_or(&[][..], Vec::as_slice))
        });
        let differs = |&at: &usize| {
            let mut pairs = values.iter().zip(&self.tuples[at]);
            pairs.any(|(value, listed)| value.as_deref().is_some_and(|value| value != listed))
        };
        sharing.min_by_key(|tuples| tuples.len()).is_some_and(|tuples| tuples.iter().all(differs))
    }
}
