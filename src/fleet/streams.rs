//! Reads the streams of one shard, whichever columns its version of Vitess has.

use std::sync::Arc;

use futures_util::future::join_all;

use super::pool::Admit;
use super::{Filter, Pool, PooledConn, ShardFault, ShardFaults, ShardRead, Shards, shard_sql};
use crate::cluster::ShardSpec;
use crate::row::text::parse;
use crate::row::{Cell, Grid};
use crate::stream::{Column, Columns, Stream, shown};
use crate::{lock, sql};

/// Why rows are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// To decide a write: the shard has to be writable.
    Write,
}

/// Reads a shard's streams, by id, and locks nothing.
pub(crate) async fn read(
    shards: &Shards,
    read: &ShardRead,
    columns: Columns,
    access: Access,
    admit: Admit<'_>,
) -> Result<Vec<Stream>, ShardFault> {
    let packet = |select| match access {
        Access::Read => select,
        Access::Write => select + "; select @@read_only",
    };
    let work = async {
        let pool = shards.pool(&read.shard)?;
        let (conn, mut selected) = select(&pool, read, columns, packet, admit).await?;
        conn.release();
        if access == Access::Write && !take_writable(&mut selected.rows) {
            return Err(ShardFault::ReadOnly);
        }
        Ok(selected.into_streams())
    };
    shards.step(&read.shard, work).await
}

/// The streams of the shards that answer, and the faults of the others.
pub(crate) async fn survey(
    shards: &Shards,
    reads: &[ShardRead],
    columns: Columns,
    admit: Admit<'_>,
) -> (Vec<Stream>, ShardFaults) {
    let answers = join_all(reads.iter().map(|it| read(shards, it, columns, Access::Read, admit)));
    let (mut streams, mut faults) = (Vec::new(), ShardFaults::default());
    for (answer, read) in answers.await.into_iter().zip(reads) {
        match answer {
            Ok(found) => streams.extend(found),
            Err(fault) => faults.0.push((read.shard.clone(), fault)),
        }
    }
    (streams, faults)
}

/// Whether a shard's primary answers, shows its streams, and takes writes.
pub(crate) async fn check_writable(
    shards: &Shards,
    shard: &Arc<ShardSpec>,
) -> Result<(), ShardFault> {
    let nothing = ShardRead { shard: shard.clone(), filter: Filter::ids([0]) };
    read(shards, &nothing, Columns::default(), Access::Write, &|_| Ok(())).await.map(drop)
}

/// The answer to [`shard_sql::streams`].
pub(super) struct Selected {
    shard: Arc<ShardSpec>,
    rows: Grid,
    columns: Columns,
    /// The columns that the shard lacks.
    missing: Columns,
}

/// Sends the SELECT for these streams, within the statements that `packet` puts around it.
pub(super) async fn select(
    pool: &Arc<Pool>,
    read: &ShardRead,
    columns: Columns,
    packet: impl Fn(String) -> String,
    admit: Admit<'_>,
) -> Result<(PooledConn, Selected), ShardFault> {
    // A column that was missing may have come with an upgrade, so it is looked for each time.
    let mut unsure = !lock(&pool.missing).intersection(columns.inputs()).is_empty();
    loop {
        let missing =
            if unsure { find_missing(pool, &read.shard).await? } else { Columns::default() };
        match pool.query(&packet(shard_sql::streams(read, columns, missing)), admit).await {
            Err(fault) if fault.is_unknown_column() && !unsure => unsure = true,
            answer => {
                let (conn, rows) = answer?;
                return Ok((conn, Selected { shard: read.shard.clone(), rows, columns, missing }));
            }
        }
    }
}

async fn find_missing(pool: &Arc<Pool>, shard: &ShardSpec) -> Result<Columns, ShardFault> {
    let sql = format!("show columns from {}.vreplication", sql::name(&shard.sidecar));
    let (conn, rows) = pool.query(&sql, &|_| Ok(())).await?;
    conn.release();
    let present = rows.rows().filter_map(|row| Column::named(&shown(row.get(0).bytes()?)));
    let missing = Columns::of(&Column::ALL[..Column::STORED]).without(present.collect());
    *lock(&pool.missing) = missing;
    Ok(missing)
}

/// Takes the answer to `select @@read_only` off the end of the rows.
fn take_writable(rows: &mut Grid) -> bool {
    let last = rows.rows().next_back().map(|row| row.get(0));
    let writable = matches!(last, Some(Cell::Bytes(b"0" | b"OFF")));
    rows.cut(0, rows.len().saturating_sub(1) as u64);
    writable
}

impl Selected {
    /// The streams, by id.
    pub fn into_streams(self) -> Vec<Stream> {
        let Self { shard, rows, columns, missing } = self;
        let (rows, gathered) = (Arc::new(rows), shard_sql::stored(columns).without(missing));
        let width = gathered.iter().count();
        let stream = |at| {
            let progress =
                |offset| rows.row(at).get(width + offset).bytes().and_then(parse).unwrap_or(0);
            let mut stream = Stream::new(shard.clone(), gathered, rows.clone(), at);
            (stream.now, stream.copying, stream.missing) = (progress(0), progress(1) != 0, missing);
            stream
        };
        let mut streams: Vec<_> = (0..rows.len()).map(stream).collect();
        streams.sort_by_key(|stream| stream.id);
        streams
    }
}
