//! A transaction on one shard: its streams are locked, then updated by primary key. Every UPDATE
//! that the proxy sends to a shard's MySQL is written here.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::trip::ShardAnswer;
use super::{Filter, PooledConn, ShardFault, ShardPlace, ShardRead, Shards, shard_sql, streams};
use crate::change::Edit;
use crate::cluster::{ShardSpec, StreamKey};
use crate::error::{Result, bail};
use crate::sql;
use crate::stream::source::OnDdlSite;
use crate::stream::{Columns, Stream, Writable};

/// Turning autocommit on commits what is open, and fails where a COMMIT would. That saves each
/// shard a statement.
const END: &str = "set autocommit = 1, wait_timeout = default";

/// Dropping it closes its connection, which rolls back.
pub(crate) struct ShardTransaction {
    pub shard: Arc<ShardSpec>,
    conn: PooledConn,
    _place: ShardPlace,
}

/// What is to be written on one shard: the streams' ids, by their assignments.
#[derive(Default)]
pub(crate) struct Updates(BTreeMap<String, Vec<i64>>);

impl Updates {
    /// Adds edits to some streams, of which `key` is the first. An edit of `on_ddl` needs the `site`
    /// that they have while they are locked.
    pub fn add(
        &mut self,
        key: &StreamKey,
        ids: &[i64],
        edits: &[Edit],
        site: Option<OnDdlSite>,
    ) -> Result<()> {
        let assignment = |edit: &Edit| {
            let Writable { granted, sql, .. } = Writable::of(edit.column)?;
            Some(format!("{granted} = {}", sql(edit.new.as_deref(), site)?))
        };
        let assignments = edits.iter().filter(|edit| edit.changes()).map(assignment);
        let Some(assignments) = assignments.collect::<Option<Vec<_>>>() else {
            bail!(InvalidValue, "The source of stream {key} does not parse.");
        };
        if !assignments.is_empty() {
            self.0.entry(sql::list(assignments)).or_default().extend(ids);
        }
        Ok(())
    }

    fn statements(&self, shard: &ShardSpec) -> Vec<String> {
        self.0.iter().map(|(assignments, ids)| update(shard, assignments, ids)).collect()
    }
}

impl ShardTransaction {
    /// Begins, locks those of these streams that exist, and runs `updates`, all in one round trip.
    /// Returns the streams by id, as they were before; [`Self::check_matched`] judges the updates.
    ///
    /// The server ends the transaction, with its connection, if the proxy falls silent for
    /// `limits.shard_timeout`.
    pub async fn begin(
        shards: &Shards,
        shard: &Arc<ShardSpec>,
        place: ShardPlace,
        ids: impl IntoIterator<Item = i64>,
        columns: Columns,
        updates: &Updates,
    ) -> Result<(Self, Vec<Stream>), ShardFault> {
        let seconds = super::pool::whole_seconds(shards.limits().shard_timeout);
        let begin = format!("set wait_timeout = {seconds}, autocommit = 0");
        let packet = |select: String| {
            let first = [begin.clone(), select + " for update"];
            first.into_iter().chain(updates.statements(shard)).collect::<Vec<_>>().join("; ")
        };
        let read = ShardRead { shard: shard.clone(), filter: Filter::ids(ids) };
        let (conn, rows, missing) =
            streams::select(&place.pool, &read, columns, packet, &|_| Ok(())).await?;
        let streams =
            streams::streams_of(ShardAnswer { rows: rows.into(), missing }, &read, columns);
        Ok((Self { shard: shard.clone(), conn, _place: place }, streams))
    }

    /// Updates streams that are locked already, in one round trip.
    pub async fn update(&mut self, updates: &Updates) -> Result<(), ShardFault> {
        if !updates.0.is_empty() {
            self.conn.query(&updates.statements(&self.shard).join("; "), &|_| Ok(())).await?;
        }
        Ok(self.check_matched(updates)?)
    }

    /// Checks that the last round trip matched as many rows as these updates name.
    pub fn check_matched(&self, updates: &Updates) -> Result<()> {
        if self.conn.matched != updates.0.values().map(|ids| ids.len() as u64).sum::<u64>() {
            bail!(Internal, "Shard {} matched other rows than were locked.", self.shard);
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<(), ShardFault> {
        self.end(&format!("/* commit */ {END}")).await
    }

    pub async fn roll_back(self) -> Result<(), ShardFault> {
        self.end(&format!("rollback; {END}")).await
    }

    async fn end(mut self, sql: &str) -> Result<(), ShardFault> {
        self.conn.query(sql, &|_| Ok(())).await?;
        self.conn.release();
        Ok(())
    }
}

fn update(shard: &ShardSpec, assignments: &str, ids: &[i64]) -> String {
    format!(
        "update {}.vreplication set {assignments} where {} and db_name = {}",
        sql::name(&shard.sidecar),
        shard_sql::has_id("id", ids),
        sql::bytes(shard.db_name.as_bytes())
    )
}
