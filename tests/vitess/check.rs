//! `vrproxy check` on servers, schemas and addresses. Most of these faults need no Vitess.

use crate::harness::{Checked, Fixture, REVERSE};
use crate::support::{
    Client, Cluster, Process, Relay, ReservedPort, Scratch, Server, login, tools, wait_for,
};

#[test]
fn a_healthy_cluster_passes_and_is_left_alone() {
    let vitess = Fixture::take();
    let loads = REVERSE.loads(&vitess);
    for config in [vitess.config(), vitess.listing(&[100, 200, 300, 400])] {
        let checked = Checked::run(&config);
        checked
            .assert_faults(&[])
            .assert_says("customer/0", "zone1-0000000200")
            .assert_says("customer/0", "3 streams");
        assert!(checked.text.ends_with("0 faults, 0 warnings.\n"), "{}", checked.text);
    }
    assert_eq!(REVERSE.loads(&vitess), loads);
}

#[test]
fn a_grpc_address_that_is_not_the_shards_tablet() {
    let vitess = Fixture::take();
    let nothing_listens = ReservedPort::new().unwrap();
    let config = (vitess.listing(&[100, 200, 300, 400]))
        .set_shard(100, "rpc", nothing_listens.address().to_string())
        .set_shard(300, "rpc", vitess.tablet(400).grpc().to_string())
        .unset_shard(400, "rpc");
    Checked::run(&config)
        .assert_faults(&["commerce/0", "customer/-80"])
        .assert_says("commerce/0", "cannot reload streams: connection refused")
        .assert_says("customer/-80", "runs on another MySQL server")
        .assert_says("customer/80-", "Only tags are writable");
}

#[test]
fn shards_that_refuse_hang_or_are_read_only_are_each_named() {
    let cluster = Cluster::builder().private(400).start();
    let (nothing_listens, network) = (ReservedPort::new().unwrap(), cluster.shard(300).relay());
    network.hang();
    cluster.shard(400).server.set_read_only(true);
    let config = (cluster.config().set("limits.shard_timeout", "5s").via(300, &network)).set_shard(
        200,
        "mysql",
        nothing_listens.address().to_string(),
    );
    Checked::run(&config)
        .assert_faults(&["customer/0", "customer/-80", "customer/80-"])
        .assert_says("customer/0", "unreachable: connection refused")
        .assert_says("customer/-80", "unreachable: no answer in 5s")
        .assert_says("customer/80-", "read-only");
}

#[test]
fn an_old_schema_is_a_warning_until_it_lacks_tags() {
    let cluster = Cluster::builder().vitess(200, 11).vitess(300, 20).start();
    cluster.shard(400).admin().execute("drop table copy_state");
    let checked = Checked::run(&cluster.config());
    checked
        .assert_faults(&["customer/0", "customer/80-"])
        .assert_says("customer/0", "lacks tags, time_heartbeat")
        .assert_says("customer/-80", "lacks reason_throttled, shown as NULL")
        .assert_says("customer/80-", "has no table copy_state");
    assert_eq!(checked.statements("customer/0"), "");
}

#[test]
fn a_db_name_that_would_hide_a_shards_streams() {
    let cluster = Cluster::builder().shard(500, "empty", "0").start();
    cluster.shard(400).add_stream("foreign", "db_name = 'vt_other'");
    let config = cluster.config().set_shard(300, "db_name", "customer");
    Checked::run(&config)
        .assert_faults(&["customer/-80"])
        .assert_says("customer/-80", "No stream has db_name 'customer'")
        .assert_says("customer/-80", "under 'vt_customer'")
        .assert_says("customer/80-", "does not show 1 stream under 'vt_other'");
}

#[test]
fn two_shards_that_are_the_same_rows_under_two_addresses() {
    let cluster = Cluster::builder().only(&[300, 400]).shard(500, "empty", "0").start();
    let first = cluster.shard(300);
    let other_address = Relay::to(first.server.address());
    let mut config = cluster.config();
    for uid in [400, 500] {
        let sidecar = &cluster.shard(uid).sidecar;
        let revoke = format!(
            "revoke all on {sidecar}.* from {0}; revoke all on {sidecar}.vreplication from {0}",
            cluster.account
        );
        cluster.shard(uid).admin().execute(&revoke);
        config = config.via(uid, &other_address).set_shard(uid, "sidecar", first.sidecar.as_str());
    }
    // The third shares the sidecar too, but has a db_name of its own.
    Checked::run(&config)
        .assert_faults(&["customer/-80", "customer/80-"])
        .assert_says("customer/-80", "the same rows as customer/80-");
}

#[test]
fn the_evaluator_is_tried_too() {
    let cluster = Cluster::builder().only(&[100]).start();
    let url = Server::shared(1).new_database();
    let with = |url: &str| Checked::run(&cluster.config().set("evaluator", url));
    with(&url).assert_faults(&[]).assert_says("evaluator", "needs no privilege");
    let bare = format!("mysql://{0}_bare@{1}", cluster.account, Server::shared(1).address());
    Server::shared(1).admin().execute(&format!("create user {}_bare", cluster.account));
    assert!(with(&bare).text.ends_with("0 faults, 0 warnings.\n"));
    let proxy = cluster.config().set("evaluator", bare).start();
    assert_eq!(proxy.client().value("select count(*) from vreplication where id % 2 < 2"), "9");
    with(&url.replace(":secret@", ":wrong@"))
        .assert_faults(&["evaluator"])
        .assert_says("evaluator", "Login refused");
}

#[test]
#[ignore = "needs MySQL 5.7, which scripts/test installs"]
fn mysql_5_7_can_hold_streams_but_cannot_evaluate() {
    let (home, port) = (Scratch::new().unwrap(), ReservedPort::new().unwrap());
    let mysqld = |option: &str| {
        Process::spawn(tools().join("mysql57/bin/mysqld"), |command| {
            command
                .args(["--no-defaults", "--bind-address=127.0.0.1", "--socket=socket", option])
                .arg(format!("--datadir={}", home.path().display()))
                .args(rustix::process::geteuid().is_root().then_some("--user=root"))
        })
    };
    assert!(mysqld("--initialize-insecure").wait().success());
    let _server = mysqld(&format!("--port={}", port.address().port()));
    let mut root =
        wait_for("MySQL 5.7 answers", || Client::connect(login(port.address(), "root", "")).ok());
    root.execute(
        "create database _vt; use _vt;
         create table vreplication (id int primary key, db_name blob, tags blob, state blob,
             message blob, cell blob, tablet_types blob, source blob);
         create table copy_state (vrepl_id int); create table vreplication_log (vrepl_id int)",
    );
    let cluster = Cluster::builder().only(&[100]).start();
    let config = cluster
        .config()
        .set_shard(100, "mysql", port.address().to_string())
        .unset_shard(100, "sidecar");
    let statements = Checked::run(&config).statements("commerce/0");
    root.execute(&statements);

    Checked::run(&config)
        .assert_faults(&["commerce/0"])
        .assert_says("commerce/0", "cannot evaluate");
    Checked::run(&config.clone().set("evaluator", Server::shared(0).new_database()))
        .assert_faults(&[]);
    Checked::run(&config.set("evaluator", format!("mysql://root@{}", port.address())))
        .assert_faults(&["evaluator"])
        .assert_says("evaluator", "cannot evaluate");
}
