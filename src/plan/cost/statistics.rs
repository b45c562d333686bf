//! What the gathered rows are like: how many, how long their values, and how often a key repeats.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::size::{Size, ValueKind};
use crate::row::{Cell, ColumnDef, Grid, Type};

/// The most sets of key columns that are counted in one table. Any further one is taken to have
/// the same value in all rows for a join, and a different one in each for a GROUP BY.
const MOST_KEYS: usize = 16;

/// Some of a table's columns, as a bit for each.
pub(super) type ColumnSet = u64;

/// The statistics of one source.
pub(super) struct Statistics<'a> {
    pub columns: &'a [ColumnDef],
    pub sizes: Vec<Size>,
    rows: &'a Grid,
    keys: RefCell<HashMap<ColumnSet, Frequency>>,
}

#[derive(Clone, Copy)]
pub(super) struct Frequency {
    /// The number of different values.
    pub distinct: f64,
    /// The number of rows that have the most common one.
    pub highest: f64,
}

impl<'a> Statistics<'a> {
    pub fn of(columns: &'a [ColumnDef], rows: &'a Grid) -> Self {
        let mut sizes: Vec<_> = columns.iter().map(|column| empty_column(column.ty)).collect();
        for row in rows.rows() {
            for (size, cell) in sizes.iter_mut().zip(row.cells()) {
                let bytes = json_bytes(cell) as f64;
                size.longest = size.longest.max(bytes);
                size.mean += bytes / rows.len() as f64;
                size.magnitude = size.magnitude.max(match cell {
                    Cell::Null => 0.0,
                    Cell::Int(number) => number.unsigned_abs() as f64,
                    Cell::UInt(number) => number as f64,
                    _ => f64::INFINITY,
                });
            }
        }
        Self { columns, sizes, rows, keys: RefCell::default() }
    }

    pub fn rows(&self) -> f64 {
        self.rows.len() as f64
    }

    /// The length of the rows as JSON, at most.
    pub fn json_bytes(&self) -> f64 {
        self.rows() * (2.0 + self.sizes.iter().map(|size| size.mean + 1.0).sum::<f64>()) + 3.0
    }

    pub fn frequency(&self, key: ColumnSet) -> Frequency {
        let mut keys = self.keys.borrow_mut();
        if keys.len() == MOST_KEYS && !keys.contains_key(&key) {
            let rows = self.rows().max(1.0);
            return Frequency { distinct: rows, highest: rows };
        }
        *keys.entry(key).or_insert_with(|| self.count(key))
    }

    fn count(&self, key: ColumnSet) -> Frequency {
        let columns: Vec<_> = (0..self.columns.len()).filter(|at| key & bit(*at) != 0).collect();
        let hash = |row: crate::row::Row| {
            let mut hasher = DefaultHasher::new();
            for &at in &columns {
                match (row.get(at), self.columns[at].ty) {
                    (Cell::Bytes(name), Type::Name(_)) => {
                        name.to_ascii_lowercase().hash(&mut hasher)
                    }
                    (Cell::Bytes(text), _) => text.hash(&mut hasher),
                    (Cell::Int(number), _) => number.hash(&mut hasher),
                    (Cell::UInt(number), _) => number.hash(&mut hasher),
                    (Cell::Date(y, m, d, h, min, s, _), _) => {
                        (y, m, d, h, min, s).hash(&mut hasher)
                    }
                    _ => hasher.write_u8(0),
                }
            }
            hasher.finish()
        };
        let mut hashes: Vec<_> = self.rows.rows().map(hash).collect();
        hashes.sort_unstable();
        let runs = hashes.chunk_by(|a, b| a == b).map(<[u64]>::len);
        Frequency {
            distinct: runs.clone().count().max(1) as f64,
            highest: runs.max().unwrap_or(1) as f64,
        }
    }
}

/// The set of one column. It is empty for a column that a set has no room for.
pub(super) fn bit(column: usize) -> ColumnSet {
    u32::try_from(column).ok().and_then(|at| ColumnSet::checked_shl(1, at)).unwrap_or(0)
}

fn empty_column(ty: Type) -> Size {
    let (kind, slot) = match ty {
        Type::Varchar(characters) | Type::Name(characters) => (ValueKind::Stored, 4 * characters),
        Type::MediumText | Type::LongText => (ValueKind::Stored, 16),
        // MySQL prints a document with more spaces than it may have come with.
        Type::Json => (ValueKind::Text, 16),
        _ => (ValueKind::Scalar, 8),
    };
    Size { longest: 0.0, mean: 0.0, magnitude: 0.0, slot: slot.into(), kind }
}

/// The length of a value as JSON in ASCII, at most. That is no less than its length in MySQL.
fn json_bytes(cell: Cell) -> usize {
    let digits = |number: u64| 2 + number.checked_ilog10().unwrap_or(0) as usize;
    match cell {
        Cell::Int(number) => digits(number.unsigned_abs()),
        Cell::UInt(number) => digits(number),
        Cell::Bytes(text) => {
            let beyond_ascii = if str::from_utf8(text).is_ok() { 3 } else { 6 };
            let escaped = |byte: &u8| match byte {
                b'"' | b'\\' => 2,
                ..b' ' => 6,
                0x80.. => beyond_ascii,
                _ => 1,
            };
            2 + text.iter().map(escaped).sum::<usize>()
        }
        Cell::Date(..) => r#""2026-01-01 00:00:00""#.len(),
        _ => "null".len(),
    }
}
