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
use crate::backends::Backends;
use crate::budget::Budget;
use crate::change::{ChangeStatus, Progress};
use crate::cluster::WorkflowKey;
use crate::error::{Kind, Result, bail};
use crate::fleet::vdiffs::Runs;
use crate::fleet::{Access, Freshness, Lane, ShardRead, Topology};
use crate::gather::{Caller, Gatherer};
use crate::group::{self, Inquiry};
use crate::plan::{GroupPlan, plan_group};
use crate::read::workflows::vdiffs;
use crate::row::{Rows, Warning};
use crate::statement::{Action, Group};
use crate::stream::Column;
use crate::vitess::WorkflowService;
use crate::workflow::vdiff::Vdiff;
use crate::workflow::{Need, Purpose};
use crate::write::{self, Audit};

/// How long VDIFF STOP waits for a new VDiff to list its tables.
const LISTING_TIME: Duration = Duration::from_secs(5);

/// What an action's steps share.
struct Task {
    action: Action,
    backends: Arc<Backends>,
    vtctld: WorkflowService,
    topology: Arc<Topology>,
    caller: Caller,
    budget: Arc<Budget>,
    audit: Arc<Audit>,
    plan: GroupPlan,
}

pub(crate) async fn run(
    group: &Group,
    action: Action,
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
            action.name()
        );
    };
    let topology = backends.shards.topology(Freshness::Current).await?;
    if let Some(cause) = &topology.stale {
        bail!(Unreachable, "{cause}.");
    }
    let plan = plan_group(group, Column::assessed(), &caller.scope(&topology))?;
    let task =
        Task { action, backends: backends.clone(), vtctld, topology, caller, budget, audit, plan };
    let mut members = Box::pin(task.plan(warnings)).await?;
    if members.iter().all(|member| member.call().is_none()) {
        task.audit.log(Ok("unchanged"));
        return Ok(report::rows(&members));
    }
    task.budget.deadline.lift()?;
    let carry_out =
        async move { Box::pin(task.carry_out(&mut members)).await.map(|id| (id, members)) };
    let (id, members) = write::detached(&backends.tasks, carry_out).await??;
    report::answer(action, id, &members, warnings)
}

impl Task {
    fn gatherer(&self) -> Gatherer<'_> {
        Gatherer::new(&self.backends.shards, &self.topology, &self.caller, &self.budget)
    }

    async fn runs(&self, workflows: impl Iterator<Item = &WorkflowKey>) -> Result<Runs> {
        let shards = self.plan.reads.iter().map(|read| &read.shard);
        vdiffs::all(
            &ShardRead::of_workflows(&workflows.cloned().collect(), shards),
            &self.gatherer(),
        )
        .await
    }

    /// Checks every member, and decides what it needs.
    async fn plan(&self, warnings: &mut Vec<Warning>) -> Result<Vec<Member>> {
        let (gatherer, journal) = (self.gatherer(), &self.backends.journal);
        let streams = group::members(&self.plan, Access::Write, &gatherer, journal).await?.streams;
        let workflows = group::workflows(&streams, &self.plan.reads, &gatherer);
        let inquiry = Inquiry::new(&gatherer, journal, &self.plan.left_out);
        let is_vdiff = matches!(self.action, Action::Vdiff | Action::VdiffStop);
        let (purpose, rules) = (
            Purpose::Only(plan::checks(self.action)),
            if is_vdiff { &[][..] } else { &[Need::Serving] },
        );
        let (assessments, facts) =
            group::assess(&workflows, Some(purpose), rules, &inquiry).await?;
        warnings.extend(gatherer.take_warnings());
        if is_vdiff {
            let targets = streams.iter().map(|stream| &stream.shard);
            self.backends.shards.probe_each(HashSet::<_>::from_iter(targets)).await?;
            let runs = self.runs(workflows.iter().map(|it| &it.key)).await?;
            return plan::vdiffs(self.action, &workflows, &assessments, &runs);
        }
        let records = self.vtctld.throttlers().await.map_err(|cause| {
            Kind::Unreachable.error(format!("vtctld does not tell the throttler's rules: {cause}."))
        })?;
        plan::throttles(self.action, &workflows, &assessments, &facts, &records)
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
        if self.action == Action::VdiffStop {
            let _ = timeout(LISTING_TIME, self.await_listed_tables(members)).await;
        }
        for member in &mut *members {
            if let Step::Call(call, outcome) = &mut member.step
                && Instant::now() < until
            {
                *outcome = Some(self.call(&member.workflow, call).await);
            }
        }
        self.confirm(members).await;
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
    async fn await_listed_tables(&self, members: &[Member]) {
        while let Ok(runs) = self.runs(members.iter().map(|it| &it.workflow)).await
            && runs.values().flatten().any(Vdiff::is_beginning)
        {
            sleep(LISTING_TIME / 20).await;
        }
    }

    /// Judges the calls by what the shards, or the cells, have now.
    async fn confirm(&self, members: &mut [Member]) {
        if matches!(self.action, Action::Vdiff | Action::VdiffStop) {
            let runs = self.runs(members.iter().map(|it| &it.workflow)).await;
            let runs = runs.as_ref().map_err(|error| error.message());
            return members.iter_mut().for_each(|member| member.confirm_vdiff(runs));
        }
        for members in members.chunk_by_mut(|a, b| a.workflow.keyspace == b.workflow.keyspace) {
            let cells = self.vtctld.serving(&members[0].workflow.keyspace).await;
            let cells = cells.as_deref().map_err(String::as_str);
            members.iter_mut().for_each(|member| member.confirm_rule(cells));
        }
    }

    async fn call(&self, workflow: &WorkflowKey, call: &Call) -> Result<(), String> {
        match call {
            Call::Throttle(rule) => self.vtctld.throttle(workflow, Some(*rule)).await,
            Call::Unthrottle(_) => self.vtctld.throttle(workflow, None).await,
            Call::BeginVdiff(uuid) => self.vtctld.begin_vdiff(workflow, uuid).await,
            Call::StopVdiffs(uuids) => {
                for uuid in uuids {
                    self.vtctld.stop_vdiff(workflow, uuid).await?;
                }
                // Only deleting it ends the retries of a run that can never begin. It has no results.
                let runs =
                    self.runs([workflow].into_iter()).await.map_err(|error| error.to_string())?;
                for run in runs
                    .values()
                    .flatten()
                    .filter(|run| run.is_futile() && uuids.contains(&run.uuid))
                {
                    self.vtctld.delete_vdiff(workflow, &run.uuid).await?;
                }
                Ok(())
            }
        }
    }
}
