//! The index that finds the changes to a stream or a workflow: `vrproxy_subjects`.
//!
//! It has a row for each change and *subject*: a shard, with the range of the ids changed there, or a
//! workflow's name. It is filled in afterwards, in the order of the changes, so that no write waits
//! for it. Whatever it has not reached yet may be about anything.

use std::collections::BTreeMap;
use std::time::Instant;

use super::fault::StorageFault;
use super::format;
use super::lock::name_key;
use super::store::{BatchKind, Store, StoredRow};
use crate::change::{Selection, StreamChange};
use crate::cluster::StreamKey;
use crate::sql::list;

/// The subject of a change that cannot be read, or has no streams. Every search finds it.
const ANYTHING: i64 = 0;
/// What one transaction indexes, so that it holds up no writer.
const CHANGES_AT_ONCE: usize = 1000;
const BYTES_AT_ONCE: usize = 256 << 10;
/// With more subjects than this, or more changes found, it is as quick to read everything.
const MOST_SUBJECTS: usize = 256;
const MOST_FOUND: usize = 100_000;

const LAST_INDEXED: &str = "SELECT COALESCE(MAX(change_id), 0) FROM vrproxy_subjects";

/// For each subject, the first and the last id.
#[derive(Default)]
struct Subjects(BTreeMap<i64, (i64, i64)>);

impl Subjects {
    fn add(&mut self, subject: i64, ids: impl Iterator<Item = i64>) {
        let (first, last) = self.0.entry(subject).or_insert((i64::MAX, i64::MIN));
        ids.for_each(|id| (*first, *last) = (id.min(*first), id.max(*last)));
    }

    fn add_streams<'a>(&mut self, keys: impl Iterator<Item = &'a StreamKey>) {
        for run in Vec::from_iter(keys).chunk_by(|a, b| a.shares_shard_with(b)) {
            let subject = name_key(&format!("{}\0{}", run[0].keyspace, run[0].shard));
            self.add(subject, run.iter().map(|key| key.id));
        }
    }

    fn add_whole(&mut self, subject: i64) {
        self.add(subject, [0].into_iter());
    }

    fn of_change(streams: &[StreamChange]) -> Self {
        let mut subjects = Self::default();
        subjects.add_streams(streams.iter().map(|stream| &stream.key));
        for run in streams.chunk_by(|a, b| a.workflow == b.workflow) {
            subjects.add_whole(name_key(&run[0].workflow_key().name));
        }
        if streams.is_empty() {
            subjects.add_whole(ANYTHING);
        }
        subjects
    }
}

/// Indexes the changes that are new, and leaves for the next call what is not done `until` then.
pub(super) async fn extend(store: &Store, until: Instant) -> Result<(), StorageFault> {
    let read = |select: String| store.run(BatchKind::History, vec![select]);
    while Instant::now() < until {
        let new = read(format!(
            "SELECT id, LENGTH(streams) FROM vrproxy_changes WHERE id > ({LAST_INDEXED}) \
             ORDER BY id LIMIT {CHANGES_AT_ONCE}"
        ));
        let (mut ids, mut bytes) = (Vec::<u64>::new(), 0);
        for row in new.await? {
            if bytes < BYTES_AT_ONCE {
                ids.push(row.number(0)?);
                bytes += row.number::<usize>(1)?;
            }
        }
        if ids.is_empty() {
            break;
        }
        let changes = format!(
            "SELECT id, checksum, streams FROM vrproxy_changes WHERE id IN ({})",
            list(ids)
        );
        let rows: Result<Vec<_>, _> = read(changes).await?.iter().map(rows_of_change).collect();
        let rows = rows?;
        if rows.is_empty() {
            continue;
        }
        let insert = format!(
            "{} INTO vrproxy_subjects (change_id, subject, first_id, last_id) VALUES {}",
            store.syntax().insert_missing,
            list(rows),
        );
        store.run(BatchKind::Write, vec![insert]).await?;
    }
    Ok(())
}

fn rows_of_change(change: &StoredRow) -> Result<String, StorageFault> {
    let id: u64 = change.number(0)?;
    let streams = format::decode(change.bytes(2), change.number(1)?, |_, _, _| {});
    let Subjects(subjects) = Subjects::of_change(&streams.unwrap_or_default());
    Ok(list(subjects.iter().map(|(it, (first, last))| format!("({id}, {it}, {first}, {last})"))))
}

/// A condition on `vrproxy_changes` that holds for at least the changes to a selection's streams or
/// workflows. `None` where the index is of no help.
pub(super) async fn search(
    store: &Store,
    selection: &Selection,
) -> Result<Option<String>, StorageFault> {
    let mut subjects = Subjects::default();
    match (&selection.streams, &selection.workflows) {
        (Some(streams), _) => subjects.add_streams(streams.iter()),
        (_, Some(names)) => names.iter().for_each(|name| subjects.add_whole(name_key(name))),
        _ => return Ok(None),
    }
    if subjects.0.len() > MOST_SUBJECTS {
        return Ok(None);
    }
    subjects.add_whole(ANYTHING);
    let select = |(subject, (first, last)): (&i64, &(i64, i64))| {
        format!(
            "SELECT change_id FROM vrproxy_subjects \
             WHERE subject = {subject} AND first_id <= {last} AND last_id >= {first}"
        )
    };
    let selects = Vec::from_iter(subjects.0.iter().map(select)).join(" UNION ALL ");
    let numbers = async |select: String| -> Result<Vec<u64>, StorageFault> {
        store.run(BatchKind::History, vec![select]).await?.iter().map(|it| it.number(0)).collect()
    };
    // In this order, so that a change which is indexed meanwhile is found twice, and not never.
    let mut found = numbers(format!(
        "SELECT id FROM vrproxy_changes WHERE id > ({LAST_INDEXED}) LIMIT {MOST_FOUND}"
    ))
    .await?;
    found.extend(numbers(format!("{selects} LIMIT {MOST_FOUND}")).await?);
    // No change has the id 0, and a list cannot be empty.
    found.push(0);
    Ok((found.len() <= MOST_FOUND).then(|| format!("id IN ({})", list(found))))
}
