//! `CLIENT_COMPRESS`: after the login, the stream of packets travels in frames that zlib may have
//! packed. Some drivers use it once they are told to, whether the server has offered it or not.

use std::io::{self, Write};

use bytes::{Buf, BufMut, BytesMut};
use flate2::write::ZlibEncoder;
use flate2::{Decompress, FlushDecompress, Status};

use crate::error::{Error, Kind, Result};

/// A frame's length, its sequence id, and its length when unpacked, which is 0 if it is not packed.
const HEADER_BYTES: usize = 7;
/// As in MySQL, less than this is not worth packing.
const LEAST_PACKED: usize = 50;

/// Both directions of one connection.
pub(super) struct Compression {
    /// Bytes from the socket that are not yet unpacked.
    pub received: BytesMut,
    /// The sequence id of the next frame, in either direction.
    pub sequence: u8,
    frame: Option<Frame>,
}

/// A frame that is being read.
struct Frame {
    /// How many of its bytes are yet to come from the socket.
    unread: usize,
    /// How many bytes it is yet to give.
    promised: usize,
    /// `None` if the frame is not packed.
    zlib: Option<Decompress>,
}

/// How far one read of a frame has got.
enum FrameProgress {
    /// Nowhere: more must be received.
    Starved,
    Advanced,
    Ended,
}

impl Compression {
    /// `received` is what the client has sent behind its login.
    pub fn new(received: BytesMut) -> Self {
        Self { received, sequence: 0, frame: None }
    }

    /// Unpacks at most `most` bytes of what has been received, so that a small frame cannot fill the
    /// memory. Returns whether there are new bytes to use; if not, more must be received.
    ///
    /// A frame's last bytes are not to be used until its checksum has come and is right.
    pub fn unpack(&mut self, plain: &mut BytesMut, most: usize) -> Result<bool> {
        while self.frame.is_none() && self.received.len() >= HEADER_BYTES {
            let length = self.received.get_uint_le(3) as usize;
            self.sequence = self.received.get_u8().wrapping_add(1);
            self.frame = match (length, self.received.get_uint_le(3) as usize) {
                (0, 0) => None,
                (unread, 0) => Some(Frame { unread, promised: unread, zlib: None }),
                (unread, promised) => {
                    Some(Frame { unread, promised, zlib: Some(Decompress::new(true)) })
                }
            };
        }
        let Some(frame) = &mut self.frame else { return Ok(false) };
        let before = plain.len();
        loop {
            match frame.read(&mut self.received, plain, most)? {
                FrameProgress::Starved => return Ok(false),
                FrameProgress::Advanced if plain.len() == before || frame.promised == 0 => {}
                FrameProgress::Advanced => return Ok(true),
                FrameProgress::Ended => {
                    self.frame = None;
                    return Ok(true);
                }
            }
        }
    }

    /// The frame for some bytes, which must be under 16 MiB.
    pub fn pack(&mut self, plain: &[u8]) -> io::Result<Vec<u8>> {
        let mut packed = None;
        if plain.len() >= LEAST_PACKED {
            let mut zlib = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
            zlib.write_all(plain)?;
            packed = Some(zlib.finish()?).filter(|packed| packed.len() < plain.len());
        }
        let (body, unpacked) = packed.as_deref().map_or((plain, 0), |body| (body, plain.len()));
        let mut frame = Vec::with_capacity(HEADER_BYTES + body.len());
        frame.put_uint_le(body.len() as u64, 3);
        frame.put_u8(self.sequence);
        frame.put_uint_le(unpacked as u64, 3);
        frame.put_slice(body);
        self.sequence = self.sequence.wrapping_add(1);
        Ok(frame)
    }
}

impl Frame {
    /// Moves at most `most` bytes from `received` to `plain`.
    fn read(
        &mut self,
        received: &mut BytesMut,
        plain: &mut BytesMut,
        most: usize,
    ) -> Result<FrameProgress> {
        let input = &received[..self.unread.min(received.len())];
        let has_all = input.len() == self.unread;
        let (taken, given, ended) = match &mut self.zlib {
            None => {
                let count = input.len().min(most);
                plain.extend_from_slice(&input[..count]);
                (count, count, count == self.unread)
            }
            Some(zlib) => {
                let (before, mut output) = (zlib.total_in(), Vec::with_capacity(most));
                let status = zlib.decompress_vec(input, &mut output, FlushDecompress::None);
                let ended = status.map_err(|_| corrupt())? == Status::StreamEnd;
                plain.extend_from_slice(&output);
                ((zlib.total_in() - before) as usize, output.len(), ended)
            }
        };
        received.advance(taken);
        self.unread -= taken;
        self.promised = self.promised.checked_sub(given).ok_or_else(corrupt)?;
        match (ended, taken + given) {
            (true, _) if self.unread > 0 || self.promised > 0 => Err(corrupt()),
            (true, _) => Ok(FrameProgress::Ended),
            (false, 0) if has_all => Err(corrupt()),
            (false, 0) => Ok(FrameProgress::Starved),
            (false, _) => Ok(FrameProgress::Advanced),
        }
    }
}

fn corrupt() -> Error {
    Kind::MalformedPacket.error("Malformed packet: it cannot be uncompressed.")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What can be used of these bytes when they arrive `step` at a time.
    fn unpacked(frames: &[u8], step: usize) -> Result<Vec<u8>> {
        let (mut reader, mut plain, mut usable) =
            (Compression::new(BytesMut::new()), BytesMut::new(), 0);
        for piece in frames.chunks(step) {
            reader.received.extend_from_slice(piece);
            while reader.unpack(&mut plain, 128)? {
                usable = plain.len();
            }
        }
        Ok(plain[..usable].to_vec())
    }

    fn frame(plain: &[u8]) -> Vec<u8> {
        Compression::new(BytesMut::new()).pack(plain).unwrap()
    }

    #[test]
    fn frames_unpack_however_they_arrive() {
        let noise: Vec<u8> = (0..500).map(|_| rand::random()).collect();
        let parts = [&b"short"[..], &[b'x'; 1000], b"", &noise, &[b'y'; 1 << 16]];
        let frames = parts.map(frame).concat();
        assert!(frames.len() < 2000);
        for step in [1, 2, 7, 100, frames.len()] {
            assert_eq!(unpacked(&frames, step), Ok(parts.concat()), "{step} at a time");
        }
    }

    #[test]
    fn a_frame_is_incomplete_without_its_checksum() {
        let frame = frame(&[b'x'; 1000]);
        for step in [1, frame.len()] {
            assert!(unpacked(&frame[..frame.len() - 1], step).unwrap().len() < 1000);
        }
    }

    #[test]
    fn a_frame_that_is_not_what_its_header_says_is_refused() {
        let good = frame(&[b'x'; 1000]);
        // Its length, its unpacked length, zlib's header, and the checksum.
        for at in [0, 4, HEADER_BYTES, good.len() - 1] {
            for change in [1, u8::MAX] {
                let mut bad = good.clone();
                bad[at] = bad[at].wrapping_add(change);
                for step in [1, bad.len()] {
                    assert_eq!(unpacked(&bad, step), Err(corrupt()), "byte {at}, {step} at a time");
                }
            }
        }
    }
}
