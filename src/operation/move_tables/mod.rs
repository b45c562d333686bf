//! MOVE TABLES: a group of MoveTables that copy side by side.
//!
//! Vitess's creation rewrites the vschema and the routing rules with no lock, so the members are made one at a
//! time. Each is made stopped and then tagged, and all start together.

mod checks;
mod split;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub(super) use self::checks::plan;
use super::context::OperationContext;
use super::migration::{Migration, Portion};
use super::next::{Calls, Next};
use super::routes::{self, Share, TableRoutes};
use super::saved::{Step, Task};
use super::tablets::{self, Order};
use super::view::ClusterView;
use crate::cluster::WorkflowKey;
use crate::error::{Kind, Result, excerpt};
use crate::row::Warning;
use crate::sql;
use crate::statement::Direction;
use crate::stream::{Stream, WorkflowType};
use crate::workflow::{VitessLock, Workflow};

/// Only such a row may be started or deleted. One that has run has a position.
const IS_NEW: &str = "state = 'Stopped' and pos = ''";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Moving {
    /// All the tables, under the group's name.
    #[serde(rename = "move")]
    of: Migration,
    pub members: Vec<Portion>,
    /// How many of them, from the first on, have been seen whole.
    made: usize,
}

/// What a look has found to do.
enum Chore {
    /// The first member that is not made.
    Create,
    /// One statement, for the rows that it concerns.
    Exec(Step, Vec<Stream>),
    Other(Next),
}

impl Moving {
    fn workflows(&self) -> BTreeSet<WorkflowKey> {
        self.members.iter().map(|it| self.of.sibling(&it.workflow)).collect()
    }
}

pub(super) async fn next(task: &Moving, calls: &Calls, look: &ClusterView<'_>) -> Result<Next> {
    let (step, wrong) = match Box::pin(chore(task, look)).await? {
        Chore::Other(Next::Done(_)) if !calls.has_succeeded(Step::CarryTags) => {
            return Ok(calls.repeatedly(Step::CarryTags, "the journal lacks the members' tags"));
        }
        Chore::Other(next) => return Ok(next),
        Chore::Create => {
            (Step::CreateWorkflow, format!("'{}' is not created", task.members[task.made].workflow))
        }
        Chore::Exec(step, streams) => {
            (step, format!("'{}' is not ready to copy", streams[0].workflow()))
        }
    };
    // Each member takes a few calls. More than that would be going round in a circle.
    let is_futile = calls.made.len() > 8 + 4 * task.members.len();
    Ok(match calls.made.iter().find_map(|call| call.answer.as_ref().err()) {
        Some(cause) => Next::Wait(format!("{wrong}: {cause}")),
        None if is_futile => Next::Wait(wrong),
        None => Next::Do(step),
    })
}

async fn chore(task: &Moving, look: &ClusterView<'_>) -> Result<Chore> {
    let (it, keys) = (&task.of, task.workflows());
    let other = |next| Ok(Chore::Other(next));
    let (own, others): (Vec<_>, Vec<_>) = routes::locks(it, look)
        .await?
        .into_iter()
        .partition(|lock| keys.iter().any(|key| lock.is_on(key)));
    if !own.is_empty() {
        return other(Next::Wait(VitessLock::in_the_way(&own)));
    }
    let (found, routes) = tokio::try_join!(
        look.find(&keys),
        TableRoutes::read(&it.source_keyspace, &it.keyspace, look)
    )?;
    let workflows = found.workflows();
    let exec =
        |step, streams: Vec<&Stream>| Ok(Chore::Exec(step, streams.into_iter().cloned().collect()));
    for (at, member) in task.members.iter().enumerate() {
        let name = &member.workflow;
        let Some(workflow) = workflows.iter().find(|it| it.key.name == *name) else {
            return match routes::rival(&others) {
                _ if at < task.made => {
                    other(Next::Fail(format!("'{name}' has been removed meanwhile")))
                }
                Some(rival) => other(Next::Wait(rival)),
                None if at > task.made => {
                    other(Next::Revise(Task::MoveTables(Moving { made: at, ..task.clone() })))
                }
                None => Ok(Chore::Create),
            };
        };
        if tables_of(workflow, &it.source_keyspace).as_ref() != Some(&member.tables) {
            return other(Next::Fail(format!("another workflow has taken the name '{name}'")));
        }
        if is_new(workflow) && !is_whole(workflow, member, it, &routes) {
            return exec(Step::DeleteStreams, workflow.streams.clone());
        }
        let lacks_tag = |stream: &&Stream| !stream.has_tag(&it.workflow);
        if workflow.streams.iter().any(lacks_tag) {
            return exec(
                Step::TagStreams,
                workflow.streams.iter().copied().filter(lacks_tag).collect(),
            );
        }
    }
    let streams = Vec::from_iter(workflows.iter().flat_map(|it| it.streams.iter().copied()));
    let waiting = Vec::from_iter(streams.iter().copied().filter(|it| is_waiting(it)));
    let done = format!("{} workflows", task.members.len());
    match look.cx.last_stop_of(&streams).await? {
        _ if waiting.is_empty() => other(Next::Done(done)),
        None => exec(Step::StartStreams, waiting),
        Some(id) => {
            look.cx.warn(Warning::new(format!(
                "The workflows are not started, since change {id} has stopped one."
            )));
            other(Next::Done(format!("{done}, which change {id} has stopped")))
        }
    }
}

/// The tables that a workflow moves, if it is a MoveTables from this keyspace.
fn tables_of(workflow: &Workflow, source_keyspace: &str) -> Option<Vec<String>> {
    let is_move = workflow.is_of_type(WorkflowType::MoveTables)
        && workflow.source_keyspace() == Some(source_keyspace);
    workflow.tables().ok().filter(|_| is_move).map(|it| it.named.iter().cloned().collect())
}

fn is_waiting(stream: &Stream) -> bool {
    stream.is_stopped() && stream.is_unstarted()
}

/// Whether none of its streams has ever run.
fn is_new(workflow: &Workflow) -> bool {
    workflow.streams.iter().all(|it| is_waiting(it))
}

/// A creation that is cut short leaves rows on only some shards, or lets the target take writes.
fn is_whole(workflow: &Workflow, member: &Portion, it: &Migration, routes: &TableRoutes) -> bool {
    let targets = it.destination(Direction::Forward);
    routes.rules(&member.tables).iter().flatten().all(Option::is_some)
        && targets.iter().all(|shard| {
            workflow.targets().contains(shard) && routes.denied(shard, &member.tables) == Share::All
        })
}

/// Takes a step, unless a new look shows that it is no longer the next.
pub(super) async fn act(task: &Moving, step: Step, cx: &OperationContext) -> Result<()> {
    let it = &task.of;
    if step == Step::CarryTags {
        return cx.carry_tags(&task.workflows(), cx.backends.shards.limits().turn_timeout).await;
    }
    if step == Step::CreateWorkflow {
        let Portion { workflow, tables } = &task.members[task.made];
        Box::pin(tablets::ping_primaries(it, cx)).await?;
        let created =
            cx.vtctld.create_move(&it.sibling(workflow), &it.source_keyspace, tables).await;
        return created.map_err(|cause| Kind::Unreachable.error(cause));
    }
    let look = &cx.look().await?;
    tablets::dispatch(&task.workflows(), Box::pin(orders(task, step, look)), look).await
}

async fn orders(task: &Moving, step: Step, look: &ClusterView<'_>) -> Result<Vec<Order>> {
    let mut streams = match Box::pin(chore(task, look)).await? {
        Chore::Exec(next, streams) if next == step => streams,
        _ => return Ok(Vec::new()),
    };
    let statement = match step {
        Step::DeleteStreams => format!("delete from _vt.vreplication where {IS_NEW} and"),
        Step::StartStreams => {
            format!("update _vt.vreplication set state = 'Running' where {IS_NEW} and")
        }
        _ => format!(
            "update _vt.vreplication set tags = concat_ws(',', nullif(tags, ''), {}) where",
            sql::bytes(task.of.workflow.as_bytes())
        ),
    };
    streams.sort_by_key(Stream::key);
    let order = |streams: &[Stream]| Order {
        shard: streams[0].shard.name(),
        now: streams[0].now,
        statements: vec![format!(
            "{statement} id in ({})",
            sql::list(streams.iter().map(|it| it.id))
        )],
    };
    Ok(streams.chunk_by(|a, b| a.shard == b.shard).map(order).collect())
}

/// The split, and the steps after it.
pub(super) fn outline(task: &Moving) -> Vec<(Step, String)> {
    let create = |Portion { workflow, tables }: &Portion| {
        (Step::CreateWorkflow, format!("{workflow}: {}", tables.join(", ")))
    };
    let rest = [
        (Step::TagStreams, format!("tags each '{}'", excerpt(&task.of.workflow))),
        (Step::StartStreams, "starts them".into()),
    ];
    task.members.iter().map(create).chain(rest).collect()
}
