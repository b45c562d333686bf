//! One row of a shard's `vreplication` table, and the columns that the proxy derives from it.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;

use super::source::{self, Field, OnDdlSite};
use super::{Column, Columns, Protection, StreamKey, progress};
use crate::config::ShardSpec;

/// A compressed position that expands past this is shown as it is stored.
const LONGEST_POSITION: u64 = 64 << 20;

/// A stream as a shard reported it. A column that was not gathered reads as NULL.
#[derive(Clone, Debug)]
pub(crate) struct Stream {
    pub shard: Arc<ShardSpec>,
    pub id: i64,
    /// Whether `copy_state` has rows for it.
    pub copying: bool,
    /// The shard's clock, in Unix seconds, when the row was read.
    pub now: i64,
    /// The protection that another stream of its workflow extends to it.
    pub inherited: Option<Protection>,
    /// The columns that its shard's version of Vitess lacks.
    pub missing: Columns,
    /// The stored columns that were gathered, and their values in the table's order.
    gathered: Columns,
    values: Vec<Option<Bytes>>,
}

/// Bytes as a client sees them.
pub(crate) fn shown(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

impl Stream {
    /// `values` are those of the `gathered` columns, of which `id` is one.
    pub fn new(shard: Arc<ShardSpec>, gathered: Columns, values: Vec<Option<Bytes>>) -> Self {
        let (id, copying, now, inherited, missing) = Default::default();
        let stream = Self { shard, id, copying, now, inherited, missing, gathered, values };
        Self { id: stream.number(Column::Id), ..stream }
    }

    fn stored(&self, column: Column) -> Option<&Bytes> {
        self.values.get(self.gathered.position(column)?)?.as_ref()
    }

    fn stored_mut(&mut self, column: Column) -> Option<&mut Option<Bytes>> {
        self.values.get_mut(self.gathered.position(column)?)
    }

    pub fn key(&self) -> StreamKey {
        let ShardSpec { keyspace, shard, .. } = &*self.shard;
        StreamKey { keyspace: keyspace.as_str().into(), shard: shard.as_str().into(), id: self.id }
    }

    /// The workflow's name as clients see it; empty where it is NULL.
    pub fn workflow(&self) -> Cow<'_, str> {
        shown(self.bytes(Column::Workflow))
    }

    /// The workflow's keyspace and name.
    pub fn qualified_workflow(&self) -> (String, String) {
        (self.shard.keyspace.clone(), self.workflow().into_owned())
    }

    /// A stored column, with NULL as empty.
    pub fn bytes(&self, column: Column) -> &[u8] {
        self.stored(column).map_or(&[], |value| value)
    }

    /// A stored number, with NULL as 0.
    pub(super) fn number(&self, column: Column) -> i64 {
        str::from_utf8(self.bytes(column)).ok().and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    /// Why only the tags may change, for a reason of its own or of its workflow.
    pub fn protection(&self) -> Option<Protection> {
        Protection::of(self).or(self.inherited)
    }

    /// Any column's value, numbers in decimal.
    pub fn get(&self, column: Column) -> Option<Bytes> {
        let text = |text: &str| Some(Bytes::copy_from_slice(text.as_bytes()));
        let from_source = |field| source::get(self.stored(Column::Source)?, field);
        match column {
            Column::Keyspace => text(&self.shard.keyspace),
            Column::Shard => text(&self.shard.shard),
            Column::Tablet => text(&self.shard.tablet.as_ref()?.to_string()),
            Column::StreamKey => Some(format!("{}/{}", self.shard, self.id).into()),
            Column::SourceKeyspace => from_source(Field::Keyspace).map(Bytes::from),
            Column::SourceShard => from_source(Field::Shard).map(Bytes::from),
            Column::OnDdl => from_source(Field::OnDdl).map(Bytes::from),
            Column::Status => text(&progress::status(self)),
            Column::Protected => text(self.protection()?.name()),
            Column::LagSeconds => text(&progress::lag_seconds(self)?.to_string()),
            Column::Pos => self.stored(column).cloned().map(expand),
            _ => self.stored(column).cloned(),
        }
    }

    /// As [`Stream::get`], moving a stored value out. Derive from it first.
    pub fn take(&mut self, column: Column) -> Option<Bytes> {
        match self.stored_mut(column) {
            Some(value) if column != Column::Pos => value.take(),
            _ => self.get(column),
        }
    }

    /// Sets a stored column, or `on_ddl` within `source`, if it was gathered.
    pub fn set(&mut self, column: Column, value: Option<Bytes>) {
        if let Some(stored) = self.stored_mut(column) {
            *stored = value;
        } else if column == Column::OnDdl
            && let Some(Some(source)) = self.stored_mut(Column::Source)
            && let Some(edited) = value.and_then(|action| source::with_on_ddl(source, &action))
        {
            *source = edited.into();
        }
    }

    /// Where `on_ddl` stands in the source, if that was gathered and parses.
    pub fn on_ddl_site(&self) -> Option<OnDdlSite> {
        OnDdlSite::of(self.stored(Column::Source)?)
    }
}

/// Undoes MySQL's `COMPRESS`: four bytes of length, then zlib. Anything else is left as it is.
fn expand(position: Bytes) -> Bytes {
    let Some((length, compressed @ [0x78, ..])) = position.split_first_chunk::<4>() else {
        return position;
    };
    let mut expanded = Vec::new();
    let decoder = flate2::read::ZlibDecoder::new(compressed);
    match decoder.take(LONGEST_POSITION).read_to_end(&mut expanded) {
        Ok(read) if read == u32::from_le_bytes(*length) as usize => expanded.into(),
        _ => position,
    }
}

#[cfg(test)]
impl ShardSpec {
    /// A shard whose primary is `zone1-<uid>`.
    pub fn sample(keyspace: &str, shard: &str, uid: u32) -> Arc<Self> {
        Arc::new(Self {
            keyspace: keyspace.into(),
            shard: shard.into(),
            tablet: Some(super::TabletAlias { cell: "zone1".into(), uid }),
            mysql: None,
            rpc: crate::config::Rpc::NoTablet,
            db_name: format!("vt_{keyspace}"),
            sidecar: "_vt".into(),
        })
    }
}
