//! `vrproxy demo` as a newcomer meets it: what it prints works, and nothing stays behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

/// A demo whose temporary files, and so whose processes, can be told from all others.
pub struct Demo {
    pub process: Process,
    pub temporary: Scratch,
}

impl Demo {
    fn start(mysqld: &Path, listen: &str) -> Self {
        let temporary = Scratch::new().unwrap();
        let process = Process::spawn(VRPROXY, |command| {
            command.args(["demo", "--listen", listen]).current_dir(temporary.path());
            command.env("MYSQLD", mysqld).env("TMPDIR", temporary.path())
        });
        Self { process, temporary }
    }

    /// The command lines that mention the demo's files.
    pub fn processes(&self) -> Vec<String> {
        let all = Command::new("ps").args(["-A", "-ww", "-o", "args"]).output().unwrap();
        let folder = format!("{}/", self.temporary.path().display());
        let all = String::from_utf8_lossy(&all.stdout);
        all.lines().filter(|line| line.contains(&folder)).map(String::from).collect()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.temporary.path()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// Checks the tour, pastes the line that it ends with, and tries each suggestion.
    fn follow(&self) {
        self.process.wait_for_log("Ctrl-C");
        let output = self.process.log();
        let (before, after) = output.split_once("Query OK, 2 rows affected").unwrap();
        let tags = |text: &str| -> Vec<String> {
            let streams = text.lines().filter(|line| line.starts_with("  customer/"));
            streams.map(|line| line.split_whitespace().last().unwrap().to_owned()).collect()
        };
        assert_eq!([tags(before), tags(after)], [["reshard"; 2], ["a,b"; 2]]);
        let is_server = |line: &&String| line.contains("--port=") && !line.starts_with("/bin/sh");
        assert_eq!(self.processes().iter().filter(is_server).count(), 4);

        let client = output.lines().find(|line| line.contains(" -P ")).unwrap();
        let paste = |sql: &str| {
            let script = format!("{client} -N -e \"$0\"");
            let result = Command::new("sh").args(["-c", &script, sql]).output().unwrap();
            assert!(result.status.success(), "{sql}\n{}", String::from_utf8_lossy(&result.stderr));
            String::from_utf8(result.stdout).unwrap()
        };
        let nightly =
            "select status, count(*) from vreplication where has_tag(tags, 'nightly') group by 1";
        let suggestions = after.lines().filter(|line| line.ends_with(';'));
        let statuses: Vec<_> = suggestions.map(&paste).map(|_| paste(nightly)).collect();
        assert_eq!(
            statuses,
            ["Running", "Running", "Stopped", "Stopped", "Running", "Running", "Running"]
                .map(|s| format!("{s}\t4\n"))
        );

        let cookbook = fs::read_to_string(root().join("docs/cookbook.md")).unwrap();
        for recipe in cookbook.split("```sql").skip(1).filter(|recipe| !recipe.contains("UNDO")) {
            paste(recipe.split_once("```").unwrap().0);
        }
        for table in
            ["vreplication", "vreplication_log", "copy_state", "vrproxy.tags", "vrproxy.shards"]
        {
            assert_ne!(paste(&format!("select distinct * from {table}")), "");
        }
        let catalogue = "select count(*) from information_schema.columns where table_schema = '_vt' \
                         and table_name like 'vreplication' and column_name = 'TAGS'";
        assert_eq!(paste(catalogue), "1\n");
    }

    fn interrupt(&self) {
        self.process.signal(Signal::INT);
        assert!(self.process.wait().success());
        assert_eq!(self.files(), Vec::<PathBuf>::new());
        assert_eq!(self.processes(), [""; 0]);
    }
}

#[test]
fn on_mysql_ctrl_c_leaves_nothing() {
    let demo = Demo::start(mysql().program(), "127.0.0.1:0");
    demo.follow();
    demo.interrupt();
}

#[test]
fn on_mariadb_even_sigkill_leaves_nothing() {
    let demo = Demo::start(&mariadb(), "127.0.0.1:0");
    demo.follow();
    demo.process.kill();
    eventually("all is cleaned up", || demo.processes().is_empty() && demo.files().is_empty());
}

#[test]
fn ctrl_c_while_it_starts_leaves_nothing() {
    let demo = Demo::start(mysql().program(), "127.0.0.1:0");
    eventually("mysqld runs", || demo.processes().iter().any(|line| line.contains("--datadir")));
    demo.interrupt();
}

#[test]
fn it_says_why_it_cannot_run() {
    // There is no server to start, so neither case gets as far as listening.
    let missing = Path::new("/nonexistent/mysqld");
    for (listen, cause) in [("127.0.0.1:0", "/nonexistent/mysqld"), ("0.0.0.0:0", "loopback only")]
    {
        let demo = Demo::start(missing, listen);
        assert!(!demo.process.wait().success());
        assert!(demo.process.log().contains(cause), "{}", demo.process.log());
    }
}
