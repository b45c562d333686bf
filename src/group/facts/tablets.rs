//! Which tablets answer, and what they may do.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use super::{Age, Inquiry, Needed};
use crate::cluster::{Rpc, ShardName};
use crate::fleet::tables::LONGEST_KEPT;
use crate::vitess::TabletRecord;
use crate::workflow::facts::{Fact, Gap, Keyed, Primary, TabletState};
use crate::workflow::{Facts, Need};

pub(super) struct TabletFacts {
    primaries: Keyed<ShardName, Primary>,
    tablets: Keyed<ShardName, Vec<TabletState>>,
    cell_aliases: Option<Fact<BTreeMap<String, Vec<String>>>>,
    privileges: Keyed<ShardName, bool>,
}

impl TabletFacts {
    pub fn store(self, facts: &mut Facts) {
        (facts.primaries, facts.tablets, facts.privileges) =
            (self.primaries, self.tablets, self.privileges);
        self.cell_aliases.into_iter().for_each(|aliases| facts.cell_aliases = aliases);
    }
}

pub(super) async fn fetch(wanted: &Needed<'_>, age: Age, inquiry: &Inquiry<'_>) -> TabletFacts {
    let all_tablets = async {
        let records = inquiry.ask_each(
            "The tablets",
            wanted.keyspaces(Need::Tablets),
            |it, keyspace| async move { it.tablets(&keyspace).await },
        );
        let records = &records.await;
        each(wanted.shards(Need::Tablets), |shard| tablets(shard, records, inquiry)).await
    };
    let cell_aliases = async {
        wanted.of(Need::Tablets).first()?;
        Some(inquiry.ask("The cells' aliases", |it| async move { it.cell_aliases().await }).await)
    };
    let sources = wanted.of(Need::Privileges).iter().flat_map(|it| it.sources()).collect();
    let (primaries, tablets, cell_aliases, privileges) = tokio::join!(
        each(wanted.shards(Need::Primaries), |shard| primary(shard, inquiry)),
        all_tablets,
        cell_aliases,
        each(sources, |shard| privileges(shard, age, inquiry)),
    );
    TabletFacts { primaries, tablets, cell_aliases, privileges }
}

/// Asks all these shards at once.
async fn each<'a, T, F: Future<Output = Fact<T>>>(
    shards: BTreeSet<&'a ShardName>,
    ask: impl Fn(&'a ShardName) -> F,
) -> Keyed<ShardName, T> {
    let answers = join_all(Vec::from_iter(shards.iter().copied().map(ask))).await;
    shards.into_iter().cloned().zip(answers).collect()
}

async fn primary(name: &ShardName, inquiry: &Inquiry<'_>) -> Fact<Primary> {
    match inquiry.shard("The primaries", name)? {
        None => Ok(Primary::Gone),
        Some(shard) if shard.rpc == Rpc::Unconfigured => Err(Gap::Unconfigured),
        Some(shard) => Ok(inquiry
            .gatherer
            .shards
            .probe(shard)
            .await
            .map_or(Primary::Down, |()| Primary::Answers)),
    }
}

async fn tablets(
    name: &ShardName,
    records: &Keyed<String, Vec<TabletRecord>>,
    inquiry: &Inquiry<'_>,
) -> Fact<Vec<TabletState>> {
    let (records, shards) = (records.get(&name.keyspace)?, inquiry.gatherer.shards);
    inquiry.shard("The tablets", name)?;
    let state = async |TabletRecord { alias, tablet_type, address, .. }: &TabletRecord| {
        let answers = match address.as_ref().map(|it| shards.tablet_at(it)) {
            Some(Ok(tablet)) => Some(tablet.ping(shards.limits().shard_timeout).await.is_ok()),
            Some(Err(_)) => Some(false),
            None => None,
        };
        TabletState { alias: alias.clone(), tablet_type, answers }
    };
    Ok(join_all(Vec::from_iter(records.iter().filter(|it| it.shard == name.shard).map(state)))
        .await)
}

/// The test writes to the primary, so only a failure is tried again soon.
async fn privileges(name: &ShardName, age: Age, inquiry: &Inquiry<'_>) -> Fact<bool> {
    const WHAT: &str = "The privileges of a source's tablet";
    let most_age =
        if matches!(age, Age::SecondLook | Age::Now) { age.of_tables() } else { LONGEST_KEPT };
    inquiry.of_shard(WHAT, name, inquiry.asker(WHAT, name)?.may_replicate(most_age).await)
}
