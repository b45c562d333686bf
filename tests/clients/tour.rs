//! The tour that every client's program makes, and how it is judged.
//!
//! A program reflects the table where its client can, reads `cust2cust`, has an unbounded UPDATE
//! refused, tags `cust2cust` with bound parameters, commits a tag on `sales`, and rolls one back on
//! `pii_customer`. An ORM then saves the streams of `move_events` as objects. The program prints
//! what it saw; the test compares that, and every value on the shards.
//!
//! A driver's program first prints the answer to [`EVERY_ROW`] as its driver decodes it, and makes
//! the whole tour on [plain MySQL](crate::plain) too, where it must print the same.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::Path;

use crate::plain;
use crate::support::*;

/// Has a quote, a backslash, and characters of two and of four bytes.
pub const AWKWARD_TAG: &str = r"l'été\🙂";

/// All 17 streams, with a value of each kind. Its parameter is the empty string.
const EVERY_ROW: &str = "select stream_key, id, source, nullif(tags, '') as tags, max_tps, defer_secondary_keys, \
    overrides, from_unixtime(time_updated) as updated, id / 8 as exact, id / 8e0 as inexact, \
    sec_to_time(id) as clock from vreplication where workflow <> ? order by stream_key";

/// How a client's tour differs from the common one. In a line, `…` stands for any text.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub first: &'static [&'static str],
    pub last: &'static [&'static str],
    /// Whether it tags the streams of `move_events` as `saved`.
    pub saves: bool,
    /// Whether the proxy requires TLS, with the certificate in `./cert.pem`.
    pub tls: bool,
    /// Whether it prints [`EVERY_ROW`], and is compared with its tour of plain MySQL.
    pub compared: bool,
    /// What it must send for its mode to be in effect, in lower case.
    pub sends: &'static str,
}

/// A cluster and a proxy for one client.
pub struct Tour {
    _proxy: Proxy,
    cluster: Cluster,
    /// Between the client and the proxy.
    relay: Relay,
    /// The database on plain MySQL.
    copy: Option<String>,
    before: Snapshot,
    extras: Extras,
    /// The program's home and working directory.
    home: Scratch,
}

impl Tour {
    pub fn start(extras: Extras) -> Self {
        let (cluster, home) = (Cluster::start(), Scratch::new().unwrap());
        let mut config = cluster.config();
        if extras.tls {
            let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
            let (cert, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
            for (name, pem) in [("cert", cert), ("key", key)] {
                let path = home.path().join(format!("{name}.pem"));
                fs::write(&path, pem).unwrap();
                config = config.set(&format!("tls.{name}"), path.to_str().unwrap());
            }
            config = config.set("tls.required", true);
        }
        let (proxy, before) = (config.start(), cluster.snapshot());
        let copy = extras.compared.then(|| plain::copy_streams(&proxy));
        Self {
            relay: Relay::to(proxy.address()),
            _proxy: proxy,
            copy,
            before,
            cluster,
            extras,
            home,
        }
    }

    /// Fills in `USER`, `PASSWORD`, `ADDRESS` and `DATABASE`.
    pub fn url(&self, template: &str) -> String {
        fill(template, "tagger", self.relay.address(), "_vt")
    }

    /// Has a program make the tour, and judges it.
    pub fn take(&self, program: &Path, arguments: &[&str]) {
        let transcript = self.run(program, arguments.iter().map(|it| self.url(it)));
        let (rows, rest): (Vec<_>, Vec<_>) =
            transcript.lines().partition(|it| it.starts_with("row: "));
        if let Some(copy) = &self.copy {
            let address = plain::server().address();
            let expected =
                self.run(program, arguments.iter().map(|it| fill(it, copy, address, copy)));
            assert_eq!(comparable(&transcript), comparable(&expected));
            assert_eq!(rows.len(), 17);
        }
        self.judge(&rest.join("\n"));
        let sends = self.extras.sends;
        assert!(self.relay.take_sent().contains(sends), "it has not sent {sends:?}");
    }

    /// Runs a program to a successful end, and returns its standard output.
    fn run(&self, program: &Path, arguments: impl Iterator<Item = String>) -> String {
        let home = &self.home;
        let output = home.path().join("output");
        let process = Process::spawn(program, |command| {
            command.args(arguments).env("EVERY_ROW", EVERY_ROW);
            command.current_dir(home.path()).env("HOME", home.path()).env("LC_ALL", "C.UTF-8");
            command.stdout(File::create(&output).unwrap())
        });
        let status = process.wait();
        let output = fs::read_to_string(output).unwrap();
        assert!(status.success(), "{status}, after:\n{output}");
        output
    }

    pub fn judge(&self, transcript: &str) {
        let extras = self.extras;
        let common = [
            "read: customer/-80/1 1 Stopped",
            "read: customer/80-/1 1 Stopped",
            "refused: 1175 …workflow…",
            "tagged: 2",
            "before commit: committed",
            "after rollback: pii,nightly",
        ];
        let expected = [extras.first, &common, extras.last].concat();
        let lines: Vec<_> = transcript.lines().collect();
        assert!(
            lines.len() == expected.len()
                && lines.iter().zip(&expected).all(|(line, pattern)| matches(line, pattern)),
            "printed:\n{transcript}\nexpected:\n{}",
            expected.join("\n")
        );

        let tagged = ["-80", "80-"].map(|shard| format!("customer/{shard}/1 tags={AWKWARD_TAG}"));
        let mut changes = vec!["commerce/0/5 tags=committed", "commerce/0/6 tags=committed"];
        changes.extend(tagged.iter().map(String::as_str));
        if extras.saves {
            changes.extend(["customer/-80/3 tags=saved", "customer/80-/3 tags=saved"]);
        }
        self.cluster.assert_changes(&self.before, &changes);
    }
}

fn fill(template: &str, user: &str, address: SocketAddr, database: &str) -> String {
    let named = template.replace("USER", user).replace("DATABASE", database);
    named.replace("ADDRESS", &address.to_string()).replace("PASSWORD", PASSWORD)
}

/// Leaves out what is the proxy's own: the words of a refusal, and a tag that it has tidied.
fn comparable(transcript: &str) -> Vec<&str> {
    let lines = transcript.lines().filter(|line| !line.starts_with("edited: "));
    lines
        .map(|line| if line.starts_with("refused: 1175 ") { "refused: 1175" } else { line })
        .collect()
}

fn matches(line: &str, pattern: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('…') else { return line == pattern };
    line.strip_prefix(start).is_some_and(|rest| {
        (0..=rest.len()).filter_map(|skip| rest.get(skip..)).any(|rest| matches(rest, pattern))
    })
}
