//! The proxy's users, and what each may see and do.

use secrecy::SecretString;

use crate::error::{Result, bail};

/// Someone who may log in to the proxy.
#[derive(Clone, Debug)]
pub(crate) struct User {
    pub name: String,
    pub password: SecretString,
    pub role: Role,
    /// The keyspaces that the user sees; `None` is all of them.
    pub keyspaces: Option<Vec<String>>,
}

/// What a user may do. Each role includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    Reader,
    Tagger,
    Operator,
    Admin,
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Reader => "reader",
            Self::Tagger => "tagger",
            Self::Operator => "operator",
            Self::Admin => "admin",
        })
    }
}

impl User {
    pub fn sees(&self, keyspace: &str) -> bool {
        self.keyspaces.as_ref().is_none_or(|allowed| allowed.iter().any(|name| name == keyspace))
    }

    /// Refuses `what` to a user below this role.
    pub fn require(&self, role: Role, what: &str) -> Result<()> {
        if self.role < role {
            let (name, own) = (&self.name, self.role);
            let article = if own >= Role::Operator { "an" } else { "a" };
            bail!(Denied, "{what} needs the {role} role, and '{name}' is {article} {own}.");
        }
        Ok(())
    }
}
