//! Checks that each workflow that an UPDATE names is one workflow: a typo must not pass for
//! success, nor one name change two keyspaces.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::ShardSpec;
use crate::error::{Error, Kind, Result, bail, excerpt, listing};
use crate::fleet::{Filter, ShardRead};
use crate::gather::Gatherer;
use crate::plan::{NamedWorkflow, Source, UpdatePlan};
use crate::stream::{Column, Columns, Stream};

/// How alike two names are, from 0 to 1, for one to be offered in the other's place.
const NEAR: f64 = 0.8;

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
    let shards = gatherer.scope.visible().filter(|shard| !route.left_out.contains(shard));
    let reads = shards.map(|shard| ShardRead { shard: shard.clone(), filter: Filter::default() });
    let (streams, silent) =
        gatherer.survey(&reads.collect::<Vec<_>>(), Columns::of(&[Column::Workflow])).await;
    // A statement that is past a limit has not searched, and must not say that nothing was found.
    if let Some(error) = silent.of_statement() {
        return Err(error.clone());
    }
    let unseen: Vec<_> = silent.0.iter().map(|(shard, _)| shard).chain(&route.left_out).collect();

    let mut homes = BTreeMap::<_, Vec<&Arc<ShardSpec>>>::new();
    for stream in &streams {
        let shards = homes.entry(stream.workflow()).or_default();
        if shards.last() != Some(&&stream.shard) {
            shards.push(&stream.shard);
        }
    }
    for named in names {
        let in_scope = |shard: &ShardSpec| {
            let keyspace = &shard.keyspace;
            target.place.holds(shard)
                && route.keyspaces.contains(keyspace)
                && named.may_be_in(keyspace)
        };
        let name = named.name.as_str();
        let found = homes.get(name).map_or(&[][..], Vec::as_slice);
        if found.iter().any(|shard| in_scope(shard)) {
            continue;
        }
        let unseen: Vec<_> = unseen.iter().filter(|shard| in_scope(shard)).collect();
        let mut error = not_found(name, found, &homes);
        if !unseen.is_empty() {
            error = error.and(&format!("Not searched: {}.", listing(unseen)));
        }
        return Err(error);
    }
    Ok(())
}

fn not_found<K: AsRef<str>>(
    name: &str,
    found: &[&Arc<ShardSpec>],
    homes: &BTreeMap<K, Vec<&Arc<ShardSpec>>>,
) -> Error {
    let name = excerpt(name);
    let likeness =
        |other: &str| strsim::jaro_winkler(&name.to_lowercase(), &excerpt(other).to_lowercase());
    let mut near: Vec<_> =
        homes.keys().map(|other| (likeness(other.as_ref()), other.as_ref())).collect();
    near.retain(|(likeness, _)| *likeness >= NEAR);
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let hint = match (found, &near[..]) {
        ([], []) => "vrproxy.workflows lists them all.".to_owned(),
        ([], near) => {
            let quoted = near.iter().take(3).map(|(_, other)| format!("'{}'", excerpt(other)));
            format!("Did you mean {}?", quoted.collect::<Vec<_>>().join(" or "))
        }
        _ => format!("It is on {}.", listing(found)),
    };
    Kind::NotFound.error(format!("There is no workflow '{name}' here. {hint}"))
}
