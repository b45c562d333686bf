//! Pushdown for the journal's tables: the changes that a condition can hold for, and how many of
//! them an answer needs.

use std::collections::BTreeSet;

use crate::catalog::Table;
use crate::change::{ChangeStatus, Progress, Selection};
use crate::cluster::StreamKey;
use crate::journal::End;
use crate::statement::{Aggregate, ColumnName, Condition, Item, Literal, Plain, Test};

/// The answer to a query is the same over only so many matching changes from one end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Take {
    pub from: End,
    pub count: usize,
}

impl Take {
    pub(super) const NEWEST: Self = Self { from: End::Newest, count: 1 };

    /// For `MAX(id)`, `MIN(id)` and `ORDER BY id LIMIT n`. The query must read `vrproxy.changes`
    /// and have a shortcut, by which its names are columns and the proxy can tell a matching row.
    pub(super) fn of(plain: &Plain, selection: &Selection) -> Option<Self> {
        // An index finds these few at once, wherever they are.
        let is_rare = |statuses: &BTreeSet<_>| !statuses.contains(ChangeStatus::Done.name());
        if selection.ids.is_some() || selection.statuses.as_ref().is_some_and(is_rare) {
            return None;
        }
        let is_total = |item: &Item| matches!(item, Item::Aggregate { .. });
        match &plain.items[..] {
            _ if !plain.group.is_empty() => None,
            [Item::Aggregate { aggregate, column: Some(column), .. }] if column.name == "id" => {
                match aggregate {
                    Aggregate::Min => Some(Self { from: End::Oldest, count: 1 }),
                    Aggregate::Max => Some(Self::NEWEST),
                    Aggregate::Count | Aggregate::Sum => None,
                }
            }
            items if items.iter().any(is_total) => None,
            _ => {
                let key = plain.order.first().filter(|key| key.column.name == "id")?;
                let count = plain.limit.count?.checked_add(plain.limit.offset)?.try_into().ok()?;
                Some(Self { from: if key.descending { End::Newest } else { End::Oldest }, count })
            }
        }
    }
}

/// `table_of` tells which of the journal's tables a column is of, if it is of the same change.
pub(super) fn selection(
    condition: &Condition,
    table_of: &impl Fn(&ColumnName) -> Option<Table>,
) -> Selection {
    let each = |part| selection(part, table_of);
    let found = match condition {
        Condition::All(parts) => parts.iter().map(each).reduce(Selection::and),
        Condition::Any(parts) => parts.iter().map(each).reduce(Selection::or),
        Condition::Test(column, Test::In(values)) => {
            table_of(column).and_then(|table| of_test(table, &column.name, values))
        }
        _ => None,
    };
    found.unwrap_or_default()
}

fn of_test(table: Table, column: &str, values: &[Literal]) -> Option<Selection> {
    // A number makes MySQL compare text as numbers.
    let texts = || values.iter().map(Literal::text).collect::<Option<Vec<_>>>();
    let owned = || Some(texts()?.into_iter().map(str::to_owned).collect());
    let mut selection = Selection::default();
    match (table, column) {
        (Table::Changes, "id") | (Table::ChangeStreams, "change_id") => {
            selection.ids = values.iter().map(Literal::integer).collect();
        }
        (Table::Changes, "status") => selection.statuses = owned(),
        (Table::ChangeStreams, "status") => {
            let unfinished = [Progress::Pending, Progress::Unknown, Progress::NotReloaded];
            let is_unfinished = |name: &&str| unfinished.iter().any(|it| it.name() == *name);
            let pending = || [ChangeStatus::Pending.name().to_owned()].into();
            selection.statuses = texts()?.iter().all(is_unfinished).then(pending);
        }
        (Table::ChangeStreams, "stream_key") => {
            selection.streams = Some(texts()?.into_iter().filter_map(StreamKey::parse).collect());
        }
        (Table::ChangeStreams, "workflow") => selection.workflows = owned(),
        _ => {}
    }
    Some(selection)
}
