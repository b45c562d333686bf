//! A Kubernetes API server on loopback. It validates and stores objects, and has no node to run them.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use rcgen::KeyPair;
use serde_json::{Value, json};

use crate::support::{Process, ReservedPort, Scratch, eventually, root};

pub struct ApiServer {
    process: Process,
    home: Scratch,
    _port: ReservedPort,
}

impl ApiServer {
    pub fn start(etcd: SocketAddr) -> Self {
        let (home, port) = (Scratch::new().unwrap(), ReservedPort::new().unwrap());
        let token = format!("{:032x}", rand::random::<u128>());
        let key = KeyPair::generate().unwrap();
        let kubeconfig = json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "clusters": [{"name": "test", "cluster": {
                "server": format!("https://{}", port.address()),
                "certificate-authority": "apiserver.crt",
            }}],
        });
        for (name, text) in [
            ("kubeconfig", kubeconfig.to_string()),
            ("tokens", format!("{token},test,1,system:masters")),
            ("accounts.key", key.serialize_pem()),
            ("accounts.pub", key.public_key_pem()),
        ] {
            fs::write(home.path().join(name), text).unwrap();
        }
        let process = Process::spawn("kube-apiserver", |command| {
            command
                .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"])
                .arg(format!("--secure-port={}", port.address().port()))
                .arg(format!("--etcd-servers=http://{etcd}"))
                .args(["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"])
                .args(["--cert-dir=.", "--token-auth-file=tokens", "--authorization-mode=RBAC"])
                .args(["--service-account-issuer=test", "--service-account-key-file=accounts.pub"])
                .arg("--service-account-signing-key-file=accounts.key")
                .current_dir(home.path())
        });
        let server = Self { process, home, _port: port };
        eventually("the API server is ready", || {
            assert_eq!(server.process.status(), None, "the API server has ended");
            server.attempt("kubectl get --raw /readyz && kubectl get namespace default").is_ok()
        });
        server
    }

    /// Runs a script in the checkout. Its kubectl knows this server alone, and fails on a warning.
    pub fn attempt(&self, script: &str) -> Result<String, String> {
        let strict = r#"kubectl() { command kubectl --warnings-as-errors "$@"; }"#;
        let output = Command::new("bash")
            .args(["-euo", "pipefail", "-c", &format!("{strict}\n{script}")])
            .env("KUBECONFIG", self.home.path().join("kubeconfig"))
            .env("KUBECACHEDIR", self.home.path().join("cache"))
            .current_dir(root())
            .output()
            .unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        if output.status.success() { Ok(out) } else { Err(out + &err) }
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.attempt(script).unwrap_or_else(|output| panic!("{script}\n{output}"))
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        serde_json::from_str(&self.run(&format!("kubectl get {object} -o json"))).unwrap()
    }
}
