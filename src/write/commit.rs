//! The second phase of a commit: the journal's record, which is the point of no return, and then
//! COMMIT on every shard.

use std::pin::pin;

use futures_util::future::join_all;

use super::Audit;
use super::prepare::PreparedChange;
use crate::change::{Lineages, Progress, StreamChange};
use crate::error::{Kind, Result, bail};
use crate::fleet::{ShardFault, ShardFaults, Shards};
use crate::journal::{Journal, RecordError, WorkflowLock};

/// A recorded change for which every shard has been sent its COMMIT.
pub(super) struct Committed {
    pub id: u64,
    /// Each with how far it has come.
    pub streams: Vec<StreamChange>,
    /// How many shards took part.
    pub shards: usize,
    pub faults: ShardFaults,
}

/// Stores a change durably, and returns its id. Where no stream changes, or that fails, the
/// shards are rolled back.
pub(super) async fn record(
    journal: &Journal,
    lock: &WorkflowLock,
    audit: &Audit,
    lineages: &Lineages,
    prepared: PreparedChange,
) -> Result<Option<(u64, PreparedChange)>> {
    if prepared.streams.is_empty() {
        prepared.roll_back().await;
        if !lineages.is_empty() {
            journal.save_lineages(lock, lineages).await?;
        }
        return Ok(None);
    }
    if prepared.has_expired() {
        bail!(LockTimeout, "The shards' locks ran out before COMMIT. Try again.");
    }
    let error = match journal
        .record(lock, &audit.user, &audit.statement, &prepared.streams, lineages)
        .await
    {
        Ok(id) => return Ok(Some((id, prepared))),
        Err(RecordError::Refused(error)) => error,
        Err(RecordError::Unknown(error)) => {
            audit.log_in_doubt(&error);
            Kind::Incomplete.error(format!(
                "No shard has changed yet, but the journal may have the change; if it has, the \
                 proxy will finish it. See vrproxy.changes. {error}"
            ))
        }
    };
    prepared.roll_back().await;
    Err(error)
}

/// Commits on all shards at once. A shard that fails is left to recovery.
pub(super) async fn commit(shards: &Shards, id: u64, prepared: PreparedChange) -> Committed {
    let PreparedChange { transactions, mut streams, .. } = prepared;
    let commits = transactions.into_iter().map(async |transaction| {
        let shard = transaction.shard.clone();
        let answer = shards.limited(&shard, pin!(transaction.commit())).await;
        (shard, answer)
    });
    let answers = join_all(commits.collect::<Vec<_>>()).await;

    let (count, mut faults) = (answers.len(), ShardFaults::default());
    let mut parts = streams.chunk_by_mut(StreamChange::shares_shard_with).peekable();
    for (shard, answer) in answers {
        // A shard whose streams were only compared has no part.
        let Some(part) = parts.next_if(|part| part[0].key.is_on(&shard)) else { continue };
        part.iter_mut().for_each(|change| change.progress = after_commit(&answer, change));
        faults.0.extend(answer.err().map(|fault| (shard, fault)));
    }
    Committed { id, streams, shards: count, faults }
}

/// How far a stream has come, given its shard's answer to COMMIT.
pub(super) fn after_commit(answer: &Result<(), ShardFault>, change: &StreamChange) -> Progress {
    use ShardFault::{Connection, Locked, Timeout};
    match answer {
        Ok(()) if change.reload => Progress::NotReloaded,
        Ok(()) => Progress::Applied,
        Err(Connection(_) | Timeout(_) | Locked) => Progress::Unknown,
        Err(_) => Progress::Pending,
    }
}
