//! `/metrics`, `/healthz` and `/readyz`.

use std::collections::BTreeSet;

use crate::*;

const READ: &str = "select count(*) from vreplication";

#[test]
fn statements_are_counted_by_kind_and_outcome() {
    let cluster = customer();
    let (proxy, monitor) = Monitor::start(cluster.config());
    let mut client = proxy.client();
    for sql in [TAG, TAG, "select sleep(0.3)"] {
        client.execute(sql);
    }
    client.refused(1175, "update vreplication set tags = ''");
    client.refused(1064, "selec 1");
    for (series, value) in [
        (r#"statements_total{kind="update",outcome="ok"}"#, 2.0),
        (r#"statements_total{kind="update",outcome="error"}"#, 1.0),
        (r#"statements_total{kind="select",outcome="ok"}"#, 1.0),
        (r#"statements_total{kind="invalid",outcome="error"}"#, 1.0),
        (r#"statement_duration_seconds_count{kind="update"}"#, 3.0),
        (r#"statement_duration_seconds_bucket{le="0.25",kind="select"}"#, 0.0),
        (r#"statement_duration_seconds_bucket{le="+Inf",kind="select"}"#, 1.0),
    ] {
        assert_eq!(monitor.metric(series), Some(value), "{series}");
    }
}

#[test]
fn no_client_adds_a_series() {
    let cluster = customer();
    let (proxy, monitor) = Monitor::start(cluster.config());
    let mut client = proxy.client();
    let mut series_after = |name: &str| {
        client.refused(1064, name);
        client.refused(1049, &format!("use {name}"));
        client.execute(&format!("{READ} where keyspace = '{name}' or shard = '{name}'"));
        Client::connect(proxy.options(name)).unwrap_err();
        assert_eq!(monitor.get(&format!("/{name}")).0, 404);
        monitor.get("/metrics").1.lines().count()
    };
    assert_eq!(series_after("first"), series_after("second"));
}

#[test]
fn connections_and_logins_are_counted() {
    let cluster = customer();
    let (proxy, monitor) = Monitor::start(cluster.config().set("limits.connections", 2));
    let open = |count| eventually("all have gone", || monitor.metric("connections") == Some(count));
    let clients = [proxy.client(), proxy.client()];
    assert_eq!(Client::connect(proxy.options("reader")).unwrap_err().code, 1040);
    open(2.0);
    drop(clients);
    open(0.0);
    assert_eq!(Client::connect(proxy.options("nobody")).unwrap_err().code, 1045);
    open(0.0);
    let totals = ["connections_accepted", "connections_refused", "logins_failed"];
    assert_eq!(
        totals.map(|name| monitor.metric(&format!("{name}_total")).unwrap()),
        [4.0, 1.0, 1.0]
    );
}

#[test]
fn a_lost_commit_shows_until_it_is_recovered() {
    let cluster = customer();
    let relay = cluster.shard(400).relay();
    let (proxy, monitor) = Monitor::start(cluster.config().via(400, &relay));
    let _cut = at_commit(&relay, Verdict::Cut);
    proxy.client().refused(1180, TAG);
    let pending =
        || (monitor.metric("pending_changes"), monitor.metric("pending_change_age_seconds"));
    eventually("it shows, and ages", || pending().0 == Some(1.0) && pending().1 > Some(1.0));
    assert_eq!(
        monitor.metric(r#"statements_total{kind="update",outcome="incomplete"}"#),
        Some(1.0)
    );
    let errors = |shard| {
        monitor.metric(&format!(r#"shard_errors_total{{keyspace="customer",shard="{shard}"}}"#))
    };
    assert!(errors("80-") >= Some(1.0) && errors("-80") == Some(0.0));
    // Every proxy has the same shards, so a dead one is no reason to send clients elsewhere.
    assert_eq!(monitor.get("/readyz"), (200, "ok\n".into()));

    let manual = std::fs::read_to_string(root().join("docs/operating.md")).unwrap();
    let documented = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| `vrproxy_")?.split(['`', ' ']).next());
    let page = monitor.get("/metrics").1;
    let exported =
        page.lines().filter_map(|line| line.strip_prefix("# TYPE vrproxy_")).map(|line| {
            line.replace(" counter", "_total")
                .replace(" info", "_info")
                .split(' ')
                .next()
                .unwrap()
                .to_owned()
        });
    assert_eq!(exported.collect::<BTreeSet<_>>(), documented.map(String::from).collect());

    relay.heal();
    eventually("it is gone", || pending() == (Some(0.0), Some(0.0)));
    assert_eq!(cluster.column("cust2cust", "tags"), ["a,b", "a,b"]);
    proxy.wait_for_log("recovery change=1 outcome=done");
}

#[test]
fn a_proxy_that_knows_no_shards_is_alive_but_not_ready() {
    let vtctld = ReservedPort::new().unwrap();
    let config = ProxyConfig::without_shards().set("vitess.vtctld", vtctld.address().to_string());
    let (_proxy, monitor) = Monitor::start(config.set("mysql.user", "u").set("mysql.password", ""));
    assert_eq!(monitor.get("/healthz"), (200, "ok\n".into()));
    let (status, why) = monitor.get("/readyz");
    assert!(status == 503 && why.contains("vtctld"), "{status} {why}");
}

#[test]
fn readiness_follows_the_journal() {
    let (cluster, server) = (customer(), Server::shared(0));
    let relay = Relay::to(server.address());
    let url =
        server.new_database().replace(&server.address().to_string(), &relay.address().to_string());
    let (_proxy, monitor) = Monitor::start(cluster.config().set("journal", url));
    assert_eq!(monitor.get("/readyz").0, 200);
    relay.cut();
    let (status, why) = monitor.get("/readyz");
    assert!(status == 503 && why.contains("journal") && !why.contains("secret"), "{status} {why}");
    assert_eq!(monitor.get("/healthz").0, 200);
    relay.heal();
    eventually("it is ready again", || monitor.get("/readyz").0 == 200);
}

#[test]
fn the_port_speaks_http_and_survives_what_does_not() {
    let cluster = customer();
    let (_proxy, monitor) = Monitor::start(cluster.config());
    let mut silent = TcpStream::connect(monitor.0).unwrap();
    for (request, words) in [
        (&b"GET /metrics?x=1 HTTP/1.0\r\n\r\n"[..], "content-type: application/openmetrics-text"),
        (b"HEAD /readyz HTTP/1.1\r\nHost: x\r\n\r\n", " 200 OK"),
        (b"POST /healthz HTTP/1.1\r\nHost: x\r\n\r\n", " 405 "),
        (b"\x16\x03\x01\x02\x00", " 400 "),
    ] {
        let response = monitor.exchange(request);
        assert!(response.contains(words), "{response}");
    }
    assert!(monitor.get("/metrics").1.ends_with("# EOF\n"));
    silent.set_read_timeout(Some(PATIENCE)).unwrap();
    silent.read_to_end(&mut Vec::new()).expect("a silent client is sent away");
}
