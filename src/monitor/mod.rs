//! The periodic look at all streams. It serves the copies' rates, the carrying of tags, and the
//! workflows' metrics.
//!
//! A shard that does not answer costs only its own part: no lock is held while it is waited for, and
//! its streams are never taken for gone.

mod carry;
mod gauges;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use futures_util::{StreamExt, stream};

use crate::backends::Backends;
use crate::budget::Budget;
use crate::cluster::ShardSpec;
use crate::error::Result;
use crate::fleet::{Access, Freshness, ShardRead, Shards, Topology, streams};
use crate::metrics::Metrics;
use crate::row::Row;
use crate::stream::{Column, Columns, Stream};
use crate::workflow::Workflow;

/// How many shards it reads at once. It is in no hurry, and a client's statement that comes meanwhile
/// then finds the connection to most shards free.
const READ_AT_ONCE: usize = 16;

/// Every stream of the shards that have answered.
struct FleetSurvey {
    topology: Arc<Topology>,
    streams: Vec<Stream>,
    /// By keyspace and name.
    answered: Vec<Arc<ShardSpec>>,
    silent: Vec<Arc<ShardSpec>>,
    /// What the streams count for.
    budget: Budget,
}

/// What lasts from one round to the next.
#[derive(Default)]
pub(crate) struct Monitor {
    carrier: carry::Carrier,
}

impl Monitor {
    /// One round. `budget` makes that of each part of it.
    pub async fn round(
        &mut self,
        backends: &Arc<Backends>,
        metrics: &Metrics,
        budget: impl Fn() -> Budget + Send + Sync + 'static,
    ) -> Result<()> {
        let config = &backends.shards.config;
        let columns = match config.metrics {
            Some(_) => Column::assessed(),
            None => Columns::of(&[Column::Workflow, Column::Tags, Column::RowsCopied]),
        };
        let look = FleetSurvey::take(&backends.shards, columns, budget()).await?;
        let counts = look.budget.compute(|| {
            let count = |it: Workflow| (it.key.clone(), it.is_whole.then(|| it.rows_copied()));
            Ok(Vec::from_iter(look.workflows().into_iter().map(count)))
        })?;
        backends.shards.rates().observe(Instant::now(), counts.into_iter());

        let mut measured = Ok(());
        if config.metrics.is_some() {
            let last = metrics.last_round();
            let round = gauges::measure(&look, last.as_deref(), backends, &budget()).await;
            measured = round.map(|round| metrics.set_round(Some(round)));
        }
        if config.monitor.carry_tags {
            self.carrier.carry_tags(&look, backends, budget).await?;
        }
        measured
    }
}

impl FleetSurvey {
    async fn take(shards: &Shards, columns: Columns, budget: Budget) -> Result<Self> {
        let topology = shards.topology(Freshness::Recent).await?;
        let (mut streams, mut answered, mut silent) = (Vec::new(), Vec::new(), Vec::new());
        {
            let counter = budget.counter();
            let admit = |row: Row| counter.admit(row);
            let survey = async |shard: Arc<ShardSpec>| {
                let all = [ShardRead::whole(&shard)];
                // A primary that has been demoted may show streams that are long gone, so it counts as silent.
                (shard, streams::survey(shards, &all, columns, Access::Write, &admit).await)
            };
            let mut surveys =
                stream::iter(topology.shards.clone()).map(survey).buffer_unordered(READ_AT_ONCE);
            while let Some((shard, (found, faults))) = surveys.next().await {
                if let Some(error) = faults.of_statement() {
                    return Err(error.clone());
                }
                if faults.0.is_empty() { &mut answered } else { &mut silent }.push(shard);
                streams.extend(found);
            }
        }
        answered.sort_by(|a, b| (&a.keyspace, &a.shard).cmp(&(&b.keyspace, &b.shard)));
        Ok(Self { topology, streams, answered, silent, budget })
    }

    /// The keyspaces in which some shard has not answered.
    fn silent_keyspaces(&self) -> BTreeSet<&str> {
        self.silent.iter().map(|shard| &*shard.keyspace).collect()
    }

    fn workflows(&self) -> Vec<Workflow<'_>> {
        let silent = self.silent_keyspaces();
        Workflow::all(&self.streams, |keyspace| !silent.contains(keyspace))
    }
}
