//! Plans as text: what `EXPLAIN SELECT` and `EXPLAIN FORMAT=TREE` print, and the golden files hold.

use std::fmt::{Display, Formatter, Result};

use super::evaluator_sql::cte_name;
use super::{ReadPlan, Source, Take, UpdatePlan};
use crate::catalog::Table;
use crate::fleet::{ShardRead, shard_sql, vdiffs};
use crate::journal::End;
use crate::sql;
use crate::stream::{Column, Columns};

impl Display for ReadPlan {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.describe(f, None)
    }
}

impl Display for UpdatePlan {
    fn fmt(&self, f: &mut Formatter) -> Result {
        self.read.describe(f, Some(self.gathered))?;
        write!(f, "assign {}", sql::list(&self.assigned))?;
        if !self.compared.is_empty() {
            write!(f, ", if unchanged: {}", sql::list(self.compared.iter()))?;
        }
        writeln!(f)
    }
}

impl ReadPlan {
    fn describe(&self, f: &mut Formatter, mut first: Option<Columns>) -> Result {
        for (at, source) in self.sources.iter().enumerate() {
            describe_source(f, at, source, first.take())?;
        }
        match self.shortcut {
            Some(_) => writeln!(f, "answer in the proxy"),
            None => writeln!(f, "evaluate {}", self.body.trim_end()),
        }
    }
}

fn describe_source(
    f: &mut Formatter,
    at: usize,
    source: &Source,
    columns: Option<Columns>,
) -> Result {
    let Some(table) = source.table else { return Ok(()) };
    let names = sql::list(source.columns.iter().map(|column| column.name));
    writeln!(f, "gather {} = {} ({names})", cte_name(at), table.definition())?;
    if let Some(Take { from, count }) = source.take {
        let end = if from == End::Newest { "newest" } else { "oldest" };
        writeln!(f, "  only the {end} {count} that match")?;
    }
    let mut ask =
        |read: &ShardRead, note: &str, sql: String| writeln!(f, "  {}{note}: {sql}", read.shard);
    let columns = columns.unwrap_or_else(|| source.stream_columns());
    for read in &source.route.reads {
        let sql = match table {
            Table::Log | Table::CopyState => {
                shard_sql::details(table, read, &source.columns, true, true)
            }
            Table::Shards => "probe".into(),
            Table::Vdiffs => vdiffs::select_all(read),
            Table::Locks => continue,
            _ => shard_sql::streams(read, columns, Columns::default()),
        };
        ask(read, "", sql)?;
    }
    for read in &source.route.siblings {
        let sql = shard_sql::streams(read, Columns::of(&[Column::Protected]), Columns::default());
        let later = if read.filter.workflows.is_none() { " and <the workflows found>" } else { "" };
        ask(read, " (for protection)", sql + later)?;
    }
    source.route.left_out.iter().try_for_each(|shard| writeln!(f, "  {shard}: left out"))
}
