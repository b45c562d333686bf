//! The plan of a statement about a workflow or a group: where its members can be.

use std::fmt::{Display, Formatter};
use std::sync::Arc;

use super::Scope;
use super::update::{check_constant, compared_and_gathered};
use crate::cluster::{ShardSpec, WorkflowKey};
use crate::error::Result;
use crate::fleet::{Filter, ShardRead, shard_sql};
use crate::sql;
use crate::statement::{Group, GroupWrite, Selector};
use crate::stream::{Column, Columns, values};

#[derive(Debug)]
pub(crate) struct GroupPlan {
    /// With the session's keyspace, if it is a bare name.
    pub selector: Selector,
    /// Each shard that may have a member, with a filter for the name or the tag.
    pub reads: Vec<ShardRead>,
    /// The shards after EXCEPT SHARD. They are never contacted.
    pub left_out: Vec<Arc<ShardSpec>>,
    /// What to read of the members.
    pub columns: Columns,
}

/// The plan of START, STOP or TAGS.
#[derive(Debug)]
pub(crate) struct GroupWritePlan {
    pub members: GroupPlan,
    pub column: Column,
    pub value: String,
    /// The columns that must not have changed between the read and the commit.
    pub compared: Columns,
}

/// A subject means the same in every session: the database only supplies the keyspace of a bare name.
pub(crate) fn plan_group(group: &Group, columns: Columns, scope: &Scope) -> Result<GroupPlan> {
    let places = group.except.iter().map(|name| scope.place(name)).collect::<Result<Vec<_>>>()?;
    let (left_out, asked): (Vec<_>, Vec<_>) =
        scope.visible().cloned().partition(|shard| places.iter().any(|it| it.holds(shard)));
    let (mut selector, mut columns) = (group.selector.clone(), columns.with(Column::Workflow));
    match &mut selector {
        Selector::Named { keyspace: keyspace @ None, .. } => {
            *keyspace =
                scope.database.map(|it| scope.place(it)).transpose()?.and_then(|it| it.keyspace);
        }
        Selector::Named { .. } => {}
        Selector::Tagged(_) => columns = columns.with(Column::Tags),
    }
    let read = |shard: &Arc<ShardSpec>| {
        let filter = match &selector {
            Selector::Named { keyspace: Some(it), .. } if *it != shard.keyspace => return None,
            Selector::Named { name, .. } => {
                let key = WorkflowKey { keyspace: shard.keyspace.clone(), name: name.clone() };
                Filter::of(&[key].into(), shard)
            }
            Selector::Tagged(tag) => {
                Filter { or_tagged: Some(tag.clone()), ..Filter::workflows(Some([].into())) }
            }
        };
        Some(ShardRead { shard: shard.clone(), filter })
    };
    let reads = asked.iter().filter_map(read).collect();
    Ok(GroupPlan { selector, reads, left_out, columns })
}

pub(crate) fn plan_group_write(
    GroupWrite { group, column, value }: &GroupWrite,
    scope: &Scope,
) -> Result<GroupWritePlan> {
    check_constant(*column, Some(value), scope)?;
    let mut read = Columns::of(&[*column]);
    if matches!(group.selector, Selector::Tagged(_)) {
        read = read.with(Column::Tags);
    }
    let starts = *column == Column::State && !values::is_stop(*column, Some(value.as_bytes()));
    let (compared, gathered) = compared_and_gathered(read, &[*column], starts);
    let members = plan_group(group, gathered, scope)?;
    Ok(GroupWritePlan { members, column: *column, value: value.clone(), compared })
}

impl GroupPlan {
    /// The keyspace whose shards are all that it needs of the topology, if there is one.
    pub fn only_keyspace(&self) -> Option<&str> {
        match &self.selector {
            Selector::Named { keyspace, .. } => keyspace.as_deref(),
            Selector::Tagged(_) => None,
        }
    }
}

impl Display for GroupPlan {
    fn fmt(&self, f: &mut Formatter) -> std::fmt::Result {
        match &self.selector {
            Selector::Named { .. } => writeln!(f, "find the workflow")?,
            Selector::Tagged(_) => writeln!(
                f,
                "find the workflows that have the tag, or are due it, and read them whole"
            )?,
        }
        for read in &self.reads {
            writeln!(
                f,
                "  {}: {}",
                read.shard,
                shard_sql::streams(read, self.columns, Columns::default())
            )?;
        }
        self.left_out.iter().try_for_each(|shard| writeln!(f, "  {shard}: left out"))
    }
}

impl Display for GroupWritePlan {
    fn fmt(&self, f: &mut Formatter) -> std::fmt::Result {
        let Self { members, column, value, compared } = self;
        writeln!(
            f,
            "{members}assign {column} = {}, if unchanged: {}",
            sql::text(value),
            sql::list(compared.iter())
        )
    }
}
