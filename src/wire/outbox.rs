//! The outbound half of the adapter: the packets that wait to be sent, numbered and corrected.
//!
//! The crate writes into an [`Outbox`] as if it were the socket. Before the shim calls one of the
//! crate's writers, it queues a [`Patch`] for each packet. The outbox thus never has to guess what a
//! packet is.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use bytes::BufMut;
use tokio::io::AsyncWrite;

/// The most that one frame holds. A packet ends with its first frame that holds less.
pub(super) const FULL_FRAME: usize = 0xff_ffff;

/// What becomes of a packet that the crate writes.
pub(super) enum Patch {
    Keep,
    Discard,
    Replace(Vec<u8>),
}

/// A handle on one connection's outbound buffer.
#[derive(Clone, Default)]
pub(super) struct Outbox(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    frames: Vec<u8>,
    /// The number of the next frame, in either direction.
    sequence: u8,
    patches: VecDeque<Patch>,
}

impl State {
    fn put_frame(&mut self, payload: &[u8]) {
        let [low, middle, high, ..] = payload.len().to_le_bytes();
        self.frames.put_slice(&[low, middle, high, self.sequence]);
        self.frames.put_slice(payload);
        self.sequence = self.sequence.wrapping_add(1);
    }

    fn put_packet(&mut self, mut payload: &[u8]) {
        while let Some(frame) = payload.split_off(..FULL_FRAME) {
            self.put_frame(frame);
        }
        self.put_frame(payload);
    }
}

impl Outbox {
    fn state(&self) -> MutexGuard<'_, State> {
        crate::lock(&self.0)
    }

    /// Adds a packet of the adapter's own.
    pub fn send(&self, payload: &[u8]) {
        self.state().put_packet(payload);
    }

    /// Says what becomes of the crate's next packet that has no patch yet.
    pub fn expect(&self, patch: Patch) {
        self.state().patches.push_back(patch);
    }

    /// Sends a packet now, in place of one that the crate writes later.
    pub fn preempt(&self, payload: &[u8]) {
        self.send(payload);
        self.expect(Patch::Discard);
    }

    pub fn sequence(&self) -> u8 {
        self.state().sequence
    }

    pub fn set_sequence(&self, sequence: u8) {
        self.state().sequence = sequence;
    }

    /// The bytes that wait.
    pub fn backlog(&self) -> usize {
        self.state().frames.len()
    }

    /// Takes the bytes that wait, and their memory with them.
    pub fn take(&self) -> Vec<u8> {
        let mut state = self.state();
        state.patches.shrink_to(16);
        std::mem::take(&mut state.frames)
    }
}

impl AsyncWrite for Outbox {
    /// The crate writes each frame with one call, as its header and its payload.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        frame: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let [header, payload] = frame else {
            return Poll::Ready(Err(io::Error::other("opensrv-mysql wrote part of a frame")));
        };
        let mut state = self.state();
        match state.patches.pop_front() {
            None | Some(Patch::Keep) => state.put_frame(payload),
            Some(Patch::Discard) => {}
            Some(Patch::Replace(payload)) => state.put_packet(&payload),
        }
        Poll::Ready(Ok(header.len() + payload.len()))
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
