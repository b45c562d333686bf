//! The journal in a MySQL database. A batch travels as one packet, from its START TRANSACTION to
//! its COMMIT, so that a proxy that freezes holds no lock against the others.

use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};
use tokio::time::{Instant, timeout, timeout_at};

use super::batch::{Batch, StoredRow};
use super::fault::{Cause, StorageFault};
use super::schema::{self, READ_VERSION};
use crate::config::MysqlServer;
use crate::sql::code::{TABLE_DENIED, UNKNOWN_COLUMN, UNKNOWN_DATABASE, UNKNOWN_TABLE};

const DISK_FULL: u16 = 1021;
const NULL_VALUE: u16 = 1048;
const TABLE_FULL: u16 = 1114;
const PACKET_TOO_LARGE: u16 = 1153;
const LOCK_TIMEOUT: u16 = 1205;
const DEADLOCK: u16 = 1213;
const READ_ONLY: u16 = 1290;

pub(super) struct MysqlConnection {
    conn: Conn,
    /// In seconds.
    lock_wait: u64,
    used: Instant,
}

impl MysqlConnection {
    pub async fn open(
        server: &MysqlServer,
        database: &str,
        lock_wait: Duration,
    ) -> Result<Self, StorageFault> {
        let options = crate::fleet::options(&server.address, &server.account);
        let lock_wait = lock_wait.as_secs().clamp(1, 3600);
        let mut connection =
            Self { conn: Conn::new(options).await?, lock_wait, used: Instant::now() };
        connection.prepare(database).await?;
        schema::check_version(&connection.query(READ_VERSION).await?)?;
        Ok(connection)
    }

    /// Sets the session up, and creates the database and the tables where there is no version yet,
    /// or upgrades them.
    async fn prepare(&mut self, database: &str) -> mysql_async::Result<()> {
        let database = crate::sql::name(database);
        let setup = format!(
            "SET NAMES utf8mb4, autocommit = 1, sql_mode = 'STRICT_ALL_TABLES', \
             sql_safe_updates = 0, sql_select_limit = {all}, time_zone = '+00:00', \
             innodb_lock_wait_timeout = {wait}, lock_wait_timeout = {wait}; \
             USE {database}; {READ_VERSION}",
            all = u64::MAX,
            wait = self.lock_wait,
        );
        match self.query(&setup).await {
            Ok(version) if !version.is_empty() => {
                let Some(from) = schema::outdated(&version) else { return Ok(()) };
                return self.query(&schema::MYSQL.upgrade(from).join("; ")).await.map(drop);
            }
            Ok(_) => {}
            Err(error) if code(&error) == Some(UNKNOWN_TABLE) => {}
            Err(error) if code(&error) == Some(UNKNOWN_DATABASE) => {
                let create = format!("CREATE DATABASE IF NOT EXISTS {database}; USE {database}");
                self.query(&create).await?;
            }
            Err(error) => return Err(error),
        }
        self.query(&schema::MYSQL.creation().join("; ")).await.map(drop)
    }

    /// Whether it still leads to the server. A firewall forgets an idle connection without a word.
    pub async fn is_alive(&mut self, limit: Duration) -> bool {
        self.used.elapsed() < crate::fleet::TRUSTED
            || matches!(timeout(limit, self.conn.ping()).await, Ok(Ok(())))
    }

    pub async fn run(&mut self, batch: &Batch) -> Result<Vec<StoredRow>, StorageFault> {
        self.used = Instant::now();
        let mut sql = Vec::from_iter(batch.statements.iter().map(ToString::to_string)).join("; ");
        if batch.kind.writes() {
            // A statement that fails leaves the transaction open. The server then ends it soon,
            // should the proxy not.
            sql = format!(
                "SET wait_timeout = {}; START TRANSACTION; {sql}; COMMIT; SET wait_timeout = 28800",
                self.lock_wait
            );
        }
        match timeout_at(batch.deadline, self.query(&sql)).await {
            Ok(Ok(rows)) => Ok(rows),
            Ok(Err(error)) => {
                let in_doubt = !code(&error).is_some_and(prevents_commit);
                Err(StorageFault::from(error).doubted(in_doubt))
            }
            Err(_) => Err(StorageFault::timeout().doubted(true)),
        }
    }

    /// Runs statements, and returns the rows of them all.
    async fn query(&mut self, sql: &str) -> mysql_async::Result<Vec<StoredRow>> {
        let cell = |value| match value {
            Value::Bytes(bytes) => bytes,
            _ => Vec::new(),
        };
        let mut results = self.conn.query_iter(sql).await?;
        let mut rows = Vec::new();
        while !results.is_empty() {
            rows.extend(
                results.map(|row| StoredRow(row.unwrap().into_iter().map(cell).collect())).await?,
            );
        }
        results.drop_result().await?;
        Ok(rows)
    }
}

fn code(error: &mysql_async::Error) -> Option<u16> {
    match error {
        mysql_async::Error::Server(error) => Some(error.code),
        _ => None,
    }
}

/// Whether a batch that fails with this code has certainly not been committed.
fn prevents_commit(code: u16) -> bool {
    matches!(code, NULL_VALUE | UNKNOWN_COLUMN | UNKNOWN_TABLE | TABLE_DENIED | READ_ONLY)
        || matches!(code, TABLE_FULL | PACKET_TOO_LARGE | LOCK_TIMEOUT | DEADLOCK)
}

impl From<mysql_async::Error> for StorageFault {
    fn from(error: mysql_async::Error) -> Self {
        let mysql_async::Error::Server(error) = error else {
            let mut root: &dyn std::error::Error = &error;
            while let Some(source) = root.source() {
                root = source;
            }
            return Self::new(Cause::Unavailable, root);
        };
        let cause = match error.code {
            LOCK_TIMEOUT | DEADLOCK => Cause::Busy,
            DISK_FULL | TABLE_FULL => Cause::Full,
            UNKNOWN_TABLE | UNKNOWN_COLUMN => Cause::Damaged,
            _ => Cause::Unavailable,
        };
        Self::new(cause, format!("MySQL error {}: {}", error.code, error.message))
    }
}
