//! Reads a shard's VDiffs. Of a report only the counts are selected, and of an error only whether
//! there will be a retry: the rest can hold the application's rows.

use std::collections::BTreeMap;

use super::{ShardRead, activity, shard_sql};
use crate::cluster::{ShardSpec, WorkflowKey};
use crate::row::text::parse;
use crate::row::{Grid, Row};
use crate::sql;
use crate::stream::shown;
use crate::workflow::vdiff::{Comparison, Part, State, Vdiff};

/// Each workflow's runs, oldest first.
pub(crate) type Runs = BTreeMap<WorkflowKey, Vec<Vdiff>>;

const NAMES_TABLES: &str =
    "ifnull(json_unquote(json_extract(options, '$.core_options.tables')), '') <> ''";
const LIMIT: &str = "json_unquote(json_extract(options, '$.core_options.max_rows'))";

/// A row for each run and table, as [`add_up`] takes them.
pub(crate) fn select_all(read: &ShardRead) -> String {
    select(read, "", "")
}

/// The same without the runs that had ended before a complete one began, which no verdict rests on.
pub(crate) fn select_current(read: &ShardRead) -> String {
    let complete = format!(
        " left join (select workflow name, max(id) id, max(created_at) began from {}.vdiff where {} \
         and state = 'completed' and not {NAMES_TABLES} and ifnull({LIMIT} >= 1e18, true) \
         group by workflow) complete on complete.name = v.workflow",
        sql::name(&read.shard.sidecar),
        condition(read)
    );
    let is_current = format!(
        " and (complete.id is null or v.id >= complete.id or {} or {} \
         or coalesce(completed_at, started_at) > complete.began)",
        activity::vdiff_will_run(),
        activity::VDIFF_IS_FUTILE,
    );
    select(read, &complete, &is_current)
}

fn select(read: &ShardRead, join: &str, and: &str) -> String {
    let sidecar = sql::name(&read.shard.sidecar);
    let times =
        ["v.created_at", "started_at", "completed_at"].map(|it| format!("unix_timestamp({it})"));
    let counts = ["MismatchedRows", "ExtraRowsSource", "ExtraRowsTarget"];
    format!(
        "select workflow, vdiff_uuid, v.id, v.state, {}, {}, {NAMES_TABLES}, {LIMIT}, {}, \
         table_name, t.state, mismatch, rows_compared, {} \
         from {sidecar}.vdiff v{join} left join {sidecar}.vdiff_table t on t.vdiff_id = v.id where {}{and}",
        activity::vdiff_will_run(),
        activity::VDIFF_IS_FUTILE,
        sql::list(times),
        sql::list(counts.map(|count| format!("json_extract(report, '$.{count}')"))),
        condition(read),
    )
}

/// The table's index on workflows begins with `keyspace`.
fn condition(read: &ShardRead) -> String {
    let keyspace = sql::bytes(read.shard.keyspace.as_bytes());
    format!("(keyspace = {keyspace} or keyspace is null) and {}", shard_sql::condition(read))
}

/// The runs in these shards' answers.
pub(crate) fn add_up<'a>(answers: impl Iterator<Item = (&'a ShardSpec, &'a Grid)>) -> Runs {
    let mut runs = BTreeMap::<_, BTreeMap<_, BTreeMap<_, _>>>::new();
    for (shard, answer) in answers {
        for row in answer.rows() {
            let [name, uuid] = [0, 1].map(|at| text(row, at).unwrap_or_default());
            let workflow = WorkflowKey { keyspace: shard.keyspace.clone(), name };
            let parts = runs.entry(workflow).or_default().entry(uuid).or_default();
            let part = parts.entry(shard.shard.clone()).or_insert_with(|| part(row));
            part.tables.extend(text(row, 11).map(|table| (table, comparison(row))));
        }
    }
    let in_order = |(workflow, runs): (_, BTreeMap<_, _>)| {
        let mut runs = Vec::from_iter(runs.into_iter().map(|(uuid, parts)| Vdiff { uuid, parts }));
        // Two runs may be created in one second.
        runs.sort_by_key(|run| (run.created(), run.parts.values().next().map(|part| part.id)));
        (workflow, runs)
    };
    runs.into_iter().map(in_order).collect()
}

fn part(row: Row) -> Part {
    Part {
        id: number(row, 2).unwrap_or(0),
        state: state(row, 3),
        is_under_way: number(row, 4) == Some(1),
        is_futile: number(row, 5) == Some(1),
        names_tables: number(row, 6) == Some(1),
        limit: number(row, 7),
        created: number(row, 8).unwrap_or(0),
        started: number(row, 9),
        completed: number(row, 10),
        tables: BTreeMap::new(),
    }
}

fn comparison(row: Row) -> Comparison {
    let [mismatch, rows_compared, mismatched, extra_source, extra_target] =
        [13, 14, 15, 16, 17].map(|at| number(row, at).unwrap_or(0));
    let has_mismatch = mismatch != 0;
    Comparison {
        state: state(row, 12),
        has_mismatch,
        rows_compared,
        mismatched,
        extra_source,
        extra_target,
    }
}

fn state(row: Row, at: usize) -> State {
    State::named(row.get(at).bytes().unwrap_or_default())
}

fn number(row: Row, at: usize) -> Option<i64> {
    row.get(at).bytes().and_then(parse)
}

fn text(row: Row, at: usize) -> Option<String> {
    row.get(at).bytes().map(|bytes| shown(bytes).into_owned())
}
