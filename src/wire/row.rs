//! Rows in the text and binary protocols. The crate's own encoders panic on zero dates and refuse
//! negative times, and it forgets the empty frame after a row that fills its last one.

use bytes::BufMut;

use super::codec::Put;
use super::packets::NULL;
use crate::error::{Kind, Result, bail};
use crate::row::text::{self, parse};
use crate::row::{Cell, ColumnFlags, ColumnType, Field, Row};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Text,
    Binary,
}

/// The bits of a binary row before those that mark its NULLs: a zero byte, and two more.
const NULLS_FROM: usize = 10;

/// Makes `packet` that of a row.
pub(super) fn encode(
    packet: &mut Vec<u8>,
    row: Row,
    fields: &[Field],
    protocol: Protocol,
) -> Result<()> {
    let cells = row.cells();
    if cells.len() != fields.len() {
        bail!(Internal, "A row has {} values for {} columns.", cells.len(), fields.len());
    }
    packet.clear();
    if protocol == Protocol::Binary {
        packet.resize((NULLS_FROM + fields.len()).div_ceil(8), 0);
    }
    for (bit, (value, field)) in (NULLS_FROM..).zip(cells.zip(fields)) {
        match (protocol, value) {
            (Protocol::Text, _) => put_text(packet, value, field),
            (Protocol::Binary, Cell::Null) => packet[bit / 8] |= 1 << (bit % 8),
            (Protocol::Binary, _) => put_binary(packet, value, field).ok_or_else(|| {
                let name = String::from_utf8_lossy(&field.name);
                Kind::Internal.error(format!("A value of '{name}' is no {:?}.", field.ty))
            })?,
        }
    }
    Ok(())
}

fn put_text(out: &mut Vec<u8>, value: Cell, field: &Field) {
    match value {
        Cell::Bytes(bytes) => out.put_string(bytes),
        Cell::Int(number) if !field.flags.contains(ColumnFlags::ZEROFILL_FLAG) => {
            out.put_string(itoa::Buffer::new().format(number).as_bytes());
        }
        _ => match text::print(value, field) {
            Some(text) => out.put_string(&text),
            None => out.put_u8(NULL),
        },
    }
}

/// The field's type decides the layout, since that is what the client goes by.
fn put_binary(out: &mut Vec<u8>, value: Cell, field: &Field) -> Option<()> {
    use ColumnType::*;
    match field.ty {
        MYSQL_TYPE_TINY => out.put_uint_le(integer(value)?, 1),
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => out.put_uint_le(integer(value)?, 2),
        MYSQL_TYPE_LONG | MYSQL_TYPE_INT24 => out.put_uint_le(integer(value)?, 4),
        MYSQL_TYPE_LONGLONG => out.put_uint_le(integer(value)?, 8),
        MYSQL_TYPE_FLOAT => out.put_f32_le(real(value)? as f32),
        MYSQL_TYPE_DOUBLE => out.put_f64_le(real(value)?),
        MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            let Cell::Date(year, month, day, hour, minute, second, micros) = value else {
                return None;
            };
            let clock = [month, day, hour, minute, second];
            let fields = [&year.to_le_bytes()[..], &clock, &micros.to_le_bytes()].concat();
            put_shortest(out, &fields, &[0, 4, 7]);
        }
        MYSQL_TYPE_TIME => {
            let Cell::Time(negative, days, hours, minute, second, micros) = value else {
                return None;
            };
            let (days, clock) = (days.to_le_bytes(), [hours, minute, second]);
            let fields = [&[negative.into()][..], &days, &clock, &micros.to_le_bytes()].concat();
            put_shortest(out, &fields, &[0, 8]);
        }
        _ => put_text(out, value, field),
    }
    Some(())
}

/// Leaves out trailing zeros, down to one of the lengths that the protocol allows.
fn put_shortest(out: &mut Vec<u8>, fields: &[u8], lengths: &[usize]) {
    let enough = lengths.iter().find(|&&length| fields[length..].iter().all(|&byte| byte == 0));
    out.put_string(&fields[..enough.copied().unwrap_or(fields.len())]);
}

/// The bits of an integer, in two's complement.
fn integer(value: Cell) -> Option<u64> {
    match value {
        Cell::Int(number) => Some(number.cast_unsigned()),
        Cell::UInt(number) => Some(number),
        Cell::Bytes(text) => parse(text).or_else(|| parse(text).map(i64::cast_unsigned)),
        _ => None,
    }
}

fn real(value: Cell) -> Option<f64> {
    match value {
        Cell::Float(number) => Some(number.into()),
        Cell::Double(number) => Some(number),
        Cell::Bytes(text) => parse(text),
        _ => None,
    }
}
