//! One bound on the memory that all clients' statements hold together: `limits.memory_bytes`.
//!
//! Whatever grows with a client's input or with the fleet is counted in a [`Reservation`] before it
//! is allocated, and is given back when the reservation is dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::error::{Error, Kind, Result};

/// How long [`Reservation::grow_or_wait`] waits for others to give memory back.
const PATIENCE: Duration = Duration::from_secs(1);

/// The memory of the whole process, and how much of it is reserved.
#[derive(Debug)]
pub(crate) struct Memory {
    limit: AtomicUsize,
    reserved: AtomicUsize,
    freed: Notify,
}

/// How much of the limit a statement may fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Priority {
    /// Three quarters.
    Ordinary,
    /// All of it, so that an operator can stop a workflow however much others are reading.
    Urgent,
}

/// Bytes that count against the limit until this is dropped.
#[derive(Debug)]
pub(crate) struct Reservation {
    memory: Arc<Memory>,
    bytes: AtomicUsize,
    urgent: AtomicBool,
}

impl Memory {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit: limit.into(), reserved: 0.into(), freed: Notify::new() })
    }

    /// Takes the limit of a reloaded configuration. What is reserved stays so.
    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    pub fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    /// An empty reservation.
    pub fn reservation(self: &Arc<Self>, priority: Priority) -> Reservation {
        let urgent = (priority == Priority::Urgent).into();
        Reservation { memory: self.clone(), bytes: 0.into(), urgent }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Another reservation of the same priority, for something that is freed sooner or later.
    pub fn sibling(&self) -> Self {
        let urgent = self.urgent.load(Relaxed).into();
        Self { memory: self.memory.clone(), bytes: 0.into(), urgent }
    }

    /// Moves all that is reserved here into a new reservation.
    pub fn take(&self) -> Self {
        let taken = self.sibling();
        taken.bytes.store(self.bytes.swap(0, Relaxed), Relaxed);
        taken
    }

    /// Grows or shrinks to so many bytes.
    pub fn resize(&self, bytes: usize) -> Result<()> {
        self.shrink_to(bytes);
        match bytes - self.bytes() {
            0 => Ok(()),
            more => self.grow(more),
        }
    }

    /// Sets the priority of further growth.
    pub fn set_priority(&self, priority: Priority) {
        self.urgent.store(priority == Priority::Urgent, Relaxed);
    }

    /// Reserves so many bytes more, or refuses at once.
    pub fn grow(&self, bytes: usize) -> Result<()> {
        let ceiling = self.ceiling();
        let add = |reserved: usize| reserved.checked_add(bytes).filter(|sum| *sum <= ceiling);
        self.memory
            .reserved
            .fetch_update(Relaxed, Relaxed, add)
            .map_err(|_| self.refusal(bytes))?;
        self.bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }

    /// The same, but waits briefly for room. It suits the start of a statement: two that wait while
    /// they hold much would only wait for each other.
    pub async fn grow_or_wait(&self, bytes: usize) -> Result<()> {
        let until = Instant::now() + PATIENCE;
        loop {
            let freed = self.memory.freed.notified();
            let grown = self.grow(bytes);
            if grown.is_ok() || !self.could_fit(bytes) || Instant::now() >= until {
                return grown;
            }
            let _ = timeout_at(until, freed).await;
        }
    }

    /// Gives back all but so many bytes.
    pub fn shrink_to(&self, bytes: usize) {
        let surplus = self.bytes.fetch_min(bytes, Relaxed).saturating_sub(bytes);
        if surplus > 0 {
            self.memory.reserved.fetch_sub(surplus, Relaxed);
            self.memory.freed.notify_waiters();
        }
    }

    /// Gives back, when the guard is dropped, what is reserved from now on.
    pub fn scope(&self) -> impl Drop + '_ {
        struct GiveBack<'a>(&'a Reservation, usize);
        impl Drop for GiveBack<'_> {
            fn drop(&mut self) {
                self.0.shrink_to(self.1);
            }
        }
        GiveBack(self, self.bytes())
    }

    fn ceiling(&self) -> usize {
        let limit = self.memory.limit.load(Relaxed);
        if self.urgent.load(Relaxed) { limit } else { limit / 4 * 3 }
    }

    /// Whether there would be room if nobody else held any memory.
    fn could_fit(&self, bytes: usize) -> bool {
        self.bytes().saturating_add(bytes) <= self.ceiling()
    }

    fn refusal(&self, bytes: usize) -> Error {
        let limit = self.memory.limit.load(Relaxed);
        match self.could_fit(bytes) {
            true => Kind::OutOfMemory.error(format!(
                "Other statements hold the proxy's memory (limits.memory_bytes is {limit}). Try \
                 again; SHOW PROCESSLIST lists the clients."
            )),
            false => Kind::TooBig.error(format!(
                "The statement needs more memory than one may have (limits.memory_bytes is \
                 {limit}). Name a workflow or a shard, select fewer columns, or send less at once."
            )),
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_quarter_is_for_urgent_statements() {
        let memory = Memory::new(400);
        let [first, second] = [(); 2].map(|()| memory.reservation(Priority::Ordinary));
        first.grow(300).unwrap();
        assert_eq!(first.grow(1).unwrap_err().kind(), Kind::TooBig);
        assert_eq!(second.grow(1).unwrap_err().kind(), Kind::OutOfMemory);

        let urgent = memory.reservation(Priority::Urgent);
        urgent.grow(100).unwrap();
        assert_eq!(urgent.grow(1).unwrap_err().kind(), Kind::OutOfMemory);
        first.shrink_to(50);
        drop(urgent);
        assert_eq!(memory.reserved(), 50);
    }

    #[tokio::test]
    async fn a_statement_waits_for_memory_that_is_given_back() {
        let memory = Memory::new(400);
        let [first, second] = [(); 2].map(|()| memory.reservation(Priority::Ordinary));
        first.grow(300).unwrap();
        let (grown, ()) = tokio::join!(biased; second.grow_or_wait(200), async { drop(first) });
        assert_eq!((grown, memory.reserved()), (Ok(()), 200));
    }
}
