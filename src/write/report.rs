//! Tells the client and the log how far a recorded change has come.

use std::collections::BTreeMap;

use super::Audit;
use super::commit::Committed;
use crate::change::{ChangeStatus, Progress, StreamChange};
use crate::error::{Error, Kind, Result, listing};
use crate::row::Warning;

/// Succeeds only if the change is stored on every shard and, where that matters, running. `saved`
/// is whether the journal has been told so.
pub(super) fn report(
    Committed { id, streams, shards, faults }: &Committed,
    saved: Result<()>,
    audit: &Audit,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let status = ChangeStatus::of(streams);
    audit.log_change(*id, status, streams.len(), *shards);
    if status == ChangeStatus::Pending {
        return Err(incomplete(*id, streams, faults.sentences()));
    }
    warnings.extend(saved.err().map(|error| {
        Warning::new(format!("Change {id} is done, but still listed as pending. {error}"))
    }));
    Ok(())
}

/// Error 1180: what became of each shard, and why.
pub(super) fn incomplete(
    id: u64,
    changes: &[StreamChange],
    mut reasons: impl Iterator<Item = String>,
) -> Error {
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for part in changes.chunk_by(StreamChange::shares_shard_with) {
        let least = part.iter().map(|change| change.progress).min().unwrap_or(Progress::Pending);
        shards
            .entry(least)
            .or_default()
            .push(format!("{}/{}", part[0].key.keyspace, part[0].key.shard));
    }
    let outcomes = shards.into_iter().map(|(progress, shards)| {
        let gloss =
            if progress == Progress::NotReloaded { " (stored, not yet in effect)" } else { "" };
        format!("{}{gloss}: {}", progress.name(), listing(shards))
    });
    Kind::Incomplete.error(format!(
        "Change {id} is not finished; {}. The proxy will finish it: see vrproxy.change_streams, or \
         use RETRY CHANGE {id} or ABANDON CHANGE {id}. {}",
        outcomes.collect::<Vec<_>>().join("; "),
        reasons.next().unwrap_or_default()
    ))
}
