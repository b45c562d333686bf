//! An UPDATE, as the SELECT that gives each matching stream and its new values.

use super::cursor::Cursor;
use super::token::{Class, Token, closing, is_keyword, outermost, split_list, syntax_error};
use super::{Context, Query, bind, functions};
use crate::error::{Result, bail, excerpt};
use crate::stream::{Column, Columns};

#[derive(Debug)]
pub(crate) struct Update {
    pub assignments: Vec<Assignment>,
    /// `SELECT stream_key, <each new value, as text> FROM <the table> WHERE <the WHERE>`.
    pub query: Query,
    /// How often the WHERE names `id`, outside its subqueries.
    pub id_mentions: usize,
}

#[derive(Debug)]
pub(crate) struct Assignment {
    /// The column's name as written.
    pub column: String,
    /// The new value, where it is a plain string.
    pub constant: Option<String>,
    /// The columns that the expression names.
    pub reads: Columns,
}

impl Update {
    /// Parses what follows the word UPDATE.
    pub(super) fn parse(tokens: &[Token], context: &Context) -> Result<Self> {
        let tokens = &bind::facts(tokens.to_vec(), context)?[..];
        if let Some(modifier) = Cursor::new(tokens).eat_any(&["ignore", "low_priority"]) {
            let modifier = modifier.to_ascii_uppercase();
            bail!(NotSupported, "UPDATE {modifier} is not supported: leave out {modifier}.");
        }
        if clause(tokens, "limit").1.is_some() {
            bail!(
                NotSupported,
                "UPDATE ... LIMIT would change some of a workflow's streams and not others. \
                 Name the streams, as in AND shard = '-80'."
            );
        }
        let (tokens, order) = clause(tokens, "order");
        if let Some(order) = order {
            check_order(order, context)?;
        }
        let (tokens, condition) = clause(tokens, "where");
        let (target, Some(list)) = clause(tokens, "set") else {
            return Err(syntax_error(tokens.get(1..).unwrap_or_default()));
        };
        let alias = parse_target(target)?;

        let mut select: Vec<_> = Token::phrase("SELECT stream_key").collect();
        let mut assignments = Vec::new();
        for item in split_list(list) {
            let (assignment, value) = parse_assignment(item, alias)?;
            let mut value: Vec<_> = parenthesized(&value)?.collect();
            // MySQL is to give the value as text; sqlparser is to see it whole, not as an argument.
            if let [open, .., close] = &mut value[..] {
                open.replace("CONCAT((");
                close.replace("))");
            }
            let alias = format!("AS new_{}", assignments.len() + 1);
            select.extend(Token::phrase(",").chain(value).chain(Token::phrase(&alias)));
            assignments.push(assignment);
        }
        select.extend(Token::phrase("FROM").chain(target.iter().cloned()));
        if let Some(condition) = condition {
            select.extend(Token::phrase("WHERE").chain(parenthesized(condition)?));
        }
        let own = own_tokens(condition.unwrap_or_default());
        let id_mentions = own.filter(|(token, _)| token.names("id")).count();
        Ok(Self { assignments, query: Query::parse(select, context)?, id_mentions })
    }
}

/// The tokens before a clause's keyword, and those after it if it is there.
fn clause<'a>(tokens: &'a [Token], keyword: &str) -> (&'a [Token], Option<&'a [Token]>) {
    match outermost(tokens).find(|(at, _)| is_keyword(tokens, *at, &[keyword])) {
        Some((at, _)) => (&tokens[..at], Some(&tokens[at + 1..])),
        None => (tokens, None),
    }
}

/// ORDER BY means nothing without LIMIT, but must not hide the rest of a statement.
fn check_order(order: &[Token], context: &Context) -> Result<()> {
    let select = Token::phrase("SELECT NULL ORDER").chain(order.iter().cloned());
    Query::parse(select.collect(), context).map(drop)
}

/// Checks that there is one table, and returns the name by which the statement knows it.
fn parse_target(target: &[Token]) -> Result<&str> {
    if outermost(target).any(|(_, token)| token.is_any(&[",", "(", "join", "straight_join"])) {
        bail!(
            NotSupported,
            "An UPDATE has one table. Use WHERE (keyspace, workflow) IN (SELECT ...) for a join."
        );
    }
    let mut cursor = Cursor::new(target);
    cursor.table()?;
    if cursor.eat("as") || !cursor.rest.is_empty() {
        cursor.name()?;
    }
    cursor.end()?;
    Ok(target.last().and_then(Token::name).unwrap_or_default())
}

fn parse_assignment(item: &[Token], alias: &str) -> Result<(Assignment, Vec<Token>)> {
    let mut cursor = Cursor::new(item);
    let mut path = vec![cursor.name()?];
    while path.len() < 3 && cursor.eat(".") {
        path.push(cursor.name()?);
    }
    cursor.eat_any(&["=", ":="]).ok_or_else(|| cursor.error())?;
    if path.len() > 1 && path[path.len() - 2] != alias {
        bail!(UnknownColumn, "Unknown column '{}' in 'field list'", excerpt(&path.join(".")));
    }
    let column = path[path.len() - 1].to_owned();
    let value = match cursor.rest {
        [word] if word.is("default") => {
            let default = if column.eq_ignore_ascii_case("on_ddl") { "IGNORE" } else { "" };
            vec![Token::new(Class::Text(default.into()), &crate::sql::text(default))]
        }
        value => value.to_vec(),
    };
    let constant = match &value[..] {
        [Token { class: Class::Text(text), .. }] => Some(text.clone()),
        _ => None,
    };
    let reads = value.iter().filter_map(|token| Column::named(token.name()?)).collect();
    Ok((Assignment { column, constant, reads }, value))
}

/// An expression in parentheses, once it is sure to stay one expression, about one row.
fn parenthesized(expression: &[Token]) -> Result<impl Iterator<Item = Token>> {
    const OUT_OF_PLACE: &[&str] =
        &["select", "with", "table", "values", "union", "for", "lock", ","];
    let stray = outermost(expression).find(|(at, _)| is_keyword(expression, *at, OUT_OF_PLACE));
    if stray.is_some() || expression.is_empty() {
        return Err(syntax_error(&expression[stray.map_or(0, |(at, _)| at)..]));
    }
    if own_tokens(expression)
        .any(|(token, called)| called && functions::is_aggregate(token.shown()))
    {
        bail!(InvalidAggregate, "Invalid use of group function. Put it in a subquery.");
    }
    Ok(Token::phrase("(").chain(expression.iter().cloned()).chain(Token::phrase(")")))
}

/// The tokens outside an expression's subqueries, each with whether a parenthesis follows it.
fn own_tokens(tokens: &[Token]) -> impl Iterator<Item = (&Token, bool)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let token = tokens.get(next)?;
        if token.is("(") && is_keyword(tokens, next + 1, &["select", "with"]) {
            next = closing(tokens, next);
        }
        next += 1;
        Some((token, is_keyword(tokens, next, &["("])))
    })
}
