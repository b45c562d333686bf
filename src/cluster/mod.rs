//! What a cluster is made of, and who may use it: shards, tablets, streams' keys, users and roles.
//! Nothing here does I/O.

mod names;
mod shard;
pub(crate) mod subset;
mod user;

pub(crate) use names::{ShardName, StreamKey, TabletAlias, WorkflowKey};
pub(crate) use shard::{Address, Replica, Rpc, ShardSpec};
pub(crate) use user::{Role, User};
