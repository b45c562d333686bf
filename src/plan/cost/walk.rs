//! Follows a query's [`Shape`] from its tables to its result, and tallies what each step holds.

use std::collections::HashSet;
use std::mem::{replace, take};

use super::join::Joining;
use super::relation::{COUNTLESS, ColumnBound, GatheredColumn, Relation};
use super::scope::NameScope;
use super::shape::{
    CallShape, Derived, Equality, Growth, ItemShape, Join, JoinKind, JsonTable, Over, QueryId,
    QueryShape, SelectShape, Shape, TableShape, Term, ValueShape, with_stack,
};
use super::size::{Size, ValueKind};
use super::statistics::Statistics;
use super::tally::{Blame, HeldBytes, sort_bytes, table_bytes};
use super::{CostVariables, Culprit};

/// MySQL parses a CTE again for each use, and opens tables for it: 40 KiB for each use of a table.
const TABLE_USE: f64 = 128.0 * 1024.0;
/// How often a function's result is held. `regexp_replace` keeps its input and output in UTF-16,
/// and `json_arrayagg` its tree, the binary form and the text.
const RESULT_COPIES: f64 = 4.0;
/// The tree of a byte of JSON or XML: 61 bytes for `[[[[[]]]]]`, the worst that was found.
const PARSED_BYTE: f64 = 64.0;
/// What the steps of a tag function hold for a byte of its list: two regular expressions and the
/// functions around them, over text that is padded to more than twice its length. It took 35 for `a,a,a`.
const TAGS_BYTE: f64 = 48.0;
/// The most work that one walk may be, in comparisons of names, and how much more for each token.
const MOST_STEPS: usize = 2_000_000;
const STEPS_PER_TOKEN: usize = 200;

/// The query is too intricate to follow to its end.
pub(super) struct TooIntricate;

type Walked<T> = std::result::Result<T, TooIntricate>;
type Outer<'s, 'a> = Option<&'s NameScope<'s, 'a>>;

pub(super) struct Walk<'a> {
    shape: &'a Shape,
    /// The statistics of the table at a [`Shape::position`].
    table_at: &'a dyn Fn(usize) -> Option<&'a Statistics<'a>>,
    variables: CostVariables,
    pub tally: HeldBytes,
    pub blame: Blame,
    /// Whether the query has a CTE that reads itself.
    pub recurs: bool,
    /// Whether a subquery reads a column from outside.
    pub correlates: bool,
    /// The CTEs that are visible, the innermost last.
    ctes: Vec<Cte<'a>>,
    aggregates: Aggregates,
    table_uses: usize,
    steps: usize,
}

/// What the aggregates and window functions of the current SELECT do to its rows.
#[derive(Default)]
struct Aggregates {
    /// The values that each row carries for them.
    carried: Vec<Size>,
    /// Whether one is sure to be this SELECT's, which without GROUP BY then has one row.
    fold: bool,
}

struct Cte<'a> {
    name: &'a str,
    relation: Relation<'a>,
    /// What each use of it holds.
    tally: HeldBytes,
    used: bool,
}

impl<'a> Walk<'a> {
    pub fn new(
        shape: &'a Shape,
        table_at: &'a dyn Fn(usize) -> Option<&'a Statistics<'a>>,
        variables: CostVariables,
    ) -> Self {
        Self {
            shape,
            table_at,
            variables,
            tally: HeldBytes::EMPTY,
            blame: Blame::new(),
            recurs: false,
            correlates: false,
            ctes: Vec::new(),
            aggregates: Aggregates::default(),
            table_uses: 0,
            steps: 0,
        }
    }

    /// Walks the whole query, and returns the bytes of its result's longest row.
    pub fn run(&mut self) -> Walked<f64> {
        let whole = self.shape.queries.len().checked_sub(1).ok_or(TooIntricate)?;
        let result = self.query(whole, None)?;
        let row: f64 = result.columns.iter().map(|column| column.size.longest + 10.0).sum();
        // In the packet, and in the buffer that it is sent from.
        self.hold(2.0 * row, || Culprit::Row);
        Ok(row)
    }

    pub fn hold(&mut self, bytes: f64, cause: impl FnOnce() -> Culprit) {
        self.tally.bytes += bytes;
        self.blame.note(bytes, cause);
    }

    /// Holds bytes that grow with a relation's rows.
    fn hold_rows(&mut self, bytes: f64, relation: &Relation, step: &'static str) {
        self.hold(bytes, || Culprit::Rows {
            step,
            rows: relation.rows,
            multiplied_by: relation.multiplied_by.as_deref().map(str::to_owned),
        });
    }

    fn store(&mut self, relation: &Relation, step: &'static str) {
        self.hold_rows(table_bytes(relation.rows, relation.width()), relation, step);
    }

    fn work(&mut self, steps: usize) -> Walked<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > MOST_STEPS + STEPS_PER_TOKEN * self.shape.tokens {
            Err(TooIntricate)
        } else {
            Ok(())
        }
    }

    /// Takes a step, and returns what it holds instead of adding that to the tally.
    fn apart<T>(&mut self, step: impl FnOnce(&mut Self) -> Walked<T>) -> Walked<(T, HeldBytes)> {
        let before = replace(&mut self.tally, HeldBytes::EMPTY);
        let result = step(self)?;
        Ok((result, replace(&mut self.tally, before)))
    }

    fn query(&mut self, id: QueryId, outer: Outer<'_, 'a>) -> Walked<Relation<'a>> {
        self.query_with(id, outer, |walk, query| walk.terms(&query.terms, outer))
    }

    /// A query whose rows, before its ORDER BY and LIMIT, `body` gives.
    fn query_with(
        &mut self,
        id: QueryId,
        outer: Outer<'_, 'a>,
        body: impl FnOnce(&mut Self, &'a QueryShape) -> Walked<Relation<'a>>,
    ) -> Walked<Relation<'a>> {
        let (query, visible) = (&self.shape.queries[id], self.ctes.len());
        for cte in &query.ctes {
            let (relation, tally) = self.apart(|walk| walk.derived(cte, query.recursive, outer))?;
            self.ctes.push(Cte { name: &cte.name, relation, tally, used: false });
        }
        let mut relation = body(self, query)?;
        if query.terms.len() > 1 {
            self.store(&relation, "UNION");
        }
        if !query.order.is_empty() {
            let keys = self.keys(&query.order, &NameScope::new(&relation, outer))?;
            self.hold_rows(sort_bytes(&relation, &keys), &relation, "ORDER BY");
        }
        if let Some(limit) = query.limit {
            relation.limit(limit);
            relation = relation.materialized();
        }
        self.ctes.truncate(visible);
        Ok(relation)
    }

    /// EXCEPT and INTERSECT hold and give no more than UNION ALL does.
    fn terms(&mut self, terms: &'a [Term], outer: Outer<'_, 'a>) -> Walked<Relation<'a>> {
        let (first, others) = terms.split_first().ok_or(TooIntricate)?;
        let first = self.term(first, outer)?;
        others.iter().try_fold(first, |all, term| Ok(all.union(self.term(term, outer)?)))
    }

    fn term(&mut self, term: &'a Term, outer: Outer<'_, 'a>) -> Walked<Relation<'a>> {
        let relation = match term {
            Term::Select(select) => with_stack(|| self.select(select, outer))?,
            Term::Query(id) => with_stack(|| self.query(*id, outer))?,
        };
        self.work(100 + relation.columns.len())?;
        Ok(relation)
    }

    /// A derived table or a CTE. MySQL may merge it into its SELECT, but is taken not to.
    fn derived(
        &mut self,
        table: &'a Derived,
        recursive: bool,
        outer: Outer<'_, 'a>,
    ) -> Walked<Relation<'a>> {
        let mut relation = self.query_with(table.query, outer, |walk, query| match recursive {
            true => walk.recursion(table, &query.terms, outer),
            false => walk.terms(&query.terms, outer),
        })?;
        rename(&mut relation, table);
        self.store(&relation, "a derived table");
        Ok(relation)
    }

    /// Runs the terms that read a recursive CTE on the rows of the round before, as MySQL does.
    fn recursion(
        &mut self,
        cte: &'a Derived,
        terms: &'a [Term],
        outer: Outer<'_, 'a>,
    ) -> Walked<Relation<'a>> {
        let (own, relation) = (self.ctes.len(), Relation::new(1.0, Vec::new()));
        self.ctes.push(Cte { name: &cte.name, relation, tally: HeldBytes::EMPTY, used: false });
        let mut anchors = 0;
        while anchors < terms.len() {
            self.apart(|walk| walk.term(&terms[anchors], outer))?;
            if self.ctes[own].used {
                break;
            }
            anchors += 1;
        }
        let (anchors, steps) = terms.split_at(anchors.max(1));
        let mut all = self.terms(anchors, outer)?;
        if !steps.is_empty() {
            self.recurs = true;
            all.settle_order();
            all.forget_origins();
            rename(&mut all, cte);
            let (mut round, mut most) = (all.clone(), HeldBytes::EMPTY);
            for _ in 0..=self.variables.recursion_depth {
                self.ctes[own].relation = round.materialized();
                let (next, tally) = self.apart(|walk| walk.terms(steps, outer))?;
                most = most.max(tally);
                round = next.named_like(&all);
                all = all.union(round.clone());
                if all.rows >= COUNTLESS {
                    break;
                }
            }
            self.tally = self.tally.plus(most);
            all.multiplied_by =
                Some(format!("the recursive CTE {}", super::quoted(&cte.name)).into());
        }
        self.ctes.truncate(own);
        Ok(all)
    }

    fn select(&mut self, select: &'a SelectShape, outer: Outer<'_, 'a>) -> Walked<Relation<'a>> {
        let mut input = self.joins(&select.from, &select.filter, outer)?;
        self.tally.spill_in_any_order += input.product.partial_joins();
        if outer.is_some() {
            // MySQL may make a hash join of a subquery.
            self.tally.spill_in_any_order += input.bytes();
        }
        self.correlates |= select.filter.iter().any(|equality| {
            let is_outer = |name| NameScope::new(&input, outer).is_outer(name);
            matches!(equality, Equality::Columns(a, b) if is_outer(a) || is_outer(b))
        });
        input.filter(&select.filter, |name| outer?.origin_of(name));

        let group_key = group_key(select, &input);
        let mut scope = NameScope::new(&input, outer);
        if let Some(key) = group_key.as_ref().filter(|it| it.iter().all(|origin| !origin.padded)) {
            scope.largest_group = input.most_alike(key);
        }
        let outside = take(&mut self.aggregates);
        let items = self.items(&select.items, scope)?;
        scope.items = &items;
        self.values(&select.conditions, &scope)?;
        let group_keys = self.keys(&select.group, &scope)?;
        let sort_keys = self.keys(&select.sort_keys, &scope)?;
        if group_key.is_none() {
            self.aggregates.carried.extend(&group_keys);
        }
        let Aggregates { carried, fold } = replace(&mut self.aggregates, outside);

        let selected = items.len();
        let mut rows = working_rows(input, items, carried);
        if !select.group.is_empty() {
            if select.sorts_groups {
                self.hold_rows(sort_bytes(&rows, &group_keys), &rows, "GROUP BY");
            }
            group_key.iter().for_each(|key| rows.group(key));
            self.store(&rows, "GROUP BY");
            if select.rollup {
                rows.rows *= select.group.len() as f64 + 1.0;
                rows.forget_origins();
            }
        } else if fold {
            rows.limit(1.0);
        }
        if select.windows > 0 {
            // Each sorts its input, keeps a partition, and stores its output.
            let each = sort_bytes(&rows, &sort_keys) + table_bytes(rows.rows, rows.width());
            self.hold_rows(select.windows as f64 * each, &rows, "a window function");
        }
        if select.ordered {
            self.hold_rows(sort_bytes(&rows, &sort_keys), &rows, "ORDER BY");
        }
        rows.columns.truncate(selected);
        rows.shuffled &= select.items.iter().any(|item| matches!(item, ItemShape::Wildcard(_)));
        if select.distinct {
            let key: Option<Vec<_>> = rows.columns.iter().map(|column| column.origin).collect();
            key.iter().for_each(|key| rows.group(key));
            self.store(&rows, "DISTINCT");
        }
        let merges = select.group.is_empty() && !select.distinct && !select.from.is_empty();
        Ok(if merges { rows } else { rows.materialized() })
    }

    fn items(
        &mut self,
        items: &'a [ItemShape],
        scope: NameScope<'_, 'a>,
    ) -> Walked<Vec<ColumnBound<'a>>> {
        let mut columns = Vec::with_capacity(items.len());
        for item in items {
            match item {
                ItemShape::Wildcard(table) => {
                    self.work(10 * scope.relation.columns.len())?;
                    columns.extend(scope.relation.wildcard(table.as_deref()));
                }
                ItemShape::Value { value, name } => {
                    let size = self.value(value, &NameScope { items: &columns, ..scope })?;
                    let origin = bare_origin(value, scope.relation);
                    columns.push(ColumnBound {
                        origin,
                        ..ColumnBound::computed(name.as_deref(), size)
                    });
                }
            }
        }
        Ok(columns)
    }

    /// Joins tables in the written order.
    fn joins(
        &mut self,
        joins: &'a [Join],
        filter: &[Equality],
        outer: Outer<'_, 'a>,
    ) -> Walked<Relation<'a>> {
        let Some((first, others)) = joins.split_first() else {
            return Ok(Relation::new(1.0, Vec::new()));
        };
        let mut left = self.table(&first.table, filter, outer)?;
        for Join { table, kind, on } in others {
            let (lateral, beside) = (table.is_lateral(), NameScope::new(&left, outer));
            let right = self.table(table, filter, if lateral { Some(&beside) } else { outer })?;
            let columns = left.columns.len() + right.columns.len();
            self.work(columns.saturating_mul(8 * (filter.len() + on.comparisons(columns) + 1)))?;

            // A hash join writes both of its sides to files. The tables of a side that is itself
            // a join are added one by one.
            let (before, after) =
                if *kind == JoinKind::Right { (&right, &left) } else { (&left, &right) };
            if after.product.tables > 1.0 {
                let product = before.clone().materialized().product.times(after.product);
                self.tally.spill_in_written_order += product.partial_joins();
            }
            for side in [before, after] {
                match side.product.tables > 1.0 {
                    true => self.tally.spill_in_written_order += side.bytes(),
                    false => self.hold_rows(side.bytes(), side, "a hash join"),
                }
            }
            left = Joining { kind: *kind, on, filter, lateral }.apply(left, right);
        }
        Ok(left)
    }

    fn table(
        &mut self,
        table: &'a TableShape,
        filter: &[Equality],
        outer: Outer<'_, 'a>,
    ) -> Walked<Relation<'a>> {
        let (mut relation, alias) = match table {
            TableShape::Nested(joins) => return with_stack(|| self.joins(joins, filter, outer)),
            TableShape::Named { name, alias, position } => match (self.table_at)(*position) {
                Some(statistics) => (Relation::gathered(statistics), alias),
                None => (self.cte(name)?, alias),
            },
            TableShape::Derived { table, .. } => (self.derived(table, false, outer)?, &table.name),
            TableShape::Json(table) => (self.json_table(table, outer)?, &table.alias),
        };
        self.work(relation.columns.len().saturating_mul(8 * (filter.len() + 1)))?;
        self.hold(TABLE_USE, || Culprit::Intricate);
        self.table_uses = relation.used_as(alias, self.table_uses);
        if !matches!(table, TableShape::Derived { .. }) {
            self.tally.product = self.tally.product.times(relation.product);
        }
        relation.filter(filter, |_| None);
        Ok(relation)
    }

    fn cte(&mut self, name: &str) -> Walked<Relation<'a>> {
        self.work(self.ctes.len())?;
        match self.ctes.iter_mut().rfind(|cte| cte.name.eq_ignore_ascii_case(name)) {
            // Whether letter case tells tables apart depends on the server.
            Some(cte) if cte.name != name => Err(TooIntricate),
            Some(cte) => {
                cte.used = true;
                self.tally = self.tally.plus(cte.tally);
                self.blame.note(cte.tally.bytes / 4.0, || Culprit::Intricate);
                Ok(cte.relation.clone())
            }
            None if name.eq_ignore_ascii_case("dual") => Ok(Relation::new(1.0, Vec::new())),
            None => Err(TooIntricate),
        }
    }

    /// The rows for one document. Its parsing is among the SELECT's conditions.
    fn json_table(&mut self, table: &'a JsonTable, outer: Outer<'_, 'a>) -> Walked<Relation<'a>> {
        let nothing = Relation::new(1.0, Vec::new());
        let document = self.value(&table.document, &NameScope::new(&nothing, outer))?;
        // A value and its comma take two bytes. In a document that the query builds, a node has more.
        let least = if document.kind == ValueKind::Json { Size::JSON_NODE } else { 2.0 };
        let parts = (document.longest / least).clamp(1.0, COUNTLESS);
        let value = Size::of_call(Growth::Parsed(4.0), &[document], 1.0).longest;
        let mean = if table.nested { value } else { value / parts };
        let size = Size::text(value + table.default_bytes, mean + table.default_bytes + 8.0);
        let size = Size { slot: size.slot.max(table.declared_bytes), ..size };
        let columns = vec![ColumnBound::computed(None, size); table.columns];
        let relation = Relation::new(parts * table.repeats, columns);
        self.store(&relation, "JSON_TABLE");
        Ok(relation)
    }

    fn values(&mut self, values: &'a [ValueShape], scope: &NameScope<'_, 'a>) -> Walked<Vec<Size>> {
        values.iter().map(|value| self.value(value, scope)).collect()
    }

    /// The keys of a GROUP BY or a sort, among which a number is the position of an item.
    fn keys(&mut self, keys: &'a [ValueShape], scope: &NameScope<'_, 'a>) -> Walked<Vec<Size>> {
        let selected = if scope.items.is_empty() { &scope.relation.columns } else { scope.items };
        let size = |key: &'a ValueShape| {
            let ValueShape::Integer(_) = key else { return self.value(key, scope) };
            self.work(selected.len())?;
            let sizes = selected.iter().map(|item| item.size);
            Ok(sizes.reduce(Size::either).unwrap_or(Size::NOTHING))
        };
        keys.iter().map(size).collect()
    }

    fn value(&mut self, value: &'a ValueShape, scope: &NameScope<'_, 'a>) -> Walked<Size> {
        Ok(match value {
            ValueShape::Integer(number) => Size::integer(*number),
            ValueShape::Bytes(bytes) => Size::text(*bytes, *bytes),
            ValueShape::Name(name) => {
                self.work(scope.columns())?;
                self.correlates |= scope.is_outer(name);
                scope.size_of(name)
            }
            ValueShape::Subquery(id) => {
                self.tally.spill_in_any_order += scope.relation.bytes();
                let result = self.query(*id, Some(scope))?;
                // For IN, MySQL may keep all of its rows.
                self.store(&result, "a subquery");
                let sizes = result.columns.iter().map(|column| column.size.at_longest());
                sizes.reduce(Size::or).unwrap_or(Size::NOTHING)
            }
            ValueShape::Call(call) => with_stack(|| self.call(call, scope))?,
        })
    }

    fn call(&mut self, call: &'a CallShape, scope: &NameScope<'_, 'a>) -> Walked<Size> {
        self.work(10 + call.arguments.len())?;
        let arguments = self.values(&call.arguments, scope)?;
        let all_rows = scope.outwards().map(|it| it.relation.rows).fold(1.0, f64::max);
        let mut size = Size::of_call(call.growth, &arguments, all_rows);
        if call.over != Over::Row {
            size = self.across_rows(call, &arguments, size, scope);
            self.aggregates.carried.push(size);
        }
        let input = |it: &Size| {
            it.longest
                * match call.growth {
                    Growth::Parsed(_) | Growth::Paths | Growth::Edited
                        if it.kind != ValueKind::Json =>
                    {
                        PARSED_BYTE
                    }
                    Growth::Tags => TAGS_BYTE,
                    _ => 2.0,
                }
        };
        let bytes = RESULT_COPIES * size.longest + arguments.iter().map(input).sum::<f64>();
        self.hold(bytes, || {
            match scope.outwards().find_map(|it| it.relation.multiplied_by.as_ref()) {
                Some(join) if call.over != Over::Row => Culprit::Aggregate {
                    function: call.name.clone(),
                    multiplied_by: join.to_string(),
                },
                _ => Culprit::Function(call.name.clone()),
            }
        });
        Ok(size)
    }

    /// The size of an aggregate or a window function, from its size for one row.
    fn across_rows(
        &mut self,
        call: &CallShape,
        arguments: &[Size],
        each: Size,
        scope: &NameScope,
    ) -> Size {
        // An aggregate of outer columns alone belongs to an outer SELECT.
        let is_constant =
            |it: &ValueShape| matches!(it, ValueShape::Integer(_) | ValueShape::Bytes(_));
        let is_own = scope.outer.is_none()
            || call.arguments.iter().all(is_constant)
            || call.arguments.iter().any(|it| scope.is_read_by(it));
        self.aggregates.fold |= is_own && call.over != Over::Window;
        let (rows, group) = match is_own {
            true if call.over == Over::Window => (scope.relation.rows, scope.relation.rows),
            true => (scope.relation.rows, scope.largest_group),
            false => [scope.outwards().map(|it| it.relation.rows).fold(1.0, f64::max); 2].into(),
        };
        let of_group = |size: Size| (size.longest * group).min(size.mean * rows);
        if call.over == Over::Window {
            self.aggregates.carried.extend(arguments);
        } else if call.over == Over::SortedGroup {
            // Two `varchar(1000)` took 8,000 bytes a row in COUNT, and 12,600 in GROUP_CONCAT.
            let values: f64 = arguments.iter().map(|it| of_group(*it)).sum();
            let tree = group * (arguments.iter().map(|it| it.slot).sum::<f64>() + 64.0);
            let mut bytes = table_bytes(group, values / group);
            match call.growth {
                Growth::TextOfRows => bytes += 2.0 * tree,
                _ => self.tally.distinct_trees += tree,
            }
            self.hold_rows(bytes, scope.relation, "DISTINCT or ORDER BY in an aggregate");
        }
        let longest = match call.growth {
            Growth::JsonOfRows => of_group(each),
            Growth::TextOfRows => of_group(each).min(self.variables.group_concat_bytes as f64),
            _ => each.longest,
        };
        let size = Size { longest, mean: each.mean.min(longest), ..each };
        if is_own && call.over != Over::Window { size } else { size.at_longest() }
    }
}

/// Gives a derived table's columns the names that it lists.
fn rename<'a>(relation: &mut Relation<'a>, table: &'a Derived) {
    if !table.columns.is_empty() {
        relation.settle_order();
    }
    for (column, name) in relation.columns.iter_mut().zip(&table.columns) {
        column.name = Some(name);
    }
}

/// The gathered column that a value is, if it is just one of the relation's columns.
fn bare_origin<'a>(value: &ValueShape, relation: &Relation<'a>) -> Option<GatheredColumn<'a>> {
    let ValueShape::Name(name) = value else { return None };
    relation.column(name)?.origin
}

/// The keys of a GROUP BY, if they are all gathered columns.
fn group_key<'a>(select: &SelectShape, input: &Relation<'a>) -> Option<Vec<GatheredColumn<'a>>> {
    const MOST_KEYS: usize = 64;
    let origin = |key: &ValueShape| {
        let ValueShape::Name(name) = key else { return None };
        if input.columns.iter().any(|column| column.may_be(name)) {
            return bare_origin(key, input);
        }
        select
            .items
            .iter()
            .find_map(|item| match item {
                ItemShape::Value { value, name: Some(alias) } if *alias == name.name => Some(value),
                _ => None,
            })
            .and_then(|value| bare_origin(value, input))
    };
    let plain = !select.rollup && select.group.len() <= MOST_KEYS;
    plain.then(|| select.group.iter().map(origin).collect())?
}

/// The rows that a SELECT groups and sorts: its items, and then whatever else they may carry.
fn working_rows<'a>(
    input: Relation<'a>,
    mut items: Vec<ColumnBound<'a>>,
    carried: Vec<Size>,
) -> Relation<'a> {
    let identity = |column: &ColumnBound| column.origin.map(|it| (it.table_use, it.column));
    let selected: HashSet<_> = items.iter().filter_map(identity).collect();
    let is_selected =
        |column: &ColumnBound| identity(column).is_some_and(|it| selected.contains(&it));
    items.extend(input.columns.into_iter().filter(|column| !is_selected(column)));
    items.extend(carried.into_iter().map(|size| ColumnBound::computed(None, size)));
    Relation { columns: items, ..input }
}
