//! The one loop of every operation: look, record the intent, act, and look again. A client's statement
//! and recovery run the same one.
//!
//! A call that fails may have happened, so only the next look decides, and nothing is sent twice
//! without one. The driver holds the operation's lock throughout, and the journal takes its records
//! only while it does. A member's own lock is held just from its last check until its first step is
//! recorded, and gives way to a stop.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::context::OperationContext;
use super::next::{Call, Calls, Next};
use super::plan::{CheckOutcome, Work};
use super::saved::{Member, MemberState, Saved, Step, Task};
use super::{is_passing, kinds, report};
use crate::change::{ChangeStatus, Progress, StreamChange};
use crate::cluster::{Role, WorkflowKey};
use crate::error::{Error, Kind, Result, bail};
use crate::journal::{Checkpoint, Journal, RecordError, WorkflowLock};
use crate::row::{Rows, Warning};
use crate::statement::Action;
use crate::write::Audit;

/// The lock of the operations that write Vitess's routing rules, which nothing in Vitess guards.
pub(super) const ROUTING: &str = "routing";
/// How long an admin's statement waits for what is in its way, before it is left to recovery.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(250);
/// Between two looks at what is under way: a tenth of the time so far, within these bounds.
const SHORTEST_POLL: Duration = Duration::from_millis(25);
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// How long a driver that has let an urgent statement go first waits for its lock.
const LONGEST_DETOUR: Duration = Duration::from_mins(20);

/// Who has set the driver to work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Initiator {
    /// The client who asks for the operation. Only it begins a switch.
    Statement,
    Retry,
    Recovery,
}

pub(super) struct Driver {
    pub cx: OperationContext,
    pub saved: Saved,
    id: u64,
    trigger: Initiator,
    lock: WorkflowLock,
    lock_name: String,
    streams: Vec<StreamChange>,
    /// What the journal has of [`Self::saved`].
    stored: Vec<u8>,
}

/// The name for a new operation's lock.
pub(super) fn lock_name(action: &Action) -> String {
    let writes_routing = action.is_cutover() || matches!(action, Action::MoveTables(_));
    if writes_routing { ROUTING.into() } else { format!("{:016x}", rand::random::<u64>()) }
}

/// Takes an operation's lock. No workflow has its key, since each has a keyspace.
pub(super) async fn lock(journal: &Journal, name: &str, wait: Duration) -> Result<WorkflowLock> {
    let (mut lock, keyspace, name) = (WorkflowLock::new(journal), String::new(), name.to_owned());
    match lock.acquire(&[WorkflowKey { keyspace, name }].into(), wait).await {
        Err(error) if error.kind() == Kind::LockTimeout => bail!(
            LockTimeout,
            "Another operation is in the way, and did not finish in time (limits.turn_timeout). \
             vrproxy.changes lists it as pending."
        ),
        taken => taken.map(|()| lock),
    }
}

impl Driver {
    /// Stores a new operation: its point of no return.
    pub async fn record(
        cx: &OperationContext,
        lock: WorkflowLock,
        lock_name: String,
        saved: Saved,
        streams: Vec<StreamChange>,
        audit: &Audit,
    ) -> Result<Self> {
        let (cx, trigger, stored) = (cx.clone(), Initiator::Statement, Vec::new());
        let mut driver = Self { cx, saved, id: 0, trigger, lock, lock_name, streams, stored };
        let (journal, checkpoint) = (&driver.cx.backends.journal, driver.checkpoint());
        let recorded = journal
            .record_operation(&driver.lock, &audit.user, &audit.statement, &checkpoint)
            .await;
        driver.id = recorded.map_err(|error| match error {
            RecordError::Refused(error) => error,
            RecordError::Unknown(error) => {
                audit.log_in_doubt(&error);
                Kind::Incomplete.error(format!(
                    "Nothing has been called yet, but the journal may have the operation. See \
                     vrproxy.changes. {error}"
                ))
            }
        })?;
        driver.cx.change = Some(driver.id);
        Ok(driver)
    }

    /// Takes over an operation whose lock this is. It may have ended during the wait for that.
    pub async fn resume(
        cx: &OperationContext,
        lock: WorkflowLock,
        id: u64,
        trigger: Initiator,
    ) -> Result<Self> {
        let journal = &cx.backends.journal;
        let change = journal.change(id).await?.filter(|it| it.status == ChangeStatus::Pending);
        let Some((change, operation)) =
            change.and_then(|mut it| it.operation.take().map(|op| (it, op)))
        else {
            bail!(NotFound, "Change {id} is not pending any more.");
        };
        let saved = Saved::load(journal, id).await?;
        let mut cx = cx.clone().leaving_out(&saved.except);
        (cx.action, cx.change, cx.since) = (saved.action.clone(), Some(id), change.time);
        let (lock_name, streams, stored) = (operation.lock, change.streams, Vec::new());
        let mut driver = Self { cx, saved, id, trigger, lock, lock_name, streams, stored };
        driver.stored = driver.checkpoint().saved;
        Ok(driver)
    }

    /// Takes each member as far as it goes. It fails only if the journal does.
    pub async fn drive(mut self) -> Result<Self> {
        let until = Instant::now() + self.cx.backends.shards.limits().statement_timeout;
        let is_cutover = self.saved.action.is_cutover();
        let mut has_failed =
            self.saved.members.iter().any(|it| matches!(it.state, MemberState::Failed(_)));
        let mut is_held_up = false;
        for at in 0..self.saved.members.len() {
            let Member { state, task, .. } = &self.saved.members[at];
            let state = match task {
                _ if !state.is_pending() => continue,
                None if is_cutover && has_failed => {
                    MemberState::NotTried("an earlier member failed".into())
                }
                None if is_cutover && is_held_up => continue,
                _ if !is_cutover && Instant::now() >= until => break,
                _ => Box::pin(self.advance(at)).await?,
            };
            has_failed |= matches!(state, MemberState::Failed(_));
            is_held_up |= state.is_pending();
            self.saved.members[at].state = state;
            self.save().await?;
        }
        Ok(self)
    }

    async fn advance(&mut self, at: usize) -> Result<MemberState> {
        let first_cause = self.saved.members[at].cause.clone();
        let is_retry = self.trigger == Initiator::Retry;
        let mut calls = Calls { first_cause, is_retry, ..Calls::default() };
        let (began, mut waits_until) = (Instant::now(), None);
        loop {
            if self.saved.action.is_joint() {
                self.give_way().await?;
            }
            calls.elapsed = began.elapsed();
            let member = &self.saved.members[at];
            let next = match &member.task {
                _ if !member.state.is_pending() => return Ok(member.state.clone()),
                None => Ok(Next::Begin),
                Some(task) => Box::pin(kinds::next(&member.key(), task, &calls, &self.cx)).await,
            };
            match next.unwrap_or_else(|error| Next::Wait(error.to_string())) {
                Next::Begin => {
                    if let Some(state) = Box::pin(self.begin(at, &mut calls)).await? {
                        return Ok(state);
                    }
                }
                Next::Do(step) => {
                    self.intend(at, step).await?;
                    self.act(at, step, &mut calls).await;
                }
                Next::Revise(task) => self.revise(at, task).await?,
                Next::Watch(progress) => {
                    if calls.elapsed > LONGEST_POLL {
                        self.saved.members[at].state = MemberState::Pending(progress);
                        self.save().await?;
                    }
                    sleep((calls.elapsed / 10).clamp(SHORTEST_POLL, LONGEST_POLL)).await;
                }
                Next::Wait(reason) => {
                    let is_patient = self.trigger == Initiator::Statement
                        && self.cx.action.role() == Role::Admin;
                    if !is_patient
                        || Instant::now() >= *waits_until.get_or_insert(Instant::now() + PATIENCE)
                    {
                        return Ok(MemberState::Pending(reason));
                    }
                    sleep(PAUSE).await;
                }
                Next::Done(detail) => return Ok(MemberState::Done(detail)),
                Next::Fail(cause) => return Ok(MemberState::Failed(cause)),
            }
        }
    }

    /// Checks a member again under its lock, and takes its first step. Returns its state if it gets
    /// no further.
    async fn begin(&mut self, at: usize, calls: &mut Calls) -> Result<Option<MemberState>> {
        let (cx, member) = (&self.cx, &self.saved.members[at]);
        let (key, workflows) = (member.key(), member.workflows());
        let is_switch = matches!(cx.action, Action::Switch(_));
        if is_switch && self.trigger != Initiator::Statement {
            return Ok(Some(MemberState::NotTried(
                "its client is gone, and recovery begins no switch".into(),
            )));
        }
        // A switch deletes the partner's streams, which may be the last to have their tags.
        if is_switch && let Err(error) = cx.carry_tags(&workflows, Duration::ZERO).await {
            tracing::debug!(%error, "tags were not carried before a switch");
        }
        let mut lock = WorkflowLock::new(&cx.backends.journal);
        let planned = async {
            loop {
                lock.acquire(&workflows, cx.backends.shards.limits().turn_timeout).await?;
                if let Some(plan) = lock.give_way(Box::pin(kinds::plan_again(&key, cx))).await {
                    return plan;
                }
            }
        };
        let plan = match planned.await {
            Ok(plan) => plan,
            Err(error) if is_passing(error.kind()) && !is_switch => {
                return Ok(Some(MemberState::Pending(error.to_string())));
            }
            Err(error) => return Ok(Some(MemberState::Failed(error.to_string()))),
        };
        for waived in plan.checks.0.iter().filter(|it| it.verdict == CheckOutcome::Waived) {
            let (check, detail, workflow) = (waived.name, &waived.detail, member.name());
            tracing::warn!(change = self.id, workflow, check, detail, "a check is waived");
            cx.warn(Warning::new(format!("{workflow} goes ahead despite {check}: {detail}")));
        }
        match plan.work {
            Work::Nothing(reason) => return Ok(Some(MemberState::Unchanged(reason))),
            Work::Later(reason) => return Ok(Some(MemberState::NotTried(reason))),
            Work::Served => {}
            Work::WayOut(task) | Work::Joint(task) => self.saved.members[at].task = Some(task),
            Work::Begin(task, step) => {
                self.saved.members[at].task = Some(task);
                self.intend(at, step).await?;
                if !lock.is_held() {
                    return Ok(Some(MemberState::Failed(
                        "its lock lapsed before the first call".into(),
                    )));
                }
                // A VDiff that began after a stop would undo it, so a stop waits for this one call.
                if step != Step::BeginVdiff {
                    lock.release().await;
                }
                self.act(at, step, calls).await;
            }
        }
        lock.release().await;
        Ok(None)
    }

    /// A joint task may take minutes. Between its steps, a REVERSE TRAFFIC or an ABANDON CHANGE that waits
    /// for the operation's lock goes first.
    async fn give_way(&mut self) -> Result<()> {
        if !self.lock.is_in_the_way().await {
            return Ok(());
        }
        self.lock.release().await;
        let journal = &self.cx.backends.journal;
        let taken = async {
            let lock = lock(journal, &self.lock_name, LONGEST_DETOUR).await?;
            Ok((lock, Saved::load(journal, self.id).await?, journal.change(self.id).await?))
        };
        let change;
        (self.lock, self.saved, change) = taken.await.map_err(|it| self.left_pending(&it))?;
        self.streams = change.map(|it| it.streams).unwrap_or_default();
        self.stored = self.checkpoint().saved;
        Ok(())
    }

    pub async fn revise(&mut self, at: usize, task: Task) -> Result<()> {
        self.saved.members[at].task = Some(task);
        self.save().await
    }

    async fn intend(&mut self, at: usize, step: Step) -> Result<()> {
        self.saved.members[at].step = Some(step);
        // This also proves that the lock is still held.
        self.stored.clear();
        self.save().await
    }

    async fn act(&mut self, at: usize, step: Step, calls: &mut Calls) {
        let member = &mut self.saved.members[at];
        let Some(task) = &member.task else { return };
        let (workflow, name, began) = (member.name(), step.name(), Instant::now());
        tracing::info!(change = self.id, workflow, step = name, "an operation takes a step");
        let answer = Box::pin(kinds::act(&member.key(), task, step, &self.cx)).await;
        if let Err(cause) = &answer {
            tracing::warn!(change = self.id, workflow, step = name, cause, "a step has failed");
            calls.first_cause = Some(member.cause.get_or_insert(cause.clone()).clone());
        }
        calls.made.push(Call { step, answer, took: began.elapsed() });
    }

    /// Gives up the members that are pending, and returns how many streams they have.
    pub async fn abandon(&mut self) -> Result<u64> {
        let before = self.count(Progress::Abandoned);
        for member in self.saved.members.iter_mut().filter(|it| it.state.is_pending()) {
            member.state = MemberState::Failed("an operator has abandoned it".into());
        }
        self.save().await?;
        Ok(self.count(Progress::Abandoned) - before)
    }

    pub fn count(&self, progress: Progress) -> u64 {
        self.streams.iter().filter(|stream| stream.progress == progress).count() as u64
    }

    async fn save(&mut self) -> Result<()> {
        for member in self.saved.members.iter().filter(|it| !it.state.is_pending()) {
            let workflows = member.workflows();
            let progress =
                if member.state.is_success() { Progress::Applied } else { Progress::Abandoned };
            let open = self.streams.iter_mut().filter(|it| it.progress == Progress::Pending);
            open.filter(|it| workflows.contains(&it.workflow_key()))
                .for_each(|it| it.progress = progress);
        }
        let (journal, checkpoint) = (&self.cx.backends.journal, self.checkpoint());
        if checkpoint.saved != self.stored {
            let saved = journal.save_operation(&self.lock, self.id, &checkpoint).await;
            saved.map_err(|error| self.left_pending(&error))?;
            // This proxy's reads show a claim, and its end, at once.
            let _ = journal.pending().await;
            self.stored = checkpoint.saved;
        }
        Ok(())
    }

    fn left_pending(&self, error: &Error) -> Error {
        let id = self.id;
        Kind::Incomplete
            .error(format!("Change {id} is left to recovery; see vrproxy.changes. {error}"))
    }

    fn checkpoint(&self) -> Checkpoint<'_> {
        Checkpoint {
            status: self.saved.status(),
            streams: &self.streams,
            operation: self.saved.summary(&self.lock_name),
            saved: serde_json::to_vec(&self.saved).expect("strings and numbers always serialise"),
        }
    }

    pub fn into_lock(self) -> WorkflowLock {
        self.lock
    }

    /// Unlocks, and tells the log and the client what became of each member.
    pub async fn answer(mut self, audit: &Audit, client: &OperationContext) -> Result<Rows> {
        self.lock.release().await;
        let done = self.streams.iter().filter(|stream| stream.progress == Progress::Applied);
        let shards = BTreeSet::from_iter(done.clone().map(|it| (&it.key.keyspace, &it.key.shard)));
        audit.log_change(self.id, self.saved.status(), done.count(), shards.len());
        report::answer(self.id, &self.saved, client)
    }
}
