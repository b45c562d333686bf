//! Unary gRPC calls to one server, each under a deadline.
//!
//! The connection is made by the first call and dropped by any that breaks or times out, so that a
//! server that is back is reached by the very next call.

use std::error::Error;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use prost::Message;
use secrecy::ExposeSecret;
use tokio::time::{Instant, timeout_at};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, ConnectError, Extensions, Request, Status};
use tonic_prost::ProstCodec;

use crate::cluster::Address;
use crate::config::{ClientTls, Grpc};
use crate::error::{Kind, Result};

/// Room for the records of some hundred thousand tablets.
const LARGEST_REPLY: usize = 64 << 20;

/// The most of a server's own message that goes into a cause.
const LONGEST_CAUSE: usize = 200;

/// How the cause ends where a server lacks the method.
pub(super) const UNIMPLEMENTED: &str = "(is the port right, and its --service-map?)";

/// TCP's keepalive holds an idle connection open through a firewall. Vitess hangs up on HTTP/2's.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// A time by which several calls must have answered.
#[derive(Clone, Copy, Debug)]
pub(super) struct CallDeadline {
    at: Instant,
    timeout: Duration,
}

impl CallDeadline {
    pub fn after(timeout: Duration) -> Self {
        Self { at: Instant::now() + timeout, timeout }
    }

    pub fn missed(self) -> String {
        format!("no answer in {}", humantime::format_duration(self.timeout))
    }
}

/// A client of one server. Clones share its connection.
#[derive(Clone, Debug)]
pub(super) struct Client(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    endpoint: Endpoint,
    credentials: MetadataMap,
    channel: Mutex<Option<Channel>>,
}

impl Client {
    /// Checks the settings, and does no I/O.
    pub fn new(address: &Address, grpc: &Grpc) -> Result<Self> {
        let unusable = |error: &(dyn Error + 'static)| {
            Kind::Internal.error(format!("Cannot call {address} over gRPC: {}.", root_cause(error)))
        };
        let scheme = if grpc.tls.is_some() { "https" } else { "http" };
        let mut endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
            .map_err(|error| unusable(&error))?
            .tcp_keepalive(Some(KEEPALIVE));
        if let Some(tls) = &grpc.tls {
            endpoint =
                endpoint.tls_config(tls_config(address, tls)).map_err(|error| unusable(&error))?;
        }
        let credentials = credentials(grpc)?;
        Ok(Self(Arc::new(Shared { endpoint, credentials, channel: Mutex::default() })))
    }

    pub fn is_connected(&self) -> bool {
        self.channel().is_some()
    }

    /// Calls `method`, which must be safe to repeat.
    pub async fn call<Q, R>(
        &self,
        method: &'static str,
        request: Q,
        deadline: CallDeadline,
    ) -> Result<R, String>
    where
        Q: Message + Clone + 'static,
        R: Message + Default + 'static,
    {
        self.exchange(method, request, deadline).await?.map_err(|status| cause(&status))
    }

    /// Calls `method` once, whatever becomes of the connection. A call that fails may have happened.
    pub async fn call_once(
        &self,
        method: &'static str,
        request: impl Message + 'static,
        deadline: CallDeadline,
    ) -> Result<(), String> {
        let answer = timeout_at(deadline.at, self.attempt(method, request)).await;
        answer.map_err(|_| deadline.missed())?.map_err(|status| cause(&status))
    }

    /// As [`Self::call`], for a key of the topology server: `None` if there is no such key.
    pub async fn find<Q, R>(
        &self,
        method: &'static str,
        request: Q,
        deadline: CallDeadline,
    ) -> Result<Option<R>, String>
    where
        Q: Message + Clone + 'static,
        R: Message + Default + 'static,
    {
        match self.exchange(method, request, deadline).await? {
            Ok(found) => Ok(Some(found)),
            // No status code tells this from a failure.
            Err(status) if status.message().contains("node doesn't exist") => Ok(None),
            Err(status) => Err(cause(&status)),
        }
    }

    /// The server's answer, unless the deadline passes first.
    async fn exchange<Q, R>(
        &self,
        method: &'static str,
        request: Q,
        deadline: CallDeadline,
    ) -> Result<Result<R, Status>, String>
    where
        Q: Message + Clone + 'static,
        R: Message + Default + 'static,
    {
        let attempts = async {
            let was_connected = self.is_connected();
            match self.attempt(method, request.clone()).await {
                // The server may have restarted since the last call.
                Err(status) if was_connected && is_broken(&status) => {
                    self.attempt(method, request).await
                }
                outcome => outcome,
            }
        };
        timeout_at(deadline.at, attempts).await.map_err(|_| {
            *self.channel() = None;
            deadline.missed()
        })
    }

    async fn attempt<Q, R>(&self, method: &'static str, message: Q) -> Result<R, Status>
    where
        Q: Message + 'static,
        R: Message + Default + 'static,
    {
        let channel = self.channel().get_or_insert_with(|| self.0.endpoint.connect_lazy()).clone();
        let mut grpc = tonic::client::Grpc::new(channel).max_decoding_message_size(LARGEST_REPLY);
        let request = Request::from_parts(self.0.credentials.clone(), Extensions::new(), message);
        let outcome = match grpc.ready().await {
            Ok(()) => {
                grpc.unary(request, PathAndQuery::from_static(method), ProstCodec::default()).await
            }
            Err(error) => Err(Status::from_error(error.into())),
        };
        if outcome.as_ref().is_err_and(is_broken) {
            *self.channel() = None;
        }
        outcome.map(tonic::Response::into_inner)
    }

    fn channel(&self) -> MutexGuard<'_, Option<Channel>> {
        crate::lock(&self.0.channel)
    }
}

fn tls_config(address: &Address, tls: &ClientTls) -> ClientTlsConfig {
    let config = ClientTlsConfig::new()
        .ca_certificate(Certificate::from_pem(&tls.ca))
        .domain_name(tls.server_name.as_ref().unwrap_or(&address.host));
    match &tls.identity {
        Some(own) => config.identity(Identity::from_pem(&own.certificate, own.key.expose_secret())),
        None => config,
    }
}

/// The two entries of Vitess's static authentication.
fn credentials(grpc: &Grpc) -> Result<MetadataMap> {
    let mut metadata = MetadataMap::new();
    if let Some((user, password)) = &grpc.credentials {
        for (key, text) in [("username", user.as_str()), ("password", password.expose_secret())] {
            let mut value = AsciiMetadataValue::try_from(text).map_err(|_| {
                Kind::Internal.error(format!("The gRPC {key} has a control character."))
            })?;
            value.set_sensitive(true);
            metadata.insert(key, value);
        }
    }
    Ok(metadata)
}

/// Whether the connection failed. A status that the server sent has no source.
fn is_broken(status: &Status) -> bool {
    status.source().is_some()
}

fn cause(status: &Status) -> String {
    if is_broken(status) {
        return broken_cause(status);
    }
    // Each server that passes an error on adds this.
    let message = status.message().replace("rpc error: code = Unknown desc = ", "");
    let said = message[..message.floor_char_boundary(LONGEST_CAUSE)].replace(char::is_control, " ");
    match status.code() {
        Code::Unauthenticated | Code::PermissionDenied => format!("gRPC login refused: {said}"),
        Code::Unimplemented => format!("{said} {UNIMPLEMENTED}"),
        code if said.is_empty() => format!("gRPC status {code:?}"),
        _ => said,
    }
}

/// A server that wants TLS, or another client certificate, merely hangs up.
fn broken_cause(status: &Status) -> String {
    let cause = root_cause(status);
    let mut chain = std::iter::successors(status.source(), |&error| error.source());
    if chain.any(|error| error.is::<ConnectError>()) {
        cause
    } else {
        format!("{cause} (the server went away, or wants other TLS settings)")
    }
}

/// The innermost error, which says more than the `transport error` around it.
pub(crate) fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(refused @ io::ErrorKind::ConnectionRefused) => refused.to_string(),
        // How rustls reports, with words such as `received corrupt message`.
        Some(io::ErrorKind::InvalidData) => format!("TLS failed: {error}"),
        _ => error.to_string(),
    }
}
