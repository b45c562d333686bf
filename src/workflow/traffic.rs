//! Which of a workflow's traffic is switched, from what each cell tells its vtgates.
//!
//! As in `MoveTables status`, a reverse workflow has the state of the move that it would undo.

use std::collections::{BTreeMap, BTreeSet};

use super::Workflow;
use crate::stream::{Column, source};

/// The `workflow_sub_type` of a MoveTables that goes shard by shard.
const PARTIAL: &[u8] = b"1";
/// What follows a table or a keyspace in the rules for primaries, replicas and rdonly tablets.
const SUFFIXES: [&str; 3] = ["", "@replica", "@rdonly"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    None,
    Reads,
    Writes,
    All,
    /// Some cells, tablet types or shards, and not others.
    Partial,
}

/// One cell's routing rules, by which a MoveTables switches.
#[derive(Debug, Default)]
pub(crate) struct CellRouting {
    /// From `keyspace.table`, with a suffix, to the keyspace that serves it.
    pub tables: BTreeMap<String, String>,
    /// From a tenant's keyspace, with a suffix, to the keyspace that serves it.
    pub keyspaces: BTreeMap<String, String>,
    /// For each shard that has a rule, the keyspace that serves it.
    pub shards: Vec<String>,
}

/// The shards of a keyspace that serve in one cell, by which a Reshard switches: as primaries, as
/// replicas and as rdonly tablets.
#[derive(Debug, Default)]
pub(crate) struct CellServing(pub [BTreeSet<String>; 3]);

impl Traffic {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Reads => "reads",
            Self::Writes => "writes",
            Self::All => "all",
            Self::Partial => "partial",
        }
    }

    pub fn of_move_tables(workflow: &Workflow, cells: &[CellRouting]) -> Option<Self> {
        let stream = workflow.streams[0];
        let (mut from, mut to) = (stream.source_shard()?.0, workflow.key.keyspace.clone());
        if workflow.key.is_reverse() {
            std::mem::swap(&mut from, &mut to);
        }
        let options = serde_json::from_slice::<serde_json::Value>(stream.bytes(Column::Options));
        if options.is_ok_and(|it| it["tenant_id"].as_str().is_some_and(|id| !id.is_empty())) {
            let of_cell = |cell: &CellRouting| {
                SUFFIXES.map(|it| cell.keyspaces.get(&format!("{from}{it}")) == Some(&to))
            };
            return Self::of(cells.iter().map(of_cell));
        }
        if stream.bytes(Column::WorkflowSubType) == PARTIAL {
            let shards =
                cells.iter().flat_map(|cell| &cell.shards).filter(|it| [&from, &to].contains(it));
            return Self::of(shards.map(|keyspace| [*keyspace == to; 3])).or(Some(Self::None));
        }
        // Its tables switch together.
        let table =
            source::rules(stream.bytes(Column::Source))?.into_iter().map(|it| it.table).min()?;
        let is_elsewhere = |cell: &CellRouting, suffix| {
            cell.tables
                .get(&format!("{from}.{table}{suffix}"))
                .is_some_and(|keyspace| *keyspace != from)
        };
        Self::of(cells.iter().map(|cell| SUFFIXES.map(|suffix| is_elsewhere(cell, suffix))))
    }

    pub fn of_reshard(workflow: &Workflow, cells: &[CellServing]) -> Option<Self> {
        let stream = workflow.streams[0];
        let old = if workflow.key.is_reverse() {
            stream.shard.shard.clone()
        } else {
            stream.source_shard()?.1
        };
        Self::of(cells.iter().map(|cell| cell.0.each_ref().map(|serving| !serving.contains(&old))))
    }

    /// From whether primaries, replicas and rdonly tablets are switched in each place, if there is any.
    fn of(mut places: impl Iterator<Item = [bool; 3]>) -> Option<Self> {
        let first = places.next()?;
        Some(match first {
            _ if places.any(|other| other != first) => Self::Partial,
            [false, false, false] => Self::None,
            [false, true, true] => Self::Reads,
            [true, false, false] => Self::Writes,
            [true, true, true] => Self::All,
            _ => Self::Partial,
        })
    }
}
