//! `docs/kubernetes.md`, as far as it can be followed with no container runtime: a real API server
//! takes the manifest, and the pod's command runs as a process in front of real Vitess.

#[allow(dead_code, unused_imports, reason = "this test uses a part of it")]
#[path = "../vitess/harness/mod.rs"]
mod harness;
#[path = "../support/mod.rs"]
mod support;

mod api;

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use self::api::ApiServer;
use self::harness::{Flow, Table, Traffic, Vitess};
use self::support::*;

const PAGE: &str = include_str!("../../docs/kubernetes.md");
const DOCKERFILE: &str = include_str!("../../packaging/Dockerfile");

/// A Service named and labelled as vitess-operator does it.
const VTCTLD_SERVICE: &str = "example-vtctld-0a1b2c3d";

const COPY: Flow = Flow {
    keyspace: "shop",
    workflow: "copy",
    source: Table { name: "vt_shop.a", tablets: &[100] },
    target: Table { name: "vt_shop.b", tablets: &[100] },
};

/// The manual's block of commands that has these words.
fn commands(words: &str) -> &'static str {
    let mut blocks = PAGE.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    blocks.find(|block| block.contains(words)).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// A path of the pod, in the folder that stands for its root.
fn within(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

/// Lays out the pod's volumes, as a kubelet would.
fn mount(api: &ApiServer, pod: &Value, root: &Path) {
    for mount in items(&pod["containers"][0]["volumeMounts"]) {
        let folder = within(root, text(&mount["mountPath"]));
        fs::create_dir_all(&folder).unwrap();
        let volume = items(&pod["volumes"]).iter().filter(|it| it["name"] == mount["name"]);
        for source in volume.flat_map(|volume| items(&volume["projected"]["sources"])) {
            let (kind, source) = source.as_object().unwrap().iter().next().unwrap();
            let object = format!("{kind}/{}", text(&source["name"]));
            for (name, data) in api.get(&object)["data"].as_object().unwrap() {
                let contents = match kind.as_str() {
                    "secret" => api.run(&format!("base64 -d <<<{data}")),
                    _ => text(data).to_owned(),
                };
                fs::write(folder.join(name), contents).unwrap();
            }
        }
    }
}

fn is_ok(address: SocketAddr, path: &str) -> bool {
    let mut socket = TcpStream::connect(address).unwrap();
    write!(socket, "GET {path} HTTP/1.1\r\nHost: pod\r\nConnection: close\r\n\r\n").unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response.starts_with("HTTP/1.1 200")
}

#[test]
fn the_manifest_is_admitted_and_its_pod_serves_a_bare_cluster() {
    let mut vitess = Vitess::start();
    vitess.add_replicas(&[(100, "shop/0")], &[]);
    vitess.promote(100);
    vitess.create_tables("shop", &["a", "b"]);
    let _traffic = Traffic::start(&vitess, &[COPY.source]);
    COPY.materialize(&vitess);

    let api = ApiServer::start(vitess.etcd());
    api.run(&format!(
        "kubectl label namespace default pod-security.kubernetes.io/warn=restricted
         kubectl create service clusterip {VTCTLD_SERVICE} --tcp=15999
         kubectl label service {VTCTLD_SERVICE} planetscale.com/{{cluster=example,component=vtctld}}"
    ));
    let image = commands("docker build").lines().next().unwrap();
    api.run(&format!("{image}\n{}", commands("kubectl apply")));
    let careless = "sed 's/runAsNonRoot: true/runAsNonRoot: false/' packaging/kubernetes.yaml | \
                    kubectl apply --dry-run=server -f -";
    assert!(api.attempt(careless).unwrap_err().contains("would violate PodSecurity"));

    let pod = api.get("statefulset/vrproxy")["spec"]["template"]["spec"].take();
    let container = &pod["containers"][0];
    assert_eq!(Some(text(&container["image"])), image.strip_prefix("image="));
    let scratch = Scratch::new().unwrap();
    let root = scratch.path();
    mount(&api, &pod, root);

    // Only the paths and addresses are changed, to those of this machine.
    let rooted = |argument: &str| match argument.starts_with('/') {
        true => within(root, argument),
        false => argument.into(),
    };
    let command = DOCKERFILE.lines().find_map(|line| line.strip_prefix("CMD ")).unwrap();
    let command: Vec<&str> = serde_json::from_str(command).unwrap();
    let path = rooted(command.last().unwrap());
    let [clients, probes] = [(); 2].map(|()| ReservedPort::new().unwrap());
    let mut config = fs::read_to_string(&path).unwrap();
    for (in_pod, here) in [
        ("127.0.0.1:15307".into(), clients.address().to_string()),
        (format!(":{}", container["ports"][0]["containerPort"]), probes.address().to_string()),
        (format!("{VTCTLD_SERVICE}:15999"), vitess.vtctld().to_string()),
        ("/var/lib/vrproxy/vrproxy.db".into(), format!("{}/var/lib/vrproxy/db", root.display())),
    ] {
        assert!(config.contains(&format!("\"{in_pod}\"")), "no {in_pod} in {config}");
        config = config.replace(&format!("\"{in_pod}\""), &format!("\"{here}\""));
    }
    fs::write(&path, config).unwrap();
    let proxy = Process::spawn(VRPROXY, |process| {
        let folder = rooted(text(&container["workingDir"]));
        process.args(command.iter().map(|argument| rooted(argument))).current_dir(folder)
    });

    assert!(proxy.wait_for_log("created the proxy's account").contains("'vrproxy'@'%'"));
    for probe in ["livenessProbe", "readinessProbe"].map(|name| &container[name]["httpGet"]) {
        assert_eq!(probe["port"], container["ports"][0]["name"]);
        eventually("the probe passes", || is_ok(probes.address(), text(&probe["path"])));
    }
    let connecting = commands("port-forward");
    let (_, check) = connecting.lines().next().unwrap().split_once(" -- vrproxy ").unwrap();
    let checked = Command::new(VRPROXY).args(check.split(' ').map(rooted)).output().unwrap();
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stdout));

    let (assignment, _) = connecting.lines().last().unwrap().split_once(" mysql ").unwrap();
    let password = api.run(&format!(r#"{assignment}; printf %s "$MYSQL_PWD""#));
    let mut client = Client::connect(login(clients.address(), "dba", &password)).unwrap();
    COPY.assert_flows(&vitess);
    assert_eq!(client.execute("workflow shop.copy stop").affected, 1);
    COPY.assert_stands_still(&vitess);

    proxy.signal(Signal::TERM);
    assert!(proxy.wait().success());
}
