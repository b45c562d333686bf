//! Percona Toolkit, whose tools ask a server about itself before they read it.

use std::fs;

use crate::support::*;

#[test]
fn pt_archiver_copies_every_stream_to_a_file() {
    let (cluster, folder) = (Cluster::start(), Scratch::new().unwrap());
    let (proxy, file) = (cluster.proxy(), folder.path().join("streams"));
    let port = proxy.address().port();
    let source =
        format!("h=127.0.0.1,P={port},u=reader,p={PASSWORD},D=_vt,t=vreplication,A=utf8mb4");
    let archiver = Process::spawn("pt-archiver", |command| {
        command.args([
            "--no-version-check",
            "--no-delete",
            "--no-safe-auto-increment",
            "--limit=5",
        ]);
        command.args(["--where=true", "--columns=stream_key,workflow", "--source", &source]);
        command.arg("--file").arg(&file).env("HOME", folder.path())
    });
    assert!(archiver.wait().success(), "{}", archiver.log());
    let copied = fs::read_to_string(file).unwrap().replace('\t', "|");
    let streams = proxy.client().lines("select stream_key, workflow from vreplication order by 1");
    assert_eq!(
        (streams.len(), copied.lines().collect::<Vec<_>>()),
        (17, streams.iter().map(String::as_str).collect())
    );
}

#[test]
fn pt_config_diff_finds_the_limit_in_which_two_proxies_differ() {
    let (cluster, home) = (Cluster::builder().only(&[100]).start(), Scratch::new().unwrap());
    let proxies = [7, 9].map(|limit| cluster.config().set("limits.connections", limit).start());
    let dsn =
        |proxy: &Proxy| format!("h=127.0.0.1,P={},u=reader,p={PASSWORD}", proxy.address().port());
    let diff = Process::spawn("pt-config-diff", |command| {
        command.arg("--no-version-check").args(proxies.iter().map(dsn)).env("HOME", home.path())
    });
    diff.wait();
    let is_limit = |line: &str| line.split_whitespace().eq(["max_connections", "7", "9"]);
    assert!(diff.log().lines().any(is_limit), "{}", diff.log());
}
