//! The shards that every other test stands on are what they claim to be.

use vrproxy::sandbox::NEWEST_VITESS;

use crate::support::*;

fn as_proxy(cluster: &Cluster, uid: u32) -> Client {
    let shard = cluster.shard(uid);
    let account = login(shard.server.address(), &cluster.account, Cluster::ACCOUNT_PASSWORD);
    Client::connect(account.db_name(Some(&shard.sidecar))).unwrap()
}

#[test]
fn the_account_has_the_narrow_grant_and_snapshots_see_its_writes() {
    let cluster = Cluster::start();
    let before = cluster.snapshot();
    let mut account = as_proxy(&cluster, 300);
    account.refused(1143, "update vreplication set pos = '' where id = 1");
    account.refused(1142, "delete from vreplication");
    account.refused(1142, "select * from mysql.user");
    account.execute("update vreplication set tags = 'a' where id = 1");
    let id = cluster.shard(400).add_stream("new", "tags = 'b'");
    cluster
        .assert_changes(&before, &["customer/-80/1 tags=a", &format!("customer/80-/{id} added")]);
}

#[test]
fn every_release_of_vitess_has_its_columns() {
    let counts: Vec<_> = (11..=NEWEST_VITESS)
        .map(|release| {
            let cluster = Cluster::builder().only(&[300]).vitess(300, release).start();
            cluster.shard(300).add_stream("new", "");
            let streams = as_proxy(&cluster, 300).table("select * from vreplication");
            assert_eq!(streams.values.len(), 4);
            streams.columns.len()
        })
        .collect();
    assert_eq!(counts, [15, 16, 17, 18, 21, 22, 22, 22, 22, 23, 24, 24, 24, 24]);
}

#[test]
fn a_killed_server_comes_back_with_its_data_and_a_dropped_one_leaves_nothing() {
    for server in [Server::private(&[]), Server::mariadb()] {
        let cluster = Cluster::builder().only(&[300]).on(300, &server).start();
        assert_eq!(cluster.shard(300).sidecar, "_vt");
        server.set_read_only(true);
        as_proxy(&cluster, 300).refused(1290, "update vreplication set tags = 'a'");
        cluster.shard(300).add_stream("new", "tags = 'kept'");
        server.kill();
        assert!(Client::connect(server.admin_options()).is_err());
        server.restart();
        assert_eq!(cluster.column("new", "tags"), ["kept"]);

        let (data, admin) = (server.data_directory(), server.admin_options());
        drop((cluster, server));
        assert!(!data.exists());
        assert!(Client::connect(admin).is_err());
    }
}

#[test]
fn the_relay_cuts_hangs_and_heals() {
    let server = Server::shared(0);
    let relay = Relay::to(server.address());
    let through = || Client::connect(server.admin_options().tcp_port(relay.address().port()));
    let mut client = through().unwrap();

    relay.hang();
    std::thread::scope(|scope| {
        let query = scope.spawn(|| client.value("select 'held'"));
        eventually("the query reaches the relay", || relay.take_sent().contains("held"));
        assert!(!query.is_finished());
        relay.heal();
        assert_eq!(query.join().unwrap(), "held");
    });

    relay.cut();
    client.refused(0, "select 1");
    assert!(through().is_err());
    relay.heal();
    assert_eq!(through().unwrap().value("select 1"), "1");
}
