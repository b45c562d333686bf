//! The accept loop: a task for each client.

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::connection::{self, ListenerState};
use super::{Sessions, tls};
use crate::config::Config;
use crate::error::Kind;
use crate::metrics::Metrics;

/// The wait after a failed accept, which mostly means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(200);
/// The sockets that may be open beyond `limits.connections`. Only its login tells whether a client
/// is an operator, who is admitted past that limit, and a crowd of others may be trying meanwhile.
const SPARE_SOCKETS: usize = 128;

/// Serves clients until `shutdown`. Then it stops accepting, closes idle clients, lets running
/// statements answer, and returns when all are gone. Dropping the future closes them at once.
///
/// The limits and the certificate follow `config`.
pub(crate) async fn listen(
    listener: TcpListener,
    sessions: impl Sessions,
    mut config: watch::Receiver<Arc<Config>>,
    metrics: Arc<Metrics>,
    shutdown: CancellationToken,
) {
    let state = Arc::new(ListenerState { sessions, config: config.clone(), metrics, shutdown });
    let mut tls = acceptor(&config.borrow_and_update());
    let mut clients = JoinSet::new();
    let mut last_id = 0_u32;
    loop {
        let accepted = tokio::select! {
            biased;
            () = state.shutdown.cancelled() => break,
            Ok(()) = config.changed() => {
                tls = acceptor(&config.borrow_and_update());
                continue;
            }
            Some(_) = clients.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        let (socket, mut peer) = match accepted {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a client");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        // On a port of both families, a client of IPv4 arrives as `::ffff:10.0.0.9`.
        peer.set_ip(peer.ip().to_canonical());
        let limit = config.borrow().limits.connections;
        if clients.len() >= limit + SPARE_SOCKETS {
            tracing::warn!(%peer, limit, "too many connections");
            state.metrics.connection_refused();
            let message = format!("Too many connections: limits.connections is {limit}.");
            connection::reject(socket, Kind::TooManyConnections.error(message)).await;
            continue;
        }
        // Responses are buffered already, so Nagle's algorithm would only delay them.
        let _ = socket.set_nodelay(true);
        last_id = last_id.checked_add(1).unwrap_or(1);
        let (state, tls) = (Arc::clone(&state), tls.clone());
        clients.spawn(async move {
            let _counted = state.metrics.connection();
            connection::serve(&state, socket, last_id, peer, tls).await;
        });
    }
    drop(listener);
    while clients.join_next().await.is_some() {}
}

/// Without a usable certificate, a listener that requires TLS refuses every client.
fn acceptor(config: &Config) -> Option<TlsAcceptor> {
    let acceptor = tls::acceptor(&config.tls.as_ref()?.identity);
    acceptor.inspect_err(|error| tracing::error!(%error, "cannot offer TLS")).ok()
}
