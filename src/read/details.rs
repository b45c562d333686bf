//! The rows of `vreplication_log` and `copy_state`, which the shards keep beside their streams.

use std::sync::Arc;

use super::typing::typed;
use crate::catalog::Table;
use crate::cluster::ShardSpec;
use crate::error::Result;
use crate::fleet::trip::{self, Question, ShardAnswer};
use crate::fleet::{Pool, ShardFault, ShardRead, shard_sql};
use crate::gather::Gatherer;
use crate::plan::Source;
use crate::row::{ColumnDef, Datum, Grid, Row};
use crate::stream::shown;

pub(super) async fn rows(table: Table, source: &Source, gatherer: &Gatherer<'_>) -> Result<Grid> {
    let Source { route, columns, .. } = source;
    gatherer.reserve(route.reads.iter())?;
    let names = columns.iter().map(|column| column.name).collect();
    let (question, admit) =
        (Question::Details(table.definition().name, names), |row: Row| gatherer.admit(row));
    let ask = |read, pool| read_shard(pool, table, read, columns, gatherer);
    let answers = trip::ask_each(gatherer.shards, question, &route.reads, &admit, ask).await;
    let parts = gatherer.answers(route.reads.iter().zip(answers))?;
    let (mut rows, budget) = (Grid::default(), gatherer.budget);
    budget.compute(|| {
        for (part, read) in parts.into_iter().zip(&route.reads) {
            budget.deadline.check()?;
            for row in part.rows.rows() {
                budget.memory.grow(add_detail(&mut rows, &read.shard, row, columns).footprint())?;
            }
        }
        Ok(())
    })?;
    Ok(rows)
}

async fn read_shard(
    pool: Arc<Pool>,
    table: Table,
    read: &ShardRead,
    columns: &[ColumnDef],
    gatherer: &Gatherer<'_>,
) -> Result<ShardAnswer, ShardFault> {
    let shard = &read.shard;
    let shares = |it: &&Arc<ShardSpec>| it.mysql == shard.mysql && it.sidecar == shard.sidecar;
    let own_sidecar = gatherer.scope.shards.iter().filter(shares).count() == 1;
    // With this LIMIT the server stops soon after the proxy does.
    let limit = gatherer.shards.limits().gathered_rows.saturating_add(1);
    let sql = |has_id| {
        format!("{} limit {limit}", shard_sql::details(table, read, columns, own_sidecar, has_id))
    };
    let admit = |row: Row| gatherer.admit(row);
    let (conn, rows) = match pool.query(&sql(true), &admit).await {
        Err(fault) if fault.is_missing_object() => pool.query(&sql(false), &admit).await?,
        result => result?,
    };
    conn.release();
    Ok(ShardAnswer { rows: rows.into(), ..ShardAnswer::default() })
}

/// Adds a shard's row to the table, with the columns that say where it is from.
fn add_detail<'a>(
    rows: &'a mut Grid,
    shard: &ShardSpec,
    row: Row,
    columns: &[ColumnDef],
) -> Row<'a> {
    let mut stored = row.cells().map(Datum::bytes);
    let id = stored.next().flatten().unwrap_or_default();
    rows.push(columns.iter().map(|column| match column.name {
        "keyspace" => Datum::Bytes(shard.keyspace.as_bytes().into()),
        "shard" => Datum::Bytes(shard.shard.as_bytes().into()),
        "stream_key" => Datum::Bytes(format!("{shard}/{}", shown(id)).into_bytes().into()),
        _ => typed(stored.next().flatten(), column.ty),
    }))
}
