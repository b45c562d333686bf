//! Running `vrproxy check`, and reading what it prints.

use std::process::Command;

use crate::support::{ProxyConfig, Scratch, VRPROXY};

pub struct Checked {
    pub passed: bool,
    pub text: String,
}

impl Checked {
    /// Runs the check, and asserts that it leaves no journal behind.
    #[track_caller]
    pub fn run(config: &ProxyConfig) -> Self {
        let home = Scratch::new().unwrap();
        let path = config.write(home.path());
        let output = Command::new(VRPROXY).args(["check", "--config"]).arg(path).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(!text.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(home.path().read_dir().unwrap().count(), 1, "check wrote a file");
        assert!(!text.contains("shard-secret"), "{text}");
        Self { passed: output.status.success(), text }
    }

    /// Asserts that exactly these shards or servers have a fault, and that the exit status agrees.
    #[track_caller]
    pub fn assert_faults(&self, subjects: &[&str]) -> &Self {
        let faulty = self.text.lines().filter_map(|line| line.strip_prefix("FAULT"));
        let faulty: Vec<_> = faulty.map(subject).collect();
        assert_eq!(faulty, subjects, "{}", self.text);
        assert_eq!(self.passed, subjects.is_empty(), "{}", self.text);
        self
    }

    /// Asserts that what is said of one shard or server holds `words`.
    #[track_caller]
    pub fn assert_says(&self, of: &str, words: &str) -> &Self {
        assert!(self.section(of).join("\n").contains(words), "{words:?} of {of}:\n{}", self.text);
        self
    }

    /// The SQL that is printed for a shard, as one script with its placeholders filled in.
    pub fn statements(&self, of: &str) -> String {
        let lines = self.section(of).into_iter().map(str::trim);
        let script = lines.filter(|line| line.ends_with(';')).collect::<Vec<_>>().join("\n");
        script.replace("<password>", "shard-secret").replace("<proxy host>", "127.0.0.1")
    }

    fn section(&self, of: &str) -> Vec<&str> {
        let heads = |line: &str| line.split_once(' ').is_some_and(|(_, rest)| subject(rest) == of);
        let mut lines = self.text.lines().skip_while(|line| !heads(line));
        lines.next().into_iter().chain(lines.take_while(|line| line.starts_with(' '))).collect()
    }
}

/// `customer/-80`, `vtctld` or `evaluator`, from what follows a line's verdict.
fn subject(line: &str) -> &str {
    line.trim_start().split([' ', ':']).next().unwrap()
}
