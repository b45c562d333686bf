//! What can go wrong on a shard, and the error that tells a client of it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mysql_async::{DriverError, ServerError};

use crate::cluster::ShardSpec;
use crate::error::{Error, Kind};
use crate::sql;
use crate::sql::code::{COLUMN_DENIED, TABLE_DENIED, UNKNOWN_COLUMN, UNKNOWN_TABLE};
use crate::vitess::{Vttablet, root_cause};

const MISSING: [u16; 2] = [UNKNOWN_COLUMN, UNKNOWN_TABLE];
const DENIED: [u16; 2] = [COLUMN_DENIED, TABLE_DENIED];
/// A lock wait timed out; a deadlock.
const LOCKED: [u16; 2] = [1205, 1213];
/// `read_only` or `super_read_only`; InnoDB in read-only mode.
const READ_ONLY: [u16; 2] = [1290, 1836];
/// The server is going away, or has ended the connection.
const DISCONNECTING: [u16; 6] = [1053, 1152, 1158, 1159, 1927, 4031];

#[derive(Clone, Debug)]
pub(crate) enum ShardFault {
    NoPrimary,
    /// The server lacks the proxy's account, or has another password for it.
    NoAccount,
    /// The same, and why `create_account` did not help.
    AccountNotMade(String),
    /// The connection failed, so that what was sent may or may not have run.
    Connection(String),
    Timeout(Duration),
    ReadOnly,
    Locked,
    /// No row at all can be locked.
    Blocked,
    /// Any other refusal by the server.
    Server(ServerError),
    Tablet(String),
    /// A stream is stored, and the tablet was not made to pick it up.
    NotReloaded(String),
    /// The tablet has halted the streams of a reload, and has failed before it had started them all.
    Halted(String),
    /// The tablet has halted a stream, and will not start it with the overrides that its row has.
    Refused(String),
    /// Recovery leaves a stream as it is.
    Held(String),
    /// No fault of the shard's: the statement as a whole fails so.
    Statement(Error),
}

impl From<mysql_async::Error> for ShardFault {
    fn from(error: mysql_async::Error) -> Self {
        match error {
            _ if is_refused_login(&error) => Self::NoAccount,
            mysql_async::Error::Server(error) => match error.code {
                code if LOCKED.contains(&code) => Self::Locked,
                code if READ_ONLY.contains(&code) => Self::ReadOnly,
                code if DISCONNECTING.contains(&code) => Self::Connection(error.message),
                _ => Self::Server(error),
            },
            other => Self::Connection(match root_cause(&other).to_string() {
                // MySQL's last words on an idle connection are numbered as if they answered nothing.
                cause if cause.contains("out of sync") => "the server closed the connection".into(),
                cause => cause,
            }),
        }
    }
}

/// Whether a server lacks an account, or has another password for it. MySQL hides the first by
/// pretending that the account has some password plugin, which it or the driver may lack.
pub(crate) fn is_refused_login(error: &mysql_async::Error) -> bool {
    /// Access denied; the host may not connect; the plugin is not loaded.
    const REFUSALS: [u16; 3] = [1045, 1130, 1524];
    match error {
        mysql_async::Error::Server(error) => REFUSALS.contains(&error.code),
        mysql_async::Error::Driver(DriverError::UnknownAuthPlugin { .. }) => true,
        _ => false,
    }
}

impl From<Error> for ShardFault {
    fn from(error: Error) -> Self {
        Self::Statement(error)
    }
}

impl ShardFault {
    /// What the failure of a tablet's UPDATE has left behind. The tablet first halts the streams that
    /// match, so they stand still after any error of its own, unless it could not begin.
    pub fn of_reload(cause: String) -> Self {
        /// How a tablet's own errors begin.
        const OWN: &str = "TabletManager.VReplicationExec on ";
        /// It is no primary, not yet one, or cannot reach its MySQL.
        const NOT_BEGUN: [&str; 3] = ["engine is closed", "still trying to open", "(errno 2002)"];
        if Vttablet::is_refusal(&cause) {
            Self::Refused(cause)
        } else if cause.starts_with(OWN) && !NOT_BEGUN.iter().any(|it| cause.contains(it)) {
            Self::Halted(cause)
        } else {
            Self::Tablet(cause)
        }
    }

    /// Whether a statement named a table that the shard's Vitess is too old to have.
    pub fn is_missing_table(&self) -> bool {
        matches!(self, Self::Server(error) if error.code == UNKNOWN_TABLE)
    }

    /// Whether a statement named a column or a table that the shard's Vitess is too old to have.
    pub fn is_missing_object(&self) -> bool {
        matches!(self, Self::Server(error) if MISSING.contains(&error.code))
    }

    /// Whether the account may not use a column or a table, which may or may not exist.
    pub fn is_denied(&self) -> bool {
        matches!(self, Self::Server(error) if DENIED.contains(&error.code))
    }
}

/// The rest of a sentence that begins with the shard's name.
impl fmt::Display for ShardFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoPrimary => f.write_str("has no primary with a known address"),
            Self::NoAccount => f.write_str(
                "lacks the proxy's account, or has denied its password or certificate (see vrproxy check)",
            ),
            Self::AccountNotMade(cause) => write!(
                f,
                "lacks the proxy's account, which it cannot create: {cause} (see vrproxy setup --config)"
            ),
            Self::Connection(cause) => write!(f, "is unreachable: {cause}"),
            Self::Timeout(limit) => write!(f, "did not answer within {limit:?}"),
            Self::ReadOnly => f.write_str("is read-only"),
            Self::Locked => f.write_str("has a stream's row locked by someone else"),
            Self::Blocked => {
                f.write_str("holds up all writes, as under FLUSH TABLES WITH READ LOCK")
            }
            Self::Server(error) => {
                write!(f, "refused with error {}: {}", error.code, error.message)
            }
            Self::Tablet(cause) => write!(f, "has no tablet that answers: {cause}"),
            Self::NotReloaded(cause) => write!(f, "was not reloaded: {cause}"),
            Self::Halted(cause) => write!(
                f,
                "has streams that are halted, whatever their state says: its tablet failed in reloading them: {cause}"
            ),
            Self::Refused(cause) => {
                write!(f, "has a tablet that has halted a stream, and refuses its overrides: {cause}")
            }
            Self::Held(cause) => write!(f, "is left as it is: {cause}"),
            Self::Statement(error) => write!(f, "failed: {error}"),
        }
    }
}

/// The shards that failed one step.
#[derive(Debug, Default)]
pub(crate) struct ShardFaults(pub Vec<(Arc<ShardSpec>, ShardFault)>);

impl ShardFaults {
    pub fn one(shard: &Arc<ShardSpec>, fault: ShardFault) -> Self {
        Self(vec![(shard.clone(), fault)])
    }

    /// A message has room for one cause, and halted streams are the one that nothing else shows.
    pub fn put_halts_first(&mut self) {
        self.0.sort_by_key(|(_, it)| !matches!(it, ShardFault::Halted(_) | ShardFault::Refused(_)));
    }

    /// A sentence for each shard.
    pub fn sentences(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(shard, fault)| match &shard.tablet {
            Some(tablet) => format!("Shard {shard} ({tablet}) {fault}."),
            None => format!("Shard {shard} {fault}."),
        })
    }

    /// The statement's own error, if that is what ended a shard's step.
    pub fn of_statement(&self) -> Option<&Error> {
        self.0.iter().find_map(|(_, fault)| match fault {
            ShardFault::Statement(error) => Some(error),
            _ => None,
        })
    }

    /// One condition that leaves all these shards out. A shard's name alone would leave out its
    /// namesakes in other keyspaces too.
    fn exclusion(&self) -> String {
        let shards = || self.0.iter().map(|(shard, _)| shard);
        let tablets = shards().map(|shard| Some(sql::text(&shard.tablet.as_ref()?.to_string())));
        let pair = |it: &Arc<ShardSpec>| {
            format!("({}, {})", sql::text(&it.keyspace), sql::text(&it.shard))
        };
        let (subject, values) = match tablets.collect::<Option<Vec<_>>>() {
            Some(tablets) => ("tablet", tablets),
            None => ("(keyspace, shard)", shards().map(pair).collect()),
        };
        match &values[..] {
            [only] => format!("{subject} <> {only}"),
            _ => format!("{subject} NOT IN ({})", sql::list(values)),
        }
    }

    /// Fails the statement if any shard has failed.
    pub fn check(self) -> Result<(), Error> {
        if self.0.is_empty() { Ok(()) } else { Err(self.into()) }
    }
}

impl From<ShardFaults> for Error {
    fn from(faults: ShardFaults) -> Self {
        const DESCRIBED: usize = 2;
        if let Some(error) = faults.of_statement() {
            return error.clone();
        }
        let mut message = faults.sentences().take(DESCRIBED).collect::<Vec<_>>().join(" ");
        if let Some(others @ [_, ..]) = faults.0.get(DESCRIBED..) {
            let others = crate::error::listing(others.iter().map(|(shard, _)| shard));
            message += &format!(" Also failed: {others}.");
        }
        match faults.0.first() {
            Some((_, ShardFault::Locked)) => {
                Kind::LockTimeout.error(format!("{message} Try again."))
            }
            Some((_, fault)) if !matches!(fault, ShardFault::Server(_)) => {
                let (them, condition) =
                    (if faults.0.len() > 1 { "them" } else { "it" }, faults.exclusion());
                let is_lock = matches!(fault, ShardFault::Blocked);
                let names =
                    sql::list(faults.0.iter().map(|(shard, _)| sql::text(&shard.to_string())));
                if is_lock { Kind::LockTimeout } else { Kind::Unreachable }
                    .error(format!("{message} Try again, or leave {them} out:"))
                    .advise(format!("AND {condition}."), format!("EXCEPT SHARD {names}."))
            }
            _ => Kind::Unreachable.error(format!("{message} Run vrproxy check.")),
        }
    }
}
