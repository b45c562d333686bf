//! A minimal MySQL client: blocking sockets, the text protocol, and rows left undecoded.
//!
//! It is the floor, and it is also the proxy's client, so that neither side pays for a driver.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use sha1::{Digest as _, Sha1};
use sha2::{Digest, Sha256};

use crate::support::PATIENCE;

/// LONG_PASSWORD, PROTOCOL_41, TRANSACTIONS, SECURE_CONNECTION, MULTI_STATEMENTS, MULTI_RESULTS and
/// PLUGIN_AUTH.
const CAPABILITIES: u32 = 1 | 1 << 9 | 1 << 13 | 1 << 15 | 1 << 16 | 1 << 17 | 1 << 19;
const MORE_RESULTS: u8 = 8;
const UTF8MB4: u8 = 45;
const COM_QUERY: u8 = 3;

pub struct Connection {
    socket: BufReader<TcpStream>,
    sequence: u8,
}

/// What one or several servers answered.
#[derive(Default)]
pub struct Answer {
    pub affected: u64,
    /// The rows' packets, one after another, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Connection {
    /// Logs in. A MySQL server must have seen the account log in before, and so cached its password.
    pub fn open(address: SocketAddr, user: &str, password: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut this = Self { socket: BufReader::with_capacity(1 << 16, socket), sequence: 0 };

        let greeting = this.packet();
        let (_version, rest) = until_nul(&greeting);
        let (nonce, (plugin, _)) = ([&rest[4..12], &rest[31..43]].concat(), until_nul(&rest[44..]));
        let proof = scramble(plugin, password, &nonce);
        this.write(&[
            &CAPABILITIES.to_le_bytes(),
            &(1_u32 << 24).to_le_bytes(),
            &[UTF8MB4],
            &[0; 23],
            user.as_bytes(),
            &[0, proof.len() as u8],
            &proof,
            plugin,
            &[0],
        ]);
        loop {
            match &this.packet()[..] {
                [0, ..] => return this,
                [1, 3] => {}
                [0xfe, switch @ ..] => {
                    let (plugin, nonce) = until_nul(switch);
                    this.write(&[&scramble(plugin, password, &nonce[..20])]);
                }
                other => panic!("cannot log in to {address}: {}", other.escape_ascii()),
            }
        }
    }

    /// Runs a statement that must succeed.
    pub fn run(&mut self, sql: &str) -> Answer {
        self.attempt(sql).unwrap_or_else(|error| panic!("{sql}\nfailed: {error}"))
    }

    pub fn attempt(&mut self, sql: &str) -> Result<Answer, String> {
        let mut answer = Answer::default();
        self.send(sql);
        self.receive(&mut answer).map(|()| answer)
    }

    fn send(&mut self, sql: &str) {
        self.sequence = 0;
        self.write(&[&[COM_QUERY], sql.as_bytes()]);
    }

    fn receive(&mut self, answer: &mut Answer) -> Result<(), String> {
        while self.receive_result(answer)? & MORE_RESULTS != 0 {}
        Ok(())
    }

    /// Returns the low byte of the server's status.
    fn receive_result(&mut self, answer: &mut Answer) -> Result<u8, String> {
        // An EOF packet follows the columns, and another the rows.
        let (mut first, mut in_rows) = (true, false);
        loop {
            let start = answer.bytes.len();
            self.read(&mut answer.bytes);
            let outcome = match &answer.bytes[start..] {
                [0xff, _, _, message @ ..] => Some(Err(String::from_utf8_lossy(message).into())),
                [0, rest @ ..] if first => {
                    let (affected, rest) = number(rest);
                    answer.affected += affected;
                    Some(Ok(number(rest).1[0]))
                }
                [0xfe, _, _, status, _] => {
                    std::mem::replace(&mut in_rows, true).then_some(Ok(*status))
                }
                _ if in_rows => {
                    answer.ends.push(answer.bytes.len());
                    continue;
                }
                _ => None,
            };
            first = false;
            answer.bytes.truncate(start);
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    fn write(&mut self, parts: &[&[u8]]) {
        let mut packet = vec![0; 4];
        parts.iter().for_each(|part| packet.extend_from_slice(part));
        let length = (packet.len() - 4).to_le_bytes();
        packet[..4].copy_from_slice(&[length[0], length[1], length[2], self.sequence]);
        self.socket.get_mut().write_all(&packet).unwrap();
    }

    fn read(&mut self, onto: &mut Vec<u8>) {
        let mut header = [0; 4];
        self.socket.read_exact(&mut header).unwrap();
        self.sequence = header[3].wrapping_add(1);
        let start = onto.len();
        onto.resize(start + payload_length(header), 0);
        self.socket.read_exact(&mut onto[start..]).unwrap();
    }

    fn packet(&mut self) -> Vec<u8> {
        let mut packet = Vec::new();
        self.read(&mut packet);
        packet
    }
}

/// Sends each connection its statement, and only then reads the answers. The servers work in
/// parallel, and the client spends nothing on threads or polling.
pub fn scatter(connections: &mut [Connection], statements: &[String]) -> Answer {
    assert_eq!(connections.len(), statements.len());
    let mut answer = Answer::default();
    connections.iter_mut().zip(statements).for_each(|(connection, sql)| connection.send(sql));
    connections.iter_mut().for_each(|connection| connection.receive(&mut answer).unwrap());
    answer
}

impl Answer {
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The same for the same rows, in whatever order.
    pub fn digest(&self) -> u64 {
        let hash = |row: &[u8]| {
            let mut hasher = DefaultHasher::new();
            row.hash(&mut hasher);
            hasher.finish()
        };
        self.packets().map(hash).fold(0, u64::wrapping_add)
    }

    /// The values, with `NULL` for NULL.
    pub fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.packets().map(|mut packet| {
            let mut row = Vec::new();
            while !packet.is_empty() {
                let value;
                (value, packet) = match packet {
                    [0xfb, rest @ ..] => (&b"NULL"[..], rest),
                    _ => {
                        let (length, rest) = number(packet);
                        rest.split_at(length as usize)
                    }
                };
                row.push(String::from_utf8_lossy(value).into_owned());
            }
            row
        })
    }

    fn packets(&self) -> impl Iterator<Item = &[u8]> {
        let starts = [&0].into_iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.bytes[start..end])
    }
}

pub fn payload_length([low, middle, high, _sequence]: [u8; 4]) -> usize {
    u32::from_le_bytes([low, middle, high, 0]) as usize
}

/// A length-encoded integer, and what follows it.
fn number(bytes: &[u8]) -> (u64, &[u8]) {
    let width = match bytes[0] {
        0xfc => 2,
        0xfd => 3,
        0xfe => 8,
        small => return (small.into(), &bytes[1..]),
    };
    let (digits, rest) = bytes[1..].split_at(width);
    (digits.iter().rev().fold(0, |number, &digit| number << 8 | u64::from(digit)), rest)
}

fn until_nul(bytes: &[u8]) -> (&[u8], &[u8]) {
    let end = bytes.iter().position(|&byte| byte == 0).unwrap();
    (&bytes[..end], &bytes[end + 1..])
}

fn scramble(plugin: &[u8], password: &str, nonce: &[u8]) -> Vec<u8> {
    let xor = |a: &[u8], b: &[u8]| a.iter().zip(b).map(|(a, b)| a ^ b).collect();
    if plugin == b"mysql_native_password" {
        let once = Sha1::digest(password);
        xor(&once, &Sha1::digest([nonce, &Sha1::digest(once)].concat()))
    } else {
        let once = Sha256::digest(password);
        xor(&once, &Sha256::digest([&Sha256::digest(once), nonce].concat()))
    }
}
