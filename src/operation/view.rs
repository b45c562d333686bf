//! One look at the cluster: its streams, its facts and its tables.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::context::OperationContext;
use crate::budget::{Budget, Deadline};
use crate::cluster::{ShardName, ShardSpec, WorkflowKey};
use crate::error::{Error, Kind, Result, bail};
use crate::fleet::tables::Asker;
use crate::fleet::{Access, Freshness, ShardFault, ShardFaults, ShardRead, Topology, streams};
use crate::gather::Gatherer;
use crate::group::{self, Inquirer, Inquiry};
use crate::plan::Route;
use crate::row::Row;
use crate::stream::{Column, Columns, Stream};
use crate::workflow::facts::{Fact, Gap};
use crate::workflow::schema::ShardSchema;
use crate::workflow::{Assessment, Facts, Need, Purpose, Workflow};

/// The cluster as it is now, with the limits of a statement of its own.
pub(super) struct ClusterView<'a> {
    pub cx: &'a OperationContext,
    pub topology: Arc<Topology>,
    pub budget: Budget,
    left_out: Vec<Arc<ShardSpec>>,
}

/// The streams of some workflows, with all that an assessment reads.
pub(super) struct Found {
    streams: Vec<Stream>,
    /// The keyspaces in which a shard was not read.
    incomplete: BTreeSet<String>,
}

/// The error for a call that only asks.
pub(super) fn untold(what: &str) -> impl FnOnce(String) -> Error {
    move |cause| Kind::Unreachable.error(format!("vtctld does not tell {what}: {cause}."))
}

/// The error for a fact that an operation cannot do without.
pub(super) fn unknown(gap: Gap) -> Error {
    Kind::Unreachable.error(match gap {
        Gap::Unknown(cause) => format!("The state of the move is unknown: {cause}."),
        Gap::Unconfigured => "The state of the move is unknown.".into(),
    })
}

pub(super) fn gap(shard: &ShardSpec, fault: &ShardFault) -> Gap {
    Gap::Unknown(format!("shard {shard} {fault}").into())
}

impl<'cx> ClusterView<'cx> {
    pub async fn of(cx: &'cx OperationContext) -> Result<Self> {
        let shards = &cx.backends.shards;
        let topology = shards.topology(Freshness::Current).await?;
        if let Some(cause) = &topology.stale {
            bail!(Unreachable, "{cause}.");
        }
        let until = Instant::now() + shards.limits().statement_timeout;
        let deadline = Deadline::new(until, CancellationToken::new());
        let budget = Budget::new(shards.limits(), deadline, cx.memory.sibling());
        let left_out = topology.shards.iter().filter(|it| cx.except.contains(&it.to_string()));
        Ok(Self { cx, left_out: left_out.cloned().collect(), topology, budget })
    }

    pub fn shard(&self, name: &ShardName) -> Fact<&Arc<ShardSpec>> {
        let found = self.topology.find(&name.keyspace, &name.shard);
        found.ok_or_else(|| {
            Gap::Unknown(format!("the proxy knows no tablet in shard {name}").into())
        })
    }

    /// Asks a shard's tablet about the keyspace's own tables.
    pub async fn ask<'a, T, F: Future<Output = Result<T, ShardFault>>>(
        &'a self,
        name: &ShardName,
        question: impl FnOnce(Asker<'a>) -> F,
    ) -> Result<T> {
        let shard = self.shard(name).map_err(unknown)?;
        let failed = |fault| unknown(gap(shard, &fault));
        let asker = Asker::new(&self.cx.backends.shards, shard).map_err(failed)?;
        question(asker.ok_or_else(|| failed(ShardFault::NoPrimary))?).await.map_err(failed)
    }

    /// Those of these tables that a shard has now.
    pub async fn schema(&self, shard: &ShardName, tables: &[String]) -> Result<ShardSchema> {
        let wanted = tables.iter().cloned().map(Some).collect();
        self.ask(shard, |it| async move { it.schema(&wanted, Duration::ZERO).await }).await
    }

    /// The same for each of these shards, all asked at once.
    pub async fn schemas(
        &self,
        shards: &[ShardName],
        tables: &[String],
    ) -> Result<Vec<ShardSchema>> {
        try_join_all(Vec::from_iter(shards.iter().map(|shard| self.schema(shard, tables)))).await
    }

    /// The streams on the primaries that answer, and the faults of the others.
    pub async fn survey(
        &self,
        reads: &[ShardRead],
        columns: Columns,
    ) -> Result<(Vec<Stream>, ShardFaults)> {
        let gatherer = self.gatherer();
        let admit = |row: Row| gatherer.admit(row);
        let (streams, faults) =
            streams::survey(gatherer.shards, reads, columns, Access::Write, &admit).await;
        faults.of_statement().map_or(Ok(()), |error| Err(error.clone()))?;
        Ok((streams, faults))
    }

    /// The workflows of the pending operations, which need not have streams yet.
    pub async fn promised(&self) -> Result<Vec<WorkflowKey>> {
        let pending = self.cx.backends.journal.pending().await?;
        Ok(pending
            .iter()
            .flat_map(|it| &it.operation)
            .flat_map(|it| it.workflows.clone())
            .collect())
    }

    /// Every stream of the cluster, with its source.
    pub async fn all_streams(&self) -> Result<Vec<Stream>> {
        use Column::*;
        let reads = Vec::from_iter(self.topology.shards.iter().map(ShardRead::whole));
        let columns = Columns::of(&[Workflow, WorkflowType, Source, Message, Tags]);
        let (streams, faults) = self.gatherer().survey(&reads, columns).await;
        if faults.0.iter().any(|(shard, _)| !self.cx.caller.user.sees(&shard.keyspace)) {
            bail!(
                Unreachable,
                "A shard of another keyspace does not answer, and may read the source."
            );
        }
        faults.check().map(|()| streams)
    }

    pub fn gatherer(&self) -> Gatherer<'_> {
        Gatherer::new(&self.cx.backends.shards, &self.topology, &self.cx.caller, &self.budget)
    }

    /// Reads of these workflows, from every shard of their keyspaces.
    pub fn reads(&self, workflows: &BTreeSet<WorkflowKey>) -> Vec<ShardRead> {
        let asked = self.topology.shards.iter().filter(|shard| !self.left_out.contains(shard));
        ShardRead::of_workflows(workflows, asked)
    }

    pub async fn find(&self, workflows: &BTreeSet<WorkflowKey>) -> Result<Found> {
        let (reads, left_out) = (self.reads(workflows), self.left_out.clone());
        let (route, gatherer) = (Route { reads, left_out, ..Route::default() }, self.gatherer());
        let columns = Column::assessed().with(Column::Workflow);
        let mut streams = gatherer.streams(&route, columns, Access::Write).await?.streams;
        streams.retain(|stream| workflows.contains(&stream.workflow_key()));
        gatherer.take_warnings().into_iter().for_each(|warning| self.cx.warn(warning));
        let incomplete = self.left_out.iter().map(|shard| shard.keyspace.clone()).collect();
        Ok(Found { streams, incomplete })
    }

    pub async fn assess(
        &self,
        workflows: &[Workflow<'_>],
        purpose: Purpose,
        besides: &[Need],
    ) -> Result<(Vec<Assessment>, Facts)> {
        let gatherer = self.gatherer();
        let inquiry = Inquiry::new(&gatherer, &self.cx.backends.journal, &self.left_out);
        let inquiry = inquiry.by(Inquirer::Operation(self.cx.change));
        Box::pin(group::assess(workflows, Some(purpose), besides, &inquiry)).await
    }
}

impl Found {
    pub fn workflows(&self) -> Vec<Workflow<'_>> {
        Workflow::all(&self.streams, |keyspace| !self.incomplete.contains(keyspace))
    }
}
