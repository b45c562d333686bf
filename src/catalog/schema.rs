//! A database and its tables.

use crate::row::{Charset, TableDef};

pub(crate) const INFORMATION_SCHEMA: &str = "information_schema";

/// A database, as a client sees it.
#[derive(Clone, Debug)]
pub(crate) struct Schema {
    pub name: String,
    pub tables: Vec<&'static TableDef>,
}

impl Schema {
    /// Its default. Connector/J reads the catalogue's, and puts that collation into its queries.
    pub fn charset(&self) -> Charset {
        if self.name == INFORMATION_SCHEMA { Charset::Utf8mb3 } else { Charset::Utf8mb4 }
    }
}
