//! What an operation's steps share, and one look at the cluster.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::backends::Backends;
use crate::budget::{Budget, Deadline, Reservation};
use crate::cluster::{ShardName, ShardSpec, WorkflowKey};
use crate::error::{Error, Kind, Result, bail};
use crate::fleet::tables::Asker;
use crate::fleet::{Access, Freshness, ShardFault, ShardRead, Topology};
use crate::gather::{Caller, Gatherer};
use crate::group::{self, Inquirer, Inquiry};
use crate::lock;
use crate::plan::Route;
use crate::row::Warning;
use crate::statement::Action;
use crate::stream::{Column, Columns, Stream};
use crate::vitess::WorkflowService;
use crate::workflow::facts::{Fact, Gap};
use crate::workflow::schema::ShardSchema;
use crate::workflow::{Assessment, Facts, Need, Purpose, Workflow};
use crate::write::{Carry, carry};

#[derive(Clone)]
pub(super) struct OperationContext {
    pub action: Action,
    pub backends: Arc<Backends>,
    pub vtctld: WorkflowService,
    pub caller: Caller,
    /// The shards that are never contacted, as `keyspace/shard`.
    pub except: Vec<String>,
    /// Its change, once it has one.
    pub change: Option<u64>,
    /// When the client asked.
    pub since: SystemTime,
    memory: Arc<Reservation>,
    warnings: Arc<Mutex<Vec<Warning>>>,
}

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

impl OperationContext {
    pub fn new(
        action: Action,
        backends: &Arc<Backends>,
        caller: Caller,
        memory: &Reservation,
    ) -> Result<Self> {
        let shards = &backends.shards;
        let Some(vtctld) = shards.workflow_service(shards.limits().reload_timeout) else {
            bail!(
                NotSupported,
                "{} goes through vtctld, and the shards are listed. Configure [vitess].",
                action.name()
            );
        };
        Ok(Self {
            action,
            backends: backends.clone(),
            vtctld,
            caller,
            except: Vec::new(),
            change: None,
            since: SystemTime::now(),
            memory: memory.sibling().into(),
            warnings: Arc::default(),
        })
    }

    pub fn leaving_out(self, shards: &[String]) -> Self {
        Self { except: shards.to_vec(), ..self }
    }

    pub async fn look(&self) -> Result<ClusterView<'_>> {
        let shards = &self.backends.shards;
        let topology = shards.topology(Freshness::Current).await?;
        if let Some(cause) = &topology.stale {
            bail!(Unreachable, "{cause}.");
        }
        let until = Instant::now() + shards.limits().statement_timeout;
        let deadline = Deadline::new(until, CancellationToken::new());
        let budget = Budget::new(shards.limits(), deadline, self.memory.sibling());
        let left_out = topology.shards.iter().filter(|it| self.except.contains(&it.to_string()));
        Ok(ClusterView { cx: self, left_out: left_out.cloned().collect(), topology, budget })
    }

    pub fn require_visible(&self, keyspace: &str) -> Result<()> {
        if !self.caller.user.sees(keyspace) {
            let (verb, user) = (self.action.name(), &self.caller.user.name);
            bail!(
                KeyspaceDenied,
                "{verb} needs both keyspaces of a workflow, and '{user}' has only one."
            );
        }
        Ok(())
    }

    /// Gives these workflows' streams the tags that they inherit, and has the journal remember them.
    pub async fn carry_tags(
        &self,
        workflows: &BTreeSet<WorkflowKey>,
        wait: Duration,
    ) -> Result<()> {
        if !self.backends.shards.config.monitor.carry_tags {
            return Ok(());
        }
        let look = self.look().await?;
        let shards = look.reads(workflows).into_iter().map(|read| read.shard).collect();
        let carry =
            Carry { workflows: workflows.clone(), topology: look.topology.clone(), shards, wait };
        carry::run(&self.backends, carry, &look.budget).await
    }

    /// The last change in which a client has stopped any of these streams since the operation was recorded, or
    /// is still stopping one.
    pub async fn last_stop_of(&self, streams: &[&Stream]) -> Result<Option<u64>> {
        let (Some(own), journal) = (self.change, &self.backends.journal) else { return Ok(None) };
        // In this order, so that a stop which is finished meanwhile is seen twice, and not never.
        let (pending, stops) = (journal.pending().await?, journal.stops().await?);
        let keys = BTreeSet::from_iter(streams.iter().map(|it| it.key()));
        let mut last =
            keys.iter().filter_map(|key| stops.change_at(key)).filter(|id| *id > own).max();
        let keyspaces = BTreeSet::from_iter(streams.iter().map(|it| &it.shard.keyspace));
        for listed in pending.iter().filter(|it| it.operation.is_none()) {
            if listed.workflows.iter().any(|it| keyspaces.contains(&it.keyspace))
                && let Some(change) = journal.change(listed.id).await?
                && change.streams.iter().any(|it| it.stops() && keys.contains(&it.key))
            {
                last = last.max(Some(listed.id));
            }
        }
        Ok(last)
    }

    /// Adds a warning once, though several looks may give it.
    pub fn warn(&self, warning: Warning) {
        let mut warnings = lock(&self.warnings);
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        std::mem::take(&mut lock(&self.warnings))
    }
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

impl ClusterView<'_> {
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
