//! A change's streams as they are stored: JSON with a checksum.
//!
//! These types are the format, and are kept apart from those in memory so that no refactoring
//! changes it. Each distinct list of edits is stored once, and neighbouring streams that differ
//! only in their ids form one run.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::change::{ChangeStatus, Edit, Progress, StreamChange};
use crate::cluster::StreamKey;
use crate::stream::Column;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    edits: Vec<Vec<StoredEdit>>,
    runs: Vec<StreamRun>,
}

#[derive(Serialize, Deserialize)]
struct StoredEdit {
    column: String,
    old: Option<Value>,
    new: Option<Value>,
}

#[derive(Serialize, Deserialize)]
struct StreamRun {
    keyspace: Arc<str>,
    shard: Arc<str>,
    workflow: Option<Value>,
    /// An index into [`Stored::edits`].
    edits: usize,
    reload: bool,
    #[serde(with = "StoredProgress")]
    progress: Progress,
    ids: Vec<i64>,
}

/// A string where the bytes are UTF-8, else an array of them.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Value {
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Progress", rename_all = "snake_case")]
enum StoredProgress {
    Pending,
    Unknown,
    NotReloaded,
    Applied,
    Overtaken,
    Abandoned,
}

impl From<&Bytes> for Value {
    fn from(bytes: &Bytes) -> Self {
        String::from_utf8(bytes.to_vec())
            .map_or_else(|not| Self::Bytes(not.into_bytes()), Self::Text)
    }
}

impl From<Value> for Bytes {
    fn from(value: Value) -> Self {
        match value {
            Value::Text(text) => text.into(),
            Value::Bytes(bytes) => bytes.into(),
        }
    }
}

impl From<&Edit> for StoredEdit {
    fn from(Edit { column, old, new }: &Edit) -> Self {
        let (old, new) = (old.as_ref().map(Value::from), new.as_ref().map(Value::from));
        Self { column: column.name().to_owned(), old, new }
    }
}

impl TryFrom<StoredEdit> for Edit {
    type Error = String;

    fn try_from(StoredEdit { column, old, new }: StoredEdit) -> Result<Self, String> {
        let column = Column::named(&column).filter(|column| column.writer().is_some());
        let column = column.ok_or("edits a column that is not writable")?;
        Ok(Self { column, old: old.map(Bytes::from), new: new.map(Bytes::from) })
    }
}

pub(super) struct Encoded {
    pub json: Vec<u8>,
    pub checksum: u32,
}

pub(super) fn encode(streams: &[StreamChange]) -> Encoded {
    let mut stored = Stored::default();
    let mut known = HashMap::new();
    for run in streams.chunk_by(differ_only_in_id) {
        let StreamChange { key, workflow, edits, reload, progress } = &run[0];
        let edits = *known.entry(edits).or_insert_with(|| {
            stored.edits.push(edits.iter().map(StoredEdit::from).collect());
            stored.edits.len() - 1
        });
        stored.runs.push(StreamRun {
            keyspace: key.keyspace.clone(),
            shard: key.shard.clone(),
            workflow: workflow.as_ref().map(Value::from),
            edits,
            reload: *reload,
            progress: *progress,
            ids: run.iter().map(|stream| stream.key.id).collect(),
        });
    }
    let json = serde_json::to_vec(&stored).expect("strings and numbers always serialise");
    Encoded { checksum: checksum(&json), json }
}

fn differ_only_in_id(a: &StreamChange, b: &StreamChange) -> bool {
    a.shares_shard_with(b)
        && (Arc::ptr_eq(&a.edits, &b.edits) || a.edits == b.edits)
        && (&a.workflow, a.reload, a.progress) == (&b.workflow, b.reload, b.progress)
}

/// `keep` sees each run's keyspace, shard and ids, and may take ids out. The error completes a
/// sentence that begins with the change.
pub(super) fn decode(
    json: &[u8],
    expected: u32,
    mut keep: impl FnMut(&Arc<str>, &Arc<str>, &mut Vec<i64>),
) -> Result<Vec<StreamChange>, String> {
    if checksum(json) != expected {
        return Err("does not match its checksum".to_owned());
    }
    let stored: Stored =
        serde_json::from_slice(json).map_err(|error| format!("is not readable: {error}"))?;
    let edits =
        stored.edits.into_iter().map(|edits| edits.into_iter().map(Edit::try_from).collect());
    let edits: Vec<Arc<[Edit]>> = edits.collect::<Result<_, _>>()?;
    let mut streams = Vec::new();
    for mut run in stored.runs {
        keep(&run.keyspace, &run.shard, &mut run.ids);
        let edits = edits.get(run.edits).ok_or("lacks the edits of some streams")?;
        let workflow = run.workflow.map(Bytes::from);
        streams.extend(run.ids.into_iter().map(|id| StreamChange {
            key: StreamKey { keyspace: run.keyspace.clone(), shard: run.shard.clone(), id },
            workflow: workflow.clone(),
            edits: edits.clone(),
            reload: run.reload,
            progress: run.progress,
        }));
    }
    Ok(streams)
}

/// CRC-32. SQLite checks its pages' structure, but not what they hold, and recovery writes it to
/// the shards.
pub(super) fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub(super) fn status_name(status: ChangeStatus) -> &'static str {
    match status {
        ChangeStatus::Pending => "pending",
        ChangeStatus::Done => "done",
        ChangeStatus::Overtaken => "overtaken",
        ChangeStatus::Abandoned => "abandoned",
    }
}

pub(super) fn status(name: &[u8]) -> Option<ChangeStatus> {
    use ChangeStatus::*;
    [Pending, Done, Overtaken, Abandoned].into_iter().find(|it| status_name(*it).as_bytes() == name)
}
