//! The rows of `vrproxy.changes` and `vrproxy.change_streams`, from the journal.

use super::typing::{datetime, typed};
use crate::budget::Budget;
use crate::catalog::Table;
use crate::change::{Change, Selection};
use crate::cluster::User;
use crate::error::Result;
use crate::journal::{self, Journal, Pages};
use crate::plan::{Source, Take};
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
    let changes = match source.take {
        Some(take) => Box::pin(first_matches(take, source, journal, user, budget)).await?,
        None => journal::history(journal, &source.changes, with_streams, user, budget).await?,
    };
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

/// At least as many changes as are to be taken, of those that the query selects, or else all of those.
async fn first_matches(
    Take { from, count }: Take,
    source: &Source,
    journal: &Journal,
    user: &User,
    budget: &Budget,
) -> Result<Vec<(Change, usize)>> {
    let definition = Table::Changes.definition();
    let read: Vec<_> =
        source.columns.iter().filter_map(|it| definition.position(it.name)).collect();
    let is_selected = |(change, streams): &(Change, usize)| {
        let row = change_row(change, *streams);
        source.may_select(Grid::default().push(read.iter().map(|&at| Cell::from(&row[at]))))
    };
    let (mut pages, mut found) =
        (Pages::new(journal, from, count, user, budget).await?, Vec::new());
    while found.len() < count
        && let Some(ids) = pages.next().await?
    {
        let page = Selection { ids: Some(ids), ..source.changes.clone() };
        let changes = journal::history(journal, &page, false, user, budget).await?;
        found.extend(changes.into_iter().filter(is_selected));
    }
    Ok(found)
}

fn change_row(change: &Change, streams: usize) -> Vec<Value> {
    vec![
        Value::Int(change.id as i64),
        datetime(change.time),
        change.user.as_str().into(),
        change.statement.as_str().into(),
        change.status.name().into(),
        Value::Int(streams as i64),
        change.operation.as_ref().and_then(|it| it.step.as_deref()).into(),
        change.operation.as_ref().map(|it| it.detail.as_str()).into(),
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
