//! Reads what the shards have beside their streams: the log, the copy state, and their own health.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{Reader, typed};
use crate::catalog::Table;
use crate::cluster::{Rpc, ShardSpec};
use crate::error::Result;
use crate::fleet::{ShardFault, ShardRead, shard_sql};
use crate::plan::Source;
use crate::row::{ColumnDef, Datum, Grid, Row, Value};
use crate::stream::shown;

impl Reader<'_> {
    /// The rows of `vreplication_log` or `copy_state`.
    pub(super) async fn details(&self, table: Table, source: &Source) -> Result<Grid> {
        let reads = source.route.reads.iter().map(|read| async move {
            let rows =
                self.shards.step(&read.shard, self.read_details(table, read, &source.columns));
            (read.shard.clone(), rows.await)
        });
        let parts = self.answers(join_all(reads.collect::<Vec<_>>()).await)?;
        let mut rows = Grid::default();
        for (part, read) in parts.into_iter().zip(&source.route.reads) {
            part.rows().for_each(|row| add_detail(&mut rows, &read.shard, row, &source.columns));
        }
        Ok(rows)
    }

    async fn read_details(
        &self,
        table: Table,
        read: &ShardRead,
        columns: &[ColumnDef],
    ) -> Result<Grid, ShardFault> {
        let shard = &read.shard;
        let shares = |it: &&Arc<ShardSpec>| it.mysql == shard.mysql && it.sidecar == shard.sidecar;
        let own_sidecar = self.topology.shards.iter().filter(shares).count() == 1;
        let limits = self.shards.limits();
        // The server stops soon after the proxy does.
        let sql = |has_id| {
            let select = shard_sql::details(table, read, columns, own_sidecar, has_id);
            format!("{select} limit {}", limits.gathered_rows.saturating_add(1))
        };
        let admit = |row: Row| self.admit(row);
        let pool = self.shards.pool(shard)?;
        let (lease, rows) = match pool.query(&sql(true), &admit).await {
            Err(fault) if fault.is_unknown_column() => pool.query(&sql(false), &admit).await?,
            result => result?,
        };
        lease.release();
        Ok(rows)
    }

    /// The rows of `vrproxy.shards`. A shard that is down is a row like any other.
    pub(super) async fn shard_rows(&self, source: &Source) -> Grid {
        let asks = |column: &ColumnDef| ["reachable", "writable", "error"].contains(&column.name);
        let probe = source.columns.iter().any(asks);
        let rows = source.route.reads.iter().map(|read| self.shard_row(&read.shard, probe));
        join_all(rows.collect::<Vec<_>>()).await.into_iter().collect()
    }

    async fn shard_row(&self, shard: &Arc<ShardSpec>, probe: bool) -> Vec<Value> {
        let (mysql, tablet) = match probe {
            true => tokio::join!(self.shards.check_writable(shard), async {
                if shard.rpc == Rpc::Unconfigured { Ok(()) } else { self.shards.probe(shard).await }
            }),
            false => (Ok(()), Ok(())),
        };
        let reachable = matches!(mysql, Ok(()) | Err(ShardFault::ReadOnly));
        if probe {
            self.note_asked(shard, reachable);
        }
        vec![
            shard.keyspace.as_str().into(),
            shard.shard.as_str().into(),
            shard.tablet.as_ref().map(ToString::to_string).into(),
            shard.mysql.as_ref().map(ToString::to_string).into(),
            Value::Int(reachable.into()),
            Value::Int(mysql.is_ok().into()),
            mysql.and(tablet).err().map(|fault| format!("The shard {fault}.")).into(),
        ]
    }
}

fn add_detail(rows: &mut Grid, shard: &ShardSpec, row: Row, columns: &[ColumnDef]) {
    let mut stored = row.cells().map(Datum::bytes);
    let id = stored.next().flatten().unwrap_or_default();
    rows.push(columns.iter().map(|column| match column.name {
        "keyspace" => Datum::Bytes(shard.keyspace.as_bytes().into()),
        "shard" => Datum::Bytes(shard.shard.as_bytes().into()),
        "stream_key" => Datum::Bytes(format!("{shard}/{}", shown(id)).into_bytes().into()),
        _ => typed(stored.next().flatten(), column.ty),
    }));
}
