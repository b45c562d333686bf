//! A lock that Vitess holds on a workflow or a keyspace. The proxy takes none.

use std::time::{Duration, SystemTime};

use serde::Deserialize;

use crate::cluster::WorkflowKey;
use crate::error::excerpt;

/// A lock that someone holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct VitessLock {
    pub keyspace: String,
    /// `None` for the keyspace's own lock.
    pub workflow: Option<String>,
    pub holder: Holder,
    /// How many others have queued for it.
    pub waiting: usize,
    /// The holder's lease in etcd, which outlives a holder that is killed.
    pub lease: Option<i64>,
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

    /// Whether it is known to have been asked for longer ago than this.
    pub fn is_older_than(&self, age: Duration, now: SystemTime) -> bool {
        self.since().and_then(|since| now.duration_since(since).ok()).is_some_and(|it| it > age)
    }

    /// Who holds the first of these locks, and the line that breaks them.
    pub fn in_the_way(locks: &[Self]) -> String {
        let Some(first) = locks.first() else { return String::new() };
        // Any other may be the lock of a process that is alive.
        let own = locks.iter().filter(|it| it.holder.host_name == first.holder.host_name);
        let own = own.filter(|it| it.is_cutover() == first.is_cutover());
        let line = Vec::from_iter(own.map(Self::revocation)).join("; ");
        format!("{first}. If that process has died, run: {line}")
    }

    /// The command that breaks it.
    pub fn revocation(&self) -> String {
        let lease = self.lease.map_or("<lease>".into(), |lease| format!("{lease:x}"));
        format!("etcdctl lease revoke {lease}")
    }

    /// Whether it is this workflow's own.
    pub fn is_on(&self, workflow: &WorkflowKey) -> bool {
        self.keyspace == workflow.keyspace && self.workflow.as_ref() == Some(&workflow.name)
    }

    /// Whether it is that, or is a cutover's lock on the workflow's keyspace.
    pub fn holds(&self, workflow: &WorkflowKey) -> bool {
        self.is_on(workflow)
            || (self.workflow.is_none() && self.keyspace == workflow.keyspace && self.is_cutover())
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
