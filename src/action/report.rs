//! Tells the client and the history what became of each member of an action.

use super::plan::{Call, Member, Step};
use crate::change::{Progress, StreamChange};
use crate::error::{Kind, Result, excerpt};
use crate::row::Type::Varchar;
use crate::row::{ColumnDef, Rows, Warning};
use crate::statement::Action;
use crate::workflow::throttler::ThrottleRule;

const COLUMNS: &[ColumnDef] = &[
    ColumnDef::new("keyspace", Varchar(255)),
    ColumnDef::new("workflow", Varchar(1000)),
    ColumnDef::new("outcome", Varchar(16)),
    ColumnDef::new("detail", Varchar(1000)),
];

/// A member's outcome in a word, and its detail.
fn outcome(member: &Member) -> (&'static str, String) {
    match &member.step {
        Step::Nothing(reason) => ("unchanged", reason.clone()),
        Step::Call(_, None) => ("not tried", "the statement's time ran out".into()),
        Step::Call(_, Some(Err(cause))) => ("failed", cause.clone()),
        Step::Call(Call::Throttle(ThrottleRule { ratio, expires, .. }), _) => (
            "throttled",
            format!("ratio {ratio} until {}", humantime::format_rfc3339_seconds(*expires)),
        ),
        Step::Call(Call::Unthrottle(remark), _) => ("unthrottled", remark.clone()),
        Step::Call(Call::BeginVdiff(uuid), _) => ("started", uuid.clone()),
        Step::Call(Call::StopVdiffs(uuids), _) => ("stopped", uuids.join(", ")),
    }
}

fn has_failed(member: &Member) -> bool {
    matches!(member.step, Step::Call(_, None | Some(Err(_))))
}

pub(super) fn rows(members: &[Member]) -> Rows {
    let row = |member: &Member| {
        let (word, detail) = outcome(member);
        [&*member.workflow.keyspace, &member.workflow.name, word, &detail].map(Into::into).to_vec()
    };
    Rows::new(COLUMNS, members.iter().map(row).collect())
}

/// A row for each member, or an error if any has failed. Clients cut a message short, so then each
/// member gets a warning too.
pub(super) fn answer(
    action: Action,
    id: u64,
    members: &[Member],
    warnings: &mut Vec<Warning>,
) -> Result<Rows> {
    let (failed, done): (Vec<_>, Vec<_>) = members.iter().partition(|member| has_failed(member));
    if failed.is_empty() {
        return Ok(rows(members));
    }
    let name = |member: &Member| {
        format!("{}.{}", member.workflow.keyspace, excerpt(&member.workflow.name))
    };
    warnings.extend(members.iter().map(|member| {
        let (word, detail) = outcome(member);
        Warning::new(format!("{} {word}: {detail}", name(member)))
    }));
    let each: Vec<_> =
        failed.iter().chain(&done).map(|it| format!("{} {}", name(it), outcome(it).0)).collect();
    Err(Kind::Incomplete.error(format!(
        "{} has failed for {} of {} workflows (change {id}); it is safe to repeat. SHOW WARNINGS has \
         the details. {}. The first cause: {}",
        action.name(),
        failed.len(),
        members.len(),
        each.join("; "),
        outcome(failed[0]).1,
    )))
}

/// The action as the history keeps it: the streams of the members that need a call, with no edit.
pub(super) fn streams(members: &[Member]) -> Vec<StreamChange> {
    let called = members.iter().filter(|member| member.call().is_some());
    let streams = called.flat_map(|member| {
        let progress = if has_failed(member) { Progress::Abandoned } else { Progress::Applied };
        member.streams.iter().cloned().map(move |(key, workflow)| StreamChange {
            key,
            workflow,
            edits: [].into(),
            reload: false,
            progress,
        })
    });
    let mut streams = Vec::from_iter(streams);
    streams.sort_by(|a, b| a.key.cmp(&b.key));
    streams
}
