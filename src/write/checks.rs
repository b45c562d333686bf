//! Whether a stream may take a new value: by the role, the value, its shard and its protection.

use std::collections::HashMap;

use bytes::Bytes;

use crate::cluster::{Rpc, ShardSpec, User};
use crate::error::{Error, Kind, Result, bail, excerpt};
use crate::row::Type;
use crate::stream::overrides::{self, Spelling};
use crate::stream::{Cells, Column, Hold, Stream, Surroundings, WorkflowType, shown, tags, values};

/// What a statement has learnt of the cluster, to check its values against.
#[derive(Default)]
pub(super) struct Known<'a> {
    pub cells: Cells<'a>,
    /// For each shard, if the statement assigns `overrides`. An error counts only where they change.
    pub spellings: HashMap<&'a ShardSpec, Result<Spelling>>,
}

/// Validates the value that a statement assigns. Returns it as it is to be stored, unless the stream
/// has it already.
pub(super) fn new_value(
    stream: &Stream,
    column: Column,
    value: Option<&[u8]>,
    user: &User,
    known: &Known,
) -> Result<Option<Bytes>> {
    let old = stream.value(column);
    let unchanged = is_same(column.ty(), old.as_deref(), value);
    if column.writer().is_some() && stream.missing.contains(column) {
        return Err(too_old(stream, column));
    }
    check_lasts(stream, column, value)?;
    // A list of tags is tidied even so, where it can be.
    if unchanged && column != Column::Tags {
        return Ok(None);
    }
    if !values::may_write(user, column) {
        let way_out = "From an ORM, save only the fields that you change.";
        return Err(values::denied(column, user).and(way_out));
    }
    let mut around = Surroundings { old: old.as_deref(), ..Surroundings::UNKNOWN };
    match (column, known.spellings.get(&*stream.shard)) {
        (Column::Cell, _) => around.cells = known_cells(stream, value, known.cells)?,
        (Column::Overrides, Some(spelling)) => around.spelling = spelling.clone()?,
        _ => {}
    }
    match values::validate(column, value, around) {
        Ok(new) => Ok((old.as_deref() != Some(new.as_bytes())).then(|| new.into())),
        Err(_) if unchanged => Ok(None),
        Err(error) => Err(error.and(&format!("The stream is {}.", stream.key()))),
    }
}

/// Refuses to promise a stop of a stream that Vitess has stopped itself, and will start again. Such a
/// stop writes nothing, so [`check_writable`] never sees it.
pub(super) fn check_lasts(stream: &Stream, column: Column, wanted: Option<&[u8]>) -> Result<()> {
    if values::is_stop(column, wanted)
        && stream.is_stopped()
        && let Some(hold) = stream.holds().filter(|hold| hold.protection.may_restart()).min()
    {
        return Err(protected(stream, &hold));
    }
    Ok(())
}

/// Whether a value is the one that a client was shown.
fn is_same(ty: Type, stored: Option<&[u8]>, given: Option<&[u8]>) -> bool {
    let json = |text| serde_json::from_slice::<serde_json::Value>(text).ok();
    match (stored, given) {
        (Some(stored), Some(given))
            if ty == Type::Json && stored.len().max(given.len()) <= values::LONGEST_VALUE =>
        {
            json(stored) == json(given)
        }
        (Some(stored), Some(given)) => shown(stored).as_bytes() == given,
        (stored, given) => stored == given,
    }
}

fn too_old(stream: &Stream, column: Column) -> Error {
    Kind::ColumnDenied
        .error(format!("Shard {} has no column '{column}': its Vitess is too old.", stream.shard))
}

fn protected(stream: &Stream, hold: &Hold) -> Error {
    let (key, workflow) = (stream.key(), excerpt(&stream.workflow()));
    Kind::Protected
        .error(format!("Stream {key} of workflow '{workflow}' is protected {hold}."))
        .advise(
            "To leave such streams out, add AND protected IS NULL.".into(),
            "An UPDATE can leave such streams out by its WHERE.".into(),
        )
}

/// The cells against which a stream's new `cell` is checked. A Migrate's are those of the cluster
/// that it reads from, which vtctld cannot list; a name from this one would halt it.
fn known_cells<'a>(stream: &Stream, value: Option<&[u8]>, local: Cells<'a>) -> Result<Cells<'a>> {
    if !stream.is_of_type(WorkflowType::Migrate) {
        return Ok(local);
    }
    let (old, new) = (shown(stream.bytes(Column::Cell)), shown(value.unwrap_or_default()));
    let is_local = |cell: &&str| local.is_some_and(|local| local.contains(*cell));
    match tags::items(&new).filter(is_local).find(|cell| !tags::items(&old).any(|it| it == *cell)) {
        Some(cell) => bail!(
            InvalidValue,
            "'{cell}' is a cell of this cluster, and stream {} is a Migrate, whose cells are those \
             of its external cluster. If that has one of the same name, use vtctldclient workflow \
             update.",
            stream.key()
        ),
        None => Ok(None),
    }
}

/// Whether this stream's column can be changed here and now, to a value that is valid.
pub(super) fn check_writable(
    stream: &Stream,
    column: Column,
    new: Option<&[u8]>,
    user: &User,
) -> Result<()> {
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
    if let Some(hold) =
        stream.holds().filter(|hold| hold.forbids(values::is_stop(column, new))).min()
    {
        return Err(protected(stream, &hold));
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
    // UNDO could bring back what Vitess's own command had stored.
    if column == Column::Overrides {
        let old = stream.value(column).unwrap_or_default();
        let checked = overrides::check_replacement(&old, new.unwrap_or_default());
        checked.map_err(|error| error.and(&format!("The stream is {}.", stream.key())))?;
    }
    Ok(())
}
