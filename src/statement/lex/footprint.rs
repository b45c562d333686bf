//! What can be told of a statement before it is parsed, and without allocating.

use super::lexer::{Lexeme, Lexer, first_word};
use super::token::QUERY_STARTS;
use super::user_variables::MOST_BOUND_BYTES;
use crate::config::Limits;
use crate::row::Parameter;
use crate::statement::{Parameters, UserVariables};

/// A token as the lexer, sqlparser, the tree and the plan each hold it.
const TOKEN_BYTES: usize = 768;
/// The tree has a slot for each item of a list, as large as the largest item that can stand there.
const ITEM_BYTES: usize = 1 << 10;
/// The tree has room for every clause of a query, whichever it uses.
const QUERY_BYTES: usize = 12 << 10;
/// Each pair of parentheses around a query is a query of its own, without a SELECT's clauses.
const WRAPPER_BYTES: usize = 5 << 10;
/// A literal's bytes are held as written, as a value, in the plan, and in the evaluator's SQL, where
/// they may be in hex.
const COPIES: usize = 10;

/// An upper bound on the memory that parsing and planning a statement take.
pub(crate) fn footprint(
    sql: &[u8],
    parameters: Parameters,
    variables: &UserVariables,
    limits: &Limits,
) -> usize {
    let length = |parameter: &Parameter| match parameter {
        Parameter::Text(bytes) | Parameter::Binary(bytes) | Parameter::Decimal(bytes) => {
            bytes.len()
        }
        _ => 0,
    };
    let bound = match parameters {
        Parameters::Bound(values) => values.iter().map(length).sum(),
        Parameters::None | Parameters::Unknown => 0,
    };
    // A SET computes each of its values by a query.
    let is_set = first_word(sql).eq_ignore_ascii_case(b"set");
    let (mut parsed, mut just_opened, mut reads) = (0, 0, 0_usize);
    for (lexeme, span) in Lexer::new(sql).take(limits.tokens) {
        let token = &sql[span];
        parsed += TOKEN_BYTES;
        parsed += match token {
            b"," => ITEM_BYTES,
            b"=" | b":=" if is_set => QUERY_BYTES,
            _ if starts_query(token) => QUERY_BYTES + WRAPPER_BYTES * just_opened,
            _ => 0,
        };
        just_opened = if token == b"(" { just_opened + 1 } else { 0 };
        reads += usize::from(lexeme == Lexeme::Variable);
    }
    let read = reads.saturating_mul(variables.longest()).min(MOST_BOUND_BYTES);
    parsed + COPIES * (sql.len() + bound + read)
}

/// Whether a statement that begins so is an UPDATE.
pub(crate) fn is_update(sql: &[u8]) -> bool {
    first_word(sql).eq_ignore_ascii_case(b"update")
}

fn starts_query(word: &[u8]) -> bool {
    QUERY_STARTS.iter().any(|it| word.eq_ignore_ascii_case(it.as_bytes()))
}
