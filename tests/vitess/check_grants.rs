//! `vrproxy check` on the proxy's account. The statements that it prints are run as printed.

use crate::harness::{ACCOUNT, CATALOG, Checked, Fixture};
use crate::support::{Cluster, Server, eventually};
use crate::workflows::set;

#[test]
fn the_printed_statements_mend_each_fault_and_stop_no_stream() {
    let vitess = Fixture::take();
    let config = vitess.config();
    let proxy = config.start();
    // These streams read the binary log of commerce/0, and stop at any DDL that they find there.
    set(&mut proxy.client(), CATALOG, "on_ddl = 'STOP'");
    let source = vitess.tablet(100);
    let grants = || source.admin().column(&format!("show grants for {ACCOUNT}"));
    let documented = grants();

    for (mistake, finding) in [
        (format!("revoke select on _vt.* from {ACCOUNT}"), "SELECT on _vt.copy_state"),
        (format!("revoke update (cell) on vreplication from {ACCOUNT}"), "lacks UPDATE (cell) on"),
        (format!("revoke all, grant option from {ACCOUNT}"), "Missing grant"),
        (format!("grant update on vreplication to {ACCOUNT}"), "has UPDATE on _vt.vreplication"),
        (format!("grant select on vt_commerce.* to {ACCOUNT}"), "has SELECT on vt_commerce.*"),
        (format!("grant all on *.* to {ACCOUNT} with grant option"), "write to a demoted primary"),
        (
            format!(
                "create role wide; grant delete on _vt.* to wide;
                 grant wide to {ACCOUNT}; set default role wide to {ACCOUNT}"
            ),
            "has DELETE on _vt.*",
        ),
        (format!("drop user {ACCOUNT}"), "Login refused"),
    ] {
        source.admin().execute(&format!("use _vt; {mistake}"));
        let checked = Checked::run(&config);
        checked.assert_faults(&["commerce/0"]).assert_says("commerce/0", finding);
        let statements = checked.statements("commerce/0");
        assert!(statements.starts_with("USE _vt;"), "{statements}");
        source.admin().execute(&statements);
        let mended = Checked::run(&config);
        mended.assert_faults(&[]);
        // The new account is as one that is older than `overrides`: that is a warning, and no fault.
        if finding == "Login refused" {
            mended.assert_says("commerce/0", "cannot write `overrides`");
            source.admin().execute(&mended.statements("commerce/0"));
        }
        assert_eq!(grants(), documented, "after {mistake}");
    }
    CATALOG.assert_flows(&vitess);
    assert_eq!(CATALOG.stored(&vitess, "state"), ["Running"; 2]);

    // What the `USE` is for.
    source.admin().execute("create user careless");
    eventually("the account stops the streams", || {
        CATALOG.stored(&vitess, "state") == ["Stopped"; 2]
    });
}

#[test]
fn narrowing_keeps_the_other_sidecars_and_the_journal_on_mysql_and_mariadb() {
    for server in [Server::shared(0), Server::mariadb()] {
        let cluster =
            Cluster::builder().only(&[300, 400]).on(300, &server).on(400, &server).start();
        let (account, address) = (&cluster.account, server.address());
        let journal = format!("mysql://{account}:{}@{address}/journal", Cluster::ACCOUNT_PASSWORD);
        let config = cluster.config().set("journal", journal);
        let grants = || server.admin().column(&format!("show grants for {account}"));
        server.admin().execute(&format!("grant select, insert, create on journal.* to {account}"));
        let before = grants();
        Checked::run(&config).assert_faults(&[]);

        server.admin().execute(&format!("grant process on *.* to {account}"));
        let checked = Checked::run(&config);
        checked.assert_faults(&["customer/-80", "customer/80-"]);
        assert!(!checked.text.contains("IDENTIFIED"), "{}", checked.text);
        server.admin().execute(&checked.statements("customer/-80"));
        Checked::run(&config).assert_faults(&[]);
        assert_eq!(grants().len(), before.len());
        assert!(grants().iter().any(|grant| grant.contains("`journal`")), "{:?}", grants());
    }
}

#[test]
fn each_table_that_the_proxy_reads_has_to_be_readable_unless_vitess_is_too_old_for_it() {
    let cluster = Cluster::builder().only(&[300, 400]).vitess(300, 14).start();
    Checked::run(&cluster.config()).assert_faults(&[]);

    let (shard, account) = (cluster.shard(400), &cluster.account);
    let mut admin = shard.admin();
    admin.execute(&format!("revoke select on {}.* from {account}", shard.sidecar));
    let tables = admin.column("show tables");
    for table in &tables {
        admin.execute(&format!("grant select on {table} to {account}"));
    }
    for table in &tables {
        admin.execute(&format!("revoke select on {table} from {account}"));
        Checked::run(&cluster.config())
            .assert_faults(&["customer/80-"])
            .assert_says("customer/80-", &format!("lacks SELECT on {}.{table}.", shard.sidecar));
        admin.execute(&format!("grant select on {table} to {account}"));
    }
}
