//! A transaction on one shard: its streams locked, then written by primary key.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Edit;
use super::set::Retag;
use crate::config::ShardSpec;
use crate::error::Kind;
use crate::fleet::{Fault, Intention, Lease, Shards};
use crate::plan::{Filter, ShardRead};
use crate::sql;
use crate::stream::{Column, Columns, Stream, shown, source};

/// Dropping it closes its connection, which rolls back.
pub(super) struct Locked {
    pub shard: Arc<ShardSpec>,
    lease: Lease,
}

impl Locked {
    /// Begins, and locks those of these streams that exist. They come back in the order of their ids.
    pub async fn begin(
        shards: &Shards,
        shard: &Arc<ShardSpec>,
        ids: impl IntoIterator<Item = i64>,
        columns: Columns,
    ) -> Result<(Self, Vec<Stream>), Fault> {
        let read = ShardRead { shard: shard.clone(), filter: Filter::ids(ids) };
        let pool = shards.pool(shard)?;
        let (lease, streams) = pool.streams(&read, columns, Intention::Lock, &|_| Ok(())).await?;
        Ok((Self { shard: shard.clone(), lease }, streams))
    }

    /// Begins, and sets the tags of these streams, which locks them. `None` unless every one was as
    /// expected. That is [`Locked::begin`], a comparison and [`Locked::write`] in one statement.
    pub async fn retag(
        shards: &Shards,
        shard: &Arc<ShardSpec>,
        retags: &[(i64, Retag<'_>)],
    ) -> Result<Option<Self>, Fault> {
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
        let all = lease.conn.affected_rows() == ids.len() as u64;
        Ok(all.then(|| Self { shard: shard.clone(), lease }))
    }

    /// Writes locked streams, in one round trip and one statement for each distinct change.
    pub async fn write(&mut self, streams: &[(&Stream, Vec<Edit>)]) -> Result<(), Fault> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (stream, edits) in streams {
            let differs = |edit: &&Edit| edit.changes() && stream.get(edit.column) != edit.new;
            let assignments = edits.iter().filter(differs).map(|edit| assignment(stream, edit));
            let assignments = sql::list(assignments.collect::<Result<Vec<_>, _>>()?);
            if !assignments.is_empty() {
                groups.entry(assignments).or_default().push(stream.id);
            }
        }
        if groups.is_empty() {
            return Ok(());
        }
        let statements =
            groups.iter().map(|(set, ids)| update(&self.shard, set, ids) + "; select row_count()");
        let counts =
            self.lease.query(&statements.collect::<Vec<_>>().join("; "), &|_| Ok(())).await?;
        let changed = counts.iter().flatten().flatten().map(|count| shown(count).parse().ok());
        if !changed.eq(groups.values().map(|ids| Some(ids.len()))) {
            let message = format!("Shard {} matched other rows than were locked.", self.shard);
            return Err(Kind::Internal.error(message + " Nothing changed.").into());
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<(), Fault> {
        self.lease.end("commit").await
    }

    pub async fn rollback(self) -> Result<(), Fault> {
        self.lease.end("rollback").await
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
    format!(
        "update {}.vreplication set {assignments} where id in ({}) and db_name = {}",
        sql::name(&shard.sidecar),
        sql::list(ids),
        sql::bytes(shard.db_name.as_bytes())
    )
}

fn assignment(stream: &Stream, edit: &Edit) -> Result<String, Fault> {
    let (Column::OnDdl, Some(new)) = (edit.column, &edit.new) else {
        return Ok(format!("{} = {}", edit.column, sql::nullable(edit.new.as_deref())));
    };
    // The row is locked, so that the positions hold, and a large source need not travel again.
    // Counted from the end, where the field is, they are the same for a whole workflow.
    let source = stream.bytes(Column::Source);
    match source::set_on_ddl(source, new) {
        Some(splice) => Ok(format!(
            "source = concat(left(source, length(source) - {}), {}, right(source, {}))",
            source.len() - splice.range.start,
            sql::hex(&splice.text),
            source.len() - splice.range.end
        )),
        None => {
            let message = format!("The source of stream {} does not parse.", stream.key());
            Err(Kind::InvalidValue.error(message).into())
        }
    }
}
