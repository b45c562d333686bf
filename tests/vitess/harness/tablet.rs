//! A vttablet and the MySQL server under it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use vrproxy::sandbox::NEWEST_VITESS;

use super::programs::{release, serve};
use crate::support::{Client, Process, ReservedPort, Server, Signal, http_get};

/// What Vitess asks of a server, on top of the sandbox's options.
const MYSQL_OPTIONS: [&str; 5] = [
    "--log-bin=binlog",
    "--relay-log=relay",
    "--gtid-mode=ON",
    "--enforce-gtid-consistency",
    "--sync-binlog=0",
];

pub struct Tablet {
    /// Declared first, so that the vttablet ends before its server.
    process: Process,
    pub uid: u32,
    pub keyspace: String,
    pub shard: String,
    pub mysql: Arc<Server>,
    grpc: ReservedPort,
    web: ReservedPort,
    arguments: Vec<String>,
}

impl Tablet {
    /// Starts a replica in `zone1`, and does not wait for it. `shard` is as `customer/-80`.
    pub(super) fn start(uid: u32, shard: &str, flags: &[String]) -> Self {
        let (keyspace, shard) = shard.split_once('/').unwrap();
        let mysql = start_mysql(uid);
        let (grpc, web) = (ReservedPort::new().unwrap(), ReservedPort::new().unwrap());
        let mut arguments = vec![
            format!("--tablet-path=zone1-{uid}"),
            format!("--init-keyspace={keyspace}"),
            format!("--init-shard={shard}"),
            format!("--port={}", web.address().port()),
            format!("--grpc-port={}", grpc.address().port()),
            format!("--db-port={}", mysql.address().port()),
        ];
        let fixed = [
            "--db-host=127.0.0.1",
            "--tablet-hostname=127.0.0.1",
            "--init-tablet-type=replica",
            "--service-map=grpc-queryservice,grpc-tabletmanager",
            "--grpc-prometheus",
            "--health-check-interval=1s",
            "--vreplication-retry-delay=1s",
            "--shutdown-grace-period=100ms",
        ];
        arguments.extend(fixed.map(String::from));
        for role in ["dba", "app", "allprivs", "filtered", "repl"] {
            arguments.extend(["user", "password"].map(|part| format!("--db-{role}-{part}=vitess")));
        }
        if release() < NEWEST_VITESS {
            // Its source never sees a workflow's own packet size, by which tests slow a copy down.
            arguments.extend(
                ["--vstream-packet-size=200", "--vstream-dynamic-packet-size=false"]
                    .map(String::from),
            );
        }
        arguments.extend_from_slice(flags);
        let (process, keyspace, shard) =
            (serve("vttablet", &arguments), keyspace.into(), shard.into());
        Self { process, uid, keyspace, shard, mysql, grpc, web, arguments }
    }

    pub fn alias(&self) -> String {
        format!("zone1-{:010}", self.uid)
    }

    pub fn grpc(&self) -> SocketAddr {
        self.grpc.address()
    }

    pub(super) fn web(&self) -> SocketAddr {
        self.web.address()
    }

    /// A connection to the tablet's MySQL, with every privilege.
    pub fn admin(&self) -> Client {
        self.mysql.admin()
    }

    /// Columns of a workflow's streams, read directly, a line for each stream.
    pub fn streams(&self, workflow: &str, columns: &str) -> Vec<String> {
        self.admin().lines(&format!(
            "select {columns} from _vt.vreplication where workflow = '{workflow}' order by id"
        ))
    }

    /// The settings with which the tablet runs a stream of a workflow, from its `/debug/vars`.
    pub fn settings(&self, workflow: &str) -> BTreeMap<String, String> {
        let vars: BTreeMap<String, serde_json::Value> =
            serde_json::from_str(&http_get(self.web.address(), "/debug/vars")).unwrap();
        let mut streams = vars["VReplicationConfig"].as_object().unwrap().iter();
        let (_, settings) =
            streams.find(|(name, _)| name.starts_with(&format!("{workflow}."))).unwrap();
        serde_json::from_str(settings.as_str().unwrap()).unwrap()
    }

    /// How often the tablet has built a controller for one of the workflow's streams.
    pub fn loads(&self, workflow: &str) -> usize {
        if release() < NEWEST_VITESS {
            let lines = self.logged("creating controller with id: ");
            return lines
                .iter()
                .filter(|line| line.contains(&format!("name: {workflow},")))
                .count();
        }
        let lines = self.logged(&format!("workflow {workflow}, stream "));
        lines.iter().filter(|line| line.contains("creating controller")).count()
    }

    /// What follows `words` in each line of the tablet's log that has them.
    pub fn logged(&self, words: &str) -> Vec<String> {
        let log = self.process.log();
        log.lines().filter_map(|line| Some(line.split_once(words)?.1.to_owned())).collect()
    }

    /// Signals the vttablet. Its MySQL runs on.
    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Ends the vttablet with `signal`, and waits until it has gone.
    pub fn stop(&self, signal: Signal) {
        self.signal(signal);
        self.process.wait();
    }

    pub(super) fn respawn(&mut self) {
        self.process = serve("vttablet", &self.arguments);
    }

    #[track_caller]
    pub(super) fn assert_alive(&self) {
        assert_eq!(self.process.status(), None, "{} has ended", self.alias());
    }
}

/// A server as Vitess expects to find one: with its account, no history, and read-only.
fn start_mysql(uid: u32) -> Arc<Server> {
    let id = format!("--server-id={uid}");
    let mysql = Server::private(&[&MYSQL_OPTIONS[..], &[&id]].concat());
    let mut admin = mysql.admin();
    admin.execute(
        "create user vitess@'127.0.0.1' identified by 'vitess';
         grant all on *.* to vitess@'127.0.0.1' with grant option",
    );
    // MySQL 8.0 knows only the second spelling.
    admin.run("reset binary logs and gtids").or_else(|_| admin.run("reset master")).unwrap();
    admin.execute("set global super_read_only = on");
    mysql
}
