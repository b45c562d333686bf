//! A statement's time limit, and its interruption by `KILL`.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Kind, Result};

/// When a statement has to give up. Clones stand for the same statement.
#[derive(Clone, Debug)]
pub(crate) struct Deadline {
    at: Instant,
    interrupted: CancellationToken,
    /// Whichever came first: the point of no return, or the error that gave the statement up.
    /// Deciding that once keeps a client from being told "nothing changed" of a write that goes on.
    verdict: Arc<OnceLock<Result<()>>>,
}

impl Deadline {
    pub fn new(at: Instant, interrupted: CancellationToken) -> Self {
        Self { at, interrupted, verdict: Arc::default() }
    }

    /// One that does not come, for tests of what takes a deadline.
    #[cfg(test)]
    pub fn distant() -> Self {
        Self::new(Instant::now() + Duration::from_hours(24), CancellationToken::new())
    }

    /// The same statement, given up at this time at the latest.
    pub fn no_later_than(self, at: Instant) -> Self {
        Self { at: self.at.min(at), ..self }
    }

    /// A deadline that comes this much later, for a statement that has not begun yet.
    pub fn extended(&self, by: Duration) -> Self {
        Self::new(self.at + by, self.interrupted.clone())
    }

    /// The same limits for a write within the statement, which has a point of no return of its own.
    pub fn fork(&self) -> Self {
        Self::new(self.at, self.interrupted.clone())
    }

    /// Fails once the statement has to give up. A long computation calls it every so often.
    pub fn check(&self) -> Result<()> {
        match self.expiry() {
            Some(error) => self.verdict.get_or_init(|| Err(error)).clone(),
            None => Ok(()),
        }
    }

    /// Passes the point of no return, unless the statement has been given up. From then on, neither
    /// the time limit nor `KILL` ends it.
    pub fn lift(&self) -> Result<()> {
        self.verdict.get_or_init(|| self.expiry().map_or(Ok(()), Err)).clone()
    }

    /// Runs work, and drops it if the statement has to give up first.
    ///
    /// The work is pinned by the caller, since this future would have room for two copies of it.
    pub async fn run<T>(&self, work: impl Future<Output = Result<T>> + Unpin) -> Result<T> {
        let given_up = async {
            self.interrupted.run_until_cancelled(sleep_until(self.at)).await;
            match self.check() {
                Err(error) => error,
                Ok(()) => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            error = given_up => Err(error),
            result = work => result,
        }
    }

    /// Runs a long computation without keeping other clients from this thread's share of the
    /// runtime. Its result is dropped if the statement has to give up by then.
    pub fn compute<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
            Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
            _ => work(),
        };
        self.check().and(result)
    }

    fn expiry(&self) -> Option<Error> {
        if self.interrupted.is_cancelled() {
            return Some(Kind::Interrupted.error("Query execution was interrupted."));
        }
        let late = "The statement ran past its time limit (limits.statement_timeout).";
        (Instant::now() >= self.at).then(|| Kind::Timeout.error(late))
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    #[tokio::test]
    async fn whichever_comes_first_of_kill_and_the_point_of_no_return_decides() {
        let killed = Deadline::distant();
        killed.interrupted.cancel();
        let outcome = killed.run(ready(Ok(()))).await;
        assert_eq!(outcome.unwrap_err().kind(), Kind::Interrupted);
        assert_eq!(killed.lift().unwrap_err().kind(), Kind::Interrupted);

        let committed = Deadline::distant();
        committed.lift().unwrap();
        committed.interrupted.cancel();
        assert_eq!(committed.run(ready(Ok(7))).await, Ok(7));
    }
}
