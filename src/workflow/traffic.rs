//! Which of a workflow's traffic is switched, from what each cell tells its vtgates.
//!
//! As in `MoveTables status`, a reverse workflow has the state of the move that it would undo.

use std::collections::{BTreeMap, BTreeSet};

use super::throttler::Throttler;
use super::{Facts, Workflow};
use crate::stream::WorkflowType;

/// What follows a table or a keyspace in the rules for primaries, replicas and rdonly tablets.
pub(crate) const SUFFIXES: [&str; 3] = ["", "@replica", "@rdonly"];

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
#[derive(Clone, Debug, Default)]
pub(crate) struct CellRouting {
    /// From `keyspace.table`, with a suffix, to the keyspace that serves it.
    pub tables: BTreeMap<String, String>,
    /// From a tenant's keyspace, with a suffix, to the keyspace that serves it.
    pub keyspaces: BTreeMap<String, String>,
    /// From `keyspace/shard` to the keyspace that serves it.
    pub shards: BTreeMap<String, String>,
    /// By keyspace and table, the column that vtgate fills from a sequence.
    pub sequenced: BTreeMap<String, BTreeMap<String, AutoIncrement>>,
    /// The keyspaces whose vschema is sharded.
    pub sharded: BTreeSet<String>,
    /// By the name of each sequence, the keyspaces that have one so called.
    pub sequences: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Debug)]
pub(crate) struct AutoIncrement {
    pub column: String,
    /// As the vschema has it: with or without a keyspace, and backticks.
    pub sequence: String,
}

/// What one cell knows of a keyspace.
#[derive(Clone, Debug, Default)]
pub(crate) struct CellServing {
    pub cell: String,
    /// The shards that serve, by which a Reshard switches: as primaries, as replicas and as rdonly
    /// tablets.
    pub shards: [BTreeSet<String>; 3],
    /// The shards whose primaries refuse all queries.
    pub closed: BTreeSet<String>,
    pub throttler: Throttler,
}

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

    /// The `traffic` column.
    pub fn of(workflow: &Workflow, facts: &Facts) -> Option<Self> {
        if workflow.is_of_type(WorkflowType::MoveTables) {
            Self::of_move_tables(workflow, facts.routing.as_ref().ok()?)
        } else if workflow.is_of_type(WorkflowType::Reshard) {
            Self::of_reshard(workflow, facts.serving.get(&workflow.key.keyspace).ok()?)
        } else {
            None
        }
    }

    fn of_move_tables(workflow: &Workflow, cells: &[CellRouting]) -> Option<Self> {
        let (mut from, mut to) = (workflow.source_keyspace()?, &*workflow.key.keyspace);
        if workflow.key.is_reverse() {
            std::mem::swap(&mut from, &mut to);
        }
        if workflow.moves_one_tenant() {
            let of_cell = |cell: &CellRouting| {
                SUFFIXES
                    .map(|it| cell.keyspaces.get(&format!("{from}{it}")).is_some_and(|it| it == to))
            };
            return Self::of_places(cells.iter().map(of_cell));
        }
        if workflow.moves_by_shard() {
            let shards = cells.iter().flat_map(|cell| cell.shards.values());
            let shards = shards.filter(|keyspace| *keyspace == from || *keyspace == to);
            return Self::of_places(shards.map(|keyspace| [keyspace == to; 3]))
                .or(Some(Self::None));
        }
        // Its tables switch together.
        let table = workflow.tables().ok()?.named.first()?;
        let is_elsewhere = |cell: &CellRouting, suffix| {
            cell.tables.get(&format!("{from}.{table}{suffix}")).is_some_and(|it| it != from)
        };
        Self::of_places(cells.iter().map(|cell| SUFFIXES.map(|suffix| is_elsewhere(cell, suffix))))
    }

    fn of_reshard(workflow: &Workflow, cells: &[CellServing]) -> Option<Self> {
        let old = if workflow.key.is_reverse() { workflow.targets() } else { workflow.sources() };
        let old = &old.first()?.shard;
        Self::of_places(cells.iter().map(|cell| cell.shards.each_ref().map(|it| !it.contains(old))))
    }

    /// From whether primaries, replicas and rdonly tablets are switched in each place, if there is any.
    fn of_places(mut places: impl Iterator<Item = [bool; 3]>) -> Option<Self> {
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
