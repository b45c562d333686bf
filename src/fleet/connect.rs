//! How every connection to a MySQL server is made.

use std::time::Duration;

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};
use secrecy::ExposeSecret;

use crate::cluster::Address;
use crate::config::{Account, ClientTls};

/// Shorter than any usual firewall remembers an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// The options for logging in to a server: over TCP, and with no query of the driver's own.
pub(crate) fn options(address: &Address, account: &Account) -> OptsBuilder {
    OptsBuilder::default()
        .ip_or_hostname(address.host.as_str())
        .tcp_port(address.port)
        .user(Some(account.user.as_str()))
        .pass(Some(account.password.expose_secret()))
        .ssl_opts(account.tls.as_ref().map(tls_options))
        .prefer_socket(false)
        .tcp_keepalive(Some(KEEPALIVE))
        .max_allowed_packet(Some(1 << 30))
        .wait_timeout(Some(28_800))
}

fn tls_options(tls: &ClientTls) -> SslOpts {
    let pem = |text: &str| text.as_bytes().to_vec().into();
    let identity = tls.identity.as_ref().map(|identity| {
        ClientIdentity::new(pem(&identity.certificate), pem(identity.key.expose_secret()))
    });
    SslOpts::default()
        .with_disable_built_in_roots(true)
        .with_root_certs(vec![pem(&tls.ca)])
        .with_client_identity(identity)
        .with_danger_tls_hostname_override(tls.server_name.clone())
}
