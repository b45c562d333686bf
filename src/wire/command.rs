//! What a client can ask for, read from a packet.

use super::codec::Reader;
use crate::error::{Result, bail};

const QUIT: u8 = 0x01;
pub(super) const INIT_DB: u8 = 0x02;
pub(super) const QUERY: u8 = 0x03;
const FIELD_LIST: u8 = 0x04;
const STATISTICS: u8 = 0x09;
pub(super) const PING: u8 = 0x0e;
const CHANGE_USER: u8 = 0x11;
pub(super) const STMT_PREPARE: u8 = 0x16;
pub(super) const STMT_EXECUTE: u8 = 0x17;
const STMT_SEND_LONG_DATA: u8 = 0x18;
pub(super) const STMT_CLOSE: u8 = 0x19;
const STMT_RESET: u8 = 0x1a;
const SET_OPTION: u8 = 0x1b;
const RESET_CONNECTION: u8 = 0x1f;

pub(super) enum Command<'a> {
    Quit,
    InitDb { name: &'a [u8] },
    Query { sql: &'a [u8] },
    FieldList { table: &'a [u8] },
    Statistics,
    Ping,
    ChangeUser { body: &'a [u8] },
    Prepare { sql: &'a [u8] },
    Execute { id: u32, parameters: &'a [u8] },
    LongData { id: u32, parameter: u16, data: &'a [u8] },
    Close { id: u32 },
    ResetStatement { id: u32 },
    MultiStatements { on: bool },
    ResetConnection,
}

impl<'a> Command<'a> {
    pub fn parse(packet: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(packet);
        Ok(match reader.u8()? {
            QUIT => Self::Quit,
            INIT_DB => Self::InitDb { name: reader.0 },
            QUERY => Self::Query { sql: reader.0 },
            FIELD_LIST => match (reader.terminated(), reader.terminated()) {
                (table, b"" | b"%") => Self::FieldList { table },
                _ => bail!(NotSupported, "A field list takes no pattern. Use SHOW COLUMNS LIKE."),
            },
            STATISTICS => Self::Statistics,
            PING => Self::Ping,
            CHANGE_USER => Self::ChangeUser { body: reader.0 },
            STMT_PREPARE => Self::Prepare { sql: reader.0 },
            STMT_EXECUTE => {
                let id = reader.u32()?;
                // Flags and a count that is always 1. A request for a cursor gets the whole result.
                reader.bytes(5)?;
                Self::Execute { id, parameters: reader.0 }
            }
            STMT_SEND_LONG_DATA => {
                Self::LongData { id: reader.u32()?, parameter: reader.u16()?, data: reader.0 }
            }
            STMT_CLOSE => Self::Close { id: reader.u32()? },
            STMT_RESET => Self::ResetStatement { id: reader.u32()? },
            SET_OPTION => match reader.u16()? {
                option @ (0 | 1) => Self::MultiStatements { on: option == 0 },
                option => bail!(UnknownCommand, "Unknown option {option} of COM_SET_OPTION."),
            },
            RESET_CONNECTION => Self::ResetConnection,
            code => bail!(UnknownCommand, "Unknown command {code:#04x}."),
        })
    }
}

/// Whether the client reads an answer to this packet, well-formed or not.
pub(super) fn expects_answer(packet: &[u8]) -> bool {
    !matches!(packet.first(), Some(&(STMT_SEND_LONG_DATA | STMT_CLOSE)))
}
