//! An UPDATE, as the SELECT that gives each matching stream and its new values.
//!
//! sqlparser parses the UPDATE, and its tree says which of the client's tokens are the table, each
//! new value and the WHERE. Those tokens then make up the SELECT, which is checked like any other.

use std::ops::Range;

use sqlparser::ast::{self, AssignmentTarget};

use super::cursor::Cursor;
use super::grammar::{self, position};
use crate::error::{Error, Result, bail, excerpt};
use crate::statement::check::{functions, rewrite};
use crate::statement::lex::bind;
use crate::statement::lex::token::{
    Class, Token, closing, find_keyword, is_keyword, outermost, syntax_error,
};
use crate::statement::{Context, Query, analyze};
use crate::stream::{Column, Columns};

#[derive(Debug)]
pub(crate) struct Update {
    pub assignments: Vec<Assignment>,
    /// `SELECT stream_key, <each new value, as text> FROM <the table> WHERE <the WHERE>`.
    pub query: Query,
    /// How often the WHERE names `id`, outside its subqueries.
    pub id_mentions: usize,
    /// The LIMIT, which is no part of `query`: it never picks among the streams that match.
    pub limit: Option<u64>,
}

#[derive(Debug)]
pub(crate) struct Assignment {
    /// The column's name as written.
    pub column: String,
    /// The new value, where it is a plain string.
    pub constant: Option<String>,
    /// The columns that the expression names.
    pub reads: Columns,
    /// Whether the expression has a JSON path into `config`.
    pub has_config_path: bool,
}

/// The tokens of each part of an UPDATE.
struct Parts<'a> {
    /// The table's name, and its alias if it has one.
    table: &'a [Token],
    assignments: Vec<SetItem<'a>>,
    condition: Option<&'a [Token]>,
    limit: Option<u64>,
}

struct SetItem<'a> {
    column: &'a str,
    value: &'a [Token],
}

impl Update {
    pub fn sets_state(&self) -> bool {
        self.assignments.iter().any(|it| Column::named(&it.column) == Some(Column::State))
    }

    /// Parses a statement that begins with the word UPDATE.
    pub(in crate::statement) fn parse(tokens: &[Token], context: &Context) -> Result<Self> {
        let mut tokens = bind::facts(tokens.to_vec(), context)?;
        check_before_parsing(&tokens)?;
        rewrite::simplify(&mut tokens);
        let error_at = |at| error_at(&tokens, at);
        let parts = grammar::with_update(&tokens, context, error_at, |it| Parts::of(it, &tokens))?;

        let mut select: Vec<_> = Token::phrase("SELECT stream_key").collect();
        let mut assignments = Vec::new();
        for item in &parts.assignments {
            let value = item.value_or_default();
            let mut text: Vec<_> = parenthesized(&value)?.collect();
            // MySQL is to give the value as text; sqlparser is to see it whole, not as an argument.
            if let [open, .., close] = &mut text[..] {
                open.replace("CONCAT((");
                close.replace("))");
            }
            let alias = format!("AS new_{}", assignments.len() + 1);
            select.extend(Token::phrase(",").chain(text).chain(Token::phrase(&alias)));
            assignments.push(Assignment::new(item.column, &value));
        }
        select.extend(Token::phrase("FROM").chain(parts.table.iter().cloned()));
        if let Some(condition) = parts.condition {
            select.extend(Token::phrase("WHERE").chain(parenthesized(condition)?));
        }
        let condition = parts.condition.unwrap_or_default();
        let id_mentions = outside_subqueries(condition).filter(|&at| condition[at].names("id"));
        Ok(Self {
            assignments,
            id_mentions: id_mentions.count(),
            limit: parts.limit,
            query: Query::parse(select, context)?,
        })
    }
}

impl Assignment {
    fn new(column: &str, value: &[Token]) -> Self {
        let constant = match value {
            [Token { class: Class::Text(text), .. }] => Some(text.clone()),
            _ => None,
        };
        let reads = value.iter().filter_map(|token| Column::named(token.name()?)).collect();
        let has_config_path = value.iter().any(|token| {
            matches!(&token.class, Class::Text(path) if path.replace('"', "").starts_with("$.config"))
        });
        Self { column: column.to_owned(), constant, reads, has_config_path }
    }
}

/// Refuses what sqlparser would misread, or would not be shown.
fn check_before_parsing(tokens: &[Token]) -> Result<()> {
    // sqlparser would take the modifier for the table's name.
    if let Some(modifier) = tokens.get(1).filter(|it| it.is_any(&["ignore", "low_priority"])) {
        let modifier = modifier.shown().to_ascii_uppercase();
        bail!(NotSupported, "UPDATE {modifier} is not supported: leave out {modifier}.");
    }
    // Locking clauses are dropped before parsing, but only a subquery may have one.
    if let Some((at, _)) = outermost(tokens).find(|(at, _)| rewrite::is_locking(tokens, *at)) {
        return Err(syntax_error(&tokens[at..]));
    }
    rewrite::refuse_side_effects(tokens)
}

/// The error for an UPDATE that sqlparser could not read beyond `at`. It quotes one clause.
fn error_at(tokens: &[Token], at: usize) -> Error {
    // Without a SET, sqlparser has taken the word after the table for an alias.
    if find_keyword(tokens, "set").is_none() {
        return syntax_error(tokens.get(2..).unwrap_or_default());
    }
    let [where_at, order_at] = ["where", "order"].map(|keyword| find_keyword(tokens, keyword));
    // Where something is missing before WHERE, sqlparser has taken that word for a column.
    if where_at.is_some_and(|it| it + 1 == at && tokens[it - 1].is_any(&["set", "=", ","])) {
        return syntax_error(&[]);
    }
    let end = [where_at, order_at].into_iter().flatten().filter(|&start| start >= at).min();
    syntax_error(&tokens[at..end.unwrap_or(tokens.len())])
}

impl<'a> Parts<'a> {
    fn of(update: &ast::Update, tokens: &'a [Token]) -> Result<Self> {
        let ast::Update {
            update_token: _,
            optimizer_hints: _,
            table,
            assignments,
            selection,
            order_by,
            limit,
            from: None,
            on_cluster: None,
            or: None,
            output: None,
            returning: None,
            settings: None,
        } = update
        else {
            return Err(syntax_error(&tokens[find_keyword(tokens, "from").unwrap_or(1)..]));
        };
        let (tokens, count) = split_limit(tokens)?;
        if count.is_some() != limit.is_some() {
            return Err(syntax_error(&[]));
        }
        // Every stream that matches is changed, so their order is left out of the SELECT.
        analyze::check_calls(order_by)?;
        let table = only_table(table, tokens)?;
        let alias = table.last().and_then(Token::name).unwrap_or_default();

        // The tree has the positions of names, but not of keywords or of whole expressions. So a
        // value reaches from its `=` to the next target, or to the keyword of the next clause.
        let [where_at, order_at] = ["where", "order"].map(|keyword| find_keyword(tokens, keyword));
        if where_at.is_some() != selection.is_some() || order_at.is_some() == order_by.is_empty() {
            return Err(syntax_error(&[]));
        }
        let end = order_at.unwrap_or(tokens.len());
        rewrite::refuse_assignments(&tokens[end..])?;
        let between = |range: Range<usize>| tokens.get(range).unwrap_or_default();
        let targets = assignments.iter().map(|it| target(&it.target, tokens));
        let targets: Vec<_> = targets.collect::<Result<_>>()?;
        let ends = targets.iter().skip(1).map(|next| next.start - 1);
        let item = |(target, end): (&Range<usize>, usize)| {
            let column = assigned_column(&tokens[target.clone()], alias)?;
            Ok(SetItem { column, value: between(target.end + 1..end) })
        };
        let items = targets.iter().zip(ends.chain([where_at.unwrap_or(end)])).map(item);
        Ok(Self {
            table,
            assignments: items.collect::<Result<_>>()?,
            condition: where_at.map(|at| between(at + 1..end)),
            limit: count,
        })
    }
}

/// The tokens before an UPDATE's LIMIT, and its count. MySQL takes no offset or expression there.
fn split_limit(tokens: &[Token]) -> Result<(&[Token], Option<u64>)> {
    let Some(at) = find_keyword(tokens, "limit") else { return Ok((tokens, None)) };
    let mut cursor = Cursor::new(&tokens[at + 1..]);
    let count = cursor.count()?;
    cursor.end()?;
    Ok((&tokens[..at], Some(count)))
}

fn only_table<'a>(tables: &ast::TableWithJoins, tokens: &'a [Token]) -> Result<&'a [Token]> {
    let Some(set) = find_keyword(tokens, "set") else { return Err(error_at(tokens, 0)) };
    let written = &tokens[1..set];
    // sqlparser is not shown the parentheses around a single table.
    if !tables.joins.is_empty() || written.iter().any(|token| token.is("(")) {
        bail!(
            NotSupported,
            "An UPDATE has one table. Use WHERE (keyspace, workflow) IN (SELECT ...) for a join."
        );
    }
    match analyze::bare_table(&tables.relation, tokens) {
        Some(span) if span == (1..set) => Ok(written),
        _ => Err(syntax_error(written)),
    }
}

/// The tokens of the column to the left of an `=`: its name, after at most two qualifiers.
fn target(target: &AssignmentTarget, tokens: &[Token]) -> Result<Range<usize>> {
    let AssignmentTarget::ColumnName(path) = target else {
        return Err(syntax_error(&tokens[find_keyword(tokens, "set").map_or(0, |at| at + 1)..]));
    };
    let start = path.0.first().and_then(|part| position(part.as_ident()?.span)).unwrap_or(0);
    analyze::path(path, tokens)
        .filter(|_| path.0.len() <= 3)
        .ok_or_else(|| syntax_error(&tokens[start..]))
}

fn assigned_column<'a>(target: &'a [Token], alias: &str) -> Result<&'a str> {
    let path: Vec<_> = target.iter().filter_map(Token::name).collect();
    match path[..] {
        [column] => Ok(column),
        [.., table, column] if table == alias => Ok(column),
        _ => bail!(UnknownColumn, "Unknown column '{}' in 'field list'", excerpt(&path.join("."))),
    }
}

impl SetItem<'_> {
    /// The value's tokens, with the column's default in the place of DEFAULT.
    fn value_or_default(&self) -> Vec<Token> {
        match self.value {
            [word] if word.is("default") => {
                let default = match Column::named(self.column) {
                    Some(Column::OnDdl) => "IGNORE",
                    Some(Column::Overrides) => "{}",
                    _ => "",
                };
                vec![Token::new(Class::Text(default.into()), &crate::sql::text(default))]
            }
            value => value.to_vec(),
        }
    }
}

/// Puts an expression in parentheses, once it is sure to mean there what it meant without them.
pub(super) fn parenthesized(expression: &[Token]) -> Result<impl Iterator<Item = Token>> {
    // sqlparser reads `select -1` as a column minus one. In parentheses it would be a subquery.
    if expression.first().is_none_or(Token::starts_query) {
        return Err(syntax_error(expression));
    }
    let is_aggregate = |at: usize| {
        is_keyword(expression, at + 1, &["("]) && functions::is_aggregate(expression[at].shown())
    };
    if outside_subqueries(expression).any(is_aggregate) {
        bail!(InvalidAggregate, "Invalid use of group function. Put it in a subquery.");
    }
    Ok(Token::phrase("(").chain(expression.iter().cloned()).chain(Token::phrase(")")))
}

/// The positions of an expression's tokens, without the insides of its subqueries.
fn outside_subqueries(tokens: &[Token]) -> impl Iterator<Item = usize> {
    let next = |&at: &usize| {
        let opens_query =
            is_keyword(tokens, at, &["("]) && is_keyword(tokens, at + 1, &["select", "with"]);
        Some(1 + if opens_query { closing(tokens, at) } else { at })
    };
    std::iter::successors(Some(0), next).take_while(|&at| at < tokens.len())
}
