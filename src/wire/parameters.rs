//! The values of a `COM_STMT_EXECUTE`: from bytes, remembered types and long data to [`Parameter`]s.

use std::collections::BTreeMap;

use bytes::Buf;
use mysql_common::io::ParseBuf;

use super::codec::required;
use crate::error::{Result, bail};
use crate::row::{ColumnType, Parameter};

/// A parameter's type as a client sends it: the type's number, and flags.
pub(super) type ParameterType = [u8; 2];

/// The values sent as long data ahead of an execution, by parameter.
pub(super) type LongValues = BTreeMap<u16, Vec<u8>>;

const UNSIGNED: u8 = 0x80;

/// The most that a decoded date or time takes on the heap.
const TEMPORAL_BYTES: usize = 64;

/// Reads the types of `count` parameters into `types`, which keeps them: a client sends types only
/// when they change. Returns where in the payload the values begin.
pub(super) fn read_types(
    payload: &[u8],
    count: u16,
    types: &mut Vec<ParameterType>,
) -> Result<usize> {
    if count == 0 {
        return Ok(0);
    }
    let (mut reader, count) = (ParseBuf(payload), usize::from(count));
    required(reader.checked_eat(count.div_ceil(8)))?; // The NULL bitmap.
    if required(reader.checked_eat_u8())? != 0 {
        // If the new types are cut short, the old ones must not pass for them.
        types.clear();
        types.extend(required(reader.checked_eat(count * 2))?.as_chunks::<2>().0);
    } else if types.is_empty() {
        bail!(MalformedPacket, "Malformed packet: the first execution names no parameter types.");
    }
    Ok(payload.len() - reader.len())
}

/// The most memory that [`decode`] allocates.
pub(super) fn decoded_bytes(payload: &[u8], count: u16) -> usize {
    payload.len() + usize::from(count) * (size_of::<Parameter>() + TEMPORAL_BYTES)
}

/// Reads a value for each type, from where [`read_types`] stopped.
pub(super) fn decode(
    payload: &[u8],
    values_start: usize,
    types: &[ParameterType],
    mut long_data: LongValues,
) -> Result<Vec<Parameter>> {
    let (nulls, values) = payload.split_at(values_start);
    let mut reader = ParseBuf(values);
    let parameters = (0..=u16::MAX).zip(types).map(|(index, &ty)| {
        if let Some(data) = long_data.remove(&index) {
            return string(column_type(ty)?, data);
        }
        let is_null = nulls[usize::from(index / 8)] & (1 << (index % 8)) != 0;
        if is_null { Ok(Parameter::Null) } else { value(&mut reader, ty) }
    });
    parameters.collect()
}

fn column_type([number, _]: ParameterType) -> Result<ColumnType> {
    match ColumnType::try_from(number) {
        Ok(ty) => Ok(ty),
        Err(_) => bail!(MalformedPacket, "Malformed packet: unknown parameter type {number}."),
    }
}

fn value(reader: &mut ParseBuf, ty: ParameterType) -> Result<Parameter> {
    use ColumnType::*;
    let unsigned = ty[1] & UNSIGNED != 0;
    match column_type(ty)? {
        MYSQL_TYPE_NULL => Ok(Parameter::Null),
        MYSQL_TYPE_TINY => integer(reader, 1, unsigned),
        MYSQL_TYPE_SHORT | MYSQL_TYPE_YEAR => integer(reader, 2, unsigned),
        MYSQL_TYPE_LONG | MYSQL_TYPE_INT24 => integer(reader, 4, unsigned),
        MYSQL_TYPE_LONGLONG => integer(reader, 8, unsigned),
        MYSQL_TYPE_FLOAT => real(required(reader.checked_eat_f32_le())?.into()),
        MYSQL_TYPE_DOUBLE => real(required(reader.checked_eat_f64_le())?),
        MYSQL_TYPE_DATE => Ok(Parameter::Date(date(&mut ParseBuf(&padded(reader)?)))),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            let fields = &mut ParseBuf(&padded(reader)?);
            Ok(Parameter::DateTime(format!("{} {}", date(fields), clock(fields, 0)?)))
        }
        MYSQL_TYPE_TIME => {
            let fields = &mut ParseBuf(&padded(reader)?);
            let (sign, days) = (if fields.eat_u8() == 0 { "" } else { "-" }, fields.eat_u32_le());
            Ok(Parameter::Time(format!("{sign}{}", clock(fields, days)?)))
        }
        ty => string(ty, required(reader.checked_eat_lenenc_str())?.to_vec()),
    }
}

fn integer(reader: &mut ParseBuf, width: usize, unsigned: bool) -> Result<Parameter> {
    let bits = required(reader.checked_eat(width))?.get_uint_le(width);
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

/// The fields of a date or time, with the trailing zeros that the client left out. They are all
/// there, so reading them cannot fail.
fn padded(reader: &mut ParseBuf) -> Result<[u8; 12]> {
    let sent = required(reader.checked_eat_u8_str())?;
    let mut fields = [0; 12];
    match fields.get_mut(..sent.len()) {
        Some(start) => start.copy_from_slice(sent),
        None => bail!(NotSupported, "A time with a zone is not supported. Bind it as a string."),
    }
    Ok(fields)
}

fn date(fields: &mut ParseBuf) -> String {
    format!("{:04}-{:02}-{:02}", fields.eat_u16_le(), fields.eat_u8(), fields.eat_u8())
}

/// `hh:mm:ss.ffffff`: a bound time has six decimals in MySQL.
fn clock(fields: &mut ParseBuf, days: u32) -> Result<String> {
    let hours = u64::from(days) * 24 + u64::from(fields.eat_u8());
    let whole = format!("{hours:02}:{:02}:{:02}", fields.eat_u8(), fields.eat_u8());
    match fields.eat_u32_le() {
        micros @ 0..1_000_000 => Ok(format!("{whole}.{micros:06}")),
        micros => bail!(BadArgument, "A parameter has {micros} microseconds within one second."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(ty: ParameterType, bytes: &[u8]) -> Result<Parameter> {
        let payload = [&[0, 1], &ty[..], bytes].concat();
        let mut types = Vec::new();
        let values_start = read_types(&payload, 1, &mut types)?;
        Ok(decode(&payload, values_start, &types, LongValues::new())?.remove(0))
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
