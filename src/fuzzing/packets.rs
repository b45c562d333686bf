//! A whole connection in memory, with a session that sends a statement's parameters back.

use std::io::Cursor;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use bytes::{Buf, BufMut};
use secrecy::SecretString;
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::budget::{Memory, Priority, Reservation};
use crate::config::Config;
use crate::error::{Result, bail};
use crate::row::{BINARY, ColumnFlags, ColumnType, Done, Field, Parameter, Reply, Rows, Value};
use crate::wire::{self, Answer, Handler, ListenerState, Login, Prepared, Sessions, Status};

/// The limits are low enough for a short input to reach.
const CONFIG: &str = r#"
users = [{ name = "u", password = "unused", role = "reader" }]
mysql = { user = "u", password = "" }
vitess = { vtctld = "127.0.0.1:1" }
limits = { packet_bytes = 1024, prepared_statements = 4 }
"#;

static LISTENER: LazyLock<ListenerState<Echo>> = LazyLock::new(|| ListenerState {
    sessions: Echo,
    config: watch::channel(Arc::new(Config::parse(CONFIG).unwrap())).1,
    metrics: Arc::default(),
    shutdown: CancellationToken::new(),
});

/// Small, so that long data can fill it.
static MEMORY: LazyLock<Arc<Memory>> = LazyLock::new(|| Memory::new(1024));

/// Plays a client. The first byte says how: the rest is the socket's bytes as they are, or follows a
/// good login, or follows one as commands, each after a one-byte length.
///
/// The connection must end, give back its memory, and have sent only whole frames.
pub async fn packets(input: &[u8]) {
    let Some((mode, mut rest)) = input.split_first() else { return };
    let mut sent = Vec::new();
    if mode % 3 > 0 {
        let login = [&[0x00, 0x82, 0x09, 0][..], &[0; 28], b"u\0\0caching_sha2_password\0"];
        put_frame(&mut sent, 1, &login.concat());
    }
    if mode % 3 == 2 {
        while let Ok(length) = rest.try_get_u8() {
            let (command, after) = rest.split_at(rest.len().min(length.into()));
            put_frame(&mut sent, 0, command);
            rest = after;
        }
    }
    sent.put_slice(rest);

    let (mut answers, writer) = tokio::io::duplex(1 << 16);
    let (socket, peer) = (tokio::io::join(Cursor::new(sent), writer), (Ipv4Addr::LOCALHOST, 1));
    let mut received = Vec::new();
    let serve = wire::serve(&LISTENER, socket, 1, peer.into(), None);
    tokio::join!(serve, answers.read_to_end(&mut received)).1.unwrap();
    assert_eq!(MEMORY.reserved(), 0);

    // Compressed frames have another header.
    if mode % 3 == 0 && rest.get(4).is_some_and(|flags| flags & 0x20 != 0) {
        return;
    }
    let mut frames = &received[..];
    while !frames.is_empty() {
        let length = frames.get_uint_le(3) as usize;
        frames.advance(1 + length);
    }
}

fn put_frame(bytes: &mut Vec<u8>, sequence: u8, payload: &[u8]) {
    bytes.put_uint_le(payload.len() as u64, 3);
    bytes.put_u8(sequence);
    bytes.put_slice(payload);
}

struct Echo;

impl Sessions for Echo {
    type Session = Self;

    fn password(&self, user: &str) -> Option<SecretString> {
        (user == "u").then(|| "".into())
    }

    async fn open(&self, _: Login) -> Result<Self> {
        Ok(Self)
    }
}

impl Handler for Echo {
    fn status(&self) -> Status {
        Status { autocommit: true, in_transaction: false, warnings: 0 }
    }

    fn reservation(&self, _: &[u8]) -> Reservation {
        MEMORY.reservation(Priority::Ordinary)
    }

    fn split(&self, sql: &[u8]) -> Vec<Range<usize>> {
        let middle = sql.iter().position(|&byte| byte == b';');
        let halves = middle.map(|middle| vec![0..middle, middle..sql.len()]);
        halves.unwrap_or_else(|| std::iter::once(0..sql.len()).collect())
    }

    async fn execute(&mut self, sql: &[u8], parameters: Option<&[Parameter]>) -> Result<Answer> {
        let (fields, memory) = (self.fields(sql)?, self.reservation(sql));
        if fields.is_empty() {
            return Ok(Answer { reply: Reply::Done(Done::default()), memory });
        }
        let echo = |index| match parameters.unwrap_or_default().get(index) {
            None | Some(Parameter::Null) => Value::NULL,
            Some(&Parameter::Int(number)) => number.into(),
            Some(&Parameter::Double(number)) => number.into(),
            Some(other) => format!("{other:?}").into(),
        };
        let rows = [(0..fields.len()).map(echo).collect()].into_iter().collect();
        Ok(Answer { reply: Reply::Rows(Rows { rows, fields }), memory })
    }

    async fn prepare(&mut self, sql: &[u8]) -> Result<Prepared> {
        let fields = self.fields(sql)?;
        Ok(Prepared { parameters: fields.len() as u16, fields })
    }

    async fn use_database(&mut self, name: &[u8]) -> Result<()> {
        self.fields(name).map(drop)
    }

    /// A column for each byte that is the number of a type.
    fn fields(&self, text: &[u8]) -> Result<Vec<Field>> {
        if text.contains(&b'!') {
            bail!(Syntax, "Refused.");
        }
        let types = text.iter().filter_map(|&byte| ColumnType::try_from(byte).ok());
        let field = |ty| Field {
            schema: Default::default(),
            table: Default::default(),
            original_table: Default::default(),
            name: b"echo".into(),
            original_name: Default::default(),
            collation: BINARY,
            length: 8,
            ty,
            flags: ColumnFlags::ZEROFILL_FLAG,
            decimals: text.len() as u8,
        };
        Ok(types.map(field).collect())
    }

    fn statistics(&self) -> String {
        "Uptime: 1".into()
    }

    fn reset(&mut self) {}

    fn encode(&self, message: &str) -> Vec<u8> {
        message.into()
    }

    fn killed(&self) -> CancellationToken {
        CancellationToken::new()
    }
}
