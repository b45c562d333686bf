//! `SHOW`, `DESCRIBE` and `HELP`.

use super::cursor::Cursor;
use crate::error::{Result, bail, excerpt};
use crate::statement::lex::token::{Token, shown};
use crate::statement::{Context, Limit, Query, TableName};

#[derive(Debug)]
pub(crate) struct Show {
    pub subject: Subject,
    pub filter: Option<ShowFilter>,
}

#[derive(Clone, Debug)]
pub(crate) enum Subject {
    Databases,
    Tables {
        database: Option<String>,
        full: bool,
    },
    TableStatus(Option<String>),
    Columns {
        table: TableName,
        full: bool,
    },
    Index(TableName),
    CreateTable(TableName),
    CreateDatabase(String),
    Variables {
        global: bool,
    },
    Status,
    Warnings {
        errors_only: bool,
        offset: u64,
        limit: Option<u64>,
    },
    ProcessList {
        full: bool,
    },
    /// Of the user of this name, or else of the client's own.
    Grants(Option<String>),
    /// The topics that a pattern finds.
    Help(String),
    CharacterSets,
    Collations,
    Engines,
    /// Things that the proxy has none of, such as `triggers`.
    Empty(&'static str),
}

#[derive(Debug)]
pub(crate) enum ShowFilter {
    /// A pattern for the first column.
    Like(String),
    /// The SELECT from the listing, which is the query's first table.
    Where(Box<Query>),
}

pub(super) fn parse(mut cursor: Cursor, context: &Context) -> Result<Show> {
    let subject = parse_subject(&mut cursor)?;
    let filter = if cursor.eat("like") {
        Some(ShowFilter::Like(cursor.text()?.to_owned()))
    } else if cursor.eat("where") {
        let mut select: Vec<_> = Token::phrase("SELECT * FROM listing WHERE").collect();
        select.extend(std::mem::take(&mut cursor.rest).iter().map(without_database));
        Some(ShowFilter::Where(Box::new(Query::parse(select, context)?)))
    } else {
        None
    };
    cursor.end()?;
    Ok(Show { subject, filter })
}

/// The listing's column is `Tables_in` until it is sent, whatever the database.
fn without_database(token: &Token) -> Token {
    match token.name() {
        Some(name) if name.to_ascii_lowercase().starts_with("tables_in_") => {
            Token::new(crate::statement::lex::token::Class::Word, "Tables_in")
        }
        _ => token.clone(),
    }
}

/// `DESCRIBE table [column]`.
pub(super) fn parse_describe(mut cursor: Cursor) -> Result<Show> {
    let subject = Subject::Columns { table: cursor.table()?, full: false };
    let filter = cursor.name_or_text().ok().map(|column| ShowFilter::Like(column.to_owned()));
    cursor.end()?;
    Ok(Show { subject, filter })
}

/// `HELP 'pattern'`. Words do without quotes too, and none asks for the contents.
pub(super) fn parse_help(mut cursor: Cursor) -> Show {
    let pattern = match cursor.rest.len() {
        0 => "contents".into(),
        1 if let Ok(pattern) = cursor.name_or_text() => pattern.into(),
        _ => shown(cursor.rest),
    };
    Show { subject: Subject::Help(pattern), filter: None }
}

/// The user in `FOR user@host`. An account is the same from every host.
fn parse_account(cursor: &mut Cursor) -> Result<Option<String>> {
    if cursor.eat_any(&["for current_user ( )", "for current_user"]).is_some() || !cursor.eat("for")
    {
        return Ok(None);
    }
    let user = cursor.name_or_text()?.to_owned();
    let _host = cursor.take(|token| token.is_user_variable().then_some(()));
    Ok(Some(user))
}

fn parse_database(cursor: &mut Cursor) -> Result<Option<String>> {
    cursor.eat_any(&["from", "in"]).map(|_| cursor.name().map(str::to_owned)).transpose()
}

fn parse_table(cursor: &mut Cursor) -> Result<TableName> {
    cursor.eat_any(&["from", "in"]).ok_or_else(|| cursor.error())?;
    let table = cursor.table()?;
    Ok(TableName { schema: parse_database(cursor)?.or(table.schema), name: table.name })
}

fn parse_limit(cursor: &mut Cursor) -> Result<Limit> {
    if !cursor.eat("limit") {
        return Ok(Limit::default());
    }
    let first = cursor.count()?;
    Ok(match cursor.eat_any(&[",", "offset"]) {
        Some(",") => Limit { offset: first, count: Some(cursor.count()?) },
        Some(_) => Limit { offset: cursor.count()?, count: Some(first) },
        None => Limit { offset: 0, count: Some(first) },
    })
}

fn parse_subject(cursor: &mut Cursor) -> Result<Subject> {
    const EMPTY: &[&str] = &[
        "triggers",
        "events",
        "procedure status",
        "function status",
        "plugins",
        "open tables",
        "profiles",
    ];
    let whole = cursor.rest;
    cursor.eat("extended");
    let full = cursor.eat("full");
    let global = cursor.eat_any(&["global", "session", "local", "storage"]) == Some("global");
    if let Some(kind) = cursor.eat_any(EMPTY) {
        parse_database(cursor)?;
        return Ok(Subject::Empty(kind));
    }
    let word = cursor.name()?.to_ascii_lowercase();
    Ok(match word.as_str() {
        "databases" | "schemas" => Subject::Databases,
        "tables" => Subject::Tables { database: parse_database(cursor)?, full },
        "table" if cursor.eat("status") => Subject::TableStatus(parse_database(cursor)?),
        "columns" | "fields" => Subject::Columns { table: parse_table(cursor)?, full },
        "index" | "indexes" | "keys" => Subject::Index(parse_table(cursor)?),
        "create" if cursor.eat("table") => Subject::CreateTable(cursor.table()?),
        "create" if cursor.eat_any(&["database", "schema"]).is_some() => {
            cursor.eat("if not exists");
            Subject::CreateDatabase(cursor.name()?.to_owned())
        }
        "variables" => Subject::Variables { global },
        "status" => Subject::Status,
        "warnings" | "errors" => {
            let Limit { offset, count: limit } = parse_limit(cursor)?;
            Subject::Warnings { errors_only: word == "errors", offset, limit }
        }
        "processlist" => Subject::ProcessList { full },
        "grants" => Subject::Grants(parse_account(cursor)?),
        "charset" => Subject::CharacterSets,
        "character" | "char" if cursor.eat("set") => Subject::CharacterSets,
        "collation" => Subject::Collations,
        "engines" => Subject::Engines,
        _ => bail!(NotSupported, "SHOW {} is not supported.", excerpt(&shown(whole))),
    })
}
