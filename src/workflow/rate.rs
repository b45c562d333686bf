//! How fast each workflow copies, from the counts that the monitor sees.
//!
//! Vitess stores `rows_copied` in steps, up to half a minute apart. So a rate is measured from one
//! step to another, and is unknown until two have been seen.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use crate::cluster::WorkflowKey;

/// A rate is the average over this long, or over as many steps as are kept.
const WINDOW: Duration = Duration::from_mins(10);
const MOST_STEPS: usize = 64;
/// A copy that has made no step for this long has paused. What came before says nothing of its rate.
const PAUSE: Duration = Duration::from_mins(2);

#[derive(Default)]
pub(crate) struct CopyRates(HashMap<WorkflowKey, Counts>);

/// What is known of one workflow's pace.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct CopyRate {
    pub rows_per_second: Option<f64>,
    /// How long ago its count was last seen to rise.
    pub since_step: Option<Duration>,
}

struct Counts {
    last: i64,
    /// When the count was first seen to have risen, and to what.
    steps: VecDeque<(Instant, i64)>,
}

impl CopyRates {
    /// Takes in every workflow's count, or `None` where a shard was silent, and forgets all others.
    pub fn observe(
        &mut self,
        now: Instant,
        counts: impl Iterator<Item = (WorkflowKey, Option<i64>)>,
    ) {
        let mut known = std::mem::take(&mut self.0);
        for (workflow, count) in counts {
            let counts = match (known.remove(&workflow), count) {
                (Some(counts), Some(count)) if count >= counts.last => counts.with(now, count),
                (_, Some(count)) => Counts { last: count, steps: VecDeque::new() },
                (Some(counts), None) => counts,
                (None, None) => continue,
            };
            self.0.insert(workflow, counts);
        }
    }

    pub fn of(&self, workflow: &WorkflowKey, now: Instant) -> CopyRate {
        let steps = self.0.get(workflow).and_then(|it| it.steps.front().zip(it.steps.back()));
        let Some((&(began, first), &(ended, last))) = steps else { return CopyRate::default() };
        let (took, since_step) = (ended - began, now.saturating_duration_since(ended));
        let is_known = !took.is_zero() && since_step < PAUSE;
        let rows_per_second =
            is_known.then(|| last.saturating_sub(first) as f64 / took.as_secs_f64());
        CopyRate { rows_per_second, since_step: Some(since_step) }
    }
}

impl Counts {
    fn with(mut self, now: Instant, count: i64) -> Self {
        if self.steps.back().is_some_and(|(at, _)| now - *at >= PAUSE) {
            self.steps = VecDeque::new();
        }
        if count > self.last {
            self.steps.retain(|(at, _)| now - *at < WINDOW);
            self.steps.drain(..self.steps.len().saturating_sub(MOST_STEPS));
            self.steps.push_back((now, count));
        }
        Self { last: count, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rate after each of these counts, which are ten seconds apart.
    fn rates(counts: &[Option<i64>]) -> Vec<Option<f64>> {
        let key = WorkflowKey { keyspace: "customer".into(), name: "move".into() };
        let (start, mut rates) = (Instant::now(), CopyRates::default());
        let after = |(round, count): (usize, &Option<i64>)| {
            let now = start + Duration::from_secs(10 * round as u64);
            rates.observe(now, [(key.clone(), *count)].into_iter());
            rates.of(&key, now).rows_per_second
        };
        counts.iter().enumerate().map(after).collect()
    }

    #[test]
    fn a_rate_runs_from_step_to_step_and_outlasts_a_silent_shard() {
        let counts = [Some(0), Some(900), Some(900), Some(900), Some(1800), None, Some(1800)];
        assert_eq!(rates(&counts), [None, None, None, None, Some(30.0), Some(30.0), Some(30.0)]);
    }

    #[test]
    fn a_pause_and_a_new_copy_each_begin_anew() {
        let paused = [&[0, 100][..], &[200; 13], &[700, 1200]].concat();
        let paused = rates(&Vec::from_iter(paused.into_iter().map(Some)));
        assert_eq!((paused[2], &paused[14..]), (Some(10.0), &[None, None, Some(50.0)][..]));
        assert_eq!(rates(&[0, 100, 200, 50].map(Some))[2..], [Some(10.0), None]);
    }
}
