//! Counts what a connection holds against `limits.memory_bytes`, before it is allocated.
//!
//! Counted are a command's packet and decoded parameters, open prepared statements, long data,
//! cursors, and the copies of a response on its way out. A command and a response each have a small allowance
//! that is not counted, so that KILL, PING and short statements get through when memory is full.

use crate::budget::Reservation;
use crate::error::Result;

/// What a command, a response, or a connection's prepared statements may hold without counting.
pub(super) const ALLOWANCE: usize = 16 << 10;

/// The bytes that one thing holds. Those beyond its allowance are reserved until this is dropped.
pub(super) struct Usage {
    reservation: Reservation,
    allowance: usize,
    bytes: usize,
}

impl Usage {
    pub fn with_allowance(reservation: Reservation) -> Self {
        Self { reservation, allowance: ALLOWANCE, bytes: 0 }
    }

    /// An empty usage of the same priority, with no allowance.
    pub fn sibling(&self) -> Self {
        Self { reservation: self.reservation.sibling(), allowance: 0, bytes: 0 }
    }

    /// Counts so many bytes more. Waits briefly if there is no room, and then fails.
    pub async fn grow(&mut self, bytes: usize) -> Result<()> {
        let counted = (self.bytes + bytes).saturating_sub(self.allowance);
        reserve(&self.reservation, counted - self.reservation.bytes()).await?;
        self.bytes += bytes;
        Ok(())
    }

    pub fn shrink(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_sub(bytes);
        self.reservation.shrink_to(self.bytes.saturating_sub(self.allowance));
    }

    /// Counts the bytes that were within the allowance too.
    pub async fn give_up_allowance(&mut self) -> Result<()> {
        self.allowance = 0;
        self.grow(0).await
    }

    /// Adds to a buffer's capacity, and counts that first.
    pub async fn enlarge(&mut self, buffer: &mut Vec<u8>, bytes: usize) -> Result<()> {
        self.grow(bytes).await?;
        buffer.reserve_exact(buffer.capacity() - buffer.len() + bytes);
        Ok(())
    }
}

/// Adds the buffers of a response, beyond their allowance, to the reservation of its statement.
pub(super) async fn reserve_response(reservation: &Reservation, bytes: usize) -> Result<()> {
    reserve(reservation, bytes.saturating_sub(ALLOWANCE)).await
}

async fn reserve(reservation: &Reservation, bytes: usize) -> Result<()> {
    // Even no bytes would be refused while urgent statements fill the memory.
    if bytes == 0 { Ok(()) } else { reservation.grow_or_wait(bytes).await }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::{Memory, Priority};

    #[tokio::test]
    async fn the_allowance_is_free_even_when_memory_is_full() {
        let memory = Memory::new(400);
        let urgent = memory.reservation(Priority::Urgent);
        urgent.grow(400).unwrap();
        let mut usage = Usage::with_allowance(memory.reservation(Priority::Ordinary));
        usage.grow(ALLOWANCE).await.unwrap();
        assert_eq!(usage.grow(301).await.unwrap_err().code(), 1104);

        drop(urgent);
        usage.grow(300).await.unwrap();
        assert_eq!(memory.reserved(), 300);
        usage.shrink(ALLOWANCE + 100);
        assert_eq!(memory.reserved(), 0);
        usage.give_up_allowance().await.unwrap();
        assert_eq!(memory.reserved(), 200);
    }
}
