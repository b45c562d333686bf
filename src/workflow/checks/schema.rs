//! Whether the target's tables take all that the source's do. Under the default `on_ddl` a stream
//! passes over every ALTER, and goes on until a value does not fit.

use std::collections::{BTreeMap, HashSet};

use super::{Check, Consequence, Finding, PASS, fail, worst};
use crate::cluster::ShardName;
use crate::error::excerpt;
use crate::workflow::facts::Fact;
use crate::workflow::schema::{ColumnSchema, TableSchema};
use crate::workflow::{Facts, Need, Workflow};

pub(super) const SCHEMA: Check = Check {
    name: "schema",
    role: Consequence::Both,
    applies: |workflow| workflow.can_switch(),
    needs: &[Need::Schemas],
    judge: |workflow, facts| {
        // A move into wider columns is fine, and its reverse then has the narrower ones.
        let narrower =
            if workflow.key.is_reverse() { PASS } else { compare(workflow, facts, narrower) };
        worst([compare(workflow, facts, missing), narrower])
    },
};

pub(super) const NARROWER_WAY_BACK: Check = Check {
    role: Consequence::Warning,
    applies: |workflow| workflow.key.is_reverse(),
    judge: |workflow, facts| compare(workflow, facts, narrower),
    ..SCHEMA
};

/// The reverse workflow reads every column of the target, and fails at the first write if the source
/// lacks one.
pub(super) const COLUMNS_FOR_WAY_BACK: Check = Check {
    name: "way back",
    role: Consequence::Blocker,
    judge: |workflow, facts| {
        compare(workflow, facts, |source, _| {
            source.is_none().then(|| "is not on the source, and only".into())
        })
    },
    ..SCHEMA
};

/// What is wrong with a column on the target, given the source's, as the rest of a sentence.
type ColumnRule =
    fn(source: Option<&ColumnSchema>, target: Option<&ColumnSchema>) -> Option<String>;

fn missing(source: Option<&ColumnSchema>, target: Option<&ColumnSchema>) -> Option<String> {
    let Some(target) = target else { return Some("is missing".into()) };
    // An AUTO_INCREMENT is for the check of sequences.
    let is_optional = source.is_none_or(|it| it.has_default && !it.is_auto_increment);
    (target.is_required() && is_optional)
        .then(|| "needs a value that the source does not ask for".into())
}

fn narrower(source: Option<&ColumnSchema>, target: Option<&ColumnSchema>) -> Option<String> {
    let (source, target) = source.zip(target).filter(|(source, target)| !target.holds(source))?;
    Some(format!("is {target}, which cannot hold the source's {source},"))
}

/// Holds each version of a table on the source against each on the target. Shards mostly agree, so
/// there are few.
fn compare(workflow: &Workflow, facts: &Facts, rule: ColumnRule) -> Finding {
    let sources = versions(workflow, facts, workflow.sources())?;
    let targets = versions(workflow, facts, workflow.targets())?;
    for (table, targets) in &targets {
        for ((_, source), (shard, target)) in sources
            .get(table)
            .into_iter()
            .flatten()
            .flat_map(|a| targets.iter().map(move |b| (a, b)))
        {
            let mut columns = source.columns.keys().chain(target.columns.keys());
            let fault =
                |name| Some((name, rule(source.columns.get(name), target.columns.get(name))?));
            if let Some((column, fault)) = columns.find_map(fault) {
                return fail(
                    format!("column {}.{} {fault} on {shard}", excerpt(table), excerpt(column)),
                    "Alter the target's table to match, or writes will fail after the switch.",
                );
            }
        }
    }
    PASS
}

/// By table, its different definitions on these shards, each with the first shard that has it.
type Versions<'a> = BTreeMap<&'a str, Vec<(&'a ShardName, &'a TableSchema)>>;

fn versions<'a>(
    workflow: &Workflow,
    facts: &'a Facts,
    shards: impl IntoIterator<Item = &'a ShardName>,
) -> Fact<Versions<'a>> {
    let (mut versions, mut seen) = (Versions::new(), HashSet::new());
    for shard in shards {
        for (name, table) in workflow.tables()?.within(facts.schemas.get(shard)?) {
            if seen.insert((name, table)) {
                versions.entry(name).or_default().push((shard, table));
            }
        }
    }
    Ok(versions)
}
