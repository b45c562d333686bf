//! What a statement answers with, in terms that both the wire protocol and the library can present.

pub(crate) use mysql_async::Value;
pub(crate) use mysql_async::consts::{ColumnFlags, ColumnType};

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
    /// Typed as in the binary protocol. Decimals, JSON and text are [`Value::Bytes`].
    pub rows: Vec<Vec<Value>>,
}

/// The answer to a statement that has no result set.
#[derive(Clone, Debug, Default)]
pub(crate) struct Done {
    pub rows_affected: u64,
    /// The line that the CLI prints below `Query OK`.
    pub info: String,
}

/// A column of a result set, as the protocol describes it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    pub schema: Vec<u8>,
    pub table: Vec<u8>,
    pub original_table: Vec<u8>,
    pub name: Vec<u8>,
    pub original_name: Vec<u8>,
    pub collation: u16,
    pub length: u32,
    pub ty: ColumnType,
    pub flags: ColumnFlags,
    pub decimals: u8,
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
    /// `YYYY-MM-DD hh:mm:ss[.ffffff]`.
    DateTime(String),
    /// `[-]hh:mm:ss[.ffffff]`.
    Time(String),
}
