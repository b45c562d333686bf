//! Gives a statement's new values to the streams that it has chosen, by a WHERE or as a group's members.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Resolved;
use super::checks::{Known, new_value};
use crate::cluster::{ShardSpec, User, WorkflowKey};
use crate::error::{Result, excerpt, listing};
use crate::gather::Gatherer;
use crate::row::Warning;
use crate::stream::{Column, Columns, Hold, Stream};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Chosen {
    /// The statement names the stream, or its workflow.
    ByName,
    InGroup,
}

pub(super) struct Assignments<'a> {
    assigned: &'a [Column],
    compared: Columns,
    /// If set, other workflows are left alone: see [`super::search`].
    only: Option<&'a BTreeSet<WorkflowKey>>,
    known: &'a Known<'a>,
    user: &'a User,
    resolved: Resolved,
    /// The workflows that were left alone.
    late: BTreeSet<String>,
    /// The workflows whose state is written. A form may assign it as it stands.
    stated: BTreeSet<(&'a str, Cow<'a, str>)>,
}

impl<'a> Assignments<'a> {
    pub fn new(
        assigned: &'a [Column],
        compared: Columns,
        only: Option<&'a BTreeSet<WorkflowKey>>,
        known: &'a Known,
        gatherer: &Gatherer<'a>,
    ) -> Self {
        let (resolved, user) =
            (Resolved::new(Columns::of(assigned), gatherer.budget), gatherer.scope.user);
        let (late, stated) = Default::default();
        Self { assigned, compared, only, known, user, resolved, late, stated }
    }

    /// Checks a stream and its new value for each column, however they were computed.
    pub fn add<'v>(
        &mut self,
        stream: &'a Stream,
        values: impl Iterator<Item = Option<&'v [u8]>>,
        chosen: Chosen,
    ) -> Result<()> {
        if self.only.is_some_and(|only| !only.contains(&stream.workflow_key())) {
            self.late.insert(format!("{}.{}", stream.shard.keyspace, excerpt(&stream.workflow())));
            return Ok(());
        }
        let mut writes = Vec::new();
        for (&column, value) in self.assigned.iter().zip(values) {
            let new = new_value(stream, column, value, self.user, self.known)?;
            writes.extend(new.map(|new| (column, Some(new))));
        }
        // Setting just the state that a row has already makes sure that its stream is in that state.
        let restates = self.assigned == [Column::State] && writes.is_empty();
        // A merge starts the streams that it has stopped, unless the journal has a stop of them.
        let is_moot = |hold: Hold| hold.forbids(false) && hold.forbids(stream.is_stopped());
        if restates && !stream.holds().any(is_moot) {
            writes.push((Column::State, stream.get(Column::State)));
        }
        if writes.iter().any(|(column, _)| *column == Column::State) {
            self.stated.insert((&stream.shard.keyspace, stream.workflow()));
        }
        self.resolved.add(stream, self.compared, writes, self.user, || chosen == Chosen::ByName)
    }

    /// `all` has every stream that was read of the workflows.
    pub fn finish(
        mut self,
        all: impl Iterator<Item = &'a Stream>,
        left_out: &[Arc<ShardSpec>],
    ) -> Resolved {
        Arc::make_mut(&mut self.resolved.set).left_out = left_out.to_vec();
        if !self.late.is_empty() {
            self.resolved.warnings.push(Warning::new(format!(
                "These workflows came to match while the statement ran, and were left alone: {}. Run it \
                 again for them.",
                listing(&self.late)
            )));
        }
        if self.resolved.set.is_empty() {
            self.resolved.warnings.push(Warning::new("No stream matches."));
        } else if !self.stated.is_empty() {
            let partly = self.partly_covered(all, left_out);
            self.resolved.warnings.extend(partly);
        }
        self.resolved
    }

    /// A warning for each workflow of which a change of state covers only some streams.
    fn partly_covered(
        &self,
        all: impl Iterator<Item = &'a Stream>,
        left_out: &[Arc<ShardSpec>],
    ) -> Vec<Warning> {
        let mut counts = BTreeMap::<_, (usize, usize)>::new();
        for stream in all {
            let (matched, all) =
                counts.entry((&*stream.shard.keyspace, stream.workflow())).or_default();
            *matched += usize::from(self.resolved.set.write_of(stream).is_some());
            *all += 1;
        }
        counts.retain(|workflow, (matched, all)| {
            (1..*all).contains(matched) && self.stated.contains(workflow)
        });
        let warnings = counts.into_iter().map(|((keyspace, workflow), (matched, all))| {
            let least =
                if left_out.iter().any(|it| it.keyspace == keyspace) { "at least " } else { "" };
            Warning::new(format!(
                "The state was set on {matched} of {least}{all} streams of {keyspace}.{workflow}."
            ))
        });
        warnings.collect()
    }
}
