//! What vtctld tells of workflows, and does to them: routing, the throttler, and VDiff.
//!
//! The reads answer for a whole cluster or keyspace. vtctld's own calls about one workflow each read
//! every shard of its keyspace, and are used only to act.

mod proto;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use self::proto::{PRIMARY, RDONLY, REPLICA};
use super::client::{CallDeadline, Client};
use super::proto::{
    GetKeyspacesResponse, KeyspaceRequest, NamedKeyspace, Seconds, ThrottledAppRule,
    ThrottlerConfig,
};
use crate::cluster::WorkflowKey;
use crate::workflow::{CellRouting, CellServing, ThrottleRule, Throttler};

/// The last second that RFC 3339 can express.
const END_OF_TIME: i64 = 253_402_300_799;

/// A client of vtctld, with a time limit for each call.
#[derive(Clone)]
pub(crate) struct WorkflowService {
    pub(super) client: Client,
    pub(super) timeout: Duration,
}

impl WorkflowService {
    /// The routing rules of each cell that has any keyspace.
    pub async fn routing(&self) -> Result<Vec<CellRouting>, String> {
        let proto::GetSrvVSchemasResponse { srv_v_schemas } =
            self.client.call("/vtctlservice.Vtctld/GetSrvVSchemas", (), self.deadline()).await?;
        let pairs = |rules: proto::RoutingRules| {
            let keyspace = |to: &str| to.split('.').next().unwrap_or_default().to_owned();
            rules.rules.into_iter().map(move |rule| (rule.from, keyspace(&rule.to)))
        };
        let cells = srv_v_schemas.into_values().filter(|cell| !cell.keyspaces.is_empty());
        let routing = cells.map(|cell| CellRouting {
            tables: pairs(cell.routing_rules).collect(),
            keyspaces: pairs(cell.keyspace_routing_rules).collect(),
            shards: pairs(cell.shard_routing_rules).map(|(_, to)| to).collect(),
        });
        Ok(routing.collect())
    }

    /// A keyspace's serving shards, in each cell that serves it.
    pub async fn serving(&self, keyspace: &str) -> Result<Vec<CellServing>, String> {
        let request = KeyspaceRequest { keyspace: keyspace.to_owned() };
        let proto::GetSrvKeyspacesResponse { srv_keyspaces } = self
            .client
            .call("/vtctlservice.Vtctld/GetSrvKeyspaces", request, self.deadline())
            .await?;
        let serving = |cell: proto::SrvKeyspace| {
            CellServing([PRIMARY, REPLICA, RDONLY].map(|ty| {
                let partitions = cell.partitions.iter().filter(|it| it.served_type == ty);
                partitions.flat_map(|it| &it.shard_references).map(|it| it.name.clone()).collect()
            }))
        };
        Ok(srv_keyspaces
            .into_values()
            .filter(|cell| !cell.partitions.is_empty())
            .map(serving)
            .collect())
    }

    /// Each keyspace's throttler.
    pub async fn throttlers(&self) -> Result<BTreeMap<String, Throttler>, String> {
        let GetKeyspacesResponse { keyspaces } =
            self.client.call("/vtctlservice.Vtctld/GetKeyspaces", (), self.deadline()).await?;
        let rule = |(app, rule): (String, ThrottledAppRule)| {
            let since_1970 =
                Duration::from_secs(rule.expires_at.seconds.clamp(0, END_OF_TIME) as u64);
            let expires = SystemTime::UNIX_EPOCH + since_1970;
            (!rule.exempt).then_some((app, ThrottleRule { ratio: rule.ratio, expires }))
        };
        let throttler = |NamedKeyspace { name, keyspace }| {
            let ThrottlerConfig { enabled, throttled_apps } = keyspace.throttler_config;
            (
                name,
                Throttler { enabled, rules: throttled_apps.into_iter().filter_map(rule).collect() },
            )
        };
        Ok(keyspaces.into_iter().map(throttler).collect())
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
        self.client.call("/vtctlservice.Vtctld/VDiffCreate", request, self.deadline()).await
    }

    pub async fn stop_vdiff(&self, workflow: &WorkflowKey, uuid: &str) -> Result<(), String> {
        let request = proto::VDiffStopRequest {
            workflow: workflow.name.clone(),
            target_keyspace: workflow.keyspace.clone(),
            uuid: uuid.to_owned(),
        };
        self.client.call("/vtctlservice.Vtctld/VDiffStop", request, self.deadline()).await
    }

    fn deadline(&self) -> CallDeadline {
        CallDeadline::after(self.timeout)
    }
}
