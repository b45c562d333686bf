use std::cell::Cell;

use super::*;
use crate::error::Kind;
use crate::plan::golden::{list, plan_of};
use crate::row::Value;

fn shortcut(sql: &str) -> Shortcut {
    plan_of(sql).shortcut.unwrap()
}

/// The most steps that testing one row can take, where a lookup in a set or a map is one.
fn steps(predicate: &Predicate) -> usize {
    match predicate {
        Predicate::All(parts) | Predicate::Any(parts) => parts.iter().map(steps).sum(),
        Predicate::Lookup { cases, .. } => 1 + cases.values().map(steps).max().unwrap_or(0),
        Predicate::Check(..) | Predicate::Exclusion(_) | Predicate::Unknown => 1,
    }
}

#[test]
fn testing_a_row_takes_no_longer_as_a_list_grows() {
    let pairs = list(2000, ", ", "('k%', 'w#')");
    for (condition, expected) in [
        (format!("(keyspace, workflow) in ({pairs})"), 1),
        (format!("(keyspace, workflow) not in ({pairs})"), 1),
        (list(1000, " or ", "workflow = 'w#'"), 1),
        (list(1000, " and ", "workflow <> 'w#'"), 1),
        (list(1000, " and ", "state = 'Running'"), 1),
        (list(1000, " or ", "has_tag(tags, 't#')"), 1),
        (list(1000, " or ", "find_in_set('t#', tags)"), 1),
        (list(1000, " or ", "(keyspace = 'k%' and id = #)"), 1),
        (list(1000, " or ", "((keyspace, id) in (('k%', #), ('k', #)))"), 1),
        (list(1000, " and ", "(not (keyspace = 'k%' and id = #))"), 1),
        (list(1000, " or ", "(keyspace = 'k%' and has_tag(tags, 't#'))"), 2),
        (list(1000, " or ", "(keyspace = 'k%' and id in (#, 5000))"), 2),
    ] {
        let sql = format!("select id from vreplication where {condition}");
        let steps = steps(&shortcut(&sql).filter);
        assert_eq!(steps, expected, "{condition:.80}");
    }
}

#[test]
fn a_repeated_key_or_aggregate_is_computed_once() {
    let [sums, keys] = ["sum(id), max(id)", "workflow, id"].map(|it| list(500, ", ", it));
    let sql = format!("select {sums} from vreplication group by {keys} order by id desc, {keys}");
    let Shortcut { grouping, order, outputs, .. } = shortcut(&sql);
    let Grouping { keys, totals, .. } = grouping.unwrap();
    assert_eq!((keys.len(), totals.len(), outputs.len()), (2, 2, 1000));
    let expected =
        [(0, true), (1, false)].map(|(column, descending)| SortKey { column, descending });
    assert_eq!(order, expected);
}

fn ids(count: i64) -> Grid {
    (0..count).map(|id| vec![Value::Int(id)]).collect()
}

#[test]
fn a_group_is_admitted_once_and_before_the_next_is_created() {
    let shortcut = shortcut("select id, count(*) from vreplication group by id limit 1");
    let run = |most: usize| {
        let seen = Cell::new(0);
        let outcome = shortcut.run(ids(100), &Deadline::distant(), |_| {
            seen.set(seen.get() + 1);
            if seen.get() > most { Err(Kind::TooBig.error("Too many.")) } else { Ok(()) }
        });
        (outcome.map(|result| result.rows.len()).map_err(|error| error.kind()), seen.get())
    };
    assert_eq!(run(100), (Ok(1), 100));
    assert_eq!(run(10), (Err(Kind::TooBig), 11));
}

#[test]
fn a_killed_statement_stops_in_the_middle_of_a_pass() {
    const ROWS: i64 = 1000;
    for clauses in ["", "group by id", "order by id desc", "where id = 5000"] {
        let shortcut = shortcut(&format!("select id from vreplication {clauses}"));
        let kill = tokio_util::sync::CancellationToken::new();
        let distant = tokio::time::Instant::now() + std::time::Duration::from_hours(24);
        // No row of the last query gets past the filter, so that one is killed beforehand.
        if clauses.starts_with("where") {
            kill.cancel();
        }
        let seen = Cell::new(0);
        let outcome = shortcut.run(ids(ROWS), &Deadline::new(distant, kill.clone()), |_| {
            kill.cancel();
            seen.set(seen.get() + 1);
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().kind(), Kind::Interrupted, "{clauses}");
        assert!(seen.get() < ROWS / 10, "{clauses}");
    }
}
