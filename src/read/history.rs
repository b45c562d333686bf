//! The rows of `vrproxy.changes` and `vrproxy.change_streams`, from the journal.

use super::typing::{datetime, typed};
use crate::budget::Budget;
use crate::catalog::Table;
use crate::change::Change;
use crate::cluster::User;
use crate::error::Result;
use crate::journal::{self, Journal};
use crate::plan::Source;
use crate::row::{Cell, Grid, Type, Value};

/// A user sees a change only if it touched none but that user's keyspaces.
pub(super) async fn rows(
    table: Table,
    source: &Source,
    journal: &Journal,
    user: &User,
    budget: &Budget,
) -> Result<Grid> {
    let with_streams = table == Table::ChangeStreams;
    let changes = journal::history(journal, &source.changes, with_streams, user, budget).await?;
    let (mut rows, counter) = (Grid::default(), budget.counter());
    let mut add = |row: Vec<Value>| counter.admit(rows.push(row.iter().map(Cell::from)));
    budget.compute(|| {
        changes.iter().try_for_each(|(change, streams)| match table {
            Table::Changes => add(change_row(change, *streams)),
            _ => stream_rows(change).try_for_each(&mut add),
        })
    })?;
    Ok(rows)
}

fn change_row(change: &Change, streams: usize) -> Vec<Value> {
    vec![
        Value::Int(change.id as i64),
        datetime(change.time),
        change.user.as_str().into(),
        change.statement.as_str().into(),
        change.status.name().into(),
        Value::Int(streams as i64),
    ]
}

fn stream_rows(change: &Change) -> impl Iterator<Item = Vec<Value>> {
    let text = |value: &Option<bytes::Bytes>| typed(value.as_deref(), Type::Varchar(1024)).into();
    change.streams.iter().flat_map(move |stream| {
        // An action has a row for each stream too, with no column.
        let edits = stream.edits.iter().map(Some).chain(stream.edits.is_empty().then_some(None));
        edits.map(move |edit| {
            vec![
                Value::Int(change.id as i64),
                stream.key.to_string().into(),
                edit.map_or("", |edit| edit.column.name()).into(),
                edit.map_or(Value::NULL, |edit| text(&edit.old)),
                edit.map_or(Value::NULL, |edit| text(&edit.new)),
                stream.progress.name().into(),
                (&*stream.key.keyspace).into(),
                (&*stream.key.shard).into(),
                text(&stream.workflow),
            ]
        })
    })
}
