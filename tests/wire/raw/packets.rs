//! What [`super::Raw`] sends and receives.

use bytes::{Buf, BufMut};
use rsa::PublicKey;
use rsa::pkcs8::DecodePublicKey;
use sha1::{Digest as _, Sha1};
use sha2::{Digest, Sha256};

use crate::support::PASSWORD;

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
    pub const COMPRESS: u32 = 0x20;
    pub const SSL: u32 = 0x800;
    pub const MULTI_STATEMENTS: u32 = 0x1_0000;
    pub const PLUGIN_AUTH: u32 = 0x8_0000;
    pub const DEPRECATE_EOF: u32 = 0x100_0000;
    /// zstd, session tracking and query attributes.
    pub const NOT_OFFERED: u32 = 0x400_0000 | 0x80_0000 | 0x800_0000;
    /// Protocol 4.1 with a database, transactions, several results and plugins.
    pub const USUAL: u32 = 0x6_a20d | PLUGIN_AUTH;
}

/// Status flags.
pub mod status {
    pub const IN_TRANSACTION: u16 = 1;
    pub const AUTOCOMMIT: u16 = 2;
    pub const MORE_RESULTS: u16 = 8;
    pub const CURSOR_EXISTS: u16 = 0x40;
    pub const LAST_ROW_SENT: u16 = 0x80;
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
    /// Whether it hashes the salt first in a proof of `caching_sha2_password`, as some drivers do.
    pub miscomputes: bool,
}

pub const OPERATOR: Hello = Hello {
    user: "operator",
    password: PASSWORD,
    database: "",
    plugin: SHA2,
    flags: client::USUAL,
    collation: 255,
    miscomputes: false,
};

impl Hello<'_> {
    pub fn token(&self, plugin: &str, salt: &[u8]) -> Vec<u8> {
        let xor = |a: &[u8], b: &[u8]| a.iter().zip(b).map(|(a, b)| a ^ b).collect();
        let (sha1, sha2) = (Sha1::digest(self.password), Sha256::digest(self.password));
        match plugin {
            _ if self.password.is_empty() => Vec::new(),
            NATIVE => xor(&sha1, &Sha1::digest([salt, &Sha1::digest(sha1)].concat())),
            SHA2 if self.miscomputes => {
                xor(&sha2, &Sha256::digest([salt, &Sha256::digest(sha2)].concat()))
            }
            SHA2 => xor(&sha2, &Sha256::digest([&Sha256::digest(sha2), salt].concat())),
            _ => b"another plugin's".to_vec(),
        }
    }

    /// The password for a full login, under the server's key in PEM.
    pub fn encrypted(&self, key: &[u8], salt: &[u8]) -> Vec<u8> {
        let key = PublicKey::from_public_key_pem(str::from_utf8(key).unwrap()).unwrap();
        let password = self.password.bytes().chain([0]);
        let salted: Vec<_> = password.zip(salt.iter().cycle()).map(|(a, b)| a ^ b).collect();
        key.oaep_encrypt::<Sha1>(&salted).unwrap().to_vec()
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

pub(super) fn string(bytes: &[u8]) -> Vec<u8> {
    match u8::try_from(bytes.len()) {
        Ok(short @ ..0xfb) => [&[short], bytes].concat(),
        _ => [&[0xfe], &(bytes.len() as u64).to_le_bytes()[..], bytes].concat(),
    }
}

pub(super) fn take_length(bytes: &mut &[u8]) -> u64 {
    match bytes.get_u8() {
        0xfc => bytes.get_uint_le(2),
        0xfd => bytes.get_uint_le(3),
        0xfe => bytes.get_u64_le(),
        short => short.into(),
    }
}

pub(super) fn take_string(bytes: &mut &[u8]) -> String {
    let length = take_length(bytes) as usize;
    String::from_utf8_lossy(bytes.split_off(..length).unwrap()).into_owned()
}
