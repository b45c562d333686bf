//! The usual scene: sample shards, a proxy, an operator's connection, and a watch on the shards.

use crate::support::*;

pub struct Stage {
    /// Logged in as `operator`.
    pub db: Client,
    pub proxy: Proxy,
    pub cluster: Cluster,
    seen: Snapshot,
}

impl Stage {
    pub fn new() -> Self {
        Self::on(Cluster::start())
    }

    pub fn on(cluster: Cluster) -> Self {
        Self::with(cluster, |config| config)
    }

    pub fn with(cluster: Cluster, adjust: impl FnOnce(ProxyConfig) -> ProxyConfig) -> Self {
        let proxy = adjust(cluster.config()).start();
        Self { db: proxy.client(), proxy, seen: cluster.snapshot(), cluster }
    }

    /// Asserts that exactly these values have changed on the shards since the last look.
    #[track_caller]
    pub fn changed(&mut self, expected: &[&str]) {
        let now = self.cluster.snapshot();
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        assert_eq!(now.changes_since(&self.seen), expected);
        self.seen = now;
    }

    /// Asserts that each of `streams` has had each of `changes`, and that nothing else has changed.
    #[track_caller]
    pub fn changed_each(&mut self, streams: &[&str], changes: &[&str]) {
        let each = streams.iter().flat_map(|key| changes.iter().map(move |c| format!("{key} {c}")));
        self.changed(&each.collect::<Vec<_>>().iter().map(String::as_str).collect::<Vec<_>>());
    }

    #[track_caller]
    pub fn unchanged(&mut self) {
        self.changed(&[]);
    }

    /// Runs a statement on a shard behind the proxy's back, as Vitess would.
    #[track_caller]
    pub fn directly(&mut self, uid: u32, sql: &str) {
        self.unchanged();
        self.cluster.shard(uid).admin().execute(sql);
        self.seen = self.cluster.snapshot();
    }

    /// See [`Shard::add_stream`].
    #[track_caller]
    pub fn add_stream(&mut self, uid: u32, workflow: &str, assignments: &str) {
        self.unchanged();
        self.cluster.shard(uid).add_stream(workflow, assignments);
        self.seen = self.cluster.snapshot();
    }

    /// Asserts that the operator's statements each fail with their code, and change nothing.
    #[track_caller]
    pub fn refuses<S: AsRef<str>>(&mut self, cases: impl IntoIterator<Item = (u16, S)>) {
        assert_refused(&mut self.db, cases);
        self.unchanged();
    }
}

/// Asserts that each statement fails with its code, and reports all that do not.
#[track_caller]
pub fn assert_refused<S: AsRef<str>>(db: &mut Client, cases: impl IntoIterator<Item = (u16, S)>) {
    let mut faults = Vec::new();
    for (code, sql) in cases {
        let sql = sql.as_ref();
        match db.run(sql) {
            Err(failure) if failure.code == code => {}
            other => {
                let got = format!("{:?}", other.map(|table| (table.lines(), table.done)));
                faults.push(format!("{sql:.300}\n    should fail with {code}: {got:.400}"));
            }
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// Asserts that the last statement left a warning that holds `words`.
#[track_caller]
pub fn assert_warned(db: &mut Client, words: &str) {
    let warnings = db.warnings();
    assert!(warnings.iter().any(|w| w.message.contains(words)), "no {words:?} in {warnings:?}");
}

// The streams of the sample workflows.
pub const CUST2CUST: &[&str] = &["customer/-80/1", "customer/80-/1"];
pub const REVERSE: &[&str] = &["customer/0/3", "customer/0/4"];
pub const REVIEWS: &[&str] = &["customer/-80/2", "customer/80-/2"];
pub const EVENTS: &[&str] = &["customer/-80/3", "customer/80-/3"];
pub const PII: &[&str] = &["commerce/0/3", "commerce/0/4"];
pub const SALES: &[&str] = &["commerce/0/5", "commerce/0/6"];
pub const ORDERS: &[&str] = &["commerce/0/7", "commerce/0/8"];
