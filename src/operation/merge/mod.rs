//! MERGE: one MoveTables out of several, so that they cut over in one step.
//!
//! Between each *pair* of a target and a source shard, every member has a stream. They are stopped at one
//! position. The first is then *kept*, with the rules of all and the new name, and the others are *parked*
//! until it has started. No position is ever written, so each row stays true of its tables' data, whatever a
//! failover loses.
//!
//! [`checks`] decides whether a merge may begin, [`look`] makes a [`MergeScene`](scene::MergeScene) of it,
//! [`decide`] says what comes next, and [`statements`] has the SQL for that.

mod checks;
mod decide;
mod look;
mod scene;
mod statements;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

pub(super) use self::checks::plan;
use super::context::OperationContext;
use super::migration::{Migration, Portion};
use super::next::{Calls, Next};
use super::saved::{Step, Task};
use super::tablets::{self, Order};
use super::view::{ClusterView, unknown};
use crate::cluster::{ShardName, WorkflowKey};
use crate::error::{Kind, Result, bail, excerpt, listing};
use crate::statement::Direction;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Merging {
    /// The workflow that it makes.
    #[serde(rename = "move")]
    of: Migration,
    /// The first is kept.
    pub members: Vec<Portion>,
    /// In the order of their target shards.
    pairs: Vec<Pair>,
    course: Course,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Pair {
    target: String,
    source: String,
    /// Each member's stream.
    ids: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Course {
    Forward,
    /// With the cause.
    Back(String),
    /// A tablet may have been told to start the merged workflow.
    Starting,
    /// It has started, and this may have harmed the target's tables.
    Damaged(String),
}

impl Merging {
    fn member(&self, at: usize) -> WorkflowKey {
        self.of.sibling(&self.members[at].workflow)
    }

    /// The members, and the workflow that it makes.
    fn workflows(&self) -> BTreeSet<WorkflowKey> {
        let members = (0..self.members.len()).map(|at| self.member(at));
        members.chain([self.of.key(Direction::Forward)]).collect()
    }

    fn target(&self, pair: &Pair) -> ShardName {
        ShardName { keyspace: self.of.keyspace.clone(), shard: pair.target.clone() }
    }

    fn on(&self, course: Course) -> Task {
        Task::Merge(Box::new(Self { course, ..self.clone() }))
    }
}

pub(super) async fn next(task: &Merging, calls: &Calls, look: &ClusterView<'_>) -> Result<Next> {
    Ok(decide::next(task, &Box::pin(look::scene(task, look)).await?, calls))
}

/// Takes a step, unless a look under the workflows' lock shows that it is no longer the next.
pub(super) async fn act(task: &Merging, step: Step, cx: &OperationContext) -> Result<()> {
    if step == Step::CarryTags {
        return cx.carry_tags(&task.workflows(), cx.backends.shards.limits().turn_timeout).await;
    }
    let look = &cx.look().await?;
    tablets::dispatch(&task.workflows(), Box::pin(orders(task, step, look)), look).await
}

async fn orders(task: &Merging, step: Step, look: &ClusterView<'_>) -> Result<Vec<Order>> {
    let scene = Box::pin(look::scene(task, look)).await?;
    if decide::next(task, &scene, &Calls { is_retry: true, ..Calls::default() }) != Next::Do(step) {
        return Ok(Vec::new());
    }
    if step == Step::Align
        && let Some(errant) = look::errant_gtid(task, &scene, look).await?
    {
        return Err(Kind::Protected.error(errant));
    }
    let orders = statements::of(step, task, &scene);
    if step == Step::StartStreams {
        // A later namesake would inherit the members' VDiffs, and the merged workflow an earlier one's.
        let delete = async |name: &ShardName| {
            let statement = statements::delete_vdiffs(task, look.shard(name).map_err(unknown)?);
            tablets::dba(name, look)?.run(&statement).await.map_err(tablets::failure(name))
        };
        let calls = Vec::from_iter(orders.iter().map(|order| delete(&order.shard)));
        join_all(calls).await.into_iter().try_for_each(|answer| answer.map(drop))?;
    }
    Ok(orders)
}

/// The task once an operator has given it up, if it can still go back.
pub(super) async fn abandoned(task: &Merging, cx: &OperationContext) -> Result<Task> {
    if Box::pin(look::scene(task, &cx.look().await?)).await?.is_past_return(task) {
        bail!(
            Protected,
            "The merged workflow may have started, so the members cannot be put back. RETRY CHANGE \
             finishes the merge."
        );
    }
    Ok(match &task.course {
        Course::Back(_) => task.on(task.course.clone()),
        _ => task.on(Course::Back("an operator has abandoned it".into())),
    })
}

/// The steps of a merge that goes well, each with what it does.
pub(super) fn outline(task: &Merging) -> Vec<(Step, String)> {
    let names = Vec::from_iter(task.members.iter().map(|it| excerpt(&it.workflow)));
    let (kept, others, new) = (&names[0], listing(&names[1..]), &task.of.workflow);
    vec![
        (Step::StopMembers, format!("stops the streams of {}", listing(&names))),
        (Step::Align, "runs those that are behind up to the others' position".into()),
        (
            Step::MergeRows,
            format!(
                "gives the streams of {kept} all the rules and the name {new}, and parks those of {others}"
            ),
        ),
        (
            Step::StartStreams,
            format!("deletes the members' VDiffs, and starts {new} with all their tags"),
        ),
        (Step::DeleteStreams, "deletes the parked streams".into()),
    ]
}
