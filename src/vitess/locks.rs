//! Vitess's locks on workflows and keyspaces, as vtctld shows them. The proxy takes none.
//!
//! In etcd a lock is a folder with one key for its holder and one for each waiter:
//!
//! ```text
//! internal/named_locks/<keyspace>/<workflow>/locks/<lease>
//! keyspaces/<keyspace>/locks/<lease>
//! ```

use std::time::{Duration, SystemTime};

use futures_util::future::try_join_all;
use serde::Deserialize;

use super::client::{CallDeadline, Client};
use super::proto;
use crate::error::excerpt;

const NAMED_LOCKS: &str = "/global/internal/named_locks";

/// A lock that someone holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct VitessLock {
    pub keyspace: String,
    /// `None` for the keyspace's own lock.
    pub workflow: Option<String>,
    pub holder: Holder,
    /// How many others have queued for it.
    pub waiting: usize,
}

/// What the holder has written into its key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Holder {
    pub action: String,
    pub host_name: String,
    /// When it asked for the lock, in RFC 3339.
    pub time: String,
}

impl VitessLock {
    /// When its holder asked for it, if it says.
    pub fn since(&self) -> Option<SystemTime> {
        instant(&self.holder.time)
    }

    /// Whether its holder is switching writes, or is about to.
    pub fn switches_writes(&self) -> bool {
        matches!(&*self.holder.action, "WorkflowSwitchTraffic" | "SwitchWrites")
    }

    /// Whether its holder is switching, completing or cancelling a workflow.
    pub fn is_cutover(&self) -> bool {
        const OTHERS: [&str; 5] =
            ["SwitchReads", "MoveTablesComplete", "DropSources", "WorkflowDelete", "DropTargets"];
        self.switches_writes() || OTHERS.contains(&&*self.holder.action)
    }

    /// Whether its holder is taking a VDiff's snapshot.
    pub fn is_vdiff(&self) -> bool {
        self.holder.action == "vdiff"
    }
}

/// The lock and its holder, for a refusal to name.
impl std::fmt::Display for VitessLock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Holder { action, host_name, time } = &self.holder;
        let [action, host, time] = [action, host_name, time].map(|text| excerpt(text));
        let workflow = self.workflow.as_ref().map(|name| format!("/{}", excerpt(name)));
        let name = format!("{}{}", self.keyspace, workflow.unwrap_or_default());
        write!(f, "{action} on {host} has held Vitess's lock {name} since {time}")
    }
}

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
        let keys: Vec<_> = keys.await?.into_iter().flatten().collect();
        // The oldest key holds the lock. Vitess never reads its contents, so they may be anything.
        Ok(keys.iter().min_by_key(|key| key.version).map(|key| VitessLock {
            keyspace: keyspace.to_owned(),
            workflow: workflow.map(str::to_owned),
            holder: serde_json::from_slice(&key.data).unwrap_or_default(),
            waiting: keys.len() - 1,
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

/// Reads a time as Go writes it, in the zone of the holder's machine.
fn instant(text: &str) -> Option<SystemTime> {
    let (local, zone) = text.split_at_checked("2006-01-02T15:04:05".len())?;
    let local = humantime::parse_rfc3339_weak(local).ok()?;
    let Some((hours, minutes)) = zone.split_once(':') else { return Some(local) };
    let (hours, minutes): (i8, u8) = (hours.parse().ok()?, minutes.parse().ok()?);
    let offset = Duration::from_mins(u64::from(hours.unsigned_abs()) * 60 + u64::from(minutes));
    if zone.starts_with('-') { local.checked_add(offset) } else { local.checked_sub(offset) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_locks_time_is_shown_in_utc() {
        let noon = humantime::parse_rfc3339("2026-03-02T12:00:00Z").ok();
        for text in
            ["2026-03-02T12:00:00Z", "2026-03-02T17:30:00+05:30", "2026-03-02T04:00:00-08:00"]
        {
            assert_eq!(super::instant(text), noon, "{text}");
        }
        assert_eq!(super::instant("yesterday"), None);
    }
}
