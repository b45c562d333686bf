//! `scripts/demo --vitess`: real Vitess on loopback, in mid-migration, with the proxy in front.
//!
//! It is built as a test so that it can use the tests' harness, whose processes and files end with
//! this one. `tests/demo/vitess.rs` tests it.

#[allow(dead_code, unused_imports, reason = "the demo uses a part of it")]
#[path = "../harness/mod.rs"]
mod harness;
#[path = "../../support/mod.rs"]
mod support;

mod migration;

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use self::harness::program;
use self::migration::Migration;
use self::support::{Client, Proxy, login, runtime};

const USUAL_ADDRESS: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 15307);
/// The demo user's name, and its password.
const USER: &str = "demo";
const TAG: &str = "update vreplication set tags = 'move' \
                   where workflow in ('customers', 'orders', 'payments')";
const SUGGESTIONS: &str = "\
  select workflow, shard, status, rows_copied, tags from vreplication;
  workflows tagged 'move' status;
  update vreplication set state = 'Stopped' where has_tag(tags, 'move');
  undo change 2;
  workflows tagged 'move' stop;
  workflows tagged 'move' start;
  workflow customer.customers vdiff;
  select * from vrproxy.vdiffs;";

/// Serves MoveTables workflows in mid-copy from a throwaway Vitess cluster.
#[derive(Parser)]
#[command(bin_name = "scripts/demo --vitess")]
struct Arguments {
    /// A loopback address to serve on [default: 127.0.0.1:15307, if free]
    #[arg(long, value_name = "ADDR", value_parser = loopback)]
    listen: Option<SocketAddr>,
}

fn loopback(text: &str) -> Result<SocketAddr, String> {
    let address: SocketAddr = text.parse().map_err(|error| format!("{error}"))?;
    if !address.ip().is_loopback() {
        return Err("the demo's password is no secret, so it listens on loopback only".into());
    }
    TcpListener::bind(address).map(|_| address).map_err(|error| error.to_string())
}

fn main() {
    let Arguments { listen } = Arguments::parse();
    exit_on_signals();
    say(
        "Starting etcd, vtctld and three tablets, each with its MySQL. This takes about a minute ...",
    );
    let migration = Migration::begin();
    let proxy = serve(&migration, listen);

    say(&format!(
        "\nThree MoveTables workflows take a table each from commerce/0 to customer/-80 and \
         customer/80-,\nwhile rows are written to all three. customers is copied; orders needs \
         some two minutes more,\nand payments five. One statement makes them a group:\n\nmysql> {TAG};"
    ));
    let done = Client::connect(login(proxy.address(), USER, USER)).unwrap().execute(TAG);
    say(&format!("Query OK, {} rows affected\n{}", done.affected, done.info));

    let client = quoted(std::env::var_os("MYSQL").unwrap_or("mysql".into()));
    let (host, port) = (proxy.address().ip(), proxy.address().port());
    let (vtctldclient, vtctld) = (quoted(program("vtctldclient")), migration.vitess.vtctld());
    say(&format!(
        "\nConnect from another terminal:\n\n  {client} -h {host} -P {port} -u {USER} -p{USER}\n\n\
         and try:\n\n  {SUGGESTIONS}\n\n\
         Vitess counts the rows copied every 30 s, and diffs only a finished copy. Its own view:\n\n  \
         {vtctldclient} --server {vtctld} MoveTables --target-keyspace customer --workflow orders status\n\n\
         Ctrl-C stops everything and removes the data."
    ));
    loop {
        std::thread::park();
    }
}

/// The shards have no account for the proxy, which therefore makes its own.
fn serve(migration: &Migration, listen: Option<SocketAddr>) -> Proxy {
    let usual_or_free = || {
        let usual = TcpListener::bind(USUAL_ADDRESS).and_then(|it| it.local_addr());
        usual.unwrap_or((Ipv4Addr::LOCALHOST, 0).into())
    };
    let user = toml::toml! { name = USER  password = USER  role = "admin" };
    (migration.vitess.config().unset("monitor"))
        .set("listen", listen.unwrap_or_else(usual_or_free).to_string())
        .set("users", vec![user])
        .set("mysql.create_account", true)
        .start()
}

/// Ends this process at SIGINT, SIGTERM or SIGHUP, whatever it is doing.
fn exit_on_signals() {
    let _context = runtime().enter();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signals = signal(kind).unwrap();
        runtime().spawn(async move {
            signals.recv().await;
            say("\nStopping the cluster and removing its data.");
            std::process::exit(0);
        });
    }
}

/// A program's path, ready for a shell.
fn quoted(path: impl AsRef<Path>) -> String {
    let path = path.as_ref().display().to_string();
    let plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
}

/// Prints a line. Unlike `println!`, it survives a terminal that has gone away.
fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}
