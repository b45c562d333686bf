//! Values, rows and their types, and what a statement answers with. Nothing here does I/O.

mod charset;
mod grid;
mod reply;
pub(crate) mod text;
mod types;

pub(crate) use charset::{Charset, Collation, DEFAULT_COLLATION, TABLE_COLLATION};
pub(crate) use grid::{Cell, Datum, Grid, Output, Row};
pub(crate) use reply::{
    BINARY, ColumnFlags, ColumnType, Done, Field, Level, Parameter, Reply, Rows, UTF8MB4, Value,
    Warning,
};
pub(crate) use types::{ColumnDef, TableDef, Type};
