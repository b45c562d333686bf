//! The messages of the calls about workflows, with the fields that the proxy uses.

use std::collections::BTreeMap;

use prost::Message;

use crate::vitess::proto::{Seconds, ThrottledAppRule, ThrottlerConfig};

/// `topodata.TabletType`.
pub(super) const PRIMARY: i32 = 1;
pub(super) const REPLICA: i32 = 2;
pub(super) const RDONLY: i32 = 3;

#[derive(Message)]
pub(super) struct GetSrvVSchemasResponse {
    /// By cell. One that has no VSchema has an empty message.
    #[prost(btree_map = "string, message", tag = "1")]
    pub srv_v_schemas: BTreeMap<String, SrvVSchema>,
}

#[derive(PartialEq, Message)]
pub(super) struct SrvVSchema {
    #[prost(btree_map = "string, message", tag = "1")]
    pub keyspaces: BTreeMap<String, VSchema>,
    #[prost(message, required, tag = "2")]
    pub routing_rules: RoutingRules,
    #[prost(message, required, tag = "3")]
    pub shard_routing_rules: RoutingRules,
    #[prost(message, required, tag = "4")]
    pub keyspace_routing_rules: RoutingRules,
}

/// `vschema.Keyspace`.
#[derive(PartialEq, Message)]
pub(super) struct VSchema {
    #[prost(bool, tag = "1")]
    pub sharded: bool,
    #[prost(btree_map = "string, message", tag = "3")]
    pub tables: BTreeMap<String, VSchemaTable>,
}

#[derive(PartialEq, Message)]
pub(super) struct VSchemaTable {
    #[prost(string, tag = "1")]
    pub r#type: String,
    #[prost(message, optional, tag = "3")]
    pub auto_increment: Option<AutoIncrement>,
}

#[derive(PartialEq, Message)]
pub(super) struct AutoIncrement {
    #[prost(string, tag = "1")]
    pub column: String,
    #[prost(string, tag = "2")]
    pub sequence: String,
}

/// The rules for tables, for shards and for keyspaces, which begin alike.
#[derive(PartialEq, Message)]
pub(super) struct RoutingRules {
    #[prost(message, repeated, tag = "1")]
    pub rules: Vec<RoutingRule>,
}

#[derive(PartialEq, Message)]
pub(super) struct RoutingRule {
    #[prost(string, tag = "1")]
    pub from: String,
    /// One keyspace, or one `keyspace.table`.
    #[prost(string, tag = "2")]
    pub to: String,
    /// Only in a rule for a shard.
    #[prost(string, tag = "3")]
    pub shard: String,
}

#[derive(Message)]
pub(super) struct GetSrvKeyspacesResponse {
    /// By cell. One that does not serve the keyspace has an empty message.
    #[prost(btree_map = "string, message", tag = "1")]
    pub srv_keyspaces: BTreeMap<String, SrvKeyspace>,
}

#[derive(PartialEq, Message)]
pub(super) struct SrvKeyspace {
    #[prost(message, repeated, tag = "1")]
    pub partitions: Vec<KeyspacePartition>,
    #[prost(message, required, tag = "6")]
    pub throttler_config: ThrottlerConfig,
}

#[derive(PartialEq, Message)]
pub(super) struct KeyspacePartition {
    #[prost(int32, tag = "1")]
    pub served_type: i32,
    #[prost(message, repeated, tag = "2")]
    pub shard_references: Vec<ShardReference>,
    #[prost(message, repeated, tag = "3")]
    pub shard_tablet_controls: Vec<ShardTabletControl>,
}

#[derive(PartialEq, Message)]
pub(super) struct ShardTabletControl {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bool, tag = "3")]
    pub query_service_disabled: bool,
}

#[derive(PartialEq, Message)]
pub(super) struct ShardReference {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, Message)]
pub(super) struct UpdateThrottlerConfigRequest {
    #[prost(string, tag = "1")]
    pub keyspace: String,
    #[prost(message, required, tag = "9")]
    pub throttled_app: ThrottledAppRule,
}

#[derive(Clone, Message)]
pub(super) struct VDiffCreateRequest {
    #[prost(string, tag = "1")]
    pub workflow: String,
    #[prost(string, tag = "2")]
    pub target_keyspace: String,
    #[prost(string, tag = "3")]
    pub uuid: String,
    #[prost(int32, repeated, tag = "6")]
    pub tablet_types: Vec<i32>,
    /// 1 tries the types in their order.
    #[prost(int32, tag = "7")]
    pub tablet_selection_preference: i32,
    #[prost(int64, tag = "9")]
    pub limit: i64,
    #[prost(message, required, tag = "10")]
    pub filtered_replication_wait_time: Seconds,
    #[prost(int64, tag = "14")]
    pub max_extra_rows_to_compare: i64,
    #[prost(bool, tag = "17")]
    pub auto_retry: bool,
    #[prost(int64, tag = "19")]
    pub max_report_sample_rows: i64,
    #[prost(message, required, tag = "20")]
    pub max_diff_duration: Seconds,
    #[prost(int64, tag = "21")]
    pub row_diff_column_truncate_at: i64,
}

/// `VDiffStopRequest`, and `VDiffDeleteRequest`.
#[derive(Clone, Message)]
pub(super) struct VDiffRequest {
    #[prost(string, tag = "1")]
    pub workflow: String,
    #[prost(string, tag = "2")]
    pub target_keyspace: String,
    #[prost(string, tag = "3")]
    pub uuid: String,
}
