//! The life of one connection: a login, then opensrv-mysql's command loop, which starts again after
//! each reset or change of user.

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use mysql_common::constants::CapabilityFlags as Capabilities;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, watch};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::frontend::{Frontend, Restart};
use super::login::Authenticator;
use super::opensrv::{self, EofStyle, SendBuffer};
use super::shim::Shim;
use super::statements::PreparedStatements;
use super::transport::{Disconnect, Socket, Transport};
use super::{Handler, Sessions, codec};
use crate::config::Config;
use crate::error::{Error, Kind};
use crate::metrics::Metrics;

/// What all connections share.
pub(crate) struct ListenerState<S> {
    pub sessions: S,
    pub config: watch::Receiver<Arc<Config>>,
    pub metrics: Arc<Metrics>,
    /// Once cancelled, a connection closes as soon as it has no statement running.
    pub shutdown: CancellationToken,
}

/// Serves one client until it quits or is disconnected.
pub(crate) async fn serve<S: Sessions>(
    state: &ListenerState<S>,
    socket: impl Socket,
    connection_id: u32,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
) {
    let mut transport = Transport::new(socket, state.config.clone());
    let authenticator = Authenticator::new(state, connection_id, peer);
    let disconnect = run(state, authenticator, &mut transport, tls).await.err();
    let disconnect = disconnect.unwrap_or_else(|| Disconnect::because("the client quit"));
    match &disconnect {
        Disconnect::Error(error)
            if !matches!(
                error.kind(),
                Kind::LoginRefused | Kind::TooManyConnections | Kind::ShuttingDown
            ) =>
        {
            let (code, reason) = (error.code(), error.message());
            tracing::info!(connection_id, %peer, code, reason, "client sent away");
        }
        reason => tracing::debug!(connection_id, %peer, %reason, "connection closed"),
    }
    transport.close(&disconnect).await;
}

/// Sends an error in place of the greeting. This cannot block: a new socket has room for it.
pub(crate) async fn reject(mut socket: impl Socket, error: Error) {
    let send_buffer = SendBuffer::default();
    send_buffer.push(&codec::greeting_error(&error));
    let _ = socket.write_all(&send_buffer.take()).await;
}

async fn run<S: Sessions>(
    state: &ListenerState<S>,
    mut authenticator: Authenticator<'_, S>,
    transport: &mut Transport,
    tls: Option<TlsAcceptor>,
) -> Result<(), Disconnect> {
    // Boxed, so that an idle client does not keep the memory of its login.
    let (mut response, session) = Box::pin(authenticator.log_in(transport, tls.as_ref())).await?;
    if response.capabilities.contains(Capabilities::CLIENT_DEPRECATE_EOF) {
        transport.send_buffer.set_eof_style(EofStyle::Ok);
    }
    let frontend = Arc::new(Mutex::new(Frontend {
        transport,
        session,
        statements: PreparedStatements::default(),
        multi_statements: response.capabilities.contains(Capabilities::CLIENT_MULTI_STATEMENTS),
        compressed: response.capabilities.contains(Capabilities::CLIENT_COMPRESS),
        shutdown: state.shutdown.clone(),
        pending: None,
        restart: None,
    }));
    loop {
        run_commands(&frontend).await?;
        let frontend = &mut *frontend.lock().await;
        frontend.statements.clear();
        match frontend.restart.take() {
            None => return Ok(()),
            Some(Restart::Reset) => frontend.session.reset(),
            Some(Restart::ChangeUser(body)) => {
                let next = response.parse_change_user(&body)?;
                let change = authenticator.change_user(frontend.transport, next);
                (response, frontend.session) = Box::pin(change).await?;
            }
        }
    }
}

/// Sends the OK of the login or reset, and runs commands until the loop ends or the session is killed.
async fn run_commands<S: Handler>(
    frontend: &Arc<Mutex<Frontend<'_, S>>>,
) -> Result<(), Disconnect> {
    let (send_buffer, status, killed) = {
        let Frontend { transport, session, .. } = &*frontend.lock().await;
        (transport.send_buffer.clone(), session.status(), session.killed())
    };
    let commands = stream::try_unfold(Arc::clone(frontend), |frontend| async move {
        let stub = frontend.lock().await.next_stub().await?;
        Ok(stub.map(|stub| (stub, frontend)))
    });
    let commands = opensrv::run(Shim(Arc::clone(frontend)), commands.boxed(), send_buffer, status);
    tokio::select! {
        biased;
        () = killed.cancelled() => Err(Disconnect::because("the session was killed")),
        outcome = commands => outcome,
    }
}
