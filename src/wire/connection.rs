//! The life of one connection: a login, then the crate's loop, begun afresh after each reset or
//! change of user.

use std::net::SocketAddr;
use std::sync::Arc;

use opensrv_mysql::{AsyncMysqlIntermediary, CapabilityFlags as Capabilities};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, watch};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::client::{Client, Request, Restart, Shared};
use super::link::{Closed, Link, Socket};
use super::login::Gate;
use super::outbox::{Outbox, Patch};
use super::shim::Shim;
use super::statements::Statements;
use super::{Session, Sessions, inbound, packets};
use crate::config::Config;
use crate::error::{Error, Kind};
use crate::metrics::Metrics;

/// What all connections share.
pub(crate) struct Host<S> {
    pub sessions: S,
    pub config: watch::Receiver<Arc<Config>>,
    pub metrics: Arc<Metrics>,
    /// Once cancelled, a connection closes as soon as it has no statement running.
    pub shutdown: CancellationToken,
}

/// Serves one client until it leaves or is sent away.
pub(crate) async fn serve<S: Sessions>(
    host: &Host<S>,
    socket: impl Socket,
    connection_id: u32,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
) {
    let mut link = Link::new(socket, host.config.clone());
    let gate = Gate::new(host, connection_id, peer);
    let closed = converse(host, gate, &mut link, tls).await.err();
    let closed = closed.unwrap_or_else(|| Closed::because("the client quit"));
    match &closed {
        Closed::With(error) if !matches!(error.kind(), Kind::LoginRefused | Kind::ShuttingDown) => {
            let (code, reason) = (error.code(), error.message());
            tracing::info!(connection_id, %peer, code, reason, "client sent away");
        }
        reason => tracing::debug!(connection_id, %peer, %reason, "connection closed"),
    }
    link.close(&closed).await;
}

/// Gives a client an error in place of the greeting. A new socket has room for that much.
pub(crate) async fn turn_away(mut socket: impl Socket, error: Error) {
    let outbox = Outbox::default();
    outbox.send(&packets::early_error(&error));
    let _ = socket.write_all(&outbox.take()).await;
}

async fn converse<S: Sessions>(
    host: &Host<S>,
    mut gate: Gate<'_, S>,
    link: &mut Link,
    tls: Option<TlsAcceptor>,
) -> Result<(), Closed> {
    // Boxed, so that an idle client does not keep the memory of its login.
    let (mut claim, session) = Box::pin(gate.log_in(link, tls.as_ref())).await?;
    let client = Arc::new(Mutex::new(Client {
        link,
        session,
        statements: Statements::default(),
        multi_statements: claim.capabilities.contains(Capabilities::CLIENT_MULTI_STATEMENTS),
        shutdown: host.shutdown.clone(),
        parked: Request::default(),
        restart: None,
    }));
    loop {
        run_commands(&client).await?;
        let client = &mut *client.lock().await;
        client.statements.clear();
        match client.restart.take() {
            None => return Ok(()),
            Some(Restart::Reset) => {
                client.session.reset();
                client.link.outbox.send(&packets::ok(client.session.status()));
            }
            Some(Restart::ChangeUser(body)) => {
                let next = claim.parse_change(&body)?;
                (claim, client.session) = Box::pin(gate.change_user(client.link, next)).await?;
            }
        }
    }
}

/// Runs the crate's loop until the inbound half ends it, or the session is killed.
async fn run_commands<S: Session>(client: &Shared<'_, S>) -> Result<(), Closed> {
    let (outbox, killed) = {
        let client = client.lock().await;
        (client.link.outbox.clone(), client.session.killed())
    };
    // The crate's own greeting, and its OK to the login that the inbound half makes up.
    outbox.expect(Patch::Discard);
    outbox.expect(Patch::Discard);
    let (shim, reader) = (Shim(Arc::clone(client)), inbound::reader(Arc::clone(client)));
    tokio::select! {
        biased;
        () = killed.cancelled() => Err(Closed::because("the session was killed")),
        outcome = AsyncMysqlIntermediary::run_on(shim, reader, outbox) => outcome,
    }
}
