//! Writes: optimistic concurrency under a lease lock for each workflow, with a redo log and
//! roll-forward recovery.
//!
//! [`pipeline`] is the one way to write, and the place to start reading; each of its steps has a
//! file here. What a fault leaves pending, [`recovery`] rolls forward. A client's text never reaches
//! a connection that writes.

mod assign;
mod audit;
pub(crate) mod carry;
mod checks;
mod claims;
mod commit;
mod explain;
mod group;
mod lock;
mod named;
mod pipeline;
mod plan;
mod prepare;
mod protection;
mod recovery;
mod reload;
mod report;
mod resolve;
mod resolved;
mod roll_forward;
mod search;
mod starts;
mod undo;
mod update;
mod withdraw;

use std::sync::Arc;

use futures_util::TryFutureExt;
use tokio_util::task::TaskTracker;

pub(crate) use self::audit::Audit;
pub(crate) use self::carry::Carry;
pub(crate) use self::explain::explain;
pub(crate) use self::recovery::{Backoff, Decided, Decision, Recovery, decide};
pub(crate) use self::resolved::{Resolved, Tally};
use crate::backends::Backends;
use crate::budget::Budget;
use crate::change::ChangeSet;
use crate::cluster::Role;
use crate::error::{Kind, Result};
use crate::fleet::Lane;
use crate::gather::Caller;
use crate::row::Warning;
use crate::statement::Write;
use crate::stream::Column;

/// Where a write's change set comes from.
pub(crate) enum Origin {
    /// A statement that commits by itself. After a conflict it is resolved again.
    Autocommit(Write),
    /// A statement in a transaction. It is only resolved; the session keeps the change set.
    InTransaction(Write),
    /// What a transaction's statements resolved to. A conflict fails it.
    Commit(Arc<ChangeSet>),
    /// The tags that streams are due from their predecessors. After a conflict it is resolved again.
    Carry(Carry),
}

/// A write, with all that it needs of its session.
pub(crate) struct Request {
    pub origin: Origin,
    pub caller: Caller,
    pub budget: Arc<Budget>,
    pub audit: Arc<Audit>,
}

impl Request {
    /// Whether it may start or stop a stream, as far as shows before any is read.
    fn is_urgent(&self) -> bool {
        let sets_state = match &self.origin {
            Origin::Autocommit(write) | Origin::InTransaction(write) => match write {
                Write::Update(update) => update.sets_state(),
                Write::Group(write) => write.column == Column::State,
                Write::Undo(_) => true,
            },
            Origin::Commit(set) => set.sets_state(),
            Origin::Carry(_) => false,
        };
        sets_state && self.caller.user.role >= Role::Operator
    }
}

/// Runs a write in a task of its own. Until the point of no return its deadline can end it; after
/// that it runs to its end, even if nobody waits for it.
pub(crate) async fn submit(
    backends: &Arc<Backends>,
    request: Request,
    warnings: &mut Vec<Warning>,
) -> Result<Resolved> {
    // A stop may need a carry first, which is then as urgent.
    let is_urgent = request.is_urgent() || backends.shards.lane == Lane::Urgent;
    let shared = backends.in_lane(if is_urgent { Lane::Urgent } else { Lane::Write });
    let (result, raised) = detached(&backends.tasks, async move {
        let mut warnings = Vec::new();
        (pipeline::run(&shared, &request, &mut warnings).await, warnings)
    })
    .await?;
    warnings.extend(raised);
    result
}

/// Starts work that goes on if the caller is dropped.
pub(crate) fn detached<T: Send + 'static>(
    tasks: &TaskTracker,
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    // In an `async fn`, the caller's future would keep room for all of the work's state.
    tasks.spawn(Box::pin(work)).map_err(|error| {
        Kind::Incomplete
            .error(format!("The change was cut short ({error}). See vrproxy.changes for its fate."))
    })
}
