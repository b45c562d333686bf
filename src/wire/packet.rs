//! Receives a command's packet within the limits of size, time and memory.
//!
//! Memory is reserved as bytes arrive, not as a header announces them. When there is no room, the
//! rest of the packet is skipped, so that the client can be told and can go on.

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use super::memory::{ALLOWANCE, Usage};
use super::transport::{Disconnect, Transport};
use crate::budget::Reservation;
use crate::error::{Error, Kind, Result};

/// Bytes of a packet, and the memory that the whole packet counts for.
pub(super) struct Payload {
    pub bytes: Bytes,
    pub memory: Usage,
}

/// A command as it was received.
pub(super) struct Packet {
    pub payload: Payload,
    /// Set if there was no memory for the packet. The payload is then only its start.
    pub refusal: Option<Error>,
}

impl Payload {
    /// Keeps a part of the bytes, without copying it.
    pub fn narrow(self, part: &[u8]) -> Self {
        Self { bytes: self.bytes.slice_ref(part), ..self }
    }
}

impl Packet {
    /// See [`Payload::narrow`].
    pub fn narrow(self, part: &[u8]) -> Self {
        Self { payload: self.payload.narrow(part), ..self }
    }

    /// The payload, if all of it was kept.
    pub fn complete(self) -> Result<Payload> {
        self.refusal.map_or(Ok(self.payload), Err)
    }
}

/// Reads one packet. `reservation` is shown its start, which decides the priority of its memory.
pub(super) async fn receive(
    transport: &mut Transport,
    reservation: impl FnOnce(&[u8]) -> Reservation,
) -> Result<Packet, Disconnect> {
    let limits = transport.limits();
    let mut deadline = Instant::now() + limits.client_timeout;
    let too_slow = |_| {
        let limit = limits.client_timeout;
        let message =
            format!("A packet took more than {limit:?} to arrive (limits.client_timeout).");
        Kind::SlowClient.error(message)
    };
    let (mut incoming, mut bytes) = (transport.incoming(limits.packet_bytes), Vec::new());
    timeout_at(deadline, incoming.read(&mut bytes, ALLOWANCE)).await.map_err(too_slow)??;

    let mut memory = Usage::with_allowance(reservation(&bytes));
    let mut outcome = memory.grow(bytes.len()).await;
    while outcome.is_ok() {
        let announced = timeout_at(deadline, incoming.more()).await.map_err(too_slow)??;
        if announced == 0 {
            break;
        }
        // Growing by half keeps the copying linear, and the memory close to what has been sent.
        let (step, before) = (announced.min(bytes.len() / 2), Instant::now());
        outcome = memory.enlarge(&mut bytes, step).await;
        deadline += before.elapsed(); // The wait for memory is not the client's doing.
        if outcome.is_ok() {
            timeout_at(deadline, incoming.read(&mut bytes, step)).await.map_err(too_slow)??;
        }
    }
    if outcome.is_err() {
        let surplus = bytes.len().saturating_sub(ALLOWANCE);
        bytes = bytes[..bytes.len() - surplus].to_vec();
        memory.shrink(surplus);
        timeout_at(deadline, incoming.skip()).await.map_err(too_slow)??;
    }
    Ok(Packet { payload: Payload { bytes: bytes.into(), memory }, refusal: outcome.err() })
}
