//! Whether a stream may take a new value: by the role, the value, its shard and its protection.

use std::collections::HashMap;

use bytes::Bytes;

use crate::cluster::Rpc;
use crate::error::{Error, Kind, Result, bail, excerpt};
use crate::read::Reader;
use crate::row::Type;
use crate::stream::{Column, Stream, shown, values};

/// Validates new values. Most streams get the same one, so the last of each column is kept.
#[derive(Default)]
pub(super) struct Checked(HashMap<Column, (Option<Vec<u8>>, Bytes)>);

impl Checked {
    /// The value to store, unless the stream has it already.
    pub fn write(
        &mut self,
        stream: &Stream,
        column: Column,
        value: Option<&[u8]>,
        reader: &Reader,
    ) -> Result<Option<Bytes>> {
        let old = stream.value(column);
        let stands = is_same(column.ty(), old.as_deref(), value);
        if column.writer().is_some() && stream.missing.contains(column) {
            return Err(too_old(stream, column));
        }
        // A list of tags is tidied even so, where it can be.
        if stands && column != Column::Tags {
            return Ok(None);
        }
        if !values::may_write(reader.scope.user, column) {
            let way_out = "From an ORM, save only the fields that you change.";
            return Err(values::denied(column, reader.scope.user).and(way_out));
        }
        let new = match self.0.get(&column) {
            Some((given, stored)) if given.as_deref() == value => stored.clone(),
            _ => match values::validate(column, value, reader.topology.cells.as_ref()) {
                Ok(stored) => {
                    let stored = Bytes::from(stored);
                    self.0.insert(column, (value.map(Vec::from), stored.clone()));
                    stored
                }
                Err(_) if stands => return Ok(None),
                Err(error) => {
                    return Err(error.and(&format!("Nothing changed ({}).", stream.key())));
                }
            },
        };
        Ok((old.as_deref() != Some(&new)).then_some(new))
    }
}

/// Whether a value is the one that a client was shown.
fn is_same(ty: Type, stored: Option<&[u8]>, given: Option<&[u8]>) -> bool {
    let json = |text| serde_json::from_slice::<serde_json::Value>(text).ok();
    match (stored, given) {
        (Some(stored), Some(given)) if ty == Type::Json => json(stored) == json(given),
        (Some(stored), Some(given)) => shown(stored).as_bytes() == given,
        (stored, given) => stored == given,
    }
}

fn too_old(stream: &Stream, column: Column) -> Error {
    Kind::ColumnDenied.error(format!(
        "Shard {} has no column '{column}': its Vitess is too old. Nothing changed.",
        stream.shard
    ))
}

/// Whether this stream's column can be changed here and now, whatever the value.
pub(super) fn check_writable(stream: &Stream, column: Column, reader: &Reader) -> Result<()> {
    let (shard, user) = (&stream.shard, reader.scope.user);
    if !values::may_write(user, column) {
        return Err(values::denied(column, user));
    }
    if stream.missing.contains(column) {
        return Err(too_old(stream, column));
    }
    if column == Column::Tags {
        return Ok(());
    }
    if let Some(protection) = stream.protection() {
        return Err(Kind::Protected.error(format!(
            "Stream {} of workflow '{}' is protected ({}), so only its tags may change; nothing \
             changed. It is released by {}. To leave such streams out, add AND protected IS NULL.",
            stream.key(),
            excerpt(&stream.workflow()),
            protection.name(),
            protection.release(),
        )));
    }
    if shard.rpc == Rpc::Unconfigured {
        bail!(
            ColumnDenied,
            "Only tags are writable on shard {shard}: without its tablet's rpc address in the \
             configuration, a new '{column}' could not take effect. Nothing changed."
        );
    }
    if column == Column::OnDdl && stream.get(column).is_none() {
        bail!(
            InvalidValue,
            "The source of stream {} does not parse. Nothing changed.",
            stream.key()
        );
    }
    Ok(())
}
