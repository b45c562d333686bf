//! Whether the target gives new rows ids that no row has. A sequence falls behind whenever the source
//! takes writes by AUTO_INCREMENT, and so again after each ReverseTraffic. No id is shown.

use std::collections::BTreeSet;

use super::{Check, Consequence, Finding, PASS, fail, worst};
use crate::cluster::ShardName;
use crate::error::excerpt;
use crate::stream::WorkflowType;
use crate::workflow::facts::{Fact, Gap, Sequence, SequenceName, known};
use crate::workflow::schema::ColumnSchema;
use crate::workflow::traffic::CellRouting;
use crate::workflow::{Facts, Need, Workflow};

pub(super) const BEFORE_SWITCH: Check = Check {
    name: "sequence",
    role: Consequence::Blocker,
    // Both sides of a Reshard have one vschema, and so the same sequences.
    applies: |workflow| workflow.is_of_type(WorkflowType::MoveTables),
    needs: &[Need::Routing, Need::Schemas, Need::Sequences],
    judge: |workflow, facts| {
        worst([behind(workflow, facts, |_| false), without_ids(workflow, facts)])
    },
};

/// The same, for a switch that asks Vitess to raise the sequences.
pub(crate) const BEYOND_VITESS: Check = Check {
    judge: |workflow, facts| {
        let (vschema, all) = (vschema(&facts.routing)?, taken_over(workflow, &facts.routing)?);
        let is_sharded = workflow.source_keyspace().is_none_or(|it| vschema.sharded.contains(it));
        // Of the tables whose sequences have one name, Vitess measures only one.
        let is_raised = |name: &SequenceName| {
            let named = all.iter().flat_map(|it| &it.sequence).filter(|it| it.table == name.table);
            !is_sharded && named.count() == 1
        };
        worst([behind(workflow, facts, is_raised), without_ids(workflow, facts)])
    },
    ..BEFORE_SWITCH
};

pub(super) const AFTER_SWITCH: Check = Check {
    role: Consequence::Problem,
    applies: |workflow| workflow.is_of_type(WorkflowType::MoveTables) && workflow.is_frozen(),
    ..BEFORE_SWITCH
};

/// A column that the target fills from a sequence.
pub(crate) struct Sequenced<'a> {
    pub table: &'a str,
    /// In lower case.
    pub column: String,
    /// `Err` with the vschema's words, if they name no sequence.
    pub sequence: Result<SequenceName, &'a str>,
}

impl Sequenced<'_> {
    /// The column as a shard has it, if it does.
    pub fn on<'a>(&self, shard: &ShardName, facts: &'a Facts) -> Fact<Option<&'a ColumnSchema>> {
        Ok(facts
            .schemas
            .get(shard)?
            .get(self.table)
            .and_then(|table| table.columns.get(&self.column)))
    }
}

fn sequenced<'a>(
    vschema: &'a CellRouting,
    keyspace: &str,
    table: &'a str,
) -> Option<Sequenced<'a>> {
    let used = vschema.sequenced.get(keyspace)?.get(table)?;
    let plain = used.sequence.replace('`', "");
    let (home, name) =
        plain.split_once('.').map_or((None, &*plain), |(home, name)| (Some(home), name));
    let mut homes = vschema.sequences.get(name).into_iter().flatten();
    let found = homes.find(|it| home.is_none_or(|home| home == *it));
    let found =
        found.map(|keyspace| SequenceName { keyspace: keyspace.clone(), table: name.into() });
    let column = used.column.replace('`', "").to_lowercase();
    Some(Sequenced { table, column, sequence: found.ok_or(&*used.sequence) })
}

/// Every cell has the same vschema.
fn vschema(routing: &Fact<Vec<CellRouting>>) -> Fact<&CellRouting> {
    known(routing)?.first().ok_or_else(|| Gap::Unknown("no cell has a vschema".into()))
}

/// The columns whose ids come from a sequence on the target that the source does not use.
pub(crate) fn taken_over<'a>(
    workflow: &'a Workflow,
    routing: &'a Fact<Vec<CellRouting>>,
) -> Fact<Vec<Sequenced<'a>>> {
    let vschema = vschema(routing)?;
    let is_new = |it: &Sequenced| {
        let old =
            workflow.source_keyspace().and_then(|source| sequenced(vschema, source, it.table));
        old.is_none_or(|old| old.sequence != it.sequence)
    };
    let tables = workflow.tables()?.named.iter();
    Ok(tables
        .filter_map(|it| sequenced(vschema, &workflow.key.keyspace, it))
        .filter(is_new)
        .collect())
}

/// The shards that have the greatest ids. A tenant's target has the rows of other tenants too.
pub(crate) fn holders<'a>(workflow: &'a Workflow) -> BTreeSet<&'a ShardName> {
    match workflow.is_frozen() {
        true => workflow.targets(),
        false if workflow.moves_one_tenant() => &workflow.sources() | &workflow.targets(),
        false => workflow.sources(),
    }
}

fn behind(
    workflow: &Workflow,
    facts: &Facts,
    is_raised: impl Fn(&SequenceName) -> bool,
) -> Finding {
    worst(taken_over(workflow, &facts.routing)?.iter().map(|it| {
        let table = excerpt(it.table);
        let name = match &it.sequence {
            Ok(name) => name,
            Err(words) => {
                let what = format!("the vschema gives '{table}' the sequence '{}', and has none of that name", excerpt(words));
                return fail(what, "Create the sequence, or every INSERT without an id fails.");
            }
        };
        let shown = facts.show(&name.keyspace, format!("{}.{}", name.keyspace, name.table));
        // An UPDATE alone leaves the tablet with the block of ids that it has in memory.
        let by_hand = "raise its next_id, and use up its cache with SELECT NEXT <cache> VALUES";
        let cure = match workflow.is_frozen() {
            true => by_hand.to_owned(),
            false => format!("SWITCH TRAFFIC raises it from an unsharded source if no other table shares it, else {by_hand}"),
        };
        let Some(Sequence { next_id, cache }) = facts.sequences.get(name)? else {
            return fail(format!("sequence {shown} of '{table}' has no table or no row: {cure}"), "");
        };
        if is_raised(name) {
            return PASS;
        }
        // Before the switch, its tablet may still have a block of ids from an earlier one.
        let next = if workflow.is_frozen() { *next_id } else { next_id.saturating_sub(*cache) };
        worst(holders(workflow).into_iter().map(|shard| match greatest_id(facts, shard, it)? {
            Some(id) if id >= next => {
                fail(format!("sequence {shown} is behind the ids of '{table}': {cure}"), "Until then, ids are given twice.")
            }
            _ => PASS,
        }))
    }))
}

fn greatest_id(facts: &Facts, shard: &ShardName, it: &Sequenced) -> Fact<Option<i128>> {
    match it.on(shard, facts)? {
        // The checks of the schema tell of that.
        None => Ok(None),
        Some(column) if column.is_indexed => {
            Ok(facts.greatest_ids.get(shard)?.get(it.table).copied())
        }
        Some(_) => {
            let column = excerpt(&format!("{}.{}", it.table, it.column));
            Err(Gap::Unknown(
                format!("no index begins with {column}, so its greatest id is not read").into(),
            ))
        }
    }
}

/// A column that the source fills by itself, and the target does not.
fn without_ids(workflow: &Workflow, facts: &Facts) -> Finding {
    let Some(source) = workflow.sources().first().copied() else { return PASS };
    let (vschema, keyspace) = (vschema(&facts.routing)?, &workflow.key.keyspace);
    let tables = workflow.tables()?.within(facts.schemas.get(source)?);
    worst(tables.into_iter().map(|(table, schema)| {
        let own = schema
            .columns
            .iter()
            .find(|(_, it)| it.is_auto_increment)
            .map(|(name, _)| name.clone());
        let column = own.or_else(|| Some(sequenced(vschema, &source.keyspace, table)?.column));
        let Some(column) = column.filter(|_| sequenced(vschema, keyspace, table).is_none()) else {
            return PASS;
        };
        worst(workflow.targets().into_iter().map(|shard| {
            match facts.schemas.get(shard)?.get(table).and_then(|it| it.columns.get(&column)) {
                Some(it) if !it.is_auto_increment => fail(
                    format!(
                        "column {}.{} has neither AUTO_INCREMENT nor a sequence on {shard}",
                        excerpt(table),
                        excerpt(&column)
                    ),
                    "Give it a sequence in the vschema, or every INSERT without an id fails.",
                ),
                _ => PASS,
            }
        }))
    }))
}
