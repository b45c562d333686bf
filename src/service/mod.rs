//! The proxy as a process: its ports, its signals, its log and its end.

mod http;
mod log;
mod port;
mod reload;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::log::{LogFormat, end_logging, start_logging};
use self::port::Port;
use crate::config::Config;
use crate::error::{Kind, Result, bail};
use crate::proxy::Proxy;
use crate::wire;

/// `vrproxy serve`: serves a configuration file, reloads it on SIGHUP, and drains on SIGTERM or
/// SIGINT. A second one cuts the drain short.
pub async fn serve_file(path: &Path) -> Result<()> {
    // From here on a signal waits its turn; before, it would end the process.
    let mut hangups = catch(SignalKind::hangup())?;
    let mut stops = StopSignals([catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?]);
    let service = tokio::select! {
        service = Service::start(Config::load(path)?) => service?,
        () = stops.next() => return Ok(()),
    };
    let (proxy, shutdown) = (service.proxy.clone(), CancellationToken::new());
    let reloads = async {
        while hangups.recv().await.is_some() {
            reload::reload(path, &proxy).await;
        }
    };
    let stopped_twice = async {
        stops.next().await;
        shutdown.cancel();
        stops.next().await;
        tracing::warn!("stopping at once; the journal keeps any unfinished change");
    };
    tokio::select! {
        () = service.run(shutdown.clone()) => {}
        () = stopped_twice => {}
        () = reloads => {}
    }
    Ok(())
}

/// Serves until `shutdown`, then drains. `ready` gets the address once clients can connect.
pub async fn serve(
    config: Config,
    shutdown: CancellationToken,
    ready: impl FnOnce(SocketAddr),
) -> Result<()> {
    let service = Service::start(config).await?;
    ready(service.clients.address);
    service.run(shutdown).await;
    Ok(())
}

/// `vrproxy check`: the report on a configuration file's cluster, and whether all is well.
pub async fn check_file(path: &Path) -> Result<(String, bool)> {
    let report = crate::check::run(&Config::load(path)?).await;
    Ok((report.to_string(), report.is_ok()))
}

/// A proxy whose ports are bound.
struct Service {
    proxy: Arc<Proxy>,
    clients: Port,
    monitors: Option<Port>,
}

impl Service {
    /// The ports come first, so that a proxy started twice by mistake leaves the journal alone.
    async fn start(config: Config) -> Result<Self> {
        require_users(&config)?;
        raise_file_limit(config.limits.connections);
        let clients = Port::bind("listen", config.listen)?;
        let monitors = match config.metrics {
            Some(address) => Some(Port::bind("metrics", address)?),
            None => None,
        };
        let proxy = Proxy::start(config).await?;
        proxy.clients().address.get_or_init(|| clients.address);
        Ok(Self { proxy, clients, monitors })
    }

    async fn run(self, shutdown: CancellationToken) {
        let Self { proxy, clients, monitors } = self;
        let _monitors = monitors.map(|Port { listener, address }| {
            tracing::info!("metrics on {address}");
            let pages = http::serve(listener, proxy.clone(), shutdown.clone());
            AbortOnDropHandle::new(tokio::spawn(pages))
        });
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "listening on {}", clients.address);
        let drained = async {
            let (config, metrics) = (proxy.config(), proxy.metrics());
            wire::listen(clients.listener, proxy.clone(), config, metrics, shutdown.clone()).await;
            proxy.shutdown().await;
        };
        let deadline = async {
            shutdown.cancelled().await;
            proxy.closing().cancel();
            let limit = proxy.config().borrow().limits.shutdown_timeout;
            tracing::info!(timeout = %humantime::format_duration(limit), "shutting down");
            tokio::time::sleep(limit).await;
        };
        tokio::select! {
            biased;
            () = deadline => {
                tracing::warn!("stopped at shutdown_timeout; the journal keeps any unfinished change");
            }
            () = drained => tracing::info!("stopped"),
        }
    }
}

/// The signals that ask the process to end.
struct StopSignals([Signal; 2]);

impl StopSignals {
    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

fn catch(kind: SignalKind) -> Result<Signal> {
    signal(kind).map_err(|error| Kind::Internal.error(format!("Cannot catch signals: {error}.")))
}

fn require_users(config: &Config) -> Result<()> {
    if config.users.is_empty() {
        bail!(Internal, "Nobody could log in: add [[users]], with name, password and role.");
    }
    Ok(())
}

/// The usual soft limit of 1,024 open files is less than the default `limits.connections`.
fn raise_file_limit(connections: usize) {
    let most = getrlimit(Resource::Nofile).maximum;
    // A failure to raise the limit shows in the check below.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    if files <= connections as u64 {
        tracing::warn!(files, connections, "the limit on open files is below limits.connections");
    }
}
