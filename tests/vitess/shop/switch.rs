//! Acting on `ready`: a real switch, judged by the shards and by the application alone.

use std::collections::BTreeSet;

use super::{COMMERCE, Migration, Side};
use crate::support::wait_for;

impl Migration {
    /// The `vtctldclient` command that switches all traffic to the target, in either direction.
    pub fn switch_command(&self, flags: &str) -> String {
        let action = if self.is_switched() { "reversetraffic" } else { "switchtraffic" };
        self.command(&format!("{action} {flags}"))
    }

    /// Switches, and checks nothing.
    #[track_caller]
    pub fn switch(&self, flags: &str) {
        let _routing = self.shop.routing();
        self.shop.retry(&self.switch_command(flags));
        self.application.follow_routing(&self.shop);
    }

    /// Does what `ready` promises to be safe: one plain switch. Returns the harm that came of it.
    pub fn switch_safely(&self) -> Result<(), String> {
        let (source, target) = (self.source(), self.target());
        let routing = self.shop.routing();
        self.shop.attempt(&self.switch_command("")).map_err(|output| {
            format!("the switch failed: {:.400}", output.rsplit("desc = ").next().unwrap().trim())
        })?;
        drop(routing);

        // The source is closed, and the application has not heard of the switch yet.
        for table in &self.tables {
            let (old, new) = (self.rows(source, table)?, self.rows(target, table)?);
            if let Some(row) = old.symmetric_difference(&new).next() {
                let (lost, strange) = (old.difference(&new).count(), new.difference(&old).count());
                return Err(format!(
                    "the tables differ: {table} lacks {lost} of {} rows, and has {strange} others; as {row}",
                    old.len()
                ));
            }
        }
        self.application.follow_routing(&self.shop);
        if self.source().keyspace != target.keyspace {
            return Err("the switch did not route the tables".into());
        }
        self.tables.iter().try_for_each(|table| self.write_on(table))?;
        self.use_way_back()
    }

    /// Has the application write what it could before, and looks for an id that is there twice.
    fn write_on(&self, table: &str) -> Result<(), String> {
        let refused = |error| format!("a write failed after the switch: {error:.300}");
        for _ in 0..10 {
            self.application.write(table).map_err(refused)?;
        }
        let greatest = self.greatest_values(table);
        let nulls = Vec::from_iter(greatest.iter().map(|(name, _)| (name.clone(), "null".into())));
        for values in [greatest, nulls] {
            self.application.write_with(table, &values).map_err(refused)?;
        }
        let ids = self.shop.on(self.source(), &format!("select id from {table}"));
        match ids.len() - BTreeSet::from_iter(&ids).len() {
            0 => Ok(()),
            twice => Err(format!("ids were given twice: {twice} in {table}")),
        }
    }

    fn use_way_back(&self) -> Result<(), String> {
        let arrived = self.write();
        wait_for("the way back delivers, or fails", || {
            let streams = self.streams("state, message");
            match streams.iter().find(|stream| !stream.starts_with("Running")) {
                Some(stream) => Some(Err(format!("the way back is broken: {stream:.300}"))),
                None => (arrived() == 2).then_some(Ok(())),
            }
        })
    }

    /// The columns that the application fills as it likes, by the schema in `commerce`, for which
    /// it is written; and for each the greatest value that it takes.
    fn greatest_values(&self, table: &str) -> Vec<(String, String)> {
        let columns = self.shop.admins(COMMERCE)[0].rows(&format!(
            "select column_name, case data_type when 'int' then ~0 >> 33 when 'bigint' then ~0 >> 1
                 when 'varchar' then quote(repeat('🛒', character_maximum_length)) end
             from information_schema.columns
             where table_schema = database() and table_name = '{table}' and is_nullable = 'YES'"
        ));
        columns.into_iter().map(|row| (row[0].clone(), row[1].clone())).collect()
    }

    fn rows(&self, side: Side, table: &str) -> Result<BTreeSet<String>, String> {
        let mut rows = BTreeSet::new();
        for mut admin in self.shop.admins(side) {
            let read = admin.run(&format!("select id, shopper, note, amount from {table}"));
            rows.extend(read.map_err(|it| format!("the tables differ: {}", it.message))?.lines());
        }
        Ok(rows)
    }
}
