//! `EXPLAIN UPDATE` and `EXPLAIN UNDO`: a change set as rows.

use bytes::Bytes;

use super::plan::plan;
use super::resolve::resolve;
use super::{Origin, Resolved};
use crate::backends::Backends;
use crate::budget::Budget;
use crate::error::Result;
use crate::fleet::Topology;
use crate::gather::Caller;
use crate::row::Type::Varchar;
use crate::row::{Cell, ColumnDef, Rows, Value, Warning};
use crate::statement::Write;
use crate::stream::shown;

const COLUMNS: &[ColumnDef] = &[
    ColumnDef::new("stream_key", Varchar(600)),
    ColumnDef::nullable("tablet", Varchar(255)),
    ColumnDef::nullable("workflow", Varchar(1000)),
    ColumnDef::new("column_name", Varchar(64)),
    ColumnDef::nullable("old_value", Varchar(1024)),
    ColumnDef::nullable("new_value", Varchar(1024)),
    ColumnDef::new("action", Varchar(32)),
];

/// Resolves a write, but locks nothing and changes nothing.
pub(crate) async fn explain(
    write: Write,
    backends: &Backends,
    caller: &Caller,
    budget: &Budget,
    warnings: &mut Vec<Warning>,
) -> Result<Rows> {
    let (origin, Backends { shards, journal, .. }) = (Origin::InTransaction(write), backends);
    let plan = plan(&origin, shards, journal, caller, budget, warnings).await?;
    let mut resolved = resolve(&plan, None, backends, caller, budget).await?;
    warnings.append(&mut resolved.warnings);
    rows(&resolved, &plan.topology, budget)
}

/// A row for each matched stream and assigned column.
fn rows(resolved: &Resolved, topology: &Topology, budget: &Budget) -> Result<Rows> {
    let text = |value: &Option<Bytes>| Value::from(value.as_ref().map(|it| shown(it).into_owned()));
    let (mut answer, counter) = (Rows::new(COLUMNS, Vec::new()), budget.counter());
    for (key, write) in resolved.set.iter() {
        let shard = topology.find(&key.keyspace, &key.shard);
        let tablet = shard.and_then(|shard| shard.tablet.as_ref()).map(ToString::to_string);
        for edit in write.before_and_after(resolved.assigned) {
            let action = match (edit.changes(), write.reload && edit.column.needs_reload()) {
                (true, true) => "change and reload",
                (true, false) => "change",
                (false, true) => "reload",
                (false, false) => "none",
            };
            let row: [Value; _] = [
                key.to_string().into(),
                tablet.clone().into(),
                text(&write.workflow),
                edit.column.name().into(),
                text(&edit.old),
                text(&edit.new),
                action.into(),
            ];
            counter.admit(answer.rows.push(row.iter().map(Cell::from)))?;
        }
    }
    Ok(answer)
}
