//! Reading the topology from vtctld, usually in two rounds of parallel calls: first the names of
//! the keyspaces and cells, then each keyspace's shards and the tablets of the primaries' cells.
//! Confirming what is known of one keyspace takes one round, however large the cluster is.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::{join_all, try_join_all};
use futures_util::stream::FuturesUnordered;
use tokio::sync::OnceCell;

use super::client::{CallDeadline, Client};
use super::topology::{LastSeen, ShardRecord, Tablets};
use super::{WorkflowService, locks, proto, topo_server};
use crate::cluster::{Address, Replica, Rpc, ShardSpec, TabletAlias};
use crate::config::Grpc;
use crate::error::Result;
use crate::workflow::VitessLock;

/// What vtctld knows of the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Discovery {
    /// Every shard that may hold streams, serving or not, by keyspace and name.
    pub shards: Vec<ShardSpec>,
    pub replicas: Vec<Replica>,
    /// The names of the cells and of their aliases.
    pub cells: BTreeSet<String>,
    /// The keyspaces that exist, and whose shards have been left out.
    pub excluded: BTreeSet<String>,
}

/// A client of vtctld. It connects when first called, and clones share the connection.
#[derive(Clone, Debug)]
pub(crate) struct Vtctld {
    client: Client,
    excluded: BTreeSet<String>,
    /// Where each primary's MySQL was last seen. A vttablet that shuts down takes the address out
    /// of its record, while the rows can still be read and tagged.
    last_seen: Arc<Mutex<HashMap<TabletAlias, LastSeen>>>,
    /// Learnt with the first topology.
    hides_locks: Arc<OnceCell<bool>>,
}

impl Vtctld {
    pub fn new(address: &Address, grpc: &Grpc) -> Result<Self> {
        Ok(Self {
            client: Client::new(address, grpc)?,
            excluded: BTreeSet::new(),
            last_seen: Arc::default(),
            hides_locks: Arc::default(),
        })
    }

    /// The same client, which tells of no shard in these keyspaces.
    pub fn excluding(self, keyspaces: &BTreeSet<String>) -> Self {
        Self { excluded: keyspaces.clone(), ..self }
    }

    pub fn excludes_the_same(&self, other: &Self) -> bool {
        self.excluded == other.excluded
    }

    /// Takes over what an earlier client of the same cluster has seen.
    pub fn succeed(&mut self, earlier: &Self) {
        self.last_seen = earlier.last_seen.clone();
        self.hides_locks = earlier.hides_locks.clone();
    }

    /// Whether [`Self::locks`] is known to find none in this cluster, whatever is held.
    pub fn hides_locks(&self) -> bool {
        self.hides_locks.get() == Some(&true)
    }

    /// Reads the topology as it is now. A cell that cannot be read fails nothing: the shards that
    /// depend on it come back without an address.
    pub async fn discover(&self, timeout: Duration) -> Result<Discovery, String> {
        let deadline = CallDeadline::after(timeout);
        let (keyspaces, cells, aliases): (
            proto::GetKeyspacesResponse,
            proto::GetCellInfoNamesResponse,
            proto::GetCellsAliasesResponse,
        ) = tokio::try_join!(
            self.client.call("/vtctlservice.Vtctld/GetKeyspaces", (), deadline),
            self.client.call("/vtctlservice.Vtctld/GetCellInfoNames", (), deadline),
            self.client.call("/vtctlservice.Vtctld/GetCellsAliases", (), deadline),
        )?;
        let (excluded, keyspaces): (Vec<_>, Vec<_>) =
            keyspaces.keyspaces.into_iter().partition(|it| self.excluded.contains(&it.name));
        let (records, tablets) = self.records(&keyspaces, &cells.names, deadline).await?;

        self.hides_locks
            .get_or_init(|| topo_server::hides_locks(&self.client, CallDeadline::after(timeout)))
            .await;

        let mut last_seen = self.last_seen();
        let shards: Vec<_> =
            records.iter().filter_map(|record| tablets.locate(record, &last_seen)).collect();
        let primaries: BTreeSet<_> = shards.iter().flat_map(|shard| &shard.tablet).collect();
        last_seen.retain(|alias, _| primaries.contains(alias));
        for shard in shards.iter().filter(|shard| shard.rpc != Rpc::Down) {
            let seen = |mysql| LastSeen { mysql, time: Instant::now() };
            last_seen.extend(shard.tablet.clone().zip(shard.mysql.clone().map(seen)));
        }

        let cells = cells.names.into_iter().chain(aliases.aliases.into_keys()).collect();
        let replicas = records.iter().flat_map(|record| tablets.replicas(record)).collect();
        let excluded = excluded.into_iter().map(|keyspace| keyspace.name).collect();
        Ok(Discovery { shards, replicas, cells, excluded })
    }

    /// Whether a keyspace certainly has just these shards now, in this order and at these addresses.
    pub async fn confirms(&self, keyspace: &str, known: &[&ShardSpec], timeout: Duration) -> bool {
        let deadline = CallDeadline::after(timeout);
        let request = proto::KeyspaceRequest { keyspace: keyspace.to_owned() };
        let cells: BTreeSet<_> =
            known.iter().flat_map(|it| &it.tablet).map(|it| &it.cell).collect();
        let (Ok(proto::GetKeyspaceResponse { keyspace }), Ok(shards), listings) = tokio::join!(
            self.client.call("/vtctlservice.Vtctld/GetKeyspace", request, deadline),
            self.shards(keyspace, deadline),
            join_all(cells.into_iter().map(|cell| self.tablets(cell, deadline))),
        ) else {
            return false;
        };
        // There may be other cells, with tablets of a shard that has none in these.
        let mut tablets = Tablets::of_cells(listings.len() + 1);
        listings.into_iter().for_each(|listing| tablets.add_cell(listing));
        let last_seen = self.last_seen();
        let found =
            ShardRecord::all(&keyspace, shards).filter_map(|it| tablets.locate(&it, &last_seen));
        found.eq(known.iter().map(|&shard| shard.clone()))
    }

    /// The locks of every workflow, and of these keyspaces.
    pub async fn locks(
        &self,
        keyspaces: &[&str],
        timeout: Duration,
    ) -> Result<Vec<VitessLock>, String> {
        locks::read(&self.client, keyspaces, CallDeadline::after(timeout)).await
    }

    pub fn workflows(&self, timeout: Duration) -> WorkflowService {
        WorkflowService { client: self.client.clone(), timeout }
    }

    /// Every shard's record, and as few cells' tablets as it takes to place them. Asking about a
    /// cell that is down can hold up all of vtctld's other answers.
    async fn records(
        &self,
        keyspaces: &[proto::NamedKeyspace],
        cells: &[String],
        deadline: CallDeadline,
    ) -> Result<(Vec<ShardRecord>, Tablets), String> {
        let mut tablets = Tablets::of_cells(cells.len());
        let mut unasked: BTreeSet<_> = cells.iter().map(String::as_str).collect();
        let mut ask = |cell: &str| unasked.take(cell).map(|cell| self.tablets(cell, deadline));

        // The primaries are most likely in the cells where they were.
        let mut listings: FuturesUnordered<_> =
            self.last_seen().keys().filter_map(|alias| ask(&alias.cell)).collect();
        let shards = try_join_all(keyspaces.iter().map(|it| self.shards(&it.name, deadline)));
        tokio::pin!(shards);
        let shards = loop {
            tokio::select! {
                shards = &mut shards => break shards?,
                Some(listing) = listings.next() => tablets.add_cell(listing),
            }
        };
        let records: Vec<_> =
            keyspaces.iter().zip(shards).flat_map(|(it, all)| ShardRecord::all(it, all)).collect();

        listings.extend(records.iter().filter_map(|record| ask(record.primary_cell()?)));
        while !records.iter().all(|it| it.primary_cell().is_none() || tablets.is_decided(it))
            && let Some(listing) = listings.next().await
        {
            tablets.add_cell(listing);
        }

        // Only all cells together can say that a shard has no tablets. A call that is never
        // awaited is never made.
        listings.extend(cells.iter().filter_map(|cell| ask(cell)));
        while !records.iter().all(|record| tablets.is_decided(record))
            && let Some(listing) = listings.next().await
        {
            tablets.add_cell(listing);
        }
        Ok((records, tablets))
    }

    fn last_seen(&self) -> MutexGuard<'_, HashMap<TabletAlias, LastSeen>> {
        crate::lock(&self.last_seen)
    }

    async fn shards(
        &self,
        keyspace: &str,
        deadline: CallDeadline,
    ) -> Result<proto::FindAllShardsInKeyspaceResponse, String> {
        let request = proto::KeyspaceRequest { keyspace: keyspace.to_owned() };
        self.client.call("/vtctlservice.Vtctld/FindAllShardsInKeyspace", request, deadline).await
    }

    /// The tablets of a cell, if it can be read.
    async fn tablets(&self, cell: &str, deadline: CallDeadline) -> Option<Vec<proto::TabletInfo>> {
        let request = proto::GetTabletsRequest {
            cells: vec![cell.to_owned()],
            strict: true,
            ..Default::default()
        };
        match self.client.call("/vtctlservice.Vtctld/GetTablets", request, deadline).await {
            Ok(proto::GetTabletsResponse { tablets }) => Some(tablets),
            Err(cause) => {
                tracing::warn!(cell, cause, "vtctld cannot list the tablets of a cell");
                None
            }
        }
    }
}
