//! The packets that the crate would get wrong: OK, EOF, ERR and column definitions.

use bytes::BufMut;
use opensrv_mysql::StatusFlags;

use super::Status;
use super::codec::Put;
use crate::error::Error;
use crate::row::Field;

/// What the packet that ends a result says.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub status: Status,
    /// Another result of the same command follows.
    pub more: bool,
}

impl From<Status> for End {
    fn from(status: Status) -> Self {
        Self { status, more: false }
    }
}

impl End {
    fn flags(self) -> u16 {
        let mut flags = StatusFlags::empty();
        flags.set(StatusFlags::SERVER_STATUS_AUTOCOMMIT, self.status.autocommit);
        flags.set(StatusFlags::SERVER_STATUS_IN_TRANS, self.status.in_transaction);
        flags.set(StatusFlags::SERVER_MORE_RESULTS_EXISTS, self.more);
        flags.bits()
    }
}

/// An OK that has no statement to report on.
pub(super) fn ok(status: Status) -> Vec<u8> {
    done(Status { warnings: 0, ..status }.into(), 0, b"")
}

pub(super) fn done(end: End, rows_affected: u64, info: &[u8]) -> Vec<u8> {
    let mut packet = vec![0x00];
    packet.put_length(rows_affected);
    packet.put_length(0); // The last insert id.
    packet.put_u16_le(end.flags());
    packet.put_u16_le(end.status.warnings);
    if !info.is_empty() {
        packet.put_string(info);
    }
    packet
}

pub(super) fn eof(end: End) -> Vec<u8> {
    let mut packet = vec![0xfe];
    packet.put_u16_le(end.status.warnings);
    packet.put_u16_le(end.flags());
    packet
}

/// `message` is the error's, in the client's character set.
pub(super) fn error(error: &Error, message: &[u8]) -> Vec<u8> {
    [&[0xff], &error.code().to_le_bytes()[..], b"#", error.sqlstate().as_bytes(), message].concat()
}

/// An error in place of the greeting, when the client does not yet expect a SQLSTATE.
pub(super) fn early_error(error: &Error) -> Vec<u8> {
    [&[0xff], &error.code().to_le_bytes()[..], error.message().as_bytes()].concat()
}

/// The packet that begins a result.
pub(super) fn column_count(count: usize) -> Vec<u8> {
    let mut packet = Vec::new();
    packet.put_length(count as u64);
    packet
}

pub(super) fn definition(field: &Field) -> Vec<u8> {
    let Field { schema, table, original_table, name, original_name, .. } = field;
    let mut packet = Vec::with_capacity(128);
    packet.put_string(b"def");
    for name in [schema, table, original_table, name, original_name] {
        packet.put_string(name);
    }
    packet.put_length(12); // The length of what follows.
    packet.put_u16_le(field.collation);
    packet.put_u32_le(field.length);
    packet.put_u8(field.ty as u8);
    packet.put_u16_le(field.flags.bits());
    packet.put_u8(field.decimals);
    packet.put_u16_le(0);
    packet
}

/// A definition in the answer to `COM_FIELD_LIST`, which adds the column's default: NULL.
pub(super) fn listed_definition(field: &Field) -> Vec<u8> {
    let mut packet = definition(field);
    packet.put_u8(NULL);
    packet
}

/// NULL, where a length-encoded string would be.
pub(super) const NULL: u8 = 0xfb;
