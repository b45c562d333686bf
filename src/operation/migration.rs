//! What an operation's workflows move. The journal stores these types.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::plan::named;
use super::view::unknown;
use crate::cluster::{ShardName, WorkflowKey};
use crate::error::{Result, bail};
use crate::statement::Direction;
use crate::stream::WorkflowType;
use crate::workflow::Workflow;

/// What a MoveTables or a Reshard moves, and between which shards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Migration {
    pub keyspace: String,
    pub workflow: String,
    pub source_keyspace: String,
    pub sources: Vec<String>,
    pub targets: Vec<String>,
    /// None for a Reshard.
    pub tables: Vec<String>,
}

impl Migration {
    /// From either of its two workflows.
    pub fn of(workflow: &Workflow) -> Result<Self> {
        let (name, is_reshard) = (named(&workflow.key), workflow.is_of_type(WorkflowType::Reshard));
        if workflow.moves_by_shard() || workflow.moves_one_tenant() {
            bail!(
                NotSupported,
                "{name} moves some shards or one tenant. That is for vtctldclient."
            );
        }
        let tables = if is_reshard {
            Vec::new()
        } else {
            Vec::from_iter(workflow.tables().map_err(unknown)?.named.clone())
        };
        let Some(partner) = workflow.partner().filter(|_| is_reshard || !tables.is_empty()) else {
            bail!(NotSupported, "{name} names no table, or no source in this cluster.");
        };
        let names =
            |shards: BTreeSet<&ShardName>| shards.into_iter().map(|it| it.shard.clone()).collect();
        let (mut own, mut other) = (
            (workflow.key.clone(), names(workflow.targets())),
            (partner, names(workflow.sources())),
        );
        if workflow.key.is_reverse() {
            std::mem::swap(&mut own, &mut other);
        }
        let ((forward, targets), (reverse, sources)) = (own, other);
        let (keyspace, workflow, source_keyspace) =
            (forward.keyspace, forward.name, reverse.keyspace);
        Ok(Self { keyspace, workflow, source_keyspace, sources, targets, tables })
    }

    pub fn is_reshard(&self) -> bool {
        self.tables.is_empty()
    }

    /// The workflow that replicates this way, and so leads a switch in this direction.
    pub fn key(&self, direction: Direction) -> WorkflowKey {
        let forward = self.sibling(&self.workflow);
        match direction {
            Direction::Forward => forward,
            Direction::Back => {
                WorkflowKey { keyspace: self.source_keyspace.clone(), name: forward.partner_name() }
            }
        }
    }

    /// Another workflow in the target keyspace.
    pub fn sibling(&self, name: &str) -> WorkflowKey {
        WorkflowKey { keyspace: self.keyspace.clone(), name: name.into() }
    }

    pub fn keys(&self) -> BTreeSet<WorkflowKey> {
        [Direction::Forward, Direction::Back].map(|it| self.key(it)).into()
    }

    /// The shards to which traffic goes in this direction. They have the streams of [`Self::key`].
    pub fn destination(&self, direction: Direction) -> Vec<ShardName> {
        let (keyspace, shards) = match direction {
            Direction::Forward => (&self.keyspace, &self.targets),
            Direction::Back => (&self.source_keyspace, &self.sources),
        };
        shards
            .iter()
            .map(|shard| ShardName { keyspace: keyspace.clone(), shard: shard.clone() })
            .collect()
    }

    pub fn shards(&self) -> Vec<ShardName> {
        [Direction::Forward, Direction::Back].map(|it| self.destination(it)).concat()
    }

    /// The shards that traffic leaves.
    pub fn origin(&self, direction: Direction) -> Vec<ShardName> {
        self.destination(direction.opposite())
    }
}

/// One of the workflows that a move is split over, with its part of the tables.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Portion {
    pub workflow: String,
    /// In the order of their names.
    pub tables: Vec<String>,
}
