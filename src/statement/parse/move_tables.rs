//! `MOVE TABLES`, whose subject is the group that it makes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use super::group::{Action, Group, Selector, Verb, parse_value};
use crate::error::{Error, Result, bail, excerpt};
use crate::statement::{Context, Parameters, Statement};
use crate::stream::is_migration_id;

/// The most workflows that one MOVE TABLES makes, and the most tables that it takes.
const MOST_PARALLEL: usize = 64;
const MOST_TABLES: usize = 10_000;
/// The longest name of a workflow that the proxy makes.
const LONGEST_NAME: usize = 64;

/// MOVE TABLES. The target and the name are its subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MoveTables {
    pub tables: BTreeSet<String>,
    pub source_keyspace: String,
    /// The most workflows to make: at least 1, and at most one for each table.
    pub parallel: usize,
}

/// What follows the word MOVE: `TABLES a, b FROM commerce TO customer AS shop [PARALLEL 2]`.
pub(super) fn parse(cursor: &mut Cursor, context: &Context) -> Result<Statement> {
    let usage = |error: Error| {
        error.and("Use MOVE TABLES a, b FROM keyspace TO keyspace AS name [PARALLEL 2].")
    };
    let name_after = |word, cursor: &mut Cursor| {
        let name = cursor.expect(word).and_then(|()| cursor.name_or_text());
        name.map(str::to_owned).map_err(usage)
    };
    let mut named = vec![name_after("tables", cursor)?];
    while { *cursor }.eat(",") {
        named.push(name_after(",", cursor)?);
    }
    let (source_keyspace, keyspace) = (name_after("from", cursor)?, name_after("to", cursor)?);
    let name = new_name(&name_after("as", cursor)?, context)?;
    let parallel = if cursor.eat("parallel") { parse_value(cursor, context)? } else { None };
    let (parallel, most) = (parallel.unwrap_or("1".into()), MOST_PARALLEL.min(named.len()));
    let Some(parallel) = parallel.parse().ok().filter(|it| (1..=most).contains(it)) else {
        bail!(
            InvalidValue,
            "PARALLEL is the number of workflows: from 1 to the number of tables, and at most \
             {MOST_PARALLEL}. Here that is up to {most}, and not {}.",
            excerpt(&parallel)
        );
    };
    if named.len() > MOST_TABLES {
        bail!(StatementTooLarge, "MOVE TABLES takes at most {MOST_TABLES} tables.");
    }
    // While a statement is being prepared, every `?` has the same text.
    let (mut tables, is_bound) =
        (BTreeSet::new(), !matches!(context.parameters, Parameters::Unknown));
    if let Some(twice) = named.into_iter().find_map(|it| tables.replace(it)).filter(|_| is_bound) {
        bail!(InvalidValue, "Table '{}' is named twice.", excerpt(&twice));
    }
    if is_bound && source_keyspace == keyspace {
        bail!(InvalidValue, "FROM and TO are both '{}'.", excerpt(&keyspace));
    }
    let action = MoveTables { tables, source_keyspace, parallel };
    let selector = Selector::Named { keyspace: Some(keyspace), name };
    let group = Group { selector, except: Vec::new() };
    Ok(Statement::Group(group, Verb::Act(Action::MoveTables(action))))
}

/// The name for a workflow that the proxy is to make. It has to serve as a tag, in a lock's path and in
/// the throttler's rules, and must not look like one of the names that Vitess gives.
pub(super) fn new_name(name: &str, context: &Context) -> Result<String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let is_vitess = name.ends_with("_reverse") || is_migration_id(name.as_bytes());
    let is_valid = is_plain && !is_vitess && (1..=LONGEST_NAME).contains(&name.len());
    if !is_valid && !matches!(context.parameters, Parameters::Unknown) {
        bail!(
            InvalidValue,
            "'{}' is no name for a workflow. Use up to {LONGEST_NAME} letters, digits, _ and -, and \
             neither the ending _reverse nor the form of an Online DDL's id.",
            excerpt(name)
        );
    }
    Ok(name.into())
}
