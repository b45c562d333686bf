//! How every connection to a MySQL server is made.

use std::time::Duration;

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};
use secrecy::ExposeSecret;

use crate::cluster::Address;
use crate::config::{Account, ClientTls};

/// Shorter than any usual firewall remembers an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// The name to expect where any will do. mysql_async waives a wrong name only if the text of the
/// error has `NotValidForName`, which rustls no longer writes; but it quotes the name expected.
/// rustls comes to the name last, once the chain is verified, and no other error quotes it.
const ANY_NAME: &str = "NotValidForName.invalid";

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
    let name = if tls.verifies_name { tls.server_name.clone() } else { Some(ANY_NAME.into()) };
    SslOpts::default()
        .with_disable_built_in_roots(true)
        .with_root_certs(vec![pem(&tls.ca)])
        .with_client_identity(identity)
        .with_danger_skip_domain_validation(!tls.verifies_name)
        .with_danger_tls_hostname_override(name)
}
