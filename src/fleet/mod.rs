//! The cluster: which shards there are, and the connections to their MySQL servers and tablets.

mod connect;
mod fault;
mod filter;
mod pool;
pub(crate) mod shard_sql;
mod streams;
mod topology;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

pub(crate) use connect::options;
pub(crate) use fault::{ShardFault, ShardFaults};
pub(crate) use filter::{Filter, ShardRead};
pub(crate) use pool::{Pool, PooledConn, Purpose};
pub(crate) use streams::Intention;
pub(crate) use topology::{Freshness, Topology};

use self::topology::Provider;
use crate::cluster::{Address, Rpc, ShardSpec};
use crate::config::{Config, Limits, MysqlServer};
use crate::error::Result;
use crate::lock;
use crate::metrics::Metrics;
use crate::vitess::Tablet;

/// The shards of one configuration. Connections are made when first needed.
pub(crate) struct Shards {
    pub config: Arc<Config>,
    metrics: Arc<Metrics>,
    source: Provider,
    links: Mutex<Links>,
}

#[derive(Default)]
struct Links {
    /// The topology that the rest was last pruned to.
    topology: Option<Arc<Topology>>,
    shards: HashMap<(Address, String, String), Arc<Pool>>,
    evaluators: HashMap<Address, Arc<Pool>>,
    tablets: HashMap<Address, Tablet>,
}

impl Shards {
    /// `previous` hands on its last topology, in case vtctld is down.
    pub fn new(
        config: Arc<Config>,
        metrics: Arc<Metrics>,
        previous: Option<&Self>,
    ) -> Result<Self> {
        let source = Provider::new(&config, previous.map(|previous| &previous.source))?;
        Ok(Self { config, metrics, source, links: Mutex::default() })
    }

    pub fn limits(&self) -> &Limits {
        &self.config.limits
    }

    /// A topology to begin a write with, while [`Shards::confirms`] is asked about it.
    pub fn remembered(&self) -> Option<Arc<Topology>> {
        self.source.remembered()
    }

    /// Whether a topology certainly holds now, for one keyspace.
    pub async fn confirms(&self, topology: &Topology, keyspace: &str) -> bool {
        // A vtctld that hangs is given its whole time next, when it is asked for everything.
        self.source.confirms(topology, keyspace, self.limits().shard_timeout / 10).await
    }

    pub async fn topology(&self, freshness: Freshness) -> Result<Arc<Topology>> {
        let topology = self.source.get(freshness, self.limits().shard_timeout).await?;
        let mut links = lock(&self.links);
        if !links.topology.as_ref().is_some_and(|known| Arc::ptr_eq(known, &topology)) {
            links.prune(&topology, &self.config);
        }
        Ok(topology)
    }

    /// The connections to a shard's primary.
    pub fn pool(&self, shard: &ShardSpec) -> Result<Arc<Pool>, ShardFault> {
        let address = shard.mysql.as_ref().ok_or(ShardFault::NoPrimary)?;
        let key = (address.clone(), shard.keyspace.clone(), shard.shard.clone());
        let new = || Pool::new(address, &self.config.mysql, Purpose::Shard, self.limits());
        Ok(lock(&self.links).shards.entry(key).or_insert_with(new).clone())
    }

    /// The servers that may evaluate a query, the best first: the configured one alone, or else
    /// these shards' primaries, those that failed last time at the end.
    pub fn evaluators<'a>(&self, shards: impl Iterator<Item = &'a ShardSpec>) -> Vec<Arc<Pool>> {
        const MOST_TRIED: usize = 8;
        let mut links = lock(&self.links);
        let mut pool = |address: &Address, account| {
            let new = || Pool::new(address, account, Purpose::Evaluator, self.limits());
            links.evaluators.entry(address.clone()).or_insert_with(new).clone()
        };
        if let Some(MysqlServer { address, account }) = &self.config.evaluator {
            return vec![pool(address, account)];
        }
        let (mut seen, mut sound, mut failed) = (HashSet::new(), Vec::new(), Vec::new());
        for address in shards.filter_map(|shard| shard.mysql.as_ref()).filter(|it| seen.insert(*it))
        {
            let pool = pool(address, &self.config.mysql);
            if pool.has_failed() {
                failed.push(pool)
            } else {
                sound.push(pool)
            }
            if sound.len() == MOST_TRIED {
                break;
            }
        }
        sound.into_iter().chain(failed).take(MOST_TRIED).collect()
    }

    /// The tablet that runs a shard's streams; `None` where none does.
    pub fn tablet(&self, shard: &ShardSpec) -> Result<Option<Tablet>, ShardFault> {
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
        let mut links = lock(&self.links);
        if !links.tablets.contains_key(address) {
            let tablet = Tablet::new(address, &self.config.tablets);
            links
                .tablets
                .insert(address.clone(), tablet.map_err(|e| ShardFault::Tablet(e.to_string()))?);
        }
        Ok(links.tablets.get(address).cloned())
    }

    /// Whether a shard's tablet could reload a stream now.
    pub async fn probe(&self, shard: &ShardSpec) -> Result<(), ShardFault> {
        let Some(tablet) = self.tablet(shard)? else { return Ok(()) };
        tablet.probe(self.limits().shard_timeout).await.map_err(ShardFault::Tablet)
    }

    /// Runs one step on one shard, within the shard's time limit, and counts its failure.
    pub async fn step<T>(
        &self,
        shard: &ShardSpec,
        work: impl Future<Output = Result<T, ShardFault>>,
    ) -> Result<T, ShardFault> {
        let limit = self.limits().shard_timeout;
        let result =
            tokio::time::timeout(limit, work).await.unwrap_or(Err(ShardFault::Timeout(limit)));
        if let Err(fault) = &result {
            self.report(shard, fault);
        }
        result
    }

    pub fn report(&self, shard: &ShardSpec, fault: &ShardFault) {
        if !matches!(fault, ShardFault::Statement(_)) {
            self.metrics.shard_error(&shard.keyspace, &shard.shard);
            tracing::debug!(%shard, %fault, "a shard failed");
        }
    }
}

impl Links {
    /// Closes the connections to servers that are no longer primaries.
    fn prune(&mut self, topology: &Arc<Topology>, config: &Config) {
        let primaries = topology.shards.iter().filter_map(|shard| shard.mysql.as_ref());
        let servers: HashSet<_> =
            primaries.chain(config.evaluator.iter().map(|it| &it.address)).collect();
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
