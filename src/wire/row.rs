//! Rows in the text and binary protocols. The crate's own encoders panic on zero dates and refuse
//! negative times, so it gets cells that are encoded already.

use std::io::{self, Write};
use std::ops::Range;
use std::str::FromStr;

use bytes::BufMut;
use opensrv_mysql::{Column, ToMysqlValue};

use super::codec::Put;
use super::packets::NULL;
use crate::error::{Kind, Result, bail};
use crate::reply::{ColumnType, Field, Value};
use crate::value;

#[derive(Clone, Copy)]
pub(super) enum Protocol {
    Text,
    Binary,
}

/// Encodes one row at a time, whole, so that an error never leaves half a row on the wire.
#[derive(Default)]
pub(super) struct Encoder {
    bytes: Vec<u8>,
    cells: Vec<Range<usize>>,
}

/// An encoded value. NULL is empty.
pub(super) struct Cell<'a>(&'a [u8]);

impl Encoder {
    pub fn encode(
        &mut self,
        row: &[Value],
        fields: &[Field],
        protocol: Protocol,
    ) -> Result<impl Iterator<Item = Cell<'_>>> {
        if row.len() != fields.len() {
            bail!(Internal, "A row has {} values for {} columns.", row.len(), fields.len());
        }
        self.bytes.clear();
        self.cells.clear();
        for (value, field) in row.iter().zip(fields) {
            let start = self.bytes.len();
            match protocol {
                _ if *value == Value::NULL => Some(()),
                Protocol::Text => put_text(&mut self.bytes, value, field),
                Protocol::Binary => put_binary(&mut self.bytes, value, field),
            }
            .ok_or_else(|| {
                let name = String::from_utf8_lossy(&field.name);
                Kind::Internal.error(format!("A value of '{name}' is no {:?}.", field.ty))
            })?;
            self.cells.push(start..self.bytes.len());
        }
        Ok(self.cells.iter().map(|cell| Cell(&self.bytes[cell.clone()])))
    }
}

fn put_text(out: &mut Vec<u8>, value: &Value, field: &Field) -> Option<()> {
    value::text(value, field).map(|text| out.put_string(&text))
}

/// The field's type decides the layout, since that is what the client goes by.
fn put_binary(out: &mut Vec<u8>, value: &Value, field: &Field) -> Option<()> {
    use ColumnType::*;
    match field.ty {
        MYSQL_TYPE_TINY => out.put_uint_le(integer(value)?, 1),
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => out.put_uint_le(integer(value)?, 2),
        MYSQL_TYPE_LONG | MYSQL_TYPE_INT24 => out.put_uint_le(integer(value)?, 4),
        MYSQL_TYPE_LONGLONG => out.put_uint_le(integer(value)?, 8),
        MYSQL_TYPE_FLOAT => out.put_f32_le(real(value)? as f32),
        MYSQL_TYPE_DOUBLE => out.put_f64_le(real(value)?),
        MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            let &Value::Date(year, month, day, hour, minute, second, micros) = value else {
                return None;
            };
            let clock = [month, day, hour, minute, second];
            let fields = [&year.to_le_bytes()[..], &clock, &micros.to_le_bytes()].concat();
            put_shortest(out, &fields, &[0, 4, 7]);
        }
        MYSQL_TYPE_TIME => {
            let &Value::Time(negative, days, hours, minute, second, micros) = value else {
                return None;
            };
            let (days, clock) = (days.to_le_bytes(), [hours, minute, second]);
            let fields = [&[negative.into()][..], &days, &clock, &micros.to_le_bytes()].concat();
            put_shortest(out, &fields, &[0, 8]);
        }
        _ => put_text(out, value, field)?,
    }
    Some(())
}

/// Leaves out trailing zeros, down to one of the lengths that the protocol allows.
fn put_shortest(out: &mut Vec<u8>, fields: &[u8], lengths: &[usize]) {
    let enough = lengths.iter().find(|&&length| fields[length..].iter().all(|&byte| byte == 0));
    out.put_string(&fields[..enough.copied().unwrap_or(fields.len())]);
}

/// The bits of an integer, in two's complement.
fn integer(value: &Value) -> Option<u64> {
    match value {
        Value::Int(number) => Some(number.cast_unsigned()),
        Value::UInt(number) => Some(*number),
        Value::Bytes(text) => parse(text).or_else(|| parse(text).map(i64::cast_unsigned)),
        _ => None,
    }
}

fn real(value: &Value) -> Option<f64> {
    match value {
        Value::Float(number) => Some((*number).into()),
        Value::Double(number) => Some(*number),
        Value::Bytes(text) => parse(text),
        _ => None,
    }
}

fn parse<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

impl ToMysqlValue for Cell<'_> {
    fn to_mysql_text<W: Write>(&self, out: &mut W) -> io::Result<()> {
        out.write_all(if self.is_null() { &[NULL] } else { self.0 })
    }

    fn to_mysql_bin<W: Write>(&self, out: &mut W, _: &Column) -> io::Result<()> {
        out.write_all(self.0)
    }

    fn is_null(&self) -> bool {
        self.0.is_empty()
    }
}
