//! Takes back a change whose overrides a tablet has refused. By then the tablet has halted the
//! stream, and it would refuse again at every attempt: this is the one change that cannot go forward.

use std::time::SystemTime;

use super::commit::Committed;
use super::plan::WritePlan;
use super::report::incomplete;
use super::roll_forward::{Trigger, roll_forward};
use super::undo::restored;
use crate::backends::Backends;
use crate::change::{Change, ChangeStatus, Edit, Lineages, Progress, StreamChange};
use crate::error::{Error, Kind, Result};
use crate::fleet::{ShardFault, ShardFaults};
use crate::gather::Caller;
use crate::journal::{Journal, RecordError, WorkflowLock};

/// How a withdrawal's statement begins. No client's can, since its comments are dropped.
const MARK: &str = "/* a tablet has refused the overrides */";

/// The step of a write: if a tablet has refused the change, it is withdrawn, and the write fails.
pub(super) async fn withdraw_if_refused(
    Backends { shards, journal, .. }: &Backends,
    plan: &WritePlan<'_>,
    lock: &WorkflowLock,
    committed: &mut Committed,
) -> Result<()> {
    if refusal(&committed.streams, &committed.faults).is_none() {
        return Ok(());
    }
    // Recovery has to do the same where the proxy dies first, so it is left to do it here too.
    let in_doubt = |error: Error| match error.kind() {
        Kind::Journal => {
            incomplete(committed.id, &committed.streams, [error.to_string()].into_iter())
        }
        _ => error,
    };
    let found = journal.change(committed.id).await.map_err(in_doubt)?;
    let Some(mut change) = found else { return Ok(()) };
    change.streams.clone_from(&committed.streams);
    let (topology, reach) = (&plan.topology, plan.reach());
    roll_forward(shards, journal, topology, lock, &mut change, &reach, Trigger::Retry)
        .await
        .map_err(in_doubt)?;
    committed.streams = change.streams;
    Ok(())
}

/// What is said of a change that has been withdrawn, given how far its inverse has come.
pub(super) fn error(refusal: &str, inverse: &Change, reasons: Vec<String>) -> Error {
    let id = inverse.id;
    match inverse.status {
        ChangeStatus::Pending => incomplete(id, &inverse.streams, reasons.into_iter())
            .and(&format!("That change puts the old values back. {refusal}")),
        ChangeStatus::Abandoned => Kind::InvalidValue.error(format!(
            "{refusal} Change {id} has put the old values back, which it refuses too."
        )),
        _ => {
            Kind::InvalidValue.error(format!("{refusal} Change {id} has put the old values back."))
        }
    }
}

/// A sentence on the tablet that has refused a change's overrides, if one has.
pub(super) fn refusal(streams: &[StreamChange], faults: &ShardFaults) -> Option<String> {
    faults.0.iter().zip(faults.sentences()).find_map(|((shard, fault), sentence)| {
        let mut own = streams.iter().filter(|it| it.key.is_on(shard) && !it.progress.is_terminal());
        (matches!(fault, ShardFault::Refused(_)) && own.any(StreamChange::sets_overrides))
            .then_some(sentence)
    })
}

/// Whether a change is itself a withdrawal. If that is refused too, its streams were dead before.
pub(super) fn is_withdrawal(change: &Change) -> bool {
    change.statement.starts_with(MARK)
}

/// Records the inverse of a change, on every shard. The caller then gives the change up, and rolls
/// the inverse forward. If the proxy dies in between, recovery meets the refusal again.
pub(super) async fn record_inverse(
    journal: &Journal,
    lock: &WorkflowLock,
    id: u64,
    streams: &[StreamChange],
) -> Result<Change> {
    let invert =
        |edit: &Edit| Edit { column: edit.column, old: edit.new.clone(), new: restored(edit) };
    let inverse = |stream: &StreamChange| StreamChange {
        edits: stream.edits.iter().filter(|edit| edit.changes()).map(invert).collect(),
        progress: Progress::Pending,
        ..stream.clone()
    };
    let written = streams.iter().filter(|it| it.progress != Progress::Overtaken);
    let streams: Vec<_> = written.map(inverse).filter(|it| !it.edits.is_empty()).collect();
    let (user, statement) = (Caller::proxy().user.name.clone(), format!("{MARK} UNDO CHANGE {id}"));
    let recorded = journal.record(lock, &user, &statement, &streams, &Lineages::default()).await;
    let id =
        recorded.map_err(|(RecordError::Refused(error) | RecordError::Unknown(error))| error)?;
    Ok(Change {
        id,
        time: SystemTime::now(),
        user,
        statement,
        status: ChangeStatus::Pending,
        streams,
        operation: None,
    })
}
