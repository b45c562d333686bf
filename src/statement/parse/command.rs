//! Tells the statements apart by their first word, and reads the short ones.

use super::cursor::Cursor;
use super::{group, move_tables, set, show, table_locks};
use crate::cluster::TabletAlias;
use crate::error::{Result, bail, excerpt};
use crate::row::Charset;
use crate::statement::lex::lexer::first_word;
use crate::statement::lex::token::{self, Token};
use crate::statement::{
    Context, Parameters, Query, Statement, TransactionControl, Update, Verb, Write,
};

/// A transaction keeps its savepoints' names, so they have a bound, in bytes.
const LONGEST_SAVEPOINT: usize = 256;

pub(crate) fn is_query(tokens: &[Token]) -> bool {
    tokens.first().is_some_and(|first| first.starts_query() || first.is("("))
}

pub(crate) fn parse(tokens: &[Token], context: &Context) -> Result<Statement> {
    let mut cursor = Cursor::new(tokens);
    if is_query(tokens) {
        return Ok(Statement::Select(Query::parse(tokens.to_vec(), context)?));
    }
    let verb = cursor.name()?.to_ascii_lowercase();
    let statement = match verb.as_str() {
        "update" => {
            let update = Update::parse(tokens, context)?;
            return Ok(Statement::Write(Write::Update(Box::new(update))));
        }
        "do" => {
            let select = Token::phrase("SELECT").chain(cursor.rest.iter().cloned());
            return Ok(Statement::Do(Query::parse(select.collect(), context)?));
        }
        "set" => return Ok(Statement::Set(set::parse(cursor.rest, context)?)),
        "show" => return Ok(Statement::Show(show::parse(cursor, context)?)),
        "help" => return Ok(Statement::Show(show::parse_help(cursor))),
        "explain" | "describe" | "desc" => return parse_explain(cursor, context),
        "workflow" => group::parse_named(&mut cursor, context)?,
        "workflows" => group::parse_tagged(&mut cursor, context)?,
        "move" => move_tables::parse(&mut cursor, context)?,
        "vreplicationexec" => parse_vreplication_exec(&mut cursor, context)?,
        "use" => Statement::Use(cursor.argument()?),
        "kill" => {
            let query_only = cursor.eat_any(&["query", "connection"]) == Some("query");
            Statement::Kill { query_only, connection: cursor.count()? }
        }
        "retry" => Statement::RetryChange(parse_change(&mut cursor)?),
        "abandon" => Statement::AbandonChange(parse_change(&mut cursor)?),
        "undo" => Statement::Write(Write::Undo(parse_change(&mut cursor)?)),
        "begin" | "start" | "commit" | "rollback" | "savepoint" | "release" => {
            Statement::Transaction(parse_transaction(&verb, &mut cursor)?)
        }
        "lock" => Statement::Transaction(table_locks::parse_lock(&mut cursor)?),
        "unlock" => Statement::Transaction(table_locks::parse_unlock(&mut cursor)?),
        _ => return Err(refusal(&verb).unwrap_or_else(|| token::syntax_error(tokens))),
    };
    cursor.end()?;
    Ok(statement)
}

/// The refusal of a statement that MySQL has and the proxy has not.
pub(super) fn refusal(verb: &str) -> Option<crate::Error> {
    let way_out = match verb {
        "insert" | "replace" | "load" => {
            "Create streams with MOVE TABLES, or vtctldclient Reshard or Materialize create."
        }
        "delete" | "truncate" => {
            "Remove a workflow with vtctldclient workflow delete, or its cancel or complete."
        }
        "create" | "alter" | "drop" | "rename" => {
            "The tablets own the sidecar's schema; for a keyspace's, use vtctldclient ApplySchema."
        }
        "prepare" | "execute" | "deallocate" => "Use your driver's prepared statements.",
        "xa" => "Use a transaction, with SELECT ... FOR UPDATE.",
        "grant" | "revoke" => "Users and their roles are in the configuration file.",
        "analyze" | "optimize" | "repair" | "check" | "checksum" | "flush" | "reset" | "call"
        | "handler" | "install" | "uninstall" | "shutdown" | "restart" | "purge" | "change"
        | "stop" => "HELP 'contents' lists the statements that vrproxy has.",
        _ => return None,
    };
    let message = format!("{} is not supported. {way_out}", verb.to_ascii_uppercase());
    Some(crate::error::Kind::NotSupported.error(message))
}

fn parse_change(cursor: &mut Cursor) -> Result<u64> {
    cursor.expect("change")?;
    cursor.count()
}

fn parse_transaction(verb: &str, cursor: &mut Cursor) -> Result<TransactionControl> {
    use TransactionControl::*;
    let savepoint = |cursor: &mut Cursor| match cursor.name()? {
        name if name.len() > LONGEST_SAVEPOINT => {
            bail!(StatementTooLarge, "The savepoint's name is too long.")
        }
        name => Ok(name.to_lowercase()),
    };
    match verb {
        "savepoint" => return Ok(Savepoint(savepoint(cursor)?)),
        "release" => {
            return cursor.expect("savepoint").and_then(|()| savepoint(cursor)).map(Release);
        }
        "start" => cursor.expect("transaction")?,
        _ => drop(cursor.eat("work")),
    }
    if verb == "rollback" && cursor.eat_any(&["to savepoint", "to"]).is_some() {
        return Ok(RollbackTo(savepoint(cursor)?));
    }
    if matches!(verb, "commit" | "rollback") {
        let chain = cursor.eat_any(&["and chain", "and no chain"]) == Some("and chain");
        cursor.eat("no release");
        return Ok(if verb == "commit" { Commit { chain } } else { Rollback { chain } });
    }
    if cursor.eat("with consistent snapshot") {
        bail!(NotSupported, "Shards have no common snapshot: leave out WITH CONSISTENT SNAPSHOT.");
    }
    let mode = cursor.eat_any(&["read only", "read write"]);
    Ok(Begin { read_only: mode.map(|mode| mode == "read only") })
}

fn parse_explain(mut cursor: Cursor, context: &Context) -> Result<Statement> {
    let tree = cursor.eat("format = tree");
    if cursor.eat_any(&["analyze", "format =", "for connection"]).is_some() {
        bail!(NotSupported, "vrproxy has EXPLAIN and EXPLAIN FORMAT=TREE, and no other form.");
    }
    // `DESCRIBE workflows` is about the table.
    let is_group = { cursor }.eat_any(&["workflows tagged", "move tables"]).is_some();
    let verbs = ["update", "workflow", "vreplicationexec", "undo", "insert", "delete", "replace"];
    if !is_query(cursor.rest)
        && !is_group
        && !cursor.rest.first().is_some_and(|first| first.is_any(&verbs))
    {
        return Ok(Statement::Show(show::parse_describe(cursor)?));
    }
    Ok(match parse(cursor.rest, context)? {
        Statement::Select(query) => Statement::ExplainSelect(query),
        Statement::Group(group, Verb::View(view)) => Statement::ExplainView(group, view),
        Statement::Group(group, Verb::Act(action)) => Statement::ExplainAction(group, action),
        Statement::Write(Write::Update(update)) if tree => Statement::ExplainUpdate(update),
        Statement::Write(Write::Group(write)) if tree => Statement::ExplainGroupWrite(write),
        Statement::Write(write) => Statement::Explain(write),
        Statement::Group(..) => {
            bail!(NotSupported, "A wait has no plan to explain. STATUS lists its workflows.")
        }
        _ => return Err(cursor.error()),
    })
}

/// `VReplicationExec zone1-300 "statement"`.
fn parse_vreplication_exec(cursor: &mut Cursor, context: &Context) -> Result<Statement> {
    let alias = cursor.argument()?;
    let Some(tablet) = TabletAlias::parse(&alias) else {
        bail!(Syntax, "'{}' is no tablet alias, such as zone1-300.", excerpt(&alias));
    };
    let mut statement = parse_inner(cursor.text()?, context)?;
    match &mut statement {
        Statement::Select(query) => query.tablet = Some(tablet),
        Statement::Write(Write::Update(update)) => update.query.tablet = Some(tablet),
        _ => bail!(NotSupported, "VReplicationExec takes a SELECT or an UPDATE."),
    }
    Ok(statement)
}

/// Parses a SELECT or an UPDATE that another statement holds.
fn parse_inner(text: &str, context: &Context) -> Result<Statement> {
    let (charset, parameters) = (Charset::Utf8mb4, Parameters::None);
    let context = Context { charset, parameters, user_variables: None, ..*context };
    let verb = String::from_utf8_lossy(first_word(text.as_bytes())).to_ascii_lowercase();
    if verb != "update" && !is_query(&[Token::new(token::Class::Word, &verb)]) {
        refusal(&verb).map_or(Ok(()), Err)?;
        bail!(NotSupported, "VReplicationExec takes a SELECT or an UPDATE.");
    }
    Ok(crate::statement::parse(text.as_bytes(), &context)?.statement)
}
