//! The catalogue of errors: every failure that a client can see has a [`Kind`], which fixes its
//! MySQL error number and SQLSTATE. The message is written where the facts are known, and says what
//! happened, to which shard, whether anything changed, and the way out.

/// The result of anything that can fail with an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed statement, as a MySQL client would see it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: Kind,
    code: u16,
    sqlstate: Box<str>,
    message: String,
    /// A part of the message that speaks of a WHERE, and what a statement about a group has in its place.
    for_group: Option<Box<[String; 2]>>,
}

/// Clients cut a message at 512 bytes; the full text still helps the library's users and the log.
const LONGEST_MESSAGE: usize = 4096;

impl Error {
    /// MySQL's error number, such as 1175.
    pub fn code(&self) -> u16 {
        self.code
    }

    /// The five-character SQLSTATE, such as `HY000`.
    pub fn sqlstate(&self) -> &str {
        &self.sqlstate
    }

    /// What happened, and what to do about it.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// MySQL's own verdict on a client's query, passed on under its own number.
    pub(crate) fn from_evaluator(code: u16, sqlstate: &str, message: impl Into<String>) -> Self {
        Self { code, sqlstate: sqlstate.into(), ..Kind::Evaluation.error(message) }
    }

    /// The error as a write reports it. A write is all or nothing, so that every failure but
    /// [`Kind::Incomplete`] has left the shards as they were.
    pub(crate) fn of_write(self) -> Self {
        let says_so = self.message.contains("; nothing changed.");
        if self.kind == Kind::Incomplete || says_so { self } else { self.and("Nothing changed.") }
    }

    /// Adds advice that can be pasted onto the statement: one for a WHERE, and one for a group's verb.
    pub(crate) fn advise(self, for_where: String, for_group: String) -> Self {
        let advised = self.and(&for_where);
        Self { for_group: Some([for_where, for_group].into()), ..advised }
    }

    /// The error as a statement about a group reports it.
    pub(crate) fn of_group(mut self) -> Self {
        if let Some([for_where, for_group]) = self.for_group.take().as_deref() {
            self.message = self.message.replace(for_where, for_group);
        }
        self
    }

    /// Adds a sentence to the message.
    pub(crate) fn and(mut self, sentence: &str) -> Self {
        self.message = format!("{} {sentence}", self.message);
        self
    }
}

macro_rules! catalogue {
    ($($(#[doc = $doc:literal])+ $name:ident = $code:literal, $sqlstate:literal;)*) => {
        /// Every kind of failure.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Kind { $($(#[doc = $doc])+ $name,)* }

        impl Kind {
            /// Each kind with its description: the source of `docs/errors.md`.
            #[cfg(test)]
            const ALL: &[(Self, &str)] = &[$((Self::$name, concat!($($doc),+)),)*];

            fn identity(self) -> (u16, &'static str) {
                match self { $(Self::$name => ($code, $sqlstate),)* }
            }
        }
    };
}

catalogue! {
    /// The journal cannot be opened, read or written. Nothing changed.
    Journal = 1030, "HY000";
    /// No such workflow, group, tablet or change.
    NotFound = 1032, "HY000";
    /// `limits.connections` clients are connected already.
    TooManyConnections = 1040, "08004";
    /// Other statements hold all of `limits.memory_bytes`. Nothing changed; try again.
    OutOfMemory = 1041, "HY000";
    /// The login packet is malformed, or the client is too old.
    BadHandshake = 1043, "08S01";
    /// The user may not use this keyspace.
    KeyspaceDenied = 1044, "42000";
    /// Unknown user or wrong password.
    LoginRefused = 1045, "28000";
    /// A protocol command that vrproxy does not have.
    UnknownCommand = 1047, "08S01";
    /// NULL was assigned to a column that takes none.
    Null = 1048, "23000";
    /// No such keyspace, shard or database.
    UnknownDatabase = 1049, "42000";
    /// An `id` without its shard, or a workflow name that several keyspaces have.
    Ambiguous = 1052, "23000";
    /// The proxy is shutting down.
    ShuttingDown = 1053, "08S01";
    /// No such column.
    UnknownColumn = 1054, "42S22";
    /// The statement does not parse.
    Syntax = 1064, "42000";
    /// The statement is empty.
    EmptyStatement = 1065, "42000";
    /// `KILL` names no connection of this proxy.
    UnknownConnection = 1094, "HY000";
    /// `KILL` names another user's connection.
    KillDenied = 1095, "HY000";
    /// A write between `LOCK TABLES ... READ` and `UNLOCK TABLES`.
    ReadLocked = 1099, "HY000";
    /// The rows that a statement needs, its result, or the user variables are past a limit.
    TooBig = 1104, "42000";
    /// A bad configuration, or a fault of the proxy's own.
    Internal = 1105, "HY000";
    /// MySQL rejected the query while evaluating it. Its own number and SQLSTATE are passed on.
    Evaluation = 1105, "HY000";
    /// An aggregate or window function in the SET or WHERE of an UPDATE.
    InvalidAggregate = 1111, "HY000";
    /// A character set that the proxy does not speak.
    UnknownCharset = 1115, "42000";
    /// The user's role does not allow the statement, or the table is read-only.
    Denied = 1142, "42000";
    /// The column may not be changed: by this user, on this shard, or at all.
    ColumnDenied = 1143, "42000";
    /// No such table.
    UnknownTable = 1146, "42S02";
    /// A packet or statement is past a limit.
    StatementTooLarge = 1153, "08S01";
    /// Packets arrived out of order.
    PacketOrder = 1156, "08S01";
    /// The client took longer than `limits.login_timeout` or `limits.client_timeout` to send.
    SlowClient = 1159, "08S01";
    /// The WHERE of an UPDATE does not name a workflow, a tag or a stream in every branch.
    Unbounded = 1175, "HY000";
    /// THROTTLE, SWITCH TRAFFIC or another operation within a transaction.
    InTransaction = 1179, "25000";
    /// The change is committed on some shards only, or not yet running, and the proxy finishes it. Or an operation has failed for some workflows, or is still pending.
    Incomplete = 1180, "HY000";
    /// No such system variable.
    UnknownVariable = 1193, "HY000";
    /// The transaction has more streams than `limits.transaction_streams`.
    TransactionTooLarge = 1197, "HY000";
    /// A row lock, a workflow lock or an unfinished change is in the way. Nothing changed.
    LockTimeout = 1205, "HY000";
    /// A parameter does not fit its place in the statement.
    BadArgument = 1210, "HY000";
    /// Someone else changed the same streams first. Nothing changed; try again.
    Conflict = 1213, "40001";
    /// A variable cannot take this value.
    BadVariableValue = 1231, "42000";
    /// Valid MySQL that the proxy cannot do exactly.
    NotSupported = 1235, "42000";
    /// No such prepared statement.
    UnknownStatement = 1243, "HY000";
    /// The statement is not valid in the connection's character set.
    InvalidText = 1300, "HY000";
    /// No such savepoint, or no such built-in function.
    DoesNotExist = 1305, "42000";
    /// The statement was ended by `KILL`. Nothing changed.
    Interrupted = 1317, "70100";
    /// A value that the column does not accept.
    InvalidValue = 1366, "HY000";
    /// A value longer than the column holds.
    TooLong = 1406, "22001";
    /// A fetch for a prepared statement that has no open cursor.
    NoCursor = 1421, "HY000";
    /// A shard, its tablet or vtctld is unreachable, or a shard is not writable. Nothing changed.
    Unreachable = 1429, "HY000";
    /// The connection has `limits.prepared_statements` statements open already.
    TooManyStatements = 1461, "42000";
    /// Vitess is at work on the stream, a group's start would skip a DDL, or a workflow is not fit for a VDiff, a merge or a cutover. Its tags may still change.
    Protected = 1644, "45000";
    /// A write in a read-only transaction.
    ReadOnlyTransaction = 1792, "25006";
    /// A packet is truncated or malformed.
    MalformedPacket = 1835, "HY000";
    /// The statement ran past its time limit, or a wait past its TIMEOUT. Nothing changed.
    Timeout = 3024, "HY000";
    /// A user variable's name is empty or too long.
    BadVariableName = 3061, "42000";
    /// The client must connect with TLS.
    TlsRequired = 3159, "HY000";
    /// The client sent nothing for `limits.idle_timeout`.
    IdleClient = 4031, "HY000";
}

impl Kind {
    /// An error of this kind.
    pub(crate) fn error(self, message: impl Into<String>) -> Error {
        let (code, sqlstate) = self.identity();
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        Error { kind: self, code, sqlstate: sqlstate.into(), message, for_group: None }
    }
}

/// Returns an error: `bail!(NotFound, "No tablet {alias}.")`.
macro_rules! bail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::error::Kind::$kind.error(format!($($message)+)))
    };
}
pub(crate) use bail;

/// Lists things for a message, the first few by name: `a, b, c and 12 more`.
pub(crate) fn listing<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The start of a client's text, short enough to quote in a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    /// `UPDATE_GOLDENFILES=1` rewrites the table.
    #[test]
    fn the_error_reference_lists_the_catalogue() {
        const HEADER: &str = "| code | SQLSTATE | name | when |\n| --- | --- | --- | --- |\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/errors.md");
        let page = std::fs::read_to_string(path).unwrap();
        let mut expected = format!("{}{HEADER}", page.split_once(HEADER).unwrap().0);
        for (kind, when) in Kind::ALL {
            let (code, sqlstate) = kind.identity();
            writeln!(expected, "| {code} | {sqlstate} | {kind:?} |{when} |").unwrap();
        }
        if std::env::var_os("UPDATE_GOLDENFILES").is_some() {
            std::fs::write(path, &expected).unwrap();
        } else {
            assert_eq!(page, expected);
        }
    }
}
