//! The tables that clients see: their names, columns and types. No rows, and no I/O.

mod types;

pub(crate) use types::{ColumnDef, TableDef, Type};
