//! A row of `information_schema`, from which `SHOW` takes its columns too.

use crate::row::{ColumnDef, Value};

/// A row, by column name. A column that it does not name is NULL.
pub(super) struct Record(pub Vec<(&'static str, Value)>);

impl Record {
    /// The value for a column. A character that its character set lacks becomes `?`.
    pub fn get(&self, column: &ColumnDef) -> Value {
        match self.0.iter().find(|(name, _)| *name == column.name) {
            Some((_, Value::Bytes(text))) => {
                column.charset.encode(&String::from_utf8_lossy(text)).into_owned().into()
            }
            found => found.map_or(Value::NULL, |(_, value)| value.clone()),
        }
    }
}

macro_rules! record {
    ($($column:ident: $value:expr),+ $(,)?) => {
        Record(vec![$((stringify!($column), Value::from($value))),+])
    };
}
pub(super) use record;
