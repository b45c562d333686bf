//! The real binary as a service: its command line, log, metrics, health and signals.

#[path = "../support/mod.rs"]
mod support;

mod certificates;
mod command_line;
mod log;
#[cfg(target_os = "linux")]
mod memory;
mod monitoring;
mod prometheus;
mod reload;
mod setup;
mod shutdown;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use support::*;

const TAG: &str = "update _vt.vreplication set tags = 'a,b' \
                   where workflow = 'cust2cust' and keyspace = 'customer'";

/// The two shards of `cust2cust`.
fn customer() -> Cluster {
    Cluster::builder().only(&[300, 400]).start()
}

/// The address that follows `words` in a process's log.
fn logged_address(process: &Process, words: &str) -> SocketAddr {
    address_after(&process.wait_for_log(words), words)
}

fn address_after(line: &str, words: &str) -> SocketAddr {
    line.split_once(words).unwrap().1.split([' ', '"']).next().unwrap().parse().unwrap()
}

/// A proxy's HTTP port.
struct Monitor(SocketAddr);

impl Monitor {
    /// Starts a proxy that has one.
    fn start(config: ProxyConfig) -> (Proxy, Self) {
        let proxy = config.set("metrics", "127.0.0.1:0").start();
        let monitor = Self(logged_address(&proxy, "metrics on "));
        (proxy, monitor)
    }

    /// The whole response to these bytes.
    fn exchange(&self, request: &[u8]) -> String {
        let mut socket = TcpStream::connect(self.0).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.write_all(request).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    }

    /// A page's status and body.
    fn get(&self, path: &str) -> (u16, String) {
        let response = self.exchange(format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes());
        (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.into())
    }

    /// The value of one series, such as `connections`, if it exists yet.
    fn metric(&self, series: &str) -> Option<f64> {
        let (page, name) = (self.get("/metrics").1, format!("vrproxy_{series} "));
        page.lines().find_map(|line| line.strip_prefix(&name)).map(|value| value.parse().unwrap())
    }
}

/// Makes a relay hang or cut at a COMMIT. The receiver hears when it has.
fn at_commit(relay: &Relay, verdict: Verdict) -> std::sync::mpsc::Receiver<()> {
    let (held, receiver) = std::sync::mpsc::channel();
    relay.intercept(move |_, direction, bytes| {
        if direction == Direction::ToServer && bytes.get(5..17) == Some(b"/* commit */") {
            let _ = held.send(());
            return verdict;
        }
        Verdict::Pass
    });
    receiver
}
