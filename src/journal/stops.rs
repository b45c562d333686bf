//! The streams that were last *stopped* through a proxy, and not started again. The history is read
//! once, and after that only what is new in it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use tokio::sync::Mutex;

use super::changes;
use super::fault::StorageFault;
use super::store::{BatchKind, Store};
use crate::change::{Change, ChangeStatus, Progress};
use crate::cluster::StreamKey;
use crate::sql::{hex, list};
use crate::stream::{Column, Stream};

/// How many changes one query looks through.
const AT_ONCE: u64 = 200;
/// What the stored streams of a change have in them if it sets `state`.
const SETS_STATE: &[u8] = br#""column":"state""#;

/// By stream, the change that has stopped it.
#[derive(Clone, Default)]
pub(crate) struct Stops(Arc<HashMap<StreamKey, Stop>>);

#[derive(Clone)]
struct Stop {
    change: u64,
    time: SystemTime,
    workflow: Option<Bytes>,
}

impl Stops {
    pub fn change_of(&self, stream: &Stream) -> Option<u64> {
        let stop = (!self.0.is_empty()).then(|| self.0.get(&stream.key()))??;
        (stop.workflow == stream.get(Column::Workflow)).then_some(stop.change)
    }

    /// The same for a stream whose workflow may have had another name then.
    pub fn change_at(&self, key: &StreamKey) -> Option<u64> {
        self.0.get(key).map(|stop| stop.change)
    }

    fn apply(&mut self, change: &Change) {
        let stops = Arc::make_mut(&mut self.0);
        for stream in change.streams.iter().filter(|stream| stream.sets_state()) {
            if stops.get(&stream.key).is_some_and(|later| later.change > change.id) {
                continue;
            }
            if stream.stops() && stream.progress == Progress::Applied {
                let (change, time, workflow) = (change.id, change.time, stream.workflow.clone());
                stops.insert(stream.key.clone(), Stop { change, time, workflow });
            } else {
                stops.remove(&stream.key);
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Follower(Mutex<CaughtUp>);

#[derive(Default)]
struct CaughtUp {
    stops: Stops,
    /// The last change that has been read.
    last: u64,
    /// Those that were pending then, and so are read again.
    pending: Vec<u64>,
}

impl Follower {
    /// Catches up with the history, of which `age` is kept.
    pub async fn stops(&self, store: &Store, age: Duration) -> Result<Stops, StorageFault> {
        let at = &mut *self.0.lock().await;
        let range =
            "SELECT COALESCE(MIN(id), 1), COALESCE(MAX(id), 0) FROM vrproxy_changes".to_owned();
        let Some(range) = store.run(BatchKind::History, vec![range]).await?.pop() else {
            return Ok(Stops::default());
        };
        let (first, last): (u64, u64) = (range.number(0)?, range.number(1)?);
        // It is another journal, or all has been pruned.
        if last < at.last {
            *at = CaughtUp::default();
        }
        if !at.pending.is_empty() {
            at.pending = at.read(store, &format!("id IN ({})", list(&at.pending))).await?;
        }
        at.last = at.last.max(first.saturating_sub(1));
        while at.last < last {
            let until = last.min(at.last + AT_ONCE);
            let new = format!(
                "id > {} AND id <= {until} AND INSTR(streams, {}) > 0",
                at.last,
                hex(SETS_STATE)
            );
            let pending = at.read(store, &new).await?;
            at.pending.extend(pending);
            at.last = until;
        }
        let is_old = |stop: &Stop| stop.time.elapsed().is_ok_and(|elapsed| elapsed > age);
        if at.stops.0.values().any(is_old) {
            Arc::make_mut(&mut at.stops.0).retain(|_, stop| !is_old(stop));
        }
        Ok(at.stops.clone())
    }
}

impl CaughtUp {
    /// Applies the changes that meet a condition, and returns those that are pending.
    async fn read(&mut self, store: &Store, condition: &str) -> Result<Vec<u64>, StorageFault> {
        let mut pending = Vec::new();
        for row in changes::select(store, BatchKind::History, condition, true).await? {
            let (change, _) = changes::decode(&row, |_, _, _| {})?;
            self.stops.apply(&change);
            pending.extend((change.status == ChangeStatus::Pending).then_some(change.id));
        }
        Ok(pending)
    }
}
