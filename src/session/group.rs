//! The verbs of a workflow or a group that change no stream's row.

use super::query::recent_topology;
use super::{Run, Session, wait};
use crate::catalog::views::{self, View};
use crate::error::{Result, bail};
use crate::gather::Gatherer;
use crate::plan::plan_group;
use crate::row::{Reply, Rows};
use crate::statement::{Action, Group, Verb};
use crate::{operation, read};

pub(super) async fn run(
    session: &mut Session,
    group: &Group,
    verb: Verb,
    run: &Run,
) -> Result<Reply> {
    Ok(match verb {
        Verb::View(it) => Reply::Rows(view(session, group, it, run).await?),
        Verb::Wait(it) => Reply::Done(wait::wait(session, group, &it, run).await?),
        Verb::Act(it) => Reply::Rows(act(session, group, it, run).await?),
    })
}

async fn view(session: &mut Session, group: &Group, view: View, run: &Run) -> Result<Rows> {
    session.transactions.begin_implicitly(&session.variables);
    let (topology, caller) =
        (recent_topology(run, &mut session.warnings).await?, session.caller(run));
    let plan = plan_group(group, views::stream_columns(view), &caller.scope(&topology))?;
    let mut gatherer = Gatherer::new(&run.backends.shards, &topology, &caller, &run.budget);
    gatherer.claims = run.backends.journal.last_claims();
    gatherer.partial = session.variables.partial_reads();
    let rows = read::group::view(view, &plan, &gatherer, &run.backends.journal).await?;
    session.warnings.extend(gatherer.take_warnings());
    Ok(rows)
}

async fn act(session: &mut Session, group: &Group, action: Action, run: &Run) -> Result<Rows> {
    if session.transactions.open.is_some() {
        bail!(
            InTransaction,
            "{} cannot be rolled back, so it cannot be part of a transaction. COMMIT first, and have autocommit on.",
            action.name()
        );
    }
    let (caller, budget, audit) = (session.caller(run), run.budget.clone(), run.audit()?.clone());
    operation::run(group, action, &run.backends, caller, budget, audit, &mut session.warnings).await
}
