//! `LOCK TABLES` and `UNLOCK TABLES`, which mysqldump sends unless it is told not to.

use super::cursor::Cursor;
use crate::error::{Result, bail};
use crate::statement::TransactionControl;

/// Reads what follows LOCK. Only READ is taken: a program that asks for WRITE counts on the lock to
/// keep its changes apart from those of others, and the proxy takes none.
pub(super) fn parse_lock(cursor: &mut Cursor) -> Result<TransactionControl> {
    expect_tables(cursor, "LOCK")?;
    let mut tables = Vec::new();
    loop {
        tables.push(cursor.table()?);
        if !cursor.rest.first().is_some_and(|next| next.is_any(&["read", "write"])) {
            cursor.eat("as");
            cursor.name()?;
        }
        if cursor.eat("write") {
            bail!(
                NotSupported,
                "LOCK TABLES ... WRITE is not supported: a lock would block the tablets. Use a \
                 transaction, with SELECT ... FOR UPDATE."
            );
        }
        cursor.expect("read")?;
        cursor.eat("local");
        if !cursor.eat(",") {
            return Ok(TransactionControl::LockTables(tables));
        }
    }
}

/// Reads what follows UNLOCK.
pub(super) fn parse_unlock(cursor: &mut Cursor) -> Result<TransactionControl> {
    expect_tables(cursor, "UNLOCK").map(|()| TransactionControl::UnlockTables)
}

fn expect_tables(cursor: &mut Cursor, verb: &str) -> Result<()> {
    if cursor.eat("instance") {
        bail!(NotSupported, "{verb} INSTANCE is not supported. Back up shards with vtctldclient.");
    }
    cursor.eat_any(&["tables", "table"]).map(drop).ok_or_else(|| cursor.error())
}
