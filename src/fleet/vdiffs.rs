//! Reads a shard's VDiffs. Of a report only the counts are selected, and of an error only whether
//! there will be a retry: the rest can hold the application's rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{ShardRead, activity, shard_sql};
use crate::cluster::WorkflowKey;
use crate::row::text::parse;
use crate::row::{Grid, Row};
use crate::sql;
use crate::stream::shown;
use crate::workflow::vdiff::{State, Vdiff};

/// A row for each run and table, as [`add_up`] takes them.
pub(crate) fn select_all(read: &ShardRead) -> String {
    let sidecar = sql::name(&read.shard.sidecar);
    let counts = ["MismatchedRows", "ExtraRowsSource", "ExtraRowsTarget"];
    format!(
        "select workflow, vdiff_uuid, v.state, {}, v.created_at, started_at, completed_at, \
         table_name, t.state, mismatch, rows_compared, {} \
         from {sidecar}.vdiff v left join {sidecar}.vdiff_table t on t.vdiff_id = v.id where {}",
        activity::vdiff_will_run(),
        sql::list(counts.map(|count| format!("json_extract(report, '$.{count}')"))),
        shard_sql::condition(read),
    )
}

/// The same for each workflow's last run.
pub(crate) fn select_last(read: &ShardRead) -> String {
    let (sidecar, condition) = (sql::name(&read.shard.sidecar), shard_sql::condition(read));
    format!(
        "{} and v.id in (select max(id) from {sidecar}.vdiff where {condition} group by workflow)",
        select_all(read)
    )
}

/// Each workflow's runs, oldest first, from the answers to these reads.
pub(crate) fn add_up(
    reads: &[ShardRead],
    answers: &[Arc<Grid>],
) -> BTreeMap<WorkflowKey, Vec<Vdiff>> {
    let mut runs = BTreeMap::<_, BTreeMap<_, Vdiff>>::new();
    for (ShardRead { shard, .. }, answer) in reads.iter().zip(answers) {
        for row in answer.rows() {
            let [name, uuid] = [0, 1].map(|at| text(row, at).unwrap_or_default());
            let of_workflow =
                runs.entry(WorkflowKey { keyspace: shard.keyspace.clone(), name }).or_default();
            add(
                of_workflow.entry(uuid.clone()).or_insert(Vdiff { uuid, ..Vdiff::default() }),
                &shard.shard,
                row,
            );
        }
    }
    let in_order = |(workflow, runs): (_, BTreeMap<_, Vdiff>)| {
        let mut runs = Vec::from_iter(runs.into_values());
        runs.sort_by(|a, b| a.created.cmp(&b.created));
        (workflow, runs)
    };
    runs.into_iter().map(in_order).collect()
}

fn add(run: &mut Vdiff, shard: &str, row: Row) {
    let state = |at| State::named(row.get(at).bytes().unwrap_or_default());
    let number = |at| row.get(at).bytes().and_then(parse::<i64>).unwrap_or(0);
    run.shards.insert(shard.to_owned());
    run.state = run.state.max(state(2));
    run.is_under_way |= number(3) != 0;
    run.created = std::mem::take(&mut run.created).max(text(row, 4).unwrap_or_default());
    run.started = run.started.take().into_iter().chain(text(row, 5)).min();
    run.completed = run.completed.take().max(text(row, 6));
    let Some(table) = text(row, 7) else { return };
    let table = run.tables.entry(table).or_default();
    table.shards += 1;
    table.state = table.state.max(state(8));
    table.has_mismatch |= number(9) != 0;
    let sums = [
        &mut table.rows_compared,
        &mut table.mismatched,
        &mut table.extra_source,
        &mut table.extra_target,
    ];
    sums.into_iter().zip(10..).for_each(|(sum, at)| *sum = sum.saturating_add(number(at)));
}

fn text(row: Row, at: usize) -> Option<String> {
    row.get(at).bytes().map(|bytes| shown(bytes).into_owned())
}
