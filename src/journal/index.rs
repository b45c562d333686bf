//! The index that finds the changes to a stream, a workflow or a keyspace: `vrproxy_subjects`.
//!
//! It has a row for each change and *subject*: a shard, with the range of the ids changed there, or a
//! workflow's name. It is filled in afterwards, in the order of the changes, so that no write waits
//! for it. Whatever it has not reached yet may be about anything.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::batch::STORED_COPIES;
use super::fault::StorageFault;
use super::lock::name_key;
use super::store::{BatchKind, Store, StoredRow};
use super::{Journal, format};
use crate::budget::Budget;
use crate::change::{Selection, StreamChange};
use crate::cluster::{StreamKey, User};
use crate::error::Result;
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
            self.add(shard_subject(&run[0].keyspace, &run[0].shard), run.iter().map(|key| key.id));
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

fn shard_subject(keyspace: &str, shard: &str) -> i64 {
    name_key(&format!("{keyspace}\0{shard}"))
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

/// Queries that between them select the `id` of at least every change that a user sees.
///
/// A subject is a hash, and the topology lacks the shards that are gone. So the newest change to
/// each shard tells whose it is.
pub(super) async fn seen_by(
    journal: &Journal,
    user: &User,
    budget: &Budget,
) -> Result<Vec<String>> {
    let read = |select: String| journal.run(BatchKind::History, vec![select]);
    let explain = |fault| journal.explain(&fault);
    // First, so that the shards of all changes up to it are among those that are found.
    let indexed = read(LAST_INDEXED.into()).await?;
    let indexed: u64 = indexed.first().map_or(Ok(0), |row| row.number(0)).map_err(explain)?;
    // Only a shard has ids. CROSS JOIN keeps SQLite to this order of the tables.
    let newest = read(format!(
        "SELECT s.subject, s.change_id, COALESCE(LENGTH(c.streams), 0) FROM ({}) AS newest \
         CROSS JOIN vrproxy_subjects AS s ON s.subject = newest.subject AND s.change_id = newest.change_id \
         LEFT JOIN vrproxy_changes AS c ON c.id = s.change_id WHERE s.last_id <> 0",
        journal.store.syntax().newest_of_subjects
    ));
    let mut subjects = BTreeSet::from([ANYTHING]);
    // By id. No change has the id 0, and a list cannot be empty.
    let mut lengths = BTreeMap::from([(0_u64, 0_usize)]);
    for row in newest.await? {
        subjects.insert(row.number(0).map_err(explain)?);
        lengths.insert(row.number(1).map_err(explain)?, row.number(2).map_err(explain)?);
    }
    budget.memory.grow(STORED_COPIES * lengths.values().sum::<usize>())?;
    let ids = list(lengths.keys());
    let changes =
        read(format!("SELECT checksum, streams FROM vrproxy_changes WHERE id IN ({ids})"));
    let changes = changes.await?;
    budget.compute(|| {
        changes.iter().try_for_each(|change| {
            // A change that is damaged rules no shard out.
            let checksum = change.number(0).unwrap_or_default();
            let _ = format::decode(change.bytes(1), checksum, |keyspace, shard, ids| {
                if !user.sees(keyspace) {
                    subjects.remove(&shard_subject(keyspace, shard));
                }
                ids.clear();
            });
            budget.deadline.check()
        })
    })?;
    let changes_to =
        |subject| format!("SELECT change_id AS id FROM vrproxy_subjects WHERE subject = {subject}");
    let not_indexed = format!("SELECT id FROM vrproxy_changes WHERE id > {indexed}");
    Ok(subjects.iter().map(changes_to).chain([not_indexed]).collect())
}
