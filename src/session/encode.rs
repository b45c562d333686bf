//! Puts a result's text into the client's character set.

use std::borrow::Cow;

use crate::budget::Reservation;
use crate::error::Result;
use crate::row::{BINARY, Charset, Field, Grid, Reply};

/// Leaves `memory` at what the reply holds until it has been sent.
pub(super) fn reply(mut reply: Reply, charset: Charset, memory: &Reservation) -> Result<Reply> {
    let Reply::Rows(result) = &mut reply else {
        memory.shrink_to(0);
        return Ok(reply);
    };
    if charset != Charset::Utf8mb4 {
        memory.resize(result.footprint())?;
        let mut encoded = Grid::default();
        for row in result.rows.rows() {
            // Many rows may share the bytes of one constant, which each gets a copy of here.
            memory.grow(row.footprint())?;
            encoded.push(row.cells().zip(&result.fields).map(|(value, field)| {
                let binary = field.collation == BINARY;
                value.map(|bytes| if binary { bytes.into() } else { text(bytes, charset) })
            }));
        }
        result.rows = encoded;
        fields(&mut result.fields, charset);
    }
    memory.resize(result.footprint())?;
    Ok(reply)
}

pub(super) fn fields(fields: &mut [Field], charset: Charset) {
    for field in fields.iter_mut().filter(|_| charset != Charset::Utf8mb4) {
        field.name = text(&field.name, charset).into_owned().into();
        field.table = text(&field.table, charset).into_owned().into();
        if field.collation != BINARY {
            field.collation = charset.collation_id();
            field.length = field.length / Charset::Utf8mb4.max_len() * charset.max_len();
        }
    }
}

fn text(bytes: &[u8], charset: Charset) -> Cow<'_, [u8]> {
    match bytes.is_ascii() {
        true => bytes.into(),
        false => charset.encode(&String::from_utf8_lossy(bytes)).into_owned().into(),
    }
}
