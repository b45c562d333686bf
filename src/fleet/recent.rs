//! Answers of a shard's tablet that cost its primary work, kept so that readers share them.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::ShardFault;
use crate::cluster::{ShardName, ShardSpec};
use crate::lock;

/// Nobody takes an older answer.
pub(crate) const LONGEST_KEPT: Duration = Duration::from_mins(5);

/// For each shard, an answer `V` to each question `K`.
pub(super) struct Recent<K, V>(Mutex<HashMap<ShardName, LastUsed<SharedAnswers<K, V>>>>);

type LastUsed<T> = (Instant, T);

/// It is locked while the tablet is asked.
type SharedAnswers<K, V> = Arc<tokio::sync::Mutex<Answers<K, V>>>;

struct Answers<K, V> {
    /// Each with when it was asked for.
    known: HashMap<K, (Instant, V)>,
    /// The last failure, with when it came. Those who were waiting then do not try again.
    failure: Option<(Instant, ShardFault)>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Ord + Hash, V: Clone> Recent<K, V> {
    /// An answer to each question, with when it was asked for. `ask` gets, in their order, those that
    /// are not known or are older than `most_age`.
    pub async fn get<F: Future<Output = Result<Vec<V>, ShardFault>>>(
        &self,
        shard: &ShardSpec,
        questions: &BTreeSet<K>,
        most_age: Duration,
        ask: impl FnOnce(Vec<K>) -> F,
    ) -> Result<Vec<(Instant, V)>, ShardFault> {
        let (came, shared) = (Instant::now(), self.of(shard));
        let Answers { known, failure } = &mut *shared.lock().await;
        known.retain(|_, (asked, _)| came.duration_since(*asked) < LONGEST_KEPT);
        let is_recent = |it: &K| {
            known.get(it).is_some_and(|(asked, _)| came.duration_since(*asked) <= most_age)
        };
        let open: Vec<_> = questions.iter().filter(|it| !is_recent(it)).cloned().collect();
        if !open.is_empty() {
            if let Some((_, fault)) = failure.as_ref().filter(|(failed, _)| *failed > came) {
                return Err(fault.clone());
            }
            let asked = Instant::now();
            let answers = ask(open.clone())
                .await
                .inspect_err(|it| *failure = Some((Instant::now(), it.clone())))?;
            known.extend(open.into_iter().zip(answers.into_iter().map(|answer| (asked, answer))));
        }
        let unanswered = || ShardFault::Tablet("its answer is incomplete".into());
        questions.iter().map(|it| known.get(it).cloned().ok_or_else(unanswered)).collect()
    }

    fn of(&self, shard: &ShardSpec) -> SharedAnswers<K, V> {
        let (mut shards, now) = (lock(&self.0), Instant::now());
        shards.retain(|_, (used, _)| now - *used < LONGEST_KEPT);
        let new = || (now, Arc::new(Answers { known: HashMap::new(), failure: None }.into()));
        let (used, shared) = shards.entry(shard.name()).or_insert_with(new);
        *used = now;
        shared.clone()
    }
}
