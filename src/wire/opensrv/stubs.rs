//! What the crate reads in place of a client's packets.
//!
//! A stub is a well-formed packet of a few bytes that makes the crate call the right callback. Each
//! read yields exactly one.

use std::io;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use mysql_common::constants::{CapabilityFlags as Capabilities, Command};
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;

use super::EofStyle;
use crate::wire::transport::Disconnect;

/// A command without its text or parameters.
#[derive(Clone, Copy)]
pub(in crate::wire) enum Stub {
    Query,
    InitDb,
    Ping,
    Prepare,
    Execute { id: u32 },
    Close { id: u32 },
}

impl Stub {
    fn frame(self) -> Bytes {
        let command = |command: Command, body: &[u8]| frame(&[&[command as u8], body]);
        match self {
            Self::Query => command(Command::COM_QUERY, &[]),
            Self::InitDb => command(Command::COM_INIT_DB, &[]),
            Self::Ping => command(Command::COM_PING, &[]),
            Self::Prepare => command(Command::COM_STMT_PREPARE, &[]),
            Self::Close { id } => command(Command::COM_STMT_CLOSE, &id.to_le_bytes()),
            // The id is followed by flags and an iteration count.
            Self::Execute { id } => {
                frame(&[&[Command::COM_STMT_EXECUTE as u8], &id.to_le_bytes(), &[0; 5]])
            }
        }
    }
}

/// Yields a login for the crate to accept, and then the commands.
pub(super) fn reader(
    commands: impl Stream<Item = Result<Stub, Disconnect>> + Send,
    eof_style: EofStyle,
) -> impl AsyncRead + Send + Unpin {
    let mut flags = Capabilities::CLIENT_PROTOCOL_41 | Capabilities::CLIENT_SECURE_CONNECTION;
    flags.set(Capabilities::CLIENT_DEPRECATE_EOF, eof_style == EofStyle::Ok);
    // No user, and a one-byte token so that the crate asks for no other.
    let login = frame(&[&flags.bits().to_le_bytes(), &[0; 28], b"\0", &[1, 1]]);
    let commands = commands.map(|stub| stub.map(Stub::frame).map_err(io::Error::other));
    StreamReader::new(Box::pin(stream::iter([Ok(login)]).chain(commands)))
}

/// A frame with sequence id 0 whose payload is these parts, of under 256 bytes in all.
fn frame(parts: &[&[u8]]) -> Bytes {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let mut frame = Vec::with_capacity(4 + length);
    frame.extend([length as u8, 0, 0, 0]);
    parts.iter().for_each(|part| frame.extend_from_slice(part));
    frame.into()
}
