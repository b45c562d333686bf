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
