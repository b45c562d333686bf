//! The text of a write, as the log and the journal keep it.
//!
//! A client must not be able to hide what it did behind padding. So comments and runs of white
//! space become one space, and a text that is still too long loses its middle and says so.

use crate::error::Result;
use crate::row::Charset;
use crate::sql;
use crate::statement::Context;
use crate::statement::lex::lexer::Lexer;
use crate::statement::lex::token::{Class, Token, find_keyword, tokenize};

/// How many bytes of a statement the log and the journal keep.
pub(crate) const LONGEST_RECORD: usize = 16 << 10;

/// Cuts a text to at most [`LONGEST_RECORD`] bytes. Its beginning and its end remain, around a
/// comment that says how much is missing.
pub(crate) fn abridged(text: &str) -> String {
    cut(text, LONGEST_RECORD)
}

fn cut(text: &str, longest: usize) -> String {
    if text.len() <= longest {
        return text.to_owned();
    }
    let notice = |bytes: usize| format!(" /* {bytes} bytes cut */ ");
    let half = longest.saturating_sub(notice(text.len()).len()) / 2;
    let (start, end) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    [&text[..start], &notice(end - start), &text[end..]].concat()
}

/// The record of a statement, with its values in the place of `?` and of user variables.
pub(crate) fn text(tokens: &[Token], context: &Context) -> Result<String> {
    let whole = single_spaced(tokens);
    if whole.len() <= LONGEST_RECORD {
        return Ok(whole);
    }
    // The statement that VReplicationExec holds in a string can be padded like any other.
    if let [command @ .., Token { class: Class::Text(inner), .. }] = tokens
        && command.first().is_some_and(|verb| verb.is("vreplicationexec"))
    {
        let inner = tokenize(inner.as_bytes(), &Context { charset: Charset::Utf8mb4, ..*context })?;
        let mut unquoted = [command, &inner.list].concat();
        if let Some(verb) = unquoted.get_mut(command.len()) {
            verb.gap = " ".into();
        }
        return Ok(cut_around_where(&unquoted));
    }
    Ok(cut_around_where(tokens))
}

/// Cuts the SET and the WHERE each on its own, so that neither can push the other out.
fn cut_around_where(tokens: &[Token]) -> String {
    let Some(at) = find_keyword(tokens, "where") else { return abridged(&single_spaced(tokens)) };
    let (set, condition) = (single_spaced(&tokens[..at]) + " ", single_spaced(&tokens[at..]));
    let set = cut(&set, LONGEST_RECORD - condition.len().min(LONGEST_RECORD / 2));
    let condition = cut(&condition, LONGEST_RECORD - set.len());
    set + &condition
}

fn single_spaced(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens {
        if !token.gap.is_empty() && !text.is_empty() {
            text.push(' ');
        }
        let written = token.shown();
        match &token.class {
            Class::Text(value) if written.starts_with(['?', '@']) => text += &sql::text(value),
            Class::Integer(value) if written.starts_with(['?', '@']) => text += &value.to_string(),
            _ if written.starts_with(['?', '@']) => text += token.sql.trim(),
            Class::Text(_) | Class::Literal => push_literal(&mut text, written),
            _ => text += written,
        }
    }
    text
}

/// A literal has gaps of its own where it is written in pieces: `_utf8mb4 'a' 'b'`.
fn push_literal(text: &mut String, literal: &str) {
    let mut end = 0;
    for (_, piece) in Lexer::new(literal.as_bytes()) {
        if piece.start > end {
            text.push(' ');
        }
        end = piece.end;
        *text += &String::from_utf8_lossy(&literal.as_bytes()[piece]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_keeps_both_ends_and_counts_what_is_missing() {
        let fits = "é".repeat(LONGEST_RECORD / 2);
        assert_eq!(abridged(&fits), fits);
        for padding in 1..8 {
            let text = format!("begin{}{fits}end", "x".repeat(padding));
            let record = abridged(&text);
            let (head, rest) = record.split_once(" /* ").unwrap();
            let (count, tail) = rest.split_once(" bytes cut */ ").unwrap();
            assert!((LONGEST_RECORD - 8..=LONGEST_RECORD).contains(&record.len()));
            assert!(text.starts_with(head) && text.ends_with(tail));
            assert_eq!(head.len() + count.parse::<usize>().unwrap() + tail.len(), text.len());
        }
    }
}
