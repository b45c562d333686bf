//! A cluster whose gRPC servers all demand TLS, a client certificate and a password.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::harness::{Checked, Flow, Table, Traffic, Vitess, shared_folder};
use crate::support::{ProxyConfig, Scratch};
use crate::workflows::set;

/// The one name in the servers' certificate, which is not the address they are reached at.
const SERVER_NAME: &str = "vitess.test";
const PASSWORD: &str = "grpc-secret";

const COPY: Flow = Flow {
    keyspace: "shop",
    workflow: "copy",
    source: Table { name: "vt_shop.a", tablets: &[100] },
    target: Table { name: "vt_shop.b", tablets: &[100] },
};

/// Two authorities, `ours` and `other`, each with a certificate that serves both ends of a call.
struct Secrets(Scratch);

impl Secrets {
    fn new() -> Self {
        let secrets = Self(shared_folder());
        for name in ["ours", "other"] {
            let mut authority = CertificateParams::default();
            authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            authority.distinguished_name.push(DnType::CommonName, name);
            let authority =
                CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
            let key = KeyPair::generate().unwrap();
            let leaf = CertificateParams::new([SERVER_NAME.to_owned()]).unwrap();
            secrets.write(&format!("{name}.ca"), &authority.pem());
            secrets
                .write(&format!("{name}.cert"), &leaf.signed_by(&key, &authority).unwrap().pem());
            secrets.write(&format!("{name}.key"), &key.serialize_pem());
        }
        let credentials = format!(r#"{{"Username": "vitess", "Password": "{PASSWORD}"}}"#);
        secrets.write("client.json", &credentials);
        secrets.write("server.json", &format!("[{credentials}]"));
        secrets
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o644)).unwrap();
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn tls_flags(&self, prefix: &str) -> Vec<String> {
        let flag = |part| format!("--{prefix}-{part}={}", self.path(&format!("ours.{part}")));
        ["ca", "cert", "key"].map(flag).into()
    }

    fn client_flags(&self, prefixes: &[&str]) -> Vec<String> {
        let mut flags =
            vec![format!("--grpc-auth-static-client-creds={}", self.path("client.json"))];
        for prefix in prefixes {
            flags.extend(self.tls_flags(prefix));
            flags.push(format!("--{prefix}-server-name={SERVER_NAME}"));
        }
        flags
    }

    fn start_vitess(&self) -> Vitess {
        let mut flags = self.tls_flags("grpc");
        flags.push("--grpc-auth-mode=static".into());
        flags.push(format!("--grpc-auth-static-password-file={}", self.path("server.json")));
        flags.extend(self.client_flags(&["tablet-grpc", "tablet-manager-grpc"]));
        Vitess::with_flags(flags, self.client_flags(&["vtctld-grpc"]))
    }

    /// vtctld gets Vitess's own credentials file, and the tablets a user and a password.
    fn configure(&self, config: ProxyConfig) -> ProxyConfig {
        let mut config = config
            .set("vitess.credentials_file", self.path("client.json"))
            .set("tablets.user", "vitess")
            .set("tablets.password", PASSWORD);
        for section in ["vitess", "tablets"] {
            config = config.set(&format!("{section}.tls.server_name"), SERVER_NAME);
            for part in ["ca", "cert", "key"] {
                config = config
                    .set(&format!("{section}.tls.{part}"), self.path(&format!("ours.{part}")));
            }
        }
        config
    }

    /// Each way of getting `[section]` wrong, with words that the cause must hold.
    fn mistakes(&self, right: &ProxyConfig, section: &str) -> Vec<(ProxyConfig, &'static str)> {
        let key = |name: &str| format!("{section}.{name}");
        let without =
            |names: &[&str]| names.iter().fold(right.clone(), |it, name| it.unset(&key(name)));
        let foreign = |parts: &[&str]| {
            parts.iter().fold(right.clone(), |it, part| {
                it.set(&key(&format!("tls.{part}")), self.path(&format!("other.{part}")))
            })
        };
        let anonymous = without(&["credentials_file", "user", "password"]);
        vec![
            (
                anonymous.clone().set(&key("user"), "vitess").set(&key("password"), "wrong"),
                "login refused",
            ),
            (anonymous, "login refused"),
            (foreign(&["ca"]), "UnknownIssuer"),
            (without(&["tls.server_name"]), "not valid for name"),
            (foreign(&["cert", "key"]), "TLS"),
            (without(&["tls.cert", "tls.key"]), "TLS"),
            (without(&["tls"]), "TLS"),
        ]
    }
}

#[test]
fn tls_client_certificates_and_static_auth() {
    let secrets = Secrets::new();
    let mut vitess = secrets.start_vitess();
    vitess.add_shards(&[(100, "shop/0")]);
    vitess.create_tables("shop", &["a", "b"]);
    let _traffic = Traffic::start(&vitess, &[COPY.source]);
    COPY.materialize(&vitess);
    COPY.assert_flows(&vitess);
    let right = secrets.configure(vitess.config());
    let stop = "workflow shop.copy stop";

    for (section, subject) in [("vitess", "vtctld"), ("tablets", "shop/0")] {
        for (wrong, cause) in secrets.mistakes(&right, section) {
            let checked = Checked::run(&wrong);
            checked.assert_faults(&[subject]);
            let proxy = wrong.start();
            let refusal = proxy.client().refused(1429, stop);
            refusal.mentions(subject).mentions(cause);
            assert!(![checked.text, refusal.message, proxy.log()].concat().contains(PASSWORD));
        }
    }
    assert_eq!(COPY.stored(&vitess, "state"), ["Running"]);

    Checked::run(&right).assert_faults(&[]);
    // This proxy has first to create its account, over the same calls.
    let proxy = right.set("mysql.user", "another").set("mysql.create_account", true).start();
    let mut client = proxy.client();
    assert_eq!(client.execute(stop).affected, 1);
    COPY.assert_stands_still(&vitess);
    set(&mut client, COPY, "state = 'Running'");
    COPY.assert_flows(&vitess);
}
