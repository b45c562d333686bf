//! The one way into sqlparser, for a client's statement and for a stream's filter alike.
//!
//! sqlparser recurses as it builds a tree, and so does whatever walks or drops one. Here the input
//! is measured first: one that is too deep is refused, and any other gets a stack that fits it.

use std::fmt;

use sqlparser::ast;
use sqlparser::dialect::MySqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

/// The most tokens on one path from a tree's root to a leaf. It is enough for 2,500 comparisons
/// joined by OR.
pub(crate) const LONGEST_CHAIN: usize = 10_000;
/// sqlparser recurses for each join, and does not count it. MySQL allows 61 tables in one SELECT.
pub(crate) const MOST_JOINS: usize = 256;
/// The longest text, in bytes, that is cut into tokens.
const LONGEST_TEXT: usize = 64 << 10;
/// How deep sqlparser may recurse into a text.
const TEXT_RECURSION: usize = 20;
/// The stack that building, walking and dropping any tree takes.
const BASE_STACK: usize = 512 << 10;
/// More stack for each token of the longest chain.
const STACK_PER_TOKEN: usize = 4 << 10;
const STACK_PER_JOIN: usize = 128 << 10;
const STACK_PER_SUBQUERY: usize = 256 << 10;

/// Why there is no tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    TooLong,
    TooManyJoins,
    TooDeep,
    /// `line` is that of the token at which parsing failed, unless the input had ended.
    Syntax {
        line: Option<u64>,
    },
}

/// What sqlparser has made of its input. It is read and dropped on a stack that is deep enough.
pub(crate) struct Tree<Root> {
    /// `None` only while it is dropped.
    root: Option<Root>,
    stack: usize,
}

impl<Root> Tree<Root> {
    /// `read` must not return a clone of a part of the tree, which would be dropped unguarded.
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

/// Parses a query that a shard holds as text, such as a stream's filter.
pub(crate) fn stored_query(text: &str) -> Result<Tree<Box<ast::Query>>, Refusal> {
    if text.len() > LONGEST_TEXT {
        return Err(Refusal::TooLong);
    }
    let mut tokens = Tokenizer::new(&MySqlDialect {}, text)
        .tokenize_with_location()
        .map_err(|error| Refusal::Syntax { line: Some(error.location.line) })?;
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    tokens.pop_if(|it| it.token == Token::SemiColon);
    // sqlparser takes the syntax of other dialects too, in which a chain can run across commas.
    Input { chain: tokens.len(), recursion: TEXT_RECURSION, tokens }.query()
}

/// Tokens without white space, all of which are to become one tree.
pub(crate) struct Input {
    pub tokens: Vec<TokenWithSpan>,
    /// No path from the tree's root to a leaf can have more tokens than this.
    pub chain: usize,
    /// How deep sqlparser may recurse, by its own count.
    pub recursion: usize,
}

impl Input {
    pub fn query(self) -> Result<Tree<Box<ast::Query>>, Refusal> {
        self.parse(|parser| parser.parse_query())
    }

    pub fn statement(self) -> Result<Tree<ast::Statement>, Refusal> {
        self.parse(|parser| parser.parse_statement())
    }

    fn parse<Root>(
        self,
        parse: impl FnOnce(&mut Parser) -> Result<Root, ParserError>,
    ) -> Result<Tree<Root>, Refusal> {
        let stack = self.stack()?;
        stacker::maybe_grow(stack, stack, || {
            let mut parser = Parser::new(&MySqlDialect {})
                .with_recursion_limit(self.recursion)
                .with_tokens_with_locations(self.tokens);
            let root = parse(&mut parser).map_err(|error| match error {
                ParserError::RecursionLimitExceeded => Refusal::TooDeep,
                error => Refusal::Syntax { line: line_in_message(&error.to_string()) },
            })?;
            match parser.peek_token_ref() {
                TokenWithSpan { token: Token::EOF, .. } => Ok(Tree { root: Some(root), stack }),
                // sqlparser stops without an error at a token that it has no use for.
                unused => Err(Refusal::Syntax { line: Some(unused.span.start.line) }),
            }
        })
    }

    /// The stack that the tree may take.
    fn stack(&self) -> Result<usize, Refusal> {
        if self.chain > LONGEST_CHAIN {
            return Err(Refusal::TooLong);
        }
        let is_join = |it: &&_| is_any(it, [Keyword::JOIN, Keyword::STRAIGHT_JOIN]);
        let joins = self.tokens.iter().filter(is_join).count();
        if joins > MOST_JOINS {
            return Err(Refusal::TooManyJoins);
        }
        Ok(BASE_STACK
            + STACK_PER_TOKEN * self.chain
            + STACK_PER_JOIN * joins
            + STACK_PER_SUBQUERY * subquery_depth(&self.tokens).min(self.recursion))
    }
}

fn is_any(token: &TokenWithSpan, keywords: [Keyword; 2]) -> bool {
    matches!(&token.token, Token::Word(word) if keywords.contains(&word.keyword))
}

/// The most subqueries that stand one within another.
fn subquery_depth(tokens: &[TokenWithSpan]) -> usize {
    // For each open parenthesis, the subqueries that are open with it.
    let (mut open, mut deepest) = (Vec::new(), 0);
    for pair in tokens.windows(2) {
        if pair[0].token == Token::LParen {
            let is_query = is_any(&pair[1], [Keyword::SELECT, Keyword::WITH]);
            let depth = open.last().unwrap_or(&0) + usize::from(is_query);
            deepest = deepest.max(depth);
            open.push(depth);
        } else if pair[0].token == Token::RParen {
            open.pop();
        }
    }
    deepest
}

/// sqlparser tells where it failed only in the text of its error.
fn line_in_message(message: &str) -> Option<u64> {
    message.rsplit_once(" at Line: ")?.1.split_once(',')?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses, prints and drops a query, on a thread with far less stack than any of the proxy's.
    fn outcome(text: String) -> Result<(), Refusal> {
        let run = move || stored_query(&text).map(|tree| drop(tree.read(ToString::to_string)));
        std::thread::Builder::new().stack_size(128 << 10).spawn(run).unwrap().join().unwrap()
    }

    #[test]
    fn a_deep_query_is_parsed_or_refused_on_any_stack() {
        for (head, link, times, expected) in [
            ("select * from a", " join b", MOST_JOINS, Ok(())),
            ("select * from a", " join b", 400, Err(Refusal::TooManyJoins)),
            ("select 1", "+1", 4_999, Ok(())),
            ("select 1", "+1", 5_000, Err(Refusal::TooLong)),
            ("select 1", "+[1,2]", 1_600, Ok(())),
            ("select 1", " is null", 4_999, Ok(())),
            ("select 1", " union select 1,2", 1_900, Ok(())),
            ("select ", "(", 5_000, Err(Refusal::TooDeep)),
            ("select * from ", "(select * from ", 2_000, Err(Refusal::TooDeep)),
            ("select 1", " ", LONGEST_TEXT, Err(Refusal::TooLong)),
        ] {
            assert_eq!(outcome(head.to_owned() + &link.repeat(times)), expected, "{link}");
        }
    }

    #[test]
    fn a_text_is_one_whole_query() {
        assert_eq!(outcome("select /* all */ * from a;".into()), Ok(()));
        for text in ["", "select 'a", "select 1; select 2", "drop table a"] {
            assert!(matches!(outcome(text.into()), Err(Refusal::Syntax { .. })), "{text}");
        }
    }
}
