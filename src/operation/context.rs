//! What an operation's steps share.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use super::view::ClusterView;
use crate::backends::Backends;
use crate::budget::Reservation;
use crate::cluster::WorkflowKey;
use crate::error::{Result, bail, excerpt};
use crate::gather::Caller;
use crate::lock;
use crate::row::Warning;
use crate::statement::Action;
use crate::stream::Stream;
use crate::vitess::WorkflowService;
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
    pub memory: Arc<Reservation>,
    warnings: Arc<Mutex<Vec<Warning>>>,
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
        ClusterView::of(self).await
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

    /// A workflow's full name, as the client may be told it.
    pub fn show(&self, WorkflowKey { keyspace, name }: &WorkflowKey) -> String {
        match self.caller.user.sees(keyspace) {
            true => format!("{keyspace}.{}", excerpt(name)),
            false => "(hidden)".into(),
        }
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
