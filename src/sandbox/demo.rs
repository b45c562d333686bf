//! `vrproxy demo`: sample shards on throwaway servers, with the proxy in front of them.

use std::fmt::Write;
use std::io::Write as _;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use futures_util::future::try_join_all;
use mysql_async::Conn;
use mysql_async::prelude::Queryable;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{Installation, Moment, Mysqld, NEWEST_VITESS, Scratch, Sidecar, TABLETS, WhileDoing};
use super::{Tablet, Template, installation, login, random_password};
use crate::config::Config;
use crate::error::{Result, bail};

const USUAL_PORT: u16 = 15307;
/// The demo user's name, and its password.
const USER: &str = "demo";
const STATEMENT: &str = "update _vt.vreplication set tags = 'a,b' \
                         where workflow = 'cust2cust' and keyspace = 'customer'";
const SUGGESTIONS: &str = "\
  select keyspace, workflow, streams, state, tags from vrproxy.workflows;
  explain update vreplication set state = 'Stopped' where has_tag(tags, 'nightly');
  update vreplication set state = 'Stopped' where has_tag(tags, 'nightly');
  select id, user, status, statement from vrproxy.changes;
  undo change 2;
  select keyspace, workflow, phase, max_lag_seconds, blockers from vrproxy.progress;
  select keyspace, workflow, kind, detail from vrproxy.problems;";

/// Runs the demo until SIGINT, SIGTERM or SIGHUP, and leaves nothing behind.
pub async fn demo(listen: Option<SocketAddr>) -> Result<()> {
    let listen = listen.unwrap_or_else(usual_or_free_address);
    if !listen.ip().is_loopback() {
        bail!(Internal, "The demo's password is no secret, so it listens on loopback only.");
    }
    let watch = |kind| signal(kind).context("handle signals");
    let mut interrupt = watch(SignalKind::interrupt())?;
    let mut terminate = watch(SignalKind::terminate())?;
    let mut hangup = watch(SignalKind::hangup())?;
    // Dropping `run` ends the servers and removes their files.
    tokio::select! {
        outcome = run(listen) => return outcome,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
    }
    say("\nThe shards are stopped and their data is removed.");
    Ok(())
}

fn usual_or_free_address() -> SocketAddr {
    let usual = SocketAddr::from((Ipv4Addr::LOCALHOST, USUAL_PORT));
    if TcpListener::bind(usual).is_ok() { usual } else { (Ipv4Addr::LOCALHOST, 0).into() }
}

async fn run(listen: SocketAddr) -> Result<()> {
    let installation = Installation::find()?;
    let client = command_line_client(&installation);
    let version = installation.version();
    say(&format!("Starting {} throwaway shards (mysqld {version}) ...", TABLETS.len()));

    let home = Scratch::new().context("create a temporary directory")?;
    let template = installation.template(home.path()).await?;
    let password = random_password();
    let shards = try_join_all(TABLETS.map(|tablet| DemoShard::start(tablet, &template, &password)));
    let shards = shards.await?;
    let config = configuration(listen, home.path(), &password, &shards)?;

    let (ready, address) = oneshot::channel();
    let serve = crate::service::serve(config, CancellationToken::new(), |address| {
        let _ = ready.send(address);
    });
    let show = async { tour(address.await.context("start the proxy")?, &shards, &client).await };
    // `serve` is polled first, so that its own account of a failure is the one reported.
    tokio::try_join!(biased; serve, show, try_join_all(shards.iter().map(DemoShard::play_streams)))?;
    Ok(())
}

fn configuration(
    listen: SocketAddr,
    home: &Path,
    password: &str,
    shards: &[DemoShard],
) -> Result<Config> {
    let (listen, journal) = (listen.to_string(), home.join("vrproxy.db").display().to_string());
    let shards: Vec<_> = shards.iter().map(|s| s.tablet.config(s.mysqld.address())).collect();
    let file = toml::toml! {
        listen = listen
        journal = journal
        shards = shards
        users = [{ name = USER, password = USER, role = "admin" }]
        mysql = { user = "vrproxy", password = password }
    };
    Config::parse(&file.to_string())
}

/// Runs the main statement between two looks at the shards, and says how to go on.
async fn tour(proxy: SocketAddr, shards: &[DemoShard], client: &str) -> Result<()> {
    say("\nThe workflow cust2cust has a stream on each of two shards. Read from them directly:\n");
    say(&workflow_table(shards).await?);

    say(&format!("One statement to the proxy tags them both:\n\nmysql> {STATEMENT};"));
    let mut connection = Conn::new(login(proxy, USER, USER)).await.context("log in")?;
    connection.query_drop(STATEMENT).await.context("run the statement")?;
    say(&format!("Query OK, {} rows affected\n{}", connection.affected_rows(), connection.info()));
    connection.disconnect().await.context("log out")?;

    say("\nThe shards again:\n");
    say(&workflow_table(shards).await?);
    let (host, port) = (proxy.ip(), proxy.port());
    say(&format!(
        "Connect from another terminal:\n\n  {client} -h {host} -P {port} -u {USER} -p{USER}"
    ));
    say(&format!("\nand try:\n\n  {SUGGESTIONS}\n\nCtrl-C stops everything and removes the data."));
    Ok(())
}

async fn workflow_table(shards: &[DemoShard]) -> Result<String> {
    const QUERY: &str =
        "SELECT id, workflow, tags FROM _vt.vreplication WHERE workflow = 'cust2cust' ORDER BY id";
    let mut table = String::new();
    let mut line = |[shard, mysqld, id, workflow, tags]: [&str; 5]| {
        let _ = writeln!(table, "  {shard:<14}{mysqld:<17}{id:<4}{workflow:<11}{tags}");
    };
    line(["shard", "mysqld", "id", "workflow", "tags"]);
    for DemoShard { tablet, mysqld } in shards {
        let name = format!("{}/{}", tablet.keyspace, tablet.shard);
        let rows: Vec<(String, String, String)> =
            mysqld.connect().await?.query(QUERY).await.context("read a shard")?;
        for (id, workflow, tags) in rows {
            line([&name, &mysqld.address().to_string(), &id, &workflow, &tags]);
        }
    }
    Ok(table)
}

/// The client to suggest, ready for a shell: one on PATH, or else the one beside the server.
fn command_line_client(installation: &Installation) -> String {
    const NAMES: [&str; 2] = ["mysql", "mariadb"];
    let on_path = |name: &&str| installation::path().any(|folder| folder.join(name).is_file());
    match (NAMES.into_iter().find(on_path), installation.companion(&NAMES)) {
        (None, Some(program)) => quoted(&program),
        (name, _) => name.unwrap_or(NAMES[0]).to_owned(),
    }
}

fn quoted(path: &Path) -> String {
    let path = path.display().to_string();
    let plain = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if plain { path } else { format!("'{}'", path.replace('\'', r"'\''")) }
}

/// Prints a line. Unlike `println!`, it survives a terminal that has gone away.
fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

struct DemoShard {
    tablet: Tablet,
    mysqld: Mysqld,
}

impl DemoShard {
    async fn start(tablet: Tablet, template: &Template, password: &str) -> Result<Self> {
        let mysqld = Mysqld::start(template, &[]).await?;
        let mut admin = mysqld.connect().await?;
        let sidecar = Sidecar { name: "_vt".into(), vitess: NEWEST_VITESS };
        sidecar.create(&mut admin, tablet.uid, Moment::Switched).await?;
        sidecar.grant(&mut admin, "vrproxy", password).await?;
        let shard = Self { tablet, mysqld };
        admin.query_drop(HEARTBEAT).await.context("write a heartbeat")?;
        Ok(shard)
    }

    /// No vttablet runs, so without this every running stream would seem to lag.
    async fn play_streams(&self) -> Result<()> {
        let mut admin = self.mysqld.connect().await?;
        // Someone who stops a shard to see what happens ends its heartbeat, and not the demo.
        while admin.query_drop(HEARTBEAT).await.is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Ok(())
    }
}

/// What a running stream with nothing to apply writes each second.
const HEARTBEAT: &str = "UPDATE _vt.vreplication \
    SET time_updated = UNIX_TIMESTAMP(), time_heartbeat = UNIX_TIMESTAMP(), \
        transaction_timestamp = LEAST(transaction_timestamp, UNIX_TIMESTAMP()) \
    WHERE state IN ('Running', 'Copying')";
