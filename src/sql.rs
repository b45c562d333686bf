//! Values and names as SQL text. Every statement that the proxy writes takes its values from here.

use std::fmt::{Display, Write};

/// The numbers of the errors with which a server says that an object is missing, or denied.
pub(crate) mod code {
    pub const UNKNOWN_DATABASE: u16 = 1049;
    pub const UNKNOWN_COLUMN: u16 = 1054;
    pub const TABLE_DENIED: u16 = 1142;
    pub const COLUMN_DENIED: u16 = 1143;
    pub const UNKNOWN_TABLE: u16 = 1146;
}

/// The kind of server that a statement is written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Mysql,
    Mariadb,
}

/// An identifier in backticks.
pub(crate) fn name(name: &str) -> String {
    ["`", &name.replace('`', "``"), "`"].concat()
}

/// Stored bytes as a literal that means the same in every `sql_mode` and character set: quoted if
/// they are plain, else in hex.
pub(crate) fn bytes(value: &[u8]) -> String {
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.,:/ ".contains(byte);
    match str::from_utf8(value) {
        Ok(text) if value.iter().all(plain) => ["'", text, "'"].concat(),
        _ => hex(value),
    }
}

/// The same, or NULL.
pub(crate) fn nullable(value: Option<&[u8]>) -> String {
    value.map_or("null".into(), bytes)
}

/// Bytes as a hexadecimal literal.
pub(crate) fn hex(value: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    let mut literal = String::with_capacity(2 * value.len() + 3);
    literal.push_str("x'");
    literal.extend(value.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
    literal + "'"
}

/// Text as a string literal, for a connection in utf8mb4 that has backslash escapes.
pub(crate) fn text(value: &str) -> String {
    format!("'{}'", value.replace('\\', r"\\").replace('\'', "''").replace('\0', r"\0"))
}

/// Items with commas between them.
pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut list = String::new();
    for item in items {
        if !list.is_empty() {
            list.push_str(", ");
        }
        let _ = write!(list, "{item}");
    }
    list
}
