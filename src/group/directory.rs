//! Where each workflow is, for the error that a name is not found: a typo must not pass for success.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cluster::ShardSpec;
use crate::error::{Error, Kind, Result, excerpt, listing};
use crate::fleet::ShardRead;
use crate::gather::Gatherer;
use crate::stream::{Column, Columns, Stream};

/// How alike two names are, from 0 to 1, for one to be offered in the other's place.
const NEAR: f64 = 0.8;

/// The workflows that a user sees.
pub(crate) struct Directory {
    homes: BTreeMap<String, Vec<Arc<ShardSpec>>>,
    /// The shards that were left out, or did not answer.
    unseen: Vec<Arc<ShardSpec>>,
}

impl Directory {
    pub async fn read(left_out: &[Arc<ShardSpec>], gatherer: &Gatherer<'_>) -> Result<Self> {
        let shards = gatherer.scope.visible().filter(|shard| !left_out.contains(shard));
        let reads = shards.map(ShardRead::whole);
        let (streams, silent) =
            gatherer.survey(&Vec::from_iter(reads), Columns::of(&[Column::Workflow])).await;
        // A statement that is past a limit has not searched, and must not say that nothing was found.
        if let Some(error) = silent.of_statement() {
            return Err(error.clone());
        }
        let mut homes = BTreeMap::<_, Vec<_>>::new();
        for run in streams.chunk_by(Stream::is_beside) {
            homes.entry(run[0].workflow().into_owned()).or_default().push(run[0].shard.clone());
        }
        homes.values_mut().for_each(Vec::dedup);
        let unseen = silent.0.into_iter().map(|(shard, _)| shard).chain(left_out.iter().cloned());
        Ok(Self { homes, unseen: unseen.collect() })
    }

    /// The shards that have a workflow of this name.
    pub fn homes(&self, name: &str) -> &[Arc<ShardSpec>] {
        self.homes.get(name).map_or(&[], Vec::as_slice)
    }

    /// The error for a name that was sought on the shards that are `in_scope`.
    pub fn not_found(&self, name: &str, in_scope: impl Fn(&ShardSpec) -> bool) -> Error {
        let (homes, name) = (self.homes(name), excerpt(name));
        let likeness = |other: &str| {
            strsim::jaro_winkler(&name.to_lowercase(), &excerpt(other).to_lowercase())
        };
        let mut near: Vec<_> = self.homes.keys().map(|other| (likeness(other), other)).collect();
        near.retain(|(likeness, _)| *likeness >= NEAR);
        near.sort_by(|a, b| b.0.total_cmp(&a.0));
        let hint = match (homes, &near[..]) {
            ([], []) => "vrproxy.workflows lists them all.".to_owned(),
            ([], near) => {
                let quoted = near.iter().take(3).map(|(_, other)| format!("'{}'", excerpt(other)));
                format!("Did you mean {}?", quoted.collect::<Vec<_>>().join(" or "))
            }
            _ => format!("It is on {}.", listing(homes)),
        };
        let error = Kind::NotFound.error(format!("There is no workflow '{name}' here. {hint}"));
        match listing(self.unseen.iter().filter(|shard| in_scope(shard))) {
            none if none.is_empty() => error,
            unseen => error.and(&format!("Not searched: {unseen}.")),
        }
    }
}
