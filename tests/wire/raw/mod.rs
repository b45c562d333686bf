//! A client that shows every packet, and sends whatever it is told to. It shares no code with the
//! proxy, and speaks to plain MySQL too.

mod packets;

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use bytes::Buf;
use mysql_async::Opts;
pub use packets::*;

use crate::support::{PATIENCE, Proxy, Server};

pub struct Raw {
    pub socket: TcpStream,
    /// The number of the next frame, which every frame that arrives must have.
    pub sequence: u8,
    pub greeting: Greeting,
    deprecates_eof: bool,
}

impl Raw {
    /// Connects, and reads nothing.
    pub fn dial(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, sequence: 0, greeting: Greeting::default(), deprecates_eof: false }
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
        Self::admin_with(server, OPERATOR)
    }

    /// The same, with all of `hello` but its user and password.
    pub fn admin_with(server: &Server, hello: Hello) -> Self {
        let options = Opts::from(server.admin_options());
        let (user, password) = (options.user().unwrap(), options.pass().unwrap());
        Self::logged_in(server.address(), Hello { user, password, ..hello })
    }

    #[track_caller]
    pub fn logged_in(address: SocketAddr, hello: Hello) -> Self {
        let mut raw = Self::connect(address);
        raw.log_in(hello).ok();
        raw
    }

    pub fn log_in(&mut self, hello: Hello) -> Answer {
        self.deprecates_eof = hello.flags & self.greeting.flags & client::DEPRECATE_EOF != 0;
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
        let mut last_salt = self.greeting.salt.clone();
        loop {
            match &self.packet()[..] {
                [1, 3] => {}
                [1, 4] => self.send(&[2]),
                [1, key @ ..] => self.send(&hello.encrypted(key, &last_salt)),
                [0xfe, switch @ .., 0] => {
                    let (plugin, salt) = str::from_utf8(switch).unwrap().split_once('\0').unwrap();
                    self.send(&hello.token(plugin, salt.as_bytes()));
                    last_salt = salt.into();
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

    /// Packets up to an EOF, or the OK that stands for it, and its warnings and status.
    pub fn until_eof(&mut self) -> (Vec<Vec<u8>>, u16, u16) {
        let mut packets = Vec::new();
        loop {
            let packet = self.packet();
            if let (false, &[0xfe, a, b, c, d]) | (true, &[0xfe, 0, 0, c, d, a, b]) =
                (self.deprecates_eof, &packet[..])
            {
                return (packets, u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
            }
            assert_ne!(packet[0], 0xff, "{}", String::from_utf8_lossy(&packet));
            packets.push(packet);
        }
    }

    fn definitions(&mut self, count: usize) -> Vec<Definition> {
        let definitions = (0..count).map(|_| Definition::parse(&self.packet())).collect();
        if count > 0 && !self.deprecates_eof {
            assert_eq!(self.until_eof().0.len(), 0);
        }
        definitions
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

    /// Executes with a read-only cursor. The answer has the columns, and no rows.
    pub fn open_cursor(&mut self, id: u32, values: &[Bound]) -> Answer {
        let mut body = execution(id, values, true);
        body[4] = 1;
        let first = self.command(com::EXECUTE, &body).packet();
        if matches!(first[0], 0x00 | 0xff) {
            return self.answer_from(&first);
        }
        let columns = (0..first[0]).map(|_| Definition::parse(&self.packet())).collect();
        let (rows, warnings, status) = self.until_eof();
        Answer { columns, rows, warnings, status, ..Answer::default() }
    }

    /// Sends a `COM_STMT_FETCH`, and reads nothing.
    pub fn fetch(&mut self, id: u32, count: u32) -> &mut Self {
        self.command(com::FETCH, &[id.to_le_bytes(), count.to_le_bytes()].concat())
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
