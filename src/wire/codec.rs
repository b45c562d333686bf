//! Joins mysql_common's packet codec to the proxy's errors.

use mysql_common::packets::{ErrPacket, ServerError, SqlState};
use mysql_common::proto::MySerialize;

use crate::error::{Error, Kind, Result};

/// Turns a read past the end of a packet into error 1835.
pub(super) fn required<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| {
        Kind::MalformedPacket.error("Malformed packet: it ends before its last field.")
    })
}

pub(super) fn serialize(packet: &impl MySerialize) -> Vec<u8> {
    let mut payload = Vec::new();
    packet.serialize(&mut payload);
    payload
}

pub(super) fn sqlstate(error: &Error) -> [u8; 5] {
    error.sqlstate().as_bytes().try_into().unwrap_or(*b"HY000")
}

/// The ERR packet that ends a connection.
pub(super) fn fatal_error(error: &Error) -> Vec<u8> {
    err_packet(error, Some(SqlState::new(sqlstate(error))))
}

/// An ERR packet in place of the greeting, when the client does not yet expect a SQLSTATE.
pub(super) fn greeting_error(error: &Error) -> Vec<u8> {
    err_packet(error, None)
}

fn err_packet(error: &Error, state: Option<SqlState>) -> Vec<u8> {
    serialize(&ErrPacket::Error(ServerError::new(error.code(), state, error.message().as_bytes())))
}
