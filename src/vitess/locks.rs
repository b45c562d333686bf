//! Vitess's locks on workflows and keyspaces, as vtctld shows them. The proxy takes none.
//!
//! In etcd a lock is a folder with one key for its holder and one for each waiter:
//!
//! ```text
//! internal/named_locks/<keyspace>/<workflow>/locks/<lease>
//! keyspaces/<keyspace>/locks/<lease>
//! ```

use futures_util::future::try_join_all;

use super::client::{CallDeadline, Client};
use super::proto;
use crate::workflow::VitessLock;

const NAMED_LOCKS: &str = "/global/internal/named_locks";

/// Every workflow's lock, and the locks of these keyspaces. With none held, that is one round of calls.
pub(super) async fn read(
    client: &Client,
    keyspaces: &[&str],
    deadline: CallDeadline,
) -> Result<Vec<VitessLock>, String> {
    let paths = Paths { client, deadline };
    let named = async {
        let keyspaces = paths.children(NAMED_LOCKS).await?;
        try_join_all(keyspaces.iter().map(|keyspace| paths.workflow_locks(keyspace))).await
    };
    let own = try_join_all(keyspaces.iter().map(|keyspace| paths.lock(keyspace, None)));
    let (named, own) = tokio::try_join!(named, own)?;
    Ok(named.into_iter().flatten().chain(own).flatten().collect())
}

/// Reads the topology server's keys through vtctld.
struct Paths<'a> {
    client: &'a Client,
    deadline: CallDeadline,
}

impl Paths<'_> {
    async fn workflow_locks(&self, keyspace: &str) -> Result<Vec<Option<VitessLock>>, String> {
        let workflows = self.children(&format!("{NAMED_LOCKS}/{keyspace}")).await?;
        try_join_all(workflows.iter().map(|workflow| self.lock(keyspace, Some(workflow)))).await
    }

    async fn lock(
        &self,
        keyspace: &str,
        workflow: Option<&str>,
    ) -> Result<Option<VitessLock>, String> {
        let folder = match workflow {
            Some(workflow) => format!("{NAMED_LOCKS}/{keyspace}/{workflow}/locks"),
            None => format!("/global/keyspaces/{keyspace}/locks"),
        };
        let leases = self.children(&folder).await?;
        let keys = try_join_all(leases.iter().map(|lease| self.get(format!("{folder}/{lease}"))));
        let keys = keys.await?.into_iter().zip(&leases);
        let keys: Vec<_> = keys.filter_map(|(key, lease)| Some((key?, lease))).collect();
        // The oldest key holds the lock. Vitess never reads its contents, so they may be anything.
        Ok(keys.iter().min_by_key(|(key, _)| key.version).map(|(key, lease)| VitessLock {
            keyspace: keyspace.to_owned(),
            workflow: workflow.map(str::to_owned),
            holder: serde_json::from_slice(&key.data).unwrap_or_default(),
            waiting: keys.len() - 1,
            lease: lease.parse().ok(),
        }))
    }

    async fn children(&self, path: &str) -> Result<Vec<String>, String> {
        Ok(self.get(path.to_owned()).await?.map(|node| node.children).unwrap_or_default())
    }

    async fn get(&self, path: String) -> Result<Option<proto::TopologyCell>, String> {
        const METHOD: &str = "/vtctlservice.Vtctld/GetTopologyPath";
        let request = proto::GetTopologyPathRequest { path };
        let found = self.client.find(METHOD, request, self.deadline).await?;
        Ok(found.map(|proto::GetTopologyPathResponse { cell }| cell))
    }
}
