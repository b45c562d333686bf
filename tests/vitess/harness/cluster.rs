//! etcd, vtctld and tablets, and `vtctldclient` to drive them.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::programs::{program, serve, spelt};
use super::tablet::Tablet;
use crate::support::{
    PATIENCE, Process, Proxy, ProxyConfig, ReservedPort, Scratch, Signal, http_get,
};

/// The proxy's account on every shard, as SQL names it.
pub const ACCOUNT: &str = "vrproxy@'127.0.0.1'";

/// A running cluster, with the cells `zone1`, `cell1` and `cell2`. Tablets go by their number.
pub struct Vitess {
    tablets: BTreeMap<u32, Tablet>,
    vtctld: Process,
    _etcd: Process,
    _data: Scratch,
    ports: Ports,
    /// For vtctld and every tablet.
    server_flags: Vec<String>,
    client_flags: Vec<String>,
}

struct Ports {
    etcd: ReservedPort,
    _etcd_peer: ReservedPort,
    vtctld: ReservedPort,
    vtctld_web: ReservedPort,
}

impl Vitess {
    pub fn start() -> Self {
        Self::with_flags(Vec::new(), Vec::new())
    }

    /// Starts etcd and vtctld, with more flags for every server and for `vtctldclient`.
    pub fn with_flags(mut server_flags: Vec<String>, client_flags: Vec<String>) -> Self {
        let [etcd, peer, vtctld, vtctld_web] = [(); 4].map(|()| ReservedPort::new().unwrap());
        let data = Scratch::new().unwrap();
        let urls = [&etcd, &peer].map(|port| format!("http://{}", port.address()));
        let etcd_process = Process::spawn("etcd", |command| {
            command
                .args(["--listen-client-urls", &urls[0], "--advertise-client-urls", &urls[0]])
                .args(["--listen-peer-urls", &urls[1], "--initial-advertise-peer-urls", &urls[1]])
                .args(["--initial-cluster", &format!("default={}", urls[1]), "--data-dir"])
                .arg(data.path())
        });
        server_flags.extend([
            "--topo-implementation=etcd2".into(),
            "--topo-global-root=/vitess/global".into(),
            format!("--topo-global-server-address={}", etcd.address()),
        ]);
        let ports = Ports { etcd, _etcd_peer: peer, vtctld, vtctld_web };
        let vitess = Self {
            tablets: BTreeMap::new(),
            vtctld: start_vtctld(&ports, &server_flags),
            _etcd: etcd_process,
            _data: data,
            ports,
            server_flags,
            client_flags,
        };
        vitess.retry("GetCellInfoNames");
        for cell in ["zone1", "cell1", "cell2"] {
            vitess.add_cell(cell, vitess.ports.etcd.address());
        }
        vitess
    }

    pub fn etcd(&self) -> SocketAddr {
        self.ports.etcd.address()
    }

    /// Reads a key of the topology server.
    pub fn get_key(&self, key: &str) -> Vec<u8> {
        let mut value = self.etcdctl(&["get", "--print-value-only", key], b"");
        assert_eq!(value.pop(), Some(b'\n'), "there is no {key}");
        value
    }

    /// Writes a key of the topology server.
    pub fn put_key(&self, key: &str, value: impl AsRef<[u8]>) {
        self.etcdctl(&["put", key], value.as_ref());
    }

    /// Breaks every lock in the topology, as an operator does after its holder has died.
    pub fn break_locks(&self) {
        let keys = self.etcdctl(&["get", "--prefix", "--keys-only", "/vitess/global/"], b"");
        for key in String::from_utf8(keys).unwrap().lines().filter(|key| key.contains("/locks/")) {
            self.etcdctl(&["del", key], b"");
        }
    }

    fn etcdctl(&self, arguments: &[&str], input: &[u8]) -> Vec<u8> {
        let mut etcdctl = Command::new("etcdctl")
            .env("ETCDCTL_API", "3")
            .arg(format!("--endpoints={}", self.etcd()))
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        etcdctl.stdin.take().unwrap().write_all(input).unwrap();
        let output = etcdctl.wait_with_output().unwrap();
        assert!(output.status.success(), "etcdctl {arguments:?}");
        output.stdout
    }

    /// vtctld's gRPC address.
    pub fn vtctld(&self) -> SocketAddr {
        self.ports.vtctld.address()
    }

    pub fn vtctld_log(&self) -> String {
        self.vtctld.log()
    }

    /// How often vtctld and the tablets' managers have been called so far, by anyone, for each method,
    /// as `Vtctld/GetShard` or `TabletManager/Ping`.
    #[allow(dead_code, reason = "for the benchmark")]
    pub fn calls(&self) -> BTreeMap<String, u64> {
        let mut calls = BTreeMap::new();
        for server in self.tablets().map(Tablet::web).chain([self.ports.vtctld_web.address()]) {
            let metrics = http_get(server, "/metrics");
            for line in metrics.lines().filter(|it| it.starts_with("grpc_server_started_total{")) {
                let label = |name| line.split_once(name).unwrap().1.split('"').nth(1).unwrap();
                let service = label("grpc_service").rsplit('.').next().unwrap();
                if ["Vtctld", "TabletManager"].contains(&service) {
                    let count: f64 = line.rsplit(' ').next().unwrap().parse().unwrap();
                    let method = format!("{service}/{}", label("grpc_method"));
                    *calls.entry(method).or_default() += count as u64;
                }
            }
        }
        calls
    }

    pub fn add_cell(&self, name: &str, etcd: SocketAddr) {
        self.run(&format!("AddCellInfo --root /vitess/{name} --server-address {etcd} {name}"));
    }

    /// Runs `vtctldclient`. `command` is split at spaces, except inside «guillemets».
    pub fn attempt(&self, command: &str) -> Result<String, String> {
        let pieces = command.split(['«', '»']).enumerate();
        let arguments = pieces.flat_map(|(index, piece)| match index % 2 {
            0 => piece.split_whitespace().collect(),
            _ => vec![piece],
        });
        let output = Command::new(program("vtctldclient"))
            .arg(format!("--server={}", self.ports.vtctld.address()))
            .args(spelt("vtctldclient", &[format!("--action-timeout={}s", PATIENCE.as_secs())]))
            .args(spelt("vtctldclient", &self.client_flags))
            .args(arguments)
            .output()
            .unwrap();
        let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        if output.status.success() { Ok(out.into()) } else { Err(format!("{out}{err}")) }
    }

    #[track_caller]
    pub fn run(&self, command: &str) -> String {
        match self.attempt(command) {
            Ok(output) => output,
            Err(output) => panic!("vtctldclient {command}\n{output}"),
        }
    }

    /// Runs a command again until it succeeds.
    #[track_caller]
    pub fn retry(&self, command: &str) -> String {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            if let Ok(output) = self.attempt(command) {
                return output;
            }
            self.tablets.values().for_each(Tablet::assert_alive);
            std::thread::sleep(Duration::from_millis(300));
        }
        self.run(command)
    }

    /// One field of each stream in `vtctldclient workflow show`, as `state` or `tags`.
    #[track_caller]
    pub fn shown(&self, keyspace: &str, workflow: &str, field: &str) -> Vec<Value> {
        let shown = self.run(&format!("Workflow --keyspace {keyspace} show --workflow {workflow}"));
        let shown: Value = serde_json::from_str(&shown).unwrap();
        let shards = shown["workflows"][0]["shard_streams"].as_object().unwrap().values();
        let streams = shards.flat_map(|shard| shard["streams"].as_array().unwrap());
        streams.map(|stream| stream[field].clone()).collect()
    }

    /// Has a tablet run a statement on its streams, without the proxy.
    #[track_caller]
    pub fn exec(&self, uid: u32, statement: &str) {
        self.retry(&format!("LegacyVtctlCommand -- VReplicationExec zone1-{uid} «{statement}»"));
    }

    #[track_caller]
    pub fn tablet(&self, uid: u32) -> &Tablet {
        &self.tablets[&uid]
    }

    pub fn tablets(&self) -> impl Iterator<Item = &Tablet> {
        self.tablets.values()
    }

    /// The primary of each of a keyspace's shards, as the topology has it now.
    #[track_caller]
    pub fn primaries(&self, keyspace: &str) -> Vec<&Tablet> {
        let found = self.run(&format!("FindAllShardsInKeyspace {keyspace}"));
        let found: Value = serde_json::from_str(&found).unwrap();
        let uid = |shard: &Value| shard["shard"]["primary_alias"]["uid"].as_u64().unwrap() as u32;
        found["shards"].as_object().unwrap().values().map(|it| self.tablet(uid(it))).collect()
    }

    /// Starts a replica in each shard, which is named as `customer/-80`.
    pub fn add_replicas(&mut self, tablets: &[(u32, &str)], flags: &[&str]) {
        let own = flags.iter().map(ToString::to_string);
        let flags: Vec<_> = self.server_flags.iter().cloned().chain(own).collect();
        for &(uid, shard) in tablets {
            self.tablets.insert(uid, Tablet::start(uid, shard, &flags));
        }
        for (uid, _) in tablets {
            self.retry(&format!("PingTablet zone1-{uid}"));
        }
    }

    /// Starts shards of one tablet each, on which the proxy has its account.
    pub fn add_shards(&mut self, tablets: &[(u32, &str)]) {
        self.add_shards_with(tablets, &[]);
    }

    /// As [`Self::add_shards`], with more flags for the tablets.
    pub fn add_shards_with(&mut self, tablets: &[(u32, &str)], flags: &[&str]) {
        self.add_replicas(tablets, flags);
        for &(uid, _) in tablets {
            self.promote(uid);
            self.create_account(uid, "_vt");
        }
    }

    /// Creates tables with the one key `id` on a keyspace's primaries.
    pub fn create_tables(&self, keyspace: &str, tables: &[&str]) {
        let create = |name| format!("create table {name} (id bigint unsigned primary key);");
        let statements: String = tables.iter().map(create).collect();
        self.retry(&format!("ApplySchema --sql «{statements}» {keyspace}"));
    }

    /// Gives a keyspace a vschema in which the top bit of `id` picks the shard.
    pub fn shard_keyspace(&self, keyspace: &str, tables: &[&str]) {
        let by_id = json!({"column_vindexes": [{"column": "id", "name": "n"}]});
        let tables: BTreeMap<_, _> = tables.iter().map(|name| (name, &by_id)).collect();
        let vschema =
            json!({"sharded": true, "vindexes": {"n": {"type": "numeric"}}, "tables": tables});
        self.run(&format!("ApplyVSchema --vschema «{vschema}» {keyspace}"));
        self.run(&format!("RebuildKeyspaceGraph {keyspace}"));
    }

    /// Makes a tablet its shard's primary, and waits until it can run streams.
    pub fn promote(&self, uid: u32) {
        let Tablet { keyspace, shard, .. } = self.tablet(uid);
        self.retry(&format!("PlannedReparentShard {keyspace}/{shard} --new-primary zone1-{uid}"));
        self.wait_for_engine(uid);
    }

    /// Runs the statements that the manual gives for it.
    pub fn create_account(&self, uid: u32, sidecar: &str) {
        let page = include_str!("../../../docs/deployment.md");
        let documented = page.split("```").find_map(|block| block.strip_prefix("sql")).unwrap();
        let statements = (documented.replace("10.0.0.5", "127.0.0.1"))
            .replace("<password>", "shard-secret")
            .replace("_vt", sidecar);
        self.tablet(uid).admin().execute(&statements);
    }

    /// Starts a primary's vttablet again, after [`Tablet::stop`].
    pub fn restart_tablet(&mut self, uid: u32) {
        self.restart_replica(uid);
        self.wait_for_engine(uid);
    }

    /// Starts a replica's vttablet again, after [`Tablet::stop`].
    pub fn restart_replica(&mut self, uid: u32) {
        self.tablets.get_mut(&uid).unwrap().respawn();
        self.retry(&format!("PingTablet zone1-{uid}"));
    }

    /// Ends a tablet's processes. Its record is the caller's to delete.
    pub fn discard_tablet(&mut self, uid: u32) {
        self.tablets.remove(&uid);
    }

    pub fn signal_vtctld(&self, signal: Signal) {
        self.vtctld.signal(signal);
    }

    pub fn kill_vtctld(&self) {
        self.vtctld.kill();
    }

    pub fn restart_vtctld(&mut self) {
        self.vtctld = start_vtctld(&self.ports, &self.server_flags);
        self.retry("GetCellInfoNames");
    }

    /// A configuration that finds the shards through vtctld.
    pub fn config(&self) -> ProxyConfig {
        account_config().set("vitess.vtctld", self.ports.vtctld.address().to_string())
    }

    /// A configuration that lists these tablets as the primaries.
    pub fn listing(&self, uids: &[u32]) -> ProxyConfig {
        let entry = |uid: &u32| {
            let tablet = self.tablet(*uid);
            let (keyspace, shard) = (tablet.keyspace.as_str(), tablet.shard.as_str());
            let (mysql, rpc) = (tablet.mysql.address().to_string(), tablet.grpc().to_string());
            let alias = format!("zone1-{uid}");
            toml::toml! { keyspace = keyspace  shard = shard  tablet = alias  mysql = mysql  rpc = rpc }
        };
        account_config().set("shards", uids.iter().map(entry).collect::<Vec<_>>())
    }

    pub fn proxy(&self) -> Proxy {
        self.config().start()
    }

    fn wait_for_engine(&self, uid: u32) {
        self.exec(uid, "select id from _vt.vreplication where id = 0");
    }
}

fn account_config() -> ProxyConfig {
    ProxyConfig::without_shards().set("mysql.user", "vrproxy").set("mysql.password", "shard-secret")
}

fn start_vtctld(ports: &Ports, flags: &[String]) -> Process {
    let own = [
        format!("--port={}", ports.vtctld_web.address().port()),
        format!("--grpc-port={}", ports.vtctld.address().port()),
        "--service-map=grpc-vtctl,grpc-vtctld".into(),
        "--grpc-prometheus".into(),
    ];
    serve("vtctld", &[flags, &own].concat())
}
