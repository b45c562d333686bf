//! Adds up what a query holds, and remembers what holds the most.
//!
//! The constants are measured on MySQL 8.4, as memory and temporary files together.

use super::Culprit;
use super::relation::{Product, Relation};
use super::size::Size;

/// A temporary table beside its rows' bytes: 530 bytes a row for two tables with rows of 114.
const TABLE_ROW: f64 = 32.0;
/// InnoDB's pages may be half empty, and a sort's merge passes keep two files.
const SLACK: f64 = 2.0;

/// Bytes, by what decides whether they are held. Nothing is taken to be freed before the end.
#[derive(Clone, Copy)]
pub(super) struct HeldBytes {
    pub bytes: f64,
    /// The trees of `COUNT(DISTINCT)` and its kin, whose keys have their declared width.
    pub distinct_trees: f64,
    /// The partial joins that hash joins write to files, where each FROM is joined in any order.
    pub spill_in_any_order: f64,
    /// The same in the written order.
    pub spill_in_written_order: f64,
    /// All tables of the query and its subqueries.
    pub product: Product,
}

impl HeldBytes {
    pub const EMPTY: Self = Self {
        bytes: 0.0,
        distinct_trees: 0.0,
        spill_in_any_order: 0.0,
        spill_in_written_order: 0.0,
        product: Product::EMPTY,
    };

    pub fn plus(self, other: Self) -> Self {
        Self { product: self.product.times(other.product), ..self.combine(other, |a, b| a + b) }
    }

    /// For work that is done after other work has been freed.
    pub fn max(self, other: Self) -> Self {
        let larger = self.product.partial_joins() > other.product.partial_joins();
        let product = if larger { self.product } else { other.product };
        Self { product, ..self.combine(other, f64::max) }
    }

    fn combine(self, other: Self, both: fn(f64, f64) -> f64) -> Self {
        Self {
            bytes: both(self.bytes, other.bytes),
            distinct_trees: both(self.distinct_trees, other.distinct_trees),
            spill_in_any_order: both(self.spill_in_any_order, other.spill_in_any_order),
            spill_in_written_order: both(self.spill_in_written_order, other.spill_in_written_order),
            product: self.product,
        }
    }
}

/// The cause of the largest part of a [`HeldBytes`].
pub(super) struct Blame {
    pub cause: Culprit,
    bytes: f64,
}

impl Blame {
    pub fn new() -> Self {
        Self { cause: Culprit::Gathered, bytes: 0.0 }
    }

    /// What only passes on a large value holds about as much as what made it, and comes later. So
    /// a new cause has to be clearly larger.
    pub fn note(&mut self, bytes: f64, cause: impl FnOnce() -> Culprit) {
        if bytes > 2.0 * self.bytes {
            *self = Self { cause: cause(), bytes };
        }
    }
}

/// The bytes of a temporary table.
pub(super) fn table_bytes(rows: f64, width: f64) -> f64 {
    SLACK * rows * (TABLE_ROW + width)
}

/// The bytes of a sort: a table of its input, and files of the rows with their keys. Sorting rows
/// of 110 bytes by all of them took 550 bytes a row, and by a padded key 2,120.
pub(super) fn sort_bytes(relation: &Relation, keys: &[Size]) -> f64 {
    let key_bytes: f64 = keys.iter().map(|key| key.sort_key()).sum();
    table_bytes(relation.rows, relation.width())
        + SLACK * relation.rows * (relation.width() + key_bytes)
}
