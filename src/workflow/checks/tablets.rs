//! The tablets that a cutover needs: it refreshes every one on both sides, and has the old side read
//! from the new.

use super::{Check, Consequence, Finding, PASS, always, fail, worst};
use crate::cluster::ShardName;
use crate::error::listing;
use crate::stream::{Column, shown, tags};
use crate::workflow::facts::{Primary, TabletState, known};
use crate::workflow::{Facts, Need, Workflow};

/// What a stream reads if its row names no types.
const DEFAULT_TYPES: &str = "replica,primary";

pub(crate) const TABLETS: Check = Check {
    name: "tablets",
    role: Consequence::Blocker,
    applies: always,
    needs: &[Need::Primaries, Need::Tablets],
    judge: tablets,
};

pub(super) const WAY_BACK: Check = Check {
    name: "way back",
    role: Consequence::Blocker,
    applies: always,
    needs: &[Need::Tablets, Need::Privileges],
    judge: |workflow, facts| {
        let readable = workflow.targets().into_iter().map(|it| readable(workflow, it, facts));
        worst(readable.chain(workflow.sources().into_iter().map(|it| privileged(it, facts))))
    },
};

fn tablets(workflow: &Workflow, facts: &Facts) -> Finding {
    let shards = &workflow.targets() | &workflow.sources();
    let is_down =
        |shard: &&&ShardName| facts.primaries.get(**shard).is_ok_and(|it| *it != Primary::Answers);
    let down = listing(shards.iter().filter(is_down).map(|shard| facts.show_shard(shard)));
    if !down.is_empty() {
        return fail(format!("no primary answers for {down}"), "");
    }
    worst(shards.into_iter().map(|shard| {
        facts.primaries.get(shard)?;
        let silent = facts.tablets.get(shard)?.iter().filter(|it| it.answers == Some(false));
        match listing(silent.map(|it| facts.show(&shard.keyspace, &it.alias))) {
            none if none.is_empty() => PASS,
            names => fail(
                format!(
                    "{names} of {} does not answer, so Vitess could not refresh it",
                    facts.show_shard(shard)
                ),
                "",
            ),
        }
    }))
}

/// The reverse workflow takes this one's cells and types. Vitess adds the cell of the shard's
/// primary, with the others of its alias.
fn readable(workflow: &Workflow, shard: &ShardName, facts: &Facts) -> Finding {
    let (tablets, aliases) = (facts.tablets.get(shard)?, known(&facts.cell_aliases)?);
    let [cells, types] =
        [Column::Cell, Column::TabletTypes].map(|it| shown(workflow.streams[0].bytes(it)));
    let types = types.to_lowercase().replace("in_order:", "").replace("master", "primary");
    let types = if types.is_empty() { DEFAULT_TYPES } else { &types };
    let local = tablets.iter().filter(|it| it.tablet_type == "primary").map(|it| &*it.alias.cell);
    let cells: Vec<_> = tags::items(&cells).chain(local.clone()).collect();
    let is_near = |cell: &String| {
        let mut own = aliases.iter().filter(|(_, members)| members.contains(cell));
        cells.contains(&&**cell)
            || own.any(|(alias, members)| {
                cells.contains(&&**alias)
                    || local.clone().any(|it| members.iter().any(|member| member == it))
            })
    };
    let serves = |it: &TabletState| {
        it.answers == Some(true)
            && is_near(&it.alias.cell)
            && tags::items(types).any(|ty| ty == it.tablet_type)
    };
    if tablets.iter().any(serves) {
        return PASS;
    }
    fail(
        format!(
            "{shard} has no tablet in its cell and tablet_types for the reverse workflow to read"
        ),
        "",
    )
}

fn privileged(shard: &ShardName, facts: &Facts) -> Finding {
    match facts.privileges.get(shard)? {
        true => PASS,
        false => fail(
            format!(
                "the vt_filtered user of {} may not write _vt.vreplication",
                facts.show_shard(shard)
            ),
            "",
        ),
    }
}
