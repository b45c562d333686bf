//! The part of a stored operation that every proxy reads, whether or not it knows the kind.
//!
//! These types are the format, and are kept apart from those in memory so that no refactoring
//! changes it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::fault::{Cause, StorageFault};
use crate::change::{Operation, WorkflowClaim};
use crate::cluster::WorkflowKey;

/// In a query of `vrproxy_changes`, the summary of each. It is NULL for a write.
pub(super) const SUMMARY: &str = "(SELECT summary FROM vrproxy_operations WHERE change_id = id)";

#[derive(Serialize, Deserialize)]
struct Summary {
    kind: String,
    lock: String,
    workflows: StoredKeys,
    claim: Option<StoredClaim>,
    step: Option<String>,
    detail: String,
}

#[derive(Serialize, Deserialize)]
struct StoredClaim {
    protection: String,
    workflows: StoredKeys,
}

/// Each a keyspace and a name.
type StoredKeys = Vec<(String, String)>;

pub(super) fn encode(
    Operation { kind, lock, workflows, claim, step, detail }: Operation,
) -> Vec<u8> {
    let names = |keys: BTreeSet<WorkflowKey>| keys.into_iter().map(|it| (it.keyspace, it.name));
    let claim = claim.map(|it| StoredClaim {
        protection: it.protection,
        workflows: names(it.workflows).collect(),
    });
    let summary =
        Summary { kind, lock, workflows: names(workflows).collect(), claim, step, detail };
    serde_json::to_vec(&summary).expect("strings always serialise")
}

/// Reads a value of [`SUMMARY`].
pub(super) fn decode(id: u64, json: &[u8]) -> Result<Option<Operation>, StorageFault> {
    if json.is_empty() {
        return Ok(None);
    }
    let Summary { kind, lock, workflows, claim, step, detail } = serde_json::from_slice(json)
        .map_err(|it| {
            StorageFault::new(Cause::Damaged, format!("change {id} is not readable: {it}"))
        })?;
    let keys = |names: StoredKeys| {
        names.into_iter().map(|(keyspace, name)| WorkflowKey { keyspace, name }).collect()
    };
    let claim =
        claim.map(|it| WorkflowClaim { protection: it.protection, workflows: keys(it.workflows) });
    Ok(Some(Operation { kind, lock, workflows: keys(workflows), claim, step, detail }))
}
