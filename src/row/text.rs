//! Values as text. Rows are evaluated through a prepared statement, so they arrive typed; a client
//! of the text protocol must get the bytes that MySQL would have printed for them.

use std::borrow::Cow;
use std::str::FromStr;

use super::{Cell, ColumnFlags, ColumnType, Field};

/// From here on, [`Field::decimals`] means that the number of decimals is not fixed.
const NOT_FIXED: u8 = 31;
/// The significant digits that MySQL prints of a `FLOAT`.
const FLOAT_DIGITS: usize = 6;
/// Beyond ten to this power, either way, MySQL prints an exponent.
const PLAIN_EXPONENT: i32 = 15;
/// The widest display width that a `ZEROFILL` column can have.
const WIDEST: u32 = 255;

/// A value as MySQL prints it in the text protocol; `None` is NULL.
pub(crate) fn print<'a>(value: Cell<'a>, field: &Field) -> Option<Cow<'a, [u8]>> {
    let text = match value {
        Cell::Null => return None,
        Cell::Bytes(bytes) => return Some(Cow::Borrowed(bytes)),
        Cell::Int(number) => zero_filled(number.to_string(), field),
        Cell::UInt(number) => zero_filled(number.to_string(), field),
        Cell::Float(number) => zero_filled(real(number.into(), Some(FLOAT_DIGITS), field), field),
        Cell::Double(number) => zero_filled(real(number, None, field), field),
        Cell::Date(year, month, day, hour, minute, second, micros) => {
            let date = format!("{year:04}-{month:02}-{day:02}");
            match field.ty {
                ColumnType::MYSQL_TYPE_DATE | ColumnType::MYSQL_TYPE_NEWDATE => date,
                _ => format!("{date} {}", clock(hour.into(), minute, second, micros, field)),
            }
        }
        Cell::Time(negative, days, hours, minute, second, micros) => {
            let sign = if negative { "-" } else { "" };
            let hours = u64::from(days) * 24 + u64::from(hours);
            format!("{sign}{}", clock(hours, minute, second, micros, field))
        }
    };
    Some(Cow::Owned(text.into_bytes()))
}

/// A number from its text.
pub(crate) fn parse<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

fn zero_filled(number: String, field: &Field) -> String {
    if !field.flags.contains(ColumnFlags::ZEROFILL_FLAG) {
        return number;
    }
    format!("{number:0>width$}", width = field.length.min(WIDEST) as usize)
}

/// `hh:mm:ss`, with as many decimals as the field has.
fn clock(hours: u64, minute: u8, second: u8, micros: u32, field: &Field) -> String {
    let whole = format!("{hours:02}:{minute:02}:{second:02}");
    let decimals = match field.decimals {
        fixed @ 0..=6 => usize::from(fixed),
        _ if micros == 0 => 0,
        _ => 6,
    };
    if decimals == 0 { whole } else { format!("{whole}.{:.decimals$}", format!("{micros:06}")) }
}

fn real(number: f64, digits: Option<usize>, field: &Field) -> String {
    if field.decimals < NOT_FIXED {
        return fixed(number, field.decimals.into());
    }
    let rounded = digits.and_then(|digits| format!("{number:.*e}", digits - 1).parse().ok());
    general(rounded.unwrap_or(number))
}

/// With so many decimals. Past the digits that tell the number apart, MySQL prints zeros.
fn fixed(number: f64, decimals: usize) -> String {
    let shortest = number.to_string();
    let (whole, fraction) = shortest.split_once('.').unwrap_or((&shortest, ""));
    if fraction.len() >= decimals {
        if fraction.len() == decimals { shortest } else { format!("{number:.decimals$}") }
    } else {
        format!("{whole}.{fraction:0<decimals$}")
    }
}

/// With the fewest digits that tell the number apart, and an exponent only at the extremes.
fn general(number: f64) -> String {
    let scientific = format!("{number:e}");
    let exponent = scientific.split_once('e').and_then(|(_, exponent)| exponent.parse().ok());
    let plain = (-PLAIN_EXPONENT..PLAIN_EXPONENT).contains(&exponent.unwrap_or(0))
        || (number.abs() >= 1.0 && number.fract() != 0.0);
    if plain { number.to_string() } else { scientific }
}

#[cfg(test)]
mod tests {
    use ColumnType::*;

    use super::*;
    use crate::row::BINARY;

    fn field(ty: ColumnType, decimals: u8) -> Field {
        Field {
            schema: Default::default(),
            table: Default::default(),
            original_table: Default::default(),
            name: Default::default(),
            original_name: Default::default(),
            collation: BINARY,
            length: 4,
            ty,
            flags: ColumnFlags::empty(),
            decimals,
        }
    }

    fn printed(value: Cell, field: &Field) -> String {
        String::from_utf8(print(value, field).unwrap().into_owned()).unwrap()
    }

    #[test]
    fn doubles_take_an_exponent_only_at_the_extremes() {
        for (number, decimals, expected) in [
            (0.0, NOT_FIXED, "0"),
            (-0.0, NOT_FIXED, "-0"),
            (0.1 + 0.2, NOT_FIXED, "0.30000000000000004"),
            (1e14, NOT_FIXED, "100000000000000"),
            (1e15, NOT_FIXED, "1e15"),
            (1_234_567_890_123_456.5, NOT_FIXED, "1234567890123456.5"),
            (1e-15, NOT_FIXED, "0.000000000000001"),
            (-1.5e-16, NOT_FIXED, "-1.5e-16"),
            (2.0, 0, "2"),
            (2.0 / 3.0, 4, "0.6667"),
            (0.1, 20, "0.10000000000000000000"),
        ] {
            let field = field(MYSQL_TYPE_DOUBLE, decimals);
            assert_eq!(printed(Cell::Double(number), &field), expected);
        }
    }

    #[test]
    fn floats_have_six_digits() {
        let field = field(MYSQL_TYPE_FLOAT, NOT_FIXED);
        assert_eq!(printed(Cell::Float(0.1), &field), "0.1");
        assert_eq!(printed(Cell::Float(1_234_567.0), &field), "1234570");
    }

    #[test]
    fn times_follow_their_field() {
        let moment = Cell::Date(2024, 2, 9, 3, 4, 5, 120_000);
        assert_eq!(printed(moment, &field(MYSQL_TYPE_DATE, 0)), "2024-02-09");
        assert_eq!(printed(moment, &field(MYSQL_TYPE_DATETIME, 3)), "2024-02-09 03:04:05.120");
        let span = Cell::Time(true, 34, 22, 59, 59, 0);
        assert_eq!(printed(span, &field(MYSQL_TYPE_TIME, 0)), "-838:59:59");
    }

    #[test]
    fn zerofill_pads_to_the_display_width() {
        let year = Field { flags: ColumnFlags::ZEROFILL_FLAG, ..field(MYSQL_TYPE_YEAR, 0) };
        assert_eq!(printed(Cell::Int(0), &year), "0000");
        assert_eq!(print(Cell::Null, &year), None);
    }
}
