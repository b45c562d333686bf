//! Puts a result's text into the client's character set.

use crate::catalog::Charset;
use crate::reply::{BINARY, Field, Reply, Value};

pub(super) fn reply(mut reply: Reply, charset: Charset) -> Reply {
    if let Reply::Rows(result) = &mut reply
        && charset != Charset::Utf8mb4
    {
        for row in &mut result.rows {
            for (value, field) in row.iter_mut().zip(&result.fields) {
                if let Value::Bytes(bytes) = value
                    && field.collation != BINARY
                {
                    text(bytes, charset);
                }
            }
        }
        fields(&mut result.fields, charset);
    }
    reply
}

pub(super) fn fields(fields: &mut [Field], charset: Charset) {
    for field in fields.iter_mut().filter(|_| charset != Charset::Utf8mb4) {
        text(&mut field.name, charset);
        text(&mut field.table, charset);
        if field.collation != BINARY {
            field.collation = charset.collation_id();
            field.length = field.length / Charset::Utf8mb4.max_len() * charset.max_len();
        }
    }
}

fn text(bytes: &mut Vec<u8>, charset: Charset) {
    if !bytes.is_ascii() {
        *bytes = charset.encode(&String::from_utf8_lossy(bytes)).into_owned();
    }
}
