//! What a statement answers with, in terms that both the wire protocol and the library can present.

use std::borrow::Cow;

pub(crate) use mysql_async::Value;
pub(crate) use mysql_async::consts::{ColumnFlags, ColumnType};

use super::{ColumnDef, Grid, TableDef, Type};

/// The id of the `binary` collation, which numbers, times and byte strings carry.
pub(crate) const BINARY: u16 = 63;
/// The id of `utf8mb4_0900_ai_ci`, MySQL's default for a connection.
pub(crate) const UTF8MB4: u16 = 255;

/// The answer to one statement.
#[derive(Clone, Debug)]
pub(crate) enum Reply {
    Rows(Rows),
    Done(Done),
}

/// A result set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rows {
    pub fields: Vec<Field>,
    /// Typed as in the binary protocol. Decimals, JSON and text are bytes.
    pub rows: Grid,
}

impl Rows {
    /// The most columns that a result may have, as in MySQL.
    pub const MOST_FIELDS: usize = 4096;

    /// The memory that it takes.
    pub fn footprint(&self) -> usize {
        let names = self.fields.iter().map(|field| field.name.len() + field.table.len());
        self.rows.footprint() + size_of_val(&*self.fields) + names.sum::<usize>()
    }
}

/// The answer to a statement that has no result set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Done {
    pub rows_affected: u64,
    /// The line that the CLI prints below `Query OK`.
    pub info: String,
}

/// A name in a [`Field`]. Most are the catalog's own, and are not copied.
type Name = Cow<'static, [u8]>;

/// A column of a result set, as the protocol describes it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub schema: Name,
    pub table: Name,
    pub original_table: Name,
    pub name: Name,
    pub original_name: Name,
    pub collation: u16,
    pub length: u32,
    pub ty: ColumnType,
    pub flags: ColumnFlags,
    pub decimals: u8,
}

impl Field {
    /// A column of a table, or of a listing, under its own name.
    pub fn of_column(column: &ColumnDef, table: Option<&TableDef>) -> Self {
        use ColumnFlags as Flags;
        use ColumnType::*;
        let (ty, length, mut flags) = match column.ty {
            Type::Bool => (MYSQL_TYPE_TINY, 1, Flags::empty()),
            Type::Int => (MYSQL_TYPE_LONG, 11, Flags::empty()),
            Type::BigInt => (MYSQL_TYPE_LONGLONG, 20, Flags::empty()),
            Type::UnsignedBigInt => (MYSQL_TYPE_LONGLONG, 20, Flags::UNSIGNED_FLAG),
            Type::Varchar(chars) | Type::Name(chars) => {
                (MYSQL_TYPE_VAR_STRING, chars * 4, Flags::empty())
            }
            Type::MediumText => (MYSQL_TYPE_BLOB, 0xff_ffff * 4, Flags::BLOB_FLAG),
            Type::LongText => (MYSQL_TYPE_BLOB, u32::MAX, Flags::BLOB_FLAG),
            Type::Json => (MYSQL_TYPE_JSON, u32::MAX, Flags::BLOB_FLAG | Flags::BINARY_FLAG),
            Type::DateTime => (MYSQL_TYPE_DATETIME, 19, Flags::BINARY_FLAG),
        };
        flags.set(Flags::NOT_NULL_FLAG, !column.nullable);
        flags.set(
            Flags::PRI_KEY_FLAG,
            table.is_some_and(|it| it.primary_key.contains(&column.name)),
        );
        let (schema, table) = table.map_or(("", ""), |table| (table.schema, table.name));
        Self {
            schema: schema.as_bytes().into(),
            table: table.as_bytes().into(),
            original_table: table.as_bytes().into(),
            name: column.name.as_bytes().into(),
            original_name: column.name.as_bytes().into(),
            collation: if column.ty.is_text() { UTF8MB4 } else { BINARY },
            length,
            ty,
            flags,
            decimals: 0,
        }
    }

    /// A whole number, a string or NULL that a query selects.
    pub fn of_constant(heading: &str, value: &Value) -> Self {
        let ty = match value {
            Value::Int(_) => Type::BigInt,
            Value::UInt(_) => Type::UnsignedBigInt,
            Value::Bytes(text) => {
                Type::Varchar(String::from_utf8_lossy(text).chars().count() as u32)
            }
            _ => Type::Varchar(0),
        };
        let column = ColumnDef { nullable: *value == Value::NULL, ..ColumnDef::new("", ty) };
        Self::of_column(&column, None).aliased("", heading)
    }

    /// Under the names that a query gives its table and the column.
    pub fn aliased(mut self, table: &str, heading: &str) -> Self {
        for (name, alias) in [(&mut self.table, table), (&mut self.name, heading)] {
            if **name != *alias.as_bytes() {
                *name = Vec::from(alias).into();
            }
        }
        self
    }
}

impl Rows {
    /// A result that the proxy makes itself.
    pub fn new(columns: &[ColumnDef], rows: Vec<Vec<Value>>) -> Self {
        let fields = columns.iter().map(|column| Field::of_column(column, None)).collect();
        Self { fields, rows: rows.into_iter().collect() }
    }
}

/// A row of `SHOW WARNINGS`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Warning {
    pub level: Level,
    pub code: u16,
    pub message: String,
}

/// How serious a [`Warning`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Note,
    Warning,
    Error,
}

impl Warning {
    /// A warning of the proxy's own, under MySQL's number for a user-defined one.
    pub fn new(message: impl Into<String>) -> Self {
        Self { level: Level::Warning, code: 1642, message: message.into() }
    }
}

/// A value bound to a `?` of a prepared statement.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Parameter {
    Null,
    Int(i64),
    UInt(u64),
    Double(f64),
    /// The text that the client sent, not yet checked to be a number.
    Decimal(Vec<u8>),
    /// Text in the connection's character set.
    Text(Vec<u8>),
    /// A value sent as one of the BLOB types.
    Binary(Vec<u8>),
    /// `YYYY-MM-DD`.
    Date(String),
    /// `YYYY-MM-DD hh:mm:ss.ffffff`.
    DateTime(String),
    /// `[-]hh:mm:ss.ffffff`.
    Time(String),
}
