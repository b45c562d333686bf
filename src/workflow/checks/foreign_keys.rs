//! A cascade across two workflows. MySQL logs no cascaded change, so the target redoes it from the
//! parent's row. If another workflow brings that row, at its own pace, the cascade can hit a child
//! that the source has since moved or kept, and no error shows.

use std::collections::BTreeSet;

use super::{Check, Consequence, Finding, PASS, fail};
use crate::error::excerpt;
use crate::stream::WorkflowType;
use crate::workflow::facts::{Fact, known};
use crate::workflow::{Facts, Need, Workflow};

pub(super) const FOREIGN_KEY: Check = Check {
    name: "foreign key",
    role: Consequence::Both,
    applies: |it| {
        it.can_switch() && it.is_of_type(WorkflowType::MoveTables) && !it.key.is_reverse()
    },
    needs: &[Need::Schemas, Need::Moves],
    judge: foreign_key,
};

/// Each of a workflow's tables with each parent that cascades into it from outside the workflow.
pub(crate) fn outside_parents<'a>(
    workflow: &Workflow,
    facts: &'a Facts,
) -> Fact<BTreeSet<(&'a str, &'a str)>> {
    let (tables, mut found) = (workflow.tables()?, BTreeSet::new());
    for source in workflow.sources() {
        for (child, table) in tables.within(facts.schemas.get(source)?) {
            let outside = table.cascading_parents.iter().filter(|parent| !tables.contains(parent));
            found.extend(outside.map(|parent| (child, &**parent)));
        }
    }
    Ok(found)
}

fn foreign_key(workflow: &Workflow, facts: &Facts) -> Finding {
    for (child, parent) in outside_parents(workflow, facts)? {
        let mut moves = known(&facts.moves)?.iter();
        let Some(other) = moves.find(|it| {
            workflow.source_keyspace() == Some(&it.source_keyspace) && it.tables.contains(parent)
        }) else {
            continue;
        };
        let keyspace = &other.workflow.keyspace;
        return fail(
            format!(
                "table '{}' has a cascading key to '{}', which workflow {} moves",
                excerpt(child),
                facts.show(keyspace, parent),
                facts.show(keyspace, format!("{keyspace}.{}", other.workflow.name)),
            ),
            "A cascade on the target can delete rows that the source has. Move both in one workflow.",
        );
    }
    PASS
}
