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

/// What streams are read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intention<'a> {
    Read,
    /// To decide a write: the server has to be writable.
    Write,
    /// To write them now, with these statements or later ones: the connection is left in a
    /// transaction that holds their locks.
    Lock {
        then: &'a [String],
    },
}

impl Shards {
    /// The streams of the shards that answer, and the faults of the others.
    pub async fn survey(
        &self,
        reads: Vec<ShardRead>,
        columns: Columns,
        admit: Admit<'_>,
    ) -> (Vec<Stream>, ShardFaults) {
        let answers =
            join_all(reads.iter().map(|read| self.streams(read, columns, Intention::Read, admit)));
        let (mut streams, mut faults) = (Vec::new(), ShardFaults::default());
        for (answer, read) in answers.await.into_iter().zip(&reads) {
            match answer {
                Ok(found) => streams.extend(found),
                Err(fault) => faults.0.push((read.shard.clone(), fault)),
            }
        }
        (streams, faults)
    }

    /// Whether a shard's primary answers, shows its streams, and takes writes.
    pub async fn check_writable(&self, shard: &Arc<ShardSpec>) -> Result<(), ShardFault> {
        let nothing = ShardRead { shard: shard.clone(), filter: Filter::ids([0]) };
        self.streams(&nothing, Columns::default(), Intention::Write, &|_| Ok(())).await.map(drop)
    }

    /// One step that reads a shard's streams and locks nothing.
    pub async fn streams(
        &self,
        read: &ShardRead,
        columns: Columns,
        intention: Intention<'_>,
        admit: Admit<'_>,
    ) -> Result<Vec<Stream>, ShardFault> {
        let work = async {
            let (lease, streams) =
                self.pool(&read.shard)?.streams(read, columns, intention, admit).await?;
            lease.release();
            Ok(streams)
        };
        self.step(&read.shard, work).await
    }
}

impl Pool {
    /// The streams, by id, and the connection that read them.
    pub async fn streams(
        self: &Arc<Self>,
        read: &ShardRead,
        columns: Columns,
        intention: Intention<'_>,
        admit: Admit<'_>,
    ) -> Result<(PooledConn, Vec<Stream>), ShardFault> {
        // A column that was missing may have come with an upgrade, so it is looked for each time.
        let mut unsure = !lock(&self.missing).intersection(columns.inputs()).is_empty();
        loop {
            let missing =
                if unsure { self.find_missing(&read.shard).await? } else { Columns::default() };
            let select = shard_sql::streams(read, columns, missing);
            let sql = match intention {
                Intention::Read => select,
                Intention::Write => format!("{select}; select @@read_only"),
                Intention::Lock { then } => {
                    [&[self.begin(), select + " for update"], then].concat().join("; ")
                }
            };
            let (lease, mut rows) = match self.query(&sql, admit).await {
                Err(fault) if fault.is_unknown_column() && !unsure => {
                    unsure = true;
                    continue;
                }
                result => result?,
            };
            if intention == Intention::Write && !take_writable(&mut rows) {
                lease.release();
                return Err(ShardFault::ReadOnly);
            }
            let streams = streams(&read.shard, rows, columns, missing);
            return Ok((lease, streams));
        }
    }

    async fn find_missing(self: &Arc<Self>, shard: &ShardSpec) -> Result<Columns, ShardFault> {
        let sql = format!("show columns from {}.vreplication", sql::name(&shard.sidecar));
        let (lease, rows) = self.query(&sql, &|_| Ok(())).await?;
        lease.release();
        let present = rows.rows().filter_map(|row| Column::named(&shown(row.get(0).bytes()?)));
        let missing = Columns::of(&Column::ALL[..Column::STORED]).without(present.collect());
        *lock(&self.missing) = missing;
        Ok(missing)
    }
}

/// Takes the answer to `select @@read_only` off the end of the rows.
fn take_writable(rows: &mut Grid) -> bool {
    let last = rows.rows().next_back().map(|row| row.get(0));
    let writable = matches!(last, Some(Cell::Bytes(b"0" | b"OFF")));
    rows.cut(0, rows.len().saturating_sub(1) as u64);
    writable
}

/// The streams in the answer to [`shard_sql::streams`], by id.
fn streams(shard: &Arc<ShardSpec>, rows: Grid, columns: Columns, missing: Columns) -> Vec<Stream> {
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
