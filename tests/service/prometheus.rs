//! The workflows' metrics and the alert rules, with real Prometheus and promtool.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::*;

/// A Prometheus that scrapes one proxy, and has the packaged rules.
struct Prometheus {
    process: Process,
    port: ReservedPort,
    _home: Scratch,
}

impl Prometheus {
    fn scraping(target: SocketAddr) -> Self {
        let (home, port) = (Scratch::new().unwrap(), ReservedPort::new().unwrap());
        let config = serde_json::json!({
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [root().join("packaging/alerts.yml")],
            "scrape_configs": [{"job_name": "vrproxy", "static_configs": [{"targets": [target]}]}],
        });
        std::fs::write(home.path().join("prometheus.yml"), config.to_string()).unwrap();
        let process = Process::spawn("prometheus", |command| {
            command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
            command.arg(format!("--web.listen-address={}", port.address())).current_dir(home.path())
        });
        process.wait_for_log("Server is ready");
        Self { process, port, _home: home }
    }

    /// For each series of a query's result, one of its labels and its value.
    fn query(&self, expression: &str, label: &str) -> Vec<String> {
        assert_eq!(self.process.status(), None);
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer: Value = serde_json::from_str(&http_get(
            self.port.address(),
            &format!("/api/v1/query?query={encoded}"),
        ))
        .unwrap();
        let line = |it: &Value| {
            format!(
                "{}={}",
                it["metric"][label].as_str().unwrap(),
                it["value"][1].as_str().unwrap()
            )
        };
        let series = answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{answer}"));
        BTreeSet::from_iter(series.iter().map(line)).into_iter().collect()
    }

    #[track_caller]
    fn finds(&self, expression: &str, label: &str, expected: &[&str]) {
        eventually(&format!("{expression} gives {expected:?}"), || {
            self.query(expression, label) == expected
        });
    }
}

#[test]
fn the_rules_fire_as_their_tests_say() {
    let output = Command::new("promtool")
        .args(["test", "rules", "tests/service/alerts.yml"])
        .current_dir(root())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
}

#[test]
fn prometheus_sees_the_workflows_and_a_shards_first_failure() {
    const ODD: &str = "a\"} 1\nforged\\";
    let cluster = Cluster::start();
    let hex: String = ODD.bytes().map(|byte| format!("{byte:02x}")).collect();
    cluster
        .shard(100)
        .add_stream("odd", &format!("workflow = x'{hex}', tags = x'{hex}', state = x'{hex}'"));
    let relay = cluster.shard(400).relay();
    let (_proxy, monitor) =
        Monitor::start(cluster.config().via(400, &relay).set("monitor.interval", "200ms"));
    let prometheus = Prometheus::scraping(monitor.0);

    let streams = |workflow: &str| format!("vrproxy_workflow_streams{{workflow={workflow:?}}}");
    prometheus.finds(&streams("move_events"), "status", &["Copying=2"]);
    prometheus.finds(&streams(ODD), "status", &["Unknown=1"]);
    prometheus.finds(
        &format!("vrproxy_workflow_tag_info{{tag={ODD:?}}}"),
        "workflow",
        &[&format!("{ODD}=1")],
    );
    prometheus.finds("vrproxy_problems{kind=~'error|split'}", "kind", &["error=1", "split=0"]);
    prometheus.finds("ALERTS{alertname='WorkflowBroken', kind='error'}", "workflow", &["orders=1"]);

    let manual = std::fs::read_to_string(root().join("docs/groups.md")).unwrap();
    let group_lag = manual.split("```").find_map(|block| block.strip_prefix("promql")).unwrap();
    let lags = prometheus.query(group_lag, "tag");
    assert!(
        ["nightly=", "pii=", "reporting="]
            .iter()
            .all(|tag| lags.iter().any(|it| it.starts_with(tag))),
        "{lags:?}"
    );
    let page = monitor.get("/metrics").1;
    let exported: BTreeSet<_> = page
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE vrproxy_")?.split(' ').next())
        .collect();
    let is_of_monitor =
        |name: &&str| ["workflow", "monitor", "problems"].iter().any(|it| name.starts_with(it));
    let documented =
        manual.lines().filter_map(|line| line.strip_prefix("| `vrproxy_")?.split('`').next());
    assert_eq!(
        BTreeSet::from_iter(exported.into_iter().filter(is_of_monitor)),
        documented.collect()
    );

    // A silent shard's streams are not taken for gone.
    prometheus.finds("vrproxy_shard_errors_total{shard='80-'}", "keyspace", &["customer=0"]);
    relay.cut();
    prometheus.finds(&streams("move_events"), "status", &["Copying=1", "Unknown=1"]);
    let unchecked = "vrproxy_workflow_problems{workflow='move_events', kind='unchecked'}";
    prometheus.finds(unchecked, "kind", &["unchecked=1"]);
    prometheus.finds(
        "ALERTS{alertname='VrproxyShardFailing', alertstate='firing'}",
        "shard",
        &["80-=1"],
    );
    relay.heal();
    cluster.shards.iter().for_each(|it| {
        _ = it.admin().execute("delete from vreplication where workflow = 'move_events'")
    });
    prometheus.finds(&streams("move_events"), "status", &[]);
}

#[test]
fn a_scrape_asks_no_shard_and_counters_begin_at_zero() {
    let cluster = customer();
    let relay = cluster.shard(400).relay();
    // A carry would go on after its round has ended.
    let config = cluster.config().set("monitor.interval", "1h").set("monitor.carry_tags", false);
    let (_proxy, monitor) = Monitor::start(config.via(400, &relay));
    let frozen = r#"workflow_streams{keyspace="customer",workflow="cust2cust",status="Stopped"}"#;
    eventually("the first round is over", || monitor.metric(frozen) == Some(2.0));
    assert!(relay.take_sent().contains("vreplication"));
    for series in [
        r#"statements_total{kind="update",outcome="incomplete"}"#,
        r#"statement_duration_seconds_count{kind="wait"}"#,
    ] {
        assert_eq!(monitor.metric(series), Some(0.0), "{series}");
    }
    assert_eq!(relay.take_sent(), "");
}

#[test]
fn a_carry_that_waits_for_a_row_holds_up_no_round_and_is_logged() {
    let cluster = Cluster::start();
    let config = cluster.config().set("monitor.interval", "100ms").set("limits.lock_timeout", "4s");
    let (proxy, monitor) = Monitor::start(config);
    proxy.client().execute("workflow commerce.sales tags 'g'");
    let id = cluster.shard(100).add_stream("unnamed", "max_tps = 1");
    let (mut admin, mut holder) = (cluster.shard(100).admin(), cluster.shard(100).admin());
    // The holder queues for the new stream's row before any carry can see that it is of `sales`.
    admin.execute(&format!("begin; update vreplication set workflow = 'sales' where id = {id}"));
    let holder = std::thread::spawn(move || {
        holder.execute(&format!("begin; select id from vreplication where id = {id} for update"));
        holder
    });
    let waiting = format!(
        "select count(*) from information_schema.processlist
         where db = database() and info like 'select id % id = {id} for update'"
    );
    admin.wait_for_lines(&waiting, &["1"]);
    admin.execute("commit");
    let mut holder = holder.join().unwrap();

    eventually("the carry waits", || {
        cluster.running_statements().iter().any(|it| it.to_lowercase().contains("for update"))
    });
    for _ in 0..3 {
        let round = monitor.metric("monitor_round_timestamp_seconds");
        eventually("another round ends", || {
            monitor.metric("monitor_round_timestamp_seconds") > round
        });
    }
    assert!(!proxy.log().contains("cannot be carried"), "the rounds have waited for the carry");
    assert!(proxy.wait_for_log("tags cannot be carried yet").contains("row locked"));
    holder.execute("commit");
    eventually("the tags are carried", || cluster.column("sales", "tags") == ["g"; 3]);
}
