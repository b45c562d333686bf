//! Reads and writes rows of `vrproxy_changes`.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::bound_sql::BoundSql;
use super::fault::{Cause, StorageFault};
use super::format::{self, Encoded};
use super::store::{BatchKind, Store, StoredRow};
use super::summary::{self, SUMMARY};
use crate::change::{Change, ChangeStatus, StreamChange};

const FIND: &str = "SELECT id FROM vrproxy_changes WHERE token = :token";

/// Adds one change. Its statements can be run again after an answer is lost: a random token keeps
/// the change from being added twice.
pub(super) struct Insertion {
    token: i64,
}

impl Insertion {
    pub fn new() -> Self {
        Self { token: rand::random() }
    }

    /// The statements that add the change, if `condition` holds.
    pub fn statements(
        &self,
        store: &Store,
        user: &str,
        statement: &str,
        status: ChangeStatus,
        streams: &[StreamChange],
        condition: BoundSql,
    ) -> Vec<BoundSql> {
        let insert = self.with_token(format!(
            "INSERT INTO vrproxy_changes \
             (id, token, time_ms, status, stream_count, checksum, user_name, statement, streams) \
             SELECT last_change + 1, :token, {now}, '{status}', :count, :checksum, :user, \
             :statement, :streams FROM vrproxy_journal WHERE NOT EXISTS ({FIND})",
            now = store.now(),
            status = format::status_name(status),
        ));
        let insert = insert.bytes(":user", user).bytes(":statement", statement).and(condition);
        let count = self.with_token(format!(
            "UPDATE vrproxy_journal SET last_change = ({FIND}) WHERE last_change < ({FIND})"
        ));
        vec![with_streams(insert, streams), count]
    }

    /// Selects the change's id, if it has been added.
    pub fn find(&self) -> BoundSql {
        self.with_token(FIND.into())
    }

    /// A condition that holds for its row of `vrproxy_changes`.
    pub fn is_it(&self) -> BoundSql {
        self.with_token("token = :token".into())
    }

    /// A condition that holds if it has not been added.
    pub fn is_absent(&self) -> BoundSql {
        self.with_token(format!("NOT EXISTS ({FIND})"))
    }

    fn with_token(&self, text: String) -> BoundSql {
        BoundSql::new(text).number(":token", self.token)
    }
}

/// The statement that stores how far a pending change has come, open to further conditions.
pub(super) fn update(id: u64, status: ChangeStatus, streams: &[StreamChange]) -> BoundSql {
    let update = format!(
        "UPDATE vrproxy_changes SET status = '{}', stream_count = :count, checksum = :checksum, \
         streams = :streams WHERE id = :id AND status = 'pending'",
        format::status_name(status),
    );
    with_streams(BoundSql::new(update).number(":id", id.cast_signed()), streams)
}

fn with_streams(sql: BoundSql, streams: &[StreamChange]) -> BoundSql {
    let Encoded { json, checksum } = format::encode(streams);
    sql.number(":count", streams.len() as i64)
        .number(":checksum", checksum.into())
        .bytes(":streams", json)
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
        "SELECT id, time_ms, user_name, statement, status, stream_count, {SUMMARY}{more} \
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
    let streams = match row.0.get(8) {
        Some(json) => format::decode(json, row.number(7)?, keep).map_err(|why| damaged(&why))?,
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
        operation: summary::decode(id, row.bytes(6))?,
    };
    Ok((change, row.number(5)?))
}

/// One change, unless it never was or has been pruned.
pub(super) async fn find(store: &Store, id: u64) -> Result<Option<Change>, StorageFault> {
    let rows = select(store, BatchKind::Read, &format!("id = {id}"), true).await?;
    rows.first().map(|row| Ok(decode(row, |_, _, _| {})?.0)).transpose()
}
