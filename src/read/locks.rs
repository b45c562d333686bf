//! The rows of `vrproxy.locks`.

use super::typing::datetime;
use crate::error::{Result, bail};
use crate::fleet::Access;
use crate::gather::Gatherer;
use crate::plan::Source;
use crate::row::{Grid, Value, Warning};
use crate::workflow::VitessLock;

pub(super) async fn rows(source: &Source, gatherer: &Gatherer<'_>) -> Result<Grid> {
    let locks = match gatherer.shards.locks(gatherer.topology, Access::Read, &[]).await {
        Ok(Some(locks)) => locks,
        Ok(None) => {
            // Tools that browse or dump a database read every table in it.
            let unseen =
                "Vitess's locks are not shown: that takes [vitess], and a topology in etcd.";
            gatherer.warn(Warning::new(unseen));
            return Ok(Grid::default());
        }
        Err(cause) => bail!(Unreachable, "Vitess's locks cannot be read: {cause}."),
    };
    let visible = locks.iter().filter(|lock| source.route.keyspaces.contains(&lock.keyspace));
    Ok(visible.map(row).collect())
}

fn row(lock: &VitessLock) -> Vec<Value> {
    let VitessLock { keyspace, workflow, holder, waiting, .. } = lock;
    let text = |text: &str| Value::from(text.chars().take(255).collect::<String>());
    vec![
        keyspace.as_str().into(),
        workflow.as_deref().into(),
        text(&holder.action),
        text(&holder.host_name),
        lock.since().map_or(Value::NULL, datetime),
        Value::Int(*waiting as i64),
    ]
}
