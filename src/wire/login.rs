//! Logging in, and changing user: from the greeting to an open session.

use std::net::SocketAddr;
use std::time::Duration;

use opensrv_mysql::CapabilityFlags as Capabilities;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::connection::Host;
use super::handshake::{self, Claim};
use super::link::{Closed, Link};
use super::password::{self, Plugin, Salt};
use super::{Login, Session, Sessions, packets};
use crate::error::{Error, Kind, excerpt};

/// Room for the 64 KiB of connection attributes that a client may send, and little else.
const LONGEST_PACKET: usize = 72 << 10;
/// How long a refused client waits for its answer, which also holds its place among the connections.
const REFUSAL_DELAY: Duration = Duration::from_secs(1);

/// Checks the logins of one connection.
pub(super) struct Gate<'a, S> {
    host: &'a Host<S>,
    connection_id: u32,
    peer: SocketAddr,
    cipher: Option<String>,
}

/// A claim, with a challenge and the client's answer to it.
struct Attempt {
    claim: Claim,
    salt: Salt,
    token: Vec<u8>,
}

impl<'a, S: Sessions> Gate<'a, S> {
    pub fn new(host: &'a Host<S>, connection_id: u32, peer: SocketAddr) -> Self {
        Self { host, connection_id, peer, cipher: None }
    }

    /// Takes a new client from the greeting to its OK.
    pub async fn log_in(
        &mut self,
        link: &mut Link,
        tls: Option<&TlsAcceptor>,
    ) -> Result<(Claim, S::Session), Closed> {
        let attempt = self.host.in_login_time(self.greet(link, tls)).await?;
        self.admit(link, attempt).await
    }

    /// Takes a client from its `COM_CHANGE_USER` to its OK.
    pub async fn change_user(
        &self,
        link: &mut Link,
        claim: Claim,
    ) -> Result<(Claim, S::Session), Closed> {
        let attempt = self.host.in_login_time(challenge(link, claim)).await?;
        self.admit(link, attempt).await
    }

    async fn greet(
        &mut self,
        link: &mut Link,
        tls: Option<&TlsAcceptor>,
    ) -> Result<Attempt, Closed> {
        let (salt, offer) = (password::salt(), handshake::offer(tls.is_some()));
        link.outbox.send(&handshake::greeting(self.connection_id, &salt, offer));
        link.flush().await?;
        let mut packet = receive(link).await?;
        if handshake::asks_for_tls(&packet) {
            let message = "The client asks for TLS, but the proxy's configuration has no [tls].";
            self.cipher = link.encrypt(tls.ok_or(Kind::BadHandshake.error(message))?).await?;
            packet = receive(link).await?;
        } else if self.host.config.borrow().tls.as_ref().is_some_and(|tls| tls.required) {
            let message = "This proxy takes only encrypted connections. Connect with TLS.";
            return Err(Kind::TlsRequired.error(message).into());
        }
        let mut claim = Claim::parse(&packet, offer)
            .map_err(|error| Kind::BadHandshake.error("Bad handshake.").and(error.message()))?;
        match claim.token.take() {
            Some(token) => Ok(Attempt { claim, salt, token }),
            None => challenge(link, claim).await,
        }
    }

    async fn admit(
        &self,
        link: &mut Link,
        Attempt { claim, salt, token }: Attempt,
    ) -> Result<(Claim, S::Session), Closed> {
        let password = self.host.sessions.password(&claim.user);
        if !claim.plugin.accepts(&token, &salt, password.as_ref()) {
            return Err(self.refuse(&claim.user, &token, password.is_some()).await.into());
        }
        if claim.plugin == Plugin::CachingSha2 && !password::is_blank(&token) {
            link.outbox.send(handshake::FAST_PATH);
        }
        let login = Login {
            connection_id: self.connection_id,
            peer: self.peer,
            user: claim.user.clone(),
            database: claim.database.clone(),
            collation: claim.collation,
            found_rows: claim.capabilities.contains(Capabilities::CLIENT_FOUND_ROWS),
            cipher: self.cipher.clone(),
        };
        let session = self.host.sessions.open(login).await?;
        link.outbox.send(&packets::ok(session.status()));
        Ok((claim, session))
    }

    /// Only the log tells an unknown user from a wrong password.
    async fn refuse(&self, user: &str, token: &[u8], known: bool) -> Error {
        let user = excerpt(user);
        let reason = if known { "wrong password" } else { "unknown user" };
        tracing::warn!(peer = %self.peer, user, reason, "login refused");
        self.host.metrics.login_failed();
        sleep(REFUSAL_DELAY).await;
        let using = if password::is_blank(token) { "NO" } else { "YES" };
        let address = self.peer.ip();
        Kind::LoginRefused
            .error(format!("Access denied for user '{user}'@'{address}' (using password: {using})"))
    }
}

impl<S> Host<S> {
    /// Bounds the part of a login that waits for the client.
    async fn in_login_time<T>(
        &self,
        exchange: impl Future<Output = Result<T, Closed>>,
    ) -> Result<T, Closed> {
        let limit = self.config.borrow().limits.login_timeout;
        tokio::select! {
            outcome = timeout(limit, exchange) => outcome.unwrap_or_else(|_| {
                let message = format!("No login within {limit:?} (limits.login_timeout).");
                Err(Kind::SlowClient.error(message).into())
            }),
            () = self.shutdown.cancelled() => Err(super::client::shutting_down().into()),
        }
    }
}

/// Has the client answer a fresh salt.
async fn challenge(link: &mut Link, claim: Claim) -> Result<Attempt, Closed> {
    let salt = password::salt();
    link.outbox.send(&handshake::switch(claim.plugin, &salt));
    link.flush().await?;
    Ok(Attempt { claim, salt, token: receive(link).await? })
}

async fn receive(link: &mut Link) -> Result<Vec<u8>, Closed> {
    link.receive(LONGEST_PACKET).await.map_err(|closed| match closed {
        Closed::With(error) if error.kind() == Kind::StatementTooLarge => {
            let message = format!("Got a login packet bigger than {LONGEST_PACKET} bytes.");
            Kind::StatementTooLarge.error(message).into()
        }
        closed => closed,
    })
}
