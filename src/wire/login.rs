//! Logging in, and changing user: from the greeting to an open session.

use std::net::SocketAddr;
use std::time::Duration;

use mysql_common::constants::CapabilityFlags as Capabilities;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_rustls::TlsAcceptor;

use super::connection::ListenerState;
use super::handshake::{self, HandshakeResponse};
use super::password::{self, Plugin, Salt};
use super::transport::{Disconnect, Transport};
use super::{Login, Sessions, full_login};
use crate::error::{Error, Kind, excerpt};

/// Room for the 64 KiB of connection attributes that a client may send, and little else.
pub(super) const LONGEST_LOGIN_PACKET: usize = 72 << 10;
/// Slows down the guessing of passwords. The client keeps one of the listener's sockets meanwhile.
const REFUSAL_DELAY: Duration = Duration::from_secs(1);

/// Checks the logins of one connection.
pub(super) struct Authenticator<'a, S> {
    state: &'a ListenerState<S>,
    connection_id: u32,
    peer: SocketAddr,
    cipher: Option<String>,
}

/// A login to check: who the client says it is, the salt that it was sent, and its token.
struct Credentials {
    response: HandshakeResponse,
    salt: Salt,
    token: Vec<u8>,
}

impl<'a, S: Sessions> Authenticator<'a, S> {
    pub fn new(state: &'a ListenerState<S>, connection_id: u32, peer: SocketAddr) -> Self {
        Self { state, connection_id, peer, cipher: None }
    }

    /// Greets and authenticates a new client. The command loop sends the final OK.
    pub async fn log_in(
        &mut self,
        transport: &mut Transport,
        tls: Option<&TlsAcceptor>,
    ) -> Result<(HandshakeResponse, S::Session), Disconnect> {
        let began = Instant::now();
        let credentials = self.state.with_login_timeout(began, self.greet(transport, tls)).await?;
        self.authenticate(transport, credentials, began).await
    }

    /// Authenticates the user that a `COM_CHANGE_USER` names, with a new salt.
    pub async fn change_user(
        &self,
        transport: &mut Transport,
        response: HandshakeResponse,
    ) -> Result<(HandshakeResponse, S::Session), Disconnect> {
        let began = Instant::now();
        let credentials =
            self.state.with_login_timeout(began, challenge(transport, response)).await?;
        self.authenticate(transport, credentials, began).await
    }

    async fn greet(
        &mut self,
        transport: &mut Transport,
        tls: Option<&TlsAcceptor>,
    ) -> Result<Credentials, Disconnect> {
        let (salt, offer) = (password::salt(), handshake::offer(tls.is_some()));
        transport.send_buffer.push(&handshake::greeting(self.connection_id, &salt, offer));
        transport.flush().await?;
        let mut packet = receive(transport).await?;
        if handshake::asks_for_tls(&packet) {
            let message = "The client asks for TLS, but the proxy's configuration has no [tls].";
            self.cipher = transport.encrypt(tls.ok_or(Kind::BadHandshake.error(message))?).await?;
            packet = receive(transport).await?;
        } else if self.state.config.borrow().tls.as_ref().is_some_and(|tls| tls.required) {
            let message = "This proxy takes only encrypted connections. Connect with TLS.";
            return Err(Kind::TlsRequired.error(message).into());
        }
        let mut response = HandshakeResponse::parse(&packet, offer)
            .map_err(|error| Kind::BadHandshake.error("Bad handshake.").and(error.message()))?;
        match response.token.take() {
            Some(token) => Ok(Credentials { response, salt, token }),
            None => challenge(transport, response).await,
        }
    }

    async fn authenticate(
        &self,
        transport: &mut Transport,
        credentials: Credentials,
        began: Instant,
    ) -> Result<(HandshakeResponse, S::Session), Disconnect> {
        let password = self.state.sessions.password(&credentials.response.user);
        let verify = self.verify(transport, &credentials, password.as_ref());
        let verified = self.state.with_login_timeout(began, verify).await;
        let Credentials { response, token, .. } = credentials;
        if !matches!(verified, Ok(true)) {
            // To be asked for the password tells that a guess was wrong, so leaving then counts too.
            let refusal = self.refuse(&response.user, &token, password.is_some()).await;
            return Err(verified.err().unwrap_or(refusal.into()));
        }
        let login = Login {
            connection_id: self.connection_id,
            peer: self.peer,
            user: response.user.clone(),
            database: response.database.clone(),
            collation: response.collation,
            found_rows: response.capabilities.contains(Capabilities::CLIENT_FOUND_ROWS),
            cipher: self.cipher.clone(),
        };
        let session = self.state.sessions.open(login).await?;
        Ok((response, session))
    }

    /// Whether the client knows the password. An unknown user has none, and is asked the same.
    async fn verify(
        &self,
        transport: &mut Transport,
        Credentials { response, salt, token }: &Credentials,
        password: Option<&SecretString>,
    ) -> Result<bool, Disconnect> {
        let plugin = response.plugin;
        let proved = plugin.accepts(token, salt, password);
        if plugin == Plugin::Native || password::is_blank(token) {
            return Ok(proved);
        }
        if proved {
            transport.send_buffer.push(handshake::FAST_AUTH_SUCCESS);
            return Ok(true);
        }
        let sent = match self.cipher {
            Some(_) => full_login::over_tls(transport).await?,
            None => full_login::with_rsa(transport, salt).await?,
        };
        Ok(sent.is_some_and(|sent| {
            let token = plugin.token(sent.expose_secret(), salt).unwrap_or_default();
            plugin.accepts(&token, salt, password)
        }))
    }

    /// The error for a failed login. Only the log tells an unknown user from a wrong password.
    async fn refuse(&self, user: &str, token: &[u8], known: bool) -> Error {
        let user = excerpt(user);
        let reason = if known { "wrong password" } else { "unknown user" };
        tracing::warn!(peer = %self.peer, user, reason, "login refused");
        self.state.metrics.login_failed();
        sleep(REFUSAL_DELAY).await;
        let using = if password::is_blank(token) { "NO" } else { "YES" };
        let address = self.peer.ip();
        Kind::LoginRefused
            .error(format!("Access denied for user '{user}'@'{address}' (using password: {using})"))
    }
}

impl<S> ListenerState<S> {
    /// Bounds the part of a login that waits for the client.
    async fn with_login_timeout<T>(
        &self,
        began: Instant,
        exchange: impl Future<Output = Result<T, Disconnect>>,
    ) -> Result<T, Disconnect> {
        let limit = self.config.borrow().limits.login_timeout;
        tokio::select! {
            outcome = timeout_at(began + limit, exchange) => outcome.unwrap_or_else(|_| {
                let message = format!("No login within {limit:?} (limits.login_timeout).");
                Err(Kind::SlowClient.error(message).into())
            }),
            () = self.shutdown.cancelled() => Err(super::frontend::shutting_down().into()),
        }
    }
}

/// Sends a new salt, and reads the client's token for it.
async fn challenge(
    transport: &mut Transport,
    response: HandshakeResponse,
) -> Result<Credentials, Disconnect> {
    let salt = password::salt();
    transport.send_buffer.push(&handshake::auth_switch(response.plugin, &salt));
    transport.flush().await?;
    Ok(Credentials { response, salt, token: receive(transport).await? })
}

pub(super) async fn receive(transport: &mut Transport) -> Result<Vec<u8>, Disconnect> {
    let (mut incoming, mut packet) = (transport.incoming(LONGEST_LOGIN_PACKET), Vec::new());
    let read = incoming.read(&mut packet, LONGEST_LOGIN_PACKET).await;
    read.map(|()| packet).map_err(|disconnect| match disconnect {
        Disconnect::Error(error) if error.kind() == Kind::StatementTooLarge => {
            let message = format!("Got a login packet bigger than {LONGEST_LOGIN_PACKET} bytes.");
            Kind::StatementTooLarge.error(message).into()
        }
        disconnect => disconnect,
    })
}
