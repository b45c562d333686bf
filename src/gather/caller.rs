//! What the meaning of a statement depends on in its client's session.

use std::sync::Arc;

use crate::change::ChangeSet;
use crate::cluster::{Role, User};
use crate::fleet::Topology;
use crate::plan::Scope;
use crate::row::Value;

/// A copy of those parts of a session, so that a write can outlive its client.
#[derive(Clone)]
pub(crate) struct Caller {
    pub user: Arc<User>,
    pub database: Option<String>,
    /// `sql_safe_updates`.
    pub safe_updates: bool,
    /// `vrproxy_shortcuts`.
    pub shortcuts: bool,
    /// `vrproxy_ignore_locks`.
    pub ignores_locks: bool,
    /// Whether `sql_mode` makes a warning from an UPDATE's expressions an error.
    pub strict: bool,
    /// The variables that the evaluator has to share.
    pub settings: Vec<(&'static str, Value)>,
    /// The writes of the open transaction, which only this client sees.
    pub uncommitted: Option<Arc<ChangeSet>>,
}

impl Caller {
    /// The proxy itself, which writes nothing but tags.
    pub fn proxy() -> Self {
        let user = User {
            name: "vrproxy".into(),
            password: "".into(),
            role: Role::Tagger,
            keyspaces: None,
        };
        Self {
            user: user.into(),
            database: None,
            safe_updates: true,
            shortcuts: true,
            ignores_locks: false,
            strict: true,
            settings: Vec::new(),
            uncommitted: None,
        }
    }

    pub fn scope<'a>(&'a self, topology: &'a Topology) -> Scope<'a> {
        Scope {
            user: &self.user,
            database: self.database.as_deref(),
            shards: &topology.shards,
            safe_updates: self.safe_updates,
            shortcuts: self.shortcuts,
        }
    }
}
