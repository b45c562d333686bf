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

    /// The tags that all its streams have, as a list. One that is not UTF-8 cannot be written.
    pub fn shared_tags(&self) -> String {
        let mut lists = Vec::from_iter(self.shards.values().flat_map(|shard| shard.tags.values()));
        lists.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let mut lists = lists.into_iter();
        let mut shared: Vec<_> = lists.next().into_iter().flat_map(|it| tags::items(it)).collect();
        shared.retain(|tag| !tag.contains(char::REPLACEMENT_CHARACTER));
        lists.for_each(|list| shared.retain(|tag| tags::items(list).any(|it| it == *tag)));
        tags::normalize(&shared.join(","))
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

        let shared: Arc<str> = lineage.shared_tags().into();
        let tags_of = |stream: &Sighted| {
            let (is_known, unread) = (!old.is_empty(), lineage.unread.contains(stream.shard));
            match stream.partner {
                _ if !stream.tags.is_empty() => stream.tags.clone(),
                Some(partner) if !is_known && !stream.created => {
                    let is_new = !unread || (partner.seen_unfrozen && !stream.frozen);
                    if is_new { partner.shared_tags().into() } else { Arc::default() }
                }
                _ if unread => Arc::default(),
                _ => shared.clone(),
            }
        };
        let now = old
            .iter()
            .map(|it| (it, it.tags.clone()))
            .chain(new.iter().map(|it| (it, tags_of(it))));
        let now: Vec<_> = now.collect();

        // A shard that did not answer keeps its streams. One that has left the topology has none.
        let is_silent = |shard: &str| shards.get(shard) == Some(&false);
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

#[cfg(test)]
mod tests;
