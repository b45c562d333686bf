//! The account is created only on a primary that can commit: otherwise nobody could log in again.

use crate::harness::{ACCOUNT, Flow, Table, Traffic, Vitess};
use crate::setup::{Setup, accounts};
use crate::support::{Client, eventually};

const READ: &str = "select count(*) from vreplication";
const COPY: Flow = Flow {
    keyspace: "shop",
    workflow: "copy",
    source: Table { name: "vt_shop.a", tablets: &[100] },
    target: Table { name: "vt_shop.b", tablets: &[100] },
};

fn status(admin: &mut Client, name: &str) -> String {
    admin.rows(&format!("show global status like 'Rpl_semi_sync_source_{name}'")).concat().remove(1)
}

#[test]
fn the_account_waits_for_a_replica_that_acknowledges() {
    let mut vitess = Vitess::start();
    vitess.run("CreateKeyspace --durability-policy semi_sync shop");
    vitess.add_replicas(&[(100, "shop/0"), (101, "shop/0")], &[]);
    for tablet in vitess.tablets() {
        // As in Vitess's own my.cnf.
        tablet.admin().execute(
            "set global super_read_only = off;
             install plugin rpl_semi_sync_source soname 'semisync_source.so';
             install plugin rpl_semi_sync_replica soname 'semisync_replica.so';
             set global rpl_semi_sync_source_timeout = 4294967295, global super_read_only = on",
        );
    }
    vitess.promote(100);
    let (mut primary, replica) = (vitess.tablet(100).admin(), vitess.tablet(101));
    eventually("the replica is connected", || status(&mut primary, "clients") == "1");
    let (config, bare) =
        (vitess.config().set("mysql.create_account", true), accounts(&vitess, 100));
    let proxy = config.start();
    let mut client = proxy.client();
    let mut assert_waits = |cause: &str| {
        assert_eq!(Setup::with(&config, &[]).assert(false, cause).statements(), "");
        client.refused(1429, READ).mentions("cannot commit").mentions(cause);
        proxy.wait_for_log(cause);
        // This logs in anew.
        assert_eq!(accounts(&vitess, 100), bare);
    };

    replica.mysql.freeze();
    assert_waits("semi-sync had no acknowledgement");
    assert_eq!(status(&mut primary, "wait_sessions"), "1");
    replica.mysql.thaw();
    eventually("the trial commit has ended", || status(&mut primary, "wait_sessions") == "0");

    vitess.run("StopReplication zone1-101");
    for dump in primary
        .column("select id from information_schema.processlist where command like 'Binlog Dump%'")
    {
        let _ = primary.run(&format!("kill {dump}"));
    }
    eventually("the replica has gone", || status(&mut primary, "clients") == "0");
    assert_waits("semi-sync has 0 of the 1 replicas it needs");
    Setup::with(&config, &["--dry-run"]).assert(false, "cannot commit");
    assert_eq!(status(&mut primary, "wait_sessions"), "0");

    vitess.run("StartReplication zone1-101");
    eventually("the proxy has made its account", || client.run(READ).is_ok());
    Setup::with(&config, &[]).assert(true, "ok      shop/0");
    let on_replica = "select count(*) from mysql.user where user = 'vrproxy'";
    eventually("the replica has it too", || replica.admin().value(on_replica) == "1");

    // No stream takes the trial commit for a DDL.
    vitess.create_tables("shop", &["a", "b"]);
    let _traffic = Traffic::start(&vitess, &[COPY.source]);
    COPY.materialize(&vitess);
    vitess.run("Workflow --keyspace shop update --workflow copy --on-ddl STOP");
    COPY.assert_flows(&vitess);
    primary.execute(&format!("use _vt; drop user {ACCOUNT}"));
    Setup::with(&config, &[]).assert(true, "created shop/0");
    COPY.assert_flows(&vitess);
    assert_eq!(COPY.stored(&vitess, "state"), ["Running"]);
}
