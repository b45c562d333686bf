//! Has a MySQL server run the client's query over the gathered rows.
//!
//! The query is prepared, so it is one statement; its connection is read-only and has no default
//! database; and it is killed on the server as soon as nobody waits for it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use mysql_async::prelude::Queryable;
use mysql_async::{Params, Statement};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::gather::Contacted;
use super::{Caller, json, servers};
use crate::budget::Budget;
use crate::config::Limits;
use crate::error::{Error, Kind, Result, bail};
use crate::fleet::{Access, Pool, PooledConn, ShardFault, Shards, Topology};
use crate::plan::ReadPlan;
use crate::row::{
    BINARY, Cell, ColumnDef, ColumnFlags, DEFAULT_COLLATION, Field, Grid, Level, Rows, UTF8MB4,
    Value, Warning,
};
use crate::sql::Dialect;
use crate::{lock, sql};

/// MySQL 8.4's defaults for the variables that a client may pass on, whatever the server's are.
const DEFAULTS: [(&str, &str); 7] = [
    ("default_week_format", "0"),
    ("div_precision_increment", "4"),
    ("group_concat_max_len", "1024"),
    ("lc_time_names", "'en_US'"),
    (
        "sql_mode",
        "'ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,\
         ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION'",
    ),
    ("sql_notes", "1"),
    ("time_zone", "'+00:00'"),
];

/// Bounds the queries under evaluation. UPDATEs have a queue of their own, so that heavy SELECTs
/// cannot hold up an operator's change.
pub(crate) struct Evaluations {
    reads: Semaphore,
    writes: Semaphore,
}

impl Evaluations {
    pub fn new(limits: &Limits) -> Self {
        Self {
            reads: Semaphore::new(limits.evaluations),
            writes: Semaphore::new(limits.evaluations),
        }
    }
}

/// Kills a query on its server when dropped before the query has ended.
struct Running(Option<(Arc<Pool>, u32)>);

impl Drop for Running {
    fn drop(&mut self) {
        if let Some((pool, connection)) = self.0.take() {
            pool.kill(connection);
        }
    }
}

/// A query that a server is ready to run.
pub(crate) struct Prepared<'a> {
    pool: Arc<Pool>,
    conn: PooledConn,
    statement: Statement,
    _permit: Option<SemaphorePermit<'a>>,
}

impl Prepared<'_> {
    async fn close(mut self) {
        if self.conn.driver.close(self.statement).await.is_ok() {
            self.conn.release();
        }
    }
}

/// Has one statement's queries evaluated.
pub(crate) struct Evaluator<'a> {
    shards: &'a Shards,
    evaluations: &'a Evaluations,
    topology: &'a Topology,
    caller: &'a Caller,
    budget: &'a Budget,
    warnings: Mutex<Vec<Warning>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        shards: &'a Shards,
        evaluations: &'a Evaluations,
        topology: &'a Topology,
        caller: &'a Caller,
        budget: &'a Budget,
    ) -> Self {
        Self { shards, evaluations, topology, caller, budget, warnings: Mutex::default() }
    }

    /// The warnings that MySQL has raised.
    pub fn take_warnings(&self) -> Vec<Warning> {
        std::mem::take(&mut lock(&self.warnings))
    }

    /// The columns of a query's result, without running it.
    pub async fn describe(&self, plan: &ReadPlan) -> Result<Vec<Field>> {
        if let Some(shortcut) = &plan.shortcut {
            return Ok(shortcut.fields.clone());
        }
        let prepared = self.prepare(plan, Access::Read, &Contacted::default()).await?;
        let fields =
            prepared.statement.columns().iter().map(|column| field(column, plan)).collect();
        prepared.close().await;
        Ok(fields)
    }

    pub async fn evaluate(
        &self,
        mut prepared: Prepared<'_>,
        plan: &ReadPlan,
        relations: Vec<Grid>,
    ) -> Result<Rows> {
        let parameters: Vec<_> = relations.into_iter().map(|it| json::encode(it).into()).collect();
        let pool = prepared.pool.clone();
        let mut running = Running(Some((pool.clone(), prepared.conn.driver.id())));
        let result = self.execute(&mut prepared.conn, &prepared.statement, plan, parameters).await;
        if matches!(result, Ok(_) | Err(ShardFault::Server(_))) {
            running.0 = None;
            prepared.close().await;
        }
        result.map_err(|fault| failure(&pool, fault))
    }

    async fn execute(
        &self,
        conn: &mut PooledConn,
        statement: &Statement,
        plan: &ReadPlan,
        parameters: Vec<Value>,
    ) -> Result<Rows, ShardFault> {
        let parameters = if parameters.is_empty() { Params::Empty } else { parameters.into() };
        let mut result = conn.driver.exec_iter(statement, parameters).await?;
        let fields: Vec<_> =
            result.columns_ref().iter().map(|column| field(column, plan)).collect();
        if fields.len() > Rows::MOST_FIELDS {
            let message = format!("A result has at most {} columns.", Rows::MOST_FIELDS);
            return Err(Kind::TooBig.error(message).into());
        }
        let (counter, mut rows) = (self.budget.counter(), Grid::default());
        while let Some(row) = result.next().await? {
            let row = rows.push(row.unwrap().iter().map(Cell::from));
            counter.admit(row)?;
        }
        result.drop_result().await?;
        if conn.driver.get_warnings() > 0 {
            for row in conn.query("show warnings limit 1024", &|_| Ok(())).await?.rows() {
                let text = |at| String::from_utf8_lossy(row.get(at).bytes().unwrap_or_default());
                let level = if text(0) == "Note" { Level::Note } else { Level::Warning };
                lock(&self.warnings).push(Warning {
                    level,
                    code: text(1).parse().unwrap_or(0),
                    message: text(2).into(),
                });
            }
        }
        Ok(Rows { fields, rows })
    }

    /// Prepares the query on the first server that can.
    pub async fn prepare(
        &self,
        plan: &ReadPlan,
        access: Access,
        contacted: &Contacted,
    ) -> Result<Prepared<'a>> {
        let Evaluations { reads, writes } = self.evaluations;
        let _permit = if access == Access::Write { writes } else { reads }.acquire().await.ok();
        let user = &self.caller.user;
        let pools = servers::candidates(self.shards, self.topology, user, plan, contacted).await;

        let limit = self.shards.limits().shard_timeout;
        let mut last = None;
        for pool in pools {
            let attempt = tokio::time::timeout(limit, self.prepare_on(&pool, plan, access)).await;
            let attempt = attempt.unwrap_or(Err(ShardFault::Timeout(limit)));
            pool.set_failed(!matches!(attempt, Ok(_) | Err(ShardFault::Statement(_))));
            match attempt {
                Ok((conn, statement)) => return Ok(Prepared { pool, conn, statement, _permit }),
                Err(ShardFault::Statement(error)) => return Err(error),
                Err(fault) => last = Some(format!(" {} {fault}.", pool.address)),
            }
        }
        bail!(
            Unreachable,
            "No evaluator can run the query.{} A plain SELECT of columns, \
             with = and IN, needs none.",
            last.unwrap_or_default()
        )
    }

    async fn prepare_on(
        &self,
        pool: &Arc<Pool>,
        plan: &ReadPlan,
        access: Access,
    ) -> Result<(PooledConn, Statement), ShardFault> {
        loop {
            let mut conn = pool.acquire().await?;
            let Some(dialect) = conn.dialect() else {
                conn.release();
                return Err(ShardFault::Connection(
                    "it is too old for JSON_TABLE; set evaluator".into(),
                ));
            };
            let settings = self.settings(dialect, access);
            let mut running = Running(Some((pool.clone(), conn.driver.id())));
            let prepared = async {
                if conn.settings != settings {
                    conn.settings.clear();
                    conn.driver.query_drop(&settings).await?;
                    conn.settings = settings;
                }
                conn.driver.prep(plan.sql(dialect)).await
            };
            let prepared = prepared.await;
            running.0 = None;
            match prepared.map_err(ShardFault::from) {
                Ok(statement) => return Ok((conn, statement)),
                Err(ShardFault::Connection(_)) if conn.reused => pool.clear(),
                Err(fault @ ShardFault::Server(_)) => {
                    conn.release();
                    return Err(failure(pool, fault).into());
                }
                Err(fault) => return Err(fault),
            }
        }
    }

    /// The SET that gives a connection the client's variables.
    fn settings(&self, dialect: Dialect, access: Access) -> String {
        let mut settings = BTreeMap::from(DEFAULTS.map(|(name, value)| (name, value.to_owned())));
        let collation = match dialect {
            Dialect::Mysql => DEFAULT_COLLATION,
            Dialect::Mariadb => "utf8mb4_general_ci",
        };
        settings.insert("collation_connection", sql::text(collation));
        settings.insert("cte_max_recursion_depth", "1000".into());
        settings
            .extend(self.caller.settings.iter().map(|(name, value)| (*name, value.as_sql(false))));
        if access == Access::Write {
            // Otherwise an aggregate in a subquery could fold an UPDATE's streams into one row.
            settings.entry("sql_mode").and_modify(|mode| {
                *mode = format!("trim(leading ',' from concat({mode}, ',ONLY_FULL_GROUP_BY'))");
            });
        }
        if dialect == Dialect::Mariadb {
            settings.remove("cte_max_recursion_depth");
        }
        format!(
            "set {}",
            sql::list(settings.iter().map(|(name, value)| format!("{name} = {value}")))
        )
    }
}

/// The client's error for a failure on the evaluator. MySQL's verdict on the query is passed on,
/// but no code that would make a driver give up its own connection.
fn failure(pool: &Pool, fault: ShardFault) -> Error {
    const TIMED_OUT: [u16; 2] = [3024, 1969];
    const PACKET_TOO_LARGE: [u16; 2] = [1153, 1105];
    let address = &pool.address;
    match fault {
        ShardFault::Statement(error) => error,
        ShardFault::Server(error) if TIMED_OUT.contains(&error.code) => {
            Kind::Timeout.error("The query ran past limits.statement_timeout.")
        }
        ShardFault::Server(error)
            if PACKET_TOO_LARGE.contains(&error.code) && error.message.contains("packet") =>
        {
            Kind::TooBig.error(format!(
                "The gathered rows are more than the max_allowed_packet of {address}. Name a \
                 workflow or a shard, or select fewer columns."
            ))
        }
        ShardFault::Server(error) if !error.state.starts_with("08") && error.code != 1317 => {
            Error::from_evaluator(error.code, &error.state, error.message)
        }
        fault => Kind::Unreachable.error(format!("The evaluator, {address}, {fault}.")),
    }
}

/// A result's column as the client is to see it: of the proxy's tables, and text as text.
fn field(column: &mysql_async::Column, plan: &ReadPlan) -> Field {
    let mut field = Field {
        schema: Vec::new(),
        table: column.table_ref().into(),
        original_table: Vec::new(),
        name: column.name_ref().into(),
        original_name: column.org_name_ref().into(),
        collation: if column.character_set() == BINARY { BINARY } else { UTF8MB4 },
        length: column.column_length(),
        ty: column.column_type(),
        flags: column.flags(),
        decimals: column.decimals(),
    };
    if field.collation != BINARY && field.ty.is_character_type() {
        field.flags.remove(ColumnFlags::BINARY_FLAG);
    }
    let origin = plan.source_named(column.org_table_ref()).and_then(|source| {
        let is_it = |it: &ColumnDef| it.name.as_bytes() == column.org_name_ref();
        Some(source.field(source.columns.iter().position(is_it)?, "", ""))
    });
    if let Some(Field { schema, original_table, flags, .. }) = origin {
        field = Field {
            schema,
            original_table,
            flags: field.flags | (flags & ColumnFlags::PRI_KEY_FLAG),
            ..field
        };
    }
    field
}
