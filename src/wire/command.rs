//! What a client can ask for, read from a packet.

use mysql_common::constants::{Command as Code, CursorType};
use mysql_common::io::ParseBuf;

use super::codec::required;
use crate::error::{Result, bail};

const QUIT: u8 = Code::COM_QUIT as u8;
const INIT_DB: u8 = Code::COM_INIT_DB as u8;
const QUERY: u8 = Code::COM_QUERY as u8;
const FIELD_LIST: u8 = Code::COM_FIELD_LIST as u8;
const STATISTICS: u8 = Code::COM_STATISTICS as u8;
const PING: u8 = Code::COM_PING as u8;
const CHANGE_USER: u8 = Code::COM_CHANGE_USER as u8;
const STMT_PREPARE: u8 = Code::COM_STMT_PREPARE as u8;
const STMT_EXECUTE: u8 = Code::COM_STMT_EXECUTE as u8;
const STMT_SEND_LONG_DATA: u8 = Code::COM_STMT_SEND_LONG_DATA as u8;
const STMT_CLOSE: u8 = Code::COM_STMT_CLOSE as u8;
const STMT_RESET: u8 = Code::COM_STMT_RESET as u8;
const SET_OPTION: u8 = Code::COM_SET_OPTION as u8;
const STMT_FETCH: u8 = Code::COM_STMT_FETCH as u8;
const RESET_CONNECTION: u8 = Code::COM_RESET_CONNECTION as u8;

pub(super) enum Command<'a> {
    Quit,
    InitDb { name: &'a [u8] },
    Query { sql: &'a [u8] },
    FieldList { table: &'a [u8] },
    Statistics,
    Ping,
    ChangeUser { body: &'a [u8] },
    Prepare { sql: &'a [u8] },
    Execute { id: u32, delivery: Delivery, parameters: &'a [u8] },
    Fetch { id: u32, count: u32 },
    LongData { id: u32, parameter: u16, data: &'a [u8] },
    Close { id: u32 },
    ResetStatement { id: u32 },
    MultiStatements { on: bool },
    ResetConnection,
}

/// How the client wants the rows of a statement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    AtOnce,
    /// Through a cursor of the prepared statement with this id.
    Cursor(u32),
}

impl<'a> Command<'a> {
    pub fn parse(packet: &'a [u8]) -> Result<Self> {
        let mut fields = ParseBuf(packet);
        Ok(match required(fields.checked_eat_u8())? {
            QUIT => Self::Quit,
            INIT_DB => Self::InitDb { name: fields.0 },
            QUERY => Self::Query { sql: fields.0 },
            FIELD_LIST => match (fields.eat_null_str(), fields.eat_null_str()) {
                (table, b"" | b"%") => Self::FieldList { table },
                _ => bail!(NotSupported, "A field list takes no pattern. Use SHOW COLUMNS LIKE."),
            },
            STATISTICS => Self::Statistics,
            PING => Self::Ping,
            CHANGE_USER => Self::ChangeUser { body: fields.0 },
            STMT_PREPARE => Self::Prepare { sql: fields.0 },
            STMT_EXECUTE => {
                let id = required(fields.checked_eat_u32_le())?;
                let flags = CursorType::from_bits_truncate(required(fields.checked_eat_u8())?);
                required(fields.checked_eat(4))?; // A count that is always 1.
                // MySQL too has no other kind of cursor, and ignores the request for one.
                let read_only = flags.contains(CursorType::CURSOR_TYPE_READ_ONLY);
                let delivery = if read_only { Delivery::Cursor(id) } else { Delivery::AtOnce };
                Self::Execute { id, delivery, parameters: fields.0 }
            }
            STMT_FETCH => Self::Fetch {
                id: required(fields.checked_eat_u32_le())?,
                count: required(fields.checked_eat_u32_le())?,
            },
            STMT_SEND_LONG_DATA => Self::LongData {
                id: required(fields.checked_eat_u32_le())?,
                parameter: required(fields.checked_eat_u16_le())?,
                data: fields.0,
            },
            STMT_CLOSE => Self::Close { id: required(fields.checked_eat_u32_le())? },
            STMT_RESET => Self::ResetStatement { id: required(fields.checked_eat_u32_le())? },
            SET_OPTION => match required(fields.checked_eat_u16_le())? {
                option @ (0 | 1) => Self::MultiStatements { on: option == 0 },
                option => bail!(UnknownCommand, "Unknown option {option} of COM_SET_OPTION."),
            },
            RESET_CONNECTION => Self::ResetConnection,
            code => bail!(UnknownCommand, "Unknown command {code:#04x}."),
        })
    }
}

/// Whether the client reads a response to this packet, well-formed or not.
pub(super) fn expects_response(packet: &[u8]) -> bool {
    !matches!(packet.first(), Some(&(STMT_SEND_LONG_DATA | STMT_CLOSE)))
}
