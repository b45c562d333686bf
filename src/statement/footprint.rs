//! What can be told of a statement before it is parsed, and without allocating.

use super::lexer::{Lexeme, Lexer};
use super::user_variables::MOST_BOUND_BYTES;
use super::{Parameters, UserVariables};
use crate::config::Limits;
use crate::row::Parameter;

/// A token as the lexer, sqlparser, the tree and the plan each hold it.
const TOKEN_BYTES: usize = 768;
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
    let (mut tokens, mut reads) = (0, 0_usize);
    for (lexeme, _) in Lexer::new(sql).take(limits.tokens) {
        tokens += 1;
        reads += usize::from(lexeme == Lexeme::Variable);
    }
    let read = reads.saturating_mul(variables.longest()).min(MOST_BOUND_BYTES);
    TOKEN_BYTES * tokens + COPIES * (sql.len() + bound + read)
}

/// Whether a statement that begins so is an UPDATE.
pub(crate) fn is_update(sql: &[u8]) -> bool {
    Lexer::new(sql).next().is_some_and(|(_, span)| sql[span].eq_ignore_ascii_case(b"update"))
}
