//! TLS towards clients.

use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, ServerConnection};

use crate::config::Identity;
use crate::error::{Kind, Result};

/// Accepts TLS 1.2 and 1.3 under this identity.
pub(crate) fn acceptor(identity: &Identity) -> Result<TlsAcceptor> {
    let unusable = |why: &str| Kind::Internal.error(format!("[tls] is not usable: {why}."));
    let chain = CertificateDer::pem_slice_iter(identity.certificate.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| unusable("the certificate file holds no certificate in PEM"))?;
    // The parser's own error may quote the key.
    let key = PrivateKeyDer::from_pem_slice(identity.key.expose_secret().as_bytes())
        .map_err(|_| unusable("the key file holds no unencrypted private key in PEM"))?;
    #[allow(deprecated, reason = "the provider that the connections to shards and tablets use")]
    let provider = Arc::new(ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| unusable(&error.to_string()))?;
    Ok(Arc::new(config).into())
}

/// The standard name of the cipher suite in use.
pub(super) fn cipher(connection: &ServerConnection) -> Option<String> {
    let name = connection.negotiated_cipher_suite()?.suite().as_str()?;
    Some(name.replace("TLS13_", "TLS_"))
}
