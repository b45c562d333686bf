//! Who may use a shard's connections. `limits.shard_connections` is divided so that reads cannot
//! keep a write waiting, and neither can keep a stop waiting.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Why rows are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Read,
    /// To decide a write: the shard has to be writable.
    Write,
}

/// The kind of work that a step on a shard belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// Up to half of the connections.
    Read,
    /// Up to half, and three quarters together with the reads.
    Write,
    /// An operator's stop, which may use all of them. Whatever may start a stream goes here too: a
    /// stop that overtook a start would be undone by it.
    Urgent,
    /// A read by a write whose transactions are open. It goes on their places: to wait for another
    /// could be to wait for itself.
    Prepared,
}

/// The places on one shard.
pub(super) struct Places {
    reads: Arc<Semaphore>,
    writes: Arc<Semaphore>,
    ordinary: Arc<Semaphore>,
    all: Arc<Semaphore>,
}

/// The right to use one connection, until it is dropped.
pub(super) struct Permit {
    _permits: [Option<OwnedSemaphorePermit>; 3],
}

impl Places {
    pub fn new(connections: usize) -> Self {
        let half = connections.div_ceil(2);
        let [reads, writes, ordinary, all] =
            [half, half, connections - connections / 4, connections]
                .map(|places| Arc::new(Semaphore::new(places)));
        Self { reads, writes, ordinary, all }
    }

    /// Waits for a place, in order of arrival.
    pub async fn take(&self, lane: Lane) -> Permit {
        let Self { reads, writes, ordinary, all } = self;
        let bounds: &[_] = match lane {
            Lane::Read => &[reads, ordinary, all],
            Lane::Write => &[writes, ordinary, all],
            Lane::Urgent => &[all],
            Lane::Prepared => &[],
        };
        let mut permits = [const { None }; _];
        for (permit, &bound) in permits.iter_mut().zip(bounds) {
            *permit = bound.clone().acquire_owned().await.ok();
        }
        Permit { _permits: permits }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn each_lane_leaves_room_for_the_next() {
        let places = Places::new(8);
        let fill = |lane| Vec::from_iter(std::iter::from_fn(|| places.take(lane).now_or_never()));
        let taken = [Lane::Read, Lane::Write, Lane::Urgent].map(fill);
        assert_eq!(taken.each_ref().map(Vec::len), [4, 2, 2]);
        drop(taken);
        assert_eq!([Lane::Write, Lane::Read, Lane::Urgent].map(fill).map(|it| it.len()), [4, 2, 2]);
        assert_eq!(fill(Lane::Urgent).len(), 8);
    }
}
