//! The connections to one MySQL server. Those who use them bound their number.
//!
//! A connection goes back only by [`PooledConn::release`]. One that is dropped, as after a timeout, is
//! closed: it may have an answer or a transaction outstanding.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts};

use super::account::Keeper;
use super::missing::Missing;
use super::{ShardFault, options};
use crate::cluster::Address;
use crate::config::{Account, Limits};
use crate::lock;
use crate::row::{Cell, Grid, Row};
use crate::sql::Dialect;

/// How long a connection is used before it is checked again. A firewall may have forgotten it, or its
/// address may have moved on to a new primary.
pub(crate) const TRUSTED: Duration = Duration::from_secs(1);

/// Aurora's replicas have only the second set.
pub(super) const READ_ONLY: &str = "select @@read_only, @@innodb_read_only";

/// Judges the answer to [`READ_ONLY`].
pub(super) fn is_writable(answer: Option<Row>) -> bool {
    answer.is_some_and(|row| row.cells().all(|flag| matches!(flag, Cell::Bytes(b"0" | b"OFF"))))
}

/// What a pool's connections are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PoolUse {
    /// The proxy's own statements.
    Shard,
    /// Clients' queries. These connections cannot write.
    Evaluator,
}

/// Sees each row as it arrives, and can refuse it.
pub(crate) type Admit<'a> = &'a (dyn Fn(Row) -> crate::Result<()> + Sync);

pub(crate) struct Pool {
    pub address: Address,
    /// What the shard's sidecar lacked when last asked.
    pub(super) missing: Mutex<Missing>,
    /// Logs in, where the proxy is to create its account.
    pub(super) keeper: Option<Keeper>,
    identity: Mutex<ServerIdentity>,
    options: Opts,
    purpose: PoolUse,
    limits: Limits,
    /// Each with its settings, and when it was last checked.
    idle: Mutex<Vec<(Conn, String, Instant)>>,
    /// When it last failed to evaluate, unless it has succeeded since.
    failed_at: Mutex<Option<Instant>>,
}

/// Which server has answered at a pool's address.
#[derive(Default)]
struct ServerIdentity {
    /// Vitess gives each MySQL server a random one.
    server_id: Option<u64>,
    /// Whether a new connection has to reach that very server.
    pinned: bool,
}

/// A connection in use.
pub(crate) struct PooledConn {
    pub driver: Conn,
    /// The SET that it last ran for a client.
    pub settings: String,
    /// Whether it has been idle, so that the server may have closed it meanwhile.
    pub reused: bool,
    /// The rows that the UPDATEs of the last [`PooledConn::query`] matched.
    pub matched: u64,
    /// When it last answered [`READ_ONLY`] as a primary does, or was made.
    pub(super) checked: Instant,
    pool: Arc<Pool>,
}

pub(super) fn whole_seconds(duration: Duration) -> u128 {
    duration.as_millis().div_ceil(1000).max(1)
}

impl Pool {
    pub(super) fn new(
        address: &Address,
        account: &Account,
        keeper: Option<Keeper>,
        purpose: PoolUse,
        limits: &Limits,
    ) -> Arc<Self> {
        let mut options = options(address, account).stmt_cache_size(0).client_found_rows(true);
        if purpose == PoolUse::Evaluator {
            // The driver holds a whole row before the proxy can count it.
            options = options.max_allowed_packet(Some(Self::longest_evaluator_packet(limits)));
        }
        Arc::new(Self {
            address: address.clone(),
            missing: Mutex::default(),
            keeper,
            identity: Mutex::default(),
            options: options.into(),
            purpose,
            limits: limits.clone(),
            idle: Mutex::default(),
            failed_at: Mutex::default(),
        })
    }

    /// The most that the driver sends to an evaluator, or takes from it, in one packet. A long
    /// parameter goes in pieces of 16 MiB, which have to fit.
    pub fn longest_evaluator_packet(limits: &Limits) -> usize {
        limits.gathered_bytes.max(32 << 20).max(2 * limits.packet_bytes).min(1 << 30)
    }

    /// Says whether new connections must reach the server that the earlier ones did. On Kubernetes
    /// a free address may go to a sibling shard, which has the same account and the same `db_name`.
    pub(super) fn pin_server(&self, pinned: bool) {
        lock(&self.identity).pinned = pinned;
    }

    pub fn failed_at(&self) -> Option<Instant> {
        *lock(&self.failed_at)
    }

    pub fn set_failed(&self, failed: bool) {
        *lock(&self.failed_at) = failed.then(Instant::now);
    }

    pub async fn acquire(self: &Arc<Self>) -> Result<PooledConn, ShardFault> {
        let lend = |(driver, settings, checked), reused| PooledConn {
            driver,
            settings,
            reused,
            matched: 0,
            checked,
            pool: self.clone(),
        };
        let idle = lock(&self.idle).pop();
        if let Some(mut conn) = idle.map(|idle| lend(idle, true)) {
            if conn.checked.elapsed() < TRUSTED || self.check(&mut conn).await {
                return Ok(conn);
            }
            self.clear();
        }
        Ok(lend((Box::pin(self.connect()).await?, String::new(), Instant::now()), false))
    }

    /// Whether a connection answers promptly and, if it is to a shard, still leads to a primary.
    async fn check(&self, conn: &mut PooledConn) -> bool {
        conn.checked = Instant::now();
        let asked = Box::pin(conn.query(READ_ONLY, &|_| Ok(())));
        match tokio::time::timeout(self.limits.shard_timeout / 4, asked).await {
            Ok(Ok(flags)) => self.purpose != PoolUse::Shard || is_writable(flags.rows().next()),
            _ => false,
        }
    }

    /// Forgets the idle connections: where one has turned out dead, the others are too.
    pub fn clear(&self) {
        lock(&self.idle).clear();
    }

    pub(super) async fn connect(&self) -> Result<Conn, ShardFault> {
        let mut conn = match &self.keeper {
            Some(keeper) => keeper.connect(&self.options).boxed().await?,
            None => Conn::new(self.options.clone()).await?,
        };
        let (access, limit) = match self.purpose {
            PoolUse::Shard => ("read write", self.limits.shard_timeout),
            PoolUse::Evaluator => ("read only", self.limits.statement_timeout),
        };
        // The server's own limit ends a query even if the proxy is gone.
        let time_limit = match dialect(&conn) {
            Dialect::Mysql => {
                format!("max_execution_time = {}", limit.as_millis().min(u32::MAX.into()))
            }
            Dialect::Mariadb => format!("max_statement_time = {}", limit.as_secs_f64()),
        };
        let stall = whole_seconds(limit);
        let lock_wait = whole_seconds(self.limits.lock_timeout);
        let setup = format!(
            "select @@server_id; set names utf8mb4, autocommit = 1, sql_mode = 'STRICT_ALL_TABLES', \
             time_zone = '+00:00', sql_select_limit = {}, sql_safe_updates = 0, {time_limit}, \
             innodb_lock_wait_timeout = {lock_wait}, lock_wait_timeout = {lock_wait}, \
             net_read_timeout = {stall}, net_write_timeout = {stall}; \
             set session transaction isolation level read committed, {access}",
            u64::MAX
        );
        let mut answers = conn.query_iter(setup).await?;
        let server_id = answers.next().await?.and_then(|row| row.get_opt(0)?.ok());
        answers.drop_result().await?;
        let mut identity = lock(&self.identity);
        if identity.pinned && identity.server_id != server_id {
            let cause = "its tablet is down, and another server may have its last known address";
            return Err(ShardFault::Connection(cause.into()));
        }
        identity.server_id = server_id;
        Ok(conn)
    }

    /// Runs statements that are safe to run twice: again on a new connection, if an idle one is dead
    /// or leads to a primary that has been demoted.
    pub async fn query(
        self: &Arc<Self>,
        sql: &str,
        admit: Admit<'_>,
    ) -> Result<(PooledConn, Grid), ShardFault> {
        loop {
            let mut conn = self.acquire().await?;
            match conn.query(sql, admit).await {
                Err(ShardFault::Connection(_) | ShardFault::ReadOnly) if conn.reused => {
                    self.clear()
                }
                rows => return Ok((conn, rows?)),
            }
        }
    }

    /// Ends a query that nobody waits for any more. Closing its connection would not.
    pub fn kill(self: &Arc<Self>, connection: u32) {
        let (options, limit) = (self.options.clone(), self.limits.shard_timeout);
        let kill = async move {
            let mut conn = Conn::new(options).await?;
            conn.query_drop(format!("kill {connection}")).await?;
            conn.disconnect().await
        };
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(tokio::time::timeout(limit, kill));
        }
    }
}

fn dialect(conn: &Conn) -> Dialect {
    // MariaDB has 10 to 12; MySQL goes from 9 to numbering by the year.
    if (10..26).contains(&conn.server_version().0) { Dialect::Mariadb } else { Dialect::Mysql }
}

impl PooledConn {
    /// The kind of server, unless it is too old for `JSON_TABLE`.
    pub fn dialect(&self) -> Option<Dialect> {
        let dialect = dialect(&self.driver);
        let least = if dialect == Dialect::Mysql { (8, 0, 21) } else { (10, 6, 0) };
        (self.driver.server_version() >= least).then_some(dialect)
    }

    /// Runs statements, and returns the rows of them all, as text.
    pub async fn query(&mut self, sql: &str, admit: Admit<'_>) -> Result<Grid, ShardFault> {
        let mut result = self.driver.query_iter(sql).await?;
        let mut rows = Grid::default();
        self.matched = 0;
        loop {
            if result.columns_ref().is_empty() {
                self.matched += result.affected_rows();
            }
            if result.is_empty() {
                break;
            }
            while let Some(row) = result.next().await? {
                let value = |at| row.as_ref(at).map_or(Cell::Null, Cell::from);
                admit(rows.push((0..row.len()).map(value)))?;
            }
        }
        result.drop_result().await?;
        Ok(rows)
    }

    pub fn release(self) {
        lock(&self.pool.idle).push((self.driver, self.settings, self.checked));
    }
}
