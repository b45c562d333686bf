//! Storage that is full, damaged, too new, somebody else's, or away.

use std::fs;

use rustix::process::Signal;

use super::super::store::BatchKind;
use super::*;

on_both![
    a_newer_format_is_refused,
    a_damaged_change_is_never_handed_out,
    a_lost_table_stops_writes
];

async fn assert_refuses_writes(journal: &Journal, words: &str) {
    assert_fails(journal.ping().await, Kind::Journal, words);
    assert_fails(acquire(journal, &names(&["other"]), PATIENCE).await, Kind::Journal, words);
}

async fn a_newer_format_is_refused(site: Site) {
    let running = site.open().await;
    let lock = lock(&running, &["w"]).await;
    site.tamper("UPDATE vrproxy_journal SET version = 4").await;
    assert_refused(record(&running, &lock).await, "version 4");
    assert_refuses_writes(&running, "Upgrade this proxy").await;
    assert_fails(Journal::open(&site.location, &site.limits).await, Kind::Journal, "version 4");

    site.tamper("UPDATE vrproxy_journal SET version = 3").await;
    assert_eq!(record(&running, &lock).await.unwrap(), 1);
}

async fn a_damaged_change_is_never_handed_out(site: Site) {
    let journal = site.open().await;
    record(&journal, &lock(&journal, &["w"]).await).await.unwrap();
    site.tamper("UPDATE vrproxy_changes SET streams = REPLACE(streams, 'a,b', 'a,c')").await;
    assert_fails(journal.pending().await, Kind::Journal, "change 1 does not match its checksum");
}

async fn a_lost_table_stops_writes(site: Site) {
    let journal = site.open().await;
    record(&journal, &lock(&journal, &["w"]).await).await.unwrap();
    for table in ["vrproxy_turns", "vrproxy_journal"] {
        site.tamper(&format!("DROP TABLE {table}")).await;
        assert_refuses_writes(&journal, "is damaged").await;
        assert_refuses_writes(&site.open().await, "is damaged").await;
    }
}

/// Records large changes until there is no room, and checks that just those before are there.
async fn fill(journal: &Journal, lock: &WorkflowLock) {
    let large = [stream("k/0/1", &[edit(Column::Tags, None, &[b'x'; 1 << 20])], Progress::Applied)];
    let mut recorded = 0;
    let outcome = loop {
        match journal.record(lock, "dba", "update", &large, &Lineages::new()).await {
            Ok(id) if id < 200 => recorded = id,
            outcome => break outcome,
        }
    };
    assert_refused(outcome, "is full");
    assert_eq!(history(journal, all(), false).await.unwrap().len() as u64, recorded);
}

#[tokio::test]
async fn a_full_file_refuses_a_change_until_there_is_room() {
    let site = Site::sqlite();
    let journal = site.open().await;
    let lock = lock(&journal, &["w"]).await;
    let limit =
        |pages| journal.run(BatchKind::Write, vec![format!("PRAGMA max_page_count = {pages}")]);
    limit(600).await.unwrap();
    fill(&journal, &lock).await;
    limit(100_000).await.unwrap();
    assert_eq!(record(&journal, &lock).await.unwrap(), 3);
}

#[tokio::test]
async fn a_full_server_refuses_a_change() {
    let server = mysqld(&["--innodb-data-file-path=ibdata1:12M:autoextend:max:16M"]).await;
    let journal = Site::on(&server).open().await;
    fill(&journal, &lock(&journal, &["w"]).await).await;
}

#[tokio::test]
async fn a_file_that_is_refused_is_left_untouched() {
    let newer = "CREATE TABLE vrproxy_journal (version); INSERT INTO vrproxy_journal VALUES (4)";
    for (sql, words) in [(newer, "newer vrproxy"), ("CREATE TABLE t (a)", "another program's")] {
        for mode in ["DELETE", "WAL"] {
            let site = Site::sqlite();
            site.tamper(&format!("PRAGMA journal_mode = {mode}; {sql}")).await;
            let before = fs::read(site.path()).unwrap();
            assert_fails(Journal::open(&site.location, &site.limits).await, Kind::Journal, words);
            assert!(fs::read(site.path()).unwrap() == before);
        }
    }
    let site = Site::sqlite();
    let nowhere = JournalLocation::Sqlite(site.path().join("missing/vrproxy.db"));
    assert_fails(Journal::open(&nowhere, &site.limits).await, Kind::Journal, "cannot be opened");
}

#[tokio::test]
async fn a_damaged_file_is_left_untouched_and_can_be_moved_aside() {
    let sound = Site::sqlite();
    sound.tamper(include_str!("version-1/sqlite.sql")).await;
    sound.tamper(include_str!("version-1/rows.sql")).await;
    let sound = fs::read(sound.path()).unwrap();
    let mut overwritten = sound.clone();
    overwritten[4096..8192].fill(0x55);

    for damaged in [&overwritten[..], &sound[..sound.len() / 2], &b"no database".repeat(99)] {
        let site = Site::sqlite();
        fs::write(site.path(), damaged).unwrap();
        let journal = site.open().await;
        assert_refuses_writes(&journal, "is damaged").await;
        assert!(fs::read(site.path()).unwrap() == damaged);

        fs::rename(site.path(), site.path().with_extension("damaged")).unwrap();
        assert_eq!(record(&journal, &lock(&journal, &["w"]).await).await.unwrap(), 1);
    }
}

#[tokio::test]
async fn nothing_is_written_to_a_file_that_was_removed() {
    let site = Site::sqlite();
    let journal = site.open().await;
    let mut before = lock(&journal, &["w"]).await;
    assert_eq!(pending(&journal).await, []);
    fs::remove_file(site.path()).unwrap();
    assert_refused(record(&journal, &before).await, "ended this proxy's lock");
    before.release().await;
    record(&journal, &lock(&journal, &["w"]).await).await.unwrap();
    assert_eq!(pending(&journal).await.len(), 1);
    assert_eq!(site.open().await.pending().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_file_that_another_process_locks_refuses_writes_and_serves_reads() {
    let mut site = Site::sqlite();
    site.limits.shard_timeout = Duration::from_secs(6);
    let journal = site.open().await;
    let lock = lock(&journal, &["w"]).await;
    let other = rusqlite::Connection::open(site.path()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_refused(record(&journal, &lock).await, "is locked");
    assert_eq!(pending(&journal).await, []);
    drop(other);
    assert_eq!(record(&journal, &lock).await.unwrap(), 1);
}

#[tokio::test]
async fn a_server_that_is_away_refuses_writes_until_it_is_back() {
    let mut server = mysqld(&[]).await;
    let mut site = Site::on(&server);
    site.limits.shard_timeout = Duration::from_secs(4);
    server.kill();
    let journal = site.open().await;
    assert_refuses_writes(&journal, "is unavailable").await;
    server.restart().await.unwrap();
    eventually(async || journal.ping().await.is_ok()).await;
    let lock = lock(&journal, &["w"]).await;

    // The connection that the restart has killed costs no error.
    server.restart().await.unwrap();
    assert_eq!(record(&journal, &lock).await.unwrap(), 1);

    site.tamper("SET GLOBAL super_read_only = 1").await;
    assert_refused(record(&journal, &lock).await, "1290");
    site.tamper("SET GLOBAL super_read_only = 0").await;
    journal.ping().await.unwrap();

    server.signal(Signal::STOP).unwrap();
    assert!(matches!(record(&journal, &lock).await, Err(RecordError::Unknown(_))));
    server.signal(Signal::CONT).unwrap();
    eventually(async || journal.ping().await.is_ok()).await;
}
