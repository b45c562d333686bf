//! An upper bound on what a query makes a MySQL server hold, in memory and temporary files.
//!
//! The gathered rows give [`statistics`], and a [`walk`] over the query's [`shape`] turns those into
//! bounds on each step's rows and bytes. Whatever is not understood counts as large. Where the
//! bound is too high only because of a choice that MySQL might make, [`Restraints`] rule that
//! choice out: the query may then be slower, but it runs.

mod join;
mod relation;
mod scope;
pub(super) mod shape;
mod size;
mod statistics;
mod tally;
mod walk;

use self::statistics::Statistics;
use self::tally::HeldBytes;
use self::walk::{TooIntricate, Walk};
use super::ReadPlan;
use crate::error::{Error, Kind, Result, excerpt};
use crate::row::Grid;

const MIB: f64 = 1024.0 * 1024.0;
/// What no query may make a shard's server hold.
pub(crate) const SHARD_LIMIT_MIB: u32 = 512;

/// What a gathered row, each value and each byte of its JSON take: the packet, the parameter, two
/// trees and two tables. Measured were 100 MiB for 200,000 rows of one number, 271 MiB for 50,000
/// rows of ten short strings, and 254 MiB for 20,000 strings of 1,000 bytes.
const GATHERED_ROW: f64 = 256.0;
const GATHERED_VALUE: f64 = 224.0;
const GATHERED_BYTE: f64 = 14.0;
/// What a token of the query takes once parsed: 200 bytes in a long IN list.
const TOKEN: f64 = 400.0;
/// The values for `cte_max_recursion_depth` that are tried where the session's own is too high.
const LOWER_DEPTHS: [u64; 7] = [1000, 300, 100, 20, 8, 4, 2];

/// The session's variables that decide how much a query holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CostVariables {
    pub group_concat_bytes: u64,
    pub recursion_depth: u64,
}

/// The bounds of one query over its gathered rows.
pub(crate) struct Cost {
    /// The length of each source's rows as JSON, at most.
    pub json_bytes: Vec<usize>,
    /// The bytes of the result's longest row, at most.
    pub row_bytes: usize,
    /// How a shard's server can run it within [`SHARD_LIMIT_MIB`], or why it cannot.
    pub on_shard: Result<ServerLoad>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ServerLoad {
    /// The most that the server holds, under the restraints.
    pub mib: u32,
    pub restraints: Restraints,
}

/// What MySQL must be kept from doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Restraints {
    pub joins: Joins,
    /// Whether `COUNT(DISTINCT)` must keep its values in a table on disk, where they are packed.
    pub packed_distinct: bool,
    /// A lower `cte_max_recursion_depth` than the session's.
    pub recursion_depth: Option<u64>,
}

/// How MySQL may join, from the freest way to the one that holds least.
///
/// It takes every `JSON_TABLE` to have two rows, and so may begin with two large tables that no
/// condition links. A hash join then writes their whole product to files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Joins {
    #[default]
    AnyOrder,
    /// Each subquery is run on its own, which is quick if none reads a column from outside.
    SubqueriesApart,
    /// The tables of a subquery come after those of the SELECT around it.
    SubqueriesLast,
    WrittenOrder,
    /// No hash joins.
    NestedLoops,
}

/// What holds the most.
enum Culprit {
    Gathered,
    /// One row of the result.
    Row,
    /// A step that keeps many rows.
    Rows {
        step: &'static str,
        rows: f64,
        multiplied_by: Option<String>,
    },
    Aggregate {
        function: String,
        multiplied_by: String,
    },
    /// A function, or operators where the name is empty.
    Function(String),
    Intricate,
}

/// The outcome of one walk.
struct Bound {
    tally: HeldBytes,
    cause: Culprit,
    row_bytes: f64,
    recurs: bool,
    correlates: bool,
}

impl Cost {
    /// The cost over these rows of the plan's sources. Sources beyond them are taken to be empty.
    pub fn of(plan: &ReadPlan, relations: &[Grid], variables: CostVariables) -> Self {
        let empty = Grid::default();
        let rows = relations.iter().chain(std::iter::repeat(&empty));
        let sources: Vec<_> = plan
            .sources
            .iter()
            .zip(rows)
            .map(|(it, rows)| Statistics::of(&it.columns, rows))
            .collect();

        let bound = Bound::of(plan, &sources, variables);
        let with_lower_depth = |recursion_depth| {
            let mut load =
                Bound::of(plan, &sources, CostVariables { recursion_depth, ..variables }).load()?;
            load.restraints.recursion_depth = Some(recursion_depth);
            Some(load)
        };
        let mut depths = LOWER_DEPTHS
            .into_iter()
            .filter(|depth| bound.recurs && *depth < variables.recursion_depth);
        let load = bound.load().or_else(|| depths.find_map(with_lower_depth));
        Self {
            json_bytes: sources.iter().map(|it| it.json_bytes().ceil() as usize).collect(),
            row_bytes: if bound.row_bytes.is_nan() { usize::MAX } else { bound.row_bytes as usize },
            on_shard: load.ok_or_else(|| bound.refusal()),
        }
    }
}

impl Bound {
    fn of(plan: &ReadPlan, sources: &[Statistics], variables: CostVariables) -> Self {
        let table_at = |position| sources.get(*plan.source_at.get(&position)?);
        let mut walk = Walk::new(&plan.shape, &table_at, variables);
        let gathered = |it: &Statistics| {
            it.rows() * (GATHERED_ROW + GATHERED_VALUE * it.columns.len() as f64)
                + GATHERED_BYTE * it.json_bytes()
        };
        let gathered = sources.iter().map(gathered).sum();
        walk.hold(TOKEN * plan.shape.tokens as f64, || Culprit::Intricate);
        let row_bytes = walk.run().unwrap_or_else(|TooIntricate| {
            walk.hold(f64::INFINITY, || Culprit::Intricate);
            f64::INFINITY
        });
        walk.hold(gathered, || Culprit::Gathered);
        let Walk { tally, blame, recurs, correlates, .. } = walk;
        Self { tally, cause: blame.cause, row_bytes, recurs, correlates }
    }

    /// The load under the fewest restraints that keep it within the limit.
    fn load(&self) -> Option<ServerLoad> {
        let HeldBytes {
            bytes,
            distinct_trees,
            spill_in_any_order,
            spill_in_written_order,
            product,
        } = self.tally;
        let subqueries =
            if self.correlates { Joins::SubqueriesLast } else { Joins::SubqueriesApart };
        let spills = [
            (Joins::AnyOrder, spill_in_any_order + product.partial_joins()),
            (subqueries, spill_in_any_order),
            (Joins::WrittenOrder, spill_in_written_order),
            (Joins::NestedLoops, 0.0),
        ];
        let mut choices = spills.into_iter().flat_map(|it| [(it, false), (it, true)]);
        choices.find_map(|((joins, spill), packed_distinct)| {
            let mib = (bytes + spill + if packed_distinct { 0.0 } else { distinct_trees }) / MIB;
            let restraints = Restraints { joins, packed_distinct, recursion_depth: None };
            (mib < SHARD_LIMIT_MIB.into())
                .then_some(ServerLoad { mib: mib.ceil() as u32, restraints })
        })
    }

    fn refusal(&self) -> Error {
        const FEWER_ROWS: &str = "Name a workflow or a shard, select fewer columns";
        const OTHER_KEY: &str = "Join on stream_key, name a workflow or a shard";
        let (cause, remedy) = match &self.cause {
            Culprit::Gathered => {
                ("it takes that much to load the gathered rows".into(), FEWER_ROWS)
            }
            Culprit::Row => ("one row of its result is too long".into(), "Select shorter values"),
            Culprit::Rows { step, rows, multiplied_by: Some(join) } => {
                (format!("{join} may give {} rows, which {step} keeps", amount(*rows)), OTHER_KEY)
            }
            Culprit::Rows { step, rows, multiplied_by: None } => {
                (format!("{step} keeps {} rows, which may be long", amount(*rows)), FEWER_ROWS)
            }
            Culprit::Aggregate { function, multiplied_by } => {
                (format!("{function} keeps every row of {multiplied_by}"), OTHER_KEY)
            }
            Culprit::Function(name) => {
                let name = if name.is_empty() { "an expression" } else { name };
                (
                    format!("the value of {} may be very long", excerpt(name)),
                    "Compute shorter values",
                )
            }
            Culprit::Intricate => {
                ("it has too many parts".into(), "Use fewer tables and subqueries")
            }
        };
        too_costly(&cause, remedy)
    }
}

/// The refusal of a query that has reached the depth of [`Restraints::recursion_depth`].
pub(crate) fn too_deep(depth: u64) -> Error {
    too_costly(&format!("its recursive CTE goes on for more than {depth} rounds"), "End it sooner")
}

fn too_costly(cause: &str, remedy: &str) -> Error {
    Kind::TooBig.error(format!(
        "The query could make a shard's MySQL hold {SHARD_LIMIT_MIB} MiB or more: {cause}. \
         {remedy}, or set evaluator to a server that can spare it."
    ))
}

fn amount(rows: f64) -> String {
    if rows < 1e12 { format!("{rows:.0}") } else { "countless".into() }
}

fn quoted(name: &str) -> String {
    format!("`{}`", excerpt(name))
}
