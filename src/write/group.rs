//! Resolves START, STOP and TAGS: one value for every stream of a group's members.

use std::collections::BTreeSet;
use std::slice;

use super::Resolved;
use super::assign::{Assignments, Chosen};
use super::checks::Known;
use crate::cluster::WorkflowKey;
use crate::error::{Result, excerpt, listing};
use crate::fleet::Access;
use crate::gather::Gatherer;
use crate::group;
use crate::journal::Journal;
use crate::plan::GroupWritePlan;
use crate::row::Warning;
use crate::statement::Selector;
use crate::stream::{Column, Protection, values};

pub(super) async fn resolve(
    GroupWritePlan { members, column, value, compared }: &GroupWritePlan,
    only: Option<&BTreeSet<WorkflowKey>>,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<Resolved> {
    let streams = group::members(members, Access::Write, gatherer, journal).await?.streams;
    let value = Some(value.as_bytes());
    let chosen = match members.selector {
        Selector::Named { .. } => Chosen::ByName,
        Selector::Tagged(_) => Chosen::InGroup,
    };
    // After a cutover a group has both a frozen workflow and its reverse, which is the one to start.
    let passes_over_frozen =
        chosen == Chosen::InGroup && *column == Column::State && !values::is_stop(*column, value);
    gatherer.budget.compute(|| {
        let (known, mut frozen) = (Known::default(), BTreeSet::new());
        let mut assignments =
            Assignments::new(slice::from_ref(column), *compared, only, &known, gatherer);
        for stream in &streams {
            if passes_over_frozen && stream.protection() == Some(Protection::Frozen) {
                frozen.insert(format!("{}.{}", stream.shard.keyspace, excerpt(&stream.workflow())));
            } else {
                assignments.add(stream, [value].into_iter(), chosen)?;
            }
        }
        let mut resolved = assignments.finish(streams.iter(), &members.left_out);
        if !frozen.is_empty() {
            resolved.warnings.push(Warning::new(format!(
                "These are frozen, and were not started: {}.",
                listing(frozen)
            )));
        }
        Ok(resolved)
    })
}
