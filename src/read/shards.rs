//! The rows of `vrproxy.shards`. A shard that is down is a row like any other.

use std::sync::Arc;

use futures_util::future::join_all;

use crate::cluster::{Rpc, ShardSpec};
use crate::fleet::{ShardFault, streams};
use crate::gather::Gatherer;
use crate::plan::Source;
use crate::row::{ColumnDef, Grid, Value};

pub(super) async fn rows(source: &Source, gatherer: &Gatherer<'_>) -> Grid {
    let is_health = |column: &ColumnDef| ["reachable", "writable", "error"].contains(&column.name);
    let probe = source.columns.iter().any(is_health);
    let rows = source.route.reads.iter().map(|read| row(&read.shard, probe, gatherer));
    join_all(rows.collect::<Vec<_>>()).await.into_iter().collect()
}

async fn row(shard: &Arc<ShardSpec>, probe: bool, gatherer: &Gatherer<'_>) -> Vec<Value> {
    let shards = gatherer.shards;
    let (mysql, tablet) = match probe {
        true => tokio::join!(streams::check_writable(shards, shard), async {
            if shard.rpc == Rpc::Unconfigured { Ok(()) } else { shards.probe(shard).await }
        }),
        false => (Ok(()), Ok(())),
    };
    let reachable = matches!(mysql, Ok(()) | Err(ShardFault::ReadOnly));
    if probe {
        gatherer.note_contact(shard, reachable);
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
