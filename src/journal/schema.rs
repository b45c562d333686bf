//! The journal's tables, and the version of their format.

use super::batch::StoredRow;
use super::fault::{Cause, StorageFault};

/// Raised by any change to these tables or to [`super::format`] that an older release would misread.
pub(super) const VERSION: u32 = 3;

pub(super) const READ_VERSION: &str = "SELECT version FROM vrproxy_journal";

/// The few things that SQLite and MySQL spell differently.
pub(super) struct Syntax {
    /// The journal's clock, in milliseconds since 1970.
    pub now: &'static str,
    /// An INSERT that skips the rows that are there already.
    pub insert_missing: &'static str,
    /// Selects each `subject` of the index with its newest `change_id`, in one seek for each.
    pub newest_of_subjects: &'static str,
    pub tables: &'static [&'static str],
}

pub(super) const SQLITE: Syntax = Syntax {
    now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    insert_missing: "INSERT OR IGNORE",
    newest_of_subjects: "WITH RECURSIVE each_subject (subject) AS (
            SELECT MIN(subject) FROM vrproxy_subjects UNION ALL
            SELECT (SELECT MIN(subject) FROM vrproxy_subjects WHERE subject > e.subject)
            FROM each_subject AS e WHERE e.subject IS NOT NULL)
        SELECT subject,
            (SELECT MAX(change_id) FROM vrproxy_subjects WHERE subject = e.subject) AS change_id
        FROM each_subject AS e",
    tables: &[
        "CREATE TABLE IF NOT EXISTS vrproxy_changes (
            id INTEGER PRIMARY KEY, token INTEGER NOT NULL UNIQUE, time_ms INTEGER NOT NULL,
            status TEXT NOT NULL, stream_count INTEGER NOT NULL, checksum INTEGER NOT NULL,
            user_name BLOB NOT NULL, statement BLOB NOT NULL, streams BLOB NOT NULL)",
        "CREATE INDEX IF NOT EXISTS by_status ON vrproxy_changes (status, time_ms)",
        "CREATE TABLE IF NOT EXISTS vrproxy_turns (
            holder INTEGER NOT NULL, workflow INTEGER NOT NULL, ticket INTEGER NOT NULL,
            expires_ms INTEGER NOT NULL, PRIMARY KEY (holder, workflow)) WITHOUT ROWID",
        "CREATE INDEX IF NOT EXISTS by_workflow ON vrproxy_turns (workflow)",
        "CREATE TABLE IF NOT EXISTS vrproxy_workflows (
            workflow INTEGER PRIMARY KEY, name INTEGER NOT NULL, gone_ms INTEGER,
            lineage BLOB NOT NULL)",
        "CREATE INDEX IF NOT EXISTS by_name ON vrproxy_workflows (name)",
        "CREATE TABLE IF NOT EXISTS vrproxy_subjects (
            subject INTEGER NOT NULL, change_id INTEGER NOT NULL, first_id INTEGER NOT NULL,
            last_id INTEGER NOT NULL, PRIMARY KEY (subject, change_id)) WITHOUT ROWID",
        "CREATE INDEX IF NOT EXISTS by_change ON vrproxy_subjects (change_id)",
        "CREATE TABLE IF NOT EXISTS vrproxy_operations (
            change_id INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, summary BLOB NOT NULL,
            saved BLOB NOT NULL)",
        "CREATE TABLE IF NOT EXISTS vrproxy_journal (
            id INTEGER PRIMARY KEY, version INTEGER NOT NULL, last_change INTEGER NOT NULL,
            last_ticket INTEGER NOT NULL)",
    ],
};

pub(super) const MYSQL: Syntax = Syntax {
    now: "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
    insert_missing: "INSERT IGNORE",
    newest_of_subjects: "SELECT subject, MAX(change_id) AS change_id FROM vrproxy_subjects GROUP BY subject",
    tables: &[
        "CREATE TABLE IF NOT EXISTS vrproxy_changes (
            id BIGINT PRIMARY KEY, token BIGINT NOT NULL UNIQUE, time_ms BIGINT NOT NULL,
            status VARBINARY(16) NOT NULL, stream_count BIGINT NOT NULL, checksum BIGINT NOT NULL,
            user_name MEDIUMBLOB NOT NULL, statement MEDIUMBLOB NOT NULL, streams LONGBLOB NOT NULL,
            KEY by_status (status, time_ms)) ENGINE = InnoDB",
        "CREATE TABLE IF NOT EXISTS vrproxy_turns (
            holder BIGINT NOT NULL, workflow BIGINT NOT NULL, ticket BIGINT NOT NULL,
            expires_ms BIGINT NOT NULL, PRIMARY KEY (holder, workflow),
            KEY by_workflow (workflow)) ENGINE = InnoDB",
        "CREATE TABLE IF NOT EXISTS vrproxy_workflows (
            workflow BIGINT PRIMARY KEY, name BIGINT NOT NULL, gone_ms BIGINT,
            lineage LONGBLOB NOT NULL, KEY by_name (name)) ENGINE = InnoDB",
        "CREATE TABLE IF NOT EXISTS vrproxy_subjects (
            subject BIGINT NOT NULL, change_id BIGINT NOT NULL, first_id BIGINT NOT NULL,
            last_id BIGINT NOT NULL, PRIMARY KEY (subject, change_id),
            KEY by_change (change_id)) ENGINE = InnoDB",
        "CREATE TABLE IF NOT EXISTS vrproxy_operations (
            change_id BIGINT PRIMARY KEY, checksum BIGINT NOT NULL, summary LONGBLOB NOT NULL,
            saved LONGBLOB NOT NULL) ENGINE = InnoDB",
        "CREATE TABLE IF NOT EXISTS vrproxy_journal (
            id INT PRIMARY KEY, version INT NOT NULL, last_change BIGINT NOT NULL,
            last_ticket BIGINT NOT NULL) ENGINE = InnoDB",
    ],
};

impl Syntax {
    /// Creates an empty journal. Two proxies may do so at once, and one may finish what another
    /// began; but changes of an unknown version are never adopted.
    pub fn creation(&self) -> Vec<String> {
        let version = format!(
            "{} INTO vrproxy_journal SELECT 1, {VERSION}, 0, 0 FROM (SELECT 1) AS one \
             WHERE NOT EXISTS (SELECT 1 FROM vrproxy_changes)",
            self.insert_missing
        );
        self.tables.iter().map(|&table| table.to_owned()).chain([version]).collect()
    }

    /// Brings a journal of an earlier format up to date. That only adds tables, and sets the version
    /// last, so it too can be repeated, or done by two proxies at once.
    pub fn upgrade(&self, from: u32) -> Vec<String> {
        // A table of that format which has been lost must not pass for an empty one.
        let later = if from >= 2 { ", vrproxy_workflows, vrproxy_subjects" } else { "" };
        let intact = format!("SELECT 1 FROM vrproxy_changes, vrproxy_turns{later} LIMIT 0");
        let version =
            format!("UPDATE vrproxy_journal SET version = {VERSION} WHERE version = {from}");
        let tables = self.tables.iter().map(|&table| table.to_owned());
        [intact].into_iter().chain(tables).chain([version]).collect()
    }

    /// What every write begins with.
    pub fn preamble(&self) -> [String; 2] {
        [
            // Locks the one row, so that writers go one at a time. If a newer release has upgraded
            // the journal under this one, the NULL fails the transaction.
            format!(
                "UPDATE vrproxy_journal SET version = CASE version WHEN {VERSION} THEN version END"
            ),
            // From here on, a lock that has rows has not lapsed.
            format!("DELETE FROM vrproxy_turns WHERE expires_ms <= {}", self.now),
        ]
    }
}

/// The answer to [`READ_VERSION`], if it calls for [`Syntax::upgrade`].
pub(super) fn outdated(rows: &[StoredRow]) -> Option<u32> {
    rows.first()?.number(0).ok().filter(|version| (1..VERSION).contains(version))
}

/// Judges the answer to [`READ_VERSION`].
pub(super) fn check_version(rows: &[StoredRow]) -> Result<(), StorageFault> {
    match rows.first().map(|row| row.number::<u32>(0)).transpose()? {
        Some(VERSION) => Ok(()),
        Some(version) if version > VERSION => Err(StorageFault::new(
            Cause::Newer,
            format!("its format is version {version}, and this release knows {VERSION}"),
        )),
        _ => Err(StorageFault::new(Cause::Damaged, "it has no format version")),
    }
}
