//! Plays the streams: on each shard, a writer that keeps updating their rows, as vttablet does with
//! every transaction that it applies.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder};
use tokio::task::JoinHandle;

use super::Rig;
use crate::support::{eventually, runtime};

/// How long a stream may wait for its row: twice the default `shard_timeout`, which no test here
/// exceeds. The shard keeps the time.
const DEADLINE_SECONDS: u32 = 10;

#[derive(Default)]
struct Counts {
    writes: AtomicUsize,
    past_deadline: AtomicUsize,
    longest_ms: AtomicU64,
}

pub struct Replication(Vec<(Arc<Counts>, JoinHandle<()>)>);

impl Replication {
    pub fn start(rig: &Rig) -> Self {
        let writers = rig.cluster.shards.iter().map(|shard| {
            let ids = shard.admin().column("select id from vreplication where workflow like 'w%'");
            let options = shard.server.admin_options().db_name(Some(&shard.sidecar));
            let counts = Arc::new(Counts::default());
            (counts.clone(), runtime().spawn(play(options, ids, counts)))
        });
        Self(writers.collect())
    }

    /// Waits until each shard has taken a write that began after this call.
    pub fn wait_for_progress(&self) {
        for (counts, _) in &self.0 {
            let before = counts.writes.load(SeqCst);
            eventually("replication moves", || counts.writes.load(SeqCst) > before + 1);
        }
    }

    pub fn longest_wait(&self) -> Duration {
        let longest = self.0.iter().map(|(counts, _)| counts.longest_ms.load(SeqCst)).max();
        Duration::from_millis(longest.unwrap())
    }

    #[track_caller]
    pub fn assert_never_stalled(&self) {
        self.wait_for_progress();
        let stalls: usize =
            self.0.iter().map(|(counts, _)| counts.past_deadline.load(SeqCst)).sum();
        assert_eq!(stalls, 0, "streams waited {DEADLINE_SECONDS} s for their rows");
    }
}

impl Drop for Replication {
    fn drop(&mut self) {
        self.0.iter().for_each(|(_, writer)| writer.abort());
    }
}

async fn play(options: OptsBuilder, ids: Vec<String>, counts: Arc<Counts>) {
    const PAUSE: Duration = Duration::from_millis(50);
    let options = options.init(vec![format!("set innodb_lock_wait_timeout = {DEADLINE_SECONDS}")]);
    let write = async |conn: &mut Conn, id: &str| {
        let started = Instant::now();
        let update =
            format!("update vreplication set rows_copied = rows_copied + 1 where id = {id}");
        conn.query_drop(update).await?;
        counts.longest_ms.fetch_max(started.elapsed().as_millis() as u64, SeqCst);
        counts.writes.fetch_add(1, SeqCst);
        Ok::<_, mysql_async::Error>(())
    };
    loop {
        // The shard may be dead.
        if let Ok(mut conn) = Conn::new(options.clone()).await {
            for turn in 0.. {
                let Err(error) = write(&mut conn, &ids[turn % ids.len()]).await else {
                    tokio::time::sleep(PAUSE).await;
                    continue;
                };
                if matches!(error, mysql_async::Error::Server(error) if error.code == 1205) {
                    counts.past_deadline.fetch_add(1, SeqCst);
                }
                break;
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
}
