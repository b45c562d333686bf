//! Resolves an UPDATE: the streams that its WHERE matches, each with the values that its SET gives.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::future::{join_all, try_join_all};

use super::assign::{Assignments, Chosen};
use super::checks::Known;
use super::{Resolved, named};
use crate::budget::Pacer;
use crate::cluster::WorkflowKey;
use crate::error::{Error, Result, bail};
use crate::fleet::{Access, tuning};
use crate::gather::{Gathered, Gatherer};
use crate::journal::Journal;
use crate::plan::UpdatePlan;
use crate::read::{self, Evaluator};
use crate::row::{Grid, Level, Warning};
use crate::stream::{Column, Stream};

pub(super) async fn resolve(
    plan: &UpdatePlan,
    only: Option<&BTreeSet<WorkflowKey>>,
    gatherer: &Gatherer<'_>,
    evaluator: &Evaluator<'_>,
    journal: &Journal,
) -> Result<Resolved> {
    let matches = find_matches(plan, gatherer, evaluator, journal).await?;
    let warnings = evaluator.take_warnings();
    if let Some(warning) = warnings.iter().find(|it| evaluator.caller.strict && fails_strict(it)) {
        return Err(Error::from_evaluator(warning.code, "22007", &warning.message));
    }
    let known = learn(plan, &matches, gatherer).await;
    let mut resolved =
        gatherer.budget.compute(|| validate(plan, &matches, only, &known, gatherer))?;
    resolved.warnings.splice(0..0, warnings);
    Ok(resolved)
}

/// What an UPDATE's WHERE and SET gave for the gathered streams.
struct Matches {
    gathered: Gathered,
    /// For each gathered stream, how the WHERE comes to it. `None` if it cannot, as the guard reads it.
    chosen: Vec<Option<Chosen>>,
    /// For each matching stream, its key and then its new values.
    rows: Grid,
}

async fn find_matches(
    plan: &UpdatePlan,
    gatherer: &Gatherer<'_>,
    evaluator: &Evaluator<'_>,
    journal: &Journal,
) -> Result<Matches> {
    let (target, subqueries) = (&plan.read.sources[0], &plan.read.sources[1..]);
    let (gathered, others) = tokio::try_join!(
        gatherer.streams(&target.route, plan.gathered, Access::Write),
        try_join_all(subqueries.iter().map(|it| read::rows_of_source(it, gatherer, journal))),
    )?;
    named::check(plan, &gathered.streams, gatherer).await?;

    let budget = gatherer.budget;
    let relation = read::rows_of_streams(&gathered.streams, target.stream_columns(), budget)?;
    let choose = |row| {
        let chosen = if plan.names(row) { Chosen::ByName } else { Chosen::InGroup };
        target.may_select(row).then_some(chosen)
    };
    let chosen = budget.compute(|| {
        let pacer = Pacer::new(&budget.deadline);
        relation.rows().map(|row| pacer.step().map(|()| choose(row))).collect()
    })?;
    let relations = [relation].into_iter().chain(others).collect();
    let answer = read::answer(&plan.read, relations, Access::Write, gatherer, evaluator).await?;
    Ok(Matches { gathered, chosen, rows: answer.rows })
}

/// Finds out what the new values have to fit.
async fn learn<'a>(plan: &UpdatePlan, matches: &'a Matches, gatherer: &Gatherer<'a>) -> Known<'a> {
    let mut tuned = Vec::new();
    if plan.assigned.contains(&Column::Overrides) {
        tuned.extend(matches.gathered.streams.iter().map(|stream| &stream.shard));
        tuned.dedup();
    }
    let ask = async |shard: &'a Arc<_>| (&**shard, tuning::spelling(gatherer.shards, shard).await);
    let spellings = join_all(tuned.into_iter().map(ask).collect::<Vec<_>>()).await;
    Known { cells: gatherer.topology.cells.as_ref(), spellings: HashMap::from_iter(spellings) }
}

/// Checks each matching stream and each of its new values, however they were computed.
fn validate(
    plan: &UpdatePlan,
    Matches { gathered, chosen, rows }: &Matches,
    only: Option<&BTreeSet<WorkflowKey>>,
    known: &Known,
    gatherer: &Gatherer,
) -> Result<Resolved> {
    plan.check_limit(rows.len())?;
    let mut by_key = HashMap::with_capacity(rows.len());
    for (at, row) in rows.rows().enumerate() {
        let Some(key) = row.get(0).bytes() else {
            bail!(InvalidAggregate, "Invalid use of group function.");
        };
        by_key.insert(key, at);
    }
    let mut assignments = Assignments::new(&plan.assigned, plan.compared, only, known, gatherer);
    for (stream, chosen) in gathered.streams.iter().zip(chosen) {
        let key = stream.value(Column::StreamKey).unwrap_or_default();
        let Some(row) = by_key.remove(&key[..]).map(|at| rows.row(at)) else { continue };
        // The guard judged the WHERE as the proxy reads it. MySQL must not have read more into it.
        let Some(chosen) = *chosen else {
            let key = stream.key();
            bail!(Unbounded, "The evaluator matched stream {key}, which the WHERE does not name.");
        };
        assignments.add(stream, row.cells().skip(1).map(|value| value.bytes()), chosen)?;
    }
    let all = gathered.streams.iter().chain(&gathered.siblings);
    let mut resolved = assignments.finish(all, &plan.read.sources[0].route.left_out);
    // A workflow that is named needs its lock even if none of its streams matches: that may be so
    // only because another change to it is half done.
    let named = named::one_of_each(&gathered.streams).filter(|it| plan.names_workflow_of(it));
    resolved.workflows.extend(named.map(Stream::workflow_key));
    Ok(resolved)
}

/// Whether MySQL would fail an UPDATE for this warning, in a strict `sql_mode`.
fn fails_strict(warning: &Warning) -> bool {
    /// Truncated or invalid values, a cut GROUP_CONCAT, a result too large, a division by zero.
    const CODES: [u16; 9] = [1260, 1264, 1265, 1292, 1300, 1301, 1365, 1366, 1411];
    warning.level == Level::Warning && CODES.contains(&warning.code)
}
