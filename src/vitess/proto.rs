//! The few fields of Vitess's protobuf messages that the proxy uses, under Vitess's names and
//! numbers. Decoding skips all others, and none of these has changed since Vitess 11.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Clone, Message)]
pub(super) struct VReplicationExecRequest {
    #[prost(string, tag = "1")]
    pub query: String,
}

#[derive(Message)]
pub(super) struct VReplicationExecResponse {
    #[prost(message, required, tag = "1")]
    pub result: QueryResult,
}

#[derive(Clone, Message)]
pub(super) struct ExecuteFetchAsAppRequest {
    #[prost(bytes = "vec", tag = "1")]
    pub query: Vec<u8>,
    #[prost(uint64, tag = "2")]
    pub max_rows: u64,
}

#[derive(Message)]
pub(super) struct ExecuteFetchAsAppResponse {
    #[prost(message, required, tag = "1")]
    pub result: QueryResult,
}

#[derive(Message)]
pub(super) struct ValidateVReplicationPermissionsResponse {
    #[prost(bool, tag = "2")]
    pub ok: bool,
}

#[derive(Clone, Message)]
pub(super) struct GetSchemaRequest {
    #[prost(string, repeated, tag = "1")]
    pub tables: Vec<String>,
    /// Spares the tablet a query for each table's columns.
    #[prost(bool, tag = "4")]
    pub table_schema_only: bool,
}

#[derive(Message)]
pub(super) struct GetSchemaResponse {
    #[prost(message, required, tag = "1")]
    pub schema_definition: SchemaDefinition,
}

#[derive(Message)]
pub(super) struct SchemaDefinition {
    #[prost(message, repeated, tag = "2")]
    pub table_definitions: Vec<TableDefinition>,
}

#[derive(Message)]
pub(super) struct TableDefinition {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint64, tag = "7")]
    pub row_count: u64,
}

/// gRPC's own `ServerReflectionRequest`.
#[derive(Clone, Message)]
pub(super) struct ReflectionRequest {
    #[prost(string, tag = "3")]
    pub file_by_filename: String,
}

#[derive(Message)]
pub(super) struct ReflectionResponse {
    #[prost(message, optional, tag = "7")]
    pub error_response: Option<()>,
}

#[derive(Message)]
pub(super) struct QueryResult {
    #[prost(message, repeated, tag = "4")]
    pub rows: Vec<Row>,
}

#[derive(Message)]
pub(super) struct Row {
    /// Of each value; -1 for NULL.
    #[prost(sint64, repeated, tag = "1")]
    pub lengths: Vec<i64>,
    /// The values, end to end.
    #[prost(bytes, tag = "2")]
    pub values: Vec<u8>,
}

#[derive(Message)]
pub(super) struct GetKeyspacesResponse {
    #[prost(message, repeated, tag = "1")]
    pub keyspaces: Vec<NamedKeyspace>,
}

#[derive(Message)]
pub(super) struct GetKeyspaceResponse {
    #[prost(message, required, tag = "1")]
    pub keyspace: NamedKeyspace,
}

/// `vtctldata.Keyspace`.
#[derive(Message)]
pub(super) struct NamedKeyspace {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub keyspace: Keyspace,
}

#[derive(Message)]
pub(super) struct Keyspace {
    #[prost(message, required, tag = "9")]
    pub throttler_config: ThrottlerConfig,
    /// Since Vitess 17. Empty means `_vt`.
    #[prost(string, tag = "10")]
    pub sidecar_db_name: String,
}

#[derive(PartialEq, Message)]
pub(super) struct ThrottlerConfig {
    #[prost(bool, tag = "1")]
    pub enabled: bool,
    #[prost(btree_map = "string, message", tag = "5")]
    pub throttled_apps: BTreeMap<String, ThrottledAppRule>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ThrottledAppRule {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(double, tag = "2")]
    pub ratio: f64,
    /// A time in the past removes the rule.
    #[prost(message, required, tag = "3")]
    pub expires_at: Seconds,
    #[prost(bool, tag = "4")]
    pub exempt: bool,
}

/// `vttime.Time` and `vttime.Duration`.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Seconds {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
}

/// `GetKeyspaceRequest`, and `FindAllShardsInKeyspaceRequest`.
#[derive(Clone, Message)]
pub(super) struct KeyspaceRequest {
    #[prost(string, tag = "1")]
    pub keyspace: String,
}

#[derive(Message)]
pub(super) struct FindAllShardsInKeyspaceResponse {
    #[prost(btree_map = "string, message", tag = "1")]
    pub shards: BTreeMap<String, NamedShard>,
}

/// `vtctldata.Shard`.
#[derive(PartialEq, Message)]
pub(super) struct NamedShard {
    #[prost(message, required, tag = "3")]
    pub shard: Shard,
}

#[derive(PartialEq, Message)]
pub(super) struct Shard {
    #[prost(message, optional, tag = "1")]
    pub primary_alias: Option<TabletAlias>,
    /// Set when a tablet first becomes the primary, and never cleared. Only its presence matters.
    #[prost(message, optional, tag = "8")]
    pub primary_term_start_time: Option<()>,
    #[prost(message, repeated, tag = "6")]
    pub tablet_controls: Vec<TabletControl>,
    #[prost(bool, tag = "7")]
    pub is_primary_serving: bool,
}

#[derive(PartialEq, Message)]
pub(super) struct TabletControl {
    #[prost(int32, tag = "1")]
    pub tablet_type: i32,
    #[prost(string, repeated, tag = "4")]
    pub denied_tables: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct TabletAlias {
    #[prost(string, tag = "1")]
    pub cell: String,
    #[prost(uint32, tag = "2")]
    pub uid: u32,
}

#[derive(Clone, Message)]
pub(super) struct GetTabletsRequest {
    /// Empty for all.
    #[prost(string, tag = "1")]
    pub keyspace: String,
    #[prost(string, repeated, tag = "3")]
    pub cells: Vec<String>,
    /// Fail where a cell cannot be read, instead of leaving its tablets out.
    #[prost(bool, tag = "4")]
    pub strict: bool,
}

#[derive(Message)]
pub(super) struct GetTabletsResponse {
    #[prost(message, repeated, tag = "1")]
    pub tablets: Vec<TabletInfo>,
}

/// `topodata.Tablet`.
#[derive(Message)]
pub(super) struct TabletInfo {
    #[prost(message, required, tag = "1")]
    pub alias: TabletAlias,
    #[prost(string, tag = "2")]
    pub hostname: String,
    #[prost(btree_map = "string, int32", tag = "4")]
    pub port_map: BTreeMap<String, i32>,
    #[prost(string, tag = "5")]
    pub keyspace: String,
    #[prost(string, tag = "6")]
    pub shard: String,
    #[prost(int32, tag = "8")]
    pub tablet_type: i32,
    #[prost(string, tag = "9")]
    pub db_name_override: String,
    #[prost(string, tag = "12")]
    pub mysql_hostname: String,
    #[prost(int32, tag = "13")]
    pub mysql_port: i32,
}

impl TabletInfo {
    pub const REPLICA: i32 = 2;
    pub const RDONLY: i32 = 3;
}

#[derive(Message)]
pub(super) struct GetCellInfoNamesResponse {
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
}

#[derive(Message)]
pub(super) struct GetCellsAliasesResponse {
    #[prost(btree_map = "string, message", tag = "1")]
    pub aliases: BTreeMap<String, CellsAlias>,
}

#[derive(PartialEq, Message)]
pub(super) struct CellsAlias {
    #[prost(string, repeated, tag = "2")]
    pub cells: Vec<String>,
}

#[derive(Clone, Message)]
pub(super) struct GetTopologyPathRequest {
    #[prost(string, tag = "1")]
    pub path: String,
}

#[derive(Message)]
pub(super) struct GetTopologyPathResponse {
    #[prost(message, required, tag = "1")]
    pub cell: TopologyCell,
}

/// A key or a folder of the topology server.
#[derive(Message)]
pub(super) struct TopologyCell {
    #[prost(bytes = "vec", tag = "3")]
    pub data: Vec<u8>,
    #[prost(string, repeated, tag = "4")]
    pub children: Vec<String>,
    /// Since Vitess 21. In etcd, the revision at which the key was last written.
    #[prost(int64, tag = "5")]
    pub version: i64,
}
