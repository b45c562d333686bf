//! Checks that each workflow that an UPDATE names is one workflow: a typo must not pass for
//! success, nor one name change two keyspaces.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::ShardSpec;
use crate::error::{Result, bail, excerpt, listing};
use crate::gather::Gatherer;
use crate::group::Directory;
use crate::plan::{NamedWorkflow, Source, UpdatePlan};
use crate::stream::Stream;

pub(super) async fn check(
    plan: &UpdatePlan,
    streams: &[Stream],
    gatherer: &Gatherer<'_>,
) -> Result<()> {
    let mut keyspaces = BTreeMap::<_, BTreeSet<_>>::new();
    for stream in one_of_each(streams) {
        keyspaces.entry(stream.workflow()).or_default().insert(&stream.shard.keyspace);
    }
    let mut absent = Vec::new();
    for named in &plan.named {
        match keyspaces.get(named.name.as_str()) {
            Some(found) if found.len() > 1 && !named.placed => bail!(
                Ambiguous,
                "Workflow '{}' is in the keyspaces {}. Add AND keyspace = '{}'.",
                excerpt(&named.name),
                listing(found),
                found.first().map_or("", |first| first.as_str())
            ),
            Some(found) if found.iter().any(|keyspace| named.may_be_in(keyspace)) => {}
            _ => absent.push(named),
        }
    }
    if absent.is_empty() {
        Ok(())
    } else {
        check_absent(&absent, &plan.read.sources[0], gatherer).await
    }
}

/// A stream of every workflow on every shard, without the neighbours that repeat it.
pub(super) fn one_of_each(streams: &[Stream]) -> impl Iterator<Item = &Stream> {
    streams.chunk_by(Stream::is_beside).map(|run| &run[0])
}

/// A name that was not gathered may be on a shard, or have ids, that the rest of the WHERE rules
/// out. That is an empty match; anything else is an error.
async fn check_absent(
    names: &[&NamedWorkflow],
    target: &Source,
    gatherer: &Gatherer<'_>,
) -> Result<()> {
    let route = &target.route;
    let directory = Directory::read(&route.left_out, gatherer).await?;
    for named in names {
        let in_scope = |shard: &ShardSpec| {
            let keyspace = &shard.keyspace;
            target.place.holds(shard)
                && route.keyspaces.contains(keyspace)
                && named.may_be_in(keyspace)
        };
        if !directory.homes(&named.name).iter().any(|shard| in_scope(shard)) {
            return Err(directory.not_found(&named.name, in_scope));
        }
    }
    Ok(())
}
