//! A write, from beginning to end.

use std::sync::Arc;

use super::commit::{commit, record};
use super::lock::lock_workflows;
use super::plan::plan;
use super::prepare::{prepare, probe};
use super::reload::reload;
use super::report::report;
use super::resolve::resolve;
use super::{Backends, Origin, Request, Resolved};
use crate::error::{Kind, Result, bail};
use crate::journal::WorkflowLock;
use crate::row::Warning;

/// How often a statement is resolved before it gives up on streams that keep changing.
const ATTEMPTS: usize = 8;

pub(super) async fn run(
    backends: &Arc<Backends>,
    Request { origin, caller, budget, audit }: &Request,
    warnings: &mut Vec<Warning>,
) -> Result<Resolved> {
    let Backends { shards, journal, .. } = &**backends;
    let mut lock = WorkflowLock::new(journal);
    let steps = async {
        let plan = plan(origin, shards, journal, caller, budget, warnings).await?;
        let (mut workflows, mut attempts) = (plan.workflows(), 1..ATTEMPTS);
        let (mut resolved, prepared) = loop {
            lock_workflows(&mut lock, &workflows, &plan, backends).await?;
            let mut resolved = resolve(&plan, backends, caller, budget).await?;
            // Rows that were read without their workflow's lock may show half of another change.
            if !lock.covers(&resolved.workflows) {
                if attempts.next().is_none() {
                    bail!(Conflict, "The workflows that match keep changing. Try again.");
                }
                workflows.append(&mut resolved.workflows);
                continue;
            }
            if resolved.set.is_empty() || matches!(origin, Origin::InTransaction(_)) {
                warnings.append(&mut resolved.warnings);
                return Ok(resolved);
            }
            probe(shards, &plan.topology, &resolved.set).await?;
            let may_retry = matches!(origin, Origin::Autocommit(_)) && attempts.next().is_some();
            match prepare(shards, &plan.topology, &resolved.set).await {
                Err(error) if error.kind() == Kind::Conflict && may_retry => continue,
                prepared => break (resolved, prepared?),
            }
        };
        warnings.append(&mut resolved.warnings);

        budget.deadline.lift()?;
        if let Some((id, prepared)) = record(journal, &lock, audit, prepared).await? {
            let mut committed = commit(shards, id, prepared).await;
            reload(shards, &plan.topology, &lock, &mut committed, warnings).await;
            let saved = journal.save_progress(&lock, id, &committed.streams).await;
            report(&committed, saved, audit, warnings)?;
        }
        Ok(resolved)
    };
    let result = budget.deadline.run(steps).await;
    lock.release().await;
    match origin {
        // Its line is written at COMMIT.
        Origin::InTransaction(_) if result.is_ok() => {}
        _ => audit.log(result.as_ref().map(|_| "unchanged")),
    }
    result
}
