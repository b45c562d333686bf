//! What decides how much a query holds: its joins, its subqueries and the sizes of its values.
//!
//! A [`Shape`] is the query with everything else left out. [`tree`] reads its structure from
//! sqlparser's tree, and [`value`] its expressions from the tokens, since the tree lacks the
//! arguments of functions. [`crate::plan::Cost`] puts numbers to it.

mod growth;
mod tree;
mod value;

pub(crate) use self::growth::Growth;
use crate::statement::{self, ColumnName, TableUse};

#[derive(Debug, Default)]
pub(crate) struct Shape {
    /// Every query after those inside it, so the last is the whole. Empty if it is not understood.
    pub queries: Vec<QueryShape>,
    pub tokens: usize,
}

/// A position in [`Shape::queries`].
pub(crate) type QueryId = usize;

#[derive(Debug, Default)]
pub(crate) struct QueryShape {
    pub ctes: Vec<Derived>,
    pub recursive: bool,
    /// The operands of UNION, EXCEPT and INTERSECT, or the rows of VALUES.
    pub terms: Vec<Term>,
    /// The ORDER BY, unless it is that of a single [`SelectShape`].
    pub order: Vec<ValueShape>,
    pub limit: Option<f64>,
}

#[derive(Debug)]
pub(crate) enum Term {
    Select(Box<SelectShape>),
    Query(QueryId),
}

#[derive(Debug, Default)]
pub(crate) struct SelectShape {
    pub items: Vec<ItemShape>,
    pub distinct: bool,
    pub from: Vec<Join>,
    /// What the WHERE requires of every row.
    pub filter: Vec<Equality>,
    /// The expressions of FROM, WHERE and HAVING, which are computed but not kept.
    pub conditions: Vec<ValueShape>,
    pub group: Vec<ValueShape>,
    pub rollup: bool,
    /// Whether MySQL groups by sorting all rows, and not in a table with a row for each group.
    pub sorts_groups: bool,
    /// How many window functions it calls.
    pub windows: usize,
    pub ordered: bool,
    /// The keys of its ORDER BY and of its windows.
    pub sort_keys: Vec<ValueShape>,
}

#[derive(Debug)]
pub(crate) enum ItemShape {
    /// `*`, or `table.*`.
    Wildcard(Option<String>),
    Value {
        value: ValueShape,
        name: Option<String>,
    },
}

/// A table, and how it is joined to those before it.
#[derive(Debug)]
pub(crate) struct Join {
    pub table: TableShape,
    pub kind: JoinKind,
    pub on: On,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Right,
}

#[derive(Debug)]
pub(crate) enum On {
    Equalities(Vec<Equality>),
    Using(Vec<String>),
    Natural,
}

#[derive(Debug)]
pub(crate) enum TableShape {
    /// A CTE, `dual`, or the table that has this [`Shape::position`].
    Named {
        name: String,
        alias: String,
        position: usize,
    },
    Derived {
        table: Derived,
        lateral: bool,
    },
    Json(JsonTable),
    Nested(Vec<Join>),
}

/// A derived table or a CTE.
#[derive(Debug)]
pub(crate) struct Derived {
    pub name: String,
    /// New names for the query's columns, if it gives any.
    pub columns: Vec<String>,
    pub query: QueryId,
}

#[derive(Debug)]
pub(crate) struct JsonTable {
    pub alias: String,
    pub document: ValueShape,
    pub columns: usize,
    /// The longest of its columns' defaults, at most.
    pub default_bytes: f64,
    /// The widest of its columns' types, at most.
    pub declared_bytes: f64,
    /// In how many rows one part of the document can appear.
    pub repeats: f64,
    /// Whether a row's values are repeated for the rows of a NESTED PATH.
    pub nested: bool,
}

/// A part of a condition that bounds how many rows pass.
#[derive(Debug)]
pub(crate) enum Equality {
    Columns(ColumnName, ColumnName),
    /// The column is one of so many strings, or else whole numbers.
    Constants {
        column: ColumnName,
        count: usize,
        text: bool,
    },
}

/// An expression, as far as the size of its value goes.
#[derive(Clone, Debug)]
pub(crate) enum ValueShape {
    /// A literal whole number, without its sign.
    Integer(f64),
    /// Literals of so many bytes.
    Bytes(f64),
    /// A column or an alias; or a keyword, which then matches neither.
    Name(ColumnName),
    Subquery(QueryId),
    Call(Box<CallShape>),
}

/// A function with its arguments, or operators with their operands.
#[derive(Clone, Debug)]
pub(crate) struct CallShape {
    /// Empty for operators.
    pub name: String,
    pub growth: Growth,
    pub arguments: Vec<ValueShape>,
    pub over: Over,
}

/// The rows that a call reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Over {
    Row,
    Group,
    /// A group, whose values MySQL keeps in a tree for DISTINCT or ORDER BY.
    SortedGroup,
    Window,
}

impl Shape {
    pub fn of(query: &statement::Query) -> Self {
        query.read(|tree, tokens| Self {
            queries: tree::read(tree, tokens).unwrap_or_default(),
            tokens: tokens.len(),
        })
    }

    /// What tells this use of a table from all others in its query.
    pub fn position(table: &TableUse) -> usize {
        table.tokens.start
    }
}

impl On {
    /// How many pairs of columns it may compare, of so many columns.
    pub fn comparisons(&self, columns: usize) -> usize {
        match self {
            Self::Equalities(equalities) => equalities.len(),
            Self::Using(names) => names.len(),
            Self::Natural => columns,
        }
    }
}

impl TableShape {
    /// Whether its rows depend on the row of the tables before it.
    pub fn is_lateral(&self) -> bool {
        match self {
            Self::Named { .. } => false,
            Self::Derived { lateral, .. } => *lateral,
            Self::Json(_) => true,
            Self::Nested(joins) => joins.iter().any(|join| join.table.is_lateral()),
        }
    }
}

/// Takes one step of a recursion over a query, on a new piece of stack if little is left.
pub(crate) fn with_stack<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 1 << 20, step)
}
