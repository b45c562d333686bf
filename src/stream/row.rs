//! One row of a shard's `vreplication` table, and the columns that the proxy derives from it.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use bytes::Bytes;

use super::source::{self, OnDdlSite, SourceField};
use super::{Column, Columns, Hold, MERGE_MARK, Protection, overrides, progress, tags, values};
use crate::cluster::{ShardName, ShardSpec, StreamKey, WorkflowKey};
use crate::row::{Cell, Grid, text};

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
    /// The uuid of a VDiff of its workflow that is under way on its shard.
    pub vdiff: Option<Arc<str>>,
    /// The table whose deferred indexes it is building.
    pub indexed_table: Option<Arc<str>>,
    /// What holds its whole workflow: another of its streams, or a lock.
    pub inherited: Vec<Hold>,
    /// The columns that its shard's version of Vitess lacks.
    pub missing: Columns,
    /// The tables that would show a VDiff or an index build, if the proxy's account may not read them.
    pub denied: Option<Arc<str>>,
    /// The stored columns that were gathered, with which its row begins.
    gathered: Columns,
    /// Its shard's answer, and its row there.
    answer: Arc<Grid>,
    row: usize,
}

/// The values of `workflow_type` that the proxy treats specially.
#[derive(Clone, Copy)]
pub(crate) enum WorkflowType {
    MoveTables = 1,
    LookupIndex = 2,
    Migrate = 3,
    Reshard = 4,
    OnlineDdl = 5,
}

/// Bytes as a client sees them.
pub(crate) fn shown(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

impl Stream {
    /// `id` is among the `gathered` columns.
    pub fn new(shard: Arc<ShardSpec>, gathered: Columns, answer: Arc<Grid>, row: usize) -> Self {
        let (id, copying, now, vdiff, indexed_table, inherited, missing, denied) =
            Default::default();
        let stream = Self {
            shard,
            id,
            copying,
            now,
            vdiff,
            indexed_table,
            inherited,
            missing,
            denied,
            gathered,
            answer,
            row,
        };
        Self { id: stream.number(Column::Id), ..stream }
    }

    #[inline]
    fn stored(&self, column: Column) -> Option<&[u8]> {
        self.answer.row(self.row).get(self.gathered.position(column)?).bytes()
    }

    pub fn key(&self) -> StreamKey {
        let ShardSpec { keyspace, shard, .. } = &*self.shard;
        StreamKey { keyspace: keyspace.as_str().into(), shard: shard.as_str().into(), id: self.id }
    }

    /// The workflow's name as clients see it; empty where it is NULL.
    pub fn workflow(&self) -> Cow<'_, str> {
        shown(self.bytes(Column::Workflow))
    }

    pub fn workflow_key(&self) -> WorkflowKey {
        WorkflowKey { keyspace: self.shard.keyspace.clone(), name: self.workflow().into_owned() }
    }

    /// A stored column, with NULL as empty.
    pub fn bytes(&self, column: Column) -> &[u8] {
        self.stored(column).unwrap_or_default()
    }

    /// A stored number, with NULL as 0.
    pub(super) fn number(&self, column: Column) -> i64 {
        text::parse(self.bytes(column)).unwrap_or(0)
    }

    /// Whether two streams are of one workflow on one shard.
    pub fn is_beside(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shard, &other.shard)
            && self.bytes(Column::Workflow) == other.bytes(Column::Workflow)
    }

    pub fn is_of_type(&self, ty: WorkflowType) -> bool {
        self.number(Column::WorkflowType) == ty as i64
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        tags::has(&shown(self.bytes(Column::Tags)), tag)
    }

    /// Whether its tablet runs it, as far as its row tells.
    pub fn is_live(&self) -> bool {
        values::is_live(self.bytes(Column::State))
    }

    pub fn is_stopped(&self) -> bool {
        self.bytes(Column::State) == b"Stopped"
    }

    /// Whether its writes are switched, so that its partner replicates now.
    pub fn is_frozen(&self) -> bool {
        self.bytes(Column::Message).eq_ignore_ascii_case(b"frozen")
    }

    /// Whether a merge has set its `stop_pos`, so that no start takes it any further.
    pub fn is_fenced(&self) -> bool {
        self.bytes(Column::StopPos).ends_with(MERGE_MARK.as_bytes())
    }

    /// Whether its `status` is Error. It may be retrying all the same.
    pub fn is_failing(&self) -> bool {
        progress::status(self) == "Error"
    }

    pub fn is_copying(&self) -> bool {
        self.copying || self.bytes(Column::State) == b"Copying"
    }

    /// Whether it is known never to have reached its source.
    pub fn is_unstarted(&self) -> bool {
        !self.is_copying() && self.stored(Column::Pos).is_some_and(<[u8]>::is_empty)
    }

    /// The keyspace and the shard that it reads from, if they are of this cluster.
    pub fn source_shard(&self) -> Option<ShardName> {
        let source = self.stored(Column::Source).filter(|source| !source::is_external(source))?;
        let name = |field| String::from_utf8(source::get(source, field)?).ok();
        Some(ShardName { keyspace: name(SourceField::Keyspace)?, shard: name(SourceField::Shard)? })
    }

    /// Every reason why it is protected, its own or its workflow's.
    pub fn holds(&self) -> impl Iterator<Item = Hold> {
        Hold::of(self).chain(self.inherited.iter().cloned())
    }

    /// The `protected` column.
    pub fn protection(&self) -> Option<Protection> {
        self.holds().map(|hold| hold.protection).min()
    }

    /// The DDL at which `on_ddl = 'STOP'` has halted it. Its position is past the DDL already.
    pub fn halting_ddl(&self) -> Option<Cow<'_, str>> {
        let ddl = self.bytes(Column::Message).strip_prefix(b"Stopped at DDL")?;
        (!self.is_live()).then(|| shown(ddl.trim_ascii()))
    }

    /// Any column's value, numbers in decimal.
    #[inline]
    pub fn value(&self, column: Column) -> Option<Cow<'_, [u8]>> {
        match self.stored(column) {
            Some(position) if column == Column::Pos => Some(expand(position)),
            Some(stored) => Some(stored.into()),
            None => self.derived(column),
        }
    }

    fn derived(&self, column: Column) -> Option<Cow<'_, [u8]>> {
        let from_source = |field| source::get(self.stored(Column::Source)?, field);
        Some(match column {
            Column::Keyspace => self.shard.keyspace.as_bytes().into(),
            Column::Shard => self.shard.shard.as_bytes().into(),
            Column::Tablet => self.shard.tablet.as_ref()?.to_string().into_bytes().into(),
            Column::StreamKey => {
                let ShardSpec { keyspace, shard, .. } = &*self.shard;
                format!("{keyspace}/{shard}/{}", self.id).into_bytes().into()
            }
            Column::SourceKeyspace => from_source(SourceField::Keyspace)?.into(),
            Column::SourceShard => from_source(SourceField::Shard)?.into(),
            Column::OnDdl => from_source(SourceField::OnDdl)?.into(),
            Column::Status => progress::status(self).as_bytes().to_vec().into(),
            Column::Protected => self.protection()?.name().as_bytes().into(),
            Column::LagSeconds => progress::lag_seconds(self)?.to_string().into_bytes().into(),
            Column::Overrides => overrides::of(self.stored(Column::Options)?).into_bytes().into(),
            _ => return None,
        })
    }

    /// The same, as an owned value.
    pub fn get(&self, column: Column) -> Option<Bytes> {
        self.value(column).map(|value| value.into_owned().into())
    }

    /// Sets a stored column, or a writable one that lies within a stored one, if that was gathered.
    pub fn set(&mut self, column: Column, value: Option<&[u8]>) {
        if let Some(at) = self.gathered.position(column) {
            let new = value.map_or(Cell::Null, Cell::Bytes);
            let cells = self.answer.row(self.row).cells().enumerate();
            let mut own = Grid::default();
            own.push(cells.map(|(position, old)| if position == at { new } else { old }));
            (self.answer, self.row) = (own.into(), 0);
        } else if column == Column::OnDdl
            && let Some((source, action)) = self.stored(Column::Source).zip(value)
            && let Some(edited) = source::with_on_ddl(source, action)
        {
            self.set(Column::Source, Some(&edited));
        } else if column == Column::Overrides
            && let Some((options, new)) = self.stored(Column::Options).zip(value)
        {
            self.set(Column::Options, Some(overrides::within(options, new).as_bytes()));
        }
    }

    /// Where `on_ddl` stands in the source, if that was gathered and parses.
    pub fn on_ddl_site(&self) -> Option<OnDdlSite> {
        OnDdlSite::of(self.stored(Column::Source)?)
    }
}

/// Undoes MySQL's `COMPRESS`: four bytes of length, then zlib. Anything else is left as it is.
fn expand(position: &[u8]) -> Cow<'_, [u8]> {
    let Some((length, compressed @ [0x78, ..])) = position.split_first_chunk::<4>() else {
        return position.into();
    };
    let mut expanded = Vec::new();
    let decoder = flate2::read::ZlibDecoder::new(compressed);
    match decoder.take(LONGEST_POSITION).read_to_end(&mut expanded) {
        Ok(read) if read == u32::from_le_bytes(*length) as usize => expanded.into(),
        _ => position.into(),
    }
}
