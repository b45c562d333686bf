//! One connection's prepared statements, with their long data and cursors, within their limits.

use std::collections::HashMap;

use bytes::Bytes;

use super::cursor::ResultCursor;
use super::memory::{ALLOWANCE, Usage};
use super::packet::{Packet, Payload};
use super::parameters::{self, LongValues, ParameterType};
use crate::config::Limits;
use crate::error::{Kind, Result, bail};
use crate::row::Parameter;

/// Counted for each long value besides its bytes, so that empty ones are not free.
const LONG_VALUE_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct PreparedStatements {
    open: HashMap<u32, OpenStatement>,
    next_id: u32,
    /// The length of all open statements' text.
    sql_bytes: usize,
    /// The length of all their long data.
    long_bytes: usize,
}

struct OpenStatement {
    sql: Payload,
    parameters: u16,
    types: Vec<ParameterType>,
    /// Long data gets no response, so an error waits here for the execution.
    long_data: Result<LongData>,
    cursor: Option<Box<ResultCursor>>,
}

/// The values sent ahead of an execution.
struct LongData {
    values: LongValues,
    /// What they count for under `limits.packet_bytes`.
    bytes: usize,
    memory: Usage,
}

/// A statement with its values for one execution.
pub(super) struct BoundStatement {
    pub sql: Bytes,
    pub parameters: Vec<Parameter>,
    /// Counts the decoded values, and those that came as long data.
    _memory: [Usage; 2],
}

impl PreparedStatements {
    /// Checks that the connection's limits allow another statement of this text.
    pub fn check_room(&self, sql: &[u8], limits: &Limits) -> Result<()> {
        let (count, bytes) = (limits.prepared_statements, limits.packet_bytes);
        if self.open.len() >= count {
            bail!(
                TooManyStatements,
                "This connection has {count} prepared statements open. Close some, or raise \
                 limits.prepared_statements."
            );
        }
        if self.sql_bytes + sql.len() > bytes {
            bail!(
                TooManyStatements,
                "This connection's prepared statements would hold more than {bytes} bytes. Close \
                 some, or raise limits.packet_bytes."
            );
        }
        Ok(())
    }

    /// Opens a statement and returns its id. All open statements share one allowance of memory.
    pub async fn insert(&mut self, mut sql: Payload, parameters: u16) -> Result<u32> {
        let entry = size_of::<OpenStatement>();
        sql.memory.grow(entry + usize::from(parameters) * size_of::<ParameterType>()).await?;
        if self.sql_bytes + sql.bytes.len() + self.open.len() * entry > ALLOWANCE {
            sql.memory.give_up_allowance().await?;
        }
        while self.next_id == 0 || self.open.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(1);
        }
        let id = self.next_id;
        self.next_id = id.wrapping_add(1);
        self.sql_bytes += sql.bytes.len();
        let long_data = Ok(LongData::of(&sql));
        let (types, cursor) = Default::default();
        self.open.insert(id, OpenStatement { sql, parameters, types, long_data, cursor });
        Ok(id)
    }

    /// A statement's text, which is empty for an unknown id.
    pub fn sql(&self, id: u32) -> &[u8] {
        self.open.get(&id).map_or(&[], |statement| &statement.sql.bytes)
    }

    pub fn close(&mut self, id: u32) {
        if let Some(statement) = self.open.remove(&id) {
            self.sql_bytes -= statement.sql.bytes.len();
            self.long_bytes -= statement.long_data.map_or(0, |long_data| long_data.bytes);
        }
    }

    /// Closes all statements. Their ids are not given out again.
    pub fn clear(&mut self) {
        *self = Self { next_id: self.next_id, ..Self::default() };
    }

    /// Forgets a statement's long data, and closes its cursor.
    pub fn reset(&mut self, id: u32) -> Result<()> {
        self.restart(id).map(drop)
    }

    /// Keeps a statement's cursor for its next fetch.
    pub fn keep_cursor(&mut self, id: u32, cursor: ResultCursor) {
        if let Some(statement) = self.open.get_mut(&id) {
            statement.cursor = Some(cursor.into());
        }
    }

    pub fn take_cursor(&mut self, id: u32) -> Result<ResultCursor> {
        match find(&mut self.open, id)?.cursor.take() {
            Some(cursor) => Ok(*cursor),
            None => bail!(NoCursor, "The statement ({id}) has no open cursor."),
        }
    }

    /// Adds to a parameter's long data. A failure discards all of the statement's long data, and is
    /// reported by its next execution.
    pub async fn append(&mut self, id: u32, parameter: u16, data: Packet, limits: &Limits) {
        let Some(statement) = self.open.get_mut(&id) else { return };
        let Ok(long_data) = &mut statement.long_data else { return };
        let others = self.long_bytes - long_data.bytes;
        let outcome = if parameter < statement.parameters {
            long_data.append(parameter, data, others, limits).await
        } else {
            let message = format!("Long data for parameter {parameter}, which is none.");
            Err(Kind::BadArgument.error(message))
        };
        self.long_bytes = others;
        match outcome {
            Ok(()) => self.long_bytes += long_data.bytes,
            Err(error) => statement.long_data = Err(error),
        }
    }

    /// Decodes the values of one execution, which uses up the statement's long data and closes its
    /// cursor.
    pub async fn bind(&mut self, id: u32, values: Packet) -> Result<BoundStatement> {
        let (statement, long_data) = self.restart(id)?;
        let OpenStatement { sql, parameters: count, types, .. } = statement;
        // A client does not repeat the types, so they are kept even if this execution fails.
        let values_start = parameters::read_types(&values.payload.bytes, *count, types);
        let (long_data, mut values) = (long_data?, values.complete()?);
        let values_start = values_start?;

        values.memory.grow(parameters::decoded_bytes(&values.bytes, *count)).await?;
        let parameters = parameters::decode(&values.bytes, values_start, types, long_data.values)?;
        values.memory.shrink(values.bytes.len());
        let _memory = [values.memory, long_data.memory];
        Ok(BoundStatement { sql: sql.bytes.clone(), parameters, _memory })
    }

    /// Closes a statement's cursor, and takes its long data.
    fn restart(&mut self, id: u32) -> Result<(&mut OpenStatement, Result<LongData>)> {
        let statement = find(&mut self.open, id)?;
        statement.cursor = None;
        let taken = std::mem::replace(&mut statement.long_data, Ok(LongData::of(&statement.sql)));
        self.long_bytes -= taken.as_ref().map_or(0, |long_data| long_data.bytes);
        Ok((statement, taken))
    }
}

fn find(open: &mut HashMap<u32, OpenStatement>, id: u32) -> Result<&mut OpenStatement> {
    let message = || format!("Unknown prepared statement handler ({id}).");
    open.get_mut(&id).ok_or_else(|| Kind::UnknownStatement.error(message()))
}

impl LongData {
    /// Empty, and with the memory priority of this statement.
    fn of(sql: &Payload) -> Self {
        Self { values: LongValues::new(), bytes: 0, memory: sql.memory.sibling() }
    }

    /// `others` is the length of the long data of the connection's other statements.
    async fn append(
        &mut self,
        parameter: u16,
        data: Packet,
        others: usize,
        limits: &Limits,
    ) -> Result<()> {
        let data = data.complete()?;
        let entry = if self.values.contains_key(&parameter) { 0 } else { LONG_VALUE_BYTES };
        self.bytes += entry + data.bytes.len();
        if others + self.bytes > limits.packet_bytes {
            bail!(
                StatementTooLarge,
                "More than {} bytes of long data; the statement was not run. Send less, or raise \
                 limits.packet_bytes.",
                limits.packet_bytes
            );
        }
        self.memory.grow(entry).await?;
        let value = self.values.entry(parameter).or_default();
        let missing = (value.len() + data.bytes.len()).saturating_sub(value.capacity());
        if missing > 0 {
            // Growing by at least half keeps the copying linear.
            self.memory.enlarge(value, missing.max(value.len() / 2)).await?;
        }
        value.extend_from_slice(&data.bytes);
        Ok(())
    }
}
