//! The MySQL protocol, against the real binary and real shards: packet by packet, beside plain MySQL,
//! and through the command-line clients.

#[path = "../support/mod.rs"]
mod support;

mod cli;
mod commands;
mod compression;
mod cursors;
mod defects;
mod limits;
mod login;
mod malformed;
mod memory;
mod raw;
mod tls;
mod values;

use support::{Cluster, Proxy, ProxyConfig};

/// Tags both streams of the sample workflow `sales`.
const TAG_SALES: &str = "update vreplication set tags = 'a' where workflow = 'sales'";
/// What [`TAG_SALES`] changes.
const SALES_TAGGED: &[&str] = &["commerce/0/5 tags=a", "commerce/0/6 tags=a"];

/// The shard commerce/0, and a proxy in front of it.
fn start() -> (Cluster, Proxy) {
    start_with(|config| config)
}

fn start_with(adjust: impl FnOnce(ProxyConfig) -> ProxyConfig) -> (Cluster, Proxy) {
    let cluster = Cluster::builder().only(&[100]).start();
    let proxy = adjust(cluster.config()).start();
    (cluster, proxy)
}

/// Whether the shard is running a `SLEEP` for the proxy.
fn is_sleeping(cluster: &Cluster) -> bool {
    cluster.running_statements().iter().any(|sql| sql.to_lowercase().contains("sleep"))
}
