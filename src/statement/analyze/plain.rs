//! Recognizes, in sqlparser's tree, a SELECT so plain that the proxy may answer it without the
//! evaluator: columns, constants and simple aggregates from at most one table, grouped and ordered
//! by columns. The planner judges its WHERE.
//!
//! sqlparser accepts more than MySQL does, and no MySQL sees a plain query. So every part of the
//! tree is looked at, and anything unexpected leaves the query to the evaluator.

use sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, LimitClause,
    OffsetRows, OrderByKind, OrderBySort, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    TableFactor,
};

use crate::row::Value;
use crate::statement::ColumnName;
use crate::statement::lex::token::{Class, Token, closing, shown};
use crate::statement::parse::grammar::position;

/// MySQL cuts or refuses a longer alias, by rules of its own.
const LONGEST_ALIAS: usize = 63;

#[derive(Debug)]
pub(crate) struct Plain {
    pub items: Vec<Item>,
    pub group: Vec<ColumnName>,
    pub order: Vec<SortKey<ColumnName>>,
    pub limit: Limit,
}

/// An entry of the select list. Its `heading` is the name of its column in the result.
#[derive(Debug)]
pub(crate) enum Item {
    /// `*`, or `table.*`.
    All(Option<String>),
    Column {
        column: ColumnName,
        heading: String,
    },
    Constant {
        value: Value,
        heading: String,
    },
    /// A column of `None` is `*`.
    Aggregate {
        aggregate: Aggregate,
        column: Option<ColumnName>,
        heading: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aggregate {
    Count,
    Sum,
    Min,
    Max,
}

/// An entry of an ORDER BY.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct SortKey<Column> {
    pub column: Column,
    pub descending: bool,
}

/// A LIMIT. The default keeps every row.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limit {
    pub offset: u64,
    pub count: Option<u64>,
}

impl Aggregate {
    pub(in crate::statement) fn named(function: &Token) -> Option<Self> {
        [("count", Self::Count), ("sum", Self::Sum), ("min", Self::Min), ("max", Self::Max)]
            .into_iter()
            .find_map(|(name, aggregate)| function.is(name).then_some(aggregate))
    }
}

impl Plain {
    pub(in crate::statement) fn of(query: &ast::Query, tokens: &[Token]) -> Option<Self> {
        let select = only_select(query)?;
        let has_plain_from = match &select.from[..] {
            [] => select.selection.is_none(),
            [table] => table.joins.is_empty() && is_plain_table(&table.relation, tokens),
            _ => false,
        };
        let GroupByExpr::Expressions(group, modifiers) = &select.group_by else { return None };
        if !has_plain_from || !modifiers.is_empty() {
            return None;
        }
        let items = select.projection.iter().map(|it| item(it, tokens));
        let items: Vec<_> = items.collect::<Option<_>>()?;
        // MySQL takes a bare `*` only in the first place.
        if items.split_first()?.1.iter().any(|item| matches!(item, Item::All(None))) {
            return None;
        }
        let order = match &query.order_by {
            None => &[][..],
            Some(ast::OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => keys,
            Some(_) => return None,
        };
        Some(Self {
            items,
            group: group.iter().map(|key| column(key, tokens)).collect::<Option<_>>()?,
            order: order.iter().map(|key| sort_key(key, tokens)).collect::<Option<_>>()?,
            limit: limit(query.limit_clause.as_ref(), tokens)?,
        })
    }
}

/// The SELECT of a query that has no clauses but FROM, WHERE, GROUP BY, ORDER BY and LIMIT.
/// The patterns name every field, so that a clause that sqlparser learns cannot slip through.
fn only_select(query: &ast::Query) -> Option<&ast::Select> {
    let ast::Query {
        body,
        order_by: _,
        limit_clause: _,
        with: None,
        fetch: None,
        for_clause: None,
        settings: None,
        format_clause: None,
        locks,
        pipe_operators,
    } = query
    else {
        return None;
    };
    let SetExpr::Select(select) = &**body else { return None };
    let ast::Select {
        select_token: _,
        projection: _,
        from: _,
        selection: _,
        group_by: _,
        flavor: ast::SelectFlavor::Standard,
        distinct: None,
        select_modifiers: None,
        top: None,
        top_before_distinct: _,
        exclude: None,
        into: None,
        prewhere: None,
        having: None,
        qualify: None,
        window_before_qualify: _,
        value_table_mode: None,
        optimizer_hints,
        lateral_views,
        connect_by,
        cluster_by,
        distribute_by,
        sort_by,
        named_window,
    } = &**select
    else {
        return None;
    };
    let other_clauses = [
        locks.len(),
        pipe_operators.len(),
        optimizer_hints.len(),
        lateral_views.len(),
        connect_by.len(),
        cluster_by.len(),
        distribute_by.len(),
        sort_by.len(),
        named_window.len(),
    ];
    other_clauses.iter().all(|&count| count == 0).then_some(select)
}

/// Whether a FROM has a table's name, perhaps an alias, and nothing else.
fn is_plain_table(factor: &TableFactor, tokens: &[Token]) -> bool {
    let Some(span) = super::bare_table(factor, tokens) else { return false };
    // sqlparser is not shown the parentheses around a single table.
    span.start.checked_sub(1).is_some_and(|before| tokens[before].is("from"))
}

/// The name that an identifier of the tree was written as. A string is none.
fn name<'a>(identifier: &Ident, tokens: &'a [Token]) -> Option<&'a str> {
    tokens.get(position(identifier.span)?)?.name()
}

/// A column's name as it was written, before it is put in lower case.
fn written_column<'a>(expression: &Expr, tokens: &'a [Token]) -> Option<&'a str> {
    match expression {
        Expr::Identifier(column) => name(column, tokens),
        Expr::CompoundIdentifier(path) => match &path[..] {
            [table, column] => name(table, tokens).and(name(column, tokens)),
            _ => None,
        },
        _ => None,
    }
}

fn column(expression: &Expr, tokens: &[Token]) -> Option<ColumnName> {
    written_column(expression, tokens).and_then(|_| ColumnName::of(expression))
}

fn item(item: &SelectItem, tokens: &[Token]) -> Option<Item> {
    let (expression, alias) = match item {
        SelectItem::UnnamedExpr(expression) => (expression, None),
        SelectItem::ExprWithAlias { expr, alias } => (expr, Some(explicit_alias(alias, tokens)?)),
        SelectItem::Wildcard(options) => return is_bare_star(options).then_some(Item::All(None)),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(path), star) => {
            let [table] = &path.0[..] else { return None };
            let table = name(table.as_ident()?, tokens)?;
            return is_bare_star(star).then(|| Item::All(Some(table.to_owned())));
        }
        _ => return None,
    };
    let heading = |written: &str| alias.unwrap_or(written).to_owned();
    Some(match expression {
        Expr::Value(value) => {
            let at = position(value.span)?;
            Item::Constant { value: constant(&tokens[at..])?, heading: heading(tokens[at].shown()) }
        }
        Expr::Function(call) => {
            let at = position(call.name.0.first()?.as_ident()?.span)?;
            // With a space before the parenthesis, the meaning depends on `sql_mode`.
            tokens.get(at + 1).filter(|open| open.is("(") && open.gap.is_empty())?;
            let aggregate = Aggregate::named(&tokens[at])?;
            let column = match only_argument(call)? {
                FunctionArgExpr::Wildcard if aggregate == Aggregate::Count => None,
                FunctionArgExpr::Expr(argument) => Some(column(argument, tokens)?),
                _ => return None,
            };
            let heading = heading(&shown(&tokens[at..=closing(tokens, at + 1)]));
            Item::Aggregate { aggregate, column, heading }
        }
        _ => Item::Column {
            heading: heading(written_column(expression, tokens)?),
            column: ColumnName::of(expression)?,
        },
    })
}

/// An alias that follows AS. Without AS, MySQL may take the word for an operator.
fn explicit_alias<'a>(alias: &Ident, tokens: &'a [Token]) -> Option<&'a str> {
    let at = position(alias.span)?;
    tokens.get(at.checked_sub(1)?).filter(|before| before.is("as"))?;
    let alias = match &tokens[at].class {
        Class::Text(text) => text,
        _ => tokens[at].name()?,
    };
    (alias.len() <= LONGEST_ALIAS).then_some(alias)
}

fn is_bare_star(options: &ast::WildcardAdditionalOptions) -> bool {
    *options == ast::WildcardAdditionalOptions::default()
}

/// The value of the literal that these tokens begin with: a whole number, or a bound value.
fn constant(tokens: &[Token]) -> Option<Value> {
    let (literal, rest) = tokens.split_first()?;
    // sqlparser joins strings that stand side by side into one value.
    if rest.first().is_some_and(|next| matches!(next.class, Class::Text(_))) {
        return None;
    }
    match &literal.class {
        Class::Integer(number) if literal.sql.contains("UNSIGNED") => {
            u64::try_from(*number).map(Value::UInt).ok()
        }
        Class::Integer(number) => {
            i64::try_from(*number).map(Value::Int).or(u64::try_from(*number).map(Value::UInt)).ok()
        }
        Class::Text(text) if literal.original.is_some() => Some(text.as_str().into()),
        Class::Literal if literal.sql.trim() == "NULL" => Some(Value::NULL),
        _ => None,
    }
}

/// The argument of a call that has one, and no DISTINCT, OVER or other addition.
fn only_argument(call: &ast::Function) -> Option<&FunctionArgExpr> {
    let ast::Function {
        name: _,
        args: FunctionArguments::List(list),
        parameters: FunctionArguments::None,
        uses_odbc_syntax: false,
        filter: None,
        null_treatment: None,
        over: None,
        within_group,
    } = call
    else {
        return None;
    };
    let [FunctionArg::Unnamed(argument)] = &list.args[..] else { return None };
    (within_group.is_empty() && list.duplicate_treatment.is_none() && list.clauses.is_empty())
        .then_some(argument)
}

fn sort_key(key: &ast::OrderByExpr, tokens: &[Token]) -> Option<SortKey<ColumnName>> {
    let ast::OrderByExpr {
        expr,
        options:
            ast::OrderByOptions {
                sort: sort @ (None | Some(OrderBySort::Asc | OrderBySort::Desc)),
                nulls_first: None,
            },
        with_fill: None,
    } = key
    else {
        return None;
    };
    Some(SortKey { column: column(expr, tokens)?, descending: *sort == Some(OrderBySort::Desc) })
}

fn limit(clause: Option<&LimitClause>, tokens: &[Token]) -> Option<Limit> {
    let number = |expression: &Expr| {
        let Expr::Value(value) = expression else { return None };
        let Class::Integer(number) = tokens.get(position(value.span)?)?.class else { return None };
        u64::try_from(number).ok()
    };
    let (offset, count) = match clause {
        None => return Some(Limit::default()),
        Some(LimitClause::OffsetCommaLimit { offset, limit }) => (number(offset)?, limit),
        Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
            let offset = match offset {
                None => 0,
                Some(ast::Offset { value, rows: OffsetRows::None }) => number(value)?,
                Some(_) => return None,
            };
            (offset, limit.as_ref()?)
        }
        Some(_) => return None,
    };
    Some(Limit { offset, count: Some(number(count)?) })
}
