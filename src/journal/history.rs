//! Reads the history for a client: no more of it than the query can match, and within the limits.

use super::batch::STORED_COPIES;
use super::store::BatchKind;
use super::summary::SUMMARY;
use super::{Journal, changes, index};
use crate::budget::Budget;
use crate::change::{Change, Selection};
use crate::cluster::User;
use crate::error::{Result, bail};
use crate::sql::{self, list};

/// What a change, or one stream of it, takes of memory beside its text.
const DECODED_ROW_BYTES: usize = 256;

/// The selected changes that lie wholly in the user's keyspaces, oldest first and each with its
/// number of streams. [`Change::streams`] has the selected ones, or none unless `with_streams`.
pub(crate) async fn history(
    journal: &Journal,
    selection: &Selection,
    with_streams: bool,
    user: &User,
    budget: &Budget,
) -> Result<Vec<(Change, usize)>> {
    let explain = |fault| journal.explain(&fault);
    let (store, with_streams) = (&journal.store, with_streams || user.keyspaces.is_some());
    if selection.ids.as_ref().is_some_and(|ids| ids.is_empty()) {
        return Ok(Vec::new());
    }
    let mut conditions = vec!["1 = 1".to_owned()];
    conditions.extend(selection.ids.iter().map(|ids| format!("id IN ({})", list(ids))));
    conditions.extend(selection.statuses.iter().map(|names| {
        let names = names.iter().map(|name| sql::bytes(name.as_bytes()));
        format!("status IN ({})", list(names.chain(["''".into()])))
    }));
    conditions.extend(index::search(store, selection).await.map_err(explain)?);
    let condition = conditions.join(" AND ");

    let (rows, bytes) = match (with_streams, selection.streams.as_ref().map(|it| it.len())) {
        (false, _) => ("1".to_owned(), "0"),
        (true, None) => ("stream_count".to_owned(), "LENGTH(streams)"),
        (true, Some(most)) => {
            let least =
                format!("CASE WHEN stream_count < {most} THEN stream_count ELSE {most} END");
            (least, "LENGTH(streams)")
        }
    };
    let measure = format!(
        "SELECT COALESCE(MAX(id), 0), COALESCE(SUM({rows}), 0), \
         COALESCE(SUM(LENGTH(statement) + COALESCE(LENGTH({SUMMARY}), 0) + {bytes}), 0) \
         FROM vrproxy_changes WHERE {condition}"
    );
    let size = journal.run(BatchKind::History, vec![measure]).await?;
    let Some(size) = size.first() else { return Ok(Vec::new()) };
    let number = |column| size.number::<usize>(column).map_err(explain);
    let (last, rows, bytes) = (number(0)?, number(1)?, number(2)?);
    let limits = &journal.limits;
    for (size, limit, unit) in
        [(rows, limits.gathered_rows, "rows"), (bytes, limits.gathered_bytes, "bytes")]
    {
        if size > limit {
            bail!(
                TooBig,
                "That much history is {size} {unit}, and limits.gathered_{unit} is {limit}. \
                 Name the changes by their ids or a stream_key, or lower limits.history_age."
            );
        }
    }
    budget.memory.grow(STORED_COPIES * bytes + DECODED_ROW_BYTES * rows)?;

    // The sum keeps the planner from taking this for the way to the rows.
    let condition = format!("{condition} AND id + 0 <= {last}");
    let stored = changes::select(store, BatchKind::History, &condition, with_streams).await;
    let (stored, mut visible) = (stored.map_err(explain)?, Vec::new());
    budget.compute(|| {
        for row in &stored {
            budget.deadline.check()?;
            let mut is_visible = true;
            let change = changes::decode(row, |keyspace, shard, ids| {
                is_visible &= user.sees(keyspace);
                selection.retain(keyspace, shard, ids);
            });
            let change = Some(change.map_err(explain)?);
            visible.extend(change.filter(|(change, _)| is_visible && change.is_visible_to(user)));
        }
        Ok(visible)
    })
}
