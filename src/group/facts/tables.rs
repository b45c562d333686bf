//! The schemas of the tables that workflows move, their greatest ids, and their sequences.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;

use super::{Age, Inquiry, Needed};
use crate::cluster::ShardName;
use crate::fleet::tables;
use crate::workflow::checks::sequences;
use crate::workflow::facts::{Fact, Gap, Keyed, Sequence, SequenceName};
use crate::workflow::schema::ShardSchema;
use crate::workflow::traffic::CellRouting;
use crate::workflow::{Facts, Need};

const SEQUENCES: &str = "The sequences";

/// Of the workflows that can still switch, and of those that have and whose sequences are watched.
/// A sequence's own table is among them, so that one which is missing spoils no query of the others.
pub(super) async fn schemas(
    wanted: &Needed<'_>,
    routing: &Fact<Vec<CellRouting>>,
    age: Age,
    inquiry: &Inquiry<'_>,
) -> Keyed<ShardName, ShardSchema> {
    let mut tables = BTreeMap::<ShardName, tables::Wanted>::new();
    let switchable = wanted.of(Need::Schemas).iter().filter(|it| it.can_switch());
    for workflow in switchable.chain(wanted.of(Need::Sequences)) {
        let Ok(own) = workflow.tables() else { continue };
        for shard in workflow.targets().into_iter().chain(workflow.sources()) {
            let names = own.named.iter().cloned().map(Some).chain(own.has_pattern.then_some(None));
            tables.entry(shard.clone()).or_default().extend(names);
        }
    }
    let sequenced = wanted
        .of(Need::Sequences)
        .iter()
        .flat_map(|it| sequences::taken_over(it, routing))
        .flatten();
    for name in sequenced.filter_map(|it| it.sequence.ok()) {
        home(&name, inquiry).into_iter().for_each(|shard| {
            _ = tables.entry(shard).or_default().insert(Some(name.table.clone()))
        });
    }
    let ask = async |(shard, tables): (ShardName, tables::Wanted)| {
        const WHAT: &str = "The tables' schemas";
        let schema = async {
            inquiry.of_shard(
                WHAT,
                &shard,
                inquiry.asker(WHAT, &shard)?.schema(&tables, age.of_tables()).await,
            )
        };
        let schema = schema.await;
        (shard, schema)
    };
    join_all(Vec::from_iter(tables.into_iter().map(ask))).await.into_iter().collect()
}

/// A sequence is in a keyspace of one shard.
fn home(SequenceName { keyspace, .. }: &SequenceName, inquiry: &Inquiry<'_>) -> Fact<ShardName> {
    let Some(shard) = inquiry.gatherer.topology.shards.iter().find(|it| it.keyspace == *keyspace)
    else {
        inquiry
            .shard(SEQUENCES, &ShardName { keyspace: keyspace.clone(), shard: String::new() })?;
        return Err(Gap::Unknown("the keyspace of a sequence has no tablet".into()));
    };
    Ok(shard.name())
}

/// Reads the ids first. A sequence that was read before them would seem behind while it is in use.
pub(super) async fn sequences(
    wanted: &Needed<'_>,
    facts: &mut Facts,
    age: Age,
    inquiry: &Inquiry<'_>,
) {
    let (mut columns, mut names) = (BTreeMap::<ShardName, BTreeSet<_>>::new(), BTreeSet::new());
    for workflow in wanted.of(Need::Sequences) {
        for it in sequences::taken_over(workflow, &facts.routing).into_iter().flatten() {
            let is_indexed = |shard: &&ShardName| {
                it.on(shard, facts).is_ok_and(|it| it.is_some_and(|it| it.is_indexed))
            };
            for shard in sequences::holders(workflow).into_iter().filter(is_indexed) {
                columns
                    .entry(shard.clone())
                    .or_default()
                    .insert((it.table.to_owned(), it.column.clone()));
            }
            names.extend(it.sequence);
        }
    }
    let ask = async |(shard, columns): (ShardName, BTreeSet<_>)| {
        let ids = async {
            let ids =
                inquiry.asker(SEQUENCES, &shard)?.greatest_ids(&columns, age.of_tables()).await;
            inquiry.of_shard(SEQUENCES, &shard, ids)
        };
        let ids = ids.await;
        (shard, ids)
    };
    let ids = join_all(Vec::from_iter(columns.into_iter().map(ask))).await;
    let newest = ids.iter().filter_map(|(_, ids)| ids.as_ref().ok()?.1).max();
    facts.greatest_ids =
        ids.into_iter().map(|(shard, ids)| (shard, ids.map(|(ids, _)| ids))).collect();

    let names = Vec::from_iter(names);
    for names in names.chunk_by(|a, b| a.keyspace == b.keyspace) {
        let most_age = newest.map_or(age.of_tables(), |newest| newest.elapsed());
        let rows = rows(names, facts, most_age, inquiry).await;
        let row = |name: &SequenceName| {
            Ok(rows.as_ref().map_err(Gap::clone)?.get(&name.table).copied().flatten())
        };
        facts.sequences.0.extend(names.iter().map(|name| (name.clone(), row(name))));
    }
}

/// Of those of one keyspace's sequences whose tables exist.
async fn rows(
    names: &[SequenceName],
    facts: &Facts,
    most_age: Duration,
    inquiry: &Inquiry<'_>,
) -> Fact<BTreeMap<String, Option<Sequence>>> {
    let shard = home(&names[0], inquiry)?;
    let schema = facts.schemas.get(&shard)?;
    let tables: BTreeSet<_> =
        names.iter().map(|it| it.table.clone()).filter(|it| schema.contains_key(it)).collect();
    let rows = inquiry.asker(SEQUENCES, &shard)?.sequences(&tables, most_age).await;
    Ok(tables.into_iter().zip(inquiry.of_shard(SEQUENCES, &shard, rows)?).collect())
}
