//! What each kind of statement needs and may have. The match has no catch-all arm, so a new kind
//! does not compile until it has answered these questions.

use std::time::Duration;

use crate::cluster::{Role, User};
use crate::error::Result;
use crate::statement::{Parsed, Query, Setting, ShowFilter, Statement, Verb, Write};

pub(crate) struct Policy {
    /// The role that it needs beyond a reader's, and what a refusal calls it.
    role: Option<(Role, &'static str)>,
    /// The audit text of a statement that writes. Such a one is refused in a read-only transaction.
    pub write: Option<String>,
    /// Whether an operator's may use the last of the memory: it is a write, or may be needed on the
    /// way to one and gathers no rows.
    pub urgent: bool,
    /// Whether `max_execution_time` applies, as it does in MySQL.
    pub is_select: bool,
    /// How much longer than `limits.statement_timeout` it may take.
    pub waits: Duration,
}

impl Policy {
    pub fn of(Parsed { statement, text, .. }: &Parsed) -> Self {
        let harmless =
            Self { role: None, write: None, urgent: true, is_select: false, waits: Duration::ZERO };
        let write = |role, text| Self { role: Some(role), write: Some(text), ..harmless };
        let explain = |role| Self { role, write: None, urgent: false, ..harmless };
        match statement {
            Statement::Select(query) | Statement::Do(query) => Self {
                role: role_to_read(query),
                write: None,
                urgent: query.tables.is_empty() && query.plain.is_some(),
                is_select: true,
                ..harmless
            },
            Statement::Write(it) => write(role_to_write(it), text.clone()),
            Statement::Group(_, Verb::View(_)) => Self { is_select: true, ..explain(None) },
            Statement::Group(_, Verb::Act(it)) => write((it.role(), it.name()), text.clone()),
            Statement::Group(_, Verb::Wait(it)) => {
                Self { waits: it.timeout, ..explain(role_to_read(&it.condition)) }
            }
            Statement::RetryChange(id) => {
                write((Role::Operator, "RETRY CHANGE"), format!("RETRY CHANGE {id}"))
            }
            Statement::AbandonChange(id) => {
                write((Role::Operator, "ABANDON CHANGE"), format!("ABANDON CHANGE {id}"))
            }
            Statement::Explain(it) => explain(Some(role_to_write(it))),
            Statement::ExplainUpdate(_) | Statement::ExplainGroupWrite(_) => explain(Some(UPDATE)),
            Statement::ExplainAction(_, it) => explain(Some((it.role(), it.name()))),
            Statement::ExplainView(..) => explain(None),
            Statement::ExplainSelect(query) => explain(role_to_read(query)),
            Statement::Show(show) => {
                Self { urgent: !matches!(show.filter, Some(ShowFilter::Where(_))), ..harmless }
            }
            // A COMMIT is audited under its transaction's statements, which passed here one by one.
            Statement::Transaction(_) => harmless,
            Statement::Set(settings) => {
                Self { urgent: !settings.iter().any(Setting::reads_tables), ..harmless }
            }
            Statement::Use(_) | Statement::Kill { .. } => harmless,
        }
    }

    pub fn check_role(&self, user: &User) -> Result<()> {
        self.role.map_or(Ok(()), |(role, action)| user.require(role, action))
    }
}

const UPDATE: (Role, &str) = (Role::Tagger, "UPDATE");

fn role_to_read(query: &Query) -> Option<(Role, &'static str)> {
    query.locking.then_some((Role::Tagger, "SELECT ... FOR UPDATE"))
}

/// Each column has a role of its own besides, which is checked where its value changes.
fn role_to_write(write: &Write) -> (Role, &'static str) {
    match write {
        Write::Update(_) | Write::Group(_) => UPDATE,
        Write::Undo(_) => (Role::Tagger, "UNDO CHANGE"),
    }
}
