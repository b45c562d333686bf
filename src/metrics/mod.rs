//! What the proxy counts, for Prometheus.
//!
//! The number of series is bounded: kinds and outcomes are constants, shards past [`NAMED_SHARDS`]
//! share one series, and [`workflows`] has bounds of its own. Every counter begins at 0, without which
//! Prometheus would miss its first event.

mod workflows;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use self::workflows::LastRound;
pub(crate) use self::workflows::{Gauges, Round};

const KINDS: [&str; 14] = [
    "select",
    "update",
    "undo",
    "action",
    "wait",
    "explain",
    "show",
    "set",
    "commit",
    "transaction",
    "kill",
    "retry",
    "abandon",
    "invalid",
];
const OUTCOMES: [&str; 3] = ["ok", "error", "incomplete"];

/// Shards come and go with every Reshard, and their series would otherwise pile up for ever.
const NAMED_SHARDS: usize = 2048;

/// From a small read to the default `statement_timeout` and `reload_timeout` together.
const LATENCY_BUCKETS: [f64; 15] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct StatementLabels {
    kind: &'static str,
    outcome: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct KindLabel {
    kind: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct ShardLabels {
    keyspace: String,
    shard: String,
}

/// The counters of one proxy.
#[derive(Debug)]
pub(crate) struct Metrics {
    registry: Registry,
    statements: Family<StatementLabels, Counter>,
    latency: Family<KindLabel, Histogram>,
    shard_errors: Family<ShardLabels, Counter>,
    shards_seen: AtomicUsize,
    pending_changes: Gauge,
    pending_age: Gauge<f64, AtomicU64>,
    connections: Gauge,
    connections_accepted: Counter,
    connections_refused: Counter,
    logins_failed: Counter,
    config_current: Gauge,
    reserved_memory: Gauge,
    dropped_log_lines: Counter,
    last_round: LastRound,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("vrproxy");
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The version that is running", version);
        let last_round = LastRound::default();
        registry.register_collector(Box::new(last_round.clone()));
        macro_rules! register {
            ($name:literal, $help:literal) => {
                register!($name, $help, Default::default())
            };
            ($name:literal, $help:literal, $metric:expr) => {
                registered(&mut registry, $name, $help, $metric)
            };
        }
        let histogram: fn() -> Histogram = || Histogram::new(LATENCY_BUCKETS);
        let metrics = Self {
            statements: register!("statements", "Statements answered"),
            latency: register!(
                "statement_duration_seconds",
                "Time from a statement to its answer",
                Family::new_with_constructor(histogram)
            ),
            shard_errors: register!("shard_errors", "Failed steps on a shard or its tablet"),
            shards_seen: AtomicUsize::new(0),
            pending_changes: register!("pending_changes", "Changes not finished on every shard"),
            pending_age: register!(
                "pending_change_age_seconds",
                "The age of the oldest pending change"
            ),
            connections: register!("connections", "Clients connected"),
            connections_accepted: register!("connections_accepted", "Clients accepted"),
            connections_refused: register!(
                "connections_refused",
                "Clients turned away at limits.connections"
            ),
            logins_failed: register!("logins_failed", "Logins refused"),
            config_current: register!(
                "config_last_reload_successful",
                "0 if the last SIGHUP found a bad configuration, else 1"
            ),
            reserved_memory: register!(
                "reserved_memory_bytes",
                "Memory that counts against limits.memory_bytes"
            ),
            dropped_log_lines: register!(
                "log_lines_dropped",
                "Lines of the log that were dropped because nobody read standard error"
            ),
            last_round,
            registry,
        };
        for kind in KINDS {
            drop(metrics.latency.get_or_create(&KindLabel { kind }));
            for outcome in OUTCOMES {
                drop(metrics.statements.get_or_create(&StatementLabels { kind, outcome }));
            }
        }
        metrics.config_reloaded(true);
        metrics
    }
}

fn registered<M>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M
where
    M: prometheus_client::registry::Metric + Clone,
{
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    /// Counts an answered statement.
    pub fn statement(&self, kind: &'static str, outcome: &'static str, took: Duration) {
        debug_assert!(KINDS.contains(&kind) && OUTCOMES.contains(&outcome), "{kind} {outcome}");
        self.statements.get_or_create(&StatementLabels { kind, outcome }).inc();
        self.latency.get_or_create(&KindLabel { kind }).observe(took.as_secs_f64());
    }

    /// Counts a failure of a shard that the topology knows.
    pub fn shard_error(&self, keyspace: &str, shard: &str) {
        self.errors_of(keyspace, shard).inc();
    }

    /// Gives a shard its counter, before it first fails.
    pub fn add_shard(&self, keyspace: &str, shard: &str) {
        self.errors_of(keyspace, shard);
    }

    fn errors_of(&self, keyspace: &str, shard: &str) -> Counter {
        let mut labels = ShardLabels { keyspace: keyspace.into(), shard: shard.into() };
        let is_new = self.shard_errors.get(&labels).is_none();
        if is_new && self.shards_seen.fetch_add(1, Ordering::Relaxed) >= NAMED_SHARDS {
            labels = ShardLabels { keyspace: "*".into(), shard: "*".into() };
        }
        self.shard_errors.get_or_create(&labels).clone()
    }

    /// Replaces the workflows' series, all at once.
    pub fn set_round(&self, round: Option<Round>) {
        *crate::lock(&self.last_round.0) = round.map(Arc::new);
    }

    pub fn last_round(&self) -> Option<Arc<Round>> {
        crate::lock(&self.last_round.0).clone()
    }

    /// Records how many changes are pending, and the age of the oldest.
    pub fn pending_changes(&self, count: usize, oldest: Duration) {
        self.pending_changes.set(count.try_into().unwrap_or(i64::MAX));
        self.pending_age.set(oldest.as_secs_f64());
    }

    /// Counts a client as connected until the guard is dropped.
    pub fn connection(&self) -> Connected {
        self.connections_accepted.inc();
        self.connections.inc();
        Connected(self.connections.clone())
    }

    pub fn reserved_memory(&self, bytes: usize) {
        self.reserved_memory.set(bytes as i64);
    }

    pub fn dropped_log_lines(&self, total: usize) {
        self.dropped_log_lines.inner().fetch_max(total as u64, Ordering::Relaxed);
    }

    pub fn connection_refused(&self) {
        self.connections_refused.inc();
    }

    pub fn login_failed(&self) {
        self.logins_failed.inc();
    }

    pub fn config_reloaded(&self, successfully: bool) {
        self.config_current.set(successfully.into());
    }

    /// Every series, in the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("writing to a string cannot fail");
        page
    }
}

/// One connected client.
#[derive(Debug)]
#[must_use = "the client counts as connected only while this lives"]
pub(crate) struct Connected(Gauge);

impl Drop for Connected {
    fn drop(&mut self) {
        self.0.dec();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_line(metrics: &Metrics, line: &str) -> bool {
        metrics.encode().lines().any(|found| found == line)
    }

    #[test]
    fn a_client_counts_while_its_guard_lives() {
        let metrics = Metrics::default();
        let _staying = metrics.connection();
        drop(metrics.connection());
        assert!(has_line(&metrics, "vrproxy_connections 1"));
        assert!(has_line(&metrics, "vrproxy_connections_accepted_total 2"));
    }

    #[test]
    fn shards_past_the_bound_share_a_series() {
        let metrics = Metrics::default();
        for shard in (0..NAMED_SHARDS + 5).chain([0]) {
            metrics.shard_error("k", &shard.to_string());
        }
        assert_eq!(metrics.encode().matches("shard_errors_total").count(), NAMED_SHARDS + 1);
        assert!(has_line(&metrics, r#"vrproxy_shard_errors_total{keyspace="k",shard="0"} 2"#));
        assert!(has_line(&metrics, r#"vrproxy_shard_errors_total{keyspace="*",shard="*"} 5"#));
    }

    #[test]
    fn a_name_cannot_forge_a_series() {
        let metrics = Metrics::default();
        metrics.shard_error("a\"} 1\nforged", "0");
        let line = r#"vrproxy_shard_errors_total{keyspace="a\"} 1\nforged",shard="0"} 1"#;
        assert!(has_line(&metrics, line));
    }
}
