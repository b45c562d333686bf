//! Actions: THROTTLE, UNTHROTTLE, VDIFF and VDIFF STOP, which are calls to vtctld.
//!
//! A call for one workflow cannot be taken back when the next fails, so an action is not all or
//! nothing. Instead every member is checked before the first call, the answer says what became of
//! each, and it is safe to repeat. An action holds no workflow's lock, so no stop waits for it.

mod plan;
mod report;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use self::plan::{Call, Member, Step};
use crate::budget::Budget;
use crate::change::{ChangeStatus, Progress};
use crate::cluster::WorkflowKey;
use crate::error::{Kind, Result, bail};
use crate::fleet::{Access, Freshness, Lane, ShardRead, Topology};
use crate::gather::{Caller, Gatherer};
use crate::plan::Route;
use crate::read::workflows::vdiffs;
use crate::row::{Rows, Warning};
use crate::statement::{Action, Verb, Write, no_member};
use crate::stream::{Column, Columns};
use crate::vitess::WorkflowService;
use crate::workflow::Workflow;
use crate::workflow::vdiff::Vdiff;
use crate::write::{self, Audit, Backends, Origin, Request};

/// How long VDIFF STOP waits for a new VDiff to list its tables.
const LISTING_TIME: Duration = Duration::from_secs(5);

/// What an action's steps share.
struct Task {
    verb: Verb,
    backends: Arc<Backends>,
    vtctld: WorkflowService,
    topology: Arc<Topology>,
    caller: Caller,
    budget: Arc<Budget>,
    audit: Arc<Audit>,
    workflows: BTreeSet<WorkflowKey>,
}

pub(crate) async fn run(
    Action { verb, members }: Action,
    backends: &Arc<Backends>,
    caller: Caller,
    budget: Arc<Budget>,
    audit: Arc<Audit>,
    warnings: &mut Vec<Warning>,
) -> Result<Rows> {
    let backends = backends.in_lane(Lane::Write);
    let Some(vtctld) = backends.shards.workflow_service(backends.shards.limits().reload_timeout)
    else {
        bail!(
            NotSupported,
            "{} goes through vtctld, and the shards are listed. Configure [vitess].",
            verb.name()
        );
    };
    // Resolving a write finds the members as a stop would: with their tags carried, and no name in doubt.
    let origin = Origin::InTransaction(Write::Update(members));
    let request =
        Request { origin, caller: caller.clone(), budget: budget.clone(), audit: audit.clone() };
    let workflows = Box::pin(write::submit(&backends, request, warnings)).await?.set.workflows();
    if workflows.is_empty() {
        return Err(no_member());
    }
    let topology = backends.shards.topology(Freshness::Recent).await?;
    if let Some(cause) = &topology.stale {
        bail!(Unreachable, "{cause}.");
    }
    let task = Task {
        verb,
        backends: backends.clone(),
        vtctld,
        topology,
        caller,
        budget,
        audit,
        workflows,
    };
    let mut members = Box::pin(task.plan()).await?;
    if members.iter().all(|member| member.call().is_none()) {
        task.audit.log(Ok("unchanged"));
        return Ok(report::rows(&members));
    }
    task.budget.deadline.lift()?;
    let carry_out =
        async move { Box::pin(task.carry_out(&mut members)).await.map(|id| (id, members)) };
    let (id, members) = write::detached(&backends.tasks, carry_out).await??;
    report::answer(verb, id, &members, warnings)
}

impl Task {
    fn gatherer(&self) -> Gatherer<'_> {
        Gatherer::new(&self.backends.shards, &self.topology, &self.caller, &self.budget)
    }

    fn reads(&self) -> Vec<ShardRead> {
        ShardRead::of_workflows(&self.workflows, &self.topology.shards)
    }

    /// Checks every member, and decides what it needs.
    async fn plan(&self) -> Result<Vec<Member>> {
        let (gatherer, route) =
            (self.gatherer(), Route { reads: self.reads(), ..Route::default() });
        let columns = Columns::of(&[Column::Status, Column::Protected, Column::Pos]);
        let streams = gatherer.streams(&route, columns, Access::Write).await?.streams;
        let mut workflows = Workflow::all(&streams, |_| true);
        workflows.retain(|workflow| self.workflows.contains(&workflow.key));
        if matches!(self.verb, Verb::Vdiff | Verb::VdiffStop) {
            let targets = workflows.iter().flat_map(|it| &it.streams).map(|it| &it.shard);
            self.backends.shards.probe_each(HashSet::<_>::from_iter(targets)).await?;
            return plan::vdiffs(
                self.verb,
                &workflows,
                &vdiffs::all(&route.reads, &gatherer).await?,
            );
        }
        let throttlers = self.vtctld.throttlers().await.map_err(|cause| {
            Kind::Unreachable.error(format!("vtctld does not tell the throttler's rules: {cause}."))
        })?;
        plan::throttles(self.verb, &workflows, &throttlers)
    }

    /// Makes the calls, one at a time, and returns the action's id in the history. It is recorded first,
    /// as given up, which is what remains true if the proxy dies.
    async fn carry_out(&self, members: &mut [Member]) -> Result<u64> {
        let Self { backends, audit, .. } = self;
        let until = Instant::now() + backends.shards.limits().statement_timeout;
        let id = backends
            .journal
            .record_action(&audit.user, &audit.statement, &report::streams(members))
            .await?;
        if self.verb == Verb::VdiffStop {
            let _ = timeout(LISTING_TIME, self.await_listed_tables()).await;
        }
        for member in &mut *members {
            if let Step::Call(call, outcome) = &mut member.step
                && Instant::now() < until
            {
                *outcome = Some(self.call(&member.workflow, call).await);
            }
        }
        if matches!(self.verb, Verb::Vdiff | Verb::VdiffStop)
            && let Ok(runs) = vdiffs::all(&self.reads(), &self.gatherer()).await
        {
            members.iter_mut().for_each(|member| member.confirm(&runs));
        }
        let streams = report::streams(members);
        if let Err(error) = backends.journal.finish_action(id, &streams).await {
            tracing::warn!(change = id, %error, "the history lacks what came of an action");
        }
        let done = streams.iter().filter(|stream| stream.progress == Progress::Applied);
        let shards =
            BTreeSet::from_iter(done.clone().map(|it| (&it.key.keyspace, &it.key.shard))).len();
        audit.log_change(id, ChangeStatus::of(&streams), done.count(), shards);
        Ok(id)
    }

    /// A VDiff that is stopped before it has listed its tables counts as failed, and Vitess retries it.
    async fn await_listed_tables(&self) {
        while let Ok(runs) = vdiffs::all(&self.reads(), &self.gatherer()).await
            && runs.values().flatten().any(Vdiff::is_beginning)
        {
            sleep(LISTING_TIME / 20).await;
        }
    }

    async fn call(&self, workflow: &WorkflowKey, call: &Call) -> Result<(), String> {
        match call {
            Call::Throttle(rule) => self.vtctld.throttle(workflow, Some(*rule)).await,
            Call::Unthrottle => self.vtctld.throttle(workflow, None).await,
            Call::BeginVdiff(uuid) => self.vtctld.begin_vdiff(workflow, uuid).await,
            Call::StopVdiffs(uuids) => {
                for uuid in uuids {
                    self.vtctld.stop_vdiff(workflow, uuid).await?;
                }
                Ok(())
            }
        }
    }
}
