//! The values of a `COM_STMT_EXECUTE`: from bytes, remembered types and long data to [`Parameter`]s.

use std::collections::BTreeMap;

use super::codec::Reader;
use crate::error::{Result, bail};
use crate::row::{ColumnType, Parameter};

/// A parameter's type as a client sends it: the type's number, and flags.
pub(super) type Type = [u8; 2];

/// The pieces sent ahead of an execution, joined, by parameter.
pub(super) type LongData = BTreeMap<u16, Vec<u8>>;

const UNSIGNED: u8 = 0x80;

/// Reads `count` values. A client sends their types only when they change, so `types` keeps them.
pub(super) fn decode(
    payload: &[u8],
    count: u16,
    types: &mut Vec<Type>,
    mut long_data: LongData,
) -> Result<Vec<Parameter>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let mut reader = Reader(payload);
    let nulls = reader.bytes(usize::from(count).div_ceil(8))?;
    if reader.u8()? != 0 {
        *types = reader.bytes(usize::from(count) * 2)?.as_chunks().0.to_vec();
    } else if types.is_empty() {
        bail!(MalformedPacket, "Malformed packet: the first execution names no parameter types.");
    }
    let parameters = (0..count).zip(types.iter()).map(|(index, &ty)| {
        if let Some(data) = long_data.remove(&index) {
            return string(column_type(ty)?, data);
        }
        let is_null = nulls[usize::from(index / 8)] & (1 << (index % 8)) != 0;
        if is_null { Ok(Parameter::Null) } else { value(&mut reader, ty) }
    });
    parameters.collect()
}

fn column_type([number, _]: Type) -> Result<ColumnType> {
    match ColumnType::try_from(number) {
        Ok(ty) => Ok(ty),
        Err(_) => bail!(MalformedPacket, "Malformed packet: unknown parameter type {number}."),
    }
}

fn value(reader: &mut Reader, ty: Type) -> Result<Parameter> {
    use ColumnType::*;
    let unsigned = ty[1] & UNSIGNED != 0;
    match column_type(ty)? {
        MYSQL_TYPE_NULL => Ok(Parameter::Null),
        MYSQL_TYPE_TINY => integer(reader, 1, unsigned),
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => integer(reader, 2, unsigned),
        MYSQL_TYPE_LONG | MYSQL_TYPE_INT24 => integer(reader, 4, unsigned),
        MYSQL_TYPE_LONGLONG => integer(reader, 8, unsigned),
        MYSQL_TYPE_FLOAT => real(f32::from_le_bytes(reader.array()?).into()),
        MYSQL_TYPE_DOUBLE => real(f64::from_le_bytes(reader.array()?)),
        MYSQL_TYPE_DATE => date(&mut Reader(&padded(reader)?)).map(Parameter::Date),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            let fields = &mut Reader(&padded(reader)?);
            Ok(Parameter::DateTime(format!("{} {}", date(fields)?, clock(fields, 0)?)))
        }
        MYSQL_TYPE_TIME => {
            let fields = &mut Reader(&padded(reader)?);
            let (sign, days) = (if fields.u8()? == 0 { "" } else { "-" }, fields.u32()?);
            Ok(Parameter::Time(format!("{sign}{}", clock(fields, days)?)))
        }
        ty => string(ty, reader.string()?.to_vec()),
    }
}

fn integer(reader: &mut Reader, width: usize, unsigned: bool) -> Result<Parameter> {
    let bits = reader.uint(width)?;
    let spare = 64 - 8 * width;
    let signed = (bits << spare).cast_signed() >> spare;
    Ok(if unsigned { Parameter::UInt(bits) } else { Parameter::Int(signed) })
}

fn real(number: f64) -> Result<Parameter> {
    if !number.is_finite() {
        bail!(BadArgument, "A parameter is {number}, which is no number in SQL.");
    }
    Ok(Parameter::Double(number))
}

fn string(ty: ColumnType, bytes: Vec<u8>) -> Result<Parameter> {
    use ColumnType::*;
    Ok(match ty {
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => Parameter::Decimal(bytes),
        MYSQL_TYPE_VARCHAR
        | MYSQL_TYPE_VAR_STRING
        | MYSQL_TYPE_STRING
        | MYSQL_TYPE_ENUM
        | MYSQL_TYPE_SET
        | MYSQL_TYPE_JSON => Parameter::Text(bytes),
        MYSQL_TYPE_TINY_BLOB
        | MYSQL_TYPE_MEDIUM_BLOB
        | MYSQL_TYPE_LONG_BLOB
        | MYSQL_TYPE_BLOB
        | MYSQL_TYPE_BIT
        | MYSQL_TYPE_GEOMETRY => Parameter::Binary(bytes),
        _ => bail!(MalformedPacket, "Malformed packet: a string for a parameter of {ty:?}."),
    })
}

/// The fields of a date or time, with the trailing zeros that the client left out.
fn padded(reader: &mut Reader) -> Result<[u8; 12]> {
    let sent = reader.short_string()?;
    let mut fields = [0; 12];
    match fields.get_mut(..sent.len()) {
        Some(start) => start.copy_from_slice(sent),
        None => bail!(NotSupported, "A time with a zone is not supported. Bind it as a string."),
    }
    Ok(fields)
}

fn date(fields: &mut Reader) -> Result<String> {
    Ok(format!("{:04}-{:02}-{:02}", fields.u16()?, fields.u8()?, fields.u8()?))
}

/// With six decimals, as a bound time has in MySQL.
fn clock(fields: &mut Reader, days: u32) -> Result<String> {
    let hours = u64::from(days) * 24 + u64::from(fields.u8()?);
    let whole = format!("{hours:02}:{:02}:{:02}", fields.u8()?, fields.u8()?);
    match fields.u32()? {
        micros @ 0..1_000_000 => Ok(format!("{whole}.{micros:06}")),
        micros => bail!(BadArgument, "A parameter has {micros} microseconds within one second."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(ty: Type, bytes: &[u8]) -> Result<Parameter> {
        let payload = [&[0, 1], &ty[..], bytes].concat();
        Ok(decode(&payload, 1, &mut Vec::new(), LongData::new())?.remove(0))
    }

    #[test]
    fn integers_keep_their_sign() {
        assert_eq!(one([1, 0], &[0xff]), Ok(Parameter::Int(-1)));
        assert_eq!(one([1, UNSIGNED], &[0xff]), Ok(Parameter::UInt(255)));
        assert_eq!(one([8, 0], &i64::MIN.to_le_bytes()), Ok(Parameter::Int(i64::MIN)));
    }

    #[test]
    fn times_may_leave_out_zeros() {
        assert_eq!(
            one([12, 0], &[0]),
            Ok(Parameter::DateTime("0000-00-00 00:00:00.000000".into()))
        );
        assert_eq!(one([10, 0], &[4, 0xe8, 7, 2, 29]), Ok(Parameter::Date("2024-02-29".into())));
        let span = [12, 1, 2, 0, 0, 0, 3, 4, 5, 6, 0, 0, 0];
        assert_eq!(one([11, 0], &span), Ok(Parameter::Time("-51:04:05.000006".into())));
    }

    #[test]
    fn what_sql_cannot_say_is_refused() {
        assert_eq!(one([5, 0], &f64::NAN.to_le_bytes()).unwrap_err().code(), 1210);
        assert_eq!(one([100, 0], &[0]).unwrap_err().code(), 1835);
        assert_eq!(one([3, 0], &[1, 2, 3]).unwrap_err().code(), 1835);
    }
}
