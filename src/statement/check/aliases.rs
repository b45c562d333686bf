//! Pads the literals that are compared with `tablet`: `'zone1-100'` means `'zone1-0000000100'`.

use std::ops::Range;

use super::functions;
use crate::cluster::TabletAlias;
use crate::sql;
use crate::statement::lex::token::{Class, Token, closing, is_keyword, outermost};

/// Pads the literals in `=`, `<>`, `<=>`, `IN` and `CASE`, alone or as part of a row.
pub(crate) fn pad(tokens: &mut [Token]) {
    if !tokens.iter().any(|token| token.names("tablet")) {
        return;
    }
    let mut literals = Vec::new();
    for at in 0..tokens.len() {
        let Some(Operands { subject, others }) = comparison(tokens, at) else { continue };
        let subject = row(tokens, subject);
        for other in others {
            for (a, b) in subject.iter().zip(&row(tokens, other)) {
                for (column, literal) in [(a, b), (b, a)] {
                    if literal.len() == 1 && is_tablet(&tokens[column.clone()]) {
                        literals.push(literal.start);
                    }
                }
            }
        }
    }
    // One literal may be compared with a whole list.
    literals.sort_unstable();
    literals.dedup();
    for at in literals {
        if let Class::Text(text) = &tokens[at].class
            && let Some(alias) = TabletAlias::parse(text).map(|alias| alias.to_string())
            && alias != *text
        {
            tokens[at].replace(format!(" {} ", sql::text(&alias)));
            tokens[at].class = Class::Text(alias);
        }
    }
}

/// Whether an operand is the column `tablet`, with or without qualifiers.
fn is_tablet(operand: &[Token]) -> bool {
    match operand {
        [column] => column.names("tablet"),
        [_, dot, rest @ ..] if operand.len() <= 5 => dot.is(".") && is_tablet(rest),
        _ => false,
    }
}

/// The tokens of an operand, and of each operand that it is compared with.
struct Operands {
    subject: Range<usize>,
    others: Vec<Range<usize>>,
}

/// The comparison that the token at `at` is the operator of, if it is one.
fn comparison(tokens: &[Token], at: usize) -> Option<Operands> {
    let next = || operand_after(tokens, at + 1);
    if is_keyword(tokens, at, &["=", "<>", "!=", "<=>"]) {
        Some(Operands { subject: operand_before(tokens, at)?, others: vec![next()] })
    } else if is_keyword(tokens, at, &["in"]) && is_keyword(tokens, at + 1, &["("]) {
        let end = at - usize::from(is_keyword(tokens, at.checked_sub(1)?, &["not"]));
        Some(Operands { subject: operand_before(tokens, end)?, others: items(tokens, next()) })
    } else if is_keyword(tokens, at, &["case"]) && tokens[next()].last()?.names("tablet") {
        let arms = outermost(&tokens[at + 1..]).take_while(|(_, it)| !it.is_any(&["end", "case"]));
        let values = arms
            .filter(|(_, it)| it.is("when"))
            .map(|(arm, _)| operand_after(tokens, at + arm + 2));
        Some(Operands { subject: next(), others: values.collect() })
    } else {
        None
    }
}

/// The parentheses, qualified name or single token that begins at `start`.
fn operand_after(tokens: &[Token], start: usize) -> Range<usize> {
    if is_keyword(tokens, start, &["("]) {
        return start..closing(tokens, start) + 1;
    }
    let qualifiers = (0..2).take_while(|n| is_keyword(tokens, start + 2 * n + 1, &["."])).count();
    start..tokens.len().min(start + 2 * qualifiers + 1)
}

/// The parentheses or single token that ends before `end`, unless it is a function's arguments.
fn operand_before(tokens: &[Token], end: usize) -> Option<Range<usize>> {
    let mut depth = 0;
    let start = tokens[..end].iter().rposition(|token| {
        depth += isize::from(token.is(")")) - isize::from(token.is("("));
        depth <= 0
    })?;
    let function = tokens[..start].last().and_then(Token::name).is_some_and(functions::is_function);
    (depth == 0 && !(function && end - start > 1)).then_some(start..end)
}

/// What lies between the commas inside a pair of parentheses.
fn items(tokens: &[Token], group: Range<usize>) -> Vec<Range<usize>> {
    let first = group.start + 1;
    let commas = outermost(&tokens[first..]).filter(|(_, it)| it.is(",")).map(|(at, _)| first + at);
    let mut start = first;
    commas.chain([group.end - 1]).map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
}

/// The values of a row, out of their parentheses. Anything else is a row of one.
fn row(tokens: &[Token], operand: Range<usize>) -> Vec<Range<usize>> {
    if operand.len() < 3
        || operand != operand_after(tokens, operand.start)
        || !tokens[operand.start].is("(")
    {
        return vec![operand];
    }
    items(tokens, operand).into_iter().flat_map(|item| row(tokens, item)).collect()
}
