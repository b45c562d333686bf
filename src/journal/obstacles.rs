//! Tells a writer that an urgent write, such as a stop, is waiting behind it, through whichever proxy.
//!
//! An urgent write's lock has an odd `holder`, and any other an even one.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::store::{BatchKind, Store};

/// How often a writer looks. One that is done sooner never does.
pub(super) const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// A new name for a writer's rows.
pub(super) fn new_holder(is_urgent: bool) -> i64 {
    (rand::random::<i64>() & !1) | i64::from(is_urgent)
}

/// The holders that were ahead of an urgent one at the last look, which all of a proxy's writers share.
#[derive(Default)]
pub(super) struct Obstacles(Mutex<Option<(Instant, HashSet<i64>)>>);

impl Obstacles {
    /// Whether a holder is in an urgent write's way, and is none itself. If the journal fails, none is.
    pub async fn include(&self, store: &Store, holder: i64) -> bool {
        if holder & 1 == 1 {
            return false;
        }
        let called = Instant::now();
        let mut last = self.0.lock().await;
        if last.as_ref().is_none_or(|(looked, _)| *looked + LOOK_INTERVAL <= called) {
            let select = format!(
                "SELECT DISTINCT ahead.holder FROM vrproxy_turns AS behind \
                 JOIN vrproxy_turns AS ahead \
                 ON ahead.workflow = behind.workflow AND ahead.ticket < behind.ticket \
                 WHERE (behind.holder & 1) = 1 AND behind.expires_ms > {}",
                store.now()
            );
            let looked = Instant::now();
            let rows = store.run(BatchKind::Read, vec![select]).await.unwrap_or_default();
            *last = Some((looked, rows.iter().filter_map(|row| row.number(0).ok()).collect()));
        }
        last.as_ref().is_some_and(|(_, holders)| holders.contains(&holder))
    }
}
