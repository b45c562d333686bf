//! mysqldump, judged by restoring its output into a plain MySQL server, and the LOCK TABLES it sends.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::support::*;

/// The mysqldump of MySQL 8.4, and that of MySQL 9.
fn programs() -> [PathBuf; 2] {
    let nine = std::env::var_os("MYSQL9").map_or(tools().join("mysql9/bin/mysql"), PathBuf::from);
    [crate::mysql_client(), nine].map(|client| client.with_file_name("mysqldump"))
}

/// Whether it succeeded, what it wrote, and what it complained of.
fn dump(program: &Path, proxy: &Proxy, arguments: &str) -> (bool, String, String) {
    let home = Scratch::new().unwrap();
    let (output, port) = (home.path().join("dump.sql"), proxy.address().port());
    let arguments = format!("--no-defaults -h127.0.0.1 -P{port} -ureader -p{PASSWORD} {arguments}");
    let process = Process::spawn(program, |command| {
        command.args(arguments.split(' ')).env("HOME", home.path());
        command.stdout(File::create(&output).unwrap())
    });
    let succeeded = process.wait().success();
    let log = process.log();
    let complaints = log.lines().filter(|line| !line.contains("Using a password"));
    (succeeded, fs::read_to_string(output).unwrap(), complaints.collect())
}

#[test]
fn a_dump_restores_to_the_rows_that_the_proxy_shows() {
    let (cluster, server) = (Cluster::start(), Server::private(&[]));
    // With its times in the future, a stream's status and lag hold still.
    let still = "update vreplication set time_updated = 4e9, transaction_timestamp = 4e9";
    cluster.shards.iter().for_each(|shard| drop(shard.admin().execute(still)));
    cluster.shard(100).admin().execute(r"update vreplication set tags = 'l''été\\🙂' where id = 5");
    let (proxy, before) = (cluster.proxy(), cluster.snapshot());
    let (mut ours, mut mysql) = (proxy.client(), server.admin());

    for program in programs() {
        for (arguments, database, tables) in [
            ("_vt vreplication", "_vt", &["vreplication"][..]),
            ("--routines --events customer", "customer", &["vreplication", "vreplication_log"]),
            ("vrproxy", "vrproxy", &["workflows", "tags", "shards"]),
        ] {
            let (succeeded, sql, complaints) = dump(&program, &proxy, arguments);
            assert_eq!((succeeded, complaints.as_str()), (true, ""), "{program:?} {arguments}");
            mysql.execute(
                "drop database if exists restored; create database restored; use restored",
            );
            mysql.execute(&sql);
            for table in tables {
                let [mut shown, mut restored] = [(&mut ours, database), (&mut mysql, "restored")]
                    .map(|(db, name)| db.lines(&format!("select * from {name}.{table}")));
                shown.sort();
                restored.sort();
                assert!(
                    !shown.is_empty() && (arguments != "_vt vreplication" || shown.len() == 17)
                );
                assert_eq!(restored, shown, "{program:?} {arguments}: {table}");
            }
        }
    }
    cluster.assert_unchanged(&before);
}

#[test]
fn a_dump_that_asks_for_a_snapshot_is_refused() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    for (option, words) in
        [("--single-transaction", "no common snapshot"), ("--lock-all-tables", "FLUSH")]
    {
        let (succeeded, sql, complaints) = dump(&programs()[0], &proxy, &format!("{option} _vt"));
        assert!(!succeeded && complaints.contains(words), "{option}: {complaints}");
        assert!(!sql.contains("INSERT"));
    }
}

#[test]
fn lock_tables_says_that_it_locks_nothing_and_lets_its_client_write_nothing() {
    const TAG: &str = "update vreplication set tags = 'a' where stream_key = 'commerce/0/5'";
    let cluster = Cluster::start();
    let (proxy, before) = (cluster.proxy(), cluster.snapshot());
    let mut db = proxy.client();
    db.refused(1235, "lock tables vreplication write").mentions("FOR UPDATE");
    db.refused(1235, "lock tables copy_state read, vreplication v write");
    db.refused(1146, "lock tables vreplication read, nothing read");

    let lock = "lock tables _vt.vreplication as v read local, vrproxy.tags read";
    assert_eq!(db.execute(lock).warnings, 1);
    assert!(db.warnings()[0].message.starts_with("No lock was taken"));
    for write in [TAG, "workflow commerce.sales stop", "undo change 1"] {
        db.refused(1099, write).mentions("UNLOCK TABLES");
        db.execute("commit");
    }
    cluster.assert_unchanged(&before);

    proxy.client().execute(&TAG.replace("'a'", "'other'"));
    assert_eq!(
        db.value("select tags from vreplication where stream_key = 'commerce/0/5'"),
        "other"
    );
    db.execute("unlock tables");
    db.execute(TAG);
    cluster.assert_changes(&before, &["commerce/0/5 tags=a"]);
}

#[test]
fn locking_and_unlocking_end_a_transaction_where_they_do_in_mysql() {
    let cluster = Cluster::builder().only(&[100]).start();
    let proxy = cluster.proxy();
    for steps in [
        "begin; TAG; lock tables vreplication read; rollback",
        "begin; TAG; unlock tables; rollback",
        "lock tables vreplication read; begin; TAG; commit",
        "lock tables vreplication read; rollback; TAG",
    ] {
        let [ours, mysql] = [proxy.client(), cluster.shard(100).admin()].map(|mut db| {
            cluster.shard(100).admin().execute("update vreplication set tags = ''");
            let tag = "update vreplication set tags = 'a' where workflow = 'sales'";
            let steps = steps.replace("TAG", tag);
            let failure = db.run(&steps).err().map(|failure| failure.code);
            db.execute("unlock tables");
            (failure, cluster.column("sales", "tags"))
        });
        assert_eq!(ours, mysql, "{steps}");
    }
}
