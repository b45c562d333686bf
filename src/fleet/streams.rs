//! Reads the streams of one shard, whichever columns its version of Vitess has.

use std::slice;
use std::sync::Arc;
use std::time::Instant;

use super::missing::Missing;
use super::pool::{Admit, READ_ONLY, is_writable};
use super::trip::{self, Question, ShardAnswer};
use super::{
    Access, Filter, Pool, PooledConn, ShardFault, ShardFaults, ShardRead, Shards, activity,
    shard_sql,
};
use crate::cluster::ShardSpec;
use crate::row::Grid;
use crate::row::text::parse;
use crate::stream::{Column, Columns, Stream, shown};
use crate::{lock, sql};

/// Asks each shard for its streams, and locks nothing. [`all_in`] takes them out of the answers.
pub(crate) async fn read_each(
    shards: &Shards,
    reads: &[ShardRead],
    columns: Columns,
    access: Access,
    admit: Admit<'_>,
) -> Vec<Result<ShardAnswer, ShardFault>> {
    let ask = |read, pool| read_shard(pool, read, columns, access, admit);
    trip::ask_each(shards, Question::Streams(columns, access), reads, admit, ask).await
}

/// The streams in the answers to these reads, shard by shard and by id.
pub(crate) fn all_in(
    answers: Vec<ShardAnswer>,
    reads: &[ShardRead],
    columns: Columns,
) -> Vec<Stream> {
    let mut streams = Vec::with_capacity(answers.iter().map(|answer| answer.rows.len()).sum());
    for (answer, read) in answers.into_iter().zip(reads) {
        streams.extend(streams_of(answer, read, columns));
    }
    streams
}

/// Reads one shard's streams, by id, and locks nothing.
pub(crate) async fn read(
    shards: &Shards,
    read: ShardRead,
    columns: Columns,
    access: Access,
) -> Result<Vec<Stream>, ShardFault> {
    let mut answers = read_each(shards, slice::from_ref(&read), columns, access, &|_| Ok(())).await;
    Ok(streams_of(answers.swap_remove(0)?, &read, columns))
}

async fn read_shard(
    pool: Arc<Pool>,
    read: &ShardRead,
    columns: Columns,
    access: Access,
    admit: Admit<'_>,
) -> Result<ShardAnswer, ShardFault> {
    let packet = |select| match access {
        Access::Read => select,
        Access::Write => format!("{select}; {READ_ONLY}"),
    };
    loop {
        let (mut conn, mut rows, missing) = select(&pool, read, columns, packet, admit).await?;
        if access == Access::Read || take_writable(&mut rows) {
            if access == Access::Write {
                conn.checked = Instant::now();
            }
            conn.release();
            return Ok(ShardAnswer { rows: rows.into(), missing });
        }
        // A new connection may reach the new primary.
        if !conn.reused {
            conn.release();
            return Err(ShardFault::ReadOnly);
        }
        pool.clear();
    }
}

/// The streams of the shards that answer, and the faults of the others.
pub(crate) async fn survey(
    shards: &Shards,
    reads: &[ShardRead],
    columns: Columns,
    access: Access,
    admit: Admit<'_>,
) -> (Vec<Stream>, ShardFaults) {
    let answers = read_each(shards, reads, columns, access, admit);
    let (mut streams, mut faults) = (Vec::new(), ShardFaults::default());
    for (answer, read) in answers.await.into_iter().zip(reads) {
        match answer {
            Ok(answer) => streams.extend(streams_of(answer, read, columns)),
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
    read(shards, nothing, Columns::default(), Access::Write).await.map(drop)
}

/// Sends the SELECT for these streams, within the statements that `packet` puts around it. The rows
/// come after those of [`activity::select`], if that is asked, and lack what is returned as missing.
pub(super) async fn select(
    pool: &Arc<Pool>,
    read: &ShardRead,
    columns: Columns,
    packet: impl Fn(String) -> String,
    admit: Admit<'_>,
) -> Result<(PooledConn, Grid, Missing), ShardFault> {
    let wants_activity = columns.contains(Column::Protected);
    // What was missing may have come with an upgrade or a grant, so it is looked for each time.
    let known = lock(&pool.missing).clone();
    let mut unsure = !known.columns.intersection(columns.inputs()).is_empty()
        || (wants_activity && !known.tables.is_empty());
    loop {
        let missing =
            if unsure { find_missing(pool, &read.shard).await? } else { Missing::default() };
        let mut sql = shard_sql::streams(read, columns, missing.columns);
        if let Some(first) =
            wants_activity.then(|| activity::select(&read.shard, &missing.tables)).flatten()
        {
            sql = format!("{first}; {sql}");
        }
        match pool.query(&packet(sql), admit).await {
            Err(fault) if (fault.is_missing_object() || fault.is_denied()) && !unsure => {
                unsure = true
            }
            answer => {
                let (conn, rows) = answer?;
                return Ok((conn, rows, missing));
            }
        }
    }
}

/// SHOW leaves out what the account is denied, as if it were not there. A SELECT tells the two apart.
async fn find_missing(pool: &Arc<Pool>, shard: &ShardSpec) -> Result<Missing, ShardFault> {
    let sidecar = sql::name(&shard.sidecar);
    let probe = |table| format!("select * from {sidecar}.{table} limit 0");
    let sql = format!("{}; show columns from {sidecar}.vreplication", probe("vreplication"));
    let (mut conn, rows) = pool.query(&sql, &|_| Ok(())).await?;
    let present =
        rows.rows().filter_map(|row| Column::named(&shown(row.get(0).bytes()?))).collect();
    let (mut tables, mut denied) = (Vec::new(), Vec::new());
    for table in activity::TABLES {
        match conn.query(&probe(table), &|_| Ok(())).await {
            Ok(_) => continue,
            Err(fault) if fault.is_missing_table() => {}
            Err(fault) if fault.is_denied() => denied.push(table),
            Err(fault) => return Err(fault),
        }
        tables.push(table);
    }
    conn.release();
    let missing = Missing {
        columns: Columns::of(&Column::ALL[..Column::STORED]).without(present),
        tables,
        denied: (!denied.is_empty()).then(|| denied.join(" and ").into()),
    };
    *lock(&pool.missing) = missing.clone();
    Ok(missing)
}

/// Takes the answer to [`READ_ONLY`] off the end of the rows.
fn take_writable(rows: &mut Grid) -> bool {
    let writable = is_writable(rows.rows().next_back());
    rows.cut(0, rows.len().saturating_sub(1) as u64);
    writable
}

/// The streams in an answer to [`select`], by id.
pub(super) fn streams_of(answer: ShardAnswer, read: &ShardRead, columns: Columns) -> Vec<Stream> {
    let ShardAnswer { rows, missing } = answer;
    let gathered = shard_sql::stored(columns).without(missing.columns);
    let width = gathered.iter().count();
    let stream = |at| {
        let progress =
            |offset| rows.row(at).get(width + offset).bytes().and_then(parse).unwrap_or(0);
        let mut stream = Stream::new(read.shard.clone(), gathered, rows.clone(), at);
        (stream.now, stream.copying) = (progress(0), progress(1) != 0);
        (stream.missing, stream.denied) = (missing.columns, missing.denied.clone());
        stream
    };
    let activities = rows.rows().take_while(activity::is_activity).count();
    let mut streams: Vec<_> = (activities..rows.len()).map(stream).collect();
    activity::apply(rows.rows().take(activities), &mut streams);
    streams.sort_unstable_by_key(|stream| stream.id);
    streams
}
