//! The binary that is measured, and what it takes of memory and processor time.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::client::{Answer, Connection};
use crate::report::proc_value;
use crate::support::{Client, PASSWORD, Process, ProxyConfig, Scratch, VRPROXY, login};

/// A `vrproxy serve` with a new SQLite journal, and a client that has logged in to it.
pub struct Proxy {
    client: Connection,
    process: Process,
    address: SocketAddr,
    home: Scratch,
}

/// `$VRPROXY_BIN`, or the one that was built with the benchmark.
fn binary() -> PathBuf {
    std::env::var_os("VRPROXY_BIN").unwrap_or(VRPROXY.into()).into()
}

impl Proxy {
    /// With the monitor and the limits as they are by default.
    pub fn start(config: &ProxyConfig) -> Self {
        Self::spawn(&binary(), config.clone().unset("monitor"))
    }

    /// The same from `$VRPROXY_BASELINE`, if that is set.
    pub fn baseline(config: &ProxyConfig) -> Option<Self> {
        let binary = std::env::var_os("VRPROXY_BASELINE")?;
        Some(Self::spawn(binary.as_ref(), config.clone().unset("monitor")))
    }

    pub fn without_monitor(config: &ProxyConfig) -> Self {
        Self::spawn(&binary(), config.clone().set("monitor.interval", "0s"))
    }

    fn spawn(binary: &Path, config: ProxyConfig) -> Self {
        const READY: &str = "listening on ";
        let binary =
            binary.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", binary.display()));
        let home = Scratch::new().unwrap();
        let path = config.unset("limits").write(home.path());
        let process =
            Process::spawn(binary, |command| command.args(["serve", "--config"]).arg(path));
        let line = process.wait_for_log(READY);
        let address = line.split_once(READY).unwrap().1.split(' ').next().unwrap().parse().unwrap();
        eprintln!("  vrproxy is process {}", process.id());
        Self { client: connect(address), process, address, home }
    }

    /// Runs a statement that must succeed.
    pub fn run(&mut self, sql: &str) -> Answer {
        self.client.run(sql)
    }

    pub fn another_client(&self) -> Connection {
        connect(self.address)
    }

    /// A client that outlives the proxy without a panic.
    pub fn client_as(&self, user: &str) -> Client {
        Client::connect(login(self.address, user, PASSWORD)).unwrap()
    }

    pub fn journal(&self) -> PathBuf {
        self.home.path().join("vrproxy.db")
    }

    /// What all its threads have used so far, to a hundredth of a second.
    pub fn processor_time(&self) -> Duration {
        let stat = proc_value(&format!("{}/stat", self.process.id()), "");
        let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
        Duration::from_millis(user_and_system.map(|ticks| 10 * ticks.parse::<u64>().unwrap()).sum())
    }

    /// Resident memory, in KiB.
    pub fn resident(&self) -> f64 {
        self.status("VmRSS:")
    }

    /// The most that has been resident, in KiB.
    pub fn peak(&self) -> f64 {
        self.status("VmHWM:")
    }

    fn status(&self, key: &str) -> f64 {
        let value = proc_value(&format!("{}/status", self.process.id()), key);
        value.trim_end_matches(" kB").parse().unwrap()
    }
}

fn connect(address: SocketAddr) -> Connection {
    Connection::open(address, "operator", PASSWORD)
}
