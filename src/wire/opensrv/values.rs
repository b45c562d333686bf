//! A row's values, in the form that the crate's row writer takes.

use std::io::{self, Write};

use mysql_common::Value;
use opensrv_mysql::{Column, ToMysqlValue};

use crate::row::text::{self, parse};
use crate::row::{Cell, ColumnType, Field};
use crate::wire::codec::serialize;

/// How rows are encoded: as text for a query, and in binary for a prepared statement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::wire) enum Protocol {
    Text,
    Binary,
}

/// A value, and the column that it is sent in.
#[derive(Clone, Copy)]
pub(super) struct ColumnValue<'a> {
    pub cell: Cell<'a>,
    pub field: &'a Field,
}

/// How a value is laid out in a binary row.
enum Layout {
    Integer { bits: u64, width: usize },
    Float(f32),
    Double(f64),
    Temporal,
    String,
}

impl ColumnValue<'_> {
    /// Whether the value can be written in a binary row.
    pub fn fits_column(self) -> bool {
        self.is_null() || self.layout().is_some()
    }

    /// The column's type decides, since that is what the client goes by.
    fn layout(self) -> Option<Layout> {
        use ColumnType::*;
        let integer = |width| Some(Layout::Integer { bits: integer_bits(self.cell)?, width });
        match self.field.ty {
            MYSQL_TYPE_TINY => integer(1),
            MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => integer(2),
            MYSQL_TYPE_LONG | MYSQL_TYPE_INT24 => integer(4),
            MYSQL_TYPE_LONGLONG => integer(8),
            MYSQL_TYPE_FLOAT => real(self.cell).map(|number| Layout::Float(number as f32)),
            MYSQL_TYPE_DOUBLE => real(self.cell).map(Layout::Double),
            MYSQL_TYPE_DATE | MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
                matches!(self.cell, Cell::Date(..)).then_some(Layout::Temporal)
            }
            MYSQL_TYPE_TIME => matches!(self.cell, Cell::Time(..)).then_some(Layout::Temporal),
            _ => Some(Layout::String),
        }
    }
}

impl ToMysqlValue for ColumnValue<'_> {
    fn is_null(&self) -> bool {
        matches!(self.cell, Cell::Null)
    }

    #[inline]
    fn to_mysql_text<W: Write>(&self, out: &mut W) -> io::Result<()> {
        text::print(self.cell, self.field).as_deref().to_mysql_text(out)
    }

    fn to_mysql_bin<W: Write>(&self, out: &mut W, _: &Column) -> io::Result<()> {
        match self.layout().ok_or(io::ErrorKind::InvalidData)? {
            Layout::Integer { bits, width } => out.write_all(&bits.to_le_bytes()[..width]),
            Layout::Float(number) => out.write_all(&number.to_le_bytes()),
            Layout::Double(number) => out.write_all(&number.to_le_bytes()),
            Layout::Temporal => out.write_all(&serialize(&Value::from(self.cell))),
            Layout::String => self.to_mysql_text(out),
        }
    }
}

/// In two's complement.
fn integer_bits(cell: Cell) -> Option<u64> {
    match cell {
        Cell::Int(number) => Some(number.cast_unsigned()),
        Cell::UInt(number) => Some(number),
        Cell::Bytes(text) => parse(text).or_else(|| parse(text).map(i64::cast_unsigned)),
        _ => None,
    }
}

fn real(cell: Cell) -> Option<f64> {
    match cell {
        Cell::Float(number) => Some(number.into()),
        Cell::Double(number) => Some(number),
        Cell::Bytes(text) => parse(text),
        _ => None,
    }
}
