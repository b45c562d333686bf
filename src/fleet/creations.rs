//! Tells a stream that a command created from one that Vitess made in place of another.
//!
//! A successor begins at its predecessor's position, and a created stream at none. `vreplication_log`
//! has the row as it was inserted, and outlives the stream.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Pool, ShardFault, Shards};
use crate::cluster::ShardSpec;
use crate::row::text::parse;
use crate::sql;

/// The ids, above `after`, of the streams of this name that were created on a shard, whether or not
/// they still exist.
pub(crate) async fn created(
    shards: &Shards,
    shard: &Arc<ShardSpec>,
    workflow: &str,
    after: i64,
) -> Result<BTreeSet<i64>, ShardFault> {
    // As Go writes JSON.
    let quoted = |text: &str| {
        let json = serde_json::Value::from(text).to_string();
        json.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026")
    };
    let has = |(member, value)| {
        let text = format!("\"{member}\":{}", quoted(value));
        format!(" and locate({}, cast(message as binary))", sql::hex(text.as_bytes()))
    };
    let members = [("pos", ""), ("workflow", workflow), ("db_name", &shard.db_name)];
    let sql = format!(
        "select vrepl_id from {}.vreplication_log where vrepl_id > {after} \
         and type = 'Stream Created'{}",
        sql::name(&shard.sidecar),
        members.map(has).concat(),
    );
    let work = |pool: Arc<Pool>| async move {
        let (conn, rows) = pool.query(&sql, &|_| Ok(())).await?;
        conn.release();
        Ok(rows.rows().filter_map(|row| parse(row.get(0).bytes()?)).collect())
    };
    shards.step(shard, work).await
}
