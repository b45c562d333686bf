//! What vtctld tells of workflows, and does to them: routing, the throttler, VDiff, creation and cutovers.
//!
//! The reads answer for a whole cluster or keyspace. vtctld's own calls about one workflow each read
//! every shard of its keyspace, and are used only to act.

mod create;
mod cutover;
mod proto;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

pub(crate) use self::cutover::Shift;
use self::proto::{PRIMARY, RDONLY, REPLICA};
use super::client::{CallDeadline, Client};
use super::proto::{
    FindAllShardsInKeyspaceResponse, GetCellsAliasesResponse, GetKeyspacesResponse,
    GetTabletsRequest, GetTabletsResponse, KeyspaceRequest, Seconds, ThrottledAppRule,
    ThrottlerConfig,
};
use super::topology::grpc_address;
use crate::cluster::{Address, TabletAlias, WorkflowKey};
use crate::workflow::facts::ShardState;
use crate::workflow::throttler::{ThrottleRule, Throttler};
use crate::workflow::traffic::{AutoIncrement, CellRouting, CellServing};

/// The last second that RFC 3339 can express.
const END_OF_TIME: i64 = 253_402_300_799;

/// A client of vtctld, with a time limit for each call.
#[derive(Clone)]
pub(crate) struct WorkflowService {
    pub(super) client: Client,
    pub(super) timeout: Duration,
}

/// A tablet of any type.
pub(crate) struct TabletRecord {
    pub alias: TabletAlias,
    pub shard: String,
    /// As `tablet_types` names it; empty for a type that no stream reads.
    pub tablet_type: &'static str,
    /// `None` once it has shut down in good order.
    pub address: Option<Address>,
}

impl WorkflowService {
    /// The routing rules and the sequences of each cell that has any keyspace.
    pub async fn routing(&self) -> Result<Vec<CellRouting>, String> {
        let proto::GetSrvVSchemasResponse { srv_v_schemas } =
            self.client.call("/vtctlservice.Vtctld/GetSrvVSchemas", (), self.deadline()).await?;
        let cells = srv_v_schemas.into_values().filter(|cell| !cell.keyspaces.is_empty());
        Ok(cells.map(cell_routing).collect())
    }

    /// A keyspace's serving shards and its throttler, in each cell that serves it.
    pub async fn serving(&self, keyspace: &str) -> Result<Vec<CellServing>, String> {
        let request = KeyspaceRequest { keyspace: keyspace.to_owned() };
        let proto::GetSrvKeyspacesResponse { srv_keyspaces } = self
            .client
            .call("/vtctlservice.Vtctld/GetSrvKeyspaces", request, self.deadline())
            .await?;
        let cells = srv_keyspaces.into_iter().filter(|(_, it)| !it.partitions.is_empty());
        Ok(cells.map(|(cell, keyspace)| cell_serving(cell, keyspace)).collect())
    }

    /// A keyspace's shards, by name. One that does not exist has none.
    pub async fn records(&self, keyspace: &str) -> Result<BTreeMap<String, ShardState>, String> {
        const METHOD: &str = "/vtctlservice.Vtctld/FindAllShardsInKeyspace";
        let request = KeyspaceRequest { keyspace: keyspace.to_owned() };
        let found = self.client.find(METHOD, request, self.deadline()).await?;
        let FindAllShardsInKeyspaceResponse { shards } = found.unwrap_or_default();
        let states = shards.into_iter().map(|(name, it)| {
            let controls =
                it.shard.tablet_controls.into_iter().filter(|it| it.tablet_type == PRIMARY);
            let denied = controls.flat_map(|control| control.denied_tables).collect();
            (name, ShardState { is_serving: it.shard.is_primary_serving, denied })
        });
        Ok(states.collect())
    }

    /// A keyspace's tablets, in all cells.
    pub async fn tablets(&self, keyspace: &str) -> Result<Vec<TabletRecord>, String> {
        let request =
            GetTabletsRequest { keyspace: keyspace.into(), cells: Vec::new(), strict: true };
        let found =
            self.client.find("/vtctlservice.Vtctld/GetTablets", request, self.deadline()).await?;
        let GetTabletsResponse { tablets } = found.unwrap_or_default();
        let records = tablets.into_iter().map(|tablet| TabletRecord {
            address: grpc_address(&tablet),
            tablet_type: match tablet.tablet_type {
                PRIMARY => "primary",
                REPLICA => "replica",
                RDONLY => "rdonly",
                _ => "",
            },
            alias: TabletAlias { cell: tablet.alias.cell, uid: tablet.alias.uid },
            shard: tablet.shard,
        });
        Ok(records.collect())
    }

    /// The cells of each alias.
    pub async fn cell_aliases(&self) -> Result<BTreeMap<String, Vec<String>>, String> {
        let GetCellsAliasesResponse { aliases } =
            self.client.call("/vtctlservice.Vtctld/GetCellsAliases", (), self.deadline()).await?;
        Ok(aliases.into_iter().map(|(name, alias)| (name, alias.cells)).collect())
    }

    /// Each keyspace's throttler, in the record from which the cells get their copies.
    pub async fn throttlers(&self) -> Result<BTreeMap<String, Throttler>, String> {
        let GetKeyspacesResponse { keyspaces } =
            self.client.call("/vtctlservice.Vtctld/GetKeyspaces", (), self.deadline()).await?;
        Ok(keyspaces
            .into_iter()
            .map(|it| (it.name, throttler(it.keyspace.throttler_config)))
            .collect())
    }

    /// Sets the throttler's rule for a workflow, or removes it.
    pub async fn throttle(
        &self,
        workflow: &WorkflowKey,
        rule: Option<ThrottleRule>,
    ) -> Result<(), String> {
        let expires =
            rule.and_then(|rule| rule.expires.duration_since(SystemTime::UNIX_EPOCH).ok());
        let request = proto::UpdateThrottlerConfigRequest {
            keyspace: workflow.keyspace.clone(),
            throttled_app: ThrottledAppRule {
                name: workflow.name.clone(),
                ratio: rule.map_or(0.0, |rule| rule.ratio),
                expires_at: Seconds { seconds: expires.unwrap_or_default().as_secs() as i64 },
                exempt: false,
            },
        };
        self.client
            .call("/vtctlservice.Vtctld/UpdateThrottlerConfig", request, self.deadline())
            .await
    }

    /// Creates a VDiff on each of a workflow's shards, with `vtctldclient`'s defaults. A shard that
    /// has it already fails the call, and the others get it all the same.
    pub async fn begin_vdiff(&self, workflow: &WorkflowKey, uuid: &str) -> Result<(), String> {
        let request = proto::VDiffCreateRequest {
            workflow: workflow.name.clone(),
            target_keyspace: workflow.keyspace.clone(),
            uuid: uuid.to_owned(),
            tablet_types: vec![RDONLY, REPLICA, PRIMARY],
            tablet_selection_preference: 1,
            limit: i64::MAX,
            filtered_replication_wait_time: Seconds { seconds: 30 },
            max_extra_rows_to_compare: 1000,
            auto_retry: true,
            max_report_sample_rows: 10,
            max_diff_duration: Seconds { seconds: 0 },
            row_diff_column_truncate_at: 128,
        };
        self.client.call_once("/vtctlservice.Vtctld/VDiffCreate", request, self.deadline()).await
    }

    pub async fn stop_vdiff(&self, workflow: &WorkflowKey, uuid: &str) -> Result<(), String> {
        self.client
            .call("/vtctlservice.Vtctld/VDiffStop", vdiff(workflow, uuid), self.deadline())
            .await
    }

    pub async fn delete_vdiff(&self, workflow: &WorkflowKey, uuid: &str) -> Result<(), String> {
        self.client
            .call("/vtctlservice.Vtctld/VDiffDelete", vdiff(workflow, uuid), self.deadline())
            .await
    }

    fn deadline(&self) -> CallDeadline {
        CallDeadline::after(self.timeout)
    }
}

fn vdiff(WorkflowKey { keyspace, name }: &WorkflowKey, uuid: &str) -> proto::VDiffRequest {
    proto::VDiffRequest {
        workflow: name.clone(),
        target_keyspace: keyspace.clone(),
        uuid: uuid.into(),
    }
}

fn cell_routing(cell: proto::SrvVSchema) -> CellRouting {
    let keyspace_of = |rule: proto::RoutingRule| {
        let from =
            if rule.shard.is_empty() { rule.from } else { format!("{}/{}", rule.from, rule.shard) };
        (from, rule.to.split('.').next().unwrap_or_default().to_owned())
    };
    let rules = [cell.routing_rules, cell.keyspace_routing_rules, cell.shard_routing_rules];
    let [tables, keyspaces, shards] =
        rules.map(|it| it.rules.into_iter().map(keyspace_of).collect());
    let mut routing = CellRouting { tables, keyspaces, shards, ..CellRouting::default() };
    for (keyspace, vschema) in cell.keyspaces {
        routing.sharded.extend(vschema.sharded.then(|| keyspace.clone()));
        for (name, table) in vschema.tables {
            if table.r#type == "sequence" {
                routing.sequences.entry(name).or_default().insert(keyspace.clone());
            } else if let Some(proto::AutoIncrement { column, sequence }) = table.auto_increment {
                let tables = routing.sequenced.entry(keyspace.clone()).or_default();
                tables.insert(name, AutoIncrement { column, sequence });
            }
        }
    }
    routing
}

fn cell_serving(cell: String, keyspace: proto::SrvKeyspace) -> CellServing {
    let of_type = |ty| keyspace.partitions.iter().filter(move |it| it.served_type == ty);
    let shards = [PRIMARY, REPLICA, RDONLY].map(|ty| {
        of_type(ty).flat_map(|it| &it.shard_references).map(|it| it.name.clone()).collect()
    });
    let controls = of_type(PRIMARY).flat_map(|it| &it.shard_tablet_controls);
    let closed =
        controls.filter(|it| it.query_service_disabled).map(|it| it.name.clone()).collect();
    CellServing { cell, shards, closed, throttler: throttler(keyspace.throttler_config) }
}

fn throttler(ThrottlerConfig { enabled, throttled_apps }: ThrottlerConfig) -> Throttler {
    let rules = throttled_apps.into_iter().map(
        |(app, ThrottledAppRule { ratio, exempt, expires_at, .. })| {
            let since_1970 = Duration::from_secs(expires_at.seconds.clamp(0, END_OF_TIME) as u64);
            (app, ThrottleRule { ratio, exempt, expires: SystemTime::UNIX_EPOCH + since_1970 })
        },
    );
    Throttler { enabled, rules: rules.collect() }
}
