//! From a client's text to a [`Statement`]. Nothing here does I/O, or knows the shards.
//!
//! [`lexer`] and [`token`] cut the text up as MySQL does, and [`bind`] puts in the parameters.
//! sqlparser then parses a SELECT or an UPDATE ([`grammar`]). A SELECT becomes a [`Query`]: its
//! tokens, checked by [`rewrite`], and what [`analyze`] finds in its tree. An UPDATE becomes the
//! SELECT of its new values ([`update`]). MySQL receives the client's own tokens from [`render`],
//! never a printed tree. The short statements, such as SET and SHOW, are read from the tokens.

mod aliases;
mod analyze;
mod audit;
mod bind;
mod command;
mod condition;
mod cursor;
mod footprint;
mod functions;
mod grammar;
mod group;
mod ids;
mod lexer;
mod outline;
mod plain;
mod policy;
mod query;
mod render;
mod rewrite;
mod set;
pub(crate) mod shape;
mod show;
mod table_locks;
mod token;
mod update;
mod user_variables;

pub(crate) use audit::abridged;
pub(crate) use condition::{ColumnName, Condition, Junction, Literal, Test};
pub(crate) use footprint::{footprint, is_update};
pub(crate) use functions::names as function_names;
pub(crate) use group::{Action, Group, GroupWrite, Selector, Verb, Wait};
pub(crate) use ids::LooseId;
pub(crate) use lexer::split;
pub(crate) use plain::{Aggregate, Item, Limit, Plain, SortKey};
pub(crate) use policy::Policy;
pub(crate) use query::{Query, Select, TableName, TableUse, With};
pub(crate) use set::{Setting, SettingValue, UserSetting};
pub(crate) use show::{Show, ShowFilter, Subject};
pub(crate) use update::{Assignment, Update};
pub(crate) use user_variables::{UserValue, UserVariables};

use crate::catalog::views::View;
use crate::config::Limits;
use crate::error::{Result, bail};
use crate::row::{Charset, Parameter, Value};

/// One statement.
#[derive(Debug)]
pub(crate) enum Statement {
    Select(Query),
    /// A SELECT whose rows are not wanted.
    Do(Query),
    Write(Write),
    Group(Group, Verb),
    /// The changes that a write would make.
    Explain(Write),
    /// The plan of a SELECT.
    ExplainSelect(Query),
    /// The plan of an UPDATE.
    ExplainUpdate(Box<Update>),
    /// The plan of a group's SHOW or STATUS.
    ExplainView(Group, View),
    /// The plan of a group's START, STOP or TAGS.
    ExplainGroupWrite(GroupWrite),
    Show(Show),
    Set(Vec<Setting>),
    Use(String),
    Transaction(TransactionControl),
    Kill {
        connection: u64,
        query_only: bool,
    },
    RetryChange(u64),
    AbandonChange(u64),
}

/// A statement that changes streams.
#[derive(Debug)]
pub(crate) enum Write {
    Update(Box<Update>),
    Group(GroupWrite),
    Undo(u64),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum TransactionControl {
    Begin { read_only: Option<bool> },
    Commit { chain: bool },
    Rollback { chain: bool },
    Savepoint(String),
    RollbackTo(String),
    Release(String),
    LockTables(Vec<TableName>),
    UnlockTables,
}

/// What the meaning of a text depends on.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub charset: Charset,
    pub limits: &'a Limits,
    /// Whether `||` joins strings, as the `sql_mode` of that name has it, or is OR.
    pub pipes_as_concat: bool,
    pub parameters: Parameters<'a>,
    /// `None` within another statement's string, where the session's are out of reach.
    pub user_variables: Option<&'a UserVariables>,
    pub facts: &'a dyn Fn(&Fact) -> Result<Value>,
}

/// The values for a statement's `?`s.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Parameters<'a> {
    /// A plain statement, in which `?` is an error.
    None,
    /// A statement that is being prepared.
    Unknown,
    Bound(&'a [Parameter]),
}

/// Something about the session that a query can ask for.
#[derive(Debug)]
pub(crate) enum Fact {
    Variable { name: String, global: bool },
    Database,
    User,
    CurrentUser,
    ConnectionId,
    RowCount,
    LastInsertId,
}

/// A statement, with the number of its `?`s and its audit text.
#[derive(Debug)]
pub(crate) struct Parsed {
    pub statement: Statement,
    pub parameters: usize,
    /// What the log and the journal keep of a write; empty for any other statement.
    pub text: String,
}

pub(crate) fn parse(text: &[u8], context: &Context) -> Result<Parsed> {
    let token::Tokens { mut list, has_versioned_comment } = token::tokenize(text, context)?;
    if list.is_empty() {
        bail!(EmptyStatement, "Query was empty");
    }
    let parameters = bind::parameters(&mut list, context)?;
    bind::user_variables(&mut list, context)?;
    if command::is_query(&list) {
        // A query has no audit text, so it can have the tokens without a copy.
        let statement = Statement::Select(Query::parse(list, context)?);
        return Ok(Parsed { statement, parameters, text: String::new() });
    }
    let statement = command::parse(&list, context)?;
    let mut text = String::new();
    if matches!(
        statement,
        Statement::Write(_) | Statement::Explain(_) | Statement::Group(_, Verb::Act(_))
    ) {
        if has_versioned_comment {
            bail!(NotSupported, "A write may not have a /*! ... */ comment: remove it.");
        }
        text = audit::text(&list, context)?;
    }
    Ok(Parsed { statement, parameters, text })
}

impl Statement {
    /// Whether it has an effect only on later statements of its session.
    pub fn needs_session(&self) -> bool {
        matches!(self, Self::Set(_) | Self::Use(_) | Self::Transaction(_))
    }

    /// Whether it has a workflow or a tag for its subject, and so no WHERE.
    pub fn is_about_group(&self) -> bool {
        matches!(
            self,
            Self::Group(..) | Self::Write(Write::Group(_)) | Self::Explain(Write::Group(_))
        )
    }

    /// A label for metrics.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Select(_) | Self::Group(_, Verb::View(_)) | Self::Do(_) => "select",
            Self::Write(Write::Update(_) | Write::Group(_)) => "update",
            Self::Write(Write::Undo(_)) => "undo",
            Self::Group(_, Verb::Act(_)) => "action",
            Self::Group(_, Verb::Wait(_)) => "wait",
            Self::Explain(_)
            | Self::ExplainSelect(_)
            | Self::ExplainUpdate(_)
            | Self::ExplainView(..)
            | Self::ExplainGroupWrite(_) => "explain",
            Self::Show(_) => "show",
            Self::Set(_) | Self::Use(_) => "set",
            Self::Transaction(TransactionControl::Commit { .. }) => "commit",
            Self::Transaction(_) => "transaction",
            Self::Kill { .. } => "kill",
            Self::RetryChange(_) => "retry",
            Self::AbandonChange(_) => "abandon",
        }
    }
}
