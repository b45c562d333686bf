//! The rows of `vrproxy.workflows` and `vrproxy.tags`, from the streams of whole workflows.

use std::collections::{BTreeMap, BTreeSet};

use super::typing::typed;
use crate::row::{Grid, Value};
use crate::stream::{Column, Stream, shown, tags};

/// The values of `workflow_type`, by their number.
const TYPES: [&str; 6] =
    ["Materialize", "MoveTables", "CreateLookupIndex", "Migrate", "Reshard", "OnlineDDL"];

/// The streams by keyspace and workflow.
fn by_workflow(streams: &[Stream]) -> BTreeMap<(&str, Option<String>), Vec<&Stream>> {
    let mut workflows = BTreeMap::<_, Vec<_>>::new();
    for stream in streams {
        let key = (stream.shard.keyspace.as_str(), text(stream, Column::Workflow));
        workflows.entry(key).or_default().push(stream);
    }
    workflows
}

fn text(stream: &Stream, column: Column) -> Option<String> {
    stream.get(column).map(|value| shown(&value).into_owned())
}

fn count(count: usize) -> Value {
    Value::Int(count as i64)
}

pub(super) fn workflows(streams: &[Stream]) -> Grid {
    let row = |((keyspace, name), streams): ((&str, Option<String>), Vec<&Stream>)| {
        let each = |column| streams.iter().filter_map(move |stream| text(stream, column));
        let shards: BTreeSet<_> = streams.iter().map(|stream| &stream.shard.shard).collect();
        let statuses: BTreeSet<_> = each(Column::Status).collect();
        let ty = each(Column::WorkflowType).filter_map(|number| number.parse::<usize>().ok()).max();
        let lag = each(Column::LagSeconds).filter_map(|lag| lag.parse::<i64>().ok()).max();
        let failing = |stream: &&&Stream| text(stream, Column::Status).as_deref() == Some("Error");
        let mut messages = streams.iter().filter(failing).map(|it| it.bytes(Column::Message));
        let message = messages.find(|message| !message.is_empty()).unwrap_or_default();
        vec![
            keyspace.into(),
            name.into(),
            ty.and_then(|number| TYPES.get(number).copied()).into(),
            count(shards.len()),
            count(streams.len()),
            Vec::from_iter(statuses).join(",").into(),
            tags::normalize(&each(Column::Tags).collect::<Vec<_>>().join(",")).into(),
            lag.into(),
            Value::Int(is_uniform(&streams).into()),
            typed(Some(message), Column::Message.ty()).into(),
            streams.iter().filter_map(|it| it.protection()).min().map(|it| it.name()).into(),
        ]
    };
    by_workflow(streams).into_iter().map(row).collect()
}

/// Whether all streams agree on what operators set. A list of tags is a set here.
fn is_uniform(streams: &[&Stream]) -> bool {
    let settings = |stream: &&Stream| {
        let list = shown(stream.bytes(Column::Tags));
        (
            tags::items(&list).map(str::to_owned).collect::<BTreeSet<_>>(),
            Vec::from_iter(Column::settings().iter().map(|it| stream.get(it).unwrap_or_default())),
            stream.bytes(Column::State) == b"Stopped",
        )
    };
    let mut all = streams.iter().map(settings);
    all.next().is_none_or(|first| all.all(|other| other == first))
}

pub(super) fn tags(streams: &[Stream]) -> Grid {
    let mut rows = BTreeMap::new();
    for ((keyspace, name), streams) in by_workflow(streams) {
        for stream in &streams {
            for tag in tags::items(&shown(stream.bytes(Column::Tags))).collect::<BTreeSet<_>>() {
                rows.entry((tag.to_owned(), keyspace, name.clone()))
                    .or_insert((0, streams.len()))
                    .0 += 1;
            }
        }
    }
    let row = |((tag, keyspace, name), (tagged, all)): ((String, &str, Option<String>), _)| {
        vec![tag.into(), keyspace.into(), name.into(), count(tagged), count(all)]
    };
    rows.into_iter().map(row).collect()
}
