//! A write, from beginning to end.

use std::sync::Arc;

use super::commit::{commit, record};
use super::lock::lock_workflows;
use super::plan::plan;
use super::prepare::{prepare, probe};
use super::reload::reload;
use super::report::report;
use super::resolve::resolve;
use super::{Backends, Origin, Request, Resolved, carry};
use crate::error::{Error, Kind, Result};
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
            if let Some(first) = plan.carry_for(&mut resolved, shards.limits()) {
                lock.release().await;
                carry::run(backends, first, budget).await?;
                attempts.next().ok_or_else(keeps_changing)?;
                continue;
            }
            // Rows that were read without their workflow's lock may show half of another change.
            if !lock.covers(&resolved.workflows) {
                workflows.append(&mut resolved.workflows);
                attempts.next().ok_or_else(keeps_changing)?;
                continue;
            }
            let is_empty = resolved.set.is_empty() && resolved.lineages.is_empty();
            if is_empty || matches!(origin, Origin::InTransaction(_)) {
                warnings.append(&mut resolved.warnings);
                return Ok(resolved);
            }
            probe(shards, &plan.topology, &resolved.set).await?;
            let may_retry = !matches!(origin, Origin::Commit(_)) && attempts.next().is_some();
            match prepare(shards, &plan, &resolved.set).await {
                Err(error) if error.kind() == Kind::Conflict && may_retry => continue,
                prepared => break (resolved, prepared?),
            }
        };
        warnings.append(&mut resolved.warnings);

        budget.deadline.lift()?;
        if let Some((id, prepared)) =
            record(journal, &lock, audit, &resolved.lineages, prepared).await?
        {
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

fn keeps_changing() -> Error {
    Kind::Conflict.error("The workflows that match keep changing. Try again.")
}
