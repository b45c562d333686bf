//! A relation as the JSON array of arrays that the evaluator's `JSON_TABLE` reads.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use crate::budget::Deadline;
use crate::error::{Kind, Result};
use crate::row::{Cell, Grid, Row};

/// Reading the clock for every row would cost as much as encoding it.
const ROWS_BETWEEN_CHECKS: usize = 256;

/// Encodes into a buffer of `capacity` bytes. The text is all ASCII, so that no character set of
/// the client's can alter it on the way.
pub(super) fn encode(relation: &Grid, capacity: usize, deadline: &Deadline) -> Result<Vec<u8>> {
    let mut json = Vec::with_capacity(capacity);
    json.push(b'[');
    for (at, row) in relation.rows().enumerate() {
        if at > 0 {
            json.push(b',');
        }
        if at.is_multiple_of(ROWS_BETWEEN_CHECKS) {
            deadline.check()?;
        }
        let mut serializer = serde_json::Serializer::with_formatter(&mut json, Ascii);
        Json(row).serialize(&mut serializer).map_err(|it| Kind::Internal.error(it.to_string()))?;
    }
    json.push(b']');
    Ok(json)
}

struct Json<T>(T);

impl Serialize for Json<Row<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.cells().map(Json))
    }
}

impl Serialize for Json<Cell<'_>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        match self.0 {
            Cell::Int(number) => serializer.serialize_i64(number),
            Cell::UInt(number) => serializer.serialize_u64(number),
            Cell::Bytes(text) => serializer.serialize_str(&String::from_utf8_lossy(text)),
            Cell::Date(year, month, day, hour, minute, second, _) => serializer.collect_str(
                &format_args!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"),
            ),
            _ => serializer.serialize_none(),
        }
    }
}

struct Ascii;

impl serde_json::ser::Formatter for Ascii {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.is_ascii() {
            return out.write_all(text.as_bytes());
        }
        text.encode_utf16().try_for_each(|unit| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => out.write_all(&[byte]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}
