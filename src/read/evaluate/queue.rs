//! Bounds the queries under evaluation: their number, and what they make one shard's server hold.
//!
//! Each [`Lane`] has a queue of its own, so that heavy SELECTs cannot hold up an UPDATE, nor either
//! a stop.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::cluster::Address;
use crate::config::Limits;
use crate::fleet::Lane;
use crate::lock;
use crate::plan::{SHARD_LIMIT_MIB, ServerLoad};

/// A query that holds no more than this waits for no heavy one. Only their number bounds these.
const LIGHT_MIB: u32 = 8;

pub(crate) struct Evaluations {
    reads: EvaluationQueue,
    writes: EvaluationQueue,
    urgent: EvaluationQueue,
}

pub(super) struct EvaluationQueue {
    places: Semaphore,
    /// For each server that has heavy queries: the mebibytes that are left for more.
    room: Arc<Mutex<HashMap<Address, Weak<Semaphore>>>>,
}

/// A query's share of a server, which is given back on drop.
pub(super) struct Room(Option<OwnedSemaphorePermit>);

/// The room that a query needs: none if it is light, or for a configured evaluator.
fn mebibytes(load: Option<ServerLoad>) -> u32 {
    load.map(|load| load.mib).filter(|mib| *mib > LIGHT_MIB).unwrap_or(0)
}

impl Evaluations {
    pub fn new(limits: &Limits) -> Self {
        let queue = |room| EvaluationQueue { places: Semaphore::new(limits.evaluations), room };
        let of_writes = Arc::default();
        Self {
            reads: queue(Arc::default()),
            urgent: queue(Arc::clone(&of_writes)),
            writes: queue(of_writes),
        }
    }

    pub(super) fn queue(&self, lane: Lane) -> &EvaluationQueue {
        match lane {
            Lane::Read => &self.reads,
            Lane::Write | Lane::Prepared => &self.writes,
            Lane::Urgent => &self.urgent,
        }
    }
}

impl EvaluationQueue {
    /// Waits until fewer than `limits.evaluations` queries are under way.
    pub async fn place(&self) -> Option<SemaphorePermit<'_>> {
        self.places.acquire().await.ok()
    }

    /// Waits until a shard's server has room for a query.
    pub async fn room(&self, server: &Address, load: Option<ServerLoad>) -> Room {
        match mebibytes(load) {
            0 => Room(None),
            needed => Room(self.room_of(server).acquire_many_owned(needed).await.ok()),
        }
    }

    /// Makes a query's room enough for a greater load, if that needs no wait.
    pub fn try_grow(&self, room: &mut Room, server: &Address, load: ServerLoad) -> bool {
        let held = room.0.as_ref().map_or(0, |it| it.num_permits() as u32);
        let needed = mebibytes(Some(load)).saturating_sub(held);
        if needed == 0 {
            return true;
        }
        let Ok(mut more) = self.room_of(server).try_acquire_many_owned(needed) else {
            return false;
        };
        room.0.take().into_iter().for_each(|held| more.merge(held));
        room.0 = Some(more);
        true
    }

    fn room_of(&self, server: &Address) -> Arc<Semaphore> {
        let mut servers = lock(&self.room);
        servers.retain(|_, room| room.strong_count() > 0);
        servers.get(server).and_then(Weak::upgrade).unwrap_or_else(|| {
            let room = Arc::new(Semaphore::new(SHARD_LIMIT_MIB as usize));
            servers.insert(server.clone(), Arc::downgrade(&room));
            room
        })
    }
}
