//! Pushdown for the journal's tables: the changes that a condition can hold for.

use crate::catalog::Table;
use crate::change::{ChangeStatus, Progress, Selection};
use crate::cluster::StreamKey;
use crate::statement::{ColumnName, Condition, Literal, Test};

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
