//! Bytes to tokens, as MySQL cuts them, with values in the place of `?` and of variables.

pub(super) mod bind;
pub(super) mod footprint;
pub(super) mod lexer;
pub(crate) mod token;
pub(super) mod user_variables;
