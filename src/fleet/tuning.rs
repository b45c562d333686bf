//! What has to be known of a shard before its streams' `overrides` are written.

use std::sync::Arc;

use super::{Pool, ShardFault, ShardFaults, Shards, account};
use crate::cluster::ShardSpec;
use crate::error::{Kind, Result};
use crate::sql;
use crate::sql::code::{COLUMN_DENIED, UNKNOWN_COLUMN};
use crate::stream::overrides::Spelling;
use crate::stream::{Column, shown};

/// How a shard's tablet spells the keys; or why overrides cannot be written there.
pub(crate) async fn spelling(shards: &Shards, shard: &Arc<ShardSpec>) -> Result<Spelling> {
    let of_tablet = async {
        // Where no tablet runs, any spelling will do.
        let Ok(Some(tablet)) = shards.tablet(shard) else { return Ok(Spelling::Dashes) };
        tablet.spelling(shards.limits().shard_timeout).await.map_err(ShardFault::Tablet)
    };
    let answers =
        tokio::try_join!(shards.step(shard, |pool| check_writable(pool, shard)), of_tablet);
    answers.map(|((), spelling)| spelling).map_err(|fault| ShardFaults::one(shard, fault).into())
}

async fn check_writable(pool: Arc<Pool>, shard: &ShardSpec) -> Result<(), ShardFault> {
    let table = format!("{}.vreplication", sql::name(&shard.sidecar));
    let (mut conn, rows) = pool.query("select current_user()", &|_| Ok(())).await?;
    // Overrides came with Vitess 21, as `reason_throttled` did. Vitess 20 has `options`, and ignores them.
    let (options, newer) = (Column::Options, Column::ReasonThrottled);
    let rehearsal =
        format!("explain update {table} set {options} = {options} where {newer} = '' and id = 0");
    let refusal = match conn.query(&rehearsal, &|_| Ok(())).await {
        Ok(_) => {
            conn.release();
            return Ok(());
        }
        Err(ShardFault::Server(error)) if error.code == UNKNOWN_COLUMN => {
            format!("Shard {shard} has no 'overrides': they came with Vitess 21.")
        }
        Err(ShardFault::Server(error)) if error.code == COLUMN_DENIED => {
            let user = rows.rows().next().and_then(|row| row.get(0).bytes()).unwrap_or_default();
            let [_, grant] =
                account::grants(&account::current(&shown(user)), &shard.sidecar, &[options.name()]);
            format!(
                "The proxy's account may not write 'overrides' on shard {shard}. Run vrproxy setup --config, \
                 or on each primary: USE {}; {grant};",
                account::identifier(&shard.sidecar),
            )
        }
        Err(fault) => return Err(fault),
    };
    Err(Kind::ColumnDenied.error(refusal).into())
}
