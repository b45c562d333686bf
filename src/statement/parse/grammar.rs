//! Has the [`parser`](crate::parser) parse a SELECT or an UPDATE, and words its refusals.
//!
//! Only structure is taken from the tree. It leads back to the client's text by its spans: the line
//! of each is the position of a [`Token`], counted from 1.

use sqlparser::ast;
use sqlparser::tokenizer::Span;

use crate::error::{Error, Kind, Result};
use crate::parser::{Input, LONGEST_CHAIN, MOST_JOINS, Refusal, Tree};
use crate::statement::Context;
use crate::statement::lex::token::{SET_OPERATORS, Token, syntax_error};

/// How deep sqlparser may recurse, for each level of parentheses that the limits allow.
const RECURSION_PER_LEVEL: usize = 4;

/// The position of the token that a span came from.
pub(crate) fn position(span: Span) -> Option<usize> {
    position_of_line(span.start.line)
}

fn position_of_line(line: u64) -> Option<usize> {
    usize::try_from(line).ok()?.checked_sub(1)
}

pub(crate) fn query(tokens: &[Token], context: &Context) -> Result<Tree<Box<ast::Query>>> {
    tree(tokens, context, Input::query, |at| syntax_error(&tokens[at..]))
}

/// Parses an UPDATE and hands its tree to `read`. `error_at` words the error for a position at
/// which parsing fails, which may be the end of the tokens.
pub(super) fn with_update<T>(
    tokens: &[Token],
    context: &Context,
    error_at: impl Fn(usize) -> Error,
    read: impl FnOnce(&ast::Update) -> Result<T>,
) -> Result<T> {
    tree(tokens, context, Input::statement, error_at)?.read(|statement| match statement {
        ast::Statement::Update(update) => read(update),
        _ => Err(syntax_error(tokens)),
    })
}

/// Builds a tree from all of the tokens.
fn tree<Root>(
    tokens: &[Token],
    context: &Context,
    parse: fn(Input) -> Result<Tree<Root>, Refusal>,
    error_at: impl Fn(usize) -> Error,
) -> Result<Tree<Root>> {
    let input = Input {
        tokens: super::outline::outline(tokens, context)?,
        // Of the client's own tokens, so that the bound holds for the evaluator's tree too.
        chain: longest_chain(tokens),
        recursion: RECURSION_PER_LEVEL * (context.limits.nesting + 4),
    };
    let too_large = |message: String| Kind::StatementTooLarge.error(message);
    parse(input).map_err(|refusal| match refusal {
        Refusal::TooLong => too_large(format!(
            "An expression has more than {LONGEST_CHAIN} tokens in a row. Use IN for a long list."
        )),
        Refusal::TooManyJoins => {
            too_large(format!("The statement has more than {MOST_JOINS} joins."))
        }
        Refusal::TooDeep => {
            too_large("Expressions or joins nest too deep (limits.nesting).".into())
        }
        Refusal::Syntax { line } => {
            error_at(line.and_then(position_of_line).unwrap_or(usize::MAX).min(tokens.len()))
        }
    })
}

/// An upper bound on the depth of the tree: the most tokens on one path from its root to a leaf.
fn longest_chain(tokens: &[Token]) -> usize {
    /// What has been counted inside one open parenthesis.
    #[derive(Default)]
    struct Depth {
        /// The tokens since the last comma.
        run: usize,
        /// The longest chain in the parentheses among those tokens.
        nested: usize,
        /// The longest chain before the last comma.
        longest: usize,
    }
    let total = |level: &Depth| level.longest.max(level.run + level.nested);
    let (mut level, mut outer, mut unions) = (Depth::default(), Vec::new(), 0);
    for token in tokens {
        if token.is("(") {
            outer.push(std::mem::take(&mut level));
        } else if token.is(")") {
            let inner = total(&level);
            level = outer.pop().unwrap_or_default();
            level.nested = level.nested.max(inner);
            level.run += 1;
        } else if token.is(",") {
            level = Depth { longest: total(&level), ..Depth::default() };
        } else {
            level.run += 1;
            unions += usize::from(token.is_any(SET_OPERATORS));
        }
    }
    // A UNION deepens the tree across commas.
    total(&level) + unions
}
