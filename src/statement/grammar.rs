//! Has sqlparser find a query's structure: its SELECTs, their tables, and the AND and OR of a WHERE.
//! The line of every span in the tree is the position of a [`Token`], counted from 1.

use sqlparser::ast;
use sqlparser::dialect::MySqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token as Sql, TokenWithSpan};

use super::Context;
use super::token::{Token, syntax_error};
use crate::error::{Kind, Result, bail};

/// The most tokens that may stand between two commas, counting those around their parentheses: a
/// bound on the depth of the tree. It is enough for 2,500 comparisons joined by OR.
const LONGEST_CHAIN: usize = 10_000;
/// How deep sqlparser may recurse, for each level of parentheses that the limits allow.
const RECURSION_PER_LEVEL: usize = 4;
/// sqlparser recurses for each join, and does not count it. MySQL allows 61 tables in one SELECT.
const MOST_JOINS: usize = 256;
/// Stack for building, walking and dropping a tree: at least, for each token of its longest chain,
/// and for each join.
const STACK: (usize, usize, usize) = (512 << 10, 4 << 10, 128 << 10);

/// The position of the token that a span came from.
pub(super) fn position(span: Span) -> Option<usize> {
    usize::try_from(span.start.line).ok()?.checked_sub(1)
}

/// Parses a query and hands the tree to `analyze`, on a stack that is deep enough for it.
pub(super) fn with_tree<T>(
    tokens: &[Token],
    context: &Context,
    analyze: impl FnOnce(&ast::Query) -> Result<T>,
) -> Result<T> {
    let chain = longest_chain(tokens);
    if chain > LONGEST_CHAIN {
        bail!(
            StatementTooLarge,
            "An expression has more than {LONGEST_CHAIN} tokens in a row. Use IN for a long list."
        );
    }
    let outline = super::outline::outline(tokens, context)?;
    let is_join = |it: &&TokenWithSpan| matches!(&it.token, Sql::Word(word) if matches!(word.keyword, Keyword::JOIN | Keyword::STRAIGHT_JOIN));
    let joins = outline.iter().filter(is_join).count();
    if joins > MOST_JOINS {
        bail!(StatementTooLarge, "The statement has more than {MOST_JOINS} joins.");
    }
    let stack = STACK.0 + STACK.1 * chain + STACK.2 * joins;
    stacker::maybe_grow(stack, stack, || {
        let mut parser = Parser::new(&MySqlDialect {})
            .with_recursion_limit(RECURSION_PER_LEVEL * (context.limits.nesting + 4))
            .with_tokens_with_locations(outline);
        let parsed = parser.parse_query();
        let rest = |span| position(span).map_or(&[][..], |at| &tokens[at..]);
        match parsed {
            Ok(query) if parser.peek_token_ref().token == Sql::EOF => analyze(&query),
            Ok(_) => Err(syntax_error(rest(parser.peek_token_ref().span))),
            Err(ParserError::RecursionLimitExceeded) => Err(Kind::StatementTooLarge
                .error("Expressions or joins nest too deep (limits.nesting).")),
            Err(error) => {
                // sqlparser tells where only in its message.
                let message = error.to_string();
                let line = message.rsplit_once(" at Line: ").and_then(|(_, at)| at.split_once(','));
                let at = line.and_then(|(line, _)| line.parse::<usize>().ok()?.checked_sub(1));
                Err(syntax_error(at.and_then(|at| tokens.get(at..)).unwrap_or_default()))
            }
        }
    })
}

fn longest_chain(tokens: &[Token]) -> usize {
    // For each open parenthesis: the tokens since the last comma, the longest chain nested in
    // them, and the longest of the items before. A UNION chains across commas.
    #[derive(Default)]
    struct Level {
        run: usize,
        nested: usize,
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
            unions += usize::from(token.is_any(&["union", "except", "intersect"]));
        }
    }
    total(&level) + unions
}
