//! The real `vrproxy` binary: its configuration, its log, its signals.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Mutex;

use mysql_async::OptsBuilder;
use toml::{Table, Value};

use super::{Client, Relay, Scratch, Signal, Tethered, login, wait_for};

/// The binary under test.
pub const VRPROXY: &str = env!("CARGO_BIN_EXE_vrproxy");

/// The password of every user in a [`ProxyConfig`].
pub const PASSWORD: &str = "open-sesame";

/// A configuration file. It has the users `reader`, `tagger` and `operator`, a free port, a SQLite
/// journal for each proxy started from it, time limits that suit a busy machine, and no
/// rounds of the monitor, which would disturb the tests that count or hold up statements.
#[derive(Clone, Debug)]
pub struct ProxyConfig(pub Table);

impl ProxyConfig {
    /// Lacks `[mysql]`, and `[[shards]]` or `[vitess]`.
    pub fn without_shards() -> Self {
        let base = toml::toml! {
            listen = "127.0.0.1:0"
            users = []
            [monitor]
            interval = "0s"
            [limits]
            shard_timeout = "30s"
            lock_timeout = "10s"
            statement_timeout = "90s"
            login_timeout = "60s"
            turn_timeout = "60s"
        };
        ["reader", "tagger", "operator"]
            .into_iter()
            .fold(Self(base), |config, role| config.user(role, role, &[]))
    }

    /// Sets a key, as `limits.shard_timeout`.
    pub fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        let (table, key) = self.parent(path);
        table.insert(key.into(), value.into());
        self
    }

    pub fn unset(mut self, path: &str) -> Self {
        let (table, key) = self.parent(path);
        table.remove(key);
        self
    }

    /// Adds a user. No `keyspaces` means all of them.
    pub fn user(mut self, name: &str, role: &str, keyspaces: &[&str]) -> Self {
        let mut user = toml::toml! { name = name  password = PASSWORD  role = role };
        if !keyspaces.is_empty() {
            user.insert("keyspaces".into(), keyspaces.to_vec().into());
        }
        self.0["users"].as_array_mut().unwrap().push(user.into());
        self
    }

    /// Sets a key in the `[[shards]]` entry of tablet `zone1-<uid>`.
    pub fn set_shard(mut self, uid: u32, key: &str, value: impl Into<Value>) -> Self {
        self.shard(uid).insert(key.into(), value.into());
        self
    }

    pub fn unset_shard(mut self, uid: u32, key: &str) -> Self {
        self.shard(uid).remove(key);
        self
    }

    /// Reaches a shard's MySQL through a relay.
    pub fn via(self, uid: u32, relay: &Relay) -> Self {
        self.set_shard(uid, "mysql", relay.address().to_string())
    }

    /// Writes `vrproxy.toml` into `folder`, with the journal beside it unless one is set.
    pub fn write(&self, folder: &Path) -> PathBuf {
        let mut table = self.0.clone();
        let journal = folder.join("vrproxy.db");
        table.entry("journal").or_insert(journal.to_str().unwrap().into());
        let path = folder.join("vrproxy.toml");
        fs::write(&path, table.to_string()).unwrap();
        path
    }

    /// Runs `vrproxy serve`, or that of `$VRPROXY_BIN`, and waits until it listens.
    pub fn start(&self) -> Proxy {
        let home = Scratch::new().unwrap();
        self.write(home.path());
        let (process, address) = serve(home.path());
        Proxy { process, address, home }
    }

    fn parent<'a>(&mut self, path: &'a str) -> (&mut Table, &'a str) {
        let mut keys = path.split('.');
        let last = keys.next_back().unwrap();
        let table = keys.fold(&mut self.0, |table, key| {
            table.entry(key).or_insert(Table::new().into()).as_table_mut().unwrap()
        });
        (table, last)
    }

    fn shard(&mut self, uid: u32) -> &mut Table {
        let alias = Value::from(format!("zone1-{uid}"));
        let mut shards = self.0["shards"].as_array_mut().unwrap().iter_mut();
        shards.find(|shard| shard["tablet"] == alias).unwrap().as_table_mut().unwrap()
    }
}

/// Any program, with its output in a log. It ends with the test, which prints the log if it fails.
pub struct Process {
    child: Mutex<Tethered>,
    logs: Scratch,
}

impl Process {
    pub fn spawn(
        program: impl AsRef<OsStr>,
        configure: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let logs = Scratch::new().unwrap();
        let log = File::create(logs.path().join("log")).unwrap();
        let child = Tethered::spawn(program, |command| {
            configure(command.stdout(log.try_clone().unwrap()).stderr(log))
        });
        Self { child: Mutex::new(child.unwrap()), logs }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// A size from Linux's `/proc/<id>/status`, such as `VmHWM`.
    pub fn status_bytes(&self, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        1024 * line.trim_matches(|it: char| !it.is_ascii_digit()).parse::<u64>().unwrap()
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join("log")).unwrap()).into_owned()
    }

    /// Waits for a whole line that holds `words`, and returns the first.
    #[track_caller]
    pub fn wait_for_log(&self, words: &str) -> String {
        wait_for(&format!("the log says {words:?}"), || {
            let (status, log) = (self.status(), self.log());
            let mut lines = log.split_inclusive('\n');
            let line = lines.find(|line| line.contains(words) && line.ends_with('\n'));
            assert!(line.is_some() || status.is_none(), "ended before saying {words:?}");
            line.map(|line| line.trim_end().to_owned())
        })
    }

    pub fn signal(&self, signal: Signal) {
        self.child.lock().unwrap().signal(signal).unwrap();
    }

    /// How the program ended, or `None` while it runs.
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().status().unwrap()
    }

    /// Waits for the program to end.
    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        wait_for("the process ends", || self.status())
    }

    /// SIGKILL, and waits for the end.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of a process's log");
            for line in &lines[lines.len().saturating_sub(30)..] {
                eprintln!("{line:.600}");
            }
        }
    }
}

/// A running `vrproxy serve`. It has the methods of [`Process`] too.
pub struct Proxy {
    process: Process,
    address: SocketAddr,
    home: Scratch,
}

impl Proxy {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The working directory, which holds `vrproxy.toml` and `vrproxy.db`.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// How to log in as `user`, to adjust for [`Client::connect`].
    pub fn options(&self, user: &str) -> OptsBuilder {
        login(self.address, user, PASSWORD)
    }

    /// Logs in as `operator`.
    #[track_caller]
    pub fn client(&self) -> Client {
        self.client_as("operator")
    }

    #[track_caller]
    pub fn client_as(&self, user: &str) -> Client {
        Client::connect(self.options(user)).unwrap()
    }

    /// Waits until at least `count` statements that hold `words` are running.
    #[track_caller]
    pub fn wait_for_statements(&self, words: &str, count: usize) {
        let mut client = self.client();
        super::eventually(&format!("{count} statements with {words:?} run"), || {
            client.lines("show full processlist").iter().filter(|it| it.contains(words)).count()
                >= count
        });
    }

    /// Replaces the configuration file, for a SIGHUP or a restart to read.
    pub fn rewrite(&self, config: &ProxyConfig) {
        config.write(self.home());
    }

    /// Kills the proxy if it runs, and starts it with the same files, a new log and a new port.
    pub fn restart(&mut self) {
        self.process.kill();
        (self.process, self.address) = serve(self.home.path());
    }
}

impl std::ops::Deref for Proxy {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

fn serve(home: &Path) -> (Process, SocketAddr) {
    const READY: &str = "listening on ";
    let binary = std::env::var_os("VRPROXY_BIN").unwrap_or(VRPROXY.into());
    let process = Process::spawn(binary, |command| {
        command.args(["serve", "--config", "vrproxy.toml"]).current_dir(home)
    });
    let line = process.wait_for_log(READY);
    let rest = line.split_once(READY).unwrap().1;
    let address = rest.split([' ', '"', ',']).next().unwrap().parse().unwrap();
    (process, address)
}
