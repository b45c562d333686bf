//! What the shards' sidecars have beside the workflows' own rows: their VDiffs and logs, and other
//! workflows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::{Inquiry, Needed};
use crate::cluster::{ShardName, WorkflowKey};
use crate::error::Result;
use crate::fleet::{ShardRead, logs, shard_sql, vdiffs};
use crate::group::reads_of;
use crate::row::Grid;
use crate::stream::{Column, Columns, Stream, shown, source};
use crate::workflow::checks::foreign_keys;
use crate::workflow::facts::{Fact, Gap, Keyed, Log, Move};
use crate::workflow::vdiff::Vdiff;
use crate::workflow::{Facts, Need, Tables, Workflow};

pub(super) struct SidecarFacts {
    vdiffs: Keyed<WorkflowKey, Vec<Vdiff>>,
    logs: Keyed<ShardName, HashMap<i64, Log>>,
    has_partner: Keyed<WorkflowKey, bool>,
}

impl SidecarFacts {
    pub fn store(self, facts: &mut Facts) {
        (facts.vdiffs, facts.logs, facts.has_partner) = (self.vdiffs, self.logs, self.has_partner);
    }
}

pub(super) async fn fetch(wanted: &Needed<'_>, inquiry: &Inquiry<'_>) -> Result<SidecarFacts> {
    let history = async {
        let vdiffs = current_vdiffs(wanted.of(Need::Vdiffs), inquiry).await?;
        let has_runs = |it: &&&Workflow| vdiffs.get(&it.key).is_ok_and(|runs| !runs.is_empty());
        let reads = reads_of(
            wanted.of(Need::Vdiffs).iter().filter(has_runs).chain(wanted.of(Need::Logs)).copied(),
        );
        let answers = ask("The streams' logs", &reads, logs::select, inquiry).await?;
        let logs =
            answers.into_iter().map(|(shard, rows)| (shard, rows.map(|rows| logs::read(&rows))));
        Ok((vdiffs, logs.collect()))
    };
    let ((vdiffs, logs), has_partner) =
        tokio::try_join!(history, partners(wanted.of(Need::Partner), inquiry))?;
    Ok(SidecarFacts { vdiffs, logs, has_partner })
}

/// Each shard's answer to a query. Only the statement's own limits fail it.
async fn ask(
    what: &'static str,
    reads: &[ShardRead],
    sql: fn(&ShardRead) -> String,
    inquiry: &Inquiry<'_>,
) -> Result<HashMap<ShardName, Fact<Arc<Grid>>>> {
    let answers = inquiry.gatherer.sidecar_answers(what, reads, sql).await?;
    let names = reads.iter().map(|read| read.shard.name());
    Ok(names
        .zip(answers)
        .map(|(shard, rows)| {
            (shard.clone(), inquiry.of_shard(what, &shard, rows.map(|it| it.rows)))
        })
        .collect())
}

async fn current_vdiffs(
    workflows: &[&Workflow<'_>],
    inquiry: &Inquiry<'_>,
) -> Result<Keyed<WorkflowKey, Vec<Vdiff>>> {
    let reads = reads_of(workflows.iter().copied());
    let answers = ask("The VDiffs", &reads, vdiffs::select_current, inquiry).await?;
    inquiry.gatherer.budget.compute(|| {
        let known = reads
            .iter()
            .filter_map(|it| Some((&*it.shard, &**answers.get(&it.shard.name())?.as_ref().ok()?)));
        let mut runs = vdiffs::add_up(known);
        let gaps: BTreeMap<_, _> =
            answers.iter().filter_map(|(shard, it)| Some((shard, it.as_ref().err()?))).collect();
        let of_workflow = |workflow: &&Workflow| {
            let gap = gaps.iter().find(|(shard, _)| workflow.links().contains_key(**shard));
            let runs = gap.map_or_else(
                || Ok(runs.remove(&workflow.key).unwrap_or_default()),
                |(_, gap)| Err((*gap).clone()),
            );
            (workflow.key.clone(), runs)
        };
        Ok(workflows.iter().map(of_workflow).collect())
    })
}

/// Whether each reverse workflow's forward one exists, on any of the shards that the reverse reads.
async fn partners(
    workflows: &[&Workflow<'_>],
    inquiry: &Inquiry<'_>,
) -> Result<Keyed<WorkflowKey, bool>> {
    const WHAT: &str = "The forward workflows";
    let reverse = workflows.iter().filter(|it| it.key.is_reverse() && it.can_switch());
    let partners: BTreeSet<_> = reverse.clone().filter_map(|it| it.partner()).collect();
    let names: BTreeSet<_> = reverse.clone().flat_map(|it| it.sources()).collect();
    let mut shards: BTreeMap<_, _> =
        names.into_iter().map(|name| (name.clone(), inquiry.shard(WHAT, name))).collect();
    let reads =
        ShardRead::of_workflows(&partners, shards.values().filter_map(|it| *it.as_ref().ok()?));
    let (streams, faults) = inquiry.gatherer.survey(&reads, Columns::of(&[Column::Workflow])).await;
    faults.of_statement().map_or(Ok(()), |error| Err(error.clone()))?;
    for (shard, fault) in faults.0 {
        shards.insert(shard.name(), inquiry.of_shard(WHAT, &shard.name(), Err(fault)));
    }
    let found: BTreeSet<_> = streams.iter().map(Stream::workflow_key).collect();
    let has_partner = |workflow: &Workflow| match workflow.partner() {
        Some(partner) if found.contains(&partner) => Ok(true),
        _ => workflow
            .sources()
            .into_iter()
            .try_for_each(|it| shards[it].clone().map(drop))
            .map(|()| false),
    };
    Ok(reverse.map(|it| (it.key.clone(), has_partner(it))).collect())
}

/// Reads every MoveTables of the cluster, if a cascade leads into a workflow from outside it.
pub(super) async fn moves(
    wanted: &Needed<'_>,
    facts: &mut Facts,
    inquiry: &Inquiry<'_>,
) -> Result<()> {
    let has_parents =
        |it: &&Workflow| foreign_keys::outside_parents(it, facts).is_ok_and(|it| !it.is_empty());
    if !wanted.of(Need::Moves).iter().any(has_parents) {
        return Ok(());
    }
    if let Some(shard) = inquiry.left_out.first() {
        facts.moves = Err(Gap::Unknown(format!("shard {shard} was not read").into()));
        return Ok(());
    }
    let shards = inquiry.gatherer.topology.shards.iter();
    let reads: Vec<_> = shards.map(ShardRead::whole).collect();
    let answers = ask("The other MoveTables", &reads, shard_sql::moves, inquiry).await?;
    let of_shard = |(shard, rows): (ShardName, Fact<Arc<Grid>>)| {
        let rows = rows?;
        let moves = rows.rows().filter_map(|row| {
            let [name, source] = [0, 1].map(|at| row.get(at).bytes().unwrap_or_default());
            let workflow =
                WorkflowKey { keyspace: shard.keyspace.clone(), name: shown(name).into() };
            let source_keyspace =
                shown(&source::get(source, source::SourceField::Keyspace)?).into();
            Some(Move { workflow, source_keyspace, tables: Tables::of(source)? })
        });
        Ok(Vec::from_iter(moves.filter(|it| !it.workflow.is_reverse())))
    };
    let moves = answers.into_iter().map(of_shard).collect::<Fact<Vec<_>>>();
    facts.moves = moves.map(|all| all.into_iter().flatten().collect());
    Ok(())
}
