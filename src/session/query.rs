//! Plans and runs a client's query.

use std::sync::Arc;

use super::Run;
use super::transaction::TransactionStep;
use crate::backends::Backends;
use crate::change::{ChangeSet, StreamWrite};
use crate::error::Result;
use crate::fleet::{Access, Freshness, Topology};
use crate::gather::{Caller, Gatherer};
use crate::plan::{ReadPlan, Scope, compared_columns, plan_select};
use crate::read::{self, Evaluator};
use crate::row::{Field, Grid, Rows, Warning};
use crate::statement::Query;
use crate::stream::Stream;

#[derive(Clone, Copy, Default)]
pub(super) struct Options {
    /// Leave out a shard that does not answer, with a warning.
    pub partial: bool,
    /// Note the streams that the query may have selected, so that COMMIT fails if they change.
    pub watch: bool,
}

/// A query's result, and the streams that it watches.
pub(super) async fn select(
    query: &Query,
    options: Options,
    caller: Caller,
    run: &Run,
    warnings: &mut Vec<Warning>,
) -> Result<(Rows, TransactionStep)> {
    let (Backends { shards, journal, evaluations, .. }, budget) = (&*run.backends, &*run.budget);
    let topology = topology_for(query, &caller, run, warnings).await?;
    let plan = budget.compute(|| plan_select(query, &caller.scope(&topology)))?;
    let mut gatherer = Gatherer::new(shards, &topology, &caller, budget);
    gatherer.claims = run.backends.journal.last_claims();
    gatherer.partial = options.partial;

    let (mut watched, memory) = (ChangeSet::default(), budget.memory.sibling());
    let relations = if options.watch {
        let watch = |stream: &Stream, read| {
            let unchanged = StreamWrite::new(stream, compared_columns(read));
            memory.grow(unchanged.footprint()).map(|()| watched.add(stream, unchanged))
        };
        read::gather_for_update(&plan, &gatherer, journal, watch).await?
    } else {
        read::gather(&plan, &gatherer, journal).await?
    };
    let evaluator = Evaluator::new(shards, evaluations, &topology, &caller, budget);
    let rows = read::answer(&plan, relations, Access::Read, &gatherer, &evaluator).await?;
    warnings.extend(gatherer.take_warnings().into_iter().chain(evaluator.take_warnings()));
    Ok((rows, TransactionStep { set: watched.into(), memory }))
}

/// The columns of a query's result, without running it.
pub(super) async fn describe(
    query: &Query,
    caller: Caller,
    run: &Run,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Field>> {
    let (Backends { shards, evaluations, .. }, budget) = (&*run.backends, &*run.budget);
    let topology = topology_for(query, &caller, run, warnings).await?;
    let plan = budget.compute(|| plan_select(query, &caller.scope(&topology)))?;
    Evaluator::new(shards, evaluations, &topology, &caller, budget).describe(&plan).await
}

/// The rows of a SHOW's listing that pass its WHERE.
pub(super) async fn filter(
    plan: &ReadPlan,
    listing: Grid,
    topology: &Topology,
    caller: &Caller,
    run: &Run,
) -> Result<Rows> {
    let Backends { shards, evaluations, .. } = &*run.backends;
    let gatherer = Gatherer::new(shards, topology, caller, &run.budget);
    let evaluator = Evaluator::new(shards, evaluations, topology, caller, &run.budget);
    read::answer(plan, vec![listing], Access::Read, &gatherer, &evaluator).await
}

async fn topology_for(
    query: &Query,
    caller: &Caller,
    run: &Run,
    warnings: &mut Vec<Warning>,
) -> Result<Arc<Topology>> {
    match Scope::reads_shards(query, caller.database.as_deref()) {
        true => recent_topology(run, warnings).await,
        false => Ok(any_topology(run).await),
    }
}

pub(super) async fn recent_topology(
    run: &Run,
    warnings: &mut Vec<Warning>,
) -> Result<Arc<Topology>> {
    let topology = run.backends.shards.topology(Freshness::Recent).await?;
    warnings.extend(topology.warning());
    Ok(topology)
}

/// The topology for a statement that reads no shard, and can do without one.
pub(super) async fn any_topology(run: &Run) -> Arc<Topology> {
    run.backends.shards.topology(Freshness::Any).await.unwrap_or_default()
}
