//! How a table and its columns are described.

use super::{Charset, DEFAULT_COLLATION, TABLE_COLLATION};

/// A table.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct TableDef {
    pub schema: &'static str,
    pub name: &'static str,
    pub columns: &'static [ColumnDef],
    /// The columns of the primary key that reflection reports.
    pub primary_key: &'static [&'static str],
}

/// A column of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ColumnDef {
    pub name: &'static str,
    pub ty: Type,
    pub nullable: bool,
    /// Of its text: `utf8mb4`, or `utf8mb3` where MySQL's catalogue has that. Under `utf8mb3`,
    /// trailing spaces do not count.
    pub charset: Charset,
}

/// A column's SQL type. Text compares as its bytes do, except in a [`Type::Name`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// `tinyint(1)`.
    Bool,
    Int,
    BigInt,
    UnsignedBigInt,
    Varchar(u32),
    /// A `varchar` that ignores letter case, as the names in `information_schema` do.
    Name(u32),
    MediumText,
    LongText,
    Json,
    /// An instant, to the second. It is gathered in UTC, and a query sees it in its session's zone.
    DateTime,
}

impl ColumnDef {
    /// A column that is never NULL.
    pub const fn new(name: &'static str, ty: Type) -> Self {
        Self { name, ty, nullable: false, charset: Charset::Utf8mb4 }
    }

    /// A column that may be NULL.
    pub const fn nullable(name: &'static str, ty: Type) -> Self {
        Self { nullable: true, ..Self::new(name, ty) }
    }

    /// A column of MySQL's catalogue, which may be NULL.
    pub const fn of_catalog(name: &'static str, ty: Type) -> Self {
        Self { charset: Charset::Utf8mb3, ..Self::nullable(name, ty) }
    }

    /// The collation of a column of text.
    pub fn collation(&self) -> Option<&'static str> {
        self.ty.is_text().then_some(match (self.charset, self.ty) {
            (Charset::Utf8mb3, Type::Name(_)) => "utf8mb3_general_ci",
            (Charset::Utf8mb3, _) => "utf8mb3_bin",
            (_, Type::Name(_)) => DEFAULT_COLLATION,
            _ => TABLE_COLLATION,
        })
    }
}

impl TableDef {
    /// The position of a column. Column names ignore letter case, as in MySQL.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
    }
}

impl std::fmt::Display for TableDef {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

impl Type {
    /// Whether the values are strings.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Varchar(_) | Self::Name(_) | Self::MediumText | Self::LongText)
    }
}

/// The type as `SHOW COLUMNS` prints it.
impl std::fmt::Display for Type {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Bool => f.write_str("tinyint(1)"),
            Self::Int => f.write_str("int"),
            Self::BigInt => f.write_str("bigint"),
            Self::UnsignedBigInt => f.write_str("bigint unsigned"),
            Self::Varchar(length) | Self::Name(length) => write!(f, "varchar({length})"),
            Self::MediumText => f.write_str("mediumtext"),
            Self::LongText => f.write_str("longtext"),
            Self::Json => f.write_str("json"),
            Self::DateTime => f.write_str("datetime"),
        }
    }
}
