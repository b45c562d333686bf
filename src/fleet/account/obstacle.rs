//! What can keep the account from being created.

use std::fmt;

/// Why the proxy does not create the account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// The tablet cannot run the statements, though a person may.
    Tablet(String),
    /// Nobody should run them.
    Refused(String),
    /// This account exists as `account_host` asks, and is not for this machine to log in to.
    Elsewhere(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tablet(cause) | Self::Refused(cause) => f.write_str(cause),
            Self::Elsewhere(account) => {
                write!(f, "{account} exists, but `account_host` does not admit this machine")
            }
        }
    }
}

pub(super) fn tablet_failed(cause: String) -> Obstacle {
    Obstacle::Tablet(format!("the call to the tablet failed: {cause}"))
}
