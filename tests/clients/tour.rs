//! The tour that every client's program makes, and how it is judged.
//!
//! A program reflects the table where its client can, reads `cust2cust`, has an unbounded UPDATE
//! refused, tags `cust2cust` with bound parameters, commits a tag on `sales`, and rolls one back on
//! `pii_customer`. An ORM then saves the streams of `move_events` as objects. The program prints
//! what it saw; the test compares that, and every value on the shards.

use std::fs::{self, File};
use std::path::PathBuf;

use crate::support::*;

/// Has a quote, a backslash, and characters of two and of four bytes.
pub const AWKWARD_TAG: &str = r"l'été\🙂";

/// How a client's tour differs from the common one. In a line, `…` stands for any text.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    pub first: &'static [&'static str],
    pub last: &'static [&'static str],
    /// Whether it tags the streams of `move_events` as `saved`.
    pub saves: bool,
    /// Whether the proxy requires TLS, with the certificate in `./cert.pem`.
    pub tls: bool,
}

/// A cluster and a proxy for one client.
pub struct Tour {
    proxy: Proxy,
    cluster: Cluster,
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
        Self { proxy: config.start(), before: cluster.snapshot(), cluster, extras, home }
    }

    /// Fills in `USER:PASSWORD` and `ADDRESS`.
    pub fn url(&self, template: &str) -> String {
        let address = self.proxy.address().to_string();
        template
            .replace("USER:PASSWORD", &format!("tagger:{PASSWORD}"))
            .replace("ADDRESS", &address)
    }

    /// Runs a program to a successful end, and returns its standard output.
    pub fn run(&self, program: PathBuf, arguments: &[&str]) -> String {
        let home = &self.home;
        let output = home.path().join("output");
        let process = Process::spawn(program, |command| {
            command.args(arguments.iter().map(|argument| self.url(argument)));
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

fn matches(line: &str, pattern: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('…') else { return line == pattern };
    line.strip_prefix(start).is_some_and(|rest| {
        (0..=rest.len()).filter_map(|skip| rest.get(skip..)).any(|rest| matches(rest, pattern))
    })
}
