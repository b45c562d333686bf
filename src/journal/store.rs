//! The seam between the journal's logic and its storage: a batch of statements goes in, and the
//! rows of its last one come out.
//!
//! A batch that writes is one transaction, and writers go one at a time across all proxies. Every
//! batch must be safe to run twice.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::batch::Batch;
pub(super) use super::batch::{BatchKind, StoredRow};
use super::bound_sql::BoundSql;
use super::fault::{Cause, StorageFault};
use super::mysql::MysqlConnection;
use super::schema::{self, Syntax};
use super::sqlite::SqliteConnection;
use crate::config::JournalLocation;

enum Connection {
    Sqlite(SqliteConnection),
    Mysql(MysqlConnection),
}

impl Connection {
    async fn run(&mut self, batch: &Arc<Batch>) -> Result<Vec<StoredRow>, StorageFault> {
        match self {
            Self::Sqlite(connection) => connection.run(batch).await,
            Self::Mysql(connection) => connection.run(batch).await,
        }
    }

    /// Whether the connection is fit for another batch after this fault.
    fn survives(&self, fault: &StorageFault) -> bool {
        matches!((self, fault.cause), (Self::Sqlite(_), Cause::Busy | Cause::Full))
    }
}

/// A connection, and the line for it.
#[derive(Default)]
struct SharedConnection {
    connection: Arc<Mutex<Option<Connection>>>,
    /// All but urgent batches wait here first, so that those have at most one of them ahead of it.
    turnstile: Mutex<()>,
}

/// Clones share their connections.
#[derive(Clone)]
pub(super) struct Store {
    location: Arc<JournalLocation>,
    timeout: Duration,
    /// The reader's, the historian's and the writer's.
    connections: Arc<[SharedConnection; 3]>,
    /// Whether its batches are for an urgent write, such as a stop.
    pub is_urgent: bool,
}

impl Store {
    /// Connects at the first batch, and again after a failure.
    pub fn new(location: JournalLocation, timeout: Duration) -> Self {
        Self { location: location.into(), timeout, connections: Arc::default(), is_urgent: false }
    }

    pub fn location(&self) -> &JournalLocation {
        &self.location
    }

    pub fn syntax(&self) -> &'static Syntax {
        match *self.location {
            JournalLocation::Sqlite(_) => &schema::SQLITE,
            JournalLocation::Mysql { .. } => &schema::MYSQL,
        }
    }

    /// The journal's clock, as an expression.
    pub fn now(&self) -> &'static str {
        self.syntax().now
    }

    pub async fn run(
        &self,
        kind: BatchKind,
        statements: Vec<impl Into<BoundSql>>,
    ) -> Result<Vec<StoredRow>, StorageFault> {
        let deadline = Instant::now() + self.timeout;
        let [reader, historian, writer] = &*self.connections;
        let SharedConnection { connection, turnstile } = match kind {
            BatchKind::Read => reader,
            BatchKind::History => historian,
            BatchKind::Write | BatchKind::DurableWrite => writer,
        };
        let preamble = kind.writes().then(|| self.syntax().preamble().map(BoundSql::new));
        let statements =
            preamble.into_iter().flatten().chain(statements.into_iter().map(Into::into));
        let batch = Arc::new(Batch { kind, statements: statements.collect(), deadline });
        let slot = async {
            let _first_in_line = if self.is_urgent { None } else { Some(turnstile.lock().await) };
            connection.clone().lock_owned().await
        };
        let mut slot = timeout_at(deadline, slot).await.map_err(|_| StorageFault::timeout())?;
        // A task of its own, so that a caller who gives up leaves no connection in mid-batch.
        let store = self.clone();
        let task = tokio::spawn(async move { store.run_in(&mut slot, &batch).await });
        match timeout_at(deadline, task).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(ended)) => Err(StorageFault::new(Cause::Unavailable, ended).doubted(true)),
            Err(_) => Err(StorageFault::timeout().doubted(true)),
        }
    }

    /// A connection that has been idle may be dead, or its file replaced. So a failure there gets a
    /// second try on a new one, which also checks the journal anew and names the real trouble.
    async fn run_in(
        &self,
        slot: &mut Option<Connection>,
        batch: &Arc<Batch>,
    ) -> Result<Vec<StoredRow>, StorageFault> {
        if let Some(Connection::Mysql(idle)) = slot
            && !idle.is_alive(self.timeout / 4).await
        {
            *slot = None;
        }
        let mut in_doubt = false;
        loop {
            let is_new = slot.is_none();
            let connection = match slot {
                Some(connection) => connection,
                None => slot
                    .insert(Box::pin(self.connect(batch)).await.map_err(|f| f.doubted(in_doubt))?),
            };
            if Instant::now() >= batch.deadline {
                return Err(StorageFault::timeout().doubted(in_doubt));
            }
            let fault = match connection.run(batch).await {
                Ok(rows) => return Ok(rows),
                Err(fault) => fault.doubted(in_doubt),
            };
            if connection.survives(&fault) {
                return Err(fault);
            }
            *slot = None;
            if is_new || fault.cause == Cause::Busy {
                return Err(fault);
            }
            in_doubt = fault.in_doubt;
        }
    }

    async fn connect(&self, batch: &Batch) -> Result<Connection, StorageFault> {
        // Waiting for a lock ends well before the deadline, so that it has a definite answer.
        let lock_wait = self.timeout / 2;
        match &*self.location {
            JournalLocation::Sqlite(path) => {
                SqliteConnection::open(path, batch.kind, lock_wait).await.map(Connection::Sqlite)
            }
            JournalLocation::Mysql { server, database } => {
                let opening = MysqlConnection::open(server, database, lock_wait);
                let opened = timeout_at(batch.deadline, opening).await;
                opened.map_err(|_| StorageFault::timeout())?.map(Connection::Mysql)
            }
        }
    }
}

/// A duration on the journal's clock, small enough to add to it.
pub(super) fn millis(duration: Duration) -> u128 {
    duration.as_millis().min(1 << 60)
}
