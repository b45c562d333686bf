//! The line in which one proxy's clients wait for workflows, so that only the first of them asks
//! the journal. A client joins the lines of all its workflows at once, which rules out deadlock.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

/// For each workflow that is wanted, a wake-up handle for each who wants it, in order of arrival.
type Lines = HashMap<i64, VecDeque<Arc<Notify>>>;

#[derive(Default)]
pub(super) struct Queue(Mutex<Lines>);

/// A position in the lines of some workflows, until it is dropped.
pub(super) struct Position {
    queue: Arc<Queue>,
    workflows: Vec<i64>,
    waker: Arc<Notify>,
}

impl Queue {
    /// `workflows` must be distinct.
    pub fn join(self: &Arc<Self>, workflows: Vec<i64>) -> Position {
        let waker = Arc::new(Notify::new());
        let mut lines = self.lines();
        for workflow in &workflows {
            lines.entry(*workflow).or_default().push_back(waker.clone());
        }
        Position { queue: self.clone(), workflows, waker }
    }

    /// Whether anyone wants this workflow.
    pub fn has_line(&self, workflow: i64) -> bool {
        self.lines().contains_key(&workflow)
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        crate::lock(&self.0)
    }
}

impl Position {
    /// The workflows for which someone else is ahead.
    pub fn blocked(&self) -> Vec<i64> {
        let lines = self.queue.lines();
        let is_first = |workflow| {
            let first = lines.get(workflow).and_then(VecDeque::front);
            first.is_some_and(|first| Arc::ptr_eq(first, &self.waker))
        };
        self.workflows.iter().filter(|workflow| !is_first(*workflow)).copied().collect()
    }

    /// Waits until nobody is ahead.
    pub async fn reach_front(&self) {
        while !self.blocked().is_empty() {
            self.waker.notified().await;
        }
    }
}

impl Drop for Position {
    fn drop(&mut self) {
        let mut lines = self.queue.lines();
        for workflow in &self.workflows {
            let Some(line) = lines.get_mut(workflow) else { continue };
            line.retain(|waker| !Arc::ptr_eq(waker, &self.waker));
            match line.front() {
                Some(next) => next.notify_one(),
                None => drop(lines.remove(workflow)),
            }
        }
    }
}
