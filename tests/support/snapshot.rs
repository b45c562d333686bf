//! Every value on the shards at one moment, to compare with another.

use std::collections::BTreeMap;

use mysql_async::Value;

use super::{Shard, text};

/// Rows by name, each with its values by column, byte for byte.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot(BTreeMap<String, BTreeMap<String, Value>>);

impl Snapshot {
    /// Reads the three tables of these shards.
    pub fn of<'a>(shards: impl IntoIterator<Item = &'a Shard>) -> Self {
        let mut rows = BTreeMap::new();
        for shard in shards {
            let mut admin = shard.admin();
            for (table, prefix) in
                [("vreplication", ""), ("vreplication_log", "log "), ("copy_state", "copy ")]
            {
                let table = admin.table(&format!("select * from {table}"));
                let names = table.names();
                for row in table.values {
                    let name = format!("{prefix}{}/{}", shard.name(), text(&row[0]));
                    rows.insert(name, names.iter().cloned().zip(row).collect());
                }
            }
        }
        Self(rows)
    }

    /// A value of the stream `keyspace/shard/id`.
    #[track_caller]
    pub fn get(&self, stream_key: &str, column: &str) -> String {
        text(&self.0[stream_key][column])
    }

    /// What differs from `before`, sorted: `customer/-80/1 tags=a,b` for a new value, and
    /// `customer/-80/1 added` or `removed` for a row.
    pub fn changes_since(&self, before: &Self) -> Vec<String> {
        let removed = before.0.keys().filter(|name| !self.0.contains_key(*name));
        let mut changes: Vec<_> = removed.map(|name| format!("{name} removed")).collect();
        for (name, row) in &self.0 {
            let Some(old) = before.0.get(name) else {
                changes.push(format!("{name} added"));
                continue;
            };
            let changed = row.iter().filter(|(column, value)| old.get(*column) != Some(value));
            changes.extend(changed.map(|(column, new)| format!("{name} {column}={}", text(new))));
        }
        changes.sort();
        changes
    }
}
