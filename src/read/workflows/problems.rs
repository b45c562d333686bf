//! The rows of `vrproxy.problems`.

use std::collections::{BTreeMap, BTreeSet};

use super::summaries::count;
use crate::error::{Result, listing};
use crate::group::{self, Inquiry};
use crate::row::{Grid, Value};
use crate::workflow::{Problem, Workflow};

pub(in crate::read) async fn rows(
    workflows: &[Workflow<'_>],
    keyspaces: &BTreeSet<String>,
    inquiry: &Inquiry<'_>,
) -> Result<Grid> {
    let found = group::problems(workflows, keyspaces, inquiry).await?;
    let by_key: BTreeMap<_, _> =
        workflows.iter().map(|workflow| (&workflow.key, workflow)).collect();
    let mut rows = Vec::new();
    for (key, problems) in found {
        let tags = by_key.get(&key).map(|workflow| workflow.tags()).unwrap_or_default();
        rows.extend(problems.into_iter().map(|it| row(&key.keyspace, Some(&key.name), &tags, it)));
    }
    // A partial read has missed the workflows that have streams on no other shard.
    let failed = inquiry.gatherer.contacted().failed;
    for keyspace in keyspaces {
        let shards = listing(BTreeSet::from_iter(
            failed.iter().filter(|it| it.keyspace == *keyspace).map(|it| it.name()),
        ));
        if !shards.is_empty() {
            let detail =
                format!("These shards were not read, and may have other workflows: {shards}.");
            rows.push(row(keyspace, None, "", Problem::unchecked(0, detail)));
        }
    }
    Ok(rows.into_iter().collect())
}

fn row(keyspace: &str, workflow: Option<&str>, tags: &str, problem: Problem) -> Vec<Value> {
    let Problem { kind, streams, detail } = problem;
    vec![keyspace.into(), workflow.into(), tags.into(), kind.into(), count(streams), detail.into()]
}
