//! How many rows a workflow has to copy, from its streams' rules and the sizes of its source's tables.

use std::collections::BTreeMap;

use sqlparser::ast::{Expr, Query, SetExpr, TableFactor};

use super::{CopyRate, Workflow};
use crate::cluster::ShardName;
use crate::parser;
use crate::stream::source::{self, Rule};
use crate::stream::{Column, Stream};

/// MySQL's estimate of the rows in each table of a shard.
pub(crate) type TableSizes = BTreeMap<String, u64>;

/// The rule of a Reshard.
const EVERY_TABLE: &str = "/.*";
/// InnoDB's estimates are often a third too low. A copy that is past this many times the estimate
/// shows that the statistics are stale.
const TOLERATED_EXCESS: f64 = 1.5;

/// What a workflow copies from one shard of its source.
pub(crate) struct CopySource {
    pub shard: ShardName,
    /// How many times each table is copied: once if the streams divide it by key range, else once
    /// for each stream.
    named: BTreeMap<String, u64>,
    /// The same for all other tables.
    others: u64,
}

impl CopySource {
    /// `None` where a table's size does not tell: a rule picks rows by more than their key range,
    /// or the source is outside this cluster.
    pub fn all(workflow: &Workflow) -> Option<Vec<Self>> {
        let mut readers = BTreeMap::<_, (&Stream, u64)>::new();
        for &stream in &workflow.streams {
            readers.entry(stream.source_shard()?).or_insert((stream, 0)).1 += 1;
        }
        let origin = |(shard, (stream, streams)): (_, (&Stream, u64))| {
            let mut origin = Self { shard, named: BTreeMap::new(), others: 0 };
            // The streams from one shard differ only in their key ranges.
            for rule in source::rules(stream.bytes(Column::Source))? {
                origin.add(&rule, streams)?;
            }
            Some(origin)
        };
        readers.into_iter().map(origin).collect()
    }

    fn add(&mut self, Rule { table, filter }: &Rule, streams: u64) -> Option<()> {
        let is_key_range =
            filter.contains('-') && filter.chars().all(|it| it == '-' || it.is_ascii_hexdigit());
        let (table, times) = match filter.as_str() {
            "exclude" => (table.clone(), 0),
            "" => (table.clone(), streams),
            _ if is_key_range => (table.clone(), 1),
            query => parser::stored_query(query)
                .ok()?
                .read(|query| table_of(query))
                .map(|(table, divided)| (table, if divided { 1 } else { streams }))?,
        };
        match table.as_str() {
            EVERY_TABLE => self.others = times,
            pattern if pattern.starts_with('/') => return None,
            _ => *self.named.entry(table).or_default() += times,
        }
        Some(())
    }

    /// The tables whose sizes it needs. `None` is all of them.
    pub fn tables(&self) -> Vec<Option<String>> {
        if self.others == 0 { self.named.keys().cloned().map(Some).collect() } else { vec![None] }
    }

    /// `None` if a table that it copies is not among these.
    pub fn rows(&self, sizes: &TableSizes) -> Option<u64> {
        let is_known = |(table, times): (&String, &u64)| *times == 0 || sizes.contains_key(table);
        // Vitess's own tables, such as those that wait to be dropped, are never copied.
        let others = |table: &str| if table.starts_with("_vt_") { 0 } else { self.others };
        let rows = |(table, rows): (&String, &u64)| {
            rows.saturating_mul(self.named.get(table).copied().unwrap_or_else(|| others(table)))
        };
        self.named.iter().all(is_known).then(|| sizes.iter().map(rows).fold(0, u64::saturating_add))
    }
}

/// The table that a rule's query reads, and whether it takes only a key range of it. `None` if it
/// has any other condition.
fn table_of(query: &Query) -> Option<(String, bool)> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let TableFactor::Table { name, .. } = &select.from.first()?.relation else { return None };
    let is_divided = match &select.selection {
        None => false,
        Some(Expr::Function(call)) if call.name.to_string().eq_ignore_ascii_case("in_keyrange") => {
            true
        }
        Some(_) => return None,
    };
    Some((name.0.last()?.as_ident()?.value.clone(), is_divided))
}

/// How far a copy has come. What is unknown is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Estimate {
    pub rows_total: Option<i64>,
    pub percent: Option<i64>,
    pub eta_seconds: Option<i64>,
}

impl Estimate {
    /// Whether it takes the sizes of the source's tables. A short copy ends before Vitess first
    /// stores its count, and a reverse workflow copies nothing.
    pub fn needs_sizes(workflow: &Workflow) -> bool {
        let is_uncounted = workflow.rows_copied() == 0 && !workflow.key.is_reverse();
        workflow.is_whole && (!workflow.has_copied() || is_uncounted)
    }

    /// `source_rows` is the sum of [`CopySource::rows`], for a workflow that [needs it](Self::needs_sizes).
    pub fn of(workflow: &Workflow, source_rows: Option<u64>, rate: CopyRate) -> Self {
        let copied = workflow.rows_copied().max(0);
        if !workflow.is_whole {
            return Self::default();
        }
        let total = source_rows.and_then(|rows| i64::try_from(rows).ok());
        if workflow.has_copied() {
            let rows_total = if Self::needs_sizes(workflow) { total } else { Some(copied) };
            return Self { rows_total, percent: Some(100), eta_seconds: Some(0) };
        }
        let Some(total) = total.filter(|total| copied as f64 <= TOLERATED_EXCESS * *total as f64)
        else {
            return Self::default();
        };
        let percent = (100.0 * copied as f64 / total.max(1) as f64) as i64;
        let is_moving = copied < total && workflow.any(|it| it.is_live() && it.is_copying());
        let eta =
            rate.rows_per_second.filter(|_| is_moving).map(|rate| (total - copied) as f64 / rate);
        Self {
            rows_total: Some(total.max(copied)),
            percent: Some(percent.min(99)),
            eta_seconds: eta.map(|seconds| seconds.ceil() as i64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows that two streams with these rules copy between them.
    fn rows(rules: &[(&str, &str)]) -> Option<u64> {
        let sizes = [("item", 100), ("order", 20), ("country", 3), ("_vt_hld_x", 5000)];
        let shard = ShardName { keyspace: "commerce".into(), shard: "0".into() };
        let mut origin = CopySource { shard, named: BTreeMap::new(), others: 0 };
        for &(table, filter) in rules {
            origin.add(&Rule { table: table.into(), filter: filter.into() }, 2)?;
        }
        origin.rows(&sizes.map(|(table, rows)| (table.to_owned(), rows)).into())
    }

    #[test]
    fn a_table_counts_once_if_the_streams_divide_it() {
        let divided = "select * from `order` where in_keyrange(id, 'customer.hash', '-80')";
        assert_eq!(rows(&[("order", divided), ("country", "select * from country")]), Some(26));
        assert_eq!(
            rows(&[("sales", "select sku, count(*) as n from item group by sku")]),
            Some(200)
        );
        assert_eq!(rows(&[("country", "exclude"), ("/.*", "80-c0")]), Some(120));
    }

    #[test]
    fn what_the_sizes_do_not_tell_is_unknown() {
        for filter in [
            "select * from item where tenant_id = 7",
            "select * from item where in_keyrange('-80') and price > 5",
            "select * from gone",
            "select",
            &format!("select * from item{}", " join b".repeat(400)),
        ] {
            assert_eq!(rows(&[("item", filter)]), None, "{filter}");
        }
        assert_eq!(rows(&[("/it.*", "")]), None);
    }
}
