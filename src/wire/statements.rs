//! One connection's prepared statements, and the long data sent for them, within their limits.

use std::collections::HashMap;
use std::sync::Arc;

use super::parameters::{self, LongData, Type};
use crate::config::Limits;
use crate::error::{Error, Kind, Result, bail};
use crate::row::Parameter;

/// Counted for each piece of long data besides its bytes, so that empty ones are not free.
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Statements {
    open: HashMap<u32, Statement>,
    next_id: u32,
    /// In the text of all open statements.
    sql_bytes: usize,
    /// In their long data.
    long_bytes: usize,
}

struct Statement {
    sql: Arc<[u8]>,
    parameters: u16,
    types: Vec<Type>,
    /// Long data has no answer, so an error waits here for the execution.
    long_data: Result<LongData>,
    long_bytes: usize,
}

impl Statements {
    /// Whether another statement of this text fits.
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

    pub fn insert(&mut self, sql: &[u8], parameters: u16) -> u32 {
        while self.next_id == 0 || self.open.contains_key(&self.next_id) {
            self.next_id = self.next_id.wrapping_add(1);
        }
        let id = self.next_id;
        self.next_id = id.wrapping_add(1);
        self.sql_bytes += sql.len();
        let (types, long_data) = (Vec::new(), Ok(LongData::new()));
        self.open
            .insert(id, Statement { sql: sql.into(), parameters, types, long_data, long_bytes: 0 });
        id
    }

    pub fn close(&mut self, id: u32) {
        if let Some(statement) = self.open.remove(&id) {
            self.sql_bytes -= statement.sql.len();
            self.long_bytes -= statement.long_bytes;
        }
    }

    /// Closes all. Their ids are not given out again.
    pub fn clear(&mut self) {
        *self = Self { next_id: self.next_id, ..Self::default() };
    }

    /// Forgets a statement's long data.
    pub fn reset(&mut self, id: u32) -> Result<()> {
        self.replace_long_data(id, Ok(LongData::new())).map(drop)
    }

    pub fn append(&mut self, id: u32, parameter: u16, data: &[u8], limits: &Limits) {
        let Some(statement) = self.open.get_mut(&id) else { return };
        let Ok(long_data) = &mut statement.long_data else { return };
        let cost = data.len() + if long_data.contains_key(&parameter) { 0 } else { ENTRY_BYTES };
        let error = if parameter >= statement.parameters {
            Kind::BadArgument.error(format!("Long data for parameter {parameter}, which is none."))
        } else if self.long_bytes + cost > limits.packet_bytes {
            Kind::StatementTooLarge.error(format!(
                "More than {} bytes of long data; the statement was not run. Send less, or raise \
                 limits.packet_bytes.",
                limits.packet_bytes
            ))
        } else {
            long_data.entry(parameter).or_default().extend_from_slice(data);
            statement.long_bytes += cost;
            self.long_bytes += cost;
            return;
        };
        let _ = self.replace_long_data(id, Err(error));
    }

    /// A statement's text, and its values for one execution, which uses up its long data.
    pub fn bind(&mut self, id: u32, payload: &[u8]) -> Result<(Arc<[u8]>, Vec<Parameter>)> {
        let (Statement { sql, parameters, types, .. }, long_data) =
            self.replace_long_data(id, Ok(LongData::new()))?;
        // The client will not repeat the types, even if it is the long data that fails.
        let (long_data, sound) = match long_data {
            Ok(long_data) => (long_data, Ok(())),
            Err(error) => (LongData::new(), Err(error)),
        };
        let values = parameters::decode(payload, *parameters, types, long_data);
        Ok((Arc::clone(sql), sound.and(values)?))
    }

    fn replace_long_data(
        &mut self,
        id: u32,
        long_data: Result<LongData>,
    ) -> Result<(&mut Statement, Result<LongData>)> {
        let statement = self.open.get_mut(&id).ok_or_else(|| unknown(id))?;
        self.long_bytes -= std::mem::take(&mut statement.long_bytes);
        let old = std::mem::replace(&mut statement.long_data, long_data);
        Ok((statement, old))
    }
}

fn unknown(id: u32) -> Error {
    Kind::UnknownStatement.error(format!("Unknown prepared statement handler ({id})."))
}
