//! TLS towards clients and towards the shards.

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use mysql_async::SslOpts;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::raw::*;
use crate::support::*;
use crate::{SALES_TAGGED, TAG_SALES, start_with};

/// A new authority, and one certificate that it has signed.
pub struct Certificates(Scratch);

impl Certificates {
    pub fn new(name: &str) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap());
        let (authority, key) = (authority.unwrap(), KeyPair::generate().unwrap());
        let leaf = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority);

        let files = Self(Scratch::new().unwrap());
        fs::write(files.path("ca"), authority.pem()).unwrap();
        fs::write(files.path("cert"), leaf.unwrap().pem()).unwrap();
        fs::write(files.path("key"), key.serialize_pem()).unwrap();
        files
    }

    /// Of `ca`, `cert` or `key`.
    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).to_str().unwrap().to_owned()
    }

    /// Puts the certificate on a proxy's listener.
    pub fn listen(&self, config: ProxyConfig) -> ProxyConfig {
        config.set("tls.cert", self.path("cert")).set("tls.key", self.path("key"))
    }

    /// Trusts this authority alone.
    fn trust(&self) -> SslOpts {
        SslOpts::default()
            .with_disable_built_in_roots(true)
            .with_root_certs(vec![PathBuf::from(self.path("ca")).into()])
    }

    fn connect(&self, proxy: &Proxy) -> Result<Client, Failure> {
        Client::connect(proxy.options("operator").ssl_opts(self.trust()))
    }
}

#[test]
fn required_tls_refuses_a_plain_login() {
    let certificates = Certificates::new("127.0.0.1");
    let (cluster, proxy) = start_with(|config| certificates.listen(config));
    let before = cluster.snapshot();
    let mut plain = Raw::connect(proxy.address());
    assert_eq!(plain.greeting.flags, 0x013f_ae2f);
    plain.log_in(OPERATOR).refused(3159);
    plain.assert_closed();

    let mut client = certificates.connect(&proxy).unwrap();
    client.execute(TAG_SALES);
    cluster.assert_changes(&before, SALES_TAGGED);
    assert_eq!(client.value("select repeat('x', 1 << 20)").len(), 1 << 20);
    assert!(client.rows("show status like 'Ssl_cipher'")[0][1].starts_with("TLS_"));
}

#[test]
fn a_full_login_under_tls_refuses_a_wrong_password() {
    let certificates = Certificates::new("127.0.0.1");
    let (_cluster, proxy) = start_with(|config| certificates.listen(config));
    let options = proxy.options("operator").ssl_opts(certificates.trust()).pass(Some("a-guess"));
    assert_eq!(Client::connect(options).unwrap_err().code, 1045);
    assert!(!proxy.log().contains("a-guess"));
}

#[test]
fn optional_tls_takes_both() {
    let certificates = Certificates::new("127.0.0.1");
    let (_cluster, proxy) =
        start_with(|config| certificates.listen(config).set("tls.required", false));
    assert_eq!(certificates.connect(&proxy).unwrap().value("select 1"), "1");
    assert_eq!(proxy.client().lines("show status like 'Ssl_cipher'"), ["Ssl_cipher|"]);
}

#[test]
fn plain_bytes_behind_the_request_for_tls_are_no_login() {
    let certificates = Certificates::new("127.0.0.1");
    let (cluster, proxy) = start_with(|config| certificates.listen(config));
    let before = cluster.snapshot();
    let mut raw = Raw::connect(proxy.address());
    let login = Hello { flags: client::USUAL | client::SSL, ..OPERATOR }.packet(&raw.greeting.salt);
    let update = framed(com::QUERY, TAG_SALES.as_bytes());
    raw.write(&[frame(1, &login[..32]), frame(2, &login), update].concat());
    let mut alert = Vec::new();
    raw.socket.read_to_end(&mut alert).unwrap();
    assert_eq!(alert[..2], [21, 3]);
    cluster.assert_unchanged(&before);
}

#[test]
fn a_stalled_tls_handshake_ends_with_the_login_timeout() {
    let certificates = Certificates::new("127.0.0.1");
    let (_cluster, proxy) =
        start_with(|config| certificates.listen(config).set("limits.login_timeout", "3s"));
    let mut raw = Raw::connect(proxy.address());
    raw.send(&Hello { flags: client::USUAL | client::SSL, ..OPERATOR }.packet(b"")[..32]);
    raw.assert_closed();
    proxy.wait_for_log("limits.login_timeout");
}

#[test]
fn sighup_renews_the_certificate_and_keeps_the_clients() {
    let (old, new) = (Certificates::new("127.0.0.1"), Certificates::new("127.0.0.1"));
    let (_cluster, proxy) = start_with(|config| old.listen(config));
    let mut early = old.connect(&proxy).unwrap();
    new.connect(&proxy).unwrap_err().mentions("certificate");

    for file in ["cert", "key"] {
        fs::copy(new.path(file), old.path(file)).unwrap();
    }
    proxy.signal(Signal::HUP);
    proxy.wait_for_log("configuration reloaded");
    new.connect(&proxy).unwrap();
    old.connect(&proxy).unwrap_err().mentions("certificate");
    assert_eq!(early.value("select 1"), "1");
}

#[test]
fn a_shard_is_reached_over_tls_only_with_the_right_certificates() {
    let (shard, account) = (Certificates::new("shard.test"), Certificates::new("vrproxy"));
    let server = Server::private(&[
        &format!("--ssl-ca={}", account.path("ca")),
        &format!("--ssl-cert={}", shard.path("cert")),
        &format!("--ssl-key={}", shard.path("key")),
    ]);
    let cluster = Cluster::builder().only(&[100]).on(100, &server).start();
    server.admin().execute(&format!("alter user {} require x509", cluster.account));
    let before = cluster.snapshot();

    let good = cluster
        .config()
        .set("mysql.tls.ca", shard.path("ca"))
        .set("mysql.tls.server_name", "shard.test")
        .set("mysql.tls.cert", account.path("cert"))
        .set("mysql.tls.key", account.path("key"));
    for (bad, cause) in [
        (cluster.config(), "denied"),
        (good.clone().unset("mysql.tls.cert").unset("mysql.tls.key"), "denied"),
        (good.clone().set("mysql.tls.ca", account.path("ca")), "certificate"),
        (good.clone().unset("mysql.tls.server_name"), "certificate"),
    ] {
        bad.start().client().refused(1429, TAG_SALES).mentions("commerce/0").mentions(cause);
    }
    cluster.assert_unchanged(&before);
    good.start().client().execute(TAG_SALES);
    cluster.assert_changes(&before, SALES_TAGGED);
}
