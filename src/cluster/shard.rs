//! A shard, and the addresses of its primary.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::{ShardName, TabletAlias};

/// A shard and its primary, as listed in the configuration or found through vtctld.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ShardSpec {
    pub keyspace: String,
    pub shard: String,
    /// `None` while the shard has no primary.
    pub tablet: Option<TabletAlias>,
    /// `None` while the shard has no primary, or the primary's record has no address.
    pub mysql: Option<Address>,
    pub rpc: Rpc,
    pub db_name: String,
    pub sidecar: String,
}

impl ShardSpec {
    pub fn name(&self) -> ShardName {
        ShardName { keyspace: self.keyspace.clone(), shard: self.shard.clone() }
    }
}

/// The MySQL server of a `replica` or `rdonly` tablet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Replica {
    pub keyspace: String,
    pub shard: String,
    pub mysql: Address,
}

/// How to reach the tablet that runs a shard's streams.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Rpc {
    /// At this gRPC address.
    At(Address),
    /// `rpc = "none"`: no tablet runs, so there is nothing to reload.
    NoTablet,
    /// The configuration does not say, so that only tags are writable.
    Unconfigured,
    /// The topology says that the tablet is shut down, or that the shard has no primary.
    Down,
}

/// A host and a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Its name tells it from the others.
impl Hash for ShardSpec {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.keyspace, &self.shard).hash(state);
    }
}

/// `keyspace/shard`.
impl fmt::Display for ShardSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.keyspace, self.shard)
    }
}

#[cfg(test)]
impl ShardSpec {
    /// A shard whose primary is `zone1-<uid>`.
    pub fn sample(keyspace: &str, shard: &str, uid: u32) -> std::sync::Arc<Self> {
        std::sync::Arc::new(Self {
            keyspace: keyspace.into(),
            shard: shard.into(),
            tablet: Some(TabletAlias { cell: "zone1".into(), uid }),
            mysql: None,
            rpc: Rpc::NoTablet,
            db_name: format!("vt_{keyspace}"),
            sidecar: "_vt".into(),
        })
    }
}
