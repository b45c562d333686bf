//! What all sessions share: the configuration, the shards, the journal and its upkeep.

mod admission;
mod clients;

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::clients::{Clients, Registration};
use crate::backends::Backends;
use crate::budget::{Budget, Deadline, Memory, Priority};
use crate::config::Config;
use crate::error::Result;
use crate::fleet::{Freshness, Shards};
use crate::journal::Journal;
use crate::metrics::Metrics;
use crate::monitor::Monitor;
use crate::read::Evaluations;
use crate::write::Recovery;
use crate::{lock, operation};

/// How often the configuration is looked at while recovery or the monitor is switched off.
const IDLE_ROUND: Duration = Duration::from_secs(2);
/// The longest pause between prunings of the history.
const PRUNE_INTERVAL: Duration = Duration::from_mins(10);

pub(crate) struct Proxy {
    config: watch::Sender<Arc<Config>>,
    /// Replaced as a whole when the configuration is.
    backends: Mutex<Arc<Backends>>,
    clients: Arc<Clients>,
    memory: Arc<Memory>,
    metrics: Arc<Metrics>,
    tasks: TaskTracker,
    /// Cancelled first when the proxy stops, while statements may still finish.
    closing: CancellationToken,
    stopping: CancellationToken,
}

impl Proxy {
    /// Opens the journal, and starts recovery and the monitor. No shard has to be up.
    pub async fn start(config: Config) -> Result<Arc<Self>> {
        let (config, metrics) = (Arc::new(config), Arc::<Metrics>::default());
        let shards = Shards::new(config.clone(), metrics.clone(), None)?;
        let journal = Journal::open(&config.journal, &config.limits).await?;
        let tasks = TaskTracker::new();
        let proxy = Arc::new(Self {
            memory: Memory::new(config.limits.memory_bytes),
            config: watch::Sender::new(config),
            backends: Mutex::new(backends(shards, journal, &tasks)),
            clients: Arc::default(),
            closing: CancellationToken::new(),
            stopping: CancellationToken::new(),
            metrics,
            tasks,
        });
        proxy.tasks.spawn(upkeep(Arc::downgrade(&proxy), proxy.stopping.clone()));
        proxy.tasks.spawn(watch_streams(Arc::downgrade(&proxy), proxy.stopping.clone()));
        Ok(proxy)
    }

    pub fn config(&self) -> watch::Receiver<Arc<Config>> {
        self.config.subscribe()
    }

    pub fn backends(&self) -> Arc<Backends> {
        lock(&self.backends).clone()
    }

    pub fn clients(&self) -> &Arc<Clients> {
        &self.clients
    }

    pub fn memory(&self) -> &Arc<Memory> {
        &self.memory
    }

    /// What ends the statements that wait, which would otherwise hold up a shutdown.
    pub fn closing(&self) -> &CancellationToken {
        &self.closing
    }

    pub fn metrics(&self) -> Arc<Metrics> {
        self.metrics.clone()
    }

    /// Takes another configuration, with the same journal. Running statements keep the old one.
    pub fn reconfigure(&self, config: Config) -> Result<()> {
        let (config, old) = (Arc::new(config), self.backends());
        let shards = Shards::new(config.clone(), self.metrics(), Some(&old.shards))?;
        let journal = old.journal.with_limits(&config.limits);
        *lock(&self.backends) = backends(shards, journal, &self.tasks);
        self.memory.set_limit(config.limits.memory_bytes);
        self.config.send_replace(config.clone());
        self.clients.keep_only(&config.users);
        Ok(())
    }

    /// Whether writes can be taken: the shards are known and the journal works. A shard that is
    /// down does not count, since every proxy would then be taken out of service at once.
    pub async fn readiness(&self) -> Result<()> {
        let backends = self.backends();
        backends.shards.topology(Freshness::Known).await?;
        backends.journal.ping().await
    }

    /// Stops recovery and the monitor, and waits for the changes in flight.
    pub async fn shutdown(&self) {
        self.closing.cancel();
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

fn backends(shards: Shards, journal: Journal, tasks: &TaskTracker) -> Arc<Backends> {
    let evaluations = Evaluations::new(shards.limits()).into();
    Arc::new(Backends { shards, journal, evaluations, tasks: tasks.clone() })
}

/// Finishes pending changes, counts them, and indexes and prunes the history, for as long as the
/// proxy lives.
async fn upkeep(proxy: Weak<Proxy>, stopping: CancellationToken) {
    let (mut recovery, mut pruned, mut last_fault) = (Recovery::default(), None::<Instant>, None);
    let mut operations = operation::OperationRecovery::default();
    while let Some((backends, memory, metrics)) =
        proxy.upgrade().map(|it| (it.backends(), it.memory.clone(), it.metrics()))
    {
        let limits = backends.shards.limits().clone();
        let round = async {
            let recovered = if limits.recovery_interval.is_zero() {
                Ok(())
            } else {
                let (operations, writes) =
                    tokio::join!(operations.round(&backends, &memory), recovery.round(&backends));
                operations.and(writes)
            };
            let pending = backends.journal.pending().await?;
            let age = pending.first().and_then(|oldest| oldest.time.elapsed().ok());
            metrics.pending_changes(pending.len(), age.unwrap_or_default());
            if pruned.is_none_or(|last| last.elapsed() > PRUNE_INTERVAL.min(limits.history_age)) {
                backends.journal.prune().await?;
                pruned = Some(Instant::now());
            }
            backends.journal.index().await?;
            recovered
        };
        // A round that is cut short is done again by the next proxy to open the journal.
        let Some(result) = stopping.run_until_cancelled(round).await else { return };
        let fault = result.err();
        if let Some(error) = fault.as_ref().filter(|_| fault != last_fault) {
            tracing::warn!(%error, "recovery cannot run");
        }
        last_fault = fault;
        drop(backends);
        let pause = Some(limits.recovery_interval).filter(|it| !it.is_zero()).unwrap_or(IDLE_ROUND);
        if stopping.run_until_cancelled(tokio::time::sleep(pause)).await.is_none() {
            return;
        }
    }
}

/// Runs the monitor's rounds, for as long as the proxy lives.
async fn watch_streams(proxy: Weak<Proxy>, stopping: CancellationToken) {
    let (mut monitor, mut last_fault) = (Monitor::default(), None);
    while let Some((backends, memory, metrics)) =
        proxy.upgrade().map(|it| (it.backends(), it.memory.clone(), it.metrics()))
    {
        let pause = Some(backends.shards.config.monitor.interval).filter(|it| !it.is_zero());
        let (config, interrupted) = (backends.shards.config.clone(), stopping.clone());
        let budget = move || {
            let until = tokio::time::Instant::now() + config.limits.statement_timeout;
            let deadline = Deadline::new(until, interrupted.clone());
            Budget::new(&config.limits, deadline, memory.reservation(Priority::Ordinary))
        };
        if pause.is_some() {
            let round = stopping.run_until_cancelled(monitor.round(&backends, &metrics, budget));
            let Some(fault) = round.await.map(Result::err) else { return };
            if let Some(error) = fault.as_ref().filter(|_| fault != last_fault) {
                tracing::warn!(%error, "a round of the monitor has failed");
            }
            last_fault = fault;
        } else {
            metrics.set_round(None);
        }
        drop(backends);
        if stopping
            .run_until_cancelled(tokio::time::sleep(pause.unwrap_or(IDLE_ROUND)))
            .await
            .is_none()
        {
            return;
        }
    }
}
