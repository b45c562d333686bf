//! Every write is a change set: for each stream, the values before and after.
//!
//! [`resolve`] and [`undo`] make one, in the turn of its workflows ([`turns`]). [`commit`] locks,
//! checks and writes its rows on all shards, records it in the journal, which is the point of no
//! return, commits, and has the tablets [`reload`]. What a fault leaves pending, [`recovery`]
//! has [`finish`] complete. A client's text never reaches a connection that writes.

mod checks;
mod commit;
mod explain;
mod finish;
mod locked;
mod named;
mod recovery;
mod reload;
mod resolve;
mod turns;
mod undo;

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

pub(crate) use self::commit::{Author, Committed, Staged};
pub(crate) use self::resolve::{Request, Resolved, Tally};
pub(crate) use self::turns::Resolution;
use crate::fleet::Shards;
use crate::journal::Journal;
use crate::read::Evaluations;

/// What changes are made with.
pub(crate) struct Writer {
    pub shards: Shards,
    pub journal: Journal,
    pub evaluations: Evaluations,
    /// The work that no client can stop, and that shutdown waits for.
    tasks: TaskTracker,
    /// A commit holds a connection to one shard while it waits for another's. Fewer commits at
    /// once than a shard has connections cannot deadlock on them.
    commits: Arc<Semaphore>,
}

impl Writer {
    pub fn new(shards: Shards, journal: Journal, tasks: TaskTracker) -> Self {
        let limits = shards.limits();
        let commits = Arc::new(Semaphore::new(limits.shard_connections.div_ceil(2)));
        Self { evaluations: Evaluations::new(limits), shards, journal, tasks, commits }
    }
}
