//! The rows of `vrproxy.workflows` and `vrproxy.tags`, which need nothing but the streams.

use std::collections::{BTreeMap, BTreeSet};

use crate::read::typing::typed;
use crate::row::{Grid, Value};
use crate::stream::{Column, Stream, shown, tags};
use crate::workflow::Workflow;

pub(super) fn count(count: usize) -> Value {
    Value::Int(count as i64)
}

pub(in crate::read) fn workflows(workflows: &[Workflow]) -> Grid {
    let row = |workflow: &Workflow| {
        let streams = || workflow.streams.iter();
        let statuses = streams().filter_map(|stream| stream.value(Column::Status));
        let statuses: BTreeSet<_> = statuses.map(|status| shown(&status).into_owned()).collect();
        let mut messages =
            streams().filter(|it| it.is_failing()).map(|it| it.bytes(Column::Message));
        let message = messages.find(|message| !message.is_empty()).unwrap_or_default();
        let is_partly_stopped = (1..streams().len()).contains(&workflow.count(Stream::is_stopped));
        vec![
            workflow.key.keyspace.as_str().into(),
            workflow.name().into(),
            workflow.type_name().into(),
            count(workflow.shards().len()),
            count(streams().len()),
            Vec::from_iter(statuses).join(",").into(),
            workflow.tags().into(),
            workflow.max_lag_seconds().into(),
            Value::Int((!is_partly_stopped && workflow.disagreements().is_empty()).into()),
            typed(Some(message), Column::Message.ty()).into(),
            workflow.protection().map(|it| it.name()).into(),
        ]
    };
    workflows.iter().map(row).collect()
}

pub(in crate::read) fn tags(workflows: &[Workflow]) -> Grid {
    let mut rows = BTreeMap::new();
    for workflow in workflows {
        for stream in &workflow.streams {
            for tag in tags::items(&shown(stream.bytes(Column::Tags))).collect::<BTreeSet<_>>() {
                let key = (tag.to_owned(), workflow.key.keyspace.as_str(), workflow.name());
                rows.entry(key).or_insert((0, workflow.streams.len())).0 += 1;
            }
        }
    }
    let row = |((tag, keyspace, name), (tagged, all)): ((String, &str, Option<&str>), _)| {
        vec![tag.into(), keyspace.into(), name.into(), count(tagged), count(all)]
    };
    rows.into_iter().map(row).collect()
}
