//! From a client's text to a [`Statement`]. Nothing here does I/O, or knows the shards.
//!
//! The folders are the stages: [`lex`], [`mod@parse`], [`check`], [`analyze`] and [`render`]. An
//! UPDATE becomes the SELECT of its new values, and a SELECT is a [`Query`], which has these forms:
//!
//! | form | what it is for |
//! | --- | --- |
//! | [tokens](token) | They are checked, and MySQL receives them: never a printed tree. |
//! | outline | A simpler query of the same structure, which sqlparser can parse. It is not kept. |
//! | tree | sqlparser's, which tells what tokens are a table, an item or a WHERE. |
//! | [`Condition`] | What a WHERE certainly requires, for pruning and the guard. |
//! | [`Plain`] | The whole query, where it is so simple that the proxy answers it without MySQL. |
//!
//! The planner reads one more from the tree and the tokens: the shape, for [`crate::plan::Cost`].

mod analyze;
mod check;
mod lex;
mod parse;
mod render;

pub(crate) use analyze::condition::{ColumnName, Condition, Junction, Literal, Test};
pub(crate) use analyze::ids::LooseId;
pub(crate) use analyze::plain::{Aggregate, Item, Limit, Plain, SortKey};
pub(crate) use check::functions;
pub(crate) use check::functions::names as function_names;
pub(crate) use check::policy::Policy;
pub(crate) use lex::footprint::{footprint, is_update};
pub(crate) use lex::lexer::split;
pub(crate) use lex::token;
pub(crate) use lex::user_variables::{UserValue, UserVariables};
pub(crate) use parse::grammar::position;
pub(crate) use parse::group::{Action, Direction, Group, GroupWrite, Selector, Switch, Verb, Wait};
pub(crate) use parse::move_tables::MoveTables;
pub(crate) use parse::query::{Query, Select, TableName, TableUse, With};
pub(crate) use parse::set::{Setting, SettingValue, UserSetting};
pub(crate) use parse::show::{Show, ShowFilter, Subject};
pub(crate) use parse::update::{Assignment, Update};
pub(crate) use render::audit::abridged;
pub(crate) use render::with_written_join_order;

use self::lex::bind;
use self::parse::command;
use self::render::audit;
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
    /// The checks and the steps of an operation.
    ExplainAction(Group, Action),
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
    pub facts: &'a dyn Fn(&SessionFact) -> Result<Value>,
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
pub(crate) enum SessionFact {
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
            Self::Group(..)
                | Self::ExplainAction(..)
                | Self::Write(Write::Group(_))
                | Self::Explain(Write::Group(_))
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
            | Self::ExplainAction(..)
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
