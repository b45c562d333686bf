//! What `vrproxy serve` writes to standard error.

use std::io::{BufRead, BufReader, PipeReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::*;

/// Starts a proxy with more options.
fn serve(config: &ProxyConfig, home: &Scratch, options: &[&str]) -> Process {
    let path = config.write(home.path());
    Process::spawn(VRPROXY, |command| command.args(["serve", "-c"]).arg(&path).args(options))
}

fn log_in(process: &Process, user: &str) -> Result<Client, Failure> {
    Client::connect(login(logged_address(process, "listening on "), user, PASSWORD))
}

/// Stops a proxy, and returns its log, every line of which must be JSON.
fn events(process: &Process) -> Vec<Value> {
    process.signal(Signal::TERM);
    process.wait();
    process.log().lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[test]
fn each_write_has_one_line_and_a_read_has_none() {
    let (cluster, home) = (customer(), Scratch::new().unwrap());
    let process = serve(&cluster.config(), &home, &["--log-format", "json"]);
    let mut client = log_in(&process, "tagger").unwrap();
    let (reset, unbounded) = (TAG.replace("a,b", ""), "update vreplication set tags = 'x'");
    for sql in [TAG, TAG, "select * from vreplication", &format!("explain {reset}")] {
        client.execute(sql);
    }
    client.refused(1175, unbounded);
    for sql in ["begin", TAG, "rollback", "begin", TAG, &reset, "commit"] {
        client.execute(sql);
    }
    client.prepared(&TAG.replace("'a,b'", "?"), ("bound",)).unwrap();

    let events = events(&process);
    let writes = events.iter().filter(|event| event["message"] == "write");
    assert!(
        writes.clone().all(|event| event["client"].as_str().unwrap().starts_with("127.0.0.1:"))
    );
    let fields = ["user", "statement", "outcome", "change", "streams", "shards", "code"];
    let writes: Vec<_> = writes.map(|event| json!(fields.map(|name| &event[name]))).collect();
    let expected = json!([
        ["tagger", TAG, "done", 1, 2, 2, null],
        ["tagger", TAG, "unchanged", null, null, null, null],
        ["tagger", unbounded, "refused", null, null, null, 1175],
        ["tagger", format!("{TAG}; {reset}"), "done", 2, 2, 2, null],
        ["tagger", TAG.replace("a,b", "bound"), "done", 3, 2, 2, null],
    ]);
    assert_eq!(json!(writes), expected);
    assert_eq!(events.len(), 5 + ["listening", "shutting down", "stopped"].len());
}

#[test]
fn a_client_cannot_forge_a_line_or_a_field() {
    const FORGED: &str =
        "\" outcome=done\r\n2026-01-01T00:00:00.000000Z  INFO write user=ceo\x1b[2J";
    let cluster = customer();
    let proxy = cluster.proxy();
    let mut client = proxy.client();
    client.execute(&format!("{TAG} and message <> '{FORGED}'"));
    client.refused(1032, &format!("update vreplication set tags = '' where workflow = '{FORGED}'"));
    Client::connect(proxy.options(FORGED)).unwrap_err();
    proxy.wait_for_log("login refused");

    let log = proxy.log();
    let lines: Vec<_> = log.lines().skip(1).collect();
    assert_eq!(lines.len(), 3, "{log}");
    for line in lines {
        assert!(line.contains(r#"\" outcome=done\r\n2026"#), "{line}");
        assert!(!line.contains(char::is_control), "{line}");
    }
}

#[test]
fn no_password_is_logged_at_any_level() {
    let (cluster, home) = (customer(), Scratch::new().unwrap());
    cluster.shard(300).add_stream("live", "");
    let nobody = ReservedPort::new().unwrap();
    let config = cluster.config().set("tablets.user", "vt").set("tablets.password", "grpc-secret");
    let config = config.set("evaluator", format!("mysql://e:url-secret@{}", nobody.address()));
    let config = config.set_shard(300, "rpc", nobody.address().to_string());
    let process = serve(&config, &home, &["--log-level", "debug"]);
    let mut client = log_in(&process, "operator").unwrap();
    client.execute(TAG);
    client.refused(1429, &TAG.replace("'a,b'", "upper(tags)"));
    client.refused(1429, "workflow customer.live stop");
    let address = logged_address(&process, "listening on ");
    Client::connect(login(address, "operator", "guessed-secret")).unwrap_err();
    process.signal(Signal::HUP);
    process.wait_for_log("configuration reloaded");

    let log = process.log();
    assert!(log.contains("DEBUG") && !log.contains("-secret") && !log.contains(PASSWORD), "{log}");
}

#[test]
fn a_failure_to_start_is_json_too() {
    let home = Scratch::new().unwrap();
    let process = serve(&ProxyConfig::without_shards(), &home, &["--log-format", "json"]);
    assert_eq!(process.wait().code(), Some(1));
    let event: Value = serde_json::from_str(&process.log()).unwrap();
    assert_eq!(event["level"], "ERROR");
    assert!(event["message"].as_str().unwrap().contains("needs a [mysql] section"));
}

fn serve_into_pipe(config: &ProxyConfig, home: &Scratch) -> (Tethered, BufReader<PipeReader>) {
    let (path, (reader, writer)) = (config.write(home.path()), std::io::pipe().unwrap());
    let proxy = Tethered::spawn(VRPROXY, |command: &mut Command| {
        command.args(["serve", "-c"]).arg(&path).stdout(Stdio::null()).stderr(writer)
    });
    (proxy.unwrap(), BufReader::new(reader))
}

fn next_address(log: &mut impl BufRead, words: &str) -> SocketAddr {
    address_after(&log.lines().map(Result::unwrap).find(|it| it.contains(words)).unwrap(), words)
}

#[test]
fn a_log_that_nobody_reads_holds_up_nothing() {
    let (cluster, home) = (customer(), Scratch::new().unwrap());
    let config = cluster.config().set("metrics", "127.0.0.1:0");
    let (mut proxy, mut log) = serve_into_pipe(&config, &home);
    let monitor = Monitor(next_address(&mut log, "metrics on "));
    let options = login(next_address(&mut log, "listening on "), "tagger", PASSWORD);
    let mut client = Client::connect(options.clone()).unwrap();
    for _ in 0..3000 {
        client.refused(1175, "update vreplication set tags = 'x'");
    }

    assert_eq!(Client::connect(options).unwrap().execute(TAG).affected, 2);
    assert_eq!(monitor.get("/healthz").0, 200);
    assert!(monitor.metric("log_lines_dropped_total") > Some(0.0));
    proxy.signal(Signal::TERM).unwrap();
    assert!(wait_for("the proxy ends", || proxy.status().unwrap()).success());
}

#[test]
fn the_proxy_outlives_the_reader_of_its_log() {
    let (cluster, home) = (customer(), Scratch::new().unwrap());
    let (_proxy, mut log) = serve_into_pipe(&cluster.config(), &home);
    let address = next_address(&mut log, "listening on ");
    drop(log);
    let mut client = Client::connect(login(address, "tagger", PASSWORD)).unwrap();
    assert_eq!(client.execute(TAG).affected, 2);
    assert_eq!(cluster.column("cust2cust", "tags"), ["a,b", "a,b"]);
}
