//! A change that is not committed yet.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use super::{Edit, Progress, StreamChange};
use crate::cluster::{ShardSpec, StreamKey, User};
use crate::error::{Result, bail};
use crate::stream::source::OnDdlSite;
use crate::stream::{Column, Columns, Protection, Stream, shown, values};

/// The streams that a statement or a transaction has matched, changed or not.
#[derive(Clone, Debug, Default)]
pub(crate) struct ChangeSet {
    pub streams: BTreeMap<StreamKey, Intent>,
    /// The shards that its statements left out by name.
    pub left_out: Vec<Arc<ShardSpec>>,
}

/// What is to become of one stream, provided that it is still as it was seen.
#[derive(Clone, Debug)]
pub(crate) struct Intent {
    pub workflow: Option<Bytes>,
    seen: Vec<(Column, Option<Bytes>)>,
    /// Each of these columns has been seen.
    writes: Vec<(Column, Option<Bytes>)>,
    pub reload: bool,
    /// Where `on_ddl` was seen, if it was.
    pub site: Option<OnDdlSite>,
}

/// An [`Intent`] that reads and writes only `tags`.
pub(crate) struct Retag<'a> {
    pub workflow: Option<&'a [u8]>,
    pub old: Option<&'a [u8]>,
    pub new: Option<&'a [u8]>,
}

/// A value as COMMIT compares it. It locks one row, which shows only that stream's own protection.
fn observed(stream: &Stream, column: Column) -> Option<Bytes> {
    match column {
        Column::Protected => Protection::of(stream).map(|protection| protection.name().into()),
        _ => stream.get(column),
    }
}

impl Intent {
    /// To leave a stream as it is, in these columns.
    pub fn new(stream: &Stream, compared: Columns) -> Self {
        let seen = compared.iter().map(|column| (column, observed(stream, column))).collect();
        let site = compared.contains(Column::OnDdl).then(|| stream.on_ddl_site()).flatten();
        let workflow = stream.get(Column::Workflow);
        Self { workflow, seen, writes: Vec::new(), reload: false, site }
    }

    pub fn write(&mut self, column: Column, value: Option<Bytes>) {
        self.writes.retain(|(written, _)| *written != column);
        self.writes.push((column, value));
    }

    /// The columns that [`Intent::holds_for`] reads.
    pub fn columns(&self) -> Columns {
        self.seen.iter().map(|(column, _)| *column).collect::<Columns>().with(Column::Workflow)
    }

    /// Whether the stream is still the one that was seen, as it was seen.
    pub fn holds_for(&self, stream: &Stream) -> bool {
        let stands = |(column, seen): &(Column, Option<Bytes>)| {
            values::equivalent(*column, seen.as_deref(), observed(stream, *column).as_deref())
        };
        let splices = self.writes.iter().any(|(column, _)| *column == Column::OnDdl);
        stream.get(Column::Workflow) == self.workflow
            && self.seen.iter().all(stands)
            && (!splices || stream.on_ddl_site() == self.site)
    }

    /// What it comes to, where it depends on nothing but the tags.
    pub fn retag(&self) -> Option<Retag<'_>> {
        // Tags are NULL only on a shard that lacks the column.
        let [(Column::Tags, old @ Some(_))] = &self.seen[..] else { return None };
        let new = self.writes.first().map_or(old, |(_, new)| new);
        Some(Retag { workflow: self.workflow.as_deref(), old: old.as_deref(), new: new.as_deref() })
    }

    /// The writes, with the values that they replace, in the table's order.
    pub fn edits(&self) -> Vec<Edit> {
        self.outcome(self.writes.iter().map(|(column, _)| *column).collect())
    }

    /// The values before and after, for those of these columns that have been seen.
    pub fn outcome(&self, columns: Columns) -> Vec<Edit> {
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

impl ChangeSet {
    pub fn len(&self) -> usize {
        self.streams.len()
    }

    pub fn is_empty(&self) -> bool {
        self.streams.is_empty()
    }

    /// Notes that a stream was read for update, so that COMMIT fails if these columns have changed.
    pub fn watch(&mut self, stream: &Stream, compared: Columns) {
        self.add(stream.key(), Intent::new(stream, compared));
    }

    /// Adds a later statement's set, which has seen this one's writes.
    pub fn extend(&mut self, later: &Self) {
        let new: Vec<_> = later.left_out.iter().filter(|it| !self.left_out.contains(it)).collect();
        self.left_out.extend(new.into_iter().cloned());
        for (key, intent) in &later.streams {
            self.add(key.clone(), intent.clone());
        }
    }

    pub fn add(&mut self, key: StreamKey, later: Intent) {
        let intent = match self.streams.entry(key) {
            Entry::Vacant(entry) => {
                entry.insert(later);
                return;
            }
            Entry::Occupied(entry) => entry.into_mut(),
        };
        let known = intent.columns();
        intent.seen.extend(later.seen.into_iter().filter(|(column, _)| !known.contains(*column)));
        later.writes.into_iter().for_each(|(column, value)| intent.write(column, value));
        intent.reload |= later.reload;
        intent.site = intent.site.or(later.site);
    }

    /// Whether this user may make every write in it.
    pub fn check_allowed(&self, user: &User) -> Result<()> {
        for (key, intent) in &self.streams {
            if !user.sees(&key.keyspace) {
                bail!(
                    KeyspaceDenied,
                    "Access denied for user '{}' to keyspace '{}'.",
                    user.name,
                    key.keyspace
                );
            }
            if let Some((column, _)) =
                intent.writes.iter().find(|(it, _)| !values::may_write(user, *it))
            {
                return Err(values::denied(*column, user));
            }
        }
        Ok(())
    }

    /// Shows a gathered stream as it will be.
    pub fn overlay(&self, stream: &mut Stream) {
        if let Some(intent) = (!self.is_empty()).then(|| self.streams.get(&stream.key())).flatten()
        {
            intent.writes.iter().for_each(|(column, value)| stream.set(*column, value.as_deref()));
        }
    }

    /// The workflows whose turn it needs.
    pub fn workflows(&self) -> BTreeSet<String> {
        workflows(self.streams.values().map(|intent| &intent.workflow))
    }

    /// What there is to do, as the journal keeps it.
    pub fn changes(&self) -> Vec<StreamChange> {
        let mut shared: Arc<[Edit]> = Arc::default();
        let mut changes = Vec::new();
        for (key, intent) in &self.streams {
            let edits = intent.edits();
            if intent.reload || edits.iter().any(Edit::changes) {
                if *shared != *edits {
                    shared = edits.into();
                }
                changes.push(StreamChange {
                    key: key.clone(),
                    workflow: intent.workflow.clone(),
                    edits: shared.clone(),
                    reload: intent.reload,
                    progress: Progress::Pending,
                });
            }
        }
        changes
    }
}

/// The names under which workflows take turns.
pub(crate) fn workflows<'a>(names: impl Iterator<Item = &'a Option<Bytes>>) -> BTreeSet<String> {
    // Neighbours are mostly of one workflow.
    let mut names: Vec<_> = names.collect();
    names.dedup();
    names.into_iter().map(turn_name).collect()
}

pub(crate) fn turn_name(workflow: &Option<Bytes>) -> String {
    shown(workflow.as_deref().unwrap_or_default()).into_owned()
}

/// Whether two streams are on one shard.
pub(crate) fn same_shard(a: &StreamKey, b: &StreamKey) -> bool {
    a.shard == b.shard && a.keyspace == b.keyspace
}
