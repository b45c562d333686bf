//! Sums up each stream's rows in `vreplication_log`, on the shard.

use std::collections::HashMap;

use super::{ShardRead, shard_sql};
use crate::row::Grid;
use crate::row::text::parse;
use crate::sql;
use crate::stream::shown;
use crate::workflow::facts::Log;

/// MySQL's errors that show the target's data or tables to differ from the source's: a duplicate key,
/// a row that a foreign key or a check refuses, a bad value, and a missing column or table.
const DATA_ERRORS: [u16; 19] = [
    1022, 1062, 1169, 1451, 1452, 3819, 1048, 1264, 1265, 1292, 1364, 1366, 1406, 1690, 3140, 1051,
    1054, 1136, 1146,
];

/// A row for each stream that has logged anything, as [`read`] takes them.
pub(crate) fn select(read: &ShardRead) -> String {
    let sidecar = sql::name(&read.shard.sidecar);
    // The entry for a stream's creation holds its whole row, which may say anything.
    let created = "type = 'Stream Created'";
    let is_damage = format!(
        "l.message like 'Stopped at DDL%' or l.message like '% not found in %' or {} in ({})",
        shard_sql::errno("l.message"),
        sql::list(DATA_ERRORS.map(|number| format!("'{number}'")))
    );
    format!(
        "select v.id, max(if({created}, unix_timestamp(created_at), null)), max(unix_timestamp(updated_at)), \
         max(if(not {created} and ({is_damage}), unix_timestamp(updated_at), null)), \
         (select if({created}, '', left(message, 1000)) from {sidecar}.vreplication_log \
         where vrepl_id = v.id order by id desc limit 1) \
         from {sidecar}.vreplication v join {sidecar}.vreplication_log l on l.vrepl_id = v.id \
         where {} group by v.id",
        shard_sql::condition(read)
    )
}

/// By the stream's id.
pub(crate) fn read(answer: &Grid) -> HashMap<i64, Log> {
    let logs = answer.rows().filter_map(|row| {
        let [id, created, last, damaged] =
            [0, 1, 2, 3].map(|at| row.get(at).bytes().and_then(parse));
        let last_message = shown(row.get(4).bytes().unwrap_or_default()).into_owned();
        Some((id?, Log { created, last: last.unwrap_or(0), last_message, damaged }))
    });
    logs.collect()
}
