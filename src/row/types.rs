//! How a table and its columns are described.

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
    /// In UTC, to the second.
    DateTime,
}

impl ColumnDef {
    /// A column that is never NULL.
    pub const fn new(name: &'static str, ty: Type) -> Self {
        Self { name, ty, nullable: false }
    }

    /// A column that may be NULL.
    pub const fn nullable(name: &'static str, ty: Type) -> Self {
        Self { name, ty, nullable: true }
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
