//! A cutover that has died halfway. It closes the source first and moves the routing last, and nothing
//! in Vitess finishes what a killed vtctld has begun.

use std::time::Duration;

use super::{Check, Consequence, Finding, PASS, fail};
use crate::cluster::ShardName;
use crate::stream::WorkflowType;
use crate::workflow::facts::{Fact, Gap, known};
use crate::workflow::traffic::CellRouting;
use crate::workflow::{Facts, Need, Workflow};

/// A cutover that is going well refuses writes for two or three seconds.
const CUTOVER_TIME: Duration = Duration::from_secs(20);

pub(super) const WRITES_REFUSED: Check = Check {
    name: "writes refused",
    role: Consequence::Both,
    applies: |workflow| workflow.can_switch(),
    needs: &[Need::Routing, Need::Serving, Need::Records, Need::Locks],
    judge: writes_refused,
};

fn writes_refused(workflow: &Workflow, facts: &Facts) -> Finding {
    let closed = match workflow.is_of_type(WorkflowType::Reshard) {
        true => closed_shard(workflow, facts)?,
        false => denying_shard(workflow, facts)?,
    };
    let Some(shard) = closed else { return PASS };
    let locks = match known(&facts.locks) {
        Err(Gap::Unconfigured) => &[][..],
        locks => locks?,
    };
    let keys = Vec::from_iter(workflow.partner().into_iter().chain([workflow.key.clone()]));
    let cutovers =
        || locks.iter().filter(|it| it.is_cutover() && keys.iter().any(|key| it.holds(key)));
    if cutovers().any(|lock| !lock.is_older_than(CUTOVER_TIME, facts.now)) {
        return PASS;
    }
    // A keyspace's lock lapses within minutes, and revoking it saves those.
    let dead = cutovers().filter(|lock| facts.is_visible(&lock.keyspace));
    let dead: String = dead
        .map(|lock| format!("{lock}. If that process has died, run: {}. ", lock.revocation()))
        .collect();
    let is_own = workflow.targets().contains(&shard);
    // The proxy's own cutovers have to see the locks.
    let is_by_hand =
        known(&facts.locks).is_err() || workflow.moves_by_shard() || workflow.moves_one_tenant();
    let way_out = match is_own == workflow.key.is_reverse() {
        // A primary that is closed does not answer the refresh with which a switch begins.
        _ if is_by_hand && workflow.is_of_type(WorkflowType::Reshard) => {
            "Unless the shard's _vt.resharding_journal has this cutover, open the shard with vtctldclient \
             SetShardTabletControl and RefreshStateByShard. Then the same vtctldclient command"
        }
        _ if is_by_hand => {
            "The same vtctldclient command, with --max-replication-lag-allowed 8760h,"
        }
        true => "SWITCH TRAFFIC",
        false => "REVERSE TRAFFIC",
    };
    fail(
        format!(
            "shard {} refuses the writes that are routed to it, and no cutover is making progress",
            facts.show_shard(&shard)
        ),
        format!(
            "{dead}{way_out} finishes it or rolls it back. Do not start or cancel the workflow."
        ),
    )
}

/// A shard of a Reshard that serves, and has its queries switched off.
fn closed_shard(workflow: &Workflow, facts: &Facts) -> Fact<Option<ShardName>> {
    let cells = facts.serving.get(&workflow.key.keyspace)?;
    let is_closed = |it: &&ShardName| {
        cells
            .iter()
            .any(|cell| cell.shards[0].contains(&it.shard) && cell.closed.contains(&it.shard))
    };
    Ok(workflow.sources().into_iter().chain(workflow.targets()).find(is_closed).cloned())
}

/// A shard of a MoveTables that denies a table which some cell routes to it.
fn denying_shard(workflow: &Workflow, facts: &Facts) -> Fact<Option<ShardName>> {
    let Some(source) = workflow.source_keyspace() else { return Ok(None) };
    let (cells, tables) = (known(&facts.routing)?, workflow.tables()?);
    let (by_tenant, by_shard) = (workflow.moves_one_tenant(), workflow.moves_by_shard());
    for shard in workflow.sources().into_iter().chain(workflow.targets()) {
        let Some(record) = facts.records.get(&shard.keyspace)?.get(&shard.shard) else { continue };
        let is_routed_here = |cell: &CellRouting, table: &str| {
            let rule = match (by_tenant, by_shard) {
                (true, _) => cell.keyspaces.get(source),
                (_, true) => cell.shards.get(&format!("{source}/{}", shard.shard)),
                _ => cell.tables.get(&format!("{source}.{table}")),
            };
            rule.map_or(source, String::as_str) == shard.keyspace
        };
        if tables
            .named
            .intersection(&record.denied)
            .any(|table| cells.iter().any(|it| is_routed_here(it, table)))
        {
            return Ok(Some(shard.clone()));
        }
    }
    Ok(None)
}
