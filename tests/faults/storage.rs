//! A journal that is away, damaged, full or too new, as a client and an operator see it.

use std::fs;

use crate::rig::*;
use crate::support::*;

const RETAG: &str = "update vreplication set tags = 'new' where workflow = 'sales'";

#[test]
fn with_a_damaged_journal_the_proxy_reads_and_does_not_write() {
    let cluster = Cluster::start();
    let mut proxy = cluster.proxy();
    proxy.signal(Signal::TERM);
    proxy.wait();
    let file = proxy.home().join("vrproxy.db");
    let _ = fs::remove_file(proxy.home().join("vrproxy.db-wal"));
    fs::write(&file, "not a database ".repeat(99)).unwrap();
    proxy.restart();

    let (before, mut client) = (cluster.snapshot(), proxy.client());
    assert_eq!(client.value("select count(*) from vreplication"), "17");
    client.refused(1030, RETAG).mentions("is damaged").mentions("Nothing changed");
    cluster.assert_unchanged(&before);
    fs::rename(&file, file.with_extension("damaged")).unwrap();
    assert_eq!(client.execute(RETAG).affected, 2);
}

#[test]
fn a_newer_journal_stops_the_proxy_from_starting() {
    let cluster = Cluster::start();
    let proxy = cluster.proxy();
    proxy.kill();
    let file = rusqlite::Connection::open(proxy.home().join("vrproxy.db")).unwrap();
    file.execute("update vrproxy_journal set version = 4", []).unwrap();
    let older = Process::spawn(VRPROXY, |command| {
        command.args(["serve", "--config", "vrproxy.toml"]).current_dir(proxy.home())
    });
    assert!(!older.wait().success());
    assert!(older.log().contains("newer vrproxy"), "{}", older.log());
}

#[test]
fn a_disk_that_takes_no_more_refuses_the_write_that_does_not_fit() {
    let (cluster, home) = (Cluster::start(), Scratch::new().unwrap());
    let port = ReservedPort::new().unwrap();
    cluster.config().set("listen", port.address().to_string()).write(home.path());
    let limited = r#"trap '' XFSZ; ulimit -f 1000; exec "$0" serve --config vrproxy.toml"#;
    let proxy =
        Process::spawn("/bin/sh", |sh| sh.args(["-c", limited, VRPROXY]).current_dir(home.path()));
    proxy.wait_for_log("listening on");

    let mut client = Client::connect(login(port.address(), "operator", PASSWORD)).unwrap();
    let refused = (0..1000).find_map(|n| {
        let before = cluster.column("sales", "tags");
        let failure = client.run(&RETAG.replace("new", &format!("t{n}"))).err()?;
        assert_eq!(cluster.column("sales", "tags"), before);
        Some(failure)
    });
    assert_eq!(refused.as_ref().map(|failure| failure.code), Some(1030), "{refused:?}");
    refused.unwrap().mentions("disk").mentions("Nothing changed");
    assert_eq!(client.value("select count(*) from vreplication"), "17");
}

#[test]
fn a_proxy_starts_while_its_mysql_journal_is_away() {
    let mut rig = Setup { storage: Storage::Mysql, ..Setup::default() }.start();
    rig.nodes[0].journal.cut();
    rig.nodes[0].restart();
    let mut client = rig.client();
    assert_eq!(client.value("select count(*) from vreplication where workflow = 'w'"), "4");
    client.refused(1030, TAG).mentions("is unavailable").mentions("Nothing changed");
    rig.assert_shards(["/Running"; 2]);
    rig.nodes[0].journal.heal();
    assert_eq!(client.execute(TAG).affected, 4);
    assert!(!rig.nodes[0].proxy.log().contains("secret"));
}

/// Breaks every connection that records a change, before the journal sees it or after.
fn lose_every_record(link: &Relay, phase: Phase) {
    let mut doomed = None;
    link.intercept(move |connection, direction, bytes| {
        if direction == Direction::ToServer && Step::Record.is_in(bytes) {
            doomed = Some(connection);
        }
        let due = phase == Phase::Before || direction == Direction::ToClient;
        if due && doomed == Some(connection) { Verdict::Close } else { Verdict::Pass }
    });
}

#[test]
fn the_proxy_finds_out_whether_the_journal_has_a_change() {
    let rig = Setup { storage: Storage::Mysql, ..Setup::default() }.start();
    lose_every_record(&rig.nodes[0].journal, Phase::Before);
    rig.client().refused(1030, TAG).mentions("Nothing changed");
    rig.assert_shards(["/Running"; 2]);

    lose_every_record(&rig.nodes[0].journal, Phase::After);
    assert_eq!(rig.client().execute(TAG).affected, 4);
    rig.assert_shards(["new/Running"; 2]);
    assert_eq!(rig.client().lines("select id, status from vrproxy.changes"), ["1|done"]);
}

#[test]
fn a_client_is_told_when_the_proxy_cannot_find_out() {
    let rig = Setup { storage: Storage::Mysql, ..Setup::default() }.start();
    let link = &rig.nodes[0].journal;
    let trap = Trap::set(link, Step::Record, Phase::After);
    let call = rig.nodes[0].spawn(TAG);
    trap.wait();
    eventually("the journal has the change", || rig.pending() == 1);
    link.cut();
    let failure = call.join().unwrap().unwrap_err();
    assert!(failure.code == 1180 && !failure.message.contains("Nothing changed"), "{failure:?}");
    link.heal();
    rig.wait_for_status(1, "done");
    rig.assert_shards(["new/Running"; 2]);
}
