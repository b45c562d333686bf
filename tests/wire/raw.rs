//! A client that shows every packet, and sends whatever it is told to. It shares no code with the
//! proxy, and speaks to plain MySQL too.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use bytes::{Buf, BufMut};
use mysql_async::Opts;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use crate::support::{PASSWORD, PATIENCE, Proxy, Server};

pub const FULL_FRAME: usize = 0xff_ffff;

pub const NATIVE: &str = "mysql_native_password";
pub const SHA2: &str = "caching_sha2_password";

/// Command codes.
pub mod com {
    pub const QUIT: u8 = 0x01;
    pub const INIT_DB: u8 = 0x02;
    pub const QUERY: u8 = 0x03;
    pub const FIELD_LIST: u8 = 0x04;
    pub const STATISTICS: u8 = 0x09;
    pub const PING: u8 = 0x0e;
    pub const CHANGE_USER: u8 = 0x11;
    pub const PREPARE: u8 = 0x16;
    pub const EXECUTE: u8 = 0x17;
    pub const LONG_DATA: u8 = 0x18;
    pub const CLOSE: u8 = 0x19;
    pub const STMT_RESET: u8 = 0x1a;
    pub const SET_OPTION: u8 = 0x1b;
    pub const FETCH: u8 = 0x1c;
    pub const RESET_CONNECTION: u8 = 0x1f;
}

/// Capabilities.
pub mod client {
    pub const FOUND_ROWS: u32 = 0x2;
    pub const SSL: u32 = 0x800;
    pub const MULTI_STATEMENTS: u32 = 0x1_0000;
    pub const PLUGIN_AUTH: u32 = 0x8_0000;
    /// Session tracking, deprecated EOF and query attributes.
    pub const NOT_OFFERED: u32 = 0x80_0000 | 0x100_0000 | 0x800_0000;
    /// Protocol 4.1 with a database, transactions, several results and plugins.
    pub const USUAL: u32 = 0x6_a20d | PLUGIN_AUTH;
}

/// Status flags.
pub mod status {
    pub const IN_TRANSACTION: u16 = 1;
    pub const AUTOCOMMIT: u16 = 2;
    pub const MORE_RESULTS: u16 = 8;
}

/// What a login sends.
#[derive(Clone, Copy)]
pub struct Hello<'a> {
    pub user: &'a str,
    pub password: &'a str,
    pub database: &'a str,
    pub plugin: &'a str,
    pub flags: u32,
    pub collation: u8,
}

pub const OPERATOR: Hello = Hello {
    user: "operator",
    password: PASSWORD,
    database: "",
    plugin: SHA2,
    flags: client::USUAL,
    collation: 255,
};

impl Hello<'_> {
    pub fn token(&self, plugin: &str, salt: &[u8]) -> Vec<u8> {
        let xor = |a: &[u8], b: &[u8]| a.iter().zip(b).map(|(a, b)| a ^ b).collect();
        let (sha1, sha2) = (Sha1::digest(self.password), Sha256::digest(self.password));
        match plugin {
            _ if self.password.is_empty() => Vec::new(),
            NATIVE => xor(&sha1, &Sha1::digest([salt, &Sha1::digest(sha1)].concat())),
            SHA2 => xor(&sha2, &Sha256::digest([&Sha256::digest(sha2), salt].concat())),
            _ => b"another plugin's".to_vec(),
        }
    }

    pub fn packet(&self, salt: &[u8]) -> Vec<u8> {
        let mut packet = Vec::new();
        packet.put_u32_le(self.flags);
        packet.put_u32_le(1 << 30);
        packet.put_u8(self.collation);
        packet.put_bytes(0, 23);
        packet.extend(format!("{}\0", self.user).bytes());
        packet.extend(string(&self.token(self.plugin, salt)));
        packet.extend(format!("{}\0{}\0", self.database, self.plugin).bytes());
        packet
    }
}

#[derive(Clone, Debug, Default)]
pub struct Greeting {
    pub connection_id: u32,
    pub salt: Vec<u8>,
    pub flags: u32,
    pub status: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    /// Schema, table, original table, name and original name.
    pub names: [String; 5],
    pub collation: u16,
    pub length: u32,
    pub ty: u8,
    pub flags: u16,
    pub decimals: u8,
}

impl Definition {
    pub fn parse(mut packet: &[u8]) -> Self {
        assert_eq!(take_string(&mut packet), "def");
        let names = std::array::from_fn(|_| take_string(&mut packet));
        assert_eq!(packet.get_u8(), 12);
        let (collation, length, ty) = (packet.get_u16_le(), packet.get_u32_le(), packet.get_u8());
        Self { names, collation, length, ty, flags: packet.get_u16_le(), decimals: packet.get_u8() }
    }
}

/// An OK, an ERR or a result set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answer {
    /// 0 unless it is an error.
    pub code: u16,
    pub sqlstate: String,
    /// An error's message, or an OK's info.
    pub message: String,
    pub affected: u64,
    pub status: u16,
    pub warnings: u16,
    pub columns: Vec<Definition>,
    /// As they were sent.
    pub rows: Vec<Vec<u8>>,
}

impl Answer {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{}", self.message);
        self
    }

    #[track_caller]
    pub fn refused(self, code: u16) -> Self {
        assert_eq!(self.code, code, "{}", self.message);
        self
    }

    /// The value of a result of one row and one column of text, in either protocol.
    #[track_caller]
    pub fn value(self) -> String {
        let answer = self.ok();
        assert_eq!((answer.rows.len(), answer.columns.len()), (1, 1));
        let row = &answer.rows[0][..];
        take_string(&mut row.strip_prefix(&[0, 0]).unwrap_or(row))
    }
}

/// A parameter: its type, and its bytes unless it is NULL.
#[derive(Clone, Debug)]
pub struct Bound(pub u16, pub Option<Vec<u8>>);

impl Bound {
    pub const UNSIGNED: u16 = 0x8000;
    /// A string whose bytes went ahead as long data.
    pub const AHEAD: Self = Self(253, Some(Vec::new()));

    pub fn fixed(ty: u16, bytes: &[u8]) -> Self {
        Self(ty, Some(bytes.to_vec()))
    }

    pub fn counted(ty: u16, bytes: &[u8]) -> Self {
        Self(ty, Some(string(bytes)))
    }

    pub fn text(text: &str) -> Self {
        Self::counted(253, text.as_bytes())
    }
}

/// The body of a `COM_STMT_EXECUTE`.
pub fn execution(id: u32, values: &[Bound], with_types: bool) -> Vec<u8> {
    let mut body = [&id.to_le_bytes()[..], &[0, 1, 0, 0, 0]].concat();
    for eight in values.chunks(8) {
        body.put_u8(eight.iter().rfold(0, |bits, value| bits << 1 | u8::from(value.1.is_none())));
    }
    if !values.is_empty() {
        body.put_u8(with_types.into());
    }
    if with_types {
        body.extend(values.iter().flat_map(|value| value.0.to_le_bytes()));
    }
    body.extend(values.iter().filter_map(|value| value.1.as_ref()).flatten());
    body
}

pub fn frame(sequence: u8, payload: &[u8]) -> Vec<u8> {
    [&payload.len().to_le_bytes()[..3], &[sequence], payload].concat()
}

/// A command of one frame, as it goes on the wire.
pub fn framed(code: u8, body: &[u8]) -> Vec<u8> {
    frame(0, &[&[code], body].concat())
}

fn string(bytes: &[u8]) -> Vec<u8> {
    match u8::try_from(bytes.len()) {
        Ok(short @ ..0xfb) => [&[short], bytes].concat(),
        _ => [&[0xfe], &(bytes.len() as u64).to_le_bytes()[..], bytes].concat(),
    }
}

fn take_length(bytes: &mut &[u8]) -> u64 {
    match bytes.get_u8() {
        0xfc => bytes.get_uint_le(2),
        0xfd => bytes.get_uint_le(3),
        0xfe => bytes.get_u64_le(),
        short => short.into(),
    }
}

fn take_string(bytes: &mut &[u8]) -> String {
    let length = take_length(bytes) as usize;
    String::from_utf8_lossy(bytes.split_off(..length).unwrap()).into_owned()
}

pub struct Raw {
    pub socket: TcpStream,
    /// The number of the next frame, which every frame that arrives must have.
    pub sequence: u8,
    pub greeting: Greeting,
}

impl Raw {
    /// Connects, and reads nothing.
    pub fn dial(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, sequence: 0, greeting: Greeting::default() }
    }

    /// Connects, and reads the greeting.
    pub fn connect(address: SocketAddr) -> Self {
        let mut raw = Self::dial(address);
        let packet = raw.packet();
        assert_eq!(packet[0], 10, "{}", String::from_utf8_lossy(&packet));
        let mut rest = packet.splitn(2, |&byte| byte == 0).nth(1).unwrap();
        let flags = u32::from_le_bytes([rest[13], rest[14], rest[18], rest[19]]);
        let status = u16::from_le_bytes([rest[16], rest[17]]);
        let salt = [&rest[4..12], &rest[31..43]].concat();
        raw.greeting = Greeting { connection_id: rest.get_u32_le(), salt, flags, status };
        raw
    }

    pub fn operator(proxy: &Proxy) -> Self {
        Self::logged_in(proxy.address(), OPERATOR)
    }

    /// Logs in to plain MySQL, whose cache has the administrator's password since its start.
    pub fn admin(server: &Server) -> Self {
        let options = Opts::from(server.admin_options());
        let (user, password) = (options.user().unwrap(), options.pass().unwrap());
        Self::logged_in(server.address(), Hello { user, password, ..OPERATOR })
    }

    #[track_caller]
    pub fn logged_in(address: SocketAddr, hello: Hello) -> Self {
        let mut raw = Self::connect(address);
        raw.log_in(hello).ok();
        raw
    }

    pub fn log_in(&mut self, hello: Hello) -> Answer {
        self.send(&hello.packet(&self.greeting.salt));
        self.authenticate(hello)
    }

    pub fn change_user(&mut self, hello: Hello) -> Answer {
        let Hello { user, database, collation, plugin, .. } = hello;
        let token = string(&hello.token(plugin, &self.greeting.salt));
        let body = [user.as_bytes(), b"\0", &token, database.as_bytes(), &[0, collation, 0]];
        self.command(com::CHANGE_USER, &[&body.concat(), plugin.as_bytes(), b"\0"].concat());
        self.authenticate(hello)
    }

    fn authenticate(&mut self, hello: Hello) -> Answer {
        loop {
            match &self.packet()[..] {
                [1, 3] => {}
                [0xfe, switch @ .., 0] => {
                    let (plugin, salt) = str::from_utf8(switch).unwrap().split_once('\0').unwrap();
                    self.send(&hello.token(plugin, salt.as_bytes()));
                }
                packet => return self.answer_from(packet),
            }
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    pub fn send(&mut self, payload: &[u8]) {
        let closing = payload.len().is_multiple_of(FULL_FRAME).then_some(&[][..]);
        for part in payload.chunks(FULL_FRAME).chain(closing) {
            self.write(&frame(self.sequence, part));
            self.sequence = self.sequence.wrapping_add(1);
        }
    }

    pub fn command(&mut self, code: u8, body: &[u8]) -> &mut Self {
        self.sequence = 0;
        self.send(&[&[code], body].concat());
        self
    }

    pub fn packet(&mut self) -> Vec<u8> {
        let mut payload = Vec::new();
        loop {
            let mut header = [0; 4];
            self.socket.read_exact(&mut header).unwrap();
            assert_eq!(header[3], self.sequence, "a frame's number");
            self.sequence = self.sequence.wrapping_add(1);
            let length = (&header[..]).get_uint_le(3);
            let read = Read::take(&self.socket, length).read_to_end(&mut payload).unwrap();
            assert_eq!(read as u64, length, "a frame's length");
            if read < FULL_FRAME {
                return payload;
            }
        }
    }

    pub fn answer(&mut self) -> Answer {
        let first = self.packet();
        self.answer_from(&first)
    }

    /// The answer to a command that went out through [`Self::write`].
    pub fn next_answer(&mut self) -> Answer {
        self.sequence = 1;
        self.answer()
    }

    fn answer_from(&mut self, first: &[u8]) -> Answer {
        let mut answer = Answer::default();
        let mut rest = &first[1..];
        match first[0] {
            0xff => {
                answer.code = rest.get_u16_le();
                let text = String::from_utf8_lossy(rest.strip_prefix(b"#").unwrap());
                (answer.sqlstate, answer.message) = (text[..5].into(), text[5..].into());
            }
            0x00 => {
                answer.affected = take_length(&mut rest);
                take_length(&mut rest);
                (answer.status, answer.warnings) = (rest.get_u16_le(), rest.get_u16_le());
                if !rest.is_empty() {
                    answer.message = take_string(&mut rest);
                }
                assert_eq!(rest, b"");
            }
            _ => {
                answer.columns = self.definitions(take_length(&mut &first[..]) as usize);
                (answer.rows, answer.warnings, answer.status) = self.until_eof();
            }
        }
        answer
    }

    /// Packets up to an EOF of five bytes, and its warnings and status.
    pub fn until_eof(&mut self) -> (Vec<Vec<u8>>, u16, u16) {
        let mut packets = Vec::new();
        loop {
            let packet = self.packet();
            if let [0xfe, a, b, c, d] = packet[..] {
                return (packets, u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
            }
            assert_ne!(packet[0], 0xff, "{}", String::from_utf8_lossy(&packet));
            packets.push(packet);
        }
    }

    fn definitions(&mut self, count: usize) -> Vec<Definition> {
        let packets = if count == 0 { Vec::new() } else { self.until_eof().0 };
        assert_eq!(packets.len(), count);
        packets.iter().map(|packet| Definition::parse(packet)).collect()
    }

    pub fn query(&mut self, sql: impl AsRef<[u8]>) -> Answer {
        self.command(com::QUERY, sql.as_ref()).answer()
    }

    /// The statement's id, parameters and columns.
    pub fn try_prepare(&mut self, sql: &str) -> Result<(u32, usize, Vec<Definition>), Answer> {
        let first = self.command(com::PREPARE, sql.as_bytes()).packet();
        let Some(mut rest) = first.strip_prefix(&[0]) else { return Err(self.answer_from(&first)) };
        let (id, columns, parameters) = (rest.get_u32_le(), rest.get_u16_le(), rest.get_u16_le());
        Ok((id, self.definitions(parameters.into()).len(), self.definitions(columns.into())))
    }

    #[track_caller]
    pub fn prepare(&mut self, sql: &str) -> u32 {
        self.try_prepare(sql).unwrap().0
    }

    pub fn execute(&mut self, id: u32, values: &[Bound]) -> Answer {
        self.command(com::EXECUTE, &execution(id, values, true)).answer()
    }

    /// Prepares, executes and closes.
    #[track_caller]
    pub fn run(&mut self, sql: &str, values: &[Bound]) -> Answer {
        let id = self.prepare(sql);
        let answer = self.execute(id, values);
        self.command(com::CLOSE, &id.to_le_bytes());
        answer
    }

    pub fn long_data(&mut self, id: u32, parameter: u16, data: &[u8]) {
        let body = [&id.to_le_bytes()[..], &parameter.to_le_bytes(), data].concat();
        self.command(com::LONG_DATA, &body);
    }

    /// Asserts that no answer is missing or left over.
    #[track_caller]
    pub fn assert_in_step(&mut self) {
        assert_eq!(self.query("select 'in step'").value(), "in step");
    }

    /// Asserts that the other side sends nothing more, and closes.
    #[track_caller]
    pub fn assert_closed(&mut self) {
        match self.socket.read(&mut [0]) {
            Ok(read) => assert_eq!(read, 0, "the connection is still open"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
        }
    }
}
