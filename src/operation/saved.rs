//! What an operation keeps in the journal, so that any proxy can go on with it. These types are part
//! of the journal's format: `src/journal/tests/version-3/` has one of each.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::cutover::Switching;
use super::merge::Merging;
use super::migration::{Migration, Portion};
use super::move_tables::Moving;
use super::plan::{Plan, Work};
use crate::change::{ChangeStatus, Operation, WorkflowClaim};
use crate::cluster::WorkflowKey;
use crate::error::{Kind, Result, excerpt, listing};
use crate::journal::Journal;
use crate::statement::Action;
use crate::stream::Protection;

/// The most characters of `vrproxy.changes.detail`.
const LONGEST_DETAIL: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Saved {
    pub action: Action,
    /// The shards after EXCEPT SHARD.
    pub except: Vec<String>,
    pub members: Vec<Member>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Member {
    pub keyspace: String,
    pub workflow: String,
    /// Where its reverse workflow is or would be, in an operation for admins.
    pub source_keyspace: Option<String>,
    /// Set once it has begun: from then on, a call may have happened.
    pub task: Option<Task>,
    /// The last step that it has begun.
    pub step: Option<Step>,
    /// Why the first of its calls to fail did.
    pub cause: Option<String>,
    pub state: MemberState,
}

/// What a member's steps need to know, whatever becomes of its streams.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Task {
    Throttle,
    /// With what holds the workflow back all the same, if anything.
    Unthrottle {
        remark: String,
    },
    Vdiff {
        uuid: String,
        shards: BTreeSet<String>,
    },
    VdiffStop {
        uuids: Vec<String>,
    },
    Switch(Switching),
    Complete(Migration),
    Merge(Box<Merging>),
    MoveTables(Moving),
}

/// One call, or the same call to each shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    SetRule,
    BeginVdiff,
    StopVdiff,
    SwitchWrites,
    SwitchReads,
    CarryTags,
    /// Calls SwitchTraffic again, on a cutover that has died.
    RepeatSwitch,
    /// Starts the streams that a cutover has stopped, and deletes those that it has made.
    RestoreStreams,
    /// Has the shards to which writes are routed take them again.
    Reopen,
    RefreshTablets,
    FreezeStreams,
    PublishRouting,
    Complete,
    /// Gives the source's tables their names back, without which Vitess fails, and completes again.
    RepeatCompletion,
    DeleteStreams,
    RemoveRules,
    CreateWorkflow,
    TagStreams,
    StartStreams,
    StopMembers,
    /// Runs the streams that are behind up to the others' position.
    Align,
    /// Gives one member's rows all the rules and the new name, and parks the others'.
    MergeRows,
    PutBack,
}

/// How far a member has come, with the words for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MemberState {
    /// With what it waits for, if anything.
    Pending(String),
    Unchanged(String),
    Done(String),
    Failed(String),
    NotTried(String),
}

impl Task {
    /// The workflows that a joint task serves.
    pub fn portions(&self) -> &[Portion] {
        match self {
            Self::Merge(it) => &it.members,
            Self::MoveTables(it) => &it.members,
            _ => &[],
        }
    }
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Self::SetRule => "set rule",
            Self::BeginVdiff => "begin vdiff",
            Self::StopVdiff => "stop vdiff",
            Self::SwitchWrites => "switch writes",
            Self::SwitchReads => "switch reads",
            Self::CarryTags => "carry tags",
            Self::RepeatSwitch => "repeat switch",
            Self::RestoreStreams => "restore streams",
            Self::Reopen => "reopen",
            Self::RefreshTablets => "refresh tablets",
            Self::FreezeStreams => "freeze streams",
            Self::PublishRouting => "publish routing",
            Self::Complete => "complete",
            Self::RepeatCompletion => "repeat completion",
            Self::DeleteStreams => "delete streams",
            Self::RemoveRules => "remove rules",
            Self::CreateWorkflow => "create workflow",
            Self::TagStreams => "tag streams",
            Self::StartStreams => "start streams",
            Self::StopMembers => "stop members",
            Self::Align => "align",
            Self::MergeRows => "merge rows",
            Self::PutBack => "put back",
        }
    }

    /// Whether a stop or a start of the member could break it.
    fn claims_streams(self) -> bool {
        use Step::*;
        matches!(self, SwitchWrites | RepeatSwitch | RestoreStreams | Reopen | FreezeStreams)
    }
}

impl MemberState {
    pub fn is_pending(&self) -> bool {
        matches!(self, Self::Pending(_))
    }

    pub fn is_success(&self) -> bool {
        matches!(self, Self::Unchanged(_) | Self::Done(_))
    }

    pub fn detail(&self) -> &str {
        use MemberState::*;
        let (Pending(it) | Unchanged(it) | Done(it) | Failed(it) | NotTried(it)) = self;
        it
    }
}

impl Member {
    fn new(plan: &Plan) -> Option<Self> {
        let pending = MemberState::Pending(String::new());
        let (task, state) = match &plan.work {
            Work::Nothing(reason) => (None, MemberState::Unchanged(reason.clone())),
            Work::Later(reason) => (None, MemberState::NotTried(reason.clone())),
            Work::Begin(..) => (None, pending),
            Work::WayOut(task) | Work::Joint(task) => (Some(task.clone()), pending),
            Work::Served => return None,
        };
        let WorkflowKey { keyspace, name } = plan.workflow.clone();
        let source_keyspace = plan.source_keyspace.clone();
        Some(Self {
            keyspace,
            workflow: name,
            source_keyspace,
            task,
            step: None,
            cause: None,
            state,
        })
    }

    pub fn key(&self) -> WorkflowKey {
        WorkflowKey { keyspace: self.keyspace.clone(), name: self.workflow.clone() }
    }

    /// It, its reverse workflow if it has a source keyspace, and those that its task serves.
    pub fn workflows(&self) -> BTreeSet<WorkflowKey> {
        let reverse = |keyspace| WorkflowKey { keyspace, name: self.key().partner_name() };
        let served = self.task.iter().flat_map(Task::portions);
        let served = served.map(|it| WorkflowKey { name: it.workflow.clone(), ..self.key() });
        self.source_keyspace
            .clone()
            .map(reverse)
            .into_iter()
            .chain(served)
            .chain([self.key()])
            .collect()
    }

    pub fn name(&self) -> String {
        format!("{}.{}", self.keyspace, excerpt(&self.workflow))
    }
}

impl Saved {
    pub fn new(action: Action, except: Vec<String>, plans: &[Plan]) -> Self {
        Self { action, except, members: plans.iter().filter_map(Member::new).collect() }
    }

    pub async fn load(journal: &Journal, id: u64) -> Result<Self> {
        serde_json::from_slice(&journal.saved(id).await?).map_err(|_| {
            let message = format!("Change {id} is a later release's operation. Use that release.");
            Kind::NotSupported.error(message)
        })
    }

    pub fn is_pending(&self) -> bool {
        self.status() == ChangeStatus::Pending
    }

    pub fn status(&self) -> ChangeStatus {
        let mut states = self.members.iter().map(|member| &member.state);
        if states.clone().any(MemberState::is_pending) {
            ChangeStatus::Pending
        } else if states.all(MemberState::is_success) {
            ChangeStatus::Done
        } else {
            ChangeStatus::Abandoned
        }
    }

    /// Whether, having ended, it is the whole answer to the same statement about these workflows. After
    /// a rollback that is so too: a way out must not turn into a new cutover.
    pub fn ends_the_statement(&self, workflows: &BTreeSet<WorkflowKey>) -> bool {
        let is_done = |it: &&Member| matches!(it.state, MemberState::Done(_));
        let done: BTreeSet<_> = self.members.iter().filter(is_done).map(Member::key).collect();
        let is_completed = !matches!(self.action, Action::Switch(_)) && done == *workflows;
        is_completed || self.members.iter().any(|it| matches!(it.state, MemberState::Failed(_)))
    }

    /// What every proxy is to know of it. `lock` is the name of its driver's.
    pub fn summary(&self, lock: &str) -> Operation {
        let is_merge = matches!(self.action, Action::Merge { .. });
        let claiming = |it: &&Member| {
            it.state.is_pending() && (is_merge || it.step.is_some_and(Step::claims_streams))
        };
        let claimed: BTreeSet<_> =
            self.members.iter().filter(claiming).flat_map(Member::workflows).collect();
        let protection =
            if is_merge { Protection::Merge } else { Protection::Cutover }.name().into();
        Operation {
            kind: self.action.name().to_lowercase(),
            lock: lock.into(),
            workflows: self.members.iter().flat_map(Member::workflows).collect(),
            claim: (!claimed.is_empty())
                .then_some(WorkflowClaim { protection, workflows: claimed }),
            step: self.members.iter().rev().find_map(|it| it.step).map(|it| it.name().into()),
            detail: self.detail().chars().take(LONGEST_DETAIL).collect(),
        }
    }

    /// The first member that has not succeeded, or else all.
    pub fn detail(&self) -> String {
        let describe = |it: &Member| match it.state.detail() {
            "" => it.name(),
            detail => format!("{}: {detail}", it.name()),
        };
        match self.first_trouble() {
            Some(member) => describe(member),
            None => listing(self.members.iter().map(describe)),
        }
    }

    /// The member that most needs attention, if any has not succeeded.
    pub fn first_trouble(&self) -> Option<&Member> {
        let troubled = self.members.iter().filter(|it| !it.state.is_success());
        troubled.min_by_key(|it| {
            (matches!(it.state, MemberState::NotTried(_)), it.state.detail().is_empty())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_format_3_has_saved_is_read_whole() {
        for line in include_str!("../journal/tests/version-3/saved.jsonl").lines() {
            let saved: Saved = serde_json::from_str(line).unwrap();
            assert_eq!(serde_json::to_string(&saved).unwrap(), line);
        }
    }
}
