//! vtctld's calls that move traffic, and those that mend what such a call has left when it died.

use std::time::Duration;

use prost::Message;

use super::WorkflowService;
use super::proto::{PRIMARY, RDONLY, REPLICA};
use crate::cluster::{ShardName, WorkflowKey};
use crate::vitess::client::CallDeadline;
use crate::vitess::proto::Seconds;

/// Giving a cutover up would cancel it, and can leave writes refused. This is more than Vitess allows
/// itself for its locks, the switch and the rollback together.
const CUTOVER_TIME: Duration = Duration::from_mins(15);
/// The default of `--timeout` and of `--max-replication-lag-allowed`.
const DEFAULT_SECONDS: i64 = 30;
const YEAR_SECONDS: i64 = 365 * 24 * 3600;

/// What a call of SwitchTraffic moves.
#[derive(Clone, Copy)]
pub(crate) enum Shift {
    Writes,
    /// The same, whatever the lag. On a cutover that has died, that finishes it or rolls it back.
    /// `force` passes over tablets that cannot be refreshed.
    WritesAgain {
        force: bool,
    },
    Reads,
    /// Back to the source, while it has the writes. Vitess refuses a type that is there already.
    ReadsBack {
        replica: bool,
        rdonly: bool,
    },
}

impl WorkflowService {
    pub async fn switch_traffic(&self, workflow: &WorkflowKey, shift: Shift) -> Result<(), String> {
        let tablet_types = match shift {
            Shift::Writes | Shift::WritesAgain { .. } => vec![PRIMARY],
            Shift::Reads => vec![REPLICA, RDONLY],
            Shift::ReadsBack { replica, rdonly } => {
                replica.then_some(REPLICA).into_iter().chain(rdonly.then_some(RDONLY)).collect()
            }
        };
        let lag =
            if matches!(shift, Shift::WritesAgain { .. }) { YEAR_SECONDS } else { DEFAULT_SECONDS };
        let request = WorkflowSwitchTrafficRequest {
            keyspace: workflow.keyspace.clone(),
            workflow: workflow.name.clone(),
            tablet_types,
            max_replication_lag_allowed: Seconds { seconds: lag },
            enable_reverse_replication: true,
            direction: matches!(shift, Shift::ReadsBack { .. }).into(),
            timeout: Seconds { seconds: DEFAULT_SECONDS },
            initialize_target_sequences: true,
            force: matches!(shift, Shift::WritesAgain { force: true }),
        };
        self.call_to_the_end("/vtctlservice.Vtctld/WorkflowSwitchTraffic", request).await
    }

    /// Completes a MoveTables or a Reshard. A source's tables are renamed, and not dropped.
    pub async fn complete(&self, workflow: &WorkflowKey) -> Result<(), String> {
        let request = MoveTablesCompleteRequest {
            workflow: workflow.name.clone(),
            target_keyspace: workflow.keyspace.clone(),
            rename_tables: true,
        };
        self.call_to_the_end("/vtctlservice.Vtctld/MoveTablesComplete", request).await
    }

    /// Has a shard's record deny these tables to its primary, or no longer.
    pub async fn set_denied(
        &self,
        shard: &ShardName,
        tables: &[String],
        are_denied: bool,
    ) -> Result<(), String> {
        // With no table, Vitess would clear all of the shard's denials.
        if tables.is_empty() {
            return Ok(());
        }
        self.set_control(shard, tables, !are_denied).await
    }

    /// Lets a primary serve that a Reshard's switch has closed.
    pub async fn enable_queries(&self, shard: &ShardName) -> Result<(), String> {
        // This fails on a shard that denies any table, and leaves an empty control in its record.
        self.set_control(shard, &[], false).await?;
        self.set_control(shard, &[], true).await
    }

    async fn set_control(
        &self,
        shard: &ShardName,
        tables: &[String],
        remove: bool,
    ) -> Result<(), String> {
        let request = SetShardTabletControlRequest {
            keyspace: shard.keyspace.clone(),
            shard: shard.shard.clone(),
            tablet_type: PRIMARY,
            denied_tables: tables.to_vec(),
            remove,
        };
        const METHOD: &str = "/vtctlservice.Vtctld/SetShardTabletControl";
        self.client.call_once(METHOD, request, self.deadline()).await
    }

    /// Has every tablet of a shard read its records anew.
    pub async fn refresh_shard(&self, shard: &ShardName) -> Result<(), String> {
        let ShardName { keyspace, shard } = shard.clone();
        let request = RefreshStateByShardRequest { keyspace, shard };
        self.client.call("/vtctlservice.Vtctld/RefreshStateByShard", request, self.deadline()).await
    }

    /// Gives each cell the routing rules as the global topology has them.
    pub async fn publish_routing(&self) -> Result<(), String> {
        self.client.call("/vtctlservice.Vtctld/RebuildVSchemaGraph", (), self.deadline()).await
    }

    /// Removes some routing rules, by their `from_table`, and publishes the rest.
    pub async fn remove_rules(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<(), String> {
        let mut all: AllRules =
            self.client.call("/vtctlservice.Vtctld/GetRoutingRules", (), self.deadline()).await?;
        all.routing_rules.rules.retain(|rule| !is_unwanted(&rule.from_table));
        self.client.call_once("/vtctlservice.Vtctld/ApplyRoutingRules", all, self.deadline()).await
    }

    /// A call that must not be given up, since Vitess would then leave its work half done.
    pub(super) async fn call_to_the_end(
        &self,
        method: &'static str,
        request: impl Message + 'static,
    ) -> Result<(), String> {
        self.client.call_once(method, request, CallDeadline::after(CUTOVER_TIME)).await
    }
}

#[derive(Message)]
struct WorkflowSwitchTrafficRequest {
    #[prost(string, tag = "1")]
    keyspace: String,
    #[prost(string, tag = "2")]
    workflow: String,
    #[prost(int32, repeated, tag = "4")]
    tablet_types: Vec<i32>,
    #[prost(message, required, tag = "5")]
    max_replication_lag_allowed: Seconds,
    #[prost(bool, tag = "6")]
    enable_reverse_replication: bool,
    /// 1 is backward.
    #[prost(int32, tag = "7")]
    direction: i32,
    #[prost(message, required, tag = "8")]
    timeout: Seconds,
    #[prost(bool, tag = "10")]
    initialize_target_sequences: bool,
    #[prost(bool, tag = "12")]
    force: bool,
}

#[derive(Message)]
struct MoveTablesCompleteRequest {
    #[prost(string, tag = "1")]
    workflow: String,
    #[prost(string, tag = "3")]
    target_keyspace: String,
    #[prost(bool, tag = "6")]
    rename_tables: bool,
}

#[derive(Message)]
struct SetShardTabletControlRequest {
    #[prost(string, tag = "1")]
    keyspace: String,
    #[prost(string, tag = "2")]
    shard: String,
    #[prost(int32, tag = "3")]
    tablet_type: i32,
    #[prost(string, repeated, tag = "5")]
    denied_tables: Vec<String>,
    #[prost(bool, tag = "7")]
    remove: bool,
}

#[derive(Clone, Message)]
struct RefreshStateByShardRequest {
    #[prost(string, tag = "1")]
    keyspace: String,
    #[prost(string, tag = "2")]
    shard: String,
}

/// `GetRoutingRulesResponse`, and `ApplyRoutingRulesRequest`.
#[derive(Message)]
struct AllRules {
    #[prost(message, required, tag = "1")]
    routing_rules: GlobalRules,
}

#[derive(Message)]
struct GlobalRules {
    #[prost(message, repeated, tag = "1")]
    rules: Vec<GlobalRule>,
}

/// With every field, since it is written back.
#[derive(Message)]
struct GlobalRule {
    #[prost(string, tag = "1")]
    from_table: String,
    #[prost(string, repeated, tag = "2")]
    to_tables: Vec<String>,
}
