//! The protocol's basic types: little-endian and length-encoded integers, and strings.

use bytes::BufMut;

use crate::error::{Error, Kind, Result};

/// Takes a payload apart. Reading past its end is an error, never a panic.
pub(super) struct Reader<'a>(pub &'a [u8]);

fn truncated() -> Error {
    Kind::MalformedPacket.error("Malformed packet: it ends before its last field.")
}

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(truncated)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(*array)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    /// An unsigned integer of at most eight bytes.
    pub fn uint(&mut self, width: usize) -> Result<u64> {
        Ok(self.bytes(width)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    /// A string after its one-byte length.
    pub fn short_string(&mut self) -> Result<&'a [u8]> {
        let length = self.u8()?;
        self.bytes(length.into())
    }

    /// A string after its length-encoded length.
    pub fn string(&mut self) -> Result<&'a [u8]> {
        let length = match self.u8()? {
            0xfc => self.uint(2)?,
            0xfd => self.uint(3)?,
            0xfe => self.uint(8)?,
            short => short.into(),
        };
        self.bytes(length.try_into().map_err(|_| truncated())?)
    }

    /// A string up to a NUL, or to the end: clients leave out the last terminator of a packet.
    pub fn terminated(&mut self) -> &'a [u8] {
        let mut parts = self.0.splitn(2, |&byte| byte == 0);
        let string = parts.next().unwrap_or_default();
        self.0 = parts.next().unwrap_or_default();
        string
    }
}

/// Appends the types that [`BufMut`] lacks.
pub(super) trait Put: BufMut {
    /// A length-encoded integer.
    fn put_length(&mut self, number: u64) {
        let (marker, width) = match number {
            0..0xfb => return self.put_u8(number as u8),
            0xfb..0x1_0000 => (0xfc, 2),
            0x1_0000..0x100_0000 => (0xfd, 3),
            _ => (0xfe, 8),
        };
        self.put_u8(marker);
        self.put_uint_le(number, width);
    }

    /// A string after its length-encoded length.
    fn put_string(&mut self, string: &[u8]) {
        self.put_length(string.len() as u64);
        self.put_slice(string);
    }

    /// A string and a NUL.
    fn put_terminated(&mut self, string: &[u8]) {
        self.put_slice(string);
        self.put_u8(0);
    }
}

impl<B: BufMut> Put for B {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_round_trip_at_each_width_of_length() {
        for (length, prefix) in [(250, 1), (251, 3), (0xffff, 3), (0x1_0000, 4), (0x100_0000, 9)] {
            let mut packet = Vec::new();
            packet.put_string(&vec![7; length]);
            assert_eq!(packet.len(), prefix + length);
            assert_eq!(Reader(&packet).string().unwrap().len(), length);
            assert_eq!(Reader(&packet[..packet.len() - 1]).string().unwrap_err().code(), 1835);
        }
    }
}
