//! The rows of `vrproxy.locks`.

use std::time::{Duration, SystemTime};

use super::Gatherer;
use super::typing::datetime;
use crate::error::{Result, bail};
use crate::fleet::Access;
use crate::plan::Source;
use crate::row::{Grid, Value, Warning};
use crate::vitess::VitessLock;

pub(super) async fn rows(source: &Source, gatherer: &Gatherer<'_>) -> Result<Grid> {
    let locks = match gatherer.shards.locks(gatherer.topology, Access::Read, &[]).await {
        Ok(Some(locks)) => locks,
        Ok(None) => {
            // Tools that browse or dump a database read every table in it.
            let unseen =
                "Vitess's locks are not shown: they are read through vtctld. Configure [vitess].";
            gatherer.warn(Warning::new(unseen));
            return Ok(Grid::default());
        }
        Err(cause) => bail!(Unreachable, "Vitess's locks cannot be read: {cause}."),
    };
    let visible = locks.iter().filter(|lock| source.route.keyspaces.contains(&lock.keyspace));
    Ok(visible.map(row).collect())
}

fn row(VitessLock { keyspace, workflow, holder, waiting }: &VitessLock) -> Vec<Value> {
    let text = |text: &str| Value::from(text.chars().take(255).collect::<String>());
    vec![
        keyspace.as_str().into(),
        workflow.as_deref().into(),
        text(&holder.action),
        text(&holder.host_name),
        instant(&holder.time).map_or(Value::NULL, datetime),
        Value::Int(*waiting as i64),
    ]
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
