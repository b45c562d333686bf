//! Rows written all the while, and whether a workflow delivers them.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Vitess;
use crate::support::eventually;

/// A table with the one key `id`, on the primaries of a keyspace.
#[derive(Clone, Copy)]
pub struct Table {
    pub name: &'static str,
    /// One tablet, or those of `-80` and `80-`.
    pub tablets: &'static [u32],
}

impl Table {
    fn ids(self, vitess: &Vitess) -> BTreeSet<String> {
        let query = format!("select id from {}", self.name);
        self.tablets.iter().flat_map(|uid| vitess.tablet(*uid).admin().column(&query)).collect()
    }
}

/// Inserts a row for each half of the key range into some tables, ten times a second.
pub struct Traffic(Option<(Sender<()>, JoinHandle<()>)>);

impl Traffic {
    pub fn start(vitess: &Vitess, tables: &[Table]) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let halves = tables.iter().flat_map(|table| {
            let tablets = [table.tablets[0], *table.tablets.last().unwrap()];
            let clients = tablets.map(|uid| vitess.tablet(uid).admin());
            clients
                .into_iter()
                .zip([0, 1_u64 << 63])
                .map(|(client, half)| (client, table.name, half))
        });
        let mut halves: Vec<_> = halves.collect();
        let (running, stopped) = mpsc::channel();
        let writer = std::thread::spawn(move || {
            while stopped.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout)
            {
                for (client, table, half) in &mut halves {
                    let id = *half + NEXT.fetch_add(1, Ordering::Relaxed);
                    client.execute(&format!("insert into {table} (id) values ({id})"));
                }
            }
        });
        Self(Some((running, writer)))
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        let (running, writer) = self.0.take().unwrap();
        drop(running);
        assert!(writer.join().is_ok() || std::thread::panicking(), "the traffic broke off");
    }
}

/// A workflow, and the table that it copies. [`Traffic`] must be writing to the source.
#[derive(Clone, Copy)]
pub struct Flow {
    pub keyspace: &'static str,
    pub workflow: &'static str,
    pub source: Table,
    pub target: Table,
}

impl Flow {
    /// Creates the workflow as a Materialize, between tables that exist.
    pub fn materialize(self, vitess: &Vitess) {
        self.materialize_with(vitess, "");
    }

    pub fn materialize_with(self, vitess: &Vitess, flags: &str) {
        let Self { keyspace, workflow, .. } = self;
        let (source_keyspace, target) =
            (&vitess.tablet(self.source.tablets[0]).keyspace, self.target.name);
        let [source, target] =
            [self.source.name, target].map(|name| name.split_once('.').unwrap().1);
        vitess.run(&format!(
            r#"Materialize --target-keyspace {keyspace} --workflow {workflow} create {flags}
               --source-keyspace {source_keyspace} --table-settings
               «[{{"target_table":"{target}","source_expression":"select id from {source}"}}]»"#
        ));
    }

    /// The part of the workflow that runs on these tablets.
    pub fn on(self, tablets: &'static [u32]) -> Self {
        Self { target: Table { tablets, ..self.target }, ..self }
    }

    /// The WHERE that names the workflow.
    pub fn named(self) -> String {
        format!("workflow = '{}' and keyspace = '{}'", self.workflow, self.keyspace)
    }

    /// One field of each stream, as `vtctldclient workflow show` has it.
    #[track_caller]
    pub fn shown(self, vitess: &Vitess, field: &str) -> Vec<serde_json::Value> {
        vitess.shown(self.keyspace, self.workflow, field)
    }

    /// Columns of each stream, read directly.
    pub fn stored(self, vitess: &Vitess, columns: &str) -> Vec<String> {
        let tablets = self.target.tablets.iter();
        tablets.flat_map(|uid| vitess.tablet(*uid).streams(self.workflow, columns)).collect()
    }

    /// How often the tablets have built a controller for one of the streams.
    pub fn loads(self, vitess: &Vitess) -> usize {
        let tablets = self.target.tablets.iter();
        tablets.map(|uid| vitess.tablet(*uid).loads(self.workflow)).sum()
    }

    /// Asserts that the target catches up, and gets rows that are written after this call begins.
    #[track_caller]
    pub fn assert_flows(self, vitess: &Vitess) {
        let written = self.after_more_rows(vitess, 4);
        let what = format!("{} delivers its rows", self.workflow);
        eventually(&what, || self.target.ids(vitess).is_superset(&written));
    }

    /// Asserts that the target gets nothing, in many times the time that a row takes to arrive.
    #[track_caller]
    pub fn assert_stands_still(self, vitess: &Vitess) {
        let before = self.target.ids(vitess).len();
        self.after_more_rows(vitess, 20);
        assert_eq!(self.target.ids(vitess).len(), before, "{} still delivers", self.workflow);
    }

    #[track_caller]
    fn after_more_rows(self, vitess: &Vitess, rows: usize) -> BTreeSet<String> {
        let enough = self.source.ids(vitess).len() + rows;
        eventually("the source gets more rows", || self.source.ids(vitess).len() >= enough);
        self.source.ids(vitess)
    }
}
