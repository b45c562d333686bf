//! Reads and writes rows of `vrproxy_changes`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::fault::{Cause, StorageFault};
use super::format::{self, Encoded};
use super::store::{BatchKind, Store, StoredRow};
use crate::change::{Change, ChangeStatus, StreamChange};
use crate::sql::hex;

/// The statements that add a change if `condition` holds, and the SELECT that then finds its id. They
/// can be run again after an answer is lost: a random token keeps the change from being added twice.
pub(super) fn insert(
    store: &Store,
    user: &str,
    statement: &str,
    streams: &[StreamChange],
    condition: &str,
) -> (Vec<String>, String) {
    let token: i64 = rand::random();
    let find = format!("SELECT id FROM vrproxy_changes WHERE token = {token}");
    let Encoded { json, checksum } = format::encode(streams);
    let insert = format!(
        "INSERT INTO vrproxy_changes \
         (id, token, time_ms, status, stream_count, checksum, user_name, statement, streams) \
         SELECT last_change + 1, {token}, {now}, '{status}', {count}, {checksum}, {user}, \
         {statement}, {json} FROM vrproxy_journal WHERE {condition} AND NOT EXISTS ({find})",
        now = store.now(),
        status = format::status_name(ChangeStatus::of(streams)),
        count = streams.len(),
        user = hex(user.as_bytes()),
        statement = hex(statement.as_bytes()),
        json = hex(&json),
    );
    let count =
        format!("UPDATE vrproxy_journal SET last_change = ({find}) WHERE last_change < ({find})");
    (vec![insert, count], find)
}

/// The statement that stores how far a change has come, if `condition` holds.
pub(super) fn update(id: u64, streams: &[StreamChange], condition: &str) -> String {
    let Encoded { json, checksum } = format::encode(streams);
    format!(
        "UPDATE vrproxy_changes SET status = '{}', stream_count = {}, checksum = {checksum}, \
         streams = {} WHERE id = {id} AND {condition}",
        format::status_name(ChangeStatus::of(streams)),
        streams.len(),
        hex(&json),
    )
}

/// The rows of the changes that meet a condition, oldest first.
pub(super) async fn select(
    store: &Store,
    kind: BatchKind,
    condition: &str,
    with_streams: bool,
) -> Result<Vec<StoredRow>, StorageFault> {
    let more = if with_streams { ", checksum, streams" } else { "" };
    let select = format!(
        "SELECT id, time_ms, user_name, statement, status, stream_count{more} \
         FROM vrproxy_changes WHERE {condition}"
    );
    let mut rows = store.run(kind, vec![select]).await?;
    // An ORDER BY would tempt the server to walk the whole history by its primary key.
    rows.sort_by_cached_key(|row| row.number::<u64>(0).ok());
    Ok(rows)
}

/// A row of [`select`], and its number of streams. `keep` is as in [`format::decode`].
pub(super) fn decode(
    row: &StoredRow,
    keep: impl FnMut(&Arc<str>, &Arc<str>, &mut Vec<i64>),
) -> Result<(Change, usize), StorageFault> {
    let id = row.number(0)?;
    let damaged = |why: &str| StorageFault::new(Cause::Damaged, format!("change {id} {why}"));
    let streams = match row.0.get(7) {
        Some(json) => format::decode(json, row.number(6)?, keep).map_err(|why| damaged(&why))?,
        None => Vec::new(),
    };
    let time = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(row.number(1)?));
    let change = Change {
        id,
        time: time.ok_or_else(|| damaged("has no valid time"))?,
        user: row.text(2),
        statement: row.text(3),
        status: format::status(row.bytes(4)).ok_or_else(|| damaged("has no valid status"))?,
        streams,
    };
    Ok((change, row.number(5)?))
}

/// One change, unless it never was or has been pruned.
pub(super) async fn find(store: &Store, id: u64) -> Result<Option<Change>, StorageFault> {
    let rows = select(store, BatchKind::Read, &format!("id = {id}"), true).await?;
    rows.first().map(|row| Ok(decode(row, |_, _, _| {})?.0)).transpose()
}
