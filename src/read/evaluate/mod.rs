//! Has a MySQL server run the client's query over the gathered rows.
//!
//! The query is prepared, so it is one statement; its connection is read-only and has no default
//! database; and it is killed on the server as soon as nobody waits for it. A shard's server is
//! given only a query whose [`Cost`] it can bear.

mod queue;
mod settings;

use std::sync::{Arc, Mutex};

use mysql_async::prelude::Queryable;
use mysql_async::{Params, Statement};
use tokio::sync::SemaphorePermit;

pub(crate) use self::queue::Evaluations;
use self::queue::Room;
use super::{json, servers};
use crate::budget::{Budget, Reservation};
use crate::error::{Error, Kind, Result, bail};
use crate::fleet::{Access, Pool, PooledConn, ShardFault, Shards, Topology};
use crate::gather::{Caller, Contacted};
use crate::lock;
use crate::plan::{Cost, Joins, Origins, ReadPlan, Restraints, ServerLoad, too_deep};
use crate::row::{BINARY, Cell, ColumnFlags, Field, Grid, Level, Rows, UTF8MB4, Value, Warning};
use crate::sql::Dialect;

/// The longest part of a packet in MySQL's protocol.
const FRAME: usize = 16 << 20;
/// Both ends of a connection keep the buffers of its longest packet, so after one that is longer
/// than this the connection is closed.
const LONGEST_KEPT_PACKET: usize = 1 << 20;
/// MySQL's error at `cte_max_recursion_depth`.
const RECURSION_ABORTED: u16 = 3636;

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
pub(crate) struct PreparedQuery<'a> {
    pool: Arc<Pool>,
    conn: PooledConn,
    statement: Statement,
    access: Access,
    /// Whether the connection may serve another query. Restraints last as long as it does.
    reusable: bool,
    room: Room,
    place: Option<SemaphorePermit<'a>>,
}

impl PreparedQuery<'_> {
    async fn close(mut self) {
        if self.conn.driver.close(self.statement).await.is_ok() && self.reusable {
            self.conn.release();
        }
    }
}

/// Has one statement's queries evaluated.
pub(crate) struct Evaluator<'a> {
    shards: &'a Shards,
    evaluations: &'a Evaluations,
    topology: &'a Topology,
    pub caller: &'a Caller,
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
        let fields = fields(&prepared.statement.columns(), plan);
        prepared.close().await;
        Ok(fields)
    }

    /// Runs a prepared query over its sources' rows.
    pub async fn evaluate(
        &self,
        prepared: PreparedQuery<'a>,
        plan: &ReadPlan,
        relations: Vec<Grid>,
    ) -> Result<Rows> {
        let accepted =
            self.cost(plan, &relations).and_then(|it| Ok((self.load_on_shard(&it)?, it)));
        let (load, cost) = match accepted {
            Ok(accepted) => accepted,
            Err(refusal) => {
                prepared.close().await;
                return Err(refusal);
            }
        };
        // MySQL names a column after its text, in which a hint is not to show.
        let as_written = prepared.statement.clone();
        let mut prepared = self.make_room(prepared, plan, load).await?;
        let _buffers = self.reserve_buffers(&cost).await?;
        let parameters = self.encode(relations, &cost)?;
        prepared.reusable &= cost.json_bytes.iter().sum::<usize>() <= LONGEST_KEPT_PACKET;

        let pool = prepared.pool.clone();
        let mut running = Running(Some((pool.clone(), prepared.conn.driver.id())));
        let result = self.execute(&mut prepared, plan, parameters).await;
        if matches!(result, Ok(_) | Err(ShardFault::Server(_))) {
            running.0 = None;
            prepared.close().await;
        }
        let Restraints { joins, recursion_depth, .. } = restraints(load);
        let mut rows = result.map_err(|fault| match (fault, recursion_depth) {
            (ShardFault::Server(error), Some(depth)) if error.code == RECURSION_ABORTED => {
                too_deep(depth)
            }
            (fault, _) => failure(&pool, fault),
        })?;
        if joins == Joins::WrittenOrder {
            for (field, column) in rows.fields.iter_mut().zip(as_written.columns().iter()) {
                field.name = column.name_ref().to_vec().into();
            }
        }
        Ok(rows)
    }

    fn cost(&self, plan: &ReadPlan, relations: &[Grid]) -> Result<Cost> {
        self.budget.compute(|| Ok(Cost::of(plan, relations, settings::variables(self.caller))))
    }

    /// What a query puts on a shard's server, or its refusal. `None` with a configured evaluator.
    fn load_on_shard(&self, cost: &Cost) -> Result<Option<ServerLoad>> {
        self.shards.config.evaluator.is_none().then(|| cost.on_shard.clone()).transpose()
    }

    /// Gives a query the room and the restraints that it needs over its rows. If it has to wait, it
    /// lets go of what it has and is prepared again: two that each kept some could wait for ever.
    async fn make_room(
        &self,
        mut prepared: PreparedQuery<'a>,
        plan: &ReadPlan,
        load: Option<ServerLoad>,
    ) -> Result<PreparedQuery<'a>> {
        let (pool, access) = (prepared.pool.clone(), prepared.access);
        let queue = self.evaluations.queue(self.shards.lane);
        let fits = |load: ServerLoad| {
            load.restraints == Restraints::default()
                && queue.try_grow(&mut prepared.room, &pool.address, load)
        };
        if load.is_none_or(fits) {
            return Ok(prepared);
        }
        let place = prepared.place.take();
        prepared.close().await;
        let room = queue.room(&pool.address, load).await;
        let restraints = restraints(load);
        let again = self.prepare_on(&pool, plan, access, restraints).await;
        let (conn, statement) = again.map_err(|fault| failure(&pool, fault))?;
        let reusable = restraints == Restraints::default();
        Ok(PreparedQuery { pool, conn, statement, access, reusable, room, place })
    }

    /// Reserves what the driver holds before the proxy can count it: the parameters, and a row
    /// both as its packet and as its values. Each passes through two buffers of up to a frame.
    async fn reserve_buffers(&self, cost: &Cost) -> Result<Reservation> {
        let parameters: usize = cost.json_bytes.iter().sum();
        let row = cost.row_bytes.min(Pool::longest_evaluator_packet(self.shards.limits()));
        let frames = 2 * (parameters.min(FRAME) + row.min(FRAME));
        let buffers = self.budget.memory.sibling();
        buffers.grow_or_wait(parameters + 2 * row + frames).await?;
        Ok(buffers)
    }

    fn encode(&self, relations: Vec<Grid>, cost: &Cost) -> Result<Vec<Value>> {
        let encode =
            |(rows, bytes): (Grid, &usize)| json::encode(&rows, *bytes, &self.budget.deadline);
        let encoded = relations.into_iter().zip(&cost.json_bytes).map(encode);
        self.budget.compute(|| encoded.map(|json| json.map(Value::Bytes)).collect())
    }

    async fn execute(
        &self,
        prepared: &mut PreparedQuery<'_>,
        plan: &ReadPlan,
        parameters: Vec<Value>,
    ) -> Result<Rows, ShardFault> {
        let PreparedQuery { conn, statement, reusable, .. } = prepared;
        let parameters = if parameters.is_empty() { Params::Empty } else { parameters.into() };
        let mut result = conn.driver.exec_iter(&*statement, parameters).await?;
        let fields = fields(result.columns_ref(), plan);
        if fields.len() > Rows::MOST_FIELDS {
            let message = format!("A result has at most {} columns.", Rows::MOST_FIELDS);
            return Err(Kind::TooBig.error(message).into());
        }
        let (counter, mut rows) = (self.budget.counter(), Grid::default());
        while let Some(row) = result.next().await? {
            let row = rows.push(row.unwrap().iter().map(Cell::from));
            counter.admit(row)?;
            *reusable &= row.cells().filter_map(Cell::bytes).map(<[u8]>::len).sum::<usize>()
                <= LONGEST_KEPT_PACKET;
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
    ) -> Result<PreparedQuery<'a>> {
        // MySQL computes some constants while it prepares, so the cost without rows counts now.
        let load = match self.shards.config.evaluator {
            None => Some(self.cost(plan, &[])?.on_shard?),
            Some(_) => None,
        };
        let queue = self.evaluations.queue(self.shards.lane);
        let place = queue.place().await;
        let user = &self.caller.user;
        let pools = servers::candidates(self.shards, self.topology, user, plan, contacted).await;

        let limit = self.shards.limits().shard_timeout;
        let mut last = None;
        for pool in pools {
            let room = queue.room(&pool.address, load).await;
            let attempt = self.prepare_on(&pool, plan, access, Restraints::default());
            let attempt = tokio::time::timeout(limit, attempt).await;
            let attempt = attempt.unwrap_or(Err(ShardFault::Timeout(limit)));
            pool.set_failed(!matches!(attempt, Ok(_) | Err(ShardFault::Statement(_))));
            match attempt {
                Ok((conn, statement)) => {
                    return Ok(PreparedQuery {
                        pool,
                        conn,
                        statement,
                        access,
                        reusable: true,
                        room,
                        place,
                    });
                }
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
        restraints: Restraints,
    ) -> Result<(PooledConn, Statement), ShardFault> {
        loop {
            let mut conn = pool.acquire().await?;
            let Some(dialect) = conn.dialect() else {
                conn.release();
                return Err(ShardFault::Connection(
                    "it is too old for JSON_TABLE; set evaluator".into(),
                ));
            };
            let restraints = match (dialect, restraints.recursion_depth) {
                (Dialect::Mysql, _) => restraints,
                // MariaDB writes no joins to files, but ends a recursion early without an error.
                (Dialect::Mariadb, None) => Restraints::default(),
                (Dialect::Mariadb, Some(depth)) => return Err(too_deep(depth).into()),
            };
            let settings = settings::statement(self.caller, dialect, access, restraints);
            let mut running = Running(Some((pool.clone(), conn.driver.id())));
            let prepared = async {
                if conn.settings != settings {
                    conn.settings.clear();
                    conn.driver.query_drop(&settings).await?;
                    conn.settings = settings;
                }
                let sql = match restraints.joins {
                    Joins::WrittenOrder => plan.sql_in_written_order(dialect),
                    _ => plan.sql(dialect),
                };
                conn.driver.prep(sql).await
            };
            let prepared = prepared.await;
            running.0 = None;
            match prepared.map_err(ShardFault::from) {
                Ok(statement) => return Ok((conn, statement)),
                Err(ShardFault::Connection(_)) if conn.reused => pool.clear(),
                Err(fault @ ShardFault::Server(_)) => {
                    if restraints == Restraints::default() {
                        conn.release();
                    }
                    return Err(failure(pool, fault).into());
                }
                Err(fault) => return Err(fault),
            }
        }
    }
}

fn restraints(load: Option<ServerLoad>) -> Restraints {
    load.map(|load| load.restraints).unwrap_or_default()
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
        // The driver tells of its own limit only in these words.
        ShardFault::Connection(cause) if cause.contains("larger than max_allowed_packet") => {
            Kind::TooBig.error(
                "A row of the result is longer than a whole result may be (limits.gathered_bytes). \
             Select shorter values.",
            )
        }
        ShardFault::Server(error) if !error.state.starts_with("08") && error.code != 1317 => {
            Error::from_evaluator(error.code, &error.state, error.message)
        }
        fault => Kind::Unreachable.error(format!("The evaluator, {address}, {fault}.")),
    }
}

/// A result's columns as the client is to see them: of the proxy's tables, and text as text.
fn fields(columns: &[mysql_async::Column], plan: &ReadPlan) -> Vec<Field> {
    let origins = Origins::of(plan);
    columns.iter().map(|column| origins.complete(field(column))).collect()
}

fn field(column: &mysql_async::Column) -> Field {
    let mut field = Field {
        schema: Default::default(),
        table: column.table_ref().to_vec().into(),
        original_table: Default::default(),
        name: column.name_ref().to_vec().into(),
        original_name: column.org_name_ref().to_vec().into(),
        collation: if column.character_set() == BINARY { BINARY } else { UTF8MB4 },
        length: column.column_length(),
        ty: column.column_type(),
        flags: column.flags(),
        decimals: column.decimals(),
    };
    if field.collation != BINARY && field.ty.is_character_type() {
        field.flags.remove(ColumnFlags::BINARY_FLAG);
    }
    field
}
