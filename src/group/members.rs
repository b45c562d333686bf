//! The streams that a subject stands for. A workflow is in a group, whole, if any of its streams has
//! the tag or is [due] it.

use std::collections::{BTreeSet, HashMap};

use super::{Directory, due};
use crate::change::Lineages;
use crate::cluster::WorkflowKey;
use crate::error::{Kind, Result, excerpt, listing};
use crate::fleet::{Access, Filter, ShardRead};
use crate::gather::Gatherer;
use crate::journal::Journal;
use crate::plan::{GroupPlan, Route};
use crate::row::Warning;
use crate::statement::Selector;
use crate::stream::{Column, Stream};

pub(crate) struct Members {
    /// At least one, in the order of their keys.
    pub streams: Vec<Stream>,
    /// Why there may be more, if the journal could not tell which streams are due the tag.
    pub doubt: Option<String>,
}

/// With [`Access::Write`], a name has to be that of just one workflow.
pub(crate) async fn members(
    plan: &GroupPlan,
    access: Access,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<Members> {
    if !plan.left_out.is_empty() {
        gatherer.warn(Warning::new(format!(
            "Left out, and not contacted: {}. Streams there keep their values, and what depends on \
             them is unknown.",
            listing(&plan.left_out)
        )));
    }
    match &plan.selector {
        Selector::Named { keyspace, name } => {
            let streams = named(keyspace.as_deref(), name, plan, access, gatherer).await?;
            Ok(Members { streams, doubt: None })
        }
        Selector::Tagged(tag) => Box::pin(tagged(tag, plan, access, gatherer, journal)).await,
    }
}

async fn read(
    reads: Vec<ShardRead>,
    plan: &GroupPlan,
    access: Access,
    gatherer: &Gatherer<'_>,
) -> Result<Vec<Stream>> {
    let route = Route { reads, left_out: plan.left_out.clone(), ..Route::default() };
    Ok(gatherer.streams(&route, plan.columns, access).await?.streams)
}

async fn named(
    keyspace: Option<&str>,
    name: &str,
    plan: &GroupPlan,
    access: Access,
    gatherer: &Gatherer<'_>,
) -> Result<Vec<Stream>> {
    let mut streams = read(plan.reads.clone(), plan, access, gatherer).await?;
    streams.retain(|stream| has_name(stream) && stream.workflow() == name);
    let homes: BTreeSet<_> = streams.iter().map(|stream| &stream.shard.keyspace).collect();
    match homes.first() {
        None => {
            let directory = Directory::read(&plan.left_out, gatherer).await?;
            Err(directory.not_found(name, |shard| keyspace.is_none_or(|it| it == shard.keyspace)))
        }
        Some(first) if homes.len() > 1 && access == Access::Write => Err(Kind::Ambiguous.error(format!(
            "Workflow '{name}' is in the keyspaces {}. Name one, as in WORKFLOW {first}.{name}.",
            listing(&homes),
            name = excerpt(name),
        ))),
        Some(_) => Ok(streams),
    }
}

/// The shards send only the streams that have the tag, and the workflows that the journal remembers
/// with it. If that turns up others, they are read again for the streams that lack it.
async fn tagged(
    tag: &str,
    plan: &GroupPlan,
    access: Access,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<Members> {
    let (remembered, doubt) = remembered(tag, gatherer, journal).await?;
    let mut expected = due::heirs(&remembered, &plan.reads, &gatherer.shards.config.monitor);
    expected.extend(gatherer.retagged_workflows());
    let reads = |expected: &BTreeSet<WorkflowKey>| {
        let widened = |ShardRead { shard, filter }: &ShardRead| ShardRead {
            shard: shard.clone(),
            filter: Filter { or_tagged: filter.or_tagged.clone(), ..Filter::of(expected, shard) },
        };
        plan.reads.iter().map(widened).collect()
    };
    let having_tag = |streams: &[Stream]| -> BTreeSet<_> {
        let runs = streams.chunk_by(Stream::is_beside);
        runs.filter_map(|run| run.iter().find(|it| has_name(it) && it.has_tag(tag)))
            .map(Stream::workflow_key)
            .collect()
    };
    let mut streams = read(reads(&expected), plan, access, gatherer).await?;
    let mut found = having_tag(&streams);
    if !found.is_subset(&expected) {
        expected.append(&mut found);
        streams = read(reads(&expected), plan, access, gatherer).await?;
    }

    let new = due::newcomers(&streams, &remembered, &expected);
    if !new.is_empty() {
        let shards = gatherer.contacted().answered();
        let due = due::of(&new, &shards, access, gatherer, journal).await?;
        let due: HashMap<_, _> =
            due.streams.iter().map(|(stream, tags)| (stream.key(), tags)).collect();
        for stream in &mut streams {
            due.get(&stream.key())
                .into_iter()
                .for_each(|tags| stream.set(Column::Tags, Some(tags.as_bytes())));
        }
    }
    // One that has joined between the two reads is left out, as if it had joined just after them.
    let members = &having_tag(&streams) & &expected;
    // Streams that have no workflow have nothing to do with each other.
    streams.retain(|it| {
        if has_name(it) { members.contains(&it.workflow_key()) } else { it.has_tag(tag) }
    });
    if streams.is_empty() {
        let advice = "vrproxy.tags lists the tags that there are.";
        let error =
            Kind::NotFound.error(format!("No workflow has the tag '{}'. {advice}", excerpt(tag)));
        return Err(doubt.map_or(error, |cause| Kind::Unreachable.error(cause)));
    }
    Ok(Members { streams, doubt })
}

/// The lineages that have a tag, or why they are unknown.
async fn remembered(
    tag: &str,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<(Lineages, Option<String>)> {
    if !gatherer.shards.config.monitor.carry_tags {
        return Ok(Default::default());
    }
    match journal.lineages_tagged(tag).await {
        Ok(lineages) => Ok((lineages, None)),
        Err(error) if !gatherer.is_for_read() => Err(error),
        Err(error) => {
            let what = "The members whose streams Vitess has just recreated";
            gatherer.unknown(what, error.message())?;
            Ok((Lineages::new(), Some(format!("{what} are unknown: {error}"))))
        }
    }
}

fn has_name(stream: &Stream) -> bool {
    stream.value(Column::Workflow).is_some()
}
