//! What the integration tests share: sample shards on real MySQL, the real `vrproxy` binary in
//! front of them, a client, and ways to break things.
//!
//! Everything here blocks and panics on a surprise, so a test is a plain `#[test]` function:
//!
//! ```ignore
//! let cluster = Cluster::start();
//! let proxy = cluster.proxy();
//! let before = cluster.snapshot();
//! let done = proxy.client().execute("update vreplication set tags = 'a' where workflow = 'sales'");
//! assert_eq!(done.affected, 2);
//! cluster.assert_changes(&before, &["commerce/0/5 tags=a", "commerce/0/6 tags=a"]);
//! ```

// Each test binary uses a part of this module.
#![allow(dead_code, unused_imports)]

mod client;
mod cluster;
mod proxy;
mod relay;
mod server;
mod snapshot;

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use client::{Client, Done, Failure, Table, Warning, text};
pub use cluster::{Cluster, ClusterBuilder, Shard};
pub use proxy::{PASSWORD, Process, Proxy, ProxyConfig, VRPROXY};
pub use relay::{Direction, Relay, Verdict};
pub use rustix::process::Signal;
pub use server::{Server, mariadb, mysql};
pub use snapshot::Snapshot;
pub use vrproxy::sandbox::{Moment, ReservedPort, Scratch, Tablet, Tethered, login};

/// How long a test waits for something that should happen soon, on a machine that may be busy.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// The runtime behind the blocking helpers. Spawn mock servers on it.
pub fn runtime() -> &'static tokio::runtime::Runtime {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
    });
    &RUNTIME
}

/// Runs a future to its end.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    runtime().block_on(future)
}

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Waits until `probe` finds something, and returns it.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        // At most five probes a second: InnoDB refreshes `innodb_trx` only after 100 ms unread.
        let pause = start.elapsed() / 4;
        std::thread::sleep(pause.clamp(Duration::from_millis(5), Duration::from_millis(200)));
    }
}

/// The body of a page on a server of the test's own.
pub fn http_get(server: SocketAddr, path: &str) -> String {
    let (mut socket, mut response) = (TcpStream::connect(server).unwrap(), String::new());
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    socket.read_to_string(&mut response).unwrap();
    response.split_once("\r\n\r\n").unwrap().1.into()
}

/// The checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The folder into which `scripts/test` installs programs.
pub fn tools() -> PathBuf {
    std::env::var_os("VRPROXY_TOOLS").map_or_else(|| root().join(".tools"), PathBuf::from)
}
