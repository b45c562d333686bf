//! One suite for both kinds of storage, and what only one of them can show.

/// Makes a SQLite test and a MySQL test of each `async fn(Site)` named.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::Site;

            #[tokio::test]
            async fn sqlite() {
                super::$test(Site::sqlite()).await;
            }

            #[tokio::test]
            async fn mysql() {
                super::$test(Site::mysql().await).await;
            }
        }
    )*};
}

mod changes;
mod locks;
mod operations;
mod trouble;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use mysql_async::prelude::Queryable;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::{Journal, RecordError, WorkflowLock};
use crate::budget::{Budget, Deadline, Memory, Priority};
use crate::change::{Change, Edit, Lineages, Progress, Selection, StreamChange};
use crate::cluster::{Address, Role, StreamKey, User, WorkflowKey};
use crate::config::{Account, JournalLocation, Limits, MysqlServer};
use crate::error::{Error, Kind};
use crate::sandbox::{Installation, Mysqld};
use crate::stream::Column;

const PATIENCE: Duration = Duration::from_secs(120);

/// A place for one test's journal.
struct Site {
    location: JournalLocation,
    limits: Limits,
    _folder: Option<TempDir>,
}

impl Site {
    fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self::at(JournalLocation::Sqlite(folder.path().join("vrproxy.db")), Some(folder))
    }

    async fn mysql() -> Self {
        static SHARED: OnceCell<Mysqld> = OnceCell::const_new();
        Self::on(SHARED.get_or_init(|| mysqld(&[])).await)
    }

    fn on(mysqld: &Mysqld) -> Self {
        let address = Address { host: "127.0.0.1".into(), port: mysqld.address().port() };
        let password = mysqld.admin_password().into();
        let account = Account { user: Mysqld::ADMIN.into(), password, tls: None };
        let database = format!("journal-{:x}", rand::random::<u64>());
        Self::at(
            JournalLocation::Mysql { server: MysqlServer { address, account }, database },
            None,
        )
    }

    fn at(location: JournalLocation, _folder: Option<TempDir>) -> Self {
        let limits = Limits { shard_timeout: PATIENCE, turn_lease: PATIENCE, ..Limits::default() };
        Self { location, limits, _folder }
    }

    /// The journal as one more proxy has it.
    async fn open(&self) -> Journal {
        Journal::open(&self.location, &self.limits).await.unwrap()
    }

    fn path(&self) -> &Path {
        let JournalLocation::Sqlite(path) = &self.location else { panic!("not a file") };
        path
    }

    /// Runs statements behind the journal's back.
    async fn tamper(&self, sql: &str) {
        match &self.location {
            JournalLocation::Sqlite(path) => {
                rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap();
            }
            JournalLocation::Mysql { server, database } => {
                let options = crate::fleet::options(&server.address, &server.account);
                let mut conn =
                    mysql_async::Conn::new(options.db_name(Some(database))).await.unwrap();
                conn.query_drop(format!("SET NAMES utf8mb4; {sql}")).await.unwrap();
                conn.disconnect().await.unwrap();
            }
        }
    }
}

/// Starts `$MYSQLD`, or the server that `scripts/test` installed, or the system's.
async fn mysqld(options: &[&str]) -> Mysqld {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let tools =
        std::env::var_os("VRPROXY_TOOLS").map_or_else(|| root.join(".tools"), PathBuf::from);
    let installed = tools.join("mysql/bin/mysqld");
    let installation = match std::env::var_os("MYSQLD") {
        None if installed.exists() => Installation::at(installed),
        _ => Installation::find(),
    };
    let template = installation.unwrap().template(&root.join("target/tmp")).await.unwrap();
    Mysqld::start(&template, options).await.unwrap()
}

/// Workflows of the keyspace `k`.
fn names(names: &[&str]) -> BTreeSet<WorkflowKey> {
    names.iter().map(|&name| WorkflowKey { keyspace: "k".into(), name: name.into() }).collect()
}

async fn acquire(
    journal: &Journal,
    workflows: &BTreeSet<WorkflowKey>,
    wait: Duration,
) -> Result<WorkflowLock, Error> {
    let mut lock = WorkflowLock::new(journal);
    lock.acquire(workflows, wait).await.map(|()| lock)
}

async fn lock(journal: &Journal, workflows: &[&str]) -> WorkflowLock {
    acquire(journal, &names(workflows), PATIENCE).await.unwrap()
}

/// The history as a user of every keyspace reads it.
async fn history(
    journal: &Journal,
    selection: Selection,
    with_streams: bool,
) -> Result<Vec<(Change, usize)>, Error> {
    let user =
        User { name: "dba".into(), password: "".into(), role: Role::Reader, keyspaces: None };
    let memory = Memory::new(usize::MAX).reservation(Priority::Ordinary);
    let budget = Budget::new(&journal.limits, Deadline::distant(), memory);
    super::history(journal, &selection, with_streams, &user, &budget).await
}

fn all() -> Selection {
    Selection::default()
}

async fn pending(journal: &Journal) -> Vec<Change> {
    let mut changes = Vec::new();
    for listed in journal.pending().await.unwrap() {
        let change = journal.change(listed.id).await.unwrap().unwrap();
        assert_eq!((listed.time, &listed.workflows), (change.time, &change.workflows()));
        changes.push(change);
    }
    changes
}

fn edit(column: Column, old: Option<&[u8]>, new: &[u8]) -> Edit {
    Edit { column, old: old.map(Bytes::copy_from_slice), new: Some(Bytes::copy_from_slice(new)) }
}

fn stream(key: &str, edits: &[Edit], progress: Progress) -> StreamChange {
    StreamChange {
        key: StreamKey::parse(key).unwrap(),
        workflow: Some("w".into()),
        edits: edits.into(),
        reload: edits.iter().any(|edit| edit.column.needs_reload()),
        progress,
    }
}

/// A change that tags two streams.
fn tagging(progress: [Progress; 2]) -> Vec<StreamChange> {
    let edits = [edit(Column::Tags, Some(b""), b"a,b")];
    vec![stream("k/-80/1", &edits, progress[0]), stream("k/80-/1", &edits, progress[1])]
}

/// Records a pending change.
async fn record(journal: &Journal, lock: &WorkflowLock) -> Result<u64, RecordError> {
    journal.record(lock, "dba", "update", &tagging([Progress::Pending; 2]), &Lineages::new()).await
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, Error>, kind: Kind, words: &str) {
    let error = outcome.err().expect("a failure");
    assert!(error.kind() == kind && error.message().contains(words), "{error:?}");
}

#[track_caller]
fn assert_refused(outcome: Result<u64, RecordError>, words: &str) {
    let Err(RecordError::Refused(error)) = outcome else { panic!("not refused: {outcome:?}") };
    assert_fails::<()>(Err(error), Kind::Journal, words);
}

async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.unwrap();
}
