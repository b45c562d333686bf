//! Tells the client what became of each member of an operation, or what would.

use super::context::OperationContext;
use super::plan::{CheckOutcome, Plan, Work};
use super::saved::{Member, MemberState, Saved, Task};
use super::{cutover, merge, move_tables};
use crate::cluster::Role;
use crate::error::{Kind, Result};
use crate::row::Type::Varchar;
use crate::row::{ColumnDef, Rows, Warning};
use crate::statement::{Action, Direction};

const KEYSPACE: ColumnDef = ColumnDef::new("keyspace", Varchar(255));
const WORKFLOW: ColumnDef = ColumnDef::new("workflow", Varchar(1000));
const OUTCOME: ColumnDef = ColumnDef::new("outcome", Varchar(16));
const DETAIL: ColumnDef = ColumnDef::new("detail", Varchar(1000));
const NAME: ColumnDef = ColumnDef::new("name", Varchar(64));

/// A member's outcome in a word.
fn outcome(member: &Member, action: &Action) -> &'static str {
    match (&member.state, action) {
        (MemberState::Pending(_), _) => "pending",
        (MemberState::Unchanged(_), _) => "unchanged",
        (MemberState::Failed(_), _) => "failed",
        (MemberState::NotTried(_), _) => "not tried",
        (_, Action::Throttle { .. }) => "throttled",
        (_, Action::Unthrottle) => "unthrottled",
        (_, Action::Vdiff) => "started",
        (_, Action::VdiffStop) => "stopped",
        (_, Action::Switch(it)) if it.direction == Direction::Forward => "switched",
        (_, Action::Switch(_)) => "reversed",
        (_, Action::Complete { .. }) => "completed",
        (_, Action::Merge { .. }) => "merged",
        (_, Action::MoveTables(_)) => "created",
    }
}

pub(super) fn rows(Saved { action, members, .. }: &Saved) -> Rows {
    let mut rows = Vec::new();
    for it in members {
        let mut add = |workflow: &str, detail: &str| {
            rows.push(
                [&it.keyspace, workflow, outcome(it, action), detail].map(Into::into).to_vec(),
            );
        };
        match &it.task {
            Some(Task::Merge(task)) => {
                task.members.iter().for_each(|each| add(&each.workflow, it.state.detail()))
            }
            Some(Task::MoveTables(task)) => {
                task.members.iter().for_each(|each| add(&each.workflow, &each.tables.join(", ")))
            }
            _ => add(&it.workflow, it.state.detail()),
        }
    }
    Rows::new(&[KEYSPACE, WORKFLOW, OUTCOME, DETAIL], rows)
}

/// A row for each member, or an error unless all have succeeded. Clients cut a message short, so then
/// each member gets a warning too.
pub(super) fn answer(id: u64, saved: &Saved, client: &OperationContext) -> Result<Rows> {
    let Some(first) = saved.first_trouble() else { return Ok(rows(saved)) };
    let Saved { action, members, .. } = saved;
    for it in members {
        let (name, outcome) = (it.name(), outcome(it, action));
        client.warn(Warning::new(format!("{name} {outcome}: {}", it.state.detail())));
    }
    let (done, others): (Vec<_>, Vec<_>) = members.iter().partition(|it| it.state.is_success());
    let each =
        others.iter().chain(&done).map(|it| format!("{} {}", it.name(), outcome(it, action)));
    let (verb, each) = (action.name(), Vec::from_iter(each).join("; "));
    let cause = first.state.detail().trim_end_matches('.');
    let fate = if saved.is_pending() { "is pending" } else { "has failed" };
    let count = format!("{} of {} workflows (change {id})", others.len(), members.len());
    let advice =
        if saved.is_pending() { "the proxy goes on with it" } else { "it is safe to repeat" };
    Err(Kind::Incomplete.error(match members.len() {
        _ if action.role() < Role::Admin => format!(
            "{verb} {fate} for {count}; {advice}. SHOW WARNINGS has the details. {each}. The first \
             cause: {cause}"
        ),
        1 => format!("{verb} of {} {fate} (change {id}): {cause}", first.name()),
        _ => format!("{verb} {fate} for {count}. {}: {cause}. {each}.", first.name()),
    }))
}

/// EXPLAIN: a row for each check of each member, and then one for each of its steps.
pub(super) fn explanation(plans: &[Plan], action: &Action) -> Rows {
    let mut rows = Vec::new();
    for Plan { workflow, checks, work, .. } in plans {
        let mut add = |kind: &str, name: &str, outcome: &str, detail: &str| {
            let row = [&*workflow.keyspace, &workflow.name, kind, name, outcome, detail];
            rows.push(row.map(Into::into).to_vec());
        };
        for checked in &checks.0 {
            let verdict = match checked.verdict {
                CheckOutcome::Passed => "passed",
                CheckOutcome::Failed => "failed",
                CheckOutcome::Unchecked => "unchecked",
                CheckOutcome::Waived => "waived",
            };
            add("check", checked.name, verdict, &checked.detail);
        }
        let is_fit = if action.is_joint() {
            plans.iter().all(|it| it.checks.are_met())
        } else {
            checks.are_met()
        };
        let fate = if is_fit { "planned" } else { "blocked" };
        match work {
            Work::Nothing(reason) | Work::Later(reason) => add("step", "none", "unchanged", reason),
            Work::Begin(task, step) => {
                let steps = cutover::outline(task, *step);
                let only = [(*step, format!("asks vtctld for {}", action.name()))];
                for (step, detail) in steps.as_deref().unwrap_or(&only) {
                    add("step", step.name(), fate, detail);
                }
            }
            Work::Joint(task) => {
                let steps = match task {
                    Task::Merge(task) => merge::outline(task),
                    Task::MoveTables(task) => move_tables::outline(task),
                    _ => Vec::new(),
                };
                steps.iter().for_each(|(step, detail)| add("step", step.name(), fate, detail));
            }
            Work::Served => {}
            Work::WayOut(_) => {
                add(
                    "step",
                    "way out",
                    fate,
                    "its cutover has died: it is finished, or rolled back",
                );
            }
        }
    }
    let kind = ColumnDef::new("kind", Varchar(16));
    Rows::new(&[KEYSPACE, WORKFLOW, kind, NAME, OUTCOME, DETAIL], rows)
}
