//! vtctld's call that creates a MoveTables, and what a keyspace's vschema means for it.

use std::collections::BTreeMap;

use prost::Message;

use super::WorkflowService;
use super::proto::{PRIMARY, REPLICA};
use crate::cluster::WorkflowKey;
use crate::vitess::proto::KeyspaceRequest;

/// By each table of a sharded keyspace, its primary vindex: the type and then the columns, in lower case.
type Sharding = BTreeMap<String, Vec<String>>;

impl WorkflowService {
    /// Creates a MoveTables with `vtctldclient`'s defaults, and leaves it stopped.
    pub async fn create_move(
        &self,
        workflow: &WorkflowKey,
        source_keyspace: &str,
        tables: &[String],
    ) -> Result<(), String> {
        let request = MoveTablesCreateRequest {
            workflow: workflow.name.clone(),
            source_keyspace: source_keyspace.into(),
            target_keyspace: workflow.keyspace.clone(),
            tablet_types: vec![REPLICA, PRIMARY],
            tablet_selection_preference: 1,
            include_tables: tables.to_vec(),
            on_ddl: "IGNORE".into(),
            defer_secondary_keys: true,
            workflow_options: WorkflowOptions { sharded_auto_increment_handling: 1 },
        };
        self.call_to_the_end("/vtctlservice.Vtctld/MoveTablesCreate", request).await
    }

    /// `None` for an unsharded keyspace.
    pub async fn sharding(&self, keyspace: &str) -> Result<Option<Sharding>, String> {
        let request = KeyspaceRequest { keyspace: keyspace.into() };
        let found =
            self.client.find("/vtctlservice.Vtctld/GetVSchema", request, self.deadline()).await?;
        let GetVSchemaResponse { v_schema } = found.unwrap_or_default();
        let primary_vindex = |first: &ColumnVindex| {
            let ty = v_schema.vindexes.get(&first.name).map(|it| &it.r#type);
            let parts = ty.into_iter().chain([&first.column]).chain(&first.columns);
            parts.filter(|it| !it.is_empty()).map(|it| it.to_lowercase()).collect()
        };
        let tables = v_schema.tables.iter().map(|(name, table)| {
            (name.clone(), table.column_vindexes.first().map(primary_vindex).unwrap_or_default())
        });
        Ok(v_schema.sharded.then(|| tables.collect()))
    }
}

#[derive(Message)]
struct MoveTablesCreateRequest {
    #[prost(string, tag = "1")]
    workflow: String,
    #[prost(string, tag = "2")]
    source_keyspace: String,
    #[prost(string, tag = "3")]
    target_keyspace: String,
    #[prost(int32, repeated, tag = "5")]
    tablet_types: Vec<i32>,
    /// 1 tries the types in their order.
    #[prost(int32, tag = "6")]
    tablet_selection_preference: i32,
    #[prost(string, repeated, tag = "9")]
    include_tables: Vec<String>,
    #[prost(string, tag = "13")]
    on_ddl: String,
    #[prost(bool, tag = "16")]
    defer_secondary_keys: bool,
    #[prost(message, required, tag = "20")]
    workflow_options: WorkflowOptions,
}

#[derive(Message)]
struct WorkflowOptions {
    /// 1 leaves AUTO_INCREMENT out of the tables that are created on a sharded target.
    #[prost(int32, tag = "2")]
    sharded_auto_increment_handling: i32,
}

#[derive(Message)]
struct GetVSchemaResponse {
    #[prost(message, required, tag = "1")]
    v_schema: KeyspaceVindexes,
}

/// `vschema.Keyspace`.
#[derive(Message)]
struct KeyspaceVindexes {
    #[prost(bool, tag = "1")]
    sharded: bool,
    #[prost(btree_map = "string, message", tag = "2")]
    vindexes: BTreeMap<String, Vindex>,
    #[prost(btree_map = "string, message", tag = "3")]
    tables: BTreeMap<String, TableVindexes>,
}

#[derive(PartialEq, Message)]
struct Vindex {
    #[prost(string, tag = "1")]
    r#type: String,
}

/// `vschema.Table`.
#[derive(PartialEq, Message)]
struct TableVindexes {
    #[prost(message, repeated, tag = "2")]
    column_vindexes: Vec<ColumnVindex>,
}

#[derive(PartialEq, Message)]
struct ColumnVindex {
    #[prost(string, tag = "1")]
    column: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, repeated, tag = "3")]
    columns: Vec<String>,
}
