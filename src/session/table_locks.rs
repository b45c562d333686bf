//! `LOCK TABLES ... READ` takes no lock, since one would block the tablets, and says so. The rest of
//! MySQL's meaning holds: the client cannot write, so no change rests on a lock that nobody has.

use super::{Run, Session, query};
use crate::error::Result;
use crate::row::Warning;
use crate::statement::TableName;

pub(super) async fn lock(session: &mut Session, tables: &[TableName], run: &Run) -> Result<()> {
    session.transactions.tables_locked = false;
    let (topology, caller) = (query::any_topology(run).await, session.caller(run));
    let scope = caller.scope(&topology);
    run.budget.compute(|| {
        tables.iter().try_for_each(|table| {
            run.budget.deadline.check()?;
            scope.table(table).map(drop)
        })
    })?;
    session.transactions.tables_locked = true;
    session.warnings.push(Warning::new(
        "No lock was taken: Vitess and other clients go on writing, and each SELECT reads the \
         shards as they are then.",
    ));
    Ok(())
}
