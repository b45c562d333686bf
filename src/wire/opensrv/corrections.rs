//! Puts the fields that the crate cannot express into the packets that it has written.

use std::io;
use std::sync::Arc;

use bytes::BufMut;
use mysql_common::io::{BufMutExt, ParseBuf};
use opensrv_mysql::{Column, ColumnFlags, ColumnType, StatusFlags};

use crate::row::Field;
use crate::wire::Status;

/// The longest name that the crate is given, so that a definition of its own fits one frame.
const LONGEST_NAME: usize = 1 << 10;
/// The crate's stand-in for a column type that it does not know.
const UNKNOWN_TYPE: ColumnType = ColumnType::MYSQL_TYPE_NULL;
/// NULL, where a length-encoded string would be.
const NULL: u8 = 0xfb;

/// What the OK or EOF at the end of a result tells the client.
#[derive(Clone, Copy)]
pub(in crate::wire) struct ResultStatus {
    pub session: Status,
    pub sequel: Sequel,
}

/// What comes after the end of a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::wire) enum Sequel {
    None,
    /// Another result of the same command.
    MoreResults,
    /// The cursor is open, and waits for a fetch.
    CursorOpen,
    /// The cursor has sent its last row.
    CursorClosed,
}

impl From<Status> for ResultStatus {
    fn from(session: Status) -> Self {
        Self { session, sequel: Sequel::None }
    }
}

impl ResultStatus {
    pub(super) fn flags(self) -> StatusFlags {
        let mut flags = match self.sequel {
            Sequel::None => StatusFlags::empty(),
            Sequel::MoreResults => StatusFlags::SERVER_MORE_RESULTS_EXISTS,
            Sequel::CursorOpen => StatusFlags::SERVER_STATUS_CURSOR_EXISTS,
            Sequel::CursorClosed => StatusFlags::SERVER_STATUS_LAST_ROW_SENT,
        };
        flags.set(StatusFlags::SERVER_STATUS_AUTOCOMMIT, self.session.autocommit);
        flags.set(StatusFlags::SERVER_STATUS_IN_TRANS, self.session.in_transaction);
        flags
    }

    /// The packet that ends a list.
    pub(super) fn eof(self, style: EofStyle) -> Vec<u8> {
        let [warnings, flags] = [self.session.warnings, self.flags().bits()].map(u16::to_le_bytes);
        match style {
            EofStyle::Classic => [&[0xfe][..], &warnings, &flags].concat(),
            EofStyle::Ok => [&[0xfe, 0, 0][..], &flags, &warnings].concat(),
        }
    }
}

/// How a client expects lists to end.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::wire) enum EofStyle {
    /// An EOF packet follows column definitions, and rows.
    #[default]
    Classic,
    /// `CLIENT_DEPRECATE_EOF`: an OK with the header of an EOF follows rows, and nothing follows
    /// the definitions before them.
    Ok,
}

/// What is done to one packet of the crate's.
pub(super) enum Correction {
    Keep,
    Discard,
    /// Sets the status flags of an OK that the crate takes none for.
    PlainOk(StatusFlags),
    /// Sets the warning count of a statement's OK, and appends its info.
    StatementOk {
        warnings: u16,
        info: Vec<u8>,
    },
    Eof(ResultStatus),
    Err {
        code: u16,
        sqlstate: [u8; 5],
    },
    /// Completes the definition that the crate wrote for [`column()`] of `fields[index]`.
    Definition {
        fields: Arc<[Field]>,
        index: usize,
        with_default: bool,
    },
}

impl Correction {
    /// The packet to send, if any.
    pub fn apply(self, packet: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let corrected = match (self, packet) {
            (Self::Discard, _) => return Ok(None),
            (Self::Keep, _) => Some(packet.to_vec()),
            (Self::PlainOk(flags), [start @ .., _, _, 0, 0]) => {
                Some([start, &flags.bits().to_le_bytes(), &[0, 0]].concat())
            }
            (Self::StatementOk { warnings, info }, [start @ .., 0, 0]) => {
                let mut packet = [start, &warnings.to_le_bytes()].concat();
                if !info.is_empty() {
                    packet.put_lenenc_str(&info);
                }
                Some(packet)
            }
            (Self::Eof(status), [0xfe, _, _, _, _]) => Some(status.eof(EofStyle::Classic)),
            (Self::Eof(status), [0xfe, 0, 0, _, _, _, _]) => Some(status.eof(EofStyle::Ok)),
            (Self::Err { code, sqlstate }, [0xff, _, _, b'#', _, _, _, _, _, message @ ..]) => {
                Some([&[0xff][..], &code.to_le_bytes(), b"#", &sqlstate, message].concat())
            }
            (Self::Definition { fields, index, with_default }, _) => {
                definition(packet, &fields[index], with_default)
            }
            _ => None,
        };
        corrected.map(Some).ok_or_else(|| io::Error::other("opensrv-mysql wrote another packet"))
    }
}

/// As much of a field as the crate can take. A name that it cannot take is left empty.
pub(super) fn column(field: &Field) -> Column {
    let name = |name: &[u8]| match str::from_utf8(name) {
        Ok(name) if name.len() <= LONGEST_NAME => name.to_owned(),
        _ => String::new(),
    };
    Column {
        table: name(&field.table),
        column: name(&field.name),
        coltype: ColumnType::try_from(field.ty as u8).unwrap_or(UNKNOWN_TYPE),
        colflags: ColumnFlags::from_bits_retain(field.flags.bits()) - ColumnFlags::NOT_NULL_FLAG,
    }
}

/// Fills in what [`column()`] had to leave out.
fn definition(written: &[u8], field: &Field, with_default: bool) -> Option<Vec<u8>> {
    let Field { schema, table, original_table, name, original_name, .. } = field;
    let (mut written, mut packet) = (ParseBuf(written), Vec::with_capacity(128));
    packet.put_lenenc_str(written.checked_eat_lenenc_str()?); // The catalog.
    for name in [schema, table, original_table, name, original_name] {
        let written = written.checked_eat_lenenc_str()?;
        packet.put_lenenc_str(if written.is_empty() { name } else { written });
    }
    packet.put_u8(written.checked_eat_u8()?); // The length of the fields that follow.

    written.checked_eat(6)?;
    packet.put_u16_le(field.collation);
    packet.put_u32_le(field.length);

    let ty = written.checked_eat_u8()?;
    packet.put_u8(if ty == UNKNOWN_TYPE as u8 { field.ty as u8 } else { ty });
    let not_null = field.flags.bits() & ColumnFlags::NOT_NULL_FLAG.bits();
    packet.put_u16_le(written.checked_eat_u16_le()? | not_null);

    written.checked_eat_u8()?;
    packet.put_u8(field.decimals);
    packet.put_slice(written.eat_all()); // Filler.
    if with_default {
        packet.put_u8(NULL);
    }
    Some(packet)
}
