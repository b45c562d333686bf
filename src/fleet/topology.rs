//! The list of shards: from the configuration, or from vtctld as of a moment ago.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Access;
use crate::cluster::{Address, Replica, ShardSpec};
use crate::config::{Config, TopologySource};
use crate::error::{Result, bail};
use crate::lock;
use crate::row::Warning;
use crate::vitess::{Discovery, Vtctld};
use crate::workflow::VitessLock;

/// How old a topology may be for a read. Vitess takes longer to give a new shard a workflow.
const RECENT: Duration = Duration::from_millis(500);

/// How old a topology may be for a write that confirms only its own keyspaces. An address in another
/// keyspace that is much older may be a stranger's, who should not see the proxy log in.
const REMEMBERED: Duration = Duration::from_mins(1);

/// How old Vitess's locks may be for a read.
const RECENT_LOCKS: Duration = Duration::from_secs(1);

/// The shards at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Topology {
    /// By keyspace and name.
    pub shards: Vec<Arc<ShardSpec>>,
    /// The replicas that vtctld has told of, by keyspace and shard.
    pub replicas: Vec<Replica>,
    /// The cells and their aliases, where vtctld has told them.
    pub cells: Option<BTreeSet<String>>,
    /// The keyspaces that vtctld has, and `exclude_keyspaces` leaves out. Nothing is known of their shards.
    pub excluded: BTreeSet<String>,
    /// Why vtctld could not be asked, if this is only the last known topology.
    pub stale: Option<String>,
}

impl Topology {
    fn new(shards: Vec<ShardSpec>, cells: Option<BTreeSet<String>>) -> Self {
        let mut shards: Vec<_> = shards.into_iter().map(Arc::new).collect();
        shards.sort_by(|a, b| (&a.keyspace, &a.shard).cmp(&(&b.keyspace, &b.shard)));
        Self { shards, cells, ..Self::default() }
    }

    /// What a client is told where the topology could not be refreshed.
    pub fn warning(&self) -> Option<Warning> {
        Some(Warning::new(format!("{}; the last known topology serves.", self.stale.as_ref()?)))
    }

    /// Whether it is vtctld's, and so has every shard there is, outside [`Self::excluded`].
    pub fn is_discovered(&self) -> bool {
        self.cells.is_some()
    }

    /// The keyspaces that have a shard which is not among these.
    pub fn keyspaces_beyond<'a>(
        &self,
        shards: impl IntoIterator<Item = &'a Arc<ShardSpec>>,
    ) -> BTreeSet<&str> {
        let among: BTreeSet<_> = shards.into_iter().map(|it| (&it.keyspace, &it.shard)).collect();
        let others = self.shards.iter().filter(|it| !among.contains(&(&it.keyspace, &it.shard)));
        others.map(|shard| shard.keyspace.as_str()).collect()
    }

    pub fn find(&self, keyspace: &str, shard: &str) -> Option<&Arc<ShardSpec>> {
        let order = |it: &Arc<ShardSpec>| (&*it.keyspace, &*it.shard).cmp(&(keyspace, shard));
        self.shards.binary_search_by(order).ok().map(|at| &self.shards[at])
    }
}

/// How new a topology has to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// Asked for after this call began: for a write.
    Current,
    /// For a read.
    Recent,
    /// For names alone: a recent one if vtctld has been answering, else the last.
    Any,
    /// The last, however old. vtctld is asked only if it has never answered.
    Known,
}

pub(super) enum Provider {
    Listed(Arc<Topology>),
    Discovered(Box<Discoverer>),
}

pub(super) struct Discoverer {
    address: Address,
    vtctld: Vtctld,
    /// Held while vtctld is asked, so that those who wait share the next answer.
    asking: tokio::sync::Mutex<()>,
    last: Mutex<Option<LastAnswer>>,
    /// The locks that reads share, with when they were asked for. It is held while they are.
    locks: tokio::sync::Mutex<Option<(Instant, Locks)>>,
}

/// Vitess's locks, or why vtctld did not tell them.
type Locks = Result<Arc<[VitessLock]>, String>;

#[derive(Clone)]
struct LastAnswer {
    asked: Instant,
    /// Until when a read may use it.
    expires: Instant,
    topology: Arc<Topology>,
}

impl Provider {
    pub fn new(config: &Config, previous: Option<&Self>) -> Result<Self> {
        Ok(match &config.topology {
            TopologySource::Listed(shards) => {
                Self::Listed(Topology::new(shards.clone(), None).into())
            }
            TopologySource::Vtctld { address, grpc } => {
                let mut vtctld = Vtctld::new(address, grpc)?.excluding(&config.excluded_keyspaces);
                let last = match previous {
                    Some(Self::Discovered(old)) if old.address == *address => {
                        vtctld.succeed(&old.vtctld);
                        lock(&old.last).clone().filter(|_| vtctld.excludes_the_same(&old.vtctld))
                    }
                    _ => None,
                };
                Self::Discovered(Box::new(Discoverer {
                    address: address.clone(),
                    vtctld,
                    asking: tokio::sync::Mutex::default(),
                    last: Mutex::new(last),
                    locks: tokio::sync::Mutex::default(),
                }))
            }
        })
    }

    pub async fn get(&self, freshness: Freshness, timeout: Duration) -> Result<Arc<Topology>> {
        match self {
            Self::Listed(topology) => Ok(topology.clone()),
            Self::Discovered(discoverer) => Box::pin(discoverer.get(freshness, timeout)).await,
        }
    }

    pub fn vtctld(&self) -> Option<&Vtctld> {
        if let Self::Discovered(discoverer) = self { Some(&discoverer.vtctld) } else { None }
    }

    /// See [`super::Shards::locks`].
    pub async fn locks(
        &self,
        topology: &Topology,
        access: Access,
        keyspaces: &[&str],
        timeout: Duration,
    ) -> Result<Option<Arc<[VitessLock]>>, String> {
        let Self::Discovered(discoverer) = self else { return Ok(None) };
        if let Some(cause) = &topology.stale {
            return Err(cause.clone());
        }
        let ask = async |mut keyspaces: Vec<&str>| {
            keyspaces.dedup();
            discoverer.vtctld.locks(&keyspaces, timeout).await.map(Arc::from)
        };
        if access == Access::Write {
            return ask(keyspaces.to_vec()).await.map(Some);
        }
        let called = Instant::now();
        let mut shared = discoverer.locks.lock().await;
        let (_, locks) = match shared.take().filter(|(asked, _)| called < *asked + RECENT_LOCKS) {
            Some(recent) => shared.insert(recent),
            None => {
                let all = topology.shards.iter().map(|shard| shard.keyspace.as_str()).collect();
                shared.insert((Instant::now(), ask(all).await))
            }
        };
        locks.clone().map(Some)
    }

    /// vtctld's last answer, unless that is old, or it has failed since.
    pub fn remembered(&self) -> Option<Arc<Topology>> {
        let Self::Discovered(discoverer) = self else { return None };
        let LastAnswer { asked, topology, .. } = lock(&discoverer.last).clone()?;
        (asked.elapsed() < REMEMBERED && topology.stale.is_none()).then_some(topology)
    }

    /// Whether a topology certainly holds now, for one keyspace.
    pub async fn confirms(&self, topology: &Topology, keyspace: &str, timeout: Duration) -> bool {
        let Self::Discovered(discoverer) = self else { return true };
        let shards = topology.shards.iter().map(Arc::as_ref);
        let known: Vec<_> = shards.filter(|shard| shard.keyspace == keyspace).collect();
        discoverer.vtctld.confirms(keyspace, &known, timeout).await
    }
}

impl Discoverer {
    async fn get(&self, freshness: Freshness, timeout: Duration) -> Result<Arc<Topology>> {
        let called = Instant::now();
        let usable = || {
            let recent = |last: &LastAnswer| match freshness {
                Freshness::Current => false,
                Freshness::Recent => called < last.expires,
                Freshness::Any => called < last.expires || last.topology.stale.is_some(),
                Freshness::Known => true,
            };
            let last = lock(&self.last).clone().filter(|last| last.asked >= called || recent(last));
            last.map(|last| last.topology)
        };
        if let Some(topology) = usable() {
            return Ok(topology);
        }
        let _asking = self.asking.lock().await;
        if let Some(topology) = usable() {
            return Ok(topology);
        }
        let asked = Instant::now();
        let answer = self.vtctld.discover(timeout).await;
        let mut last = lock(&self.last);
        let known = last.as_ref().map(|last| last.topology.clone());
        let topology = match (answer, &known) {
            (Ok(Discovery { shards, replicas, cells, excluded }), _) => {
                Topology { replicas, excluded, ..Topology::new(shards, Some(cells)) }
            }
            (Err(cause), Some(known)) => {
                let stale = format!("vtctld at {} does not answer ({cause})", self.address);
                Topology { stale: Some(stale), ..Topology::clone(known) }
            }
            (Err(cause), None) => bail!(
                Unreachable,
                "vtctld at {} does not answer ({cause}), so the shards are unknown.",
                self.address
            ),
        };
        // After a slow failure, reads go on for as long again before they wait for another.
        let expires = Instant::now() + RECENT.max(asked.elapsed());
        let topology = known.filter(|known| **known == topology).unwrap_or_else(|| topology.into());
        *last = Some(LastAnswer { asked, expires, topology: topology.clone() });
        Ok(topology)
    }
}
