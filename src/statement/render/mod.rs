//! Turns tokens back into SQL: the last step before MySQL sees a client's query.
//!
//! Every check of a query looks at its tokens. If MySQL cut the text differently, as when two
//! neighbours fuse into `/*`, the inside of a string could become SQL that nobody has checked. So
//! the text is lexed again, and refused unless it gives the same tokens.

pub(super) mod audit;

use super::lex::lexer::{Lexeme, Lexer, is_space};
use super::lex::token::{Class, Token};
use crate::error::{Result, bail, excerpt};

/// Joins tokens into SQL that MySQL cuts apart into just these tokens.
pub(super) fn render(tokens: &[&Token]) -> Result<String> {
    let mut sql = String::new();
    let mut previous: Option<&Token> = None;
    for &token in tokens {
        let fuses = token.gap.is_empty() && previous.is_some_and(|it| would_fuse(it, token));
        sql += if fuses { " " } else { &token.gap };
        sql += &token.sql;
        previous = Some(token);
    }
    verify(&sql, tokens)?;
    Ok(sql.trim_start().to_owned())
}

/// A rendered query, with the hint that has each of its SELECTs join tables in the written order.
pub(crate) fn with_written_join_order(sql: &str) -> String {
    let (mut hinted, mut copied, mut after_dot) = (String::new(), 0, false);
    for (lexeme, span) in Lexer::new(sql.as_bytes()) {
        let text = &sql.as_bytes()[span.clone()];
        if lexeme == Lexeme::Word && !after_dot && text.eq_ignore_ascii_case(b"select") {
            hinted.extend([&sql[copied..span.end], " /*+ JOIN_FIXED_ORDER() */ "]);
            copied = span.end;
        }
        after_dot = text == b".";
    }
    hinted + &sql[copied..]
}

/// Whether two tokens need a space between them, though the client wrote none.
fn would_fuse(previous: &Token, next: &Token) -> bool {
    match previous.class {
        Class::Integer(_) | Class::Literal => next.class != Class::Symbol || next.is("."),
        Class::Word if previous.made_up => true,
        Class::Name(_) => next.sql.starts_with('`'),
        _ => previous.is("-") && next.is("-"),
    }
}

/// Checks that `sql` is these tokens, with nothing but white space between them.
fn verify(sql: &str, tokens: &[&Token]) -> Result<()> {
    let text = sql.as_bytes();
    let mut expected = tokens.iter().flat_map(|token| lexemes(token));
    let mut end = 0;
    for (lexeme, span) in Lexer::new(text) {
        let has_comment = !text[end..span.start].iter().copied().all(is_space);
        if has_comment || lexeme == Lexeme::Invalid || expected.next() != Some(&text[span.clone()])
        {
            break;
        }
        end = span.end;
    }
    if expected.next().is_some() || !text[end..].iter().copied().all(is_space) {
        bail!(
            Internal,
            "MySQL would read the statement differently than the proxy has, near '{}'. It was not \
             run. Put spaces around its operators.",
            excerpt(&String::from_utf8_lossy(&text[end..]))
        );
    }
    Ok(())
}

/// The lexemes that one token stands for: several where it has been rewritten, or none.
fn lexemes(token: &Token) -> impl Iterator<Item = &[u8]> {
    let text = token.sql.as_bytes();
    // After a dot, a word may look like a number, and would not be one lexeme on its own.
    let is_clients_word = token.class == Class::Word && token.original.is_none();
    let (whole, to_lex) = if is_clients_word { (Some(text), &[][..]) } else { (None, text) };
    whole.into_iter().chain(Lexer::new(to_lex).map(|(_, span)| &to_lex[span]))
}

#[cfg(test)]
mod tests;
