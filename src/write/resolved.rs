//! What a write would do to the streams as they are now, built up stream by stream.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;

use super::checks::check_writable;
use super::starts;
use crate::budget::{Budget, Reservation};
use crate::change::{ChangeSet, Lineages, StreamWrite};
use crate::cluster::{Rpc, ShardSpec, User, WorkflowKey};
use crate::error::Result;
use crate::row::Warning;
use crate::stream::{Column, Columns, Stream, WorkflowType, values};

/// How many of its streams a write warns of, one by one.
const MOST_WARNINGS: usize = 256;

pub(crate) struct Resolved {
    pub set: Arc<ChangeSet>,
    /// What the change set counts for, as long as it is kept.
    pub memory: Reservation,
    /// For each shard that has a matching stream.
    pub tallies: Vec<Tally>,
    pub(super) warnings: Vec<Warning>,
    /// The workflows that had to be locked when the streams were read.
    pub(super) workflows: BTreeSet<WorkflowKey>,
    /// The lineages that it changes, as they are to be.
    pub(super) lineages: Lineages,
    /// The workflows with streams that are new to the journal, and may lack tags that it selects by.
    /// It holds only once they have been carried.
    pub(super) to_carry: BTreeSet<WorkflowKey>,
    /// The forward workflows from which those may inherit. They are carried with them.
    pub(super) partners: BTreeSet<WorkflowKey>,
    /// The shards that it has read.
    pub(super) read: Vec<Arc<ShardSpec>>,
    /// The columns that it assigns.
    pub(super) assigned: Columns,
}

/// The rows of one shard that a write matched, and changed.
#[derive(Clone, Debug)]
pub(crate) struct Tally {
    pub shard: Arc<ShardSpec>,
    pub matched: u64,
    pub changed: u64,
}

impl Resolved {
    /// A write that has matched no stream yet.
    pub(super) fn new(assigned: Columns, budget: &Budget) -> Self {
        let (set, tallies, warnings, workflows, lineages, to_carry, partners, read) =
            Default::default();
        Self {
            set,
            memory: budget.memory.sibling(),
            tallies,
            warnings,
            workflows,
            lineages,
            to_carry,
            partners,
            read,
            assigned,
        }
    }

    /// Adds a matched stream, if the user may make these writes to it. `compared` are the columns
    /// that must be the same when it is locked. A write that changes no value still reloads.
    /// `is_named` says whether the statement names the stream or its workflow.
    pub(super) fn add(
        &mut self,
        stream: &Stream,
        compared: Columns,
        writes: Vec<(Column, Option<Bytes>)>,
        user: &User,
        is_named: impl Fn() -> bool,
    ) -> Result<()> {
        let (mut write, mut changed) = (StreamWrite::new(stream, compared), false);
        for (column, value) in writes {
            check_writable(stream, column, value.as_deref(), user)?;
            let warning = match column {
                Column::State if !values::is_stop(column, value.as_deref()) => {
                    starts::check(stream, is_named())?
                }
                Column::Cell if stream.is_of_type(WorkflowType::Migrate) => {
                    Some(Warning::new(format!(
                        "The cells of stream {} are its external cluster's, and were not checked.",
                        stream.key()
                    )))
                }
                _ => None,
            };
            self.warnings.extend(warning.filter(|_| self.warnings.len() < MOST_WARNINGS));
            changed |= stream.value(column).as_deref() != value.as_deref();
            write.reload |= column.needs_reload() && stream.shard.rpc != Rpc::NoTablet;
            write.set(column, value);
        }
        self.memory.grow(write.footprint())?;
        Arc::make_mut(&mut self.set).add(stream, write);

        if !self.tallies.last().is_some_and(|tally| Arc::ptr_eq(&tally.shard, &stream.shard)) {
            self.tallies.push(Tally { shard: stream.shard.clone(), matched: 0, changed: 0 });
        }
        if let Some(tally) = self.tallies.last_mut() {
            tally.matched += 1;
            tally.changed += u64::from(changed);
        }
        Ok(())
    }
}
