//! A transaction on one shard: its streams locked, then written by primary key.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Edit;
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
        let sidecar = sql::name(&self.shard.sidecar);
        let db_name = sql::bytes(self.shard.db_name.as_bytes());
        let statements = groups.iter().map(|(assignments, ids)| {
            format!(
                "update {sidecar}.vreplication set {assignments} where id in ({}) \
                 and db_name = {db_name}; select row_count()",
                sql::list(ids)
            )
        });
        let counts =
            self.lease.query(&statements.collect::<Vec<_>>().join("; "), &|_| Ok(())).await?;
        let changed = counts.iter().flatten().flatten().map(|count| shown(count).parse().ok());
        if !changed.eq(groups.values().map(|ids| Some(ids.len()))) {
            let message = format!("Shard {} changed other rows than were locked.", self.shard);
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

fn assignment(stream: &Stream, edit: &Edit) -> Result<String, Fault> {
    let Some(new) = &edit.new else { return Ok(format!("{} = null", edit.column)) };
    if edit.column != Column::OnDdl {
        return Ok(format!("{} = {}", edit.column, sql::bytes(new)));
    }
    // The row is locked, so that the positions hold; and a large source need not travel again.
    match source::set_on_ddl(stream.bytes(Column::Source), new) {
        Some(splice) => Ok(format!(
            "source = concat(left(source, {}), {}, substring(source, {}))",
            splice.range.start,
            sql::hex(&splice.text),
            splice.range.end + 1
        )),
        None => {
            let message = format!("The source of stream {} does not parse.", stream.key());
            Err(Kind::InvalidValue.error(message).into())
        }
    }
}
