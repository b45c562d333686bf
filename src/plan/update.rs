//! The plan of an UPDATE: the read that resolves it, and the columns that it assigns.

use super::guard::Guard;
use super::naming::Naming;
use super::select::{compared_columns, plan_sources};
use super::{NamedWorkflow, ReadPlan, Scope, Shortcut};
use crate::catalog::Table;
use crate::cluster::Role;
use crate::error::{Result, bail, excerpt};
use crate::row::{Output, Row};
use crate::statement::{Assignment, Update};
use crate::stream::{Column, Columns, Stream, Surroundings, values};

#[derive(Debug)]
pub(crate) struct UpdatePlan {
    /// Gives `stream_key`, then a new value for each of [`UpdatePlan::assigned`]. Its first source
    /// is the table that is updated.
    pub read: ReadPlan,
    pub assigned: Vec<Column>,
    /// The columns that must not have changed between the read and the commit.
    pub compared: Columns,
    /// The columns to gather from the table that is updated.
    pub gathered: Columns,
    pub named: Vec<NamedWorkflow>,
    /// The most streams that may match.
    limit: Option<u64>,
    /// Only if it may start a stream.
    naming: Option<Naming>,
}

impl UpdatePlan {
    /// Refuses a LIMIT that would leave some of the matching streams out.
    pub fn check_limit(&self, matched: usize) -> Result<()> {
        match self.limit {
            Some(limit) if matched as u64 > limit => bail!(
                NotSupported,
                "LIMIT {limit} would change only some of the {matched} streams that match. Name the \
                 streams, as in AND stream_key = 'customer/-80/1', or leave out the LIMIT."
            ),
            _ => Ok(()),
        }
    }

    /// Whether the WHERE names a stream's workflow.
    pub fn names_workflow_of(&self, stream: &Stream) -> bool {
        let name = stream.workflow();
        let from = self.named.partition_point(|named| *named.name < *name);
        let mut namesakes = self.named[from..].iter().take_while(|named| named.name == name);
        namesakes.any(|named| named.may_be_in(&stream.shard.keyspace))
    }

    /// Whether a start names the stream in this row of its table, or that stream's workflow.
    pub fn names(&self, row: Row) -> bool {
        self.naming.as_ref().is_some_and(|naming| naming.names(row) == Some(true))
    }

    /// The keyspace whose shards are all that it needs of the topology, if there is one.
    pub fn only_keyspace(&self) -> Option<&str> {
        let mut keyspaces = self.read.sources.iter().map(|it| it.route.only_keyspace.as_deref());
        let first = keyspaces.next()??;
        let alone = keyspaces.all(|other| other == Some(first));
        (alone && !self.assigned.contains(&Column::Cell)).then_some(first)
    }
}

pub(crate) fn plan_update(update: &Update, scope: &Scope) -> Result<UpdatePlan> {
    let mut sources = plan_sources(&update.query, scope, true)?;
    let target = match sources.list.first_mut().filter(|_| update.query.tables[0].select == 0) {
        Some(target) if target.table == Some(Table::Streams) => target,
        _ => bail!(Denied, "The table is read-only. Only _vt.vreplication can be updated."),
    };
    let assigned = plan_assignments(&update.assignments, scope)?;
    let guard = Guard::new(update, &target.place);
    guard.check(scope.safe_updates || scope.user.role < Role::Operator)?;
    // A typo, or a primary that has been replaced, must not pass for a tablet with no such stream.
    scope.require_tablets(&guard.named_tablets())?;

    let may_start = |(column, assignment): (&Column, &Assignment)| {
        *column == Column::State
            && !assignment.constant.as_ref().is_some_and(|it| it.eq_ignore_ascii_case("Stopped"))
    };
    let starts = assigned.iter().zip(&update.assignments).any(may_start);
    let naming = starts.then(|| Naming::of(guard.condition, &target.columns, &guard));
    let (compared, gathered) = compared_and_gathered(target.stream_columns(), &assigned, starts);
    if needs_operator(&assigned) {
        target.route = std::mem::take(&mut target.route).with_siblings(scope.shards);
    }

    let constant = |it: &Assignment| Some(Output::Constant(it.constant.as_deref()?.into()));
    let key = target.columns.iter().position(|column| column.name == Column::StreamKey.name());
    let outputs =
        [key.map(Output::Column)].into_iter().chain(update.assignments.iter().map(constant));
    let outputs = outputs.collect::<Option<_>>().filter(|_| scope.shortcuts);
    let shortcut = outputs.and_then(|outputs| Shortcut::of_update(&update.query, target, outputs));
    let (named, limit) = (guard.named_workflows(), update.limit);
    Ok(UpdatePlan {
        read: ReadPlan::new(&update.query, sources, shortcut)?,
        assigned,
        compared,
        gathered,
        named,
        limit,
        naming,
    })
}

fn needs_operator(assigned: &[Column]) -> bool {
    assigned.iter().any(|column| column.writer() == Some(Role::Operator))
}

/// The columns that a write compares at its commit, and those that it gathers. `read` are those by
/// which it selects, and `starts` says whether it may start a stream.
pub(super) fn compared_and_gathered(
    read: Columns,
    assigned: &[Column],
    starts: bool,
) -> (Columns, Columns) {
    let read = read.union(Columns::of(assigned));
    let mut compared = compared_columns(read);
    if needs_operator(assigned) {
        compared = compared.with(Column::Protected);
    }
    let gathered = read.union(compared).with(Column::Workflow);
    // The source says whether a start can last.
    (compared, if starts { gathered.with(Column::Source) } else { gathered })
}

fn plan_assignments(assignments: &[Assignment], scope: &Scope) -> Result<Vec<Column>> {
    let mut assigned = Vec::new();
    for assignment in assignments {
        let Some(column) = Column::named(&assignment.column) else {
            bail!(
                UnknownColumn,
                "Unknown column '{}' in 'field list'",
                excerpt(&assignment.column)
            );
        };
        if column.is_moving() {
            bail!(
                ColumnDenied,
                "Column '{column}' is the stream's to write; nothing changed. Assign only what you \
                 change: save(update_fields=[...]) in Django, @DynamicUpdate in Hibernate, \
                 Updates in GORM."
            );
        }
        // Where a row has no `config`, MySQL would make no change of this, and the answer be OK.
        if column == Column::Options && assignment.has_config_path {
            return Err(values::denied(column, scope.user));
        }
        if assigned.contains(&column) {
            bail!(NotSupported, "Column '{column}' is assigned twice. Assign it once.");
        }
        // MySQL would give the later expression the new value, and the SELECT gives it the old.
        let inputs = assignment.reads.inputs();
        if let Some(earlier) =
            assigned.iter().find(|it| !it.inputs().intersection(inputs).is_empty())
        {
            bail!(
                NotSupported,
                "The value of '{column}' reads '{earlier}', which is assigned before it. Put \
                 '{column}' first, or use two statements."
            );
        }
        assigned.push(column);
    }
    // A single assignment is checked before any shard is asked. Several are not: an ORM saves every
    // column, and a value that may not be written is harmless if the column has it already.
    if let ([column], [assignment]) = (&assigned[..], assignments) {
        check_constant(*column, assignment.constant.as_deref(), scope)?;
    }
    Ok(assigned)
}

/// Checks the user's right to a column, and its new value if that is known.
pub(super) fn check_constant(column: Column, value: Option<&str>, scope: &Scope) -> Result<()> {
    let Some(role) = column.writer() else { return Ok(()) };
    if scope.user.role < role {
        return Err(values::denied(column, scope.user));
    }
    if let Some(value) = value {
        values::validate(column, Some(value.as_bytes()), Surroundings::UNKNOWN)?;
    }
    Ok(())
}
