//! A write, from beginning to end.

use std::pin::pin;
use std::sync::Arc;

use super::claims::check_unclaimed;
use super::commit::{commit, record};
use super::lock::lock_workflows;
use super::plan::plan;
use super::prepare::{prepare, probe};
use super::reload::reload;
use super::report::report;
use super::resolve::resolve;
use super::search::Search;
use super::withdraw::withdraw_if_refused;
use super::{Origin, Request, Resolved, carry};
use crate::backends::Backends;
use crate::error::{Kind, Result};
use crate::journal::WorkflowLock;
use crate::row::Warning;

pub(super) async fn run(
    backends: &Arc<Backends>,
    Request { origin, caller, budget, audit }: &Request,
    warnings: &mut Vec<Warning>,
) -> Result<Resolved> {
    let Backends { shards, journal, .. } = &**backends;
    let mut lock = WorkflowLock::new(journal);
    let steps = async {
        let plan = plan(origin, shards, journal, caller, budget, warnings).await?;
        shards.await_recovery(|keyspace, shard| plan.needs(keyspace, shard)).await;
        let mut search = Search::new(plan.workflows());
        let (mut resolved, prepared) = loop {
            lock_workflows(&mut lock, &search.workflows, &plan, backends).await?;
            let resolving = Box::pin(resolve(&plan, search.closed(), backends, caller, budget));
            let Some(mut resolved) = lock.give_way(resolving).await.transpose()? else { continue };
            // Rows that were read without their workflow's lock may show half of another change.
            if !lock.covers(&resolved.workflows) || !resolved.to_carry.is_empty() {
                search.widen(&resolved)?;
                if let Some(first) = plan.carry_for(&mut resolved, shards.limits()) {
                    lock.release().await;
                    carry::run_first(backends, first, budget).await?;
                }
                continue;
            }
            check_unclaimed(&resolved.set, &lock, journal, caller).await?;
            let is_empty = resolved.set.is_empty() && resolved.lineages.is_empty();
            if is_empty || matches!(origin, Origin::InTransaction(_)) {
                warnings.append(&mut resolved.warnings);
                return Ok(resolved);
            }
            let preparing = async {
                probe(shards, &plan.topology, &resolved.set).await?;
                prepare(shards, &plan, &resolved.set).await
            };
            let Some(prepared) = lock.give_way(pin!(preparing)).await else { continue };
            let is_conflict = prepared.as_ref().is_err_and(|it| it.kind() == Kind::Conflict);
            if !is_conflict || matches!(origin, Origin::Commit(_)) || !search.may_repeat() {
                break (resolved, prepared?);
            }
        };
        warnings.append(&mut resolved.warnings);
        warnings.extend(prepared.warning.clone().filter(|it| !warnings.contains(it)));

        budget.deadline.lift()?;
        if let Some((id, prepared)) =
            record(journal, &lock, audit, &resolved.lineages, prepared).await?
        {
            let mut committed = commit(shards, id, prepared).await;
            reload(shards, &plan.topology, &lock, &mut committed, warnings).await;
            withdraw_if_refused(backends, &plan, &lock, &mut committed).await?;
            let saved = journal.save_progress(&lock, id, &committed.streams).await;
            report(&committed, saved, audit, warnings)?;
        }
        Ok(resolved)
    };
    let result = budget.deadline.run(pin!(steps)).await;
    lock.release().await;
    match origin {
        // Its line is written at COMMIT.
        Origin::InTransaction(_) if result.is_ok() => {}
        _ => audit.log(result.as_ref().map(|_| "unchanged")),
    }
    result
}
