//! Each workflow's [`Lineage`] as it is stored: a row of `vrproxy_workflows`, which holds JSON. Only
//! the holder of the workflow's lock writes it.
//!
//! These types are the format, and are kept apart from those in memory so that no refactoring
//! changes it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::bound_sql::BoundSql;
use super::fault::{Cause, StorageFault};
use super::lock::{key, name_key};
use super::store::StoredRow;
use crate::change::{Lineage, Lineages, ShardLineage};
use crate::cluster::WorkflowKey;
use crate::sql::{hex, list};

#[derive(Serialize, Deserialize)]
struct StoredLineage {
    keyspace: String,
    workflow: String,
    shards: BTreeMap<String, StoredShard>,
    unread: BTreeSet<String>,
    seen_unfrozen: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredShard {
    /// The streams' ids, by their tags.
    ids: BTreeMap<String, Vec<i64>>,
    last_id: i64,
}

/// Selects the lineages of these workflows and of their partners' namesakes, or else all.
pub(super) fn select(workflows: Option<&BTreeSet<WorkflowKey>>) -> String {
    let all = "SELECT gone_ms, lineage FROM vrproxy_workflows";
    let Some(workflows) = workflows else { return all.to_owned() };
    let own = format!("{all} WHERE workflow IN ({})", list(workflows.iter().map(key)));
    let partners =
        workflows.iter().filter(|it| it.is_reverse()).map(|it| name_key(&it.partner_name()));
    match list(partners) {
        names if names.is_empty() => own,
        names => format!("{own} UNION ALL {all} WHERE name IN ({names})"),
    }
}

/// Selects at least the lineages in which some stream has this tag.
pub(super) fn select_tagged(tag: &str) -> String {
    // A list of tags is a string in the JSON. Without spaces and quotes, each lies between commas.
    let item = serde_json::Value::from(tag).to_string().replace(' ', "").replace('"', ",");
    let plain = "REPLACE(REPLACE(lineage, ' ', ''), '\"', ',')";
    format!("{} WHERE INSTR({plain}, {}) > 0", select(None), hex(item.as_bytes()))
}

/// Reads a row of [`select`].
pub(super) fn decode(row: &StoredRow) -> Result<(WorkflowKey, Lineage), StorageFault> {
    let StoredLineage { keyspace, workflow, shards, unread, seen_unfrozen } =
        serde_json::from_slice(row.bytes(1)).map_err(|error| {
            StorageFault::new(
                Cause::Damaged,
                format!("a workflow's tags are not readable: {error}"),
            )
        })?;
    let shard = |(name, StoredShard { ids, last_id })| {
        let tags = ids
            .into_iter()
            .flat_map(|(tags, ids)| ids.into_iter().zip(std::iter::repeat(tags.into())));
        (name, ShardLineage { tags: tags.collect(), last_id })
    };
    let (shards, gone) = (shards.into_iter().map(shard).collect(), !row.bytes(0).is_empty());
    Ok((WorkflowKey { keyspace, name: workflow }, Lineage { shards, unread, seen_unfrozen, gone }))
}

/// The statements that store lineages if `condition` holds. `now` is the journal's clock.
pub(super) fn store(lineages: &Lineages, now: &str, condition: &BoundSql) -> Vec<BoundSql> {
    let replace = |(workflow, lineage): (&WorkflowKey, &Lineage)| {
        let replace = format!(
            "REPLACE INTO vrproxy_workflows (workflow, name, gone_ms, lineage) \
             SELECT :workflow, :name, {}, :lineage FROM vrproxy_journal WHERE 1 = 1",
            if lineage.gone { now } else { "NULL" },
        );
        BoundSql::new(replace)
            .number(":workflow", key(workflow))
            .number(":name", name_key(&workflow.name))
            .bytes(":lineage", encode(workflow, lineage))
            .and(condition.clone())
    };
    lineages.iter().map(replace).collect()
}

fn encode(WorkflowKey { keyspace, name }: &WorkflowKey, lineage: &Lineage) -> Vec<u8> {
    let shard = |(name, ShardLineage { tags, last_id }): (&String, &ShardLineage)| {
        let mut ids = BTreeMap::<&str, Vec<_>>::new();
        for run in Vec::from_iter(tags).chunk_by(|(_, a), (_, b)| Arc::ptr_eq(a, b)) {
            ids.entry(run[0].1).or_default().extend(run.iter().map(|(id, _)| **id));
        }
        let ids = ids.into_iter().map(|(tags, ids)| (tags.to_owned(), ids)).collect();
        (name.clone(), StoredShard { ids, last_id: *last_id })
    };
    let stored = StoredLineage {
        keyspace: keyspace.clone(),
        workflow: name.clone(),
        shards: lineage.shards.iter().map(shard).collect(),
        unread: lineage.unread.clone(),
        seen_unfrozen: lineage.seen_unfrozen,
    };
    serde_json::to_vec(&stored).expect("strings and numbers always serialise")
}
