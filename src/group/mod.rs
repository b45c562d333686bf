//! Workflows by name or by tag. Every verb is one sentence: find the [`members()`], fetch the
//! [`facts`], make the [`Assessment`], and then print, write or act.
//!
//! Each kind of fact is fetched once for all the workflows, and only if a check or a column needs it.

pub(crate) mod copies;
mod directory;
pub(crate) mod due;
mod facts;
mod members;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use self::directory::Directory;
use self::facts::Age;
pub(crate) use self::facts::{Inquirer, Inquiry};
pub(crate) use self::members::members;
use crate::cluster::{ShardSpec, WorkflowKey};
use crate::error::Result;
use crate::fleet::ShardRead;
use crate::gather::Gatherer;
use crate::stream::Stream;
use crate::workflow::checks::locks;
use crate::workflow::{Assessment, Facts, Need, Problem, Purpose, Workflow};

/// The workflows of the streams that were gathered by these reads.
pub(crate) fn workflows<'a>(
    streams: &'a [Stream],
    reads: &[ShardRead],
    gatherer: &Gatherer,
) -> Vec<Workflow<'a>> {
    let failed = gatherer.contacted().failed;
    let asked = reads.iter().map(|read| &read.shard).filter(|shard| !failed.contains(shard));
    let incomplete = gatherer.topology.keyspaces_beyond(asked);
    Workflow::all(streams, |keyspace| !incomplete.contains(keyspace))
}

/// An assessment of each workflow, if there is a purpose, and the facts behind them. Those include
/// what the caller needs `besides`.
pub(crate) async fn assess(
    workflows: &[Workflow<'_>],
    purpose: Option<Purpose>,
    besides: &[Need],
    inquiry: &Inquiry<'_>,
) -> Result<(Vec<Assessment>, Facts)> {
    let all: Vec<_> = workflows.iter().collect();
    let (age, second_age) = match (inquiry.inquirer, purpose) {
        (Inquirer::Operation(_), _) => (Age::Now, Age::Now),
        (_, Some(Purpose::Watch)) => (Age::Minutes, Age::SecondLook),
        _ => (Age::Seconds, Age::SecondLook),
    };
    let facts = facts::fetch(&all, purpose, besides, age, inquiry).await?;
    let Some(purpose) = purpose else { return Ok((Vec::new(), facts)) };
    let judge = |workflows: &[&Workflow], facts: &Facts| {
        let each =
            || Ok(Vec::from_iter(workflows.iter().map(|it| Assessment::of(it, facts, purpose))));
        inquiry.gatherer.budget.compute(each)
    };
    let mut assessments = judge(&all, &facts)?;

    let pairs = all.iter().zip(&mut assessments);
    let (doubtful, first): (Vec<&Workflow>, Vec<_>) =
        pairs.filter(|(_, it)| it.deserves_second_look()).map(|(a, b)| (*a, b)).unzip();
    if !doubtful.is_empty() {
        let newer = facts::fetch(&doubtful, Some(purpose), &[], second_age, inquiry).await?;
        first
            .into_iter()
            .zip(judge(&doubtful, &newer)?)
            .for_each(|(first, second)| *first = second);
    }
    Ok((assessments, facts))
}

/// The problems of these workflows, and the stale locks in these keyspaces of any that are gone.
pub(crate) async fn problems(
    workflows: &[Workflow<'_>],
    keyspaces: &BTreeSet<String>,
    inquiry: &Inquiry<'_>,
) -> Result<BTreeMap<WorkflowKey, Vec<Problem>>> {
    let (assessments, facts) =
        assess(workflows, Some(Purpose::Watch), &[Need::Locks], inquiry).await?;
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for (workflow, assessment) in workflows.iter().zip(assessments) {
        found
            .entry(workflow.key.clone())
            .or_default()
            .extend(assessment.problems(workflow.streams.len()));
    }
    for (key, problem) in
        locks::all_stale(&facts).filter(|(key, _)| keyspaces.contains(&key.keyspace))
    {
        found.entry(key).or_insert(vec![problem]);
    }
    found.retain(|_, problems| !problems.is_empty());
    Ok(found)
}

/// Reads of these workflows, from the shards on which they have streams.
fn reads_of<'a, 'w: 'a>(workflows: impl IntoIterator<Item = &'a Workflow<'w>>) -> Vec<ShardRead> {
    let (mut keys, mut shards) = (BTreeSet::new(), BTreeMap::<_, &Arc<ShardSpec>>::new());
    for workflow in workflows {
        keys.insert(workflow.key.clone());
        shards.extend(
            workflow.streams.iter().map(|it| ((&it.shard.keyspace, &it.shard.shard), &it.shard)),
        );
    }
    ShardRead::of_workflows(&keys, shards.into_values())
}
