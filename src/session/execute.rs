//! Carries out a statement that has passed the gate, and applies its effect to the session.

use std::sync::Arc;

use super::query::{self, recent_topology};
use super::transaction::Transaction;
use super::{Commit, Run, Session, group, set, show, table_locks};
use crate::catalog::views;
use crate::cluster::Role;
use crate::error::Result;
use crate::operation;
use crate::plan::{Scope, plan_group, plan_group_write, plan_select, plan_update};
use crate::row::{Done, Reply, Rows};
use crate::statement::{Query, Setting, Statement, TransactionControl, Write};
use crate::write::{self, Decision, Origin, Request, Resolved};

pub(super) async fn statement(
    session: &mut Session,
    statement: Statement,
    run: &mut Run,
) -> Result<Reply> {
    let done = |rows_affected| Reply::Done(Done { rows_affected, info: String::new() });
    Ok(match statement {
        Statement::Select(query) => Reply::Rows(select(session, &query, run).await?),
        Statement::Do(query) => select(session, &query, run).await.map(|_| done(0))?,
        Statement::Write(write) => Reply::Done(change_streams(session, write, run).await?),
        Statement::Group(it, verb) => Box::pin(group::run(session, &it, verb, run)).await?,
        Statement::Explain(write) => {
            let (caller, warnings) = (session.caller(run), &mut session.warnings);
            Reply::Rows(write::explain(write, &run.backends, &caller, &run.budget, warnings).await?)
        }
        Statement::ExplainSelect(query) => {
            explain(session, run, |scope| Ok(plan_select(&query, scope)?.to_string())).await?
        }
        Statement::ExplainUpdate(update) => {
            explain(session, run, |scope| Ok(plan_update(&update, scope)?.to_string())).await?
        }
        Statement::ExplainView(it, view) => {
            explain(session, run, |scope| {
                Ok(plan_group(&it, views::stream_columns(view), scope)?.to_string())
            })
            .await?
        }
        Statement::ExplainGroupWrite(it) => {
            explain(session, run, |scope| Ok(plan_group_write(&it, scope)?.to_string())).await?
        }
        Statement::ExplainAction(it, action) => {
            let (caller, warnings) = (session.caller(run), &mut session.warnings);
            let rows =
                operation::explain(&it, action, &run.backends, caller, &run.budget, warnings);
            Reply::Rows(Box::pin(rows).await?)
        }
        Statement::Show(listed) => Reply::Rows(show::show(session, &listed, run).await?),
        Statement::Set(settings) => set(session, &settings, run).await.map(|()| done(0))?,
        Statement::Use(name) => use_database(session, name, run).await.map(|()| done(0))?,
        Statement::Transaction(it) => control(session, it, run).await.map(|()| done(0))?,
        Statement::Kill { connection, query_only } => {
            session.proxy.clients().kill(connection, query_only, &run.user).map(|()| done(0))?
        }
        Statement::RetryChange(id) => done(decide(session, Decision::Retry, id, run).await?),
        Statement::AbandonChange(id) => done(decide(session, Decision::Abandon, id, run).await?),
    })
}

async fn select(session: &mut Session, query: &Query, run: &Run) -> Result<Rows> {
    if !query.tables.is_empty() {
        session.transactions.begin_implicitly(&session.variables);
    }
    let options = query::Options {
        partial: session.variables.partial_reads(),
        watch: query.locking && session.transactions.open.is_some(),
    };
    let caller = session.caller(run);
    let (mut answer, watched) =
        query::select(query, options, caller, run, &mut session.warnings).await?;
    if let Some(transaction) = &mut session.transactions.open {
        transaction.add(watched, "", run.backends.shards.limits())?;
    }
    if let Some(limit) = session.variables.select_limit().filter(|_| !query.limited) {
        answer.rows.cut(0, limit);
    }
    Ok(answer)
}

async fn explain(
    session: &mut Session,
    run: &Run,
    describe: impl FnOnce(&Scope) -> Result<String>,
) -> Result<Reply> {
    let topology = recent_topology(run, &mut session.warnings).await?;
    let caller = session.caller(run);
    run.budget.compute(|| describe(&caller.scope(&topology))).map(|plan| show::lines(&plan))
}

/// An UPDATE or an UNDO: at once, or as part of the open transaction.
async fn change_streams(session: &mut Session, write: Write, run: &Run) -> Result<Done> {
    let origin = match session.transactions.open {
        Some(_) => Origin::InTransaction(write),
        None => Origin::Autocommit(write),
    };
    let Resolved { set, memory, tallies, .. } = submit(session, origin, run).await?;
    if let Some(transaction) = &mut session.transactions.open {
        let step = super::transaction::TransactionStep { set, memory };
        transaction.add(step, &run.audit()?.statement, run.backends.shards.limits())?;
    }
    let matched: u64 = tallies.iter().map(|tally| tally.matched).sum();
    let changed: u64 = tallies.iter().map(|tally| tally.changed).sum();
    let warnings = session.warnings.len();
    session.tallies = tallies;
    Ok(Done {
        rows_affected: if session.login.found_rows { matched } else { changed },
        // To the letter as in MySQL, since drivers take the counts from this text.
        info: format!("Rows matched: {matched}  Changed: {changed}  Warnings: {warnings}"),
    })
}

/// Commits the transaction, if there is one. Whatever the outcome, it is over.
async fn commit(session: &mut Session, run: &mut Run) -> Result<()> {
    let is_due = |transaction: &Transaction| !transaction.changes().is_empty();
    let Some(transaction) = session.transactions.open.take().filter(is_due) else { return Ok(()) };
    (run.audit, run.commit) = (Some(session.audit(transaction.statements())), Commit::Begun);
    submit(session, Origin::Commit(transaction.changes().clone()), run).await?;
    run.commit = Commit::Done;
    Ok(())
}

async fn submit(session: &mut Session, origin: Origin, run: &Run) -> Result<Resolved> {
    let (caller, budget, audit) = (session.caller(run), run.budget.clone(), run.audit()?.clone());
    write::submit(&run.backends, Request { origin, caller, budget, audit }, &mut session.warnings)
        .await
}

async fn decide(session: &mut Session, decision: Decision, id: u64, run: &Run) -> Result<u64> {
    let (Run { backends, budget, .. }, caller, audit) =
        (run, session.caller(run), run.audit()?.clone());
    let decided = match operation::find(&backends.journal, id, &caller.user).await? {
        Some(it) => {
            Box::pin(operation::decide(backends, decision, &it, caller, budget, audit)).await?
        }
        None => {
            write::decide(backends, decision, id, caller, budget.deadline.clone(), audit).await?
        }
    };
    session.warnings.extend(decided.warning);
    Ok(decided.streams)
}

async fn control(session: &mut Session, control: TransactionControl, run: &mut Run) -> Result<()> {
    let was_read_only = session.transactions.open.as_ref().map(|it| it.read_only);
    let commits = match control {
        TransactionControl::Begin { .. } | TransactionControl::Commit { .. } => true,
        TransactionControl::LockTables(_) => true,
        TransactionControl::UnlockTables => session.transactions.tables_locked,
        _ => false,
    };
    if commits {
        commit(session, run).await?;
    }
    let Session { transactions, variables, .. } = session;
    match control {
        TransactionControl::Begin { read_only } => {
            transactions.tables_locked = false;
            transactions.begin(read_only, variables);
        }
        TransactionControl::Commit { chain } | TransactionControl::Rollback { chain } => {
            transactions.open = None;
            if chain {
                transactions.begin(was_read_only, variables);
            }
        }
        TransactionControl::Savepoint(name) => {
            transactions.begin_implicitly(variables);
            if let Some(transaction) = &mut transactions.open {
                transaction.set_savepoint(name, run.budget.memory.sibling())?;
            }
        }
        TransactionControl::RollbackTo(name) => transactions.roll_back_to(&name)?,
        TransactionControl::Release(name) => transactions.release(&name)?,
        TransactionControl::LockTables(tables) => table_locks::lock(session, &tables, run).await?,
        TransactionControl::UnlockTables => transactions.tables_locked = false,
    }
    Ok(())
}

async fn set(session: &mut Session, settings: &[Setting], run: &mut Run) -> Result<()> {
    let (mut variables, mut next_read_only) =
        (session.variables.clone(), session.transactions.next_read_only);
    for setting in settings {
        let (caller, warnings) = (session.caller(run), &mut session.warnings);
        set::apply(setting, &mut variables, &mut next_read_only, caller, run, warnings).await?;
    }
    if session.variables.safe_updates() && !variables.safe_updates() {
        run.user.require(Role::Operator, "SET sql_safe_updates = 0")?;
    }
    if variables.ignores_locks() && !session.variables.ignores_locks() {
        run.user.require(Role::Operator, "SET vrproxy_ignore_locks = 1")?;
        let (user, client) = (&run.user.name, session.login.peer.to_string());
        tracing::warn!(user, client, "a client ignores Vitess's locks");
    }
    if variables.autocommit() && !session.variables.autocommit() {
        commit(session, run).await?;
    }
    (session.variables, session.transactions.next_read_only) = (variables, next_read_only);
    Ok(())
}

pub(super) async fn use_database(session: &mut Session, name: String, run: &Run) -> Result<()> {
    let mut topology = Arc::default();
    if !Scope::is_builtin(&name) {
        topology = recent_topology(run, &mut session.warnings).await?;
    }
    session.caller(run).scope(&topology).place(&name)?;
    session.database = Some(name);
    session.variables.enter_database();
    Ok(())
}
