//! Finds what protects gathered streams from a write, and warns of what could not be seen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Gatherer;
use crate::error::listing;
use crate::fleet::locks::UnreadLocks;
use crate::fleet::{self, Access};
use crate::lock;
use crate::plan::Route;
use crate::row::Warning;
use crate::stream::Stream;
use crate::workflow::VitessLock;

impl Gatherer<'_> {
    /// Gives each stream its protection, which these locks and the rest of its workflow decide.
    pub(super) async fn protect(
        &self,
        streams: &mut [Stream],
        siblings: &[Stream],
        route: &Route,
        locks: &[VitessLock],
    ) {
        let locked =
            streams.iter().filter(|_| !locks.is_empty()).map(Stream::workflow_key).collect();
        let mut holds =
            fleet::locks::holds(self.shards, self.topology, locks, &locked, &route.left_out).await;
        holds.add_streams(streams.iter().chain(siblings));
        holds.extend(&self.claims);
        holds.apply(streams);
        self.warn_of_left_out(route);
        self.warn_of_denied(streams.iter().chain(siblings));
    }

    /// Set if streams were gathered for a write, and their protection lacks Vitess's locks.
    pub fn unread_locks(&self) -> Option<UnreadLocks> {
        lock(&self.unread_locks).clone()
    }

    /// The locks that may hold a route's workflows. Where they cannot be read, there is a warning,
    /// and a write has to ask [`Self::unread_locks`].
    pub(super) async fn locks(&self, route: &Route, access: Access) -> Arc<[VitessLock]> {
        if self.caller.ignores_locks {
            return Arc::default();
        }
        let keyspaces: Vec<_> =
            route.reads.iter().map(|read| read.shard.keyspace.as_str()).collect();
        let unread = match self.shards.locks(self.topology, access, &keyspaces).await {
            Ok(locks) => return locks.unwrap_or_default(),
            Err(cause) => UnreadLocks(cause),
        };
        // For a read, a stale topology's own warning is enough.
        if access == Access::Write || self.topology.stale.is_none() {
            self.warn(unread.warning());
        }
        if access == Access::Write {
            *lock(&self.unread_locks) = Some(unread);
        }
        Arc::default()
    }

    fn warn_of_denied<'s>(&self, streams: impl Iterator<Item = &'s Stream>) {
        let mut shards = BTreeMap::<_, BTreeSet<_>>::new();
        for (tables, shard) in streams.filter_map(|it| Some((it.denied.as_deref()?, &it.shard))) {
            shards.entry(tables).or_default().insert(shard.to_string());
        }
        for (tables, shards) in shards {
            self.warn(Warning::new(format!(
                "The proxy's account may not read {tables} on {}, so what Vitess has under way \
                 there was not checked: a VDiff undoes a stop, and an index build holds a reload \
                 up. Run vrproxy check.",
                listing(shards)
            )));
        }
    }

    fn warn_of_left_out(&self, route: &Route) {
        let shards =
            listing(route.left_out.iter().filter(|it| route.keyspaces.contains(&it.keyspace)));
        if !shards.is_empty() {
            self.warn(Warning::new(format!(
                "Left out, and not contacted: {shards}. Streams there keep their values, and a \
                 cutover that only they show has not been seen."
            )));
        }
    }
}
