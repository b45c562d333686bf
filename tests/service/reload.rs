//! SIGHUP.

use std::fs;

use mysql_async::SslOpts;

use crate::*;

const SHARDS: &str = "select distinct shard from vreplication order by shard";

/// Sends SIGHUP, and returns what the proxy says of it.
fn hang_up(proxy: &Proxy) -> String {
    let verdicts = || -> Vec<String> {
        let log = proxy.log();
        let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.filter(|line| line.contains(" configuration ")).map(String::from).collect()
    };
    let before = verdicts().len();
    proxy.signal(Signal::HUP);
    wait_for("the proxy has reloaded", || verdicts().get(before).cloned())
}

#[track_caller]
fn reload(proxy: &Proxy, config: &ProxyConfig) {
    proxy.rewrite(config);
    let verdict = hang_up(proxy);
    assert!(verdict.ends_with("INFO configuration reloaded\n"), "{verdict}");
}

#[test]
fn users_come_go_and_change_roles() {
    let cluster = customer();
    let proxy =
        cluster.config().user("leaver", "operator", &[]).user("mover", "tagger", &[]).start();
    let [mut stayer, mut leaver, mut mover] =
        ["operator", "leaver", "mover"].map(|user| proxy.client_as(user));
    let before = cluster.snapshot();

    reload(&proxy, &cluster.config().user("mover", "reader", &[]).user("joiner", "reader", &[]));
    assert_eq!(proxy.client_as("joiner").column(SHARDS), ["-80", "80-"]);
    assert_eq!(Client::connect(proxy.options("leaver")).unwrap_err().code, 1045);
    // Open connections lose their rights too.
    leaver.run(TAG).unwrap_err();
    mover.run(TAG).unwrap_err();
    proxy.client_as("mover").refused(1142, TAG);
    cluster.assert_unchanged(&before);
    assert_eq!(stayer.execute(TAG).affected, 2);
}

#[test]
fn shards_come_and_go_under_an_open_connection() {
    let cluster = customer();
    let mut one = cluster.config();
    one.0["shards"].as_array_mut().unwrap().pop();
    let proxy = one.start();
    let mut client = proxy.client();
    assert_eq!(client.column(SHARDS), ["-80"]);

    reload(&proxy, &cluster.config());
    client.execute(TAG);
    assert_eq!(cluster.column("cust2cust", "tags"), ["a,b", "a,b"]);
    reload(&proxy, &one);
    assert_eq!(client.column(SHARDS), ["-80"]);
}

#[test]
fn a_shard_is_reached_at_its_new_address_with_the_new_password() {
    let cluster = customer();
    let [old, new] = [(); 2].map(|()| cluster.shard(400).relay());
    let proxy = cluster.config().via(400, &old).set("mysql.password", "stale").start();
    let mut client = proxy.client();
    client.refused(1429, SHARDS);
    reload(&proxy, &cluster.config().via(400, &old));
    assert_eq!(client.column(SHARDS), ["-80", "80-"]);

    reload(&proxy, &cluster.config().via(400, &new));
    client.execute(TAG);
    assert!(new.take_sent().contains("/* commit */") && !old.take_sent().contains("/* commit */"));
}

#[test]
fn limits_apply_at_once() {
    let cluster = customer();
    let proxy = cluster.proxy();
    let mut client = proxy.client();
    reload(&proxy, &cluster.config().set("limits.gathered_rows", 1).set("limits.connections", 1));
    client.refused(1104, "select id from vreplication");
    assert_eq!(Client::connect(proxy.options("reader")).unwrap_err().code, 1040);
}

#[test]
fn the_journal_follows_its_limits() {
    let cluster = customer();
    let proxy = cluster.proxy();
    let mut client = proxy.client();
    client.execute(TAG);
    assert_eq!(client.column("select id from vrproxy.changes"), ["1"]);
    reload(&proxy, &cluster.config().set("limits.history_age", "1s"));
    eventually("it is pruned", || client.rows("select id from vrproxy.changes").is_empty());
}

#[test]
fn a_renewed_certificate_is_served_and_a_half_renewed_one_is_not() {
    let (cluster, folder) = (customer(), Scratch::new().unwrap());
    let [cert, key] = ["cert", "key"].map(|name| folder.path().join(name).display().to_string());
    let [old, new] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    fs::write(&cert, old.cert.pem()).unwrap();
    fs::write(&key, old.signing_key.serialize_pem()).unwrap();
    let proxy = cluster.config().set("tls.cert", &*cert).set("tls.key", &*key).start();
    let trusting = |cert: &rcgen::Certificate| {
        let tls = SslOpts::default().with_root_certs(vec![cert.pem().into_bytes().into()]);
        Client::connect(proxy.options("reader").ssl_opts(tls))
    };
    let mut early = trusting(&old.cert).unwrap();

    fs::write(&cert, new.cert.pem()).unwrap();
    assert!(hang_up(&proxy).contains("`key` is not the key of `cert`"));
    assert_eq!((trusting(&old.cert).is_ok(), trusting(&new.cert).is_ok()), (true, false));

    fs::write(&key, new.signing_key.serialize_pem()).unwrap();
    hang_up(&proxy);
    assert_eq!((trusting(&old.cert).is_ok(), trusting(&new.cert).is_ok()), (false, true));
    assert_eq!(early.column(SHARDS), ["-80", "80-"]);
}

#[test]
fn a_bad_file_changes_nothing() {
    let cluster = customer();
    let (proxy, monitor) = Monitor::start(cluster.config());
    let path = proxy.home().join("vrproxy.toml");
    let good = fs::read_to_string(&path).unwrap();
    let joiner = cluster.config().user("joiner", "reader", &[]);
    let assert_kept = |cause: &str| {
        let verdict = hang_up(&proxy);
        assert!(verdict.contains("the old one stays") && verdict.contains(cause), "{verdict}");
        assert_eq!(proxy.client().column(SHARDS), ["-80", "80-"]);
        assert_eq!(Client::connect(proxy.options("joiner")).unwrap_err().code, 1045);
        assert_eq!(monitor.metric("config_last_reload_successful"), Some(0.0));
    };
    proxy.rewrite(&joiner.clone().set_shard(400, "shard", "-80"));
    assert_kept("List a shard once");
    proxy.rewrite(&joiner.unset("users"));
    assert_kept("Nobody could log in");
    fs::write(&path, "password = hunter2").unwrap();
    assert_kept("vrproxy.toml, line 1: not valid TOML");
    fs::remove_file(&path).unwrap();
    assert_kept("No such file");
    assert!(!proxy.log().contains("hunter2"));

    fs::write(&path, good).unwrap();
    hang_up(&proxy);
    assert_eq!(monitor.metric("config_last_reload_successful"), Some(1.0));
}

#[test]
fn keys_that_need_a_restart_are_named_each_time_and_the_rest_applies() {
    let cluster = customer();
    let proxy = cluster.proxy();
    let moved = cluster.config().set("listen", "127.0.0.2:0").set("metrics", "127.0.0.1:0");
    proxy.rewrite(&moved.set("journal", "other.db").user("joiner", "tagger", &[]));
    for _ in 0..2 {
        let verdict = hang_up(&proxy);
        assert!(verdict.ends_with("need a restart keys=listen,metrics,journal\n"), "{verdict}");
    }
    assert_eq!(proxy.client_as("joiner").execute(TAG).affected, 2);
    assert!(!proxy.home().join("other.db").exists());
}
