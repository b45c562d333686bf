//! An application that writes through vtgate, and remembers what it was told.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::gate::{Gate, connect};
use crate::support::{Client, Failure, eventually};

/// The rest between two transactions.
const PACE: Duration = Duration::from_millis(20);

/// Runs one transaction after another, until it is dropped.
pub struct Application {
    record: Arc<Record>,
    writer: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Record {
    /// The id of each transaction whose COMMIT was answered with OK, and when.
    acknowledged: Mutex<Vec<(u64, Instant)>>,
    /// Those whose COMMIT failed. Any of their writes may be stored.
    in_doubt: Mutex<Vec<u64>>,
    failures: Mutex<Vec<Failure>>,
    /// Held during a transaction.
    turn: Mutex<()>,
    is_done: AtomicBool,
}

impl Application {
    /// `write` runs the statements of the transaction with this number, and returns the id of what it wrote.
    pub fn start(
        gate: &Gate,
        mut write: impl FnMut(&mut Client, u64) -> Result<u64, Failure> + Send + 'static,
    ) -> Self {
        let (record, address) = (Arc::<Record>::default(), gate.address());
        let shared = record.clone();
        let writer = std::thread::spawn(move || {
            let mut client = connect(address).unwrap();
            for number in (1..).take_while(|_| !shared.is_done.load(SeqCst)) {
                if let Err(failure) = shared.transact(&mut client, |client| write(client, number)) {
                    shared.failures.lock().unwrap().push(failure);
                    client = connect(address).unwrap();
                }
                std::thread::sleep(PACE);
            }
        });
        let application = Self { record, writer: Some(writer) };
        application.assert_writes();
        application
    }

    /// The ids of the transactions that were acknowledged so far. None has met a duplicate key.
    #[track_caller]
    pub fn acknowledged(&self) -> Vec<u64> {
        assert_eq!(self.failures().iter().find(|failure| failure.code == 1062), None);
        self.record.acknowledged.lock().unwrap().iter().map(|(id, _)| *id).collect()
    }

    /// The ids of the transactions whose COMMIT failed.
    pub fn in_doubt(&self) -> Vec<u64> {
        self.record.in_doubt.lock().unwrap().clone()
    }

    /// The error of each transaction that has failed so far.
    pub fn failures(&self) -> Vec<Failure> {
        self.record.failures.lock().unwrap().clone()
    }

    /// Waits for the current transaction, and begins no other until the guard is dropped.
    pub fn hold(&self) -> MutexGuard<'_, ()> {
        self.record.turn.lock().unwrap()
    }

    /// Asserts that writes go through from now on, or soon.
    #[track_caller]
    pub fn assert_writes(&self) {
        let enough = self.acknowledged().len() + 8;
        eventually("the application can write", || self.acknowledged().len() >= enough);
    }

    /// Asserts that no write goes through, in many times the time that one takes.
    #[track_caller]
    pub fn assert_refused(&self) {
        let before = self.acknowledged().len();
        std::thread::sleep(Duration::from_millis(500));
        assert_eq!(self.acknowledged().len(), before, "the application can write");
    }
}

/// A pause counts once it has ended, so call [`Self::assert_writes`] first.
#[allow(dead_code, reason = "for the benchmark")]
impl Application {
    pub fn longest_pause(&self, since: Instant) -> Duration {
        self.pauses(since).into_iter().max().unwrap_or_default()
    }

    /// The sum of the pauses that are over ten times the application's own rest.
    pub fn time_without_writes(&self, since: Instant) -> Duration {
        self.pauses(since).into_iter().filter(|pause| *pause > 10 * PACE).sum()
    }

    /// The times from one acknowledged transaction to the next.
    fn pauses(&self, since: Instant) -> Vec<Duration> {
        let acknowledged = self.record.acknowledged.lock().unwrap();
        let pairs = acknowledged.windows(2).filter(|pair| pair[1].1 > since);
        pairs.map(|pair| pair[1].1 - pair[0].1.max(since)).collect()
    }
}

impl Record {
    fn transact(
        &self,
        client: &mut Client,
        write: impl FnOnce(&mut Client) -> Result<u64, Failure>,
    ) -> Result<(), Failure> {
        let _turn = self.turn.lock().unwrap();
        client.run("begin")?;
        let id = write(client)?;
        client.run("commit").inspect_err(|_| self.in_doubt.lock().unwrap().push(id))?;
        self.acknowledged.lock().unwrap().push((id, Instant::now()));
        Ok(())
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        self.record.is_done.store(true, SeqCst);
        if !std::thread::panicking() {
            self.writer.take().unwrap().join().unwrap();
        }
    }
}

/// How an application reaches tables that move. It names `commerce`, and the routing rules take it from
/// there. A completion removes them with the old tables, and from then on it names `customer`.
#[derive(Default)]
pub struct Route {
    is_completed: bool,
}

impl Route {
    /// `sql` makes the statement from the table's qualified name.
    pub fn run(
        &mut self,
        client: &mut Client,
        table: &str,
        sql: impl Fn(&str) -> String,
    ) -> Result<(), Failure> {
        // MySQL does not know the table; or vtgate has no vindex for it, and later does not know it either.
        let is_gone = |failure: &Failure| {
            [1146, 1173].contains(&failure.code)
                || failure.message.contains(&format!("table {table} not found"))
        };
        if !self.is_completed {
            match client.run(&sql(&format!("commerce.{table}"))) {
                Err(failure) if is_gone(&failure) => self.is_completed = true,
                answer => return answer.map(drop),
            }
        }
        client.run(&sql(&format!("customer.{table}"))).map(drop)
    }
}
