//! What a cluster is made of, and who may use it: shards, tablets, streams' keys, users and roles.
//! Nothing here does I/O.

mod names;
mod shard;
mod user;

pub(crate) use names::{StreamKey, TabletAlias};
pub(crate) use shard::{Address, Rpc, ShardSpec};
pub(crate) use user::{Role, User};
