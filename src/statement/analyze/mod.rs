//! Walks a query's tree for its tables and its SELECTs.

pub(super) mod condition;
pub(super) mod ids;
pub(super) mod plain;

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};

use sqlparser::ast::{
    self, Expr, JoinConstraint, JoinOperator, SelectItem, TableFactor, TableWithJoins, Visit,
    Visitor,
};

use super::check::functions;
use super::lex::token::{MODIFIERS, Token, is_keyword, outermost, starts_clause, syntax_error};
use super::parse::grammar::position;
use super::{Condition, Select, TableName, TableUse};
use crate::error::{Error, Result, bail, excerpt};

/// The most tables that MySQL joins in one SELECT.
const MOST_JOINED: usize = 61;
/// The most tables that a query may use, with those of its subqueries.
const MOST_TABLES: usize = 512;
/// The most links that a SELECT keeps, since the planner searches them for each test in its WHERE.
/// A link that is dropped costs only the pruning that it would have allowed.
const MOST_LINKS: usize = 256;

#[derive(Default)]
pub(super) struct Analysis {
    pub tables: Vec<TableUse>,
    pub selects: Vec<Select>,
    pub unnamed: Vec<UnnamedItem>,
    pub reads_all: bool,
    pub limited: bool,
}

/// A selected expression that has no alias, so that MySQL names its column after its text.
pub(super) struct UnnamedItem {
    pub tokens: Range<usize>,
    /// Whether its column is one of the result, and not of a subquery.
    pub outermost: bool,
}

pub(super) fn analyze(tree: &ast::Query, tokens: &[Token]) -> Result<Analysis> {
    let found = Analysis { limited: tree.limit_clause.is_some(), ..Analysis::default() };
    let searches = (0..tokens.len()).any(|at| {
        is_keyword(tokens, at, &["in", "any", "some", "all"])
            && (at + 1..)
                .find(|next| !is_keyword(tokens, *next, &["("]))
                .is_some_and(|next| next > at + 1 && is_keyword(tokens, next, &["select", "with"]))
    });
    let mut walk = Analyzer { tokens, found, searches, ctes: Vec::new() };
    if let ControlFlow::Break(error) = tree.visit(&mut walk) {
        return Err(error);
    }
    // A SELECT that sqlparser took for something else would have tables that nobody checked.
    let selects = (0..tokens.len()).filter(|at| is_keyword(tokens, *at, &["select"]));
    if selects.count() != walk.found.selects.len() {
        return Err(syntax_error(tokens));
    }
    for (at, select) in walk.found.selects.iter_mut().enumerate() {
        // The planner reads a condition once for each table. Spare it that where MySQL will refuse.
        if walk.found.tables.iter().filter(|table| table.select == at).count() > MOST_JOINED {
            select.condition = Condition::Other;
        }
        select.links.sort_unstable();
        select.links.dedup();
        select.links.truncate(MOST_LINKS);
    }
    Ok(walk.found)
}

struct Analyzer<'a> {
    tokens: &'a [Token],
    found: Analysis,
    /// Whether the query has an `IN`, `ANY` or `ALL` subquery.
    searches: bool,
    /// For each query that the walk is in: its CTEs, and the token from which each is visible.
    ctes: Vec<HashMap<String, usize>>,
}

impl Visitor for Analyzer<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Error> {
        let ctes = query.with.iter().flat_map(|with| {
            with.cte_tables.iter().map(|cte| {
                let name = &cte.alias.name;
                let from = if with.recursive { name.span } else { cte.closing_paren_token.0.span };
                (name.value.clone(), position(from).unwrap_or_default())
            })
        });
        // Of two CTEs with one name, the first is visible sooner.
        self.ctes.push(ctes.rev().collect());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<Error> {
        self.ctes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<Error> {
        self.select(select).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<Error> {
        check_call(expression)
    }
}

/// Refuses a part of a tree that calls a function which is not available.
pub(super) fn check_calls(tree: &impl Visit) -> Result<()> {
    ast::visit_expressions(tree, check_call).break_value().map_or(Ok(()), Err)
}

fn check_call(expression: &Expr) -> ControlFlow<Error> {
    if let Expr::Function(call) = expression {
        let name = call.name.0.last().and_then(|part| part.as_ident());
        let name = name.map_or("", |name| &name.value);
        let builtin = functions::is_function(name) || functions::is_keyword(name);
        if !builtin && call.args != ast::FunctionArguments::None {
            return ControlFlow::Break(functions::unknown(name));
        }
    }
    ControlFlow::Continue(())
}

/// The tokens of a dotted name, if each of its parts is an identifier. sqlparser takes strings too.
pub(super) fn path(name: &ast::ObjectName, tokens: &[Token]) -> Option<Range<usize>> {
    let start = position(name.0.first()?.as_ident()?.span)?;
    let span = start..start + 2 * name.0.len() - 1;
    tokens.get(span.clone())?.iter().step_by(2).all(|part| part.name().is_some()).then_some(span)
}

/// The tokens of `[database.]table [[AS] alias]`, if a table has no hint or other addition.
pub(super) fn bare_table(factor: &TableFactor, tokens: &[Token]) -> Option<Range<usize>> {
    let TableFactor::Table {
        name,
        alias,
        args: None,
        version: None,
        with_ordinality: false,
        json_path: None,
        sample: None,
        inheritance: None,
        with_hints,
        partitions,
        index_directives,
    } = factor
    else {
        return None;
    };
    let mut span = path(name, tokens).filter(|_| name.0.len() <= 2)?;
    if let Some(alias) = alias {
        let at = position(alias.name.span)?;
        tokens[at].name().filter(|_| alias.columns.is_empty() && alias.at.is_none())?;
        span.end = at + 1;
    }
    (with_hints.is_empty() && partitions.is_empty() && index_directives.is_empty()).then_some(span)
}

/// Whether an item of a select list is an expression with no alias, and more than a column.
fn is_named_by_its_text(item: &SelectItem) -> bool {
    let SelectItem::UnnamedExpr(expression) = item else { return false };
    !matches!(expression, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

fn alias_of(factor: &TableFactor) -> Option<&str> {
    match factor {
        TableFactor::Table { alias: Some(alias), .. } => Some(&alias.name.value),
        TableFactor::Table { name, .. } => Some(&name.0.last()?.as_ident()?.value),
        _ => None,
    }
}

/// The [`Select::links`] in a condition: each `a.column = b.column` that all of its rows meet.
fn links(condition: &Condition) -> impl Iterator<Item = (String, String, String)> {
    condition.conjuncts().iter().filter_map(|part| match part {
        Condition::Equal(a, b) if a.name == b.name => {
            Some((a.table.clone()?, b.table.clone()?, a.name.clone()))
        }
        Condition::Equal(a, b)
            if matches!([&*a.name, &b.name], ["id", "change_id"] | ["change_id", "id"]) =>
        {
            Some((a.table.clone()?, b.table.clone()?, "change_id".into()))
        }
        _ => None,
    })
}

impl Analyzer<'_> {
    fn select(&mut self, select: &ast::Select) -> Result<()> {
        let condition = Condition::of(select.selection.as_ref(), self.tokens);
        let one_table = matches!(
            &select.from[..],
            [TableWithJoins { relation: TableFactor::Table { .. }, joins }] if joins.is_empty()
        );
        let start = position(select.select_token.0.span).unwrap_or_default();
        self.found.selects.push(Select {
            links: links(&condition).collect(),
            start,
            condition,
            one_table,
        });
        select.from.iter().try_for_each(|tables| self.joined(tables))?;

        let is_star = |item: &SelectItem| {
            matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
        };
        self.found.reads_all |= select.projection.iter().any(is_star);
        if select.projection.iter().any(is_named_by_its_text) {
            let outermost = self.ctes.len() == 1;
            for (item, tokens) in select.projection.iter().zip(items(self.tokens, start)) {
                if is_named_by_its_text(item) && !tokens.is_empty() {
                    self.found.unnamed.push(UnnamedItem { tokens, outermost });
                }
            }
        }
        Ok(())
    }

    fn joined(&mut self, tables: &TableWithJoins) -> Result<()> {
        self.factor(&tables.relation)?;
        // USING compares with the first table's column, unless a RIGHT JOIN has come between.
        let mut first = alias_of(&tables.relation);
        for join in &tables.joins {
            use JoinOperator::*;
            self.factor(&join.relation)?;
            let (Join(on) | Inner(on) | CrossJoin(on) | StraightJoin(on) | Left(on)
            | LeftOuter(on) | Right(on) | RightOuter(on)) = &join.join_operator
            else {
                bail!(Syntax, "You have an error in your SQL syntax: MySQL has no such join.");
            };
            let left = first;
            if matches!(join.join_operator, Right(_) | RightOuter(_)) {
                first = None;
            }
            self.found.reads_all |= matches!(on, JoinConstraint::Natural);
            let Some(right) = alias_of(&join.relation) else { continue };
            let found: Vec<_> = match (on, left) {
                (JoinConstraint::On(on), _) => links(&Condition::of(Some(on), self.tokens))
                    .filter(|(a, b, _)| a == right || b == right)
                    .collect(),
                (JoinConstraint::Using(columns), Some(left)) => columns
                    .iter()
                    .filter_map(|column| column.0.last()?.as_ident())
                    .map(|column| (left.into(), right.into(), column.value.to_ascii_lowercase()))
                    .collect(),
                _ => Vec::new(),
            };
            if let Some(select) = self.found.selects.last_mut() {
                select.links.extend(found);
            }
        }
        Ok(())
    }

    fn factor(&mut self, factor: &TableFactor) -> Result<()> {
        let (name, alias) = match factor {
            TableFactor::Table { name, args: None, alias, .. } => (name, alias),
            TableFactor::Table { name, .. }
                if name.to_string().eq_ignore_ascii_case("json_table") =>
            {
                return Ok(());
            }
            TableFactor::Derived { .. } => return Ok(()),
            TableFactor::NestedJoin { table_with_joins, .. } => {
                return self.joined(table_with_joins);
            }
            _ => bail!(NotSupported, "FROM takes tables, subqueries and JSON_TABLE."),
        };
        let path: Vec<_> = name.0.iter().filter_map(|part| part.as_ident()).collect();
        let (schema, table) = match path[..] {
            [table] => (None, table),
            [schema, table] => (Some(schema), table),
            _ => bail!(Syntax, "'{}' is no table's name.", excerpt(&name.to_string())),
        };
        let (Some(start), Some(end)) = (position(path[0].span), position(table.span)) else {
            return Err(syntax_error(self.tokens));
        };
        let is_cte =
            |ctes: &HashMap<_, _>| ctes.get(&table.value).is_some_and(|&from| from < start);
        if schema.is_none() && (self.tokens[start].is("dual") || self.ctes.iter().any(is_cte)) {
            return Ok(());
        }
        if self.tokens[end].name().is_none() {
            return Err(syntax_error(&self.tokens[end..]));
        }
        if self.found.tables.len() == MOST_TABLES {
            bail!(StatementTooLarge, "The statement uses more than {MOST_TABLES} tables.");
        }
        self.found.tables.push(TableUse {
            name: TableName {
                schema: schema.map(|it| it.value.clone()),
                name: table.value.clone(),
            },
            alias: alias.as_ref().map_or(table, |alias| &alias.name).value.clone(),
            aliased: alias.is_some(),
            searched: self.searches && self.ctes.len() > 1,
            select: self.found.selects.len() - 1,
            tokens: start..end + 1,
        });
        Ok(())
    }
}

/// Where the items of the SELECT at `select` lie. The tree does not say where an expression ends.
fn items(tokens: &[Token], select: usize) -> Vec<Range<usize>> {
    let first = (select + 1..).find(|at| !is_keyword(tokens, *at, MODIFIERS)).unwrap_or(select);
    let mut items = Vec::new();
    let mut item = first..first;
    for (offset, token) in outermost(&tokens[first.min(tokens.len())..]) {
        let at = first + offset;
        if starts_clause(tokens, at) {
            break;
        } else if token.is(",") {
            items.push(std::mem::replace(&mut item, at + 1..at + 1));
        } else {
            item.end = 1 + if token.is("(") { super::token::closing(tokens, at) } else { at };
        }
    }
    items.push(item);
    items
}

/// Whether a query matches `vrepl_id` with a stream's id, which repeats from shard to shard, and
/// nowhere matches the shards too.
pub(super) fn mixes_shards(tokens: &[Token]) -> bool {
    if !tokens.iter().any(|token| token.names("vrepl_id")) {
        return false;
    }
    // Without qualifiers and the words of `IN (SELECT`, a match is three tokens.
    let is_noise = |at: usize| {
        is_keyword(tokens, at + 1, &["."]) || tokens[at].is_any(&[".", "(", "select", "distinct"])
    };
    let bare: Vec<_> =
        (0..tokens.len()).filter(|at| !is_noise(*at)).map(|at| &tokens[at]).collect();
    let matched = |a: &str, b: &str| {
        let compares = |three: &[&Token]| {
            three[1].is_any(&["=", "<=>", "in"])
                && ((three[0].names(a) && three[2].names(b))
                    || (three[0].names(b) && three[2].names(a)))
        };
        let lists = |at: usize| {
            let list = bare[at + 1..].iter().take(16).take_while(|token| !token.is(")"));
            a == b && bare[at].is("using") && list.into_iter().any(|token| token.names(a))
        };
        bare.windows(3).any(compares) || (0..bare.len()).any(lists)
    };
    let same = |column| matched(column, column);
    (matched("vrepl_id", "id") || same("vrepl_id"))
        && !(same("stream_key") || (same("keyspace") && same("shard")))
}
