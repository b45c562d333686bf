//! One proxy of a rig.

use std::thread::JoinHandle;

use super::{Journal, MockTablet, SHARDS, Step};
use crate::support::*;

/// A proxy and its own links to everything else.
pub struct Node {
    pub proxy: Proxy,
    /// From the clients.
    pub front: Relay,
    pub shards: Vec<Relay>,
    pub tablets: Vec<Relay>,
    /// Unused with SQLite.
    pub journal: Relay,
}

/// What a client was told.
pub type Answer = Result<Done, Failure>;

impl Node {
    pub(super) fn start(
        cluster: &Cluster,
        mocks: &[MockTablet],
        kept: &Journal,
        config: &ProxyConfig,
    ) -> Self {
        let shards: Vec<_> = cluster.shards.iter().map(Shard::relay).collect();
        let tablets: Vec<_> = mocks.iter().map(|mock| Relay::to(mock.address())).collect();
        let server = Server::shared(0).address();
        let journal = Relay::to(server);
        let location = kept.location().replace(&server.to_string(), &journal.address().to_string());
        let mut config = config.clone().set("journal", location);
        for ((uid, shard), tablet) in SHARDS.into_iter().zip(&shards).zip(&tablets) {
            config = config.via(uid, shard).set_shard(uid, "rpc", tablet.address().to_string());
        }
        let proxy = config.start();
        Self { front: Relay::to(proxy.address()), proxy, shards, tablets, journal }
    }

    pub fn restart(&mut self) {
        self.proxy.restart();
        self.front.retarget(self.proxy.address());
    }

    /// Runs statements on a new connection, up to the first that fails. The rows that they affect
    /// are added up.
    pub fn send(&self, statements: &[String]) -> impl FnOnce() -> Answer + Send + use<> {
        let (options, statements) =
            (login(self.front.address(), "operator", PASSWORD), statements.to_vec());
        move || {
            let mut client = Client::connect(options)?;
            statements.iter().try_fold(Done::default(), |so_far, statement| {
                let done = client.run(statement)?.done;
                Ok(Done { affected: so_far.affected + done.affected, ..done })
            })
        }
    }

    /// Sends one statement, and does not wait for the answer.
    pub fn spawn(&self, statement: &str) -> JoinHandle<Answer> {
        std::thread::spawn(self.send(&[statement.to_owned()]))
    }

    /// The link that carries a step.
    pub fn link(&self, step: Step, shard: usize) -> &Relay {
        match step {
            Step::Gather | Step::Lock | Step::Update | Step::Commit => &self.shards[shard],
            Step::LockWorkflow | Step::Record | Step::SaveProgress => &self.journal,
            Step::Reload => &self.tablets[shard],
        }
    }

    pub fn links(&self) -> impl Iterator<Item = &Relay> {
        self.shards.iter().chain(&self.tablets).chain([&self.journal, &self.front])
    }
}
