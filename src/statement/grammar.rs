//! Has sqlparser parse a SELECT or an UPDATE, within bounds that keep it from overflowing the stack.
//!
//! Only structure is taken from the tree. It leads back to the client's text by its spans: the line
//! of each is the position of a [`Token`], counted from 1.

use std::fmt;

use sqlparser::ast;
use sqlparser::dialect::MySqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token as Sql};

use super::Context;
use super::token::{SET_OPERATORS, Token, syntax_error};
use crate::error::{Error, Result, bail};

/// The most tokens that may stand between two commas, counting those around their parentheses: a
/// bound on the depth of the tree. It is enough for 2,500 comparisons joined by OR.
const LONGEST_CHAIN: usize = 10_000;
/// How deep sqlparser may recurse, for each level of parentheses that the limits allow.
const RECURSION_PER_LEVEL: usize = 4;
/// sqlparser recurses for each join, and does not count it. MySQL allows 61 tables in one SELECT.
const MOST_JOINS: usize = 256;
/// The stack that building, walking and dropping any tree takes.
const BASE_STACK: usize = 512 << 10;
/// More stack for each token of the longest chain.
const STACK_PER_TOKEN: usize = 4 << 10;
const STACK_PER_JOIN: usize = 128 << 10;
const STACK_PER_SUBQUERY: usize = 256 << 10;

/// The position of the token that a span came from.
pub(super) fn position(span: Span) -> Option<usize> {
    usize::try_from(span.start.line).ok()?.checked_sub(1)
}

/// What sqlparser has made of a statement. It is read and dropped on a stack that is deep enough.
pub(super) struct Tree<Root> {
    /// `None` only while it is dropped.
    root: Option<Root>,
    stack: usize,
}

impl<Root> Tree<Root> {
    pub fn read<T>(&self, read: impl FnOnce(&Root) -> T) -> T {
        let root = self.root.as_ref().expect("a tree has its root until it is dropped");
        stacker::maybe_grow(self.stack, self.stack, || read(root))
    }
}

impl<Root> Drop for Tree<Root> {
    fn drop(&mut self) {
        stacker::maybe_grow(self.stack, self.stack, || self.root = None);
    }
}

impl<Root> fmt::Debug for Tree<Root> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tree").finish_non_exhaustive()
    }
}

pub(super) fn query(tokens: &[Token], context: &Context) -> Result<Tree<Box<ast::Query>>> {
    tree(tokens, context, |parser| parser.parse_query(), |at| syntax_error(&tokens[at..]))
}

/// Parses an UPDATE and hands its tree to `read`. `error_at` words the error for a position at
/// which parsing fails, which may be the end of the tokens.
pub(super) fn with_update<T>(
    tokens: &[Token],
    context: &Context,
    error_at: impl Fn(usize) -> Error,
    read: impl FnOnce(&ast::Update) -> Result<T>,
) -> Result<T> {
    let tree = tree(tokens, context, |parser| parser.parse_statement(), error_at)?;
    tree.read(|statement| match statement {
        ast::Statement::Update(update) => read(update),
        _ => Err(syntax_error(tokens)),
    })
}

/// Builds a tree from all of the tokens.
fn tree<Root>(
    tokens: &[Token],
    context: &Context,
    parse: impl FnOnce(&mut Parser) -> Result<Root, ParserError>,
    error_at: impl Fn(usize) -> Error,
) -> Result<Tree<Root>> {
    let chain = longest_chain(tokens);
    if chain > LONGEST_CHAIN {
        bail!(
            StatementTooLarge,
            "An expression has more than {LONGEST_CHAIN} tokens in a row. Use IN for a long list."
        );
    }
    let outline = super::outline::outline(tokens, context)?;
    let joins = outline.iter().filter(|it| is_join(&it.token)).count();
    if joins > MOST_JOINS {
        bail!(StatementTooLarge, "The statement has more than {MOST_JOINS} joins.");
    }
    let stack = BASE_STACK
        + STACK_PER_TOKEN * chain
        + STACK_PER_JOIN * joins
        + STACK_PER_SUBQUERY * subquery_depth(tokens);
    stacker::maybe_grow(stack, stack, || {
        let mut parser = Parser::new(&MySqlDialect {})
            .with_recursion_limit(RECURSION_PER_LEVEL * (context.limits.nesting + 4))
            .with_tokens_with_locations(outline);
        let failed_at = match parse(&mut parser) {
            Ok(root) if parser.peek_token_ref().token == Sql::EOF => {
                return Ok(Tree { root: Some(root), stack });
            }
            // sqlparser stops without an error at a token that it has no use for.
            Ok(_) => position(parser.peek_token_ref().span),
            Err(ParserError::RecursionLimitExceeded) => {
                bail!(StatementTooLarge, "Expressions or joins nest too deep (limits.nesting).")
            }
            Err(error) => position_in_message(&error.to_string()),
        };
        Err(error_at(failed_at.filter(|&at| at < tokens.len()).unwrap_or(tokens.len())))
    })
}

fn is_join(token: &Sql) -> bool {
    let Sql::Word(word) = token else { return false };
    matches!(word.keyword, Keyword::JOIN | Keyword::STRAIGHT_JOIN)
}

/// The most subqueries that stand one within another.
fn subquery_depth(tokens: &[Token]) -> usize {
    // For each open parenthesis, the subqueries that are open with it.
    let (mut open, mut deepest) = (Vec::new(), 0);
    for pair in tokens.windows(2) {
        if pair[0].is("(") {
            let depth =
                open.last().unwrap_or(&0) + usize::from(pair[1].is_any(&["select", "with"]));
            deepest = deepest.max(depth);
            open.push(depth);
        } else if pair[0].is(")") {
            open.pop();
        }
    }
    deepest
}

/// sqlparser tells where it failed only in the text of its error.
fn position_in_message(message: &str) -> Option<usize> {
    let (line, _) = message.rsplit_once(" at Line: ")?.1.split_once(',')?;
    line.parse::<usize>().ok()?.checked_sub(1)
}

/// An upper bound on the depth of the tree: the most tokens on one path from its root to a leaf.
fn longest_chain(tokens: &[Token]) -> usize {
    /// What has been counted inside one open parenthesis.
    #[derive(Default)]
    struct Level {
        /// The tokens since the last comma.
        run: usize,
        /// The longest chain in the parentheses among those tokens.
        nested: usize,
        /// The longest chain before the last comma.
        longest: usize,
    }
    let total = |level: &Level| level.longest.max(level.run + level.nested);
    let (mut level, mut outer, mut unions) = (Level::default(), Vec::new(), 0);
    for token in tokens {
        if token.is("(") {
            outer.push(std::mem::take(&mut level));
        } else if token.is(")") {
            let inner = total(&level);
            level = outer.pop().unwrap_or_default();
            level.nested = level.nested.max(inner);
            level.run += 1;
        } else if token.is(",") {
            level = Level { longest: total(&level), ..Level::default() };
        } else {
            level.run += 1;
            unions += usize::from(token.is_any(SET_OPERATORS));
        }
    }
    // A UNION deepens the tree across commas.
    total(&level) + unions
}
