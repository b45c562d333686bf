//! The proxy's additions to, and subtractions from, a query's tokens: its own functions,
//! locking clauses, and what must never reach the evaluator.

use crate::error::{Result, bail, excerpt};
use crate::sql;
use crate::statement::lex::token::{Class, Token, closing, is_keyword, outermost, syntax_error};
use crate::statement::{Context, Parameters};
use crate::stream::overrides::Key;

/// Refuses what would write, or run code, on the evaluating server.
pub(crate) fn refuse_side_effects(tokens: &[Token]) -> Result<()> {
    for at in 0..tokens.len() {
        if is_keyword(tokens, at, &["into"]) {
            bail!(NotSupported, "SELECT ... INTO is not supported. Have the client save the rows.");
        }
        if is_keyword(tokens, at, &["sql_calc_found_rows"]) {
            bail!(NotSupported, "SQL_CALC_FOUND_ROWS is not supported. Use COUNT(*) OVER ().");
        }
        if let [schema, dot, function, open, ..] = &tokens[at..]
            && let (Some(schema), Some(function)) = (schema.name(), function.name())
            && dot.is(".")
            && open.is("(")
        {
            let name = excerpt(&format!("{schema}.{function}"));
            bail!(NotSupported, "Stored functions are not supported ({name}).");
        }
    }
    Ok(())
}

/// Refuses `:=`, which in a query would set a variable on the evaluating server.
pub(crate) fn refuse_assignments(tokens: &[Token]) -> Result<()> {
    match tokens.iter().position(|token| token.is(":=")) {
        Some(at) => Err(syntax_error(&tokens[at..])),
        None => Ok(()),
    }
}

/// Spells `TABLE t` out, and removes `FOR UPDATE` and its kin: the evaluator has no rows to lock.
/// Returns whether there was such a clause.
pub(crate) fn simplify(tokens: &mut Vec<Token>) -> bool {
    if !tokens.iter().any(|token| token.is_any(&["for", "lock", "first", "table"])) {
        return false;
    }
    let mut kept = Vec::with_capacity(tokens.len());
    let (mut at, mut locking) = (0, false);
    while at < tokens.len() {
        if let Some(length) = locking_clause(tokens, at) {
            locking = true;
            at += length;
            continue;
        }
        // NTH_VALUE counts FROM FIRST unless told otherwise, and sqlparser would see a table there.
        if tokens[at].is("from")
            && is_keyword(tokens, at + 1, &["first"])
            && is_keyword(tokens, at + 2, &["over", "respect"])
        {
            at += 2;
            continue;
        }
        match is_keyword(tokens, at, &["table"]) {
            true => kept.extend(Token::phrase("SELECT * FROM")),
            false => kept.push(tokens[at].clone()),
        }
        at += 1;
    }
    *tokens = kept;
    locking
}

/// Whether a locking clause begins at `start`.
pub(crate) fn is_locking(tokens: &[Token], start: usize) -> bool {
    locking_clause(tokens, start).is_some()
}

/// The length of the locking clause that begins at `start`.
fn locking_clause(tokens: &[Token], start: usize) -> Option<usize> {
    let phrase = |at: usize, words: &[&str]| {
        words.iter().zip(at..).all(|(word, at)| is_keyword(tokens, at, &[word]))
    };
    if phrase(start, &["lock", "in", "share", "mode"]) {
        return Some(4);
    }
    if !phrase(start, &["for", "update"]) && !phrase(start, &["for", "share"]) {
        return None;
    }
    let mut end = start + 2;
    if phrase(end, &["of"]) {
        end += 2;
        while tokens.get(end).is_some_and(|token| token.is_any(&[",", "."])) {
            end += 2;
        }
    }
    end +=
        usize::from(phrase(end, &["nowait"])) + 2 * usize::from(phrase(end, &["skip", "locked"]));
    // Only names may have been skipped, or parentheses would no longer balance.
    let skipped = tokens.get(start..end)?;
    (!skipped.iter().any(|token| token.is_any(&["(", ")"]))).then_some(skipped.len())
}

/// A tag function as the SQL before, between and after its two arguments. Each argument appears
/// once, so that nested calls do not multiply. All three first tidy the list, so that no item
/// has a space at either end; spaces can then mark where one begins and ends.
fn expansion(function: &str) -> Option<[&'static str; 3]> {
    Some(match function.to_ascii_lowercase().as_str() {
        "has_tag" => [
            " (INSTR(REGEXP_REPLACE(CONVERT(CONCAT(',', ",
            ", ',') USING utf8mb4) COLLATE utf8mb4_bin, ' *,[ ,]*', ' , '), CONCAT(', ', TRIM(",
            "), ' ,')) > 0) ",
        ],
        // A pattern can look ahead for a repeat but not back, so the list is reversed around it.
        "tag_add" => [
            " TRIM(BOTH ',' FROM REVERSE(REGEXP_REPLACE(REVERSE(REGEXP_REPLACE(CONCAT(',', ",
            ", ',', ",
            r", ','), ' *,[ ,]*', ',')), '(?-i),([^,]++)(?=(?:,[^,]++)*?,\\1,)', ''))) ",
        ],
        "tag_remove" => [
            " TRIM(BOTH ',' FROM REGEXP_REPLACE(REPLACE(REGEXP_REPLACE(CONCAT(',', ",
            ", ','), ' *,[ ,]*', ' ,, '), CONCAT(', ', TRIM(",
            "), ' ,'), ''), ' *,[ ,]*', ',')) ",
        ],
        _ => return None,
    })
}

/// Turns `has_tag`, `tag_add` and `tag_remove` into MySQL's own functions.
pub(crate) fn expand_tag_functions(tokens: &mut [Token]) -> Result<()> {
    for at in 1..tokens.len() {
        let Some(function) = tokens[at - 1].name().filter(|_| tokens[at].is("(")) else { continue };
        let Some([before, between, after]) = expansion(function) else { continue };
        let close = closing(tokens, at);
        let mut commas = outermost(&tokens[at + 1..]).filter(|(_, token)| token.is(","));
        let (Some((comma, _)), None) = (commas.next(), commas.next()) else {
            bail!(Syntax, "{function} takes a list and a tag, as in {function}(tags, 'pii').");
        };
        drop(commas);
        let comma = at + 1 + comma;
        if let [Token { class: Class::Text(tag), .. }] = &tokens[comma + 1..close]
            && tag.contains(',')
            && !function.eq_ignore_ascii_case("tag_add")
        {
            bail!(InvalidValue, "{function} takes one tag, and '{}' is a list.", excerpt(tag));
        }
        for (at, sql) in [(at - 1, ""), (at, before), (comma, between), (close, after)] {
            tokens[at].replace(sql);
        }
    }
    Ok(())
}

/// Turns `override_set` and `override_remove` into MySQL's JSON functions. Both see to the key
/// in each of its spellings, which is why it has to be a string.
pub(crate) fn expand_override_functions(tokens: &mut [Token], context: &Context) -> Result<()> {
    for at in 1..tokens.len() {
        let Some(function) = tokens[at - 1].name().filter(|_| tokens[at].is("(")) else { continue };
        let sets = match function.to_ascii_lowercase().as_str() {
            "override_set" => true,
            "override_remove" => false,
            _ => continue,
        };
        let commas = outermost(&tokens[at + 1..]).filter(|(_, token)| token.is(","));
        let ends: Vec<_> = commas.map(|(it, _)| at + 1 + it).chain([closing(tokens, at)]).collect();
        let (key_at, is_complete) = (ends[0] + 1, ends.len() == 2 + usize::from(sets));
        let Some([Token { class: Class::Text(name), .. }]) =
            is_complete.then(|| &tokens[key_at..ends[1]])
        else {
            let value = if sets { ", '10000'" } else { "" };
            bail!(
                Syntax,
                "{function} takes its key as a string: {function}(overrides, 'relay-log-max-items'{value})."
            );
        };
        let path = |name: &str| sql::text(&format!("$.\"{name}\""));
        let [current, older] = match (context.parameters, tokens[key_at].shown()) {
            (Parameters::Unknown, "?") => ["?".to_owned(), path("")],
            _ => Key::named(name)?.spellings().map(|name| path(&name)),
        };
        let (before, paths) = match sets {
            true => (" JSON_SET(JSON_REMOVE(", format!("{older}), {current}")),
            false => (" JSON_REMOVE(", format!("{older}, {current}")),
        };
        for (at, sql) in [(at - 1, ""), (at, before), (key_at, &paths)] {
            tokens[at].replace(sql);
        }
    }
    Ok(())
}
