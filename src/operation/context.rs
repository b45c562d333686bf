//! What an operation's steps share, and one look at the cluster.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::backends::Backends;
use crate::budget::{Budget, Deadline, Reservation};
use crate::cluster::{ShardSpec, WorkflowKey};
use crate::error::{Error, Kind, Result, bail};
use crate::fleet::{Access, Freshness, ShardRead, Topology};
use crate::gather::{Caller, Gatherer};
use crate::group::{self, Inquirer, Inquiry};
use crate::lock;
use crate::plan::Route;
use crate::row::Warning;
use crate::statement::Action;
use crate::stream::{Column, Stream};
use crate::vitess::WorkflowService;
use crate::workflow::{Assessment, Facts, Need, Purpose, Workflow};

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

impl ClusterView<'_> {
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
