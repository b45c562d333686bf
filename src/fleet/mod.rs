//! The cluster: which shards there are, and the connections to their MySQL servers and tablets.

pub(crate) mod account;
mod activity;
mod connect;
pub(crate) mod creations;
mod fault;
mod filter;
mod lane;
mod link;
pub(crate) mod locks;
pub(crate) mod logs;
mod missing;
mod pool;
mod recent;
pub(crate) mod shard_sql;
pub(crate) mod streams;
pub(crate) mod tables;
mod topology;
mod transaction;
pub(crate) mod trip;
pub(crate) mod tuning;
pub(crate) mod vdiffs;

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::join_all;

pub(crate) use connect::options;
pub(crate) use fault::{ShardFault, ShardFaults, is_refused_login};
pub(crate) use filter::{Filter, PARKED, ShardRead};
pub(crate) use lane::{Access, Lane};
pub(crate) use link::ShardPlace;
pub(crate) use pool::{Pool, PoolUse, PooledConn, TRUSTED};
pub(crate) use topology::{Freshness, Topology};
pub(crate) use transaction::{ShardTransaction, Updates};

use self::account::Keeper;
use self::link::Link;
use self::tables::Remembered;
use self::topology::Provider;
use self::trip::Trips;
use crate::cluster::{Address, Rpc, ShardSpec};
use crate::config::{Config, Limits};
use crate::error::Result;
use crate::lock;
use crate::metrics::Metrics;
use crate::vitess::{Vtctld, Vttablet, WorkflowService};
use crate::workflow::{CopyRates, VitessLock};

/// The shards of one configuration, as one [`Lane`] reaches them. Connections are made when first
/// needed.
pub(crate) struct Shards {
    pub config: Arc<Config>,
    pub lane: Lane,
    shared: Arc<AllLanes>,
}

struct AllLanes {
    metrics: Arc<Metrics>,
    provider: Provider,
    links: Mutex<Connections>,
    trips: Trips,
    rates: Arc<Mutex<CopyRates>>,
    remembered: Remembered,
}

#[derive(Default)]
struct Connections {
    /// The topology for which the connections below were last pruned.
    topology: Option<Arc<Topology>>,
    shards: HashMap<(Address, String, String), Arc<Link>>,
    evaluators: HashMap<Address, Arc<Pool>>,
    tablets: HashMap<Address, Vttablet>,
}

impl Shards {
    /// `previous` hands on its last topology, in case vtctld is down.
    pub fn new(
        config: Arc<Config>,
        metrics: Arc<Metrics>,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let provider = Provider::new(&config, previous.map(|previous| &previous.shared.provider))?;
        let rates = previous.map(|previous| previous.shared.rates.clone()).unwrap_or_default();
        if let Provider::Listed(topology) = &provider {
            expect_errors(&metrics, topology);
        }
        let (links, trips, remembered) = Default::default();
        let shared = AllLanes { metrics, provider, links, trips, rates, remembered };
        Ok(Self { config, lane: Lane::Read, shared: shared.into() })
    }

    pub fn in_lane(&self, lane: Lane) -> Self {
        Self { config: self.config.clone(), lane, shared: self.shared.clone() }
    }

    pub fn limits(&self) -> &Limits {
        &self.config.limits
    }

    /// A recent topology, which a write may use for the keyspaces that [`Shards::confirms`].
    pub fn remembered(&self) -> Option<Arc<Topology>> {
        self.shared.provider.remembered()
    }

    /// Whether a topology certainly holds now, for one keyspace.
    pub async fn confirms(&self, topology: &Topology, keyspace: &str) -> bool {
        // A vtctld that hangs is given its whole time next, when it is asked for everything.
        self.shared.provider.confirms(topology, keyspace, self.limits().shard_timeout / 10).await
    }

    pub async fn topology(&self, freshness: Freshness) -> Result<Arc<Topology>> {
        let topology = self.shared.provider.get(freshness, self.limits().shard_timeout).await?;
        let mut links = lock(&self.shared.links);
        if !links.topology.as_ref().is_some_and(|known| Arc::ptr_eq(known, &topology)) {
            links.prune(&topology, &self.config);
            expect_errors(&self.shared.metrics, &topology);
        }
        Ok(topology)
    }

    /// Vitess's locks: every workflow's, and at least those of these keyspaces. A read may get an
    /// answer that is a second old. `None` where the shards are listed, so that there is no vtctld; and
    /// in place of the failure of one that would not have shown any.
    pub async fn locks(
        &self,
        topology: &Topology,
        access: Access,
        keyspaces: &[&str],
    ) -> Result<Option<Arc<[VitessLock]>>, String> {
        let provider = &self.shared.provider;
        match provider.locks(topology, access, keyspaces, self.limits().shard_timeout).await {
            Err(_) if provider.vtctld().is_some_and(Vtctld::hides_locks) => Ok(None),
            locks => locks,
        }
    }

    /// vtctld's calls about workflows, each with this time limit. `None` where the shards are listed.
    pub fn workflow_service(&self, timeout: Duration) -> Option<WorkflowService> {
        Some(self.shared.provider.vtctld()?.workflows(timeout))
    }

    /// How fast each workflow copies. The monitor keeps that up.
    pub fn rates(&self) -> MutexGuard<'_, CopyRates> {
        lock(&self.shared.rates)
    }

    fn link(&self, shard: &ShardSpec) -> Result<Arc<Link>, ShardFault> {
        let address = shard.mysql.as_ref().ok_or(ShardFault::NoPrimary)?;
        let key = (address.clone(), shard.keyspace.clone(), shard.shard.clone());
        let keeper = || Keeper::new(shard, &self.config);
        let pool =
            || Pool::new(address, &self.config.mysql, keeper(), PoolUse::Shard, self.limits());
        let new = || Link::new(pool(), self.limits());
        let link = lock(&self.shared.links).shards.entry(key).or_insert_with(new).clone();
        // With its tablet down, the topology no longer vouches for the address.
        link.pool.pin_server(shard.rpc == Rpc::Down);
        if let Some(keeper) = &link.pool.keeper {
            keeper.follow(shard);
        }
        Ok(link)
    }

    /// The read-only connections on which a server evaluates clients' queries.
    pub fn evaluator(&self, address: &Address) -> Arc<Pool> {
        let account = self.config.evaluator.as_ref().map_or(&self.config.mysql, |it| &it.account);
        let new = || Pool::new(address, account, None, PoolUse::Evaluator, self.limits());
        lock(&self.shared.links).evaluators.entry(address.clone()).or_insert_with(new).clone()
    }

    /// The tablet that runs a shard's streams; `None` where none does.
    pub fn tablet(&self, shard: &ShardSpec) -> Result<Option<Vttablet>, ShardFault> {
        let address = match &shard.rpc {
            Rpc::At(address) => address,
            Rpc::NoTablet => return Ok(None),
            Rpc::Unconfigured => {
                return Err(ShardFault::Tablet("its rpc is not configured".into()));
            }
            Rpc::Down => {
                return Err(ShardFault::Tablet("the topology says that it is shut down".into()));
            }
        };
        self.tablet_at(address).map(Some)
    }

    /// The tablet that has this gRPC address, of whatever type.
    pub fn tablet_at(&self, address: &Address) -> Result<Vttablet, ShardFault> {
        let tablets = &mut lock(&self.shared.links).tablets;
        if let Some(known) = tablets.get(address) {
            return Ok(known.clone());
        }
        let new = Vttablet::new(address, &self.config.tablets)
            .map_err(|it| ShardFault::Tablet(it.to_string()))?;
        Ok(tablets.entry(address.clone()).or_insert(new).clone())
    }

    /// Whether a shard's tablet could reload a stream now.
    pub async fn probe(&self, shard: &ShardSpec) -> Result<(), ShardFault> {
        let Some(tablet) = self.tablet(shard)? else { return Ok(()) };
        tablet.probe(self.limits().shard_timeout).await.map_err(ShardFault::Tablet)
    }

    /// The same for several shards. It fails if any tablet could not.
    pub async fn probe_each(
        &self,
        shards: impl IntoIterator<Item = &Arc<ShardSpec>>,
    ) -> Result<()> {
        let probes = shards.into_iter().map(async |shard| {
            let fault = self.probe(shard).await.err()?;
            self.report(shard, &fault);
            Some((shard.clone(), fault))
        });
        let probes = probes.collect::<Vec<_>>();
        ShardFaults(join_all(probes).await.into_iter().flatten().collect()).check()
    }

    /// Gives those of the silent shards that are `needed`, by keyspace and name, a moment to come
    /// back. A write does so before it locks anything; after that, such a shard fails it at once.
    pub async fn await_recovery(&self, needed: impl Fn(&str, &str) -> bool) {
        let silent = |((_, keyspace, shard), link): (&(_, String, String), &Arc<Link>)| {
            (link.is_silent() && needed(keyspace, shard)).then(|| link.clone())
        };
        let links: Vec<_> = lock(&self.shared.links).shards.iter().filter_map(silent).collect();
        join_all(links.iter().map(|link| link.await_recovery()).collect::<Vec<_>>()).await;
    }

    /// Runs one step that locks no row on a shard. Its time limit begins once it has its place.
    pub async fn step<T, F: Future<Output = Result<T, ShardFault>>>(
        &self,
        shard: &ShardSpec,
        work: impl FnOnce(Arc<Pool>) -> F,
    ) -> Result<T, ShardFault> {
        let place = self.place(shard, Access::Read).await?;
        self.limited(shard, pin!(work(place.pool.clone()))).await
    }

    /// A place for a transaction on each of these shards, which are in the order of their names.
    /// All take them in that order, and so cannot deadlock.
    pub async fn places(
        &self,
        shards: Vec<&Arc<ShardSpec>>,
    ) -> Result<Vec<ShardPlace>, ShardFaults> {
        let mut places = Vec::with_capacity(shards.len());
        for shard in shards {
            let place = self.place(shard, Access::Write).await;
            places.push(place.map_err(|fault| ShardFaults::one(shard, fault))?);
        }
        Ok(places)
    }

    /// Waits for a place on a shard. [`Access::Write`] is for a transaction.
    pub async fn place(&self, shard: &ShardSpec, access: Access) -> Result<ShardPlace, ShardFault> {
        let place = async { self.link(shard)?.place(self.lane, access).await };
        place.await.inspect_err(|fault| self.report(shard, fault))
    }

    /// Runs a step that has its place, within the shard's time limit, and notes its failure. It is
    /// pinned by the caller, as for [`crate::budget::Deadline::run`].
    pub async fn limited<T>(
        &self,
        shard: &ShardSpec,
        work: impl Future<Output = Result<T, ShardFault>> + Unpin,
    ) -> Result<T, ShardFault> {
        let limit = self.limits().shard_timeout;
        let result =
            tokio::time::timeout(limit, work).await.unwrap_or(Err(ShardFault::Timeout(limit)));
        if let Err(fault) = &result {
            self.report(shard, fault);
            self.link(shard)?.note(shard, fault);
        }
        result
    }

    pub fn report(&self, shard: &ShardSpec, fault: &ShardFault) {
        if !matches!(fault, ShardFault::Statement(_)) {
            self.shared.metrics.shard_error(&shard.keyspace, &shard.shard);
            tracing::debug!(%shard, %fault, "a shard failed");
        }
    }
}

fn expect_errors(metrics: &Metrics, topology: &Topology) {
    topology.shards.iter().for_each(|shard| metrics.add_shard(&shard.keyspace, &shard.shard));
}

impl Connections {
    /// Closes the connections to servers that are no longer in the topology.
    fn prune(&mut self, topology: &Arc<Topology>, config: &Config) {
        let primaries = topology.shards.iter().filter_map(|shard| shard.mysql.as_ref());
        let replicas = topology.replicas.iter().map(|replica| &replica.mysql);
        let configured = config.evaluator.iter().map(|server| &server.address);
        let servers: HashSet<_> = primaries.chain(replicas).chain(configured).collect();
        self.shards.retain(|(address, keyspace, shard), _| {
            topology.find(keyspace, shard).is_some_and(|it| it.mysql.as_ref() == Some(address))
        });
        self.evaluators.retain(|address, _| servers.contains(address));
        self.tablets.retain(|address, _| {
            topology.shards.iter().any(|shard| matches!(&shard.rpc, Rpc::At(at) if at == address))
        });
        self.topology = Some(topology.clone());
    }
}
