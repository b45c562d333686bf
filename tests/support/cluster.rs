//! The four sample shards, and an account on them with exactly the documented grant.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use vrproxy::sandbox::{Moment, NEWEST_VITESS, Sidecar, TABLETS, Tablet};

use super::{Client, Proxy, ProxyConfig, Relay, Server, Snapshot, block_on};

/// A name that no other caller in this process gets. All are equally long, so none begins another.
pub(super) fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{prefix}{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Describes a [`Cluster`]. Shards go by their tablet's number: 100, 200, 300 and 400.
pub struct ClusterBuilder {
    tablets: Vec<Tablet>,
    moment: Moment,
    vitess: HashMap<u32, u32>,
    servers: HashMap<u32, Arc<Server>>,
}

impl ClusterBuilder {
    /// The rows to load, instead of [`Moment::Switched`].
    pub fn moment(mut self, moment: Moment) -> Self {
        self.moment = moment;
        self
    }

    /// Leaves out the other sample shards.
    pub fn only(mut self, uids: &[u32]) -> Self {
        self.tablets.retain(|tablet| uids.contains(&tablet.uid));
        self
    }

    /// Adds a shard with no rows.
    pub fn shard(mut self, uid: u32, keyspace: &'static str, shard: &'static str) -> Self {
        self.tablets.push(Tablet { uid, keyspace, shard });
        self
    }

    /// Gives a shard the tables of an older release of Vitess.
    pub fn vitess(mut self, uid: u32, release: u32) -> Self {
        self.vitess.insert(uid, release);
        self
    }

    /// Gives a shard a mysqld of its own, to kill, freeze or demote. That costs a second or two.
    pub fn private(self, uid: u32) -> Self {
        self.on(uid, &Server::private(&[]))
    }

    /// Puts a shard on this server. The first shard on a private server has the sidecar `_vt`.
    pub fn on(mut self, uid: u32, server: &Arc<Server>) -> Self {
        self.servers.insert(uid, server.clone());
        self
    }

    pub fn start(mut self) -> Cluster {
        let account = unique("vrproxy");
        let mut shards = Vec::new();
        for (index, tablet) in self.tablets.into_iter().enumerate() {
            let server = self.servers.remove(&tablet.uid).unwrap_or_else(|| Server::shared(index));
            let mut admin = server.admin();
            let taken = server.is_shared() || !admin.rows(r"show databases like '\_vt'").is_empty();
            let sidecar = Sidecar {
                name: if taken { unique("vt") } else { "_vt".into() },
                vitess: self.vitess.get(&tablet.uid).copied().unwrap_or(NEWEST_VITESS),
            };
            block_on(sidecar.create(admin.conn(), tablet.uid, self.moment)).unwrap();
            block_on(sidecar.grant(admin.conn(), &account, Cluster::ACCOUNT_PASSWORD)).unwrap();
            shards.push(Shard { tablet, sidecar: sidecar.name, server });
        }
        Cluster { shards, account }
    }
}

/// Shards that belong to one test. On a shared server each is a database of its own.
pub struct Cluster {
    pub shards: Vec<Shard>,
    /// The proxy's MySQL user, which no other cluster has.
    pub account: String,
}

impl Cluster {
    pub const ACCOUNT_PASSWORD: &str = "shard-secret";

    /// The four sample shards with the 17 streams of `fixtures/switched`.
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> ClusterBuilder {
        ClusterBuilder {
            tablets: TABLETS.to_vec(),
            moment: Moment::Switched,
            vitess: HashMap::new(),
            servers: HashMap::new(),
        }
    }

    /// The shard of tablet `zone1-<uid>`.
    #[track_caller]
    pub fn shard(&self, uid: u32) -> &Shard {
        self.shards.iter().find(|shard| shard.tablet.uid == uid).expect("no such tablet")
    }

    /// A configuration for these shards, to adjust and start.
    pub fn config(&self) -> ProxyConfig {
        let shards = self.shards.iter().map(|shard| {
            let mut entry = shard.tablet.config(shard.server.address());
            if shard.sidecar != "_vt" {
                entry.insert("sidecar".into(), shard.sidecar.as_str().into());
            }
            entry
        });
        ProxyConfig::without_shards()
            .set("mysql.user", self.account.as_str())
            .set("mysql.password", Self::ACCOUNT_PASSWORD)
            .set("shards", shards.collect::<Vec<_>>())
    }

    /// Starts a proxy with [`Self::config`].
    pub fn proxy(&self) -> Proxy {
        self.config().start()
    }

    /// Every value of every table of every shard, read directly.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(&self.shards)
    }

    /// Asserts that exactly these values differ from `before`: see [`Snapshot::changes_since`].
    #[track_caller]
    pub fn assert_changes(&self, before: &Snapshot, expected: &[&str]) {
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        assert_eq!(self.snapshot().changes_since(before), expected);
    }

    /// Asserts that no value differs from `before`.
    #[track_caller]
    pub fn assert_unchanged(&self, before: &Snapshot) {
        self.assert_changes(before, &[]);
    }

    /// One column of a workflow's streams, read directly, in the order of shards and ids.
    pub fn column(&self, workflow: &str, column: &str) -> Vec<String> {
        let query =
            format!("select {column} from vreplication where workflow = '{workflow}' order by id");
        self.shards.iter().flat_map(|shard| shard.admin().column(&query)).collect()
    }

    /// The statements that the proxy's account is running now, on any shard.
    pub fn running_statements(&self) -> Vec<String> {
        let query = format!(
            "select info from information_schema.processlist where user = '{}' and info is not null",
            self.account
        );
        let mut servers: Vec<_> = self.shards.iter().map(|shard| &shard.server).collect();
        servers.sort_by_key(|server| server.address());
        servers.dedup_by_key(|server| server.address());
        servers.iter().flat_map(|server| server.admin().column(&query)).collect()
    }
}

/// One shard of a [`Cluster`].
pub struct Shard {
    pub tablet: Tablet,
    /// The name of the database that holds `vreplication`.
    pub sidecar: String,
    pub server: Arc<Server>,
}

impl Shard {
    /// `keyspace/shard`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.tablet.keyspace, self.tablet.shard)
    }

    /// A new connection with every privilege and the sidecar selected: name its tables bare.
    #[track_caller]
    pub fn admin(&self) -> Client {
        Client::connect(self.server.admin_options().db_name(Some(&self.sidecar))).unwrap()
    }

    /// A relay to this shard's server, for [`ProxyConfig::via`].
    pub fn relay(&self) -> Relay {
        Relay::to(self.server.address())
    }

    /// Inserts a running stream that is up to date, applies `assignments` (as `tags = 'a'`, or
    /// nothing) to it, and returns its id.
    #[track_caller]
    pub fn add_stream(&self, workflow: &str, assignments: &str) -> u64 {
        let mut admin = self.admin();
        let has_options = !admin.rows("show columns from vreplication like 'options'").is_empty();
        let options = if has_options { ", options = '{}'" } else { "" };
        admin.execute(&format!(
            r#"insert into vreplication set workflow = '{workflow}', db_name = 'vt_{}',
               source = 'keyspace:"product" shard:"0" filter:{{rules:{{match:"/.*"}}}}', pos = '',
               max_tps = 0, max_replication_lag = 0, state = 'Running', message = '',
               time_updated = unix_timestamp(), transaction_timestamp = 0{options}"#,
            self.tablet.keyspace
        ));
        let id = admin.value("select last_insert_id()").parse().unwrap();
        if !assignments.is_empty() {
            admin.execute(&format!("update vreplication set {assignments} where id = {id}"));
        }
        id
    }
}
