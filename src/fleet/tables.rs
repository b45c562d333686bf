//! What a shard's tablet tells of the keyspace's own tables, which the proxy's account cannot see:
//! their sizes and columns, whether they are empty, their greatest ids, and the rows of sequences. No other row is read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use super::recent::LONGEST_KEPT;
use super::recent::Recent;
use super::{ShardFault, Shards};
use crate::cluster::ShardSpec;
use crate::sql;
use crate::stream::GtidSet;
use crate::vitess::Vttablet;
use crate::workflow::TableSizes;
use crate::workflow::facts::Sequence;
use crate::workflow::schema::{ColumnSchema, ShardSchema, TableSchema};

/// How long a table's size is used. MySQL itself keeps it for a day.
const SIZE_AGE: Duration = Duration::from_mins(1);

/// Tables by name, and `None` for all of them.
pub(crate) type Wanted = BTreeSet<Option<String>>;

#[derive(Default)]
pub(super) struct Remembered {
    sizes: Recent<Option<String>, TableSizes>,
    schemas: Recent<Option<String>, ShardSchema>,
    /// By table and column.
    greatest_ids: Recent<(String, String), Option<i128>>,
    sequences: Recent<String, Option<Sequence>>,
    privileges: Recent<(), bool>,
}

/// Asks one shard's tablet, unless another statement has done so lately.
pub(crate) struct Asker<'a> {
    shard: &'a ShardSpec,
    tablet: Vttablet,
    timeout: Duration,
    remembered: &'a Remembered,
}

impl<'a> Asker<'a> {
    /// `None` where the shard has no tablet.
    pub fn new(shards: &'a Shards, shard: &'a ShardSpec) -> Result<Option<Self>, ShardFault> {
        let (timeout, remembered) = (shards.limits().shard_timeout, &shards.shared.remembered);
        Ok(shards.tablet(shard)?.map(|tablet| Self { shard, tablet, timeout, remembered }))
    }

    pub async fn sizes(&self, wanted: &Wanted) -> Result<TableSizes, ShardFault> {
        let ask = |open: Vec<Option<String>>| async move {
            let names: Option<BTreeSet<_>> = open.iter().cloned().collect();
            let all = self.tablet.table_sizes(names.as_ref(), self.timeout).await;
            Ok(divide(&all.map_err(ShardFault::Tablet)?, &open))
        };
        let known = self.remembered.sizes.get(self.shard, wanted, SIZE_AGE, ask).await?;
        Ok(known.into_iter().flat_map(|(_, sizes)| sizes).collect())
    }

    pub async fn schema(
        &self,
        wanted: &Wanted,
        most_age: Duration,
    ) -> Result<ShardSchema, ShardFault> {
        let ask = |open: Vec<Option<String>>| async move {
            Ok(divide(&self.read_schema(&open).await?, &open))
        };
        let mut known = self.remembered.schemas.get(self.shard, wanted, most_age, ask).await?;
        known.sort_by_key(|(asked, _)| *asked);
        Ok(known.into_iter().flat_map(|(_, schema)| schema).collect())
    }

    async fn read_schema(&self, tables: &[Option<String>]) -> Result<ShardSchema, ShardFault> {
        let names: Option<Vec<_>> = tables.iter().map(|it| it.as_deref().map(sql::text)).collect();
        let named =
            names.map(|it| format!(" and table_name in ({})", it.join(", "))).unwrap_or_default();
        let database = sql::text(&self.shard.db_name);
        let columns = format!(
            "table_name, column_name, column_type, character_maximum_length, character_octet_length, \
             character_set_name, is_nullable = 'YES', column_default is not null or extra like '%GENERATED%', \
             extra like '%auto_increment%' from information_schema.columns where table_schema = {database}{named} \
             and table_name not in (select table_name from information_schema.views where table_schema = {database})"
        );
        let indexed = format!(
            "table_name, column_name from information_schema.statistics \
             where table_schema = {database}{named} and seq_in_index = 1"
        );
        let parents = format!(
            "table_name, referenced_table_name, \
             delete_rule in ('CASCADE', 'SET NULL') or update_rule in ('CASCADE', 'SET NULL') \
             from information_schema.referential_constraints where constraint_schema = {database}{named}"
        );
        let (columns, indexed, parents) =
            tokio::try_join!(self.select(&columns), self.select(&indexed), self.select(&parents))?;

        let indexed: BTreeSet<_> = indexed.into_iter().collect();
        let mut schema = HashMap::<_, TableSchema>::new();
        for [table, name, column_type, characters, bytes, charset, nullable, default, auto] in
            columns
        {
            let column = ColumnSchema {
                column_type,
                characters: characters.parse().unwrap_or(0),
                bytes: bytes.parse().unwrap_or(0),
                charset,
                is_nullable: nullable == "1",
                has_default: default == "1",
                is_auto_increment: auto == "1",
                is_indexed: indexed.contains(&[table.clone(), name.clone()]),
            };
            schema.entry(table).or_default().columns.insert(name.to_lowercase(), column);
        }
        for [table, parent, cascades] in parents {
            let Some(table) = schema.get_mut(&table) else { continue };
            table.cascading_parents.extend((cascades == "1").then(|| parent.clone()));
            table.parents.insert(parent);
        }
        Ok(schema.into_iter().map(|(name, table)| (name, Arc::new(table))).collect())
    }

    /// By table, the greatest value in its column, with when the last of them was read. An index has
    /// to begin with each column.
    pub async fn greatest_ids(
        &self,
        columns: &BTreeSet<(String, String)>,
        most_age: Duration,
    ) -> Result<(HashMap<String, i128>, Option<Instant>), ShardFault> {
        let ask = |open: Vec<(String, String)>| async move {
            let greatest = |(table, column): &(String, String)| {
                format!("(select max({}) from {})", sql::name(column), self.qualified(table))
            };
            self.numbers(open.iter().map(greatest)).await
        };
        let known = self.remembered.greatest_ids.get(self.shard, columns, most_age, ask).await?;
        let ids = columns
            .iter()
            .zip(&known)
            .filter_map(|((table, _), (_, id))| Some((table.clone(), (*id)?)));
        Ok((ids.collect(), known.iter().map(|(asked, _)| *asked).max()))
    }

    /// The row of each of these sequences' tables, if it has one.
    pub async fn sequences(
        &self,
        tables: &BTreeSet<String>,
        most_age: Duration,
    ) -> Result<Vec<Option<Sequence>>, ShardFault> {
        let ask = |open: Vec<String>| async move {
            let values = open.iter().flat_map(|table| {
                ["next_id", "`cache`"].map(|column| {
                    format!("(select {column} from {} where id = 0)", self.qualified(table))
                })
            });
            let numbers = self.numbers(values).await?;
            let sequence = |[next_id, cache]: &[Option<i128>; 2]| {
                Some(Sequence { next_id: (*next_id)?, cache: (*cache)? })
            };
            Ok(numbers.as_chunks().0.iter().map(sequence).collect())
        };
        let known = self.remembered.sequences.get(self.shard, tables, most_age, ask).await?;
        Ok(known.into_iter().map(|(_, sequence)| sequence).collect())
    }

    /// The bytes of data in each of these tables, by MySQL's statistics.
    pub async fn data_lengths(&self, tables: &[String]) -> Result<Vec<(String, u64)>, ShardFault> {
        let query = format!(
            "table_name, data_length from information_schema.tables \
             where table_schema = {} and table_name in ({})",
            sql::text(&self.shard.db_name),
            sql::list(tables.iter().map(|table| sql::text(table)))
        );
        let rows = self.select(&query).await?.into_iter();
        Ok(rows.map(|[table, bytes]| (table, bytes.parse().unwrap_or(0))).collect())
    }

    /// Those of these tables that have any row.
    pub async fn filled<'t>(&self, tables: &[&'t String]) -> Result<Vec<&'t String>, ShardFault> {
        let has_row = |table: &&String| format!("exists(select 1 from {})", self.qualified(table));
        let answers = self.numbers(Vec::from_iter(tables.iter().map(has_row)).into_iter()).await?;
        Ok(tables.iter().zip(answers).filter(|(_, it)| *it != Some(0)).map(|it| *it.0).collect())
    }

    /// The transactions that the shard's primary has executed.
    pub async fn executed(&self) -> Result<GtidSet, ShardFault> {
        let rows = self.select("@@global.gtid_executed").await?;
        let set = rows.first().and_then(|[text]| GtidSet::parse(text));
        set.ok_or_else(|| ShardFault::Tablet("its gtid_executed is no position".into()))
    }

    /// See [`Vttablet::may_replicate`].
    pub async fn may_replicate(&self, most_age: Duration) -> Result<bool, ShardFault> {
        let ask = |_| async {
            Ok(vec![self.tablet.may_replicate(self.timeout).await.map_err(ShardFault::Tablet)?])
        };
        let known = self
            .remembered
            .privileges
            .get(self.shard, &BTreeSet::from([()]), most_age, ask)
            .await?;
        Ok(known.iter().all(|(_, may)| *may))
    }

    fn qualified(&self, table: &str) -> String {
        format!("{}.{}", sql::name(&self.shard.db_name), sql::name(table))
    }

    /// The values of these expressions.
    async fn numbers(
        &self,
        expressions: impl Iterator<Item = String>,
    ) -> Result<Vec<Option<i128>>, ShardFault> {
        /// MySQL allows a result no more than 4096 columns.
        const AT_ONCE: usize = 1000;
        let mut numbers = Vec::new();
        for some in Vec::from_iter(expressions).chunks(AT_ONCE) {
            let rows = self
                .tablet
                .select(&some.join(", "), self.timeout)
                .await
                .map_err(ShardFault::Tablet)?;
            numbers.extend(rows.iter().flatten().map(|text| text.parse().ok()));
        }
        Ok(numbers)
    }

    async fn select<const N: usize>(&self, rest: &str) -> Result<Vec<[String; N]>, ShardFault> {
        let rows = self.tablet.select(rest, self.timeout).await.map_err(ShardFault::Tablet)?;
        let malformed = |_| ShardFault::Tablet("its answer is malformed".into());
        rows.into_iter().map(|row| row.try_into().map_err(malformed)).collect()
    }
}

/// The part of an answer that belongs to each question.
fn divide<V: Clone>(
    all: &BTreeMap<String, V>,
    questions: &[Option<String>],
) -> Vec<BTreeMap<String, V>> {
    let part = |question: &Option<String>| match question {
        Some(name) => all.get(name).map(|it| (name.clone(), it.clone())).into_iter().collect(),
        None => all.clone(),
    };
    questions.iter().map(part).collect()
}
