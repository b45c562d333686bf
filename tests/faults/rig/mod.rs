//! Shards with tablets, and proxies that share a journal, with a relay on every link.

mod fault;
mod node;
mod replication;
mod tablet;
mod trap;

use std::path::PathBuf;

pub use fault::{Fault, Victim, kill_proxy_in_a_stop};
pub use node::{Answer, Node};
pub use replication::Replication;
use tablet::MockTablet;
pub use trap::{Phase, Step, Trap};
use vrproxy::sandbox::{NEWEST_VITESS, Sidecar};

use crate::support::*;

/// The tablets of the shards `customer/-80`, `customer/80-` and, in the torture test, a third.
pub const SHARDS: [u32; 3] = [300, 400, 500];

/// The shard that fails, where a test has only one that does.
pub const WEAK: usize = 1;

pub const TAG: &str = "update vreplication set tags = 'new' where workflow = 'w'";
pub const STOP: &str = "update vreplication set state = 'Stopped' where workflow = 'w'";
pub const START: &str = "update vreplication set state = 'Running' where workflow = 'w'";

const STREAMS_PER_SHARD: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Sqlite,
    Mysql,
}

/// Describes a [`Rig`].
pub struct Setup {
    pub storage: Storage,
    pub proxies: usize,
    pub shards: usize,
    /// The shards that have a mysqld of their own, to kill or demote.
    pub private: &'static [usize],
    pub workflows: &'static [&'static str],
    pub limits: Vec<(&'static str, &'static str)>,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            storage: Storage::Sqlite,
            proxies: 1,
            shards: 2,
            private: &[],
            workflows: &["w"],
            limits: vec![("recovery_interval", "100ms"), ("turn_lease", "5s")],
        }
    }
}

impl Setup {
    /// Time limits short enough to run out many times in a test. On a busy machine they also run
    /// out unasked, which the checker takes as one more fault.
    pub fn hasty() -> Self {
        let limits = vec![
            ("shard_timeout", "1s"),
            ("lock_timeout", "1s"),
            ("reload_timeout", "1s"),
            ("turn_lease", "1s"),
            ("turn_timeout", "4s"),
            ("recovery_interval", "100ms"),
        ];
        Self { limits, proxies: 2, ..Self::default() }
    }

    pub fn limit(mut self, key: &'static str, value: &'static str) -> Self {
        self.limits.push((key, value));
        self
    }

    pub fn start(self) -> Rig {
        let mut cluster = Cluster::builder().only(&SHARDS);
        if self.shards > 2 {
            cluster = cluster.shard(SHARDS[2], "customer", "ff-");
        }
        let cluster = self.private.iter().fold(cluster, |it, &n| it.private(SHARDS[n])).start();
        for shard in &cluster.shards {
            for workflow in self.workflows.repeat(STREAMS_PER_SHARD) {
                shard.add_stream(workflow, "");
            }
        }
        let tablets: Vec<_> = cluster.shards.iter().map(MockTablet::start).collect();
        let journal = Journal::new(self.storage);
        let config = (self.limits.iter())
            .fold(cluster.config(), |config, (key, value)| {
                config.set(&format!("limits.{key}"), *value)
            })
            .user("outsider", "operator", &["commerce"]);
        let nodes = (0..self.proxies).map(|_| Node::start(&cluster, &tablets, &journal, &config));
        Rig { nodes: nodes.collect(), tablets, journal, cluster }
    }
}

pub enum Journal {
    Sqlite(Scratch),
    /// Its URL.
    Mysql(String),
}

impl Journal {
    pub fn new(storage: Storage) -> Self {
        match storage {
            Storage::Sqlite => Self::Sqlite(Scratch::new().unwrap()),
            Storage::Mysql => Self::on_mysql(),
        }
    }

    /// The value of `journal` in a configuration.
    pub fn location(&self) -> String {
        match self {
            Self::Sqlite(folder) => file_in(folder).display().to_string(),
            Self::Mysql(url) => url.clone(),
        }
    }

    pub fn alter(&self, statements: &str) {
        match self {
            Self::Sqlite(folder) => open_file(folder).execute_batch(statements).unwrap(),
            Self::Mysql(url) => drop(open_database(url).execute(statements)),
        }
    }

    pub fn ask(&self, query: &str) -> i64 {
        match self {
            Self::Sqlite(folder) => open_file(folder).query_row(query, [], |it| it.get(0)).unwrap(),
            Self::Mysql(url) => open_database(url).value(query).parse().unwrap(),
        }
    }

    /// With exactly the documented grant.
    fn on_mysql() -> Self {
        let server = Server::shared(0);
        let url = server.new_database();
        let name = url.rsplit('/').next().unwrap();
        server.admin().execute(&format!(
            "revoke all on {name}.* from {name};
             grant create, select, insert, update, delete on {name}.* to {name}"
        ));
        Self::Mysql(url)
    }
}

fn file_in(folder: &Scratch) -> PathBuf {
    folder.path().join("shared.db")
}

fn open_file(folder: &Scratch) -> rusqlite::Connection {
    let file = rusqlite::Connection::open(file_in(folder)).unwrap();
    file.busy_timeout(PATIENCE).unwrap();
    file
}

fn open_database(url: &str) -> Client {
    Client::connect(Server::shared(0).admin_options().db_name(url.rsplit('/').next())).unwrap()
}

pub struct Rig {
    pub nodes: Vec<Node>,
    pub tablets: Vec<MockTablet>,
    journal: Journal,
    pub cluster: Cluster,
}

/// A stream, as its shard stores it and as its tablet runs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    pub workflow: String,
    pub tags: String,
    pub state: String,
    pub runs_as: String,
}

impl Rig {
    pub fn without_recovery() -> Self {
        Setup::default().limit("recovery_interval", "0s").start()
    }

    /// A client of the first proxy.
    pub fn client(&self) -> Client {
        self.nodes[0].proxy.client()
    }

    /// A connection straight to a shard.
    pub fn admin(&self, shard: usize) -> Client {
        self.cluster.shards[shard].admin()
    }

    /// The streams of these workflows, shard by shard.
    pub fn streams(&self, workflows: &[String]) -> Vec<Stream> {
        let query = format!(
            "select id, workflow, tags, state from vreplication where workflow in ('{}') order by id",
            workflows.join("', '")
        );
        let of_shard = |(shard, tablet): (&Shard, &MockTablet)| {
            let stream = |row: Vec<String>| {
                let [id, workflow, tags, state] = row.try_into().unwrap();
                Stream { workflow, tags, state, runs_as: tablet.runs_as(&id) }
            };
            shard.admin().rows(&query).into_iter().map(stream).collect::<Vec<_>>()
        };
        self.cluster.shards.iter().zip(&self.tablets).flat_map(of_shard).collect()
    }

    /// A server that could take over from the weak shard's, with the same streams of `w`.
    pub fn standby(&self) -> Cluster {
        let standby = Cluster::builder().only(&[SHARDS[WEAK]]).private(SHARDS[WEAK]).start();
        let shard = &standby.shards[0];
        (0..STREAMS_PER_SHARD).for_each(|_| _ = shard.add_stream("w", ""));
        let sidecar = Sidecar { name: shard.sidecar.clone(), vitess: NEWEST_VITESS };
        let (account, mut admin) = (&self.cluster.account, shard.admin());
        block_on(sidecar.grant(admin.conn(), account, Cluster::ACCOUNT_PASSWORD)).unwrap();
        standby
    }

    /// Asserts what the streams of `w` hold on each shard, as `tags/state`, and that they run so.
    #[track_caller]
    pub fn assert_shards(&self, expected: [&str; 2]) {
        let streams = self.streams(&["w".into()]);
        let found: Vec<_> = streams.iter().map(|it| format!("{}/{}", it.tags, it.state)).collect();
        assert_eq!(found, expected.map(|shard| [shard; STREAMS_PER_SHARD]).concat());
        assert!(streams.iter().all(|stream| stream.state == stream.runs_as), "{streams:?}");
    }

    /// Makes new, running, untagged workflows of old ones, so that nothing still on its way for the
    /// old ones can touch them.
    pub fn renew(&self, old: &[String], new: &[String]) {
        for (shard, tablet) in self.cluster.shards.iter().zip(&self.tablets) {
            let mut admin = shard.admin();
            for (old, new) in old.iter().zip(new) {
                admin.execute(&format!(
                    "update vreplication set workflow = '{new}', tags = '', state = 'Running'
                     where workflow = '{old}'"
                ));
            }
            tablet.forget();
        }
    }

    /// Runs a statement whose COMMIT does not reach the weak shard, which then stays cut off.
    #[track_caller]
    pub fn half_done(&self, statement: &str) -> Failure {
        let link = &self.nodes[0].shards[WEAK];
        let trap = Trap::set(link, Step::Commit, Phase::Before);
        let answer = self.nodes[0].spawn(statement);
        trap.wait();
        link.cut();
        let failure = answer.join().unwrap().unwrap_err();
        assert_eq!(failure.code, 1180, "{failure:?}");
        failure
    }

    /// The status of a change, as the last proxy reports it.
    #[track_caller]
    pub fn status(&self, id: u64) -> String {
        let mut client = self.nodes.last().unwrap().proxy.client();
        client.value(&format!("select status from vrproxy.changes where id = {id}"))
    }

    #[track_caller]
    pub fn wait_for_status(&self, id: u64, status: &str) {
        eventually(&format!("change {id} is {status}"), || self.status(id) == status);
    }

    /// How far the first change has come on each stream.
    pub fn progress(&self) -> Vec<String> {
        let query =
            "select status from vrproxy.change_streams where change_id = 1 order by stream_key";
        self.client().column(query)
    }

    /// Runs statements straight on the journal.
    pub fn alter_journal(&self, statements: &str) {
        self.journal.alter(statements);
    }

    /// A number, read straight from the journal.
    pub fn ask_journal(&self, query: &str) -> i64 {
        self.journal.ask(query)
    }

    /// How many locks have been asked for.
    pub fn tickets(&self) -> i64 {
        self.ask_journal("select last_ticket from vrproxy_journal")
    }

    pub fn pending(&self) -> i64 {
        self.ask_journal("select count(*) from vrproxy_changes where status = 'pending'")
    }

    /// The streams of these workflows, at a time when no proxy is changing any.
    pub fn streams_at_rest(&self, workflows: &[String]) -> Vec<Stream> {
        wait_for("no workflow is locked", || {
            let (tickets, now) = (self.tickets(), std::time::UNIX_EPOCH.elapsed().unwrap());
            let held = format!(
                "select count(*) from vrproxy_turns where expires_ms > {}",
                now.as_millis()
            );
            let streams = (self.ask_journal(&held) == 0).then(|| self.streams(workflows));
            streams.filter(|_| self.tickets() == tickets)
        })
    }
}
