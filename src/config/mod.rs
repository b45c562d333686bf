//! The configuration, as the rest of the proxy sees it: checked, with defaults filled in and
//! secrets and certificates read.
//!
//! [`mod@file`] reads it from TOML. A fault is told by its line, its key and its cause, and never
//! by its value: any value may be a password in the wrong place.

mod address;
mod file;
mod limits;
mod secrets;
mod shards;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;

pub(crate) use self::address::is_private;
use crate::cluster::{Address, ShardSpec, User};

/// A checked configuration.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) listen: SocketAddr,
    pub(crate) tls: Option<ListenerTls>,
    pub(crate) metrics: Option<SocketAddr>,
    pub(crate) journal: JournalLocation,
    pub(crate) evaluator: Option<MysqlServer>,
    pub(crate) users: Vec<User>,
    pub(crate) mysql: Account,
    pub(crate) new_accounts: NewAccounts,
    pub(crate) topology: TopologySource,
    /// The keyspaces of vtctld's whose shards are never contacted.
    pub(crate) excluded_keyspaces: BTreeSet<String>,
    /// How to call the tablets.
    pub(crate) tablets: Grpc,
    pub(crate) monitor: MonitorSettings,
    pub(crate) limits: Limits,
}

/// A certificate chain and its private key, both in PEM.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub certificate: String,
    pub key: SecretString,
}

/// TLS towards clients.
#[derive(Clone, Debug)]
pub(crate) struct ListenerTls {
    pub identity: Identity,
    /// Refuse a client that does not start TLS.
    pub required: bool,
}

/// TLS towards a server.
#[derive(Clone, Debug)]
pub(crate) struct ClientTls {
    /// The authorities to trust, in PEM.
    pub ca: String,
    pub identity: Option<Identity>,
    /// The name to expect in the server's certificate, if not its host.
    pub server_name: Option<String>,
    /// False for MySQL's `VERIFY_CA`, which takes any certificate that an authority has signed.
    pub verifies_name: bool,
}

/// Where the journal is kept.
#[derive(Clone, Debug)]
pub(crate) enum JournalLocation {
    Sqlite(PathBuf),
    Mysql { server: MysqlServer, database: String },
}

/// A MySQL server that is no shard.
#[derive(Clone, Debug)]
pub(crate) struct MysqlServer {
    pub address: Address,
    pub account: Account,
}

/// How to log in to a MySQL server.
#[derive(Clone, Debug)]
pub(crate) struct Account {
    pub user: String,
    pub password: SecretString,
    pub tls: Option<ClientTls>,
}

/// How the account of `[mysql]` is created on a shard that lacks it.
#[derive(Clone, Debug)]
pub(crate) struct NewAccounts {
    /// `create_account`: whether a running proxy does so, and not only `vrproxy setup`.
    pub automatic: bool,
    /// `account_host`: the account's host part, if not the proxy's own address.
    pub host: Option<String>,
}

/// Where the list of shards comes from.
#[derive(Clone, Debug)]
pub(crate) enum TopologySource {
    Listed(Vec<ShardSpec>),
    Vtctld { address: Address, grpc: Grpc },
}

/// How to call one of Vitess's gRPC servers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Grpc {
    pub tls: Option<ClientTls>,
    /// The user name and password of Vitess's static authentication.
    pub credentials: Option<(String, SecretString)>,
}

/// The periodic look at all streams. The fields are named as the keys of `[monitor]`.
#[derive(Clone, Debug)]
pub(crate) struct MonitorSettings {
    /// Between rounds. Zero switches them off.
    pub interval: Duration,
    /// Whether a stream that Vitess recreates gets its workflow's tags.
    pub carry_tags: bool,
    /// Whether a new reverse workflow gets its partner's.
    pub reverse_tags: bool,
}

impl Default for MonitorSettings {
    fn default() -> Self {
        Self { interval: Duration::from_secs(10), carry_tags: true, reverse_tags: true }
    }
}

/// Bounds on time and size. The fields are named as the keys of `[limits]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Limits {
    /// For one step on one shard, a probe of a tablet, and a call to vtctld.
    pub shard_timeout: Duration,
    /// For a row lock on a shard. MySQL counts it in whole seconds.
    pub lock_timeout: Duration,
    /// For a tablet to reload its streams.
    pub reload_timeout: Duration,
    /// For a statement, up to its point of no return.
    pub statement_timeout: Duration,
    /// For a client to log in.
    pub login_timeout: Duration,
    /// For a client to finish sending a packet, or to read a piece of a result.
    pub client_timeout: Duration,
    /// Between a client's commands.
    pub idle_timeout: Duration,
    /// For changes in flight to finish after SIGTERM.
    pub shutdown_timeout: Duration,
    /// For a workflow's lock.
    pub turn_timeout: Duration,
    /// After which a workflow lock that is not renewed lapses.
    pub turn_lease: Duration,
    /// Between rounds of recovery. Zero switches recovery off.
    pub recovery_interval: Duration,
    /// Past which recovery does not start or stop a stream on its own.
    pub recovery_age: Duration,
    /// Past which a finished change is pruned from the journal.
    pub history_age: Duration,
    /// Clients at once.
    pub connections: usize,
    /// In one packet from a client, and in the long data of one connection.
    pub packet_bytes: usize,
    /// In one statement.
    pub tokens: usize,
    /// Parentheses within parentheses.
    pub nesting: usize,
    /// Rows gathered for one statement, and rows in its result.
    pub gathered_rows: usize,
    /// Bytes gathered for one statement, and bytes in its result.
    pub gathered_bytes: usize,
    /// Held by all clients' statements, results and transactions together.
    pub memory_bytes: usize,
    /// Open prepared statements of one connection.
    pub prepared_statements: usize,
    /// Streams written or locked by one transaction.
    pub transaction_streams: usize,
    /// Connections to one shard for gathering and writing.
    pub shard_connections: usize,
    /// Clients' queries under evaluation at once.
    pub evaluations: usize,
}

impl Default for Limits {
    fn default() -> Self {
        const MIB: usize = 1 << 20;
        Self {
            shard_timeout: Duration::from_secs(5),
            lock_timeout: Duration::from_secs(2),
            reload_timeout: Duration::from_secs(30),
            statement_timeout: Duration::from_secs(30),
            login_timeout: Duration::from_secs(10),
            client_timeout: Duration::from_secs(60),
            idle_timeout: Duration::from_hours(8),
            shutdown_timeout: Duration::from_secs(20),
            turn_timeout: Duration::from_secs(15),
            turn_lease: Duration::from_secs(10),
            recovery_interval: Duration::from_secs(2),
            recovery_age: Duration::from_mins(10),
            history_age: Duration::from_hours(90 * 24),
            connections: 2048,
            packet_bytes: 16 * MIB,
            tokens: 200_000,
            nesting: 48,
            gathered_rows: 1_000_000,
            gathered_bytes: 256 * MIB,
            memory_bytes: 1024 * MIB,
            prepared_statements: 1024,
            transaction_streams: 200_000,
            shard_connections: 8,
            evaluations: 16,
        }
    }
}
