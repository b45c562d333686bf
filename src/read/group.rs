//! The verbs that only read a group: SHOW, STATUS, and one look of WAIT UNTIL.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;

use super::typing::typed;
use super::workflows::progress::{self, ProgressRow};
use super::{Evaluator, answer, rows_of_source, tables};
use crate::catalog::Table;
use crate::catalog::views::{self, View};
use crate::error::{Result, excerpt};
use crate::fleet::Access;
use crate::gather::Gatherer;
use crate::group::{self, Inquiry};
use crate::journal::Journal;
use crate::plan::{GroupPlan, ReadPlan};
use crate::row::{Cell, ColumnDef, Grid, Row, Rows, Value};
use crate::stream::{Column, shown};

pub(crate) async fn view(
    view: View,
    plan: &GroupPlan,
    gatherer: &Gatherer<'_>,
    journal: &Journal,
) -> Result<Rows> {
    let mut streams = group::members(plan, Access::Read, gatherer, journal).await?.streams;
    let mut answer = Rows::new(&views::columns(view), Vec::new());
    let counter = gatherer.budget.counter();
    if view == View::Status {
        let workflows = group::workflows(&streams, &plan.reads, gatherer);
        let inquiry = Inquiry::new(gatherer, journal, &plan.left_out);
        for progress in progress::of(&workflows, views::STATUS_READS, &inquiry).await? {
            counter.admit(answer.rows.push(status(&progress).iter().map(Cell::from)))?;
        }
        return Ok(answer);
    }
    gatherer.budget.compute(|| {
        // They are in the order of their shards and ids already.
        streams.sort_by(|a, b| {
            let by_name = || a.value(Column::Workflow).cmp(&b.value(Column::Workflow));
            a.shard.keyspace.cmp(&b.shard.keyspace).then_with(by_name)
        });
        streams.iter().try_for_each(|stream| {
            counter.admit(
                answer.rows.push(views::SHOWN.iter().map(|it| typed(stream.value(*it), it.ty()))),
            )
        })
    })?;
    Ok(answer)
}

fn status(it: &ProgressRow) -> Vec<Value> {
    let bar = |percent: i64| format!("{:.<10}{percent:>4}%", "#".repeat(percent as usize / 10));
    let eta = |seconds: i64| match seconds {
        3600.. => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
        60.. => format!("{}m", seconds / 60),
        _ => format!("{seconds}s"),
    };
    vec![
        it.workflow.key.keyspace.as_str().into(),
        it.workflow.name().into(),
        it.workflow.phase().name().into(),
        it.estimate.percent.map(bar).into(),
        it.estimate.eta_seconds.map(eta).into(),
        it.workflow.max_lag_seconds().into(),
        it.verdict.map(|it| it.name()).into(),
        it.traffic.map(|it| it.name()).into(),
        it.is_ready().map(i64::from).into(),
        it.is_throttled.map(i64::from).into(),
    ]
}

/// What one look has seen.
pub(crate) struct Look {
    pub members: usize,
    /// Each member for which the condition does not hold, with what is in its way.
    pub short: Vec<String>,
    /// Why there may be more members.
    pub doubt: Option<String>,
}

/// Judges a condition on each member's row of `vrproxy.progress`, which is the first of its sources.
pub(crate) async fn look(
    members: &GroupPlan,
    condition: &ReadPlan,
    gatherer: &Gatherer<'_>,
    evaluator: &Evaluator<'_>,
    journal: &Journal,
) -> Result<Look> {
    let (own, subqueries) = (&condition.sources[0], &condition.sources[1..]);
    let found = group::members(members, Access::Read, gatherer, journal).await?;
    let workflows = group::workflows(&found.streams, &members.reads, gatherer);
    let (inquiry, names) = (Inquiry::new(gatherer, journal, &members.left_out), own.column_names());
    let (all, others) = tokio::try_join!(
        progress::of(&workflows, &names, &inquiry),
        try_join_all(subqueries.iter().map(|it| rows_of_source(it, gatherer, journal))),
    )?;
    let rows = tables::project(
        all.iter().map(ProgressRow::row).collect(),
        Table::Progress,
        own,
        gatherer.budget,
    )?;
    let rows_and_members = rows.rows().zip(&all);
    let mut obstacles: BTreeMap<_, _> =
        rows_and_members.map(|(row, it)| (name(row), obstacle(row, &own.columns, it))).collect();

    let relations: Vec<Grid> = [rows].into_iter().chain(others).collect();
    let judged = answer(condition, relations, Access::Read, gatherer, evaluator).await?;
    for row in judged.rows.rows().filter(|row| matches!(row.get(2), Cell::Int(1) | Cell::UInt(1))) {
        obstacles.remove(&name(row));
    }
    Ok(Look { members: all.len(), short: obstacles.into_values().collect(), doubt: found.doubt })
}

/// The keyspace and the workflow with which a row begins.
fn name(row: Row) -> [Option<Vec<u8>>; 2] {
    [0, 1].map(|at| row.get(at).bytes().map(<[u8]>::to_vec))
}

/// A member's name, with the values that the condition has read, and its blockers in place of `ready`.
fn obstacle(row: Row, columns: &[ColumnDef], progress: &ProgressRow) -> String {
    let values = columns.iter().zip(row.cells()).skip(2).filter_map(|(column, value)| {
        let value = match value {
            _ if ["ready", "blockers"].contains(&column.name) => return None,
            Cell::Bytes(text) => excerpt(&shown(text)),
            other => Value::from(other).as_sql(true),
        };
        Some(format!("{} = {value}", column.name))
    });
    let reasons: Vec<_> = values.chain(progress.blockers.iter().flatten().cloned()).collect();
    let key = &progress.workflow.key;
    match reasons.join("; ") {
        none if none.is_empty() => format!("{}.{}", key.keyspace, excerpt(&key.name)),
        reasons => format!("{}.{} ({reasons})", key.keyspace, excerpt(&key.name)),
    }
}
