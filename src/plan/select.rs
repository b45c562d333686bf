//! The plan of a query: which rows and columns stand for each of its tables.

use std::collections::BTreeMap;

use super::cost::shape::Shape;
use super::evaluator_sql::cte_name;
use super::history::Take;
use super::local::Predicate;
use super::route::{Dimension, Restriction};
use super::{Place, Route, Scope, Shortcut, history, ids};
use crate::catalog::Table;
use crate::change::Selection;
use crate::error::{Result, bail};
use crate::row::{ColumnDef, Field, Row, Warning};
use crate::statement::{ColumnName, Query, Select, TableUse, With};
use crate::stream::{Column, Columns};

#[derive(Debug)]
pub(crate) struct ReadPlan {
    pub sources: Vec<Source>,
    /// How to answer without the evaluator, where that can be done.
    pub shortcut: Option<Shortcut>,
    /// What the client should know of the query, whatever its rows are.
    pub warning: Option<Warning>,
    pub(super) with: With,
    /// The client's query, on the sources' CTEs. Empty if there is a shortcut.
    pub(super) body: String,
    /// Empty too if there is a shortcut.
    pub(super) shape: Shape,
    /// The source of the table at each [`Shape::position`].
    pub(super) source_at: BTreeMap<usize, usize>,
}

/// The sources of a query.
pub(super) struct Sources {
    pub list: Vec<Source>,
    /// The position in the list for each of the query's uses of a table.
    of_use: Vec<usize>,
}

impl ReadPlan {
    pub(super) fn new(query: &Query, sources: Sources, shortcut: Option<Shortcut>) -> Result<Self> {
        let Sources { list: sources, of_use } = sources;
        let (body, shape) = match shortcut {
            Some(_) => Default::default(),
            None => (query.sql(|at| cte_name(of_use[at]))?, Shape::of(query)),
        };
        let plan = Self {
            sources,
            shortcut,
            warning: None,
            with: query.with,
            body,
            shape,
            source_at: query.tables.iter().map(Shape::position).zip(of_use).collect(),
        };
        Ok(Self { warning: ids::warning(query, &plan), ..plan })
    }
}

/// The rows that stand for a table.
#[derive(Debug)]
pub(crate) struct Source {
    /// `None` for the listing of a SHOW.
    pub table: Option<Table>,
    pub place: Place,
    /// The columns that the query may read, in the table's order.
    pub columns: Vec<ColumnDef>,
    pub route: Route,
    /// The only changes that matter, for the journal's tables.
    pub changes: Selection,
    /// How many of those the answer needs, if not all.
    pub take: Option<Take>,
    /// For each use of the table, a test that every row that it selects passes.
    uses: Vec<Predicate>,
}

pub(crate) fn plan_select(query: &Query, scope: &Scope) -> Result<ReadPlan> {
    let mut sources = plan_sources(query, scope, false)?;
    let shortcut = scope.shortcuts.then(|| Shortcut::of(query, sources.list.first())).flatten();
    for (at, source) in sources.list.iter_mut().enumerate() {
        if !scope.shortcuts || source.table != Some(Table::Changes) {
            continue;
        }
        let mut uses = query.tables.iter().zip(&sources.of_use).filter(|(_, of)| **of == at);
        source.take = match (&shortcut, &query.plain) {
            (Some(_), Some(plain)) => Take::of(plain, &source.changes),
            _ => uses.all(|(used, _)| query.takes_only_max_id(used)).then_some(Take::NEWEST),
        };
    }
    ReadPlan::new(query, sources, shortcut)
}

/// The plan of a WAIT's condition. The members' rows stand for its first source.
pub(crate) fn plan_condition(query: &Query, scope: &Scope) -> Result<ReadPlan> {
    ReadPlan::new(query, plan_sources(query, scope, true)?, None)
}

/// The plan of a SHOW's WHERE, over a listing with these columns.
pub(crate) fn plan_listing(query: &Query, columns: &[ColumnDef]) -> Result<ReadPlan> {
    if query.tables.len() > 1 {
        bail!(NotSupported, "The WHERE of a SHOW cannot read tables. Use information_schema.");
    }
    let source = Source {
        table: None,
        place: Place::default(),
        columns: columns.to_vec(),
        route: Route::default(),
        changes: Selection::default(),
        take: None,
        uses: Vec::new(),
    };
    ReadPlan::new(query, Sources { list: vec![source], of_use: vec![0; query.tables.len()] }, None)
}

/// Gives each table one source, however often it is used. With `first_apart`, the first use has
/// one to itself.
pub(super) fn plan_sources(query: &Query, scope: &Scope, first_apart: bool) -> Result<Sources> {
    let tablet = query.tablet.as_ref().map(|alias| scope.tablet(&alias.to_string())).transpose()?;
    let mut found = Vec::new();
    for table in &query.tables {
        let (table, place) = scope.table(&table.name)?;
        found.push((table, tablet.clone().unwrap_or(place)));
    }
    let shared_from = usize::from(first_apart);
    let first_use = |at: usize| (shared_from..at).find(|&it| found[it] == found[at]).unwrap_or(at);
    let firsts: Vec<_> = (0..found.len()).filter(|&at| first_use(at) == at).collect();

    let mut sources = Vec::new();
    for &first in &firsts {
        let (table, place) = found[first].clone();
        let uses =
            (0..found.len()).filter(|&at| first_use(at) == first).map(|at| &query.tables[at]);
        let columns = columns_read(query, table);
        let use_of = |used| Use { query, found: &found, used, table };
        let restriction =
            Restriction::Any(uses.clone().map(|it| use_of(it).restriction()).collect());
        let mut route = match table.is_on_shards() {
            true => Route::new(&restriction, &place, scope.visible()),
            false => Route::default(),
        };
        if table == Table::Streams && columns.iter().any(|it| it.name == Column::Protected.name()) {
            route = route.with_siblings(scope.shards);
        }
        let of_journal = uses.clone().filter(|_| table.is_in_journal());
        let changes = of_journal.map(|used| use_of(used).selection()).reduce(Selection::or);
        let changes = changes.unwrap_or_default();
        let uses = uses.map(|used| use_of(used).predicate(&columns)).collect();
        sources.push(Source {
            table: Some(table),
            place,
            columns,
            route,
            changes,
            take: None,
            uses,
        });
    }
    check_joins(query, &sources)?;
    let source_of = |at| firsts.partition_point(|&first| first < first_use(at));
    Ok(Sources { list: sources, of_use: (0..found.len()).map(source_of).collect() })
}

fn columns_read(query: &Query, table: Table) -> Vec<ColumnDef> {
    let (all, names) = (table.definition().columns, Vec::from_iter(query.names()));
    let read = |column: &ColumnDef| {
        query.reads_all || names.iter().any(|name| name.eq_ignore_ascii_case(column.name))
    };
    // A table has at least one column, if only to be counted.
    Some(all.iter().copied().filter(read).collect::<Vec<_>>())
        .filter(|columns| !columns.is_empty())
        .unwrap_or_else(|| all[..1].to_vec())
}

fn check_joins(query: &Query, sources: &[Source]) -> Result<()> {
    let details = |source: &Source| matches!(source.table, Some(Table::Log | Table::CopyState));
    let mut shards = sources.iter().flat_map(|source| &source.route.reads).map(|read| &read.shard);
    let first = shards.next();
    let several = shards.any(|shard| Some(shard) != first);
    if query.mixes_shards && query.tables.len() > 1 && several && sources.iter().any(details) {
        bail!(
            Ambiguous,
            "Ids repeat from shard to shard, so matching vrepl_id with an id would mix streams. \
             Join on stream_key."
        );
    }
    Ok(())
}

/// The columns of a matched stream that a COMMIT checks, after a query that read `read`: those
/// that operators set, and never those that a stream keeps moving.
pub(crate) fn compared_columns(read: Columns) -> Columns {
    let compared = |column| match column {
        Column::Status => Some(Column::State),
        Column::Source => Some(Column::OnDdl),
        Column::Protected => Some(column),
        _ => column.writer().map(|_| column),
    };
    read.iter().filter_map(compared).collect()
}

/// One use of a table in a query.
struct Use<'a> {
    query: &'a Query,
    /// The table of each of the query's uses.
    found: &'a [(Table, Place)],
    used: &'a TableUse,
    table: Table,
}

impl Use<'_> {
    fn select(&self) -> &Select {
        &self.query.selects[self.used.select]
    }

    fn owns(&self, column: &ColumnName) -> bool {
        column.table.as_ref().map_or(self.select().one_table, |table| *table == self.used.alias)
    }

    fn predicate(&self, columns: &[ColumnDef]) -> Predicate {
        Predicate::of(&self.select().condition, columns, &|column| self.owns(column))
    }

    fn restriction(&self) -> Restriction {
        Restriction::of(&self.select().condition, &|column| match self.owns(column) {
            true => dimension(self.table, &column.name),
            false => self.linked_dimension(column),
        })
    }

    /// A condition on another table restricts this one too, where a join makes the two agree.
    fn linked_dimension(&self, column: &ColumnName) -> Option<Dimension> {
        let other = self.joined_table(column, |other, name| {
            (name == column.name || name == "stream_key")
                && dimension(self.table, name).is_some()
                && dimension(self.table, name) == dimension(other, name)
        });
        dimension(other?, &column.name)
    }

    /// The same holds between a change and its streams.
    fn selection(&self) -> Selection {
        let is_of_same_change = |other: Table, name: &str| {
            name == "change_id" && other.is_in_journal() && other != self.table
        };
        history::selection(&self.select().condition, &|column| match self.owns(column) {
            true => Some(self.table),
            false => self.joined_table(column, is_of_same_change),
        })
    }

    /// The other table that a column is of, if it is joined with this one on a column that `counts`.
    fn joined_table(
        &self,
        column: &ColumnName,
        counts: impl Fn(Table, &str) -> bool,
    ) -> Option<Table> {
        let (alias, own) = (column.table.as_ref()?, &self.used.alias);
        let is_other = |it: &TableUse| it.select == self.used.select && it.alias == *alias;
        let (other, _) = self.found[self.query.tables.iter().position(is_other)?];
        let links = |(a, b, name): &(String, String, String)| {
            ((a, b) == (alias, own) || (b, a) == (alias, own)) && counts(other, name)
        };
        self.select().links.iter().any(links).then_some(other)
    }
}

/// The part of a row's identity that a column is.
fn dimension(table: Table, column: &str) -> Option<Dimension> {
    use Table::*;
    table.definition().position(column)?;
    Some(match (table, column) {
        (Streams, "id") | (Log | CopyState, "vrepl_id") => Dimension::Id,
        (Changes | ChangeStreams | Information(_), _) => return None,
        (_, "keyspace") => Dimension::Keyspace,
        (_, "shard") => Dimension::Shard,
        (_, "tablet") => Dimension::Tablet,
        (_, "stream_key") => Dimension::Key,
        (_, "workflow") => Dimension::Workflow,
        _ => return None,
    })
}

impl Source {
    /// The columns of `_vt.vreplication` that the rows are, or are made from.
    pub fn stream_columns(&self) -> Columns {
        let behind = |column: &ColumnDef| self.table.map(|it| it.stream_columns(column.name));
        self.columns.iter().filter_map(behind).fold(Columns::default(), Columns::union)
    }

    pub fn column_names(&self) -> Vec<&'static str> {
        self.columns.iter().map(|column| column.name).collect()
    }

    /// Whether the query may select this row.
    pub fn may_select(&self, row: Row) -> bool {
        self.uses.iter().any(|predicate| predicate.admits(row))
    }

    /// Describes a column that a result has just as it is.
    pub fn field(&self, at: usize, alias: &str, heading: &str) -> Field {
        let mut field = Field::of_column(&self.columns[at], self.table.map(Table::definition));
        if let (Some(keyspace), b"_vt") = (&self.place.keyspace, &*field.schema) {
            field.schema = keyspace.clone().into_bytes().into();
        }
        field.aliased(alias, heading)
    }
}
