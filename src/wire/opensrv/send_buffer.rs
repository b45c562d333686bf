//! The frames that wait to be sent to one client.
//!
//! The crate writes into a [`SendBuffer`] as if it were the socket. Before one of its writers is
//! called, a [`Correction`] is queued for each packet that it will write, so the buffer never has to
//! guess what a packet is. Rows find the queue empty, and pass unchanged.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;

use super::corrections::{Correction, EofStyle};

/// The most that one frame holds. A packet ends with its first frame that holds less.
pub(in crate::wire) const FULL_FRAME: usize = opensrv_mysql::U24_MAX;
/// The capacity of the queue of corrections that a connection keeps between commands.
const IDLE_CORRECTIONS: usize = 8;

/// A shared handle, because the crate owns its writer while the transport does the sending.
#[derive(Clone, Default)]
pub(in crate::wire) struct SendBuffer(Arc<Mutex<Frames>>);

#[derive(Default)]
struct Frames {
    bytes: Vec<u8>,
    /// The sequence id of the next frame, in either direction.
    sequence: u8,
    /// The last frame was full, so its packet has not ended.
    in_packet: bool,
    corrections: VecDeque<Correction>,
    eof_style: EofStyle,
}

impl Frames {
    fn put_frame(&mut self, payload: &[u8]) {
        let [low, middle, high, ..] = payload.len().to_le_bytes();
        self.bytes.extend_from_slice(&[low, middle, high, self.sequence]);
        self.bytes.extend_from_slice(payload);
        self.sequence = self.sequence.wrapping_add(1);
        self.in_packet = payload.len() == FULL_FRAME;
    }

    fn put_packet(&mut self, mut payload: &[u8]) {
        while let Some(frame) = payload.split_off(..FULL_FRAME) {
            self.put_frame(frame);
        }
        self.put_frame(payload);
    }

    fn put_corrected(&mut self, payload: &[u8]) -> io::Result<()> {
        match self.corrections.pop_front() {
            None => self.put_frame(payload),
            Some(correction) => {
                if let Some(packet) = correction.apply(payload)? {
                    self.put_packet(&packet);
                }
            }
        }
        Ok(())
    }
}

impl SendBuffer {
    fn frames(&self) -> MutexGuard<'_, Frames> {
        crate::lock(&self.0)
    }

    /// Adds a packet that the crate has no writer for.
    pub fn push(&self, payload: &[u8]) {
        self.frames().put_packet(payload);
    }

    /// Queues the correction for the first of the crate's coming packets that has none yet.
    pub(super) fn correct(&self, correction: Correction) {
        self.frames().corrections.push_back(correction);
    }

    /// Adds the empty frame after a row that filled its last one. Returns the bytes that wait.
    pub(super) fn end_row(&self) -> usize {
        let mut frames = self.frames();
        if frames.in_packet {
            frames.put_frame(&[]);
        }
        frames.bytes.len()
    }

    pub(super) fn eof_style(&self) -> EofStyle {
        self.frames().eof_style
    }

    pub fn set_eof_style(&self, style: EofStyle) {
        self.frames().eof_style = style;
    }

    pub fn sequence(&self) -> u8 {
        self.frames().sequence
    }

    pub fn set_sequence(&self, sequence: u8) {
        self.frames().sequence = sequence;
    }

    /// Makes room for so many bytes at once.
    pub(super) fn reserve(&self, bytes: usize) {
        self.frames().bytes.reserve(bytes);
    }

    /// Takes the bytes that wait. Their memory goes with them, so an idle client keeps none.
    pub fn take(&self) -> Vec<u8> {
        let mut frames = self.frames();
        frames.corrections.shrink_to(IDLE_CORRECTIONS);
        std::mem::take(&mut frames.bytes)
    }
}

impl AsyncWrite for SendBuffer {
    /// The crate writes each frame with one call, as its header and its payload. The header is made
    /// anew, since the crate counts its sequence ids from those of the stubs.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        frame: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let [header, payload] = frame else {
            return Poll::Ready(Err(io::Error::other("opensrv-mysql wrote part of a frame")));
        };
        Poll::Ready(self.frames().put_corrected(payload).map(|()| header.len() + payload.len()))
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
