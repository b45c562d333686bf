//! A change that is not committed yet.

use std::borrow::Cow;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use super::record::{workflow_key, workflow_keys};
use super::{Edit, Lineages, Progress, StreamChange};
use crate::cluster::{ShardSpec, StreamKey, User, WorkflowKey};
use crate::error::{Result, bail};
use crate::stream::source::OnDdlSite;
use crate::stream::{Column, Columns, Protection, Stream, shown, values};

/// The streams that a statement or a transaction has matched, changed or not.
#[derive(Clone, Debug, Default)]
pub(crate) struct ChangeSet {
    /// In the order of their names. Each has a stream.
    shards: Vec<ShardWrites>,
    /// The shards that its statements left out by name.
    pub left_out: Vec<Arc<ShardSpec>>,
}

#[derive(Clone, Debug)]
struct ShardWrites {
    keyspace: Arc<str>,
    shard: Arc<str>,
    /// By id. Neighbours whose writes are equal share one, as the streams of a workflow often do.
    streams: BTreeMap<i64, Arc<StreamWrite>>,
}

/// What is to become of one stream, provided that it is still as it was seen.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StreamWrite {
    pub workflow: Option<Bytes>,
    /// The values that were read, which must be the same when the row is locked.
    seen: Vec<(Column, Option<Bytes>)>,
    /// The new values. Each of these columns is in `seen` too.
    writes: Vec<(Column, Option<Bytes>)>,
    pub reload: bool,
    /// Where `on_ddl` stood within `source`, if it was read.
    pub site: Option<OnDdlSite>,
}

/// Streams of one shard that get the same write.
pub(crate) struct WriteRun<'a> {
    pub first: StreamKey,
    pub ids: Vec<i64>,
    pub write: &'a StreamWrite,
}

/// A value as COMMIT compares it. It locks one row, which shows only that stream's own protection.
fn observed(stream: &Stream, column: Column) -> Option<Cow<'_, [u8]>> {
    match column {
        Column::Protected => Protection::of(stream).map(|it| it.name().as_bytes().into()),
        _ => stream.value(column),
    }
}

impl StreamWrite {
    /// Changes nothing yet, and expects these columns to stay as they are.
    pub fn new(stream: &Stream, compared: Columns) -> Self {
        let value = |column| observed(stream, column).map(|value| value.into_owned().into());
        let seen = compared.iter().map(|column| (column, value(column))).collect();
        let site = compared.contains(Column::OnDdl).then(|| stream.on_ddl_site()).flatten();
        let workflow = stream.get(Column::Workflow);
        Self { workflow, seen, writes: Vec::new(), reload: false, site }
    }

    pub fn set(&mut self, column: Column, value: Option<Bytes>) {
        self.writes.retain(|(written, _)| *written != column);
        self.writes.push((column, value));
    }

    /// Adds a later write, which has seen this one's values.
    fn absorb(&mut self, later: Self) {
        let known = self.compared();
        self.seen.extend(later.seen.into_iter().filter(|(column, _)| !known.contains(*column)));
        later.writes.into_iter().for_each(|(column, value)| self.set(column, value));
        self.reload |= later.reload;
        self.site = self.site.or(later.site);
    }

    /// The columns that [`StreamWrite::holds_for`] reads.
    pub fn compared(&self) -> Columns {
        self.seen.iter().map(|(column, _)| *column).collect::<Columns>().with(Column::Workflow)
    }

    /// Whether the stream is still the one that was seen, as it was seen.
    pub fn holds_for(&self, stream: &Stream) -> bool {
        let is_unchanged = |(column, seen): &(Column, Option<Bytes>)| {
            values::equivalent(*column, seen.as_deref(), observed(stream, *column).as_deref())
        };
        let stops =
            self.writes.iter().any(|(column, new)| values::is_stop(*column, new.as_deref()));
        let splices = self.writes.iter().any(|(column, _)| *column == Column::OnDdl);
        stream.value(Column::Workflow).as_deref() == self.workflow.as_deref()
            && self.seen.iter().all(is_unchanged)
            && !(stops && stream.vdiff.is_some())
            && (!splices || stream.on_ddl_site() == self.site)
    }

    /// The tags that it stores, if it stores any.
    pub fn new_tags(&self) -> Option<&[u8]> {
        let (_, tags) = self.writes.iter().find(|(column, _)| *column == Column::Tags)?;
        Some(tags.as_deref().unwrap_or_default())
    }

    /// The memory that it takes until its change is finished: in a statement's set, in a
    /// transaction's, as a [`StreamChange`] and as the journal's text.
    pub fn footprint(&self) -> usize {
        const FIXED_BYTES: usize = 512;
        const VALUE_BYTES: usize = 96;
        let values = self.seen.iter().chain(&self.writes).map(|(_, value)| value);
        let bytes = |value: &Option<Bytes>| VALUE_BYTES + 4 * value.as_ref().map_or(0, Bytes::len);
        FIXED_BYTES + values.chain([&self.workflow]).map(bytes).sum::<usize>()
    }

    /// The writes, with the values that they replace, in the table's order.
    pub fn edits(&self) -> Vec<Edit> {
        self.before_and_after(self.writes.iter().map(|(column, _)| *column).collect())
    }

    /// The values before and after, for those of these columns that have been seen.
    pub fn before_and_after(&self, columns: Columns) -> Vec<Edit> {
        let edit = |(column, old): &(Column, Option<Bytes>)| {
            let written = self.writes.iter().find(|(written, _)| written == column);
            Edit {
                column: *column,
                old: old.clone(),
                new: written.map_or(old, |(_, new)| new).clone(),
            }
        };
        let wanted = self.seen.iter().filter(|(column, _)| columns.contains(*column));
        let mut edits: Vec<_> = wanted.map(edit).collect();
        edits.sort_by_key(|edit| edit.column);
        edits
    }
}

impl ShardWrites {
    fn name(&self) -> (&str, &str) {
        (&self.keyspace, &self.shard)
    }

    fn key(&self, id: i64) -> StreamKey {
        StreamKey { keyspace: self.keyspace.clone(), shard: self.shard.clone(), id }
    }

    /// A stream that has a write already gets both.
    fn add(&mut self, id: i64, later: StreamWrite) {
        let last = self.streams.last_key_value().map(|(_, write)| write);
        let equal = last.filter(|last| ***last == later).cloned();
        match self.streams.entry(id) {
            Entry::Vacant(entry) => _ = entry.insert(equal.unwrap_or_else(|| later.into())),
            Entry::Occupied(entry) => Arc::make_mut(entry.into_mut()).absorb(later),
        }
    }
}

impl ChangeSet {
    pub fn len(&self) -> usize {
        self.shards.iter().map(|shard| shard.streams.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.shards.is_empty()
    }

    /// Each stream with its write, in the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (StreamKey, &StreamWrite)> {
        let shards = self.shards.iter();
        shards.flat_map(|shard| shard.streams.iter().map(|(id, write)| (shard.key(*id), &**write)))
    }

    pub fn get(&self, keyspace: &str, shard: &str, id: i64) -> Option<&StreamWrite> {
        let at = self.position((keyspace, shard)).ok()?;
        self.shards[at].streams.get(&id).map(Arc::as_ref)
    }

    pub fn write_of(&self, stream: &Stream) -> Option<&StreamWrite> {
        self.get(&stream.shard.keyspace, &stream.shard.shard, stream.id)
    }

    /// Where the shard with this keyspace and name is, or would be.
    fn position(&self, name: (&str, &str)) -> Result<usize, usize> {
        self.shards.binary_search_by(|shard| shard.name().cmp(&name))
    }

    fn shard_mut(&mut self, name: (&str, &str)) -> &mut ShardWrites {
        let at = self.position(name).unwrap_or_else(|at| {
            let (keyspace, shard) = (name.0.into(), name.1.into());
            self.shards.insert(at, ShardWrites { keyspace, shard, streams: BTreeMap::new() });
            at
        });
        &mut self.shards[at]
    }

    /// Whether it starts or stops any stream.
    pub fn sets_state(&self) -> bool {
        let streams = self.shards.iter().flat_map(|shard| shard.streams.values());
        streams.flat_map(|stream| &stream.writes).any(|(column, _)| *column == Column::State)
    }

    /// Adds a later statement's set, which has seen this one's writes.
    pub fn extend(&mut self, later: &Self) {
        let new: Vec<_> = later.left_out.iter().filter(|it| !self.left_out.contains(it)).collect();
        self.left_out.extend(new.into_iter().cloned());
        for shard in &later.shards {
            let own = self.shard_mut(shard.name());
            shard.streams.iter().for_each(|(id, write)| own.add(*id, StreamWrite::clone(write)));
        }
    }

    pub fn add(&mut self, stream: &Stream, write: StreamWrite) {
        self.shard_mut((&stream.shard.keyspace, &stream.shard.shard)).add(stream.id, write);
    }

    /// Whether this user may make every write in it.
    pub fn check_allowed(&self, user: &User) -> Result<()> {
        for (key, write) in self.iter() {
            if !user.sees(&key.keyspace) {
                bail!(
                    KeyspaceDenied,
                    "Access denied for user '{}' to keyspace '{}'.",
                    user.name,
                    key.keyspace
                );
            }
            if let Some((column, _)) =
                write.writes.iter().find(|(it, _)| !values::may_write(user, *it))
            {
                return Err(values::denied(*column, user));
            }
        }
        Ok(())
    }

    /// Shows a gathered stream as it will be.
    pub fn overlay(&self, stream: &mut Stream) {
        if let Some(write) = self.write_of(stream) {
            write.writes.iter().for_each(|(column, value)| stream.set(*column, value.as_deref()));
        }
    }

    /// The runs of streams on one shard that share their write.
    pub fn runs(&self) -> Vec<WriteRun<'_>> {
        let mut runs = Vec::<WriteRun>::new();
        for shard in &self.shards {
            let start = runs.len();
            for (&id, write) in &shard.streams {
                match runs[start..].last_mut() {
                    Some(run) if std::ptr::eq(run.write, &**write) => run.ids.push(id),
                    _ => runs.push(WriteRun { first: shard.key(id), ids: vec![id], write }),
                }
            }
        }
        runs
    }

    /// The workflows that have to be locked for it.
    pub fn workflows(&self) -> BTreeSet<WorkflowKey> {
        workflow_keys(self.runs().iter().map(|run| (&run.first, &run.write.workflow)))
    }

    /// The workflows in which it stores tags.
    pub fn retagged_workflows(&self) -> BTreeSet<WorkflowKey> {
        let runs = self.runs();
        let retagged = runs.iter().filter(|run| run.write.new_tags().is_some());
        workflow_keys(retagged.map(|run| (&run.first, &run.write.workflow)))
    }

    /// Notes the tags that it stores in their workflows' lineages.
    pub fn update_lineages(&self, lineages: &mut Lineages) {
        for WriteRun { first, ids, write } in self.runs() {
            if let Some(tags) = write.new_tags()
                && let Some(lineage) =
                    lineages.get_mut(&workflow_key(&first.keyspace, &write.workflow))
            {
                lineage.note_tags(&first.shard, &ids, &shown(tags).into());
            }
        }
    }

    /// What there is to do, as the journal keeps it.
    pub fn changes(&self) -> Vec<StreamChange> {
        let mut changes = Vec::with_capacity(self.len());
        for WriteRun { first, ids, write } in self.runs() {
            let edits: Arc<[Edit]> = write.edits().into();
            if write.reload || edits.iter().any(Edit::changes) {
                changes.extend(ids.into_iter().map(|id| StreamChange {
                    key: StreamKey { id, ..first.clone() },
                    workflow: write.workflow.clone(),
                    edits: edits.clone(),
                    reload: write.reload,
                    progress: Progress::Pending,
                }));
            }
        }
        changes
    }
}
