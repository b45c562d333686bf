//! What the proxy remembers of copies between statements: their rates, and their sources' sizes.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{ShardFault, Shards};
use crate::cluster::ShardSpec;
use crate::lock;
use crate::workflow::{CopyRates, TableSizes};

/// How long a shard's sizes are used. MySQL itself keeps them for a day.
const RECENT: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Copies {
    /// The monitor keeps these up.
    pub rates: Mutex<CopyRates>,
    sizes: Mutex<HashMap<Arc<ShardSpec>, Measured>>,
}

struct Measured {
    at: Instant,
    /// The tables that were asked for. `None` is all.
    tables: Option<BTreeSet<String>>,
    sizes: Arc<TableSizes>,
}

/// The sizes of at least these tables of a shard, or of all. The proxy's account cannot see them,
/// so the tablet is asked; `None` where there is none.
pub(crate) async fn sizes(
    shards: &Shards,
    shard: &Arc<ShardSpec>,
    tables: Option<BTreeSet<String>>,
) -> Result<Option<Arc<TableSizes>>, ShardFault> {
    let remembered = &shards.copies().sizes;
    let covers = |known: &&Measured| match (&known.tables, &tables) {
        (Some(known), Some(wanted)) => known.is_superset(wanted),
        (known, _) => known.is_none(),
    };
    lock(remembered).retain(|_, known| known.at.elapsed() < RECENT);
    if let Some(known) = lock(remembered).get(shard).filter(covers) {
        return Ok(Some(known.sizes.clone()));
    }
    let Some(tablet) = shards.tablet(shard)? else { return Ok(None) };
    let sizes = tablet.table_sizes(tables.as_ref(), shards.limits().shard_timeout).await;
    let sizes = Arc::new(sizes.map_err(ShardFault::Tablet)?);
    lock(remembered)
        .insert(shard.clone(), Measured { at: Instant::now(), tables, sizes: sizes.clone() });
    Ok(Some(sizes))
}
