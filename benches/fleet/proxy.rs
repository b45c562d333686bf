//! The binary that is measured, and what it holds in memory.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::client::{Answer, Connection};
use crate::support::{PASSWORD, Process, ProxyConfig, Scratch, VRPROXY};

/// A `vrproxy serve` with a new SQLite journal, and a client that has logged in to it.
pub struct Proxy {
    client: Connection,
    process: Process,
    address: SocketAddr,
    _home: Scratch,
}

/// `$VRPROXY_BIN`, or the one that was built with the benchmark.
fn binary() -> PathBuf {
    let path = std::env::var_os("VRPROXY_BIN").unwrap_or(VRPROXY.into());
    std::fs::canonicalize(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

impl Proxy {
    pub fn start(config: &ProxyConfig) -> Self {
        const READY: &str = "listening on ";
        let home = Scratch::new().unwrap();
        // The monitor runs as it does by default.
        let path = config.clone().unset("monitor").write(home.path());
        let process =
            Process::spawn(binary(), |command| command.args(["serve", "--config"]).arg(path));
        let line = process.wait_for_log(READY);
        let address = line.split_once(READY).unwrap().1.split(' ').next().unwrap().parse().unwrap();
        eprintln!("  vrproxy is process {}", process.id());
        Self { client: connect(address), process, address, _home: home }
    }

    /// Runs a statement that must succeed.
    pub fn run(&mut self, sql: &str) -> Answer {
        self.client.run(sql)
    }

    pub fn another_client(&self) -> Connection {
        connect(self.address)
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
        let value = crate::report::proc_value(&format!("{}/status", self.process.id()), key);
        value.trim_end_matches(" kB").parse().unwrap()
    }
}

fn connect(address: SocketAddr) -> Connection {
    Connection::open(address, "operator", PASSWORD)
}
