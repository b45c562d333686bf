//! A transaction on one shard: its streams locked, then written by primary key.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::change::{Edit, Retag};
use crate::cluster::{ShardSpec, StreamKey};
use crate::error::{Result, bail};
use crate::fleet::{Filter, Intention, PooledConn, ShardFault, ShardRead, Shards};
use crate::sql;
use crate::stream::source::{OnDdlSite, Splice};
use crate::stream::{Column, Columns, Stream};

/// Dropping it closes its connection, which rolls back.
pub(super) struct Locked {
    pub shard: Arc<ShardSpec>,
    lease: PooledConn,
}

/// What is to be written on one shard: the streams' ids, by their assignments.
#[derive(Default)]
pub(super) struct Updates(BTreeMap<String, Vec<i64>>);

impl Updates {
    /// An edit of `on_ddl` needs the `site` that the stream has while it is locked.
    pub fn add(&mut self, key: &StreamKey, edits: &[Edit], site: Option<OnDdlSite>) -> Result<()> {
        let assignments = edits.iter().filter(|edit| edit.changes()).map(|it| assignment(it, site));
        let Some(assignments) = assignments.collect::<Option<Vec<_>>>() else {
            bail!(InvalidValue, "The source of stream {key} does not parse.");
        };
        if !assignments.is_empty() {
            self.0.entry(sql::list(assignments)).or_default().push(key.id);
        }
        Ok(())
    }

    fn statements(&self, shard: &ShardSpec) -> Vec<String> {
        self.0.iter().map(|(assignments, ids)| update(shard, assignments, ids)).collect()
    }
}

impl Locked {
    /// Begins, and locks those of these streams that exist. They come back in the order of their
    /// ids, as they were before `updates`, which run in the same round trip: see [`Locked::wrote`].
    pub async fn begin(
        shards: &Shards,
        shard: &Arc<ShardSpec>,
        ids: impl IntoIterator<Item = i64>,
        columns: Columns,
        updates: &Updates,
    ) -> Result<(Self, Vec<Stream>), ShardFault> {
        let read = ShardRead { shard: shard.clone(), filter: Filter::ids(ids) };
        let intention = Intention::Lock { then: &updates.statements(shard) };
        let pool = shards.pool(shard)?;
        let (lease, streams) = pool.streams(&read, columns, intention, &|_| Ok(())).await?;
        Ok((Self { shard: shard.clone(), lease }, streams))
    }

    /// Begins, and sets the tags of these streams, which locks them. `None` unless every one was as
    /// expected. That is [`Locked::begin`] and a comparison in one statement.
    pub async fn retag(
        shards: &Shards,
        shard: &Arc<ShardSpec>,
        retags: &[(i64, Retag<'_>)],
    ) -> Result<Option<Self>, ShardFault> {
        let pool = shards.pool(shard)?;
        let ids: Vec<_> = retags.iter().map(|(id, _)| *id).collect();
        let each = |value: for<'a> fn(&Retag<'a>) -> Option<&'a [u8]>| {
            by_id(retags.iter().map(|(id, retag)| (*id, value(retag))))
        };
        let sql = format!(
            "{}; {} and workflow <=> {} and tags <=> {}",
            pool.begin(),
            update(shard, &format!("tags = {}", each(|it| it.new)), &ids),
            each(|it| it.workflow),
            each(|it| it.old),
        );
        let (lease, _) = pool.query(&sql, &|_| Ok(())).await?;
        Ok((lease.matched == ids.len() as u64).then(|| Self { shard: shard.clone(), lease }))
    }

    /// Writes locked streams, in one round trip.
    pub async fn write(&mut self, updates: &Updates) -> Result<(), ShardFault> {
        if !updates.0.is_empty() {
            self.lease.query(&updates.statements(&self.shard).join("; "), &|_| Ok(())).await?;
        }
        Ok(self.wrote(updates)?)
    }

    /// Checks that the last round trip wrote as many rows as these updates name.
    pub fn wrote(&self, updates: &Updates) -> Result<()> {
        if self.lease.matched != updates.0.values().map(|ids| ids.len() as u64).sum::<u64>() {
            let shard = &self.shard;
            bail!(Internal, "Shard {shard} matched other rows than were locked. Nothing changed.");
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<(), ShardFault> {
        self.lease.commit().await
    }

    pub async fn rollback(self) -> Result<(), ShardFault> {
        self.lease.rollback().await
    }
}

/// An expression that has each stream's value.
fn by_id<'a>(values: impl Iterator<Item = (i64, Option<&'a [u8]>)>) -> String {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    values.for_each(|(id, value)| groups.entry(value).or_default().push(id));
    let otherwise = sql::nullable(groups.pop_first().and_then(|(value, _)| value));
    let arm =
        |(value, ids)| format!("when id in ({}) then {} ", sql::list(ids), sql::nullable(value));
    match groups.into_iter().map(arm).collect::<String>() {
        arms if arms.is_empty() => otherwise,
        arms => format!("case {arms}else {otherwise} end"),
    }
}

fn update(shard: &ShardSpec, assignments: &str, ids: &[i64]) -> String {
    // One scan is quicker than a search for each id. Under READ COMMITTED, it waits for no lock
    // on the row that ends it.
    let ids = match ids {
        [first, .., last] if ids.iter().copied().eq(*first..=*last) => {
            format!("between {first} and {last}")
        }
        _ => format!("in ({})", sql::list(ids)),
    };
    format!(
        "update {}.vreplication set {assignments} where id {ids} and db_name = {}",
        sql::name(&shard.sidecar),
        sql::bytes(shard.db_name.as_bytes())
    )
}

fn assignment(edit: &Edit, site: Option<OnDdlSite>) -> Option<String> {
    let (Column::OnDdl, Some(new)) = (edit.column, &edit.new) else {
        return Some(format!("{} = {}", edit.column, sql::nullable(edit.new.as_deref())));
    };
    // A large source need not travel again.
    let Splice { from, to, text } = site?.set(new);
    let text = sql::hex(&text);
    Some(format!(
        "source = concat(left(source, length(source) - {from}), {text}, right(source, {to}))"
    ))
}
