//! A change set as rows, for `EXPLAIN UPDATE`.

use bytes::Bytes;

use super::Resolved;
use crate::read::Reader;
use crate::row::Type::Varchar;
use crate::row::{ColumnDef, Rows, Value};
use crate::stream::shown;

impl Resolved {
    /// The answer to `EXPLAIN UPDATE`: a row for each matched stream and assigned column.
    pub fn explain(&self, reader: &Reader) -> Rows {
        const COLUMNS: &[ColumnDef] = &[
            ColumnDef::new("stream_key", Varchar(600)),
            ColumnDef::nullable("tablet", Varchar(255)),
            ColumnDef::nullable("workflow", Varchar(1000)),
            ColumnDef::new("column_name", Varchar(64)),
            ColumnDef::nullable("old_value", Varchar(1024)),
            ColumnDef::nullable("new_value", Varchar(1024)),
            ColumnDef::new("action", Varchar(32)),
        ];
        let text =
            |value: &Option<Bytes>| Value::from(value.as_ref().map(|it| shown(it).into_owned()));
        let mut rows = Vec::new();
        for (key, intent) in &self.set.streams {
            let shard = reader.topology.find(&key.keyspace, &key.shard);
            let tablet = shard.and_then(|shard| shard.tablet.as_ref()).map(ToString::to_string);
            for edit in intent.outcome(self.assigned) {
                let action = match (edit.changes(), intent.reload && edit.column.needs_reload()) {
                    (true, true) => "change and reload",
                    (true, false) => "change",
                    (false, true) => "reload",
                    (false, false) => "none",
                };
                rows.push(vec![
                    key.to_string().into(),
                    tablet.clone().into(),
                    text(&intent.workflow),
                    edit.column.name().into(),
                    text(&edit.old),
                    text(&edit.new),
                    action.into(),
                ]);
            }
        }
        Rows::new(COLUMNS, rows)
    }
}
