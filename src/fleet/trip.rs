//! Asks many shards one question. Equal reads that wait at the same time share one trip.
//!
//! A read never takes the answer of a trip that had set out before it came, so its rows are as new
//! as those of a trip of its own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::future::join_all;
use tokio::sync::Semaphore;

use super::missing::Missing;
use super::pool::Admit;
use super::{Access, Lane, Pool, ShardFault, ShardRead, Shards};
use crate::lock;
use crate::row::Grid;
use crate::stream::Columns;

/// So many shards are asked at once. A larger fleet is asked a window at a time, or an answer could
/// lie unread for as long as its shard is given to send it.
const AT_ONCE: usize = 256;
const WINDOW: usize = 128;

/// What is asked of each shard, beside its filter.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Question {
    Streams(Columns, Access),
    /// Another table of the sidecar, and its columns.
    Details(&'static str, Vec<&'static str>),
    /// A fixed query of the sidecar, by its name.
    Named(&'static str),
}

/// One shard's rows.
#[derive(Clone, Default)]
pub(crate) struct ShardAnswer {
    pub rows: Arc<Grid>,
    /// What a read of streams had to do without.
    pub missing: Missing,
}

type ShardAnswers = Vec<Result<ShardAnswer, ShardFault>>;
type TripKey = (Question, Vec<ShardRead>);
/// When the last trip set out, and what it brought. It is locked while the next is under way.
type LastTrip = tokio::sync::Mutex<Option<(Instant, ShardAnswers)>>;

/// The questions for which a read is waiting.
#[derive(Default)]
pub(super) struct Trips(Mutex<HashMap<Arc<TripKey>, Arc<LastTrip>>>);

/// One read's part in a question. The last to leave forgets the question.
struct Seat<'a> {
    trips: &'a Trips,
    key: Arc<TripKey>,
    last: Option<Arc<LastTrip>>,
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut trips = lock(&self.trips.0);
        if self.last.take().is_some_and(|last| Arc::strong_count(&last) == 2) {
            trips.remove(&self.key);
        }
    }
}

/// An answer for each read. `ask` gets one from a shard, and has `admit` see its rows.
pub(crate) async fn ask_each<'a, F: Future<Output = Result<ShardAnswer, ShardFault>>>(
    shards: &Shards,
    question: Question,
    reads: &'a [ShardRead],
    admit: Admit<'_>,
    ask: impl Fn(&'a ShardRead, Arc<Pool>) -> F,
) -> ShardAnswers {
    let (window, ask) = (&Semaphore::new(WINDOW), &ask);
    let step = |read: &'a ShardRead| async move {
        let _turn = if reads.len() > AT_ONCE { window.acquire().await.ok() } else { None };
        shards.step(&read.shard, |pool| ask(read, pool)).await
    };
    let trip = || join_all(reads.iter().map(step).collect::<Vec<_>>());
    if shards.lane != Lane::Read || reads.is_empty() {
        return trip().await;
    }

    let (came, trips) = (Instant::now(), &shards.shared.trips);
    let key = Arc::new((question, reads.to_vec()));
    let last = lock(&trips.0).entry(key.clone()).or_default().clone();
    let mut seat = Seat { trips, key, last: None };
    let mut last = seat.last.insert(last).lock().await;
    if let Some((_, answers)) = last.as_ref().filter(|(set_out, _)| *set_out > came) {
        let answers = answers.clone();
        drop(last);
        let count = |answer: ShardAnswer| {
            answer.rows.rows().try_for_each(admit)?;
            Ok(answer)
        };
        return answers.into_iter().map(|answer| answer.and_then(count)).collect();
    }
    *last = None;
    let (set_out, answers) = (Instant::now(), trip().await);
    // What ran into this statement's own limits says nothing to the others.
    if !answers.iter().any(|answer| matches!(answer, Err(ShardFault::Statement(_)))) {
        *last = Some((set_out, answers.clone()));
    }
    answers
}
