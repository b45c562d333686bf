//! The names of tablets, shards, workflows and streams.

use std::fmt;
use std::sync::Arc;

use super::ShardSpec;

const REVERSE: &str = "_reverse";

/// A tablet's alias. `zone1-100` and `zone1-0000000100` are the same one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TabletAlias {
    pub cell: String,
    pub uid: u32,
}

impl TabletAlias {
    pub fn parse(text: &str) -> Option<Self> {
        // A cell's name may contain hyphens.
        let (cell, uid) = text.rsplit_once('-')?;
        if cell.is_empty() || !uid.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        Some(Self { cell: cell.to_owned(), uid: uid.parse().ok()? })
    }
}

impl fmt::Display for TabletAlias {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{:010}", self.cell, self.uid)
    }
}

/// A shard's name in the cluster, whether or not the topology has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ShardName {
    pub keyspace: String,
    pub shard: String,
}

impl fmt::Display for ShardName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.keyspace, self.shard)
    }
}

/// A workflow's name in the cluster. Two keyspaces may each have a workflow of one name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct WorkflowKey {
    pub keyspace: String,
    /// As clients see it; empty where it is NULL.
    pub name: String,
}

impl WorkflowKey {
    /// Whether it is named as Vitess names the workflow that a cutover makes for the way back.
    pub fn is_reverse(&self) -> bool {
        self.name.ends_with(REVERSE)
    }

    /// The name of the workflow that runs the other way, in this one's source keyspace.
    pub fn partner_name(&self) -> String {
        self.name.strip_suffix(REVERSE).map_or_else(|| self.name.clone() + REVERSE, str::to_owned)
    }
}

/// `keyspace/shard/id`: a stream's name in the cluster, which a reparent does not change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct StreamKey {
    pub keyspace: Arc<str>,
    pub shard: Arc<str>,
    pub id: i64,
}

impl StreamKey {
    pub fn is_on(&self, shard: &ShardSpec) -> bool {
        *self.shard == *shard.shard && *self.keyspace == *shard.keyspace
    }

    pub fn shares_shard_with(&self, other: &Self) -> bool {
        self.shard == other.shard && self.keyspace == other.keyspace
    }

    /// Reads a key that is spelled exactly as it prints: `customer/-80/01` is none.
    pub fn parse(text: &str) -> Option<Self> {
        let (keyspace, rest) = text.split_once('/')?;
        let (shard, id) = rest.rsplit_once('/')?;
        let key = Self { keyspace: keyspace.into(), shard: shard.into(), id: id.parse().ok()? };
        (key.id.to_string() == id).then_some(key)
    }
}

impl fmt::Display for StreamKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.keyspace, self.shard, self.id)
    }
}
