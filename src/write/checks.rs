//! Whether a stream may take a new value: by the role, the value, its shard and its protection.

use bytes::Bytes;

use crate::cluster::{Rpc, User};
use crate::error::{Error, Kind, Result, bail, excerpt};
use crate::row::Type;
use crate::stream::{Cells, Column, Stream, shown, values};

/// Validates the value that a statement assigns. Returns it as it is to be stored, unless the stream
/// has it already.
pub(super) fn new_value(
    stream: &Stream,
    column: Column,
    value: Option<&[u8]>,
    user: &User,
    cells: Cells,
) -> Result<Option<Bytes>> {
    let old = stream.value(column);
    let unchanged = is_same(column.ty(), old.as_deref(), value);
    if column.writer().is_some() && stream.missing.contains(column) {
        return Err(too_old(stream, column));
    }
    // A list of tags is tidied even so, where it can be.
    if unchanged && column != Column::Tags {
        return Ok(None);
    }
    if !values::may_write(user, column) {
        let way_out = "From an ORM, save only the fields that you change.";
        return Err(values::denied(column, user).and(way_out));
    }
    match values::validate(column, value, cells) {
        Ok(new) => Ok((old.as_deref() != Some(new.as_bytes())).then(|| new.into())),
        Err(_) if unchanged => Ok(None),
        Err(error) => Err(error.and(&format!("The stream is {}.", stream.key()))),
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
    Kind::ColumnDenied
        .error(format!("Shard {} has no column '{column}': its Vitess is too old.", stream.shard))
}

/// Whether this stream's column can be changed here and now, whatever the value.
pub(super) fn check_writable(stream: &Stream, column: Column, user: &User) -> Result<()> {
    let shard = &stream.shard;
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
            "Stream {} of workflow '{}' is protected ({}), so only its tags may change. It is \
             released by {}. To leave such streams out, add AND protected IS NULL.",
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
             configuration, a new '{column}' could not take effect."
        );
    }
    if column == Column::OnDdl && stream.get(column).is_none() {
        bail!(InvalidValue, "The source of stream {} does not parse.", stream.key());
    }
    Ok(())
}
