//! The journal in a SQLite file: write-ahead log, and one fsync for a durable batch.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, ToSql, TransactionBehavior, ffi};

use super::batch::{Batch, BatchKind, StoredRow};
use super::bound_sql::{BoundSql, BoundValue};
use super::fault::{Cause, StorageFault};
use super::schema::{self, READ_VERSION};

/// How many compiled statements a connection keeps: twice as many as a write has.
const CACHED_STATEMENTS: usize = 32;
/// A longer statement lists many rows. It is unlikely to come again, and would hold much memory.
const LONGEST_CACHED: usize = 1024;

pub(super) struct SqliteConnection(Arc<Mutex<File>>);

struct File {
    db: rusqlite::Connection,
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

impl SqliteConnection {
    pub async fn open(
        path: &Path,
        kind: BatchKind,
        lock_wait: Duration,
    ) -> Result<Self, StorageFault> {
        let path = path.to_owned();
        let file = blocking(move || File::open(&path, kind, lock_wait)).await?;
        Ok(Self(Arc::new(Mutex::new(file))))
    }

    pub async fn run(&mut self, batch: &Arc<Batch>) -> Result<Vec<StoredRow>, StorageFault> {
        let (file, batch) = (self.0.clone(), batch.clone());
        blocking(move || crate::lock(&file).run(&batch)).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StorageFault> + Send + 'static,
) -> Result<T, StorageFault> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|ended| StorageFault::new(Cause::Unavailable, ended).doubted(true))?
}

impl File {
    /// Writes nothing to a file until it is known to be empty, or a sound journal of a known version.
    fn open(path: &Path, kind: BatchKind, lock_wait: Duration) -> Result<Self, StorageFault> {
        // An absolute path is never taken for `:memory:` or a URI.
        let path =
            std::path::absolute(path).map_err(|error| StorageFault::new(Cause::BadPath, error))?;
        let flags = OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI);
        let db = rusqlite::Connection::open_with_flags(&path, flags)?;
        let mut file = Self { db, identity: identity(&path), path };
        file.db.busy_timeout(lock_wait.min(Duration::from_hours(1)))?;
        file.db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        file.db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);

        let tables = query(&file.db, "SELECT name FROM sqlite_schema")?;
        if tables.is_empty() {
            file.use_wal(lock_wait)?;
            file.define(schema::SQLITE.creation())?;
        } else if !tables.iter().any(|table| table.bytes(0).starts_with(b"vrproxy_")) {
            return Err(StorageFault::new(Cause::Foreign, "it has none of vrproxy's tables"));
        }
        let version = query(&file.db, READ_VERSION)?;
        let outdated = schema::outdated(&version);
        if outdated.is_none() {
            schema::check_version(&version)?;
        }
        if kind.writes() || outdated.is_some() {
            let verdict: String =
                file.db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdict != "ok" {
                return Err(StorageFault::new(Cause::Damaged, verdict.replace('\n', " ")));
            }
            file.use_wal(lock_wait)?;
            file.db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
        }
        if let Some(from) = outdated {
            file.define(schema::SQLITE.upgrade(from))?;
        }
        Ok(file)
    }

    /// SQLite does not wait for the lock that this takes, and two proxies may start together.
    fn use_wal(&self, lock_wait: Duration) -> Result<(), StorageFault> {
        let started = Instant::now();
        loop {
            match query(&self.db, "PRAGMA journal_mode = WAL").map_err(StorageFault::from) {
                Err(fault) if fault.cause == Cause::Busy && started.elapsed() < lock_wait => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                outcome => return outcome.map(drop),
            }
        }
    }

    fn run(&mut self, batch: &Batch) -> Result<Vec<StoredRow>, StorageFault> {
        // SQLite would go on writing to a file that no restart and no other proxy can find.
        if identity(&self.path) != self.identity {
            return Err(StorageFault::new(Cause::Unavailable, "the file was moved or replaced"));
        }
        self.db.execute_batch(match batch.kind {
            BatchKind::Read | BatchKind::History => {
                return Ok(query_all(&self.db, &batch.statements)?);
            }
            BatchKind::Write => "PRAGMA synchronous = NORMAL",
            BatchKind::DurableWrite => "PRAGMA synchronous = FULL",
        })?;
        self.write(&batch.statements)
    }

    fn define(&mut self, statements: Vec<String>) -> Result<(), StorageFault> {
        self.write(&Vec::from_iter(statements.into_iter().map(BoundSql::new))).map(drop)
    }

    fn write(&mut self, statements: &[BoundSql]) -> Result<Vec<StoredRow>, StorageFault> {
        let transaction = self.db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let rows = query_all(&transaction, statements)?;
        transaction.commit().map_err(|error| {
            // A commit that was written whole may count after a crash, even if its fsync failed.
            let code = error.sqlite_error().map(|error| error.extended_code.get());
            let unwritten = matches!(code, Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE));
            StorageFault::from(error).doubted(!unwritten)
        })?;
        Ok(rows)
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    std::fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

fn query_all(db: &rusqlite::Connection, batch: &[BoundSql]) -> rusqlite::Result<Vec<StoredRow>> {
    batch.iter().try_fold(Vec::new(), |_, BoundSql { text, values }| match text.len() {
        ..=LONGEST_CACHED => rows(&mut *db.prepare_cached(text)?, values),
        _ => rows(&mut db.prepare(text)?, values),
    })
}

fn query(db: &rusqlite::Connection, sql: &str) -> rusqlite::Result<Vec<StoredRow>> {
    rows(&mut db.prepare(sql)?, &[])
}

fn rows(
    statement: &mut rusqlite::Statement,
    values: &[(&str, BoundValue)],
) -> rusqlite::Result<Vec<StoredRow>> {
    let columns = statement.column_count();
    let cell = |value: ValueRef<'_>| match value {
        ValueRef::Null => Vec::new(),
        ValueRef::Integer(number) => number.to_string().into_bytes(),
        ValueRef::Real(number) => number.to_string().into_bytes(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes.to_vec(),
    };
    let rows = statement.query_map(values, |row| {
        (0..columns)
            .map(|column| row.get_ref(column).map(cell))
            .collect::<Result<_, _>>()
            .map(StoredRow)
    })?;
    rows.collect()
}

impl ToSql for BoundValue {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Number(number) => number.to_sql(parameter),
            Self::Bytes(bytes) => bytes.to_sql(parameter),
        }
    }
}

impl From<rusqlite::Error> for StorageFault {
    fn from(error: rusqlite::Error) -> Self {
        let (failure, detail) = match &error {
            rusqlite::Error::SqliteFailure(failure, _) => (failure, error.to_string()),
            // This error's own text would repeat the whole statement.
            rusqlite::Error::SqlInputError { error, msg, .. } => (error, msg.clone()),
            _ => return Self::new(Cause::Damaged, error),
        };
        let cause = match failure.code {
            ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked => Cause::Busy,
            ErrorCode::DiskFull => Cause::Full,
            ErrorCode::CannotOpen => Cause::BadPath,
            // `Unknown` is a missing table or column.
            ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown => {
                Cause::Damaged
            }
            _ => Cause::Unavailable,
        };
        Self::new(cause, detail)
    }
}
