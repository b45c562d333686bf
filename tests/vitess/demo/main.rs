//! `scripts/demo --vitess`: real Vitess on loopback with the proxy in front, and the steps of a migration to paste.
//!
//! It is built as a test so that it can use the tests' harness, whose processes and files end with
//! this one. `tests/demo/vitess.rs` tests it.

#[allow(dead_code, unused_imports, reason = "the demo uses a part of it")]
#[path = "../harness/mod.rs"]
mod harness;
#[path = "../../support/mod.rs"]
mod support;

mod shop;

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::time::{Duration, Instant};

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use self::harness::{Application, Vitess, program};
use self::shop::Shop;
use self::support::{Proxy, runtime};

const USUAL_ADDRESS: (Ipv4Addr, u16) = (Ipv4Addr::LOCALHOST, 15307);
/// The demo user's name, and its password.
const USER: &str = "demo";
/// The migration of `docs/migration.md`: what each step is for, and its statements.
const STEPS: [(&str, &[&str]); 7] = [
    (
        "Start the copy. Four workflows, tagged shop, take a table each.",
        &[
            "MOVE TABLES customers, orders, order_lines, events FROM commerce TO customer AS shop PARALLEL 4",
        ],
    ),
    (
        "Look as often as you like, then wait. The copy is slowed down to under a minute.",
        &[
            "WORKFLOWS TAGGED 'shop' STATUS",
            "WORKFLOWS TAGGED 'shop' WAIT UNTIL phase = 'replicating' TIMEOUT '12h'",
        ],
    ),
    (
        "Make one workflow of the four, so that all tables cut over together.",
        &["WORKFLOWS TAGGED 'shop' MERGE INTO shop"],
    ),
    (
        "Have Vitess compare the two sides, row by row.",
        &[
            "WORKFLOW customer.shop VDIFF",
            "WORKFLOW customer.shop WAIT UNTIL vdiff = 'clean' TIMEOUT '6h'",
        ],
    ),
    (
        "Cut over. This terminal shows what the application notices.",
        &["WORKFLOW customer.shop SWITCH TRAFFIC", "WORKFLOWS TAGGED 'shop' STATUS"],
    ),
    (
        "If you like, go back to commerce, and forward again without another comparison.",
        &[
            "WORKFLOW customer.shop REVERSE TRAFFIC",
            "WORKFLOW customer.shop SWITCH TRAFFIC DESPITE vdiff",
        ],
    ),
    (
        "Finish. The old tables are renamed, and the journal has all that you did.",
        &["WORKFLOW customer.shop COMPLETE", "SELECT id, status, statement FROM vrproxy.changes"],
    ),
];

/// Leads you through a migration on a throwaway Vitess cluster.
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
    say("Starting etcd, vtctld, vtgate and three tablets, each with its MySQL ...");
    let shop = Shop::open();
    let proxy = serve(&shop.vitess, listen);

    let client = quoted(std::env::var_os("MYSQL").unwrap_or("mysql".into()));
    let (host, port) = (proxy.address().ip(), proxy.address().port());
    say(&format!(
        "\nAn application writes to four tables in the keyspace commerce, through vtgate. You will move\n\
         them to the two shards of customer while it runs. Connect from another terminal:\n\n  \
         {client} -h {host} -P {port} -u {USER} -p{USER}"
    ));
    for (number, (purpose, statements)) in (1..).zip(STEPS) {
        say(&format!("\n{number}. {purpose}\n"));
        statements.iter().for_each(|statement| say(&format!("  {statement};")));
    }
    let (vtctldclient, vtctld) = (quoted(program("vtctldclient")), shop.vitess.vtctld());
    say(&format!(
        "\nHELP CONTENTS lists the other statements. For Vitess's own view, at any step:\n\n  \
         {vtctldclient} --server {vtctld} Workflow --keyspace customer list\n\n\
         Ctrl-C stops everything and removes the data.\n"
    ));
    report_outages(&shop.application);
}

/// Says what the application has been through, each time that it can write again.
fn report_outages(application: &Application) -> ! {
    let (mut since, mut reported) = (Instant::now(), 0);
    loop {
        let (began, failed) = (Instant::now(), application.failures().len());
        let acknowledged = application.acknowledged().len();
        std::thread::sleep(Duration::from_millis(200));
        let is_well = application.failures().len() == failed
            && application.acknowledged().len() > acknowledged;
        if is_well {
            if failed > reported {
                say(&format!(
                    "The application could not write for {:.1} s, and {} transactions failed. It writes again.",
                    application.longest_pause(since).as_secs_f64(),
                    failed - reported
                ));
            }
            (since, reported) = (began, failed);
        }
    }
}

fn serve(vitess: &Vitess, listen: Option<SocketAddr>) -> Proxy {
    let usual_or_free = || {
        let usual = TcpListener::bind(USUAL_ADDRESS).and_then(|it| it.local_addr());
        usual.unwrap_or((Ipv4Addr::LOCALHOST, 0).into())
    };
    let user = toml::toml! { name = USER  password = USER  role = "admin" };
    (vitess.config().unset("monitor"))
        .set("listen", listen.unwrap_or_else(usual_or_free).to_string())
        .set("users", vec![user])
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
