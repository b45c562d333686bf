//! The tables that clients see: their names, columns and types. No rows, and no I/O.

mod charset;
pub(crate) mod information_schema;
pub(crate) mod show;
mod tables;
mod types;

pub(crate) use charset::{Charset, Collation, DEFAULT_COLLATION, TABLE_COLLATION};
pub(crate) use information_schema::Schema;
pub(crate) use show::Listing;
pub(crate) use tables::{OWN, SIDECAR, Table};
pub(crate) use types::{ColumnDef, TableDef, Type};
