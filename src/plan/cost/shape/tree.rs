//! Reads the structure of each query from the tree, the innermost first. Whatever it does not know
//! gives `None`.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use sqlparser::ast::{
    self, JoinConstraint, JoinOperator, SelectItem, SetExpr, TableFactor, Visit, Visitor,
};

use super::growth::most_repeats;
use super::value::{Subquery, ValueReader, split};
use super::{
    Derived, Equality, ItemShape, Join, JoinKind, JsonTable, On, QueryId, QueryShape, SelectShape,
    TableShape, Term, ValueShape,
};
use crate::statement::token::{Class, MODIFIERS, Token, closing, is_keyword, outermost};
use crate::statement::{Condition, Test, position};

const CLAUSES: &[&str] = &["from", "where", "group", "having", "window"];
const AFTER_SELECT: &[&str] = &["order", "limit", "union", "except", "intersect"];

pub(super) fn read(tree: &ast::Query, tokens: &[Token]) -> Option<Vec<QueryShape>> {
    let mut reader = Reader { tokens, queries: Vec::new(), subqueries: BTreeMap::new() };
    tree.visit(&mut reader).is_continue().then_some(reader.queries)
}

struct Reader<'a> {
    tokens: &'a [Token],
    queries: Vec<QueryShape>,
    subqueries: BTreeMap<usize, Subquery>,
}

impl Visitor for Reader<'_> {
    type Break = ();

    fn post_visit_query(&mut self, tree: &ast::Query) -> ControlFlow<()> {
        let Some((start, query)) = first_token(tree).zip(self.query(tree)) else {
            return ControlFlow::Break(());
        };
        self.subqueries.insert(start, Subquery::Expression(self.queries.len()));
        self.queries.push(query);
        ControlFlow::Continue(())
    }
}

fn first_token(query: &ast::Query) -> Option<usize> {
    if let Some(with) = &query.with {
        return position(with.with_token.0.span);
    }
    let mut body = &*query.body;
    loop {
        match body {
            SetExpr::SetOperation { left, .. } => body = left,
            SetExpr::Select(select) => return position(select.select_token.0.span),
            SetExpr::Query(inner) => return first_token(inner)?.checked_sub(1),
            // Before the parenthesis stand VALUES and ROW.
            SetExpr::Values(values) => {
                return position(values.rows.first()?.opening_token.0.span)?.checked_sub(2);
            }
            _ => return None,
        }
    }
}

impl Reader<'_> {
    fn values<'a>(&'a self, select: &'a mut SelectShape) -> ValueReader<'a> {
        ValueReader { tokens: self.tokens, subqueries: &self.subqueries, select }
    }

    /// From `start` up to one of these keywords, or to the end of the parentheses around it.
    fn until(&self, start: usize, keywords: &[&str]) -> Range<usize> {
        let mut end = start;
        while self.tokens.get(end).is_some_and(|token| !token.is(")"))
            && !is_keyword(self.tokens, end, keywords)
        {
            end = 1 + if self.tokens[end].is("(") { closing(self.tokens, end) } else { end };
        }
        start..end
    }

    /// Takes a query that is not part of an expression.
    fn take(&mut self, query: &ast::Query) -> Option<QueryId> {
        match self.subqueries.insert(first_token(query)?, Subquery::Table)? {
            Subquery::Expression(id) => Some(id),
            Subquery::Table => None,
        }
    }

    fn derived(&mut self, alias: &ast::TableAlias, query: &ast::Query) -> Option<Derived> {
        let columns = alias.columns.iter().map(|it| it.name.value.to_ascii_lowercase()).collect();
        Some(Derived { name: alias.name.value.clone(), columns, query: self.take(query)? })
    }

    fn query(&mut self, tree: &ast::Query) -> Option<QueryShape> {
        let mut query = QueryShape::default();
        if let Some(with) = &tree.with {
            query.recursive = with.recursive;
            let ctes = with.cte_tables.iter().map(|cte| self.derived(&cte.alias, &cte.query));
            query.ctes = ctes.collect::<Option<_>>()?;
        }
        let mut pending = vec![&*tree.body];
        while let Some(body) = pending.pop() {
            match body {
                SetExpr::SetOperation { left, right, .. } => pending.extend([&**right, left]),
                SetExpr::Select(select) => query.terms.push(Term::Select(self.select(select)?)),
                SetExpr::Query(inner) => query.terms.push(Term::Query(self.take(inner)?)),
                SetExpr::Values(values) => {
                    for row in &values.rows {
                        let open = position(row.opening_token.0.span)?;
                        let mut select = Box::default();
                        self.items(open + 1..closing(self.tokens, open), &[], &mut select);
                        query.terms.push(Term::Select(select));
                    }
                }
                _ => return None,
            }
        }
        if tree.order_by.is_some() || tree.limit_clause.is_some() {
            self.order_and_limit(first_token(tree)?, &mut query);
        }
        Some(query)
    }

    fn order_and_limit(&self, start: usize, query: &mut QueryShape) {
        let order = self.until(self.until(start, &["order", "limit"]).end, &["limit"]);
        let limit = &self.tokens[self.until(order.end, &[])];
        let count = |token: &Token| match token.class {
            Class::Integer(count) => count as f64,
            Class::Word | Class::Symbol => 0.0,
            _ => f64::INFINITY,
        };
        query.limit = (!limit.is_empty()).then(|| limit.iter().map(count).sum());
        if let [Term::Select(select)] = &mut query.terms[..] {
            select.ordered = !order.is_empty();
            let keys = self.keys(order, select);
            select.sort_keys.extend(keys);
        } else {
            query.order = self.values(&mut SelectShape::default()).keys(order);
        }
    }

    /// The keys of a GROUP BY or an ORDER BY, in which a number is the position of an item.
    fn keys(&self, range: Range<usize>, select: &mut SelectShape) -> Vec<ValueShape> {
        let mut keys = self.values(select).keys(range);
        for key in &mut keys {
            if let ValueShape::Integer(position) = *key
                && let Some(items) = select.items.get(..position as usize)
                && items.iter().all(|item| matches!(item, ItemShape::Value { .. }))
                && let Some(ItemShape::Value { value: column @ ValueShape::Name(_), .. }) =
                    items.last()
            {
                *key = column.clone();
            }
        }
        keys
    }

    fn select(&mut self, tree: &ast::Select) -> Option<Box<SelectShape>> {
        let tokens = self.tokens;
        let mut select = Box::<SelectShape>::default();
        for tables in &tree.from {
            let mut joins = self.joins(tables, &mut select)?;
            if select.from.is_empty() || joins.len() == 1 {
                select.from.append(&mut joins);
            } else {
                select.from.push(cross_join(TableShape::Nested(joins)));
            }
        }
        select.filter = self.equalities(tree.selection.as_ref());

        let mut start = position(tree.select_token.0.span)? + 1;
        while is_keyword(tokens, start, MODIFIERS) {
            select.distinct |= tokens[start].is_any(&["distinct", "distinctrow"]);
            select.sorts_groups |= tokens[start].is("sql_big_result");
            // It stores the result, as a sort does.
            select.windows += usize::from(tokens[start].is("sql_buffer_result"));
            start += 1;
        }
        let mut clauses = split(tokens, self.until(start, AFTER_SELECT), CLAUSES).into_iter();
        self.items(clauses.next()?, &tree.projection, &mut select);
        for clause in clauses {
            let keyword = &tokens[clause.start - 1];
            if keyword.is("group") {
                let rollup = |(_, token): (_, &Token)| token.is_any(&["with", "rollup", "cube"]);
                select.rollup = outermost(&tokens[clause.clone()]).any(rollup);
                select.sorts_groups |= select.rollup;
                select.group = self.keys(clause, &mut select);
            } else if keyword.is("window") {
                for (open, _) in outermost(&tokens[clause.clone()]).filter(|(_, it)| it.is("(")) {
                    let keys = self.until(clause.start + open + 1, &[]);
                    let keys = self.values(&mut select).keys(keys);
                    select.sort_keys.extend(keys);
                }
            } else if tokens[clause.clone()].iter().any(may_compute) {
                let condition = self.values(&mut select).value(clause);
                select.conditions.push(condition);
            }
        }
        Some(select)
    }

    /// Reads a select list. The tree tells which of the items end in an alias.
    fn items(&self, list: Range<usize>, tree: &[SelectItem], select: &mut SelectShape) {
        for (index, mut range) in split(self.tokens, list, &[","]).into_iter().enumerate() {
            let parsed = tree.get(index);
            let mut name = None;
            match &self.tokens[range.clone()] {
                [.., table, dot, star] if dot.is(".") && star.is("*") => {
                    select.items.push(ItemShape::Wildcard(table.name().map(str::to_owned)));
                    continue;
                }
                [star] if star.is("*") => {
                    select.items.push(ItemShape::Wildcard(None));
                    continue;
                }
                [.., before, alias] if matches!(parsed, Some(SelectItem::ExprWithAlias { .. })) => {
                    name = Some(match &alias.class {
                        Class::Text(text) => Some(text.to_ascii_lowercase()),
                        _ => alias.name().map(str::to_ascii_lowercase),
                    });
                    range.end -= 1 + usize::from(before.is("as"));
                }
                _ => {}
            }
            let value = self.values(select).value(range);
            let name = name.unwrap_or_else(|| match &value {
                ValueShape::Name(column) if !tree.is_empty() => Some(column.name.clone()),
                _ => None,
            });
            select.items.push(ItemShape::Value { value, name });
        }
    }

    fn joins(
        &mut self,
        tables: &ast::TableWithJoins,
        select: &mut SelectShape,
    ) -> Option<Vec<Join>> {
        use JoinOperator as Operator;
        let mut joins = vec![cross_join(self.table(&tables.relation, select)?)];
        for join in &tables.joins {
            let (kind, constraint) = match &join.join_operator {
                Operator::Join(on)
                | Operator::Inner(on)
                | Operator::CrossJoin(on)
                | Operator::StraightJoin(on) => (JoinKind::Inner, on),
                Operator::Left(on) | Operator::LeftOuter(on) => (JoinKind::Left, on),
                Operator::Right(on) | Operator::RightOuter(on) => (JoinKind::Right, on),
                _ => return None,
            };
            let name =
                |it: &ast::ObjectName| Some(it.0.last()?.as_ident()?.value.to_ascii_lowercase());
            let on = match constraint {
                JoinConstraint::On(condition) => On::Equalities(self.equalities(Some(condition))),
                JoinConstraint::Using(columns) => {
                    On::Using(columns.iter().filter_map(name).collect())
                }
                JoinConstraint::Natural => On::Natural,
                _ => On::Equalities(Vec::new()),
            };
            joins.push(Join { table: self.table(&join.relation, select)?, kind, on });
        }
        Some(joins)
    }

    fn table(&mut self, factor: &TableFactor, select: &mut SelectShape) -> Option<TableShape> {
        Some(match factor {
            TableFactor::Table { name, alias, args, .. } => {
                let position = position(name.0.first()?.as_ident()?.span)?;
                let name = name.0.last()?.as_ident()?;
                let alias = alias.as_ref().map_or(name, |alias| &alias.name).value.clone();
                match args {
                    None => TableShape::Named { name: name.value.clone(), alias, position },
                    Some(_) => TableShape::Json(self.json_table(position + 2, alias, select)),
                }
            }
            TableFactor::Derived { lateral, subquery, alias, .. } => {
                // Without an alias it is MySQL's to refuse.
                let table = match alias {
                    Some(alias) => self.derived(alias, subquery)?,
                    None => {
                        Derived { name: "".into(), columns: vec![], query: self.take(subquery)? }
                    }
                };
                TableShape::Derived { table, lateral: *lateral }
            }
            TableFactor::NestedJoin { table_with_joins, .. } => {
                TableShape::Nested(self.joins(table_with_joins, select)?)
            }
            _ => return None,
        })
    }

    fn json_table(&self, start: usize, alias: String, select: &mut SelectShape) -> JsonTable {
        let document = self.until(start, &[","]);
        let rest = &self.tokens[self.until(document.end, &[])];
        let count = |words| rest.iter().filter(|token| token.is_any(words)).count();
        let paths = count(&["columns"]).max(1);
        let length = |token: &Token| match token.class {
            Class::Integer(length) => length as f64,
            _ => 0.0,
        };
        JsonTable {
            declared_bytes: 4.0 * rest.iter().map(length).fold(0.0, f64::max),
            alias,
            document: self.values(select).value(document),
            columns: count(&["path", "ordinality"]),
            default_bytes: rest.iter().map(|token| token.sql.len()).max().unwrap_or(0) as f64,
            repeats: paths as f64 * most_repeats(rest.iter()),
            nested: paths > 1,
        }
    }

    fn equalities(&self, condition: Option<&ast::Expr>) -> Vec<Equality> {
        let mut equalities = Vec::new();
        let mut pending = vec![Condition::of(condition, self.tokens)];
        while let Some(part) = pending.pop() {
            match part {
                Condition::All(parts) => pending.extend(parts),
                Condition::Equal(left, right) => equalities.push(Equality::Columns(left, right)),
                Condition::Test(column, Test::In(values)) => {
                    let (count, texts) = (values.len(), values.iter().filter_map(|it| it.text()));
                    let texts = texts.count();
                    if texts == 0 || texts == count {
                        equalities.push(Equality::Constants { column, count, text: texts > 0 });
                    }
                }
                _ => {}
            }
        }
        equalities
    }
}

fn cross_join(table: TableShape) -> Join {
    Join { table, kind: JoinKind::Inner, on: On::Equalities(Vec::new()) }
}

/// Whether a condition that has this token may do more than compare columns and literals.
fn may_compute(token: &Token) -> bool {
    token.class == Class::Symbol && token.is_any(&["(", "||", "->", "->>"])
}
