//! Which workflows Vitess's locks hold.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::{Access, ShardRead, Shards, Topology, streams};
use crate::cluster::{ShardSpec, WorkflowKey};
use crate::error::{Error, Kind};
use crate::row::Warning;
use crate::stream::{Column, Columns, Hold, Holds, Protection, Stream, WorkflowType, shown};
use crate::workflow::VitessLock;

/// Why vtctld did not tell Vitess's locks, any of which may be held.
#[derive(Clone, Debug)]
pub(crate) struct UnreadLocks(pub String);

impl UnreadLocks {
    /// For a statement that goes on without them.
    pub fn warning(&self) -> Warning {
        Warning::new(format!("{self}, so a cutover shows only once it has marked a stream."))
    }

    /// For one that does not.
    pub fn refusal(&self) -> Error {
        Kind::Unreachable.error(format!(
            "{self}, and a cutover may hold one. Only tags and stops go through meanwhile. If you \
             know that none is under way, SET vrproxy_ignore_locks = 1."
        ))
    }
}

impl fmt::Display for UnreadLocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Vitess's locks cannot be read ({})", self.0)
    }
}

/// The holds that these locks put on these workflows.
///
/// A workflow is held by its own lock, by its partner's, and by that of a Reshard in its keyspace
/// that is switching writes, which moves it without taking its lock. The last two depend on the
/// streams, which are read only if such a lock exists; where they cannot be, the lock counts.
pub(crate) async fn holds(
    shards: &Shards,
    topology: &Topology,
    locks: &[VitessLock],
    workflows: &BTreeSet<WorkflowKey>,
    left_out: &[Arc<ShardSpec>],
) -> Holds {
    let (mut holds, mut doubtful, mut unknown) = (Holds::default(), Vec::new(), BTreeSet::new());
    // Before Vitess 21, and from its older client, a cutover locks the keyspaces alone.
    let is_named = locks.iter().any(|lock| lock.workflow.is_some() && lock.switches_writes());
    for lock in locks {
        for workflow in workflows {
            let same_keyspace = lock.keyspace == workflow.keyspace;
            let moves_others = same_keyspace && lock.switches_writes();
            match &lock.workflow {
                Some(name) if same_keyspace && *name == workflow.name => {
                    holds.add(workflow, hold(lock))
                }
                Some(name) if *name == workflow.partner_name() => {
                    unknown.insert(workflow.clone());
                    doubtful.push((lock, workflow));
                }
                Some(name) if moves_others => {
                    unknown.insert(WorkflowKey { name: name.clone(), ..workflow.clone() });
                    doubtful.push((lock, workflow));
                }
                None if moves_others && !is_named => holds.add(workflow, hold(lock)),
                _ => {}
            }
        }
    }
    let streams = read(shards, topology, &unknown, left_out).await;
    let of = |keyspace: &str, name: &str| {
        streams.iter().find(|it| it.shard.keyspace == keyspace && it.workflow() == name)
    };
    for (lock, workflow) in doubtful {
        let name = lock.workflow.as_deref().unwrap_or_default();
        let applies = if name == workflow.partner_name() {
            let source =
                of(&workflow.keyspace, &workflow.name).map(|it| it.value(Column::SourceKeyspace));
            source.flatten().is_none_or(|source| shown(&source) == lock.keyspace)
        } else {
            of(&lock.keyspace, name).is_none_or(|it| it.is_of_type(WorkflowType::Reshard))
        };
        if applies {
            holds.add(workflow, hold(lock));
        }
    }
    holds
}

fn hold(lock: &VitessLock) -> Hold {
    let protection = match lock {
        _ if lock.is_cutover() => Protection::Cutover,
        _ if lock.is_vdiff() => Protection::VdiffSnapshot,
        _ => Protection::Locked,
    };
    let holder = format!("{lock}; if that process has died, SET vrproxy_ignore_locks = 1.");
    Hold { protection, holder: Some(holder.into()) }
}

/// The type and the source of these workflows' streams, from the shards that answer.
async fn read(
    shards: &Shards,
    topology: &Topology,
    workflows: &BTreeSet<WorkflowKey>,
    left_out: &[Arc<ShardSpec>],
) -> Vec<Stream> {
    let asked = topology.shards.iter().filter(|shard| !left_out.contains(shard));
    let reads = ShardRead::of_workflows(workflows, asked);
    let columns = Columns::of(&[Column::Workflow, Column::WorkflowType, Column::SourceKeyspace]);
    streams::survey(shards, &reads, columns, Access::Read, &|_| Ok(())).await.0
}
