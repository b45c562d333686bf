//! From the text that a shard sends to the typed values of a table.

use std::borrow::Cow;
use std::time::SystemTime;

use crate::row::text::parse;
use crate::row::{Datum, Type, Value};
use crate::stream::shown;

/// A value as a shard prints it, as a value of its column's type.
pub(super) fn typed<'a>(bytes: Option<impl Into<Cow<'a, [u8]>>>, ty: Type) -> Datum<Cow<'a, [u8]>> {
    let Some(bytes) = bytes.map(Into::into) else { return Datum::Null };
    let longest = if let Type::Varchar(length) = ty { length as usize } else { usize::MAX };
    match ty {
        Type::Bool | Type::Int | Type::BigInt => parse(&bytes).map_or(Datum::Null, Datum::Int),
        Type::UnsignedBigInt => parse(&bytes).map_or(Datum::Null, Datum::UInt),
        Type::DateTime => {
            let parts = bytes.split(|byte| b"- :".contains(byte)).map_while(parse::<u16>);
            match parts.collect::<Vec<_>>()[..] {
                [year @ 1..=9999, month, day, hour, minute, second] => Datum::Date(
                    year,
                    month as u8,
                    day as u8,
                    hour as u8,
                    minute as u8,
                    second as u8,
                    0,
                ),
                _ => Datum::Null,
            }
        }
        _ if bytes.len() <= longest && bytes.is_ascii() => Datum::Bytes(bytes),
        _ => Datum::Bytes(
            shown(&bytes).chars().take(longest).collect::<String>().into_bytes().into(),
        ),
    }
}

/// A time in UTC, to the second. One before 1970 or after 9999 is NULL.
pub(super) fn datetime(time: SystemTime) -> Value {
    let text = crate::time::rfc3339(time).map(|it| it.trim_end_matches('Z').replace('T', " "));
    typed(text.map(String::into_bytes), Type::DateTime).into()
}
