//! What is remembered of a workflow, so that the streams which Vitess makes in place of its own get
//! its tags. Vitess itself copies none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::cluster::WorkflowKey;
use crate::stream::tags;

/// The lineages of some workflows.
pub(crate) type Lineages = BTreeMap<WorkflowKey, Lineage>;

/// A workflow's streams as they were last seen or written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lineage {
    pub shards: BTreeMap<String, ShardLineage>,
    /// The shards that existed when it was first seen, and have not been read since. A stream that
    /// turns up there may be old, and is taken as it is.
    pub unread: BTreeSet<String>,
    /// Whether it has been seen before its writes were switched. A reverse workflow is then newer.
    pub seen_unfrozen: bool,
    /// Whether all its streams have vanished. They stay listed, since successors may follow.
    pub gone: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ShardLineage {
    /// Each stream's tags, by its id.
    pub tags: BTreeMap<i64, Arc<str>>,
    /// The highest id that the workflow has had here.
    pub last_id: i64,
}

/// One look at a workflow.
pub(crate) struct Sighting<'a> {
    /// Each shard of its keyspace, with whether it was read.
    pub shards: &'a BTreeMap<&'a str, bool>,
    pub streams: Vec<Sighted<'a>>,
}

pub(crate) struct Sighted<'a> {
    pub shard: &'a str,
    pub id: i64,
    pub tags: Arc<str>,
    pub frozen: bool,
    /// Whether it, or a stream before it, came of a command that creates a workflow.
    pub created: bool,
    /// For a reverse workflow that is to join its partner's groups, the partner.
    pub partner: Option<&'a Lineage>,
}

impl Lineage {
    pub fn knows(&self, shard: &str, id: i64) -> bool {
        self.shards.get(shard).is_some_and(|known| known.tags.contains_key(&id))
    }

    /// Notes new tags of those of a shard's streams that are known.
    pub fn note_tags(&mut self, shard: &str, ids: &[i64], tags: &Arc<str>) {
        let Some(known) = self.shards.get_mut(shard) else { return };
        for id in ids {
            known.tags.entry(*id).and_modify(|old| old.clone_from(tags));
        }
    }

    /// The tags that any of its streams has, as a list.
    pub fn tags(&self) -> String {
        self.tags_that(|_| true)
    }

    /// The tags for a new stream: those that all its streams have had, and those that would be lost
    /// with the streams that are gone. So a workflow stays in each of its groups.
    fn inheritance(&self, survives: impl Fn(&str, i64) -> bool) -> String {
        let streams = self.shards.iter().flat_map(|(shard, known)| {
            known.tags.iter().map(move |(id, tags)| (&**shard, *id, &**tags))
        });
        let lists: BTreeSet<_> =
            streams.map(|(shard, id, tags)| (tags, survives(shard, id))).collect();
        self.tags_that(|tag| {
            let having = || lists.iter().filter(|(list, _)| tags::has(list, tag));
            having().count() == lists.len() || !having().any(|(_, survives)| *survives)
        })
    }

    /// A tag that is not UTF-8 cannot be written.
    fn tags_that(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let all = tags::union(self.shards.values().flat_map(|it| it.tags.values().map(|it| &**it)));
        let wanted = tags::items(&all)
            .filter(|tag| !tag.contains(char::REPLACEMENT_CHARACTER) && is_wanted(tag));
        Vec::from_iter(wanted).join(",")
    }

    /// The lineage after a look at its workflow. A stream that inherits is listed with the tags that
    /// it is due, so it does so only once.
    pub fn after(before: Option<&Self>, Sighting { shards, streams }: &Sighting) -> Self {
        let unknown =
            || Self { unread: shards.keys().map(|&it| it.into()).collect(), ..Self::default() };
        let mut lineage = before.cloned().unwrap_or_else(unknown);
        let (old, new): (Vec<_>, Vec<_>) =
            streams.iter().partition(|it| lineage.knows(it.shard, it.id));
        // Vitess makes no second workflow of one name. But once the first is gone, a namesake is a stranger.
        if old.is_empty() && new.iter().any(|it| it.created && !lineage.unread.contains(it.shard)) {
            lineage = unknown();
        }
        old.iter().for_each(|stream| lineage.note_tags(stream.shard, &[stream.id], &stream.tags));

        // A shard that did not answer keeps its streams. One that has left the topology has none.
        let is_silent = |shard: &str| shards.get(shard) == Some(&false);
        let mut inheritance = Arc::default();
        if !new.is_empty() {
            let seen: BTreeSet<_> = old.iter().map(|it| (it.shard, it.id)).collect();
            inheritance = storable(
                lineage.inheritance(|shard, id| is_silent(shard) || seen.contains(&(shard, id))),
            );
        }
        let tags_of = |stream: &Sighted| {
            let (is_known, unread) = (!old.is_empty(), lineage.unread.contains(stream.shard));
            match stream.partner {
                _ if !stream.tags.is_empty() => stream.tags.clone(),
                Some(partner) if !is_known && !stream.created => {
                    let is_new = !unread || (partner.seen_unfrozen && !stream.frozen);
                    if is_new { storable(partner.tags()) } else { Arc::default() }
                }
                _ if unread => Arc::default(),
                _ => inheritance.clone(),
            }
        };
        let now = old
            .iter()
            .map(|it| (it, it.tags.clone()))
            .chain(new.iter().map(|it| (it, tags_of(it))));
        let now: Vec<_> = now.collect();

        let mut others = lineage.shards.iter_mut().filter(|(_, known)| !known.tags.is_empty());
        lineage.gone = if streams.is_empty() {
            lineage.gone || others.all(|(shard, _)| !is_silent(shard))
        } else {
            others.filter(|(shard, _)| !is_silent(shard)).for_each(|(_, known)| known.tags.clear());
            false
        };
        for (stream, tags) in now {
            let known = lineage.shards.entry(stream.shard.into()).or_default();
            known.tags.insert(stream.id, tags);
            known.last_id = known.last_id.max(stream.id);
        }
        lineage
            .shards
            .retain(|shard, known| !known.tags.is_empty() || shards.contains_key(&**shard));
        lineage.unread.retain(|shard| is_silent(shard));
        lineage.seen_unfrozen |= !streams.is_empty() && !streams.iter().any(|it| it.frozen);
        lineage
    }
}

/// As many of these tags as the column holds. Several streams may have had more between them.
fn storable(mut list: String) -> Arc<str> {
    while list.len() > tags::LONGEST_LIST {
        list.truncate(list.rfind(',').unwrap_or(0));
    }
    list.into()
}

#[cfg(test)]
mod tests;
