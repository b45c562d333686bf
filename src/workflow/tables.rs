//! The tables that a stream's rules write.

use std::collections::BTreeSet;

use super::schema::{ShardSchema, TableSchema};
use crate::stream::source::{self, Rule};

/// How the tables end that Online DDL and other tools make while they alter one.
const WORK_SUFFIXES: [&str; 5] = ["_gho", "_ghc", "_del", "_new", "_vrepl"];

#[derive(Debug, Default)]
pub(crate) struct Tables {
    pub named: BTreeSet<String>,
    /// Whether a rule is a pattern. That of a Reshard takes every table which is not excluded.
    pub has_pattern: bool,
    excluded: BTreeSet<String>,
}

impl Tables {
    /// `None` if the stream's `source` does not parse.
    pub fn of(source: &[u8]) -> Option<Self> {
        let mut tables = Self::default();
        for Rule { table, filter } in source::rules(source)? {
            match table {
                _ if filter == "exclude" => _ = tables.excluded.insert(table),
                _ if table.starts_with('/') => tables.has_pattern = true,
                _ => _ = tables.named.insert(table),
            }
        }
        Some(tables)
    }

    pub fn contains(&self, table: &str) -> bool {
        let is_internal = table.starts_with("_vt_")
            || (table.starts_with('_') && WORK_SUFFIXES.iter().any(|it| table.ends_with(it)));
        self.named.contains(table)
            || (self.has_pattern && !is_internal && !self.excluded.contains(table))
    }

    /// Those of them that a shard has. Its schema may hold the tables of many other workflows.
    pub fn within<'a>(&self, schema: &'a ShardSchema) -> Vec<(&'a str, &'a TableSchema)> {
        let found: Vec<_> = match self.has_pattern {
            true => schema.iter().filter(|(name, _)| self.contains(name)).collect(),
            false => self.named.iter().filter_map(|name| schema.get_key_value(name)).collect(),
        };
        found.into_iter().map(|(name, table)| (&**name, &**table)).collect()
    }
}
