//! Each kind of response: a call of the crate's writer, with the corrections queued for its packets.

use std::io;
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use opensrv_mysql::{
    Column, ErrorKind, InitWriter, OkResponse, QueryResultWriter, RowWriter, StatementMetaWriter,
};

use super::corrections::{Correction, EofStyle, ResultStatus, Sequel, column};
use super::send_buffer::SendBuffer;
use super::values::{ColumnValue, Protocol};
use crate::error::{Error, Result, bail};
use crate::row::{ColumnFlags, ColumnType, Field, Grid, Rows, UTF8MB4};
use crate::wire::cursor::{CursorBatch, ResultCursor};
use crate::wire::transport::{CHUNK_BYTES, Disconnect, Transport};
use crate::wire::{Prepared, Status, codec};

pub(in crate::wire) type ResultWriter<'a> = QueryResultWriter<'a, SendBuffer>;
pub(in crate::wire) type PrepareWriter<'a> = StatementMetaWriter<'a, SendBuffer>;
pub(in crate::wire) type InitDbWriter<'a> = InitWriter<'a, SendBuffer>;

/// What a column definition takes besides its names: its frame, its correction and its [`Column`].
const DEFINITION_BYTES: usize = 128;
/// What a value usually takes besides the bytes of a string: a length, or a number's digits.
const VALUE_BYTES: usize = 16;
/// Room for a chunk, and for the row that takes it past its size.
const CHUNK_ROOM: usize = CHUNK_BYTES + CHUNK_BYTES / 8;

/// Prepares for the OK of a login, a ping or a change of database.
pub(in crate::wire) fn expect_plain_ok(buffer: &SendBuffer, status: Status) {
    buffer.correct(Correction::PlainOk(ResultStatus::from(status).flags()));
}

/// Prepares for an ERR with this error's number and SQLSTATE. Returns the kind to give the crate.
pub(in crate::wire) fn expect_error(buffer: &SendBuffer, error: &Error) -> ErrorKind {
    buffer.correct(Correction::Err { code: error.code(), sqlstate: codec::sqlstate(error) });
    ErrorKind::ER_UNKNOWN_ERROR
}

/// Adds an EOF that follows no list, as `COM_SET_OPTION` gets.
pub(in crate::wire) fn push_eof(buffer: &SendBuffer, status: Status) {
    buffer.push(&ResultStatus::from(status).eof(buffer.eof_style()));
}

/// Writes the OK of a statement. `info` is in the client's character set.
pub(in crate::wire) async fn write_ok(
    writer: ResultWriter<'_>,
    buffer: &SendBuffer,
    affected_rows: u64,
    info: Vec<u8>,
    status: ResultStatus,
) -> io::Result<()> {
    buffer.correct(Correction::StatementOk { warnings: status.session.warnings, info });
    let status_flags = status.flags();
    writer.completed(OkResponse { affected_rows, status_flags, ..OkResponse::default() }).await
}

/// Checks that [`write_rows`] can write these rows. Returns the most memory that it holds at once,
/// besides the chunk that is being sent.
pub(in crate::wire) fn check_rows(
    Rows { fields, rows }: &Rows,
    protocol: Protocol,
) -> Result<usize> {
    if fields.is_empty() {
        bail!(Internal, "A result has no columns.");
    }
    let mut largest_row = 0;
    for row in rows.rows() {
        let (values, columns) = (row.cells().len(), fields.len());
        if values != columns {
            bail!(Internal, "A row has {values} values for {columns} columns.");
        }
        let mut values = row.cells().zip(fields).map(|(cell, field)| ColumnValue { cell, field });
        if protocol == Protocol::Binary
            && let Some(ColumnValue { field, .. }) = values.find(|value| !value.fits_column())
        {
            let name = String::from_utf8_lossy(&field.name);
            bail!(Internal, "A value of '{name}' is no {:?}.", field.ty);
        }
        largest_row = largest_row.max(VALUE_BYTES * columns + row.string_bytes());
    }
    // A row is copied into the crate's packet and from there into the send buffer, and a binary row
    // into a third buffer first. One more copy exists while any of them grows.
    let copies = if protocol == Protocol::Binary { 4 } else { 3 };
    Ok(check_definitions(fields)? + copies * largest_row)
}

/// Writes a result set that [`check_rows`] has passed.
pub(in crate::wire) async fn write_rows(
    writer: ResultWriter<'_>,
    transport: &mut Transport,
    Rows { fields, rows }: Rows,
    status: ResultStatus,
) -> Result<(), Disconnect> {
    let (fields, buffer) = (Arc::<[_]>::from(fields), transport.send_buffer.clone());
    let expected = DEFINITION_BYTES * fields.len() + rows.footprint();
    buffer.reserve(expected.min(CHUNK_ROOM));
    buffer.correct(Correction::Keep); // The column count.
    let columns = expect_definitions(&buffer, &fields, DefaultValue::Omitted);
    expect_end_of_definitions(&buffer, Correction::Eof(status));
    let writer = writer.start(&columns).await?;
    finish_with_rows(writer, transport, &fields, &rows, 0..rows.len(), status).await
}

/// Writes the response that opens a cursor: a result set with no rows, and only one EOF.
pub(in crate::wire) async fn write_cursor(
    writer: ResultWriter<'_>,
    buffer: &SendBuffer,
    cursor: &ResultCursor,
    session: Status,
) -> io::Result<()> {
    buffer.correct(Correction::Keep); // The column count.
    let columns = expect_definitions(buffer, &cursor.fields, DefaultValue::Omitted);
    expect_end_of_definitions(buffer, Correction::Discard);
    buffer.correct(Correction::Eof(ResultStatus { session, sequel: Sequel::CursorOpen }));
    writer.start(&columns).await?.finish().await
}

/// Writes the response to `COM_STMT_FETCH`: a result set with no header.
pub(in crate::wire) async fn write_batch(
    writer: ResultWriter<'_>,
    transport: &mut Transport,
    ResultCursor { fields, rows, .. }: &ResultCursor,
    batch: &CursorBatch,
    session: Status,
) -> Result<(), Disconnect> {
    let (buffer, columns) = (&transport.send_buffer, fields.iter().map(column).collect::<Vec<_>>());
    buffer.correct(Correction::Discard); // The column count.
    columns.iter().for_each(|_| buffer.correct(Correction::Discard));
    expect_end_of_definitions(buffer, Correction::Discard);
    let sequel = if batch.is_last { Sequel::CursorClosed } else { Sequel::CursorOpen };
    // The warnings were announced when the cursor opened.
    let status = ResultStatus { session: Status { warnings: 0, ..session }, sequel };
    let writer = writer.start(&columns).await?;
    finish_with_rows(writer, transport, fields, rows, batch.rows.clone(), status).await
}

/// Writes some rows and the EOF after them, and sends each chunk as it fills.
async fn finish_with_rows(
    mut writer: RowWriter<'_, SendBuffer>,
    transport: &mut Transport,
    fields: &[Field],
    rows: &Grid,
    range: Range<usize>,
    status: ResultStatus,
) -> Result<(), Disconnect> {
    let buffer = transport.send_buffer.clone();
    for at in range {
        for (cell, field) in rows.row(at).cells().zip(fields) {
            writer.write_col(ColumnValue { cell, field })?;
        }
        writer.end_row().await?;
        if buffer.end_row() >= CHUNK_BYTES {
            transport.send_part().await?;
            buffer.reserve(CHUNK_ROOM);
        }
    }
    buffer.correct(Correction::Eof(status));
    Ok(writer.finish().await?)
}

/// Writes the response to `COM_FIELD_LIST`: a result set with no column count and no rows.
pub(in crate::wire) async fn write_field_list(
    writer: ResultWriter<'_>,
    buffer: &SendBuffer,
    fields: Vec<Field>,
    status: Status,
) -> io::Result<()> {
    if fields.is_empty() {
        push_eof(buffer, status);
        return Ok(());
    }
    buffer.correct(Correction::Discard);
    let columns = expect_definitions(buffer, &fields.into(), DefaultValue::Null);
    expect_end_of_definitions(buffer, Correction::Discard);
    buffer.correct(Correction::Eof(status.into()));
    writer.start(&columns).await?.finish().await
}

/// Checks that [`write_prepared`] can describe this statement. Returns the memory that it takes.
pub(in crate::wire) fn check_prepared(prepared: &Prepared) -> Result<usize> {
    Ok(check_definitions(&prepared.fields)? + usize::from(prepared.parameters) * DEFINITION_BYTES)
}

/// Writes the response to `COM_STMT_PREPARE`.
pub(in crate::wire) async fn write_prepared(
    writer: PrepareWriter<'_>,
    buffer: &SendBuffer,
    id: u32,
    Prepared { parameters, fields }: Prepared,
    status: Status,
) -> io::Result<()> {
    buffer.correct(Correction::Keep); // The id and the two counts.
    let placeholder: Arc<[Field]> = Arc::new([placeholder()]);
    for _ in 0..parameters {
        let fields = Arc::clone(&placeholder);
        buffer.correct(Correction::Definition { fields, index: 0, with_default: false });
    }
    // An empty list has no EOF.
    if parameters > 0 {
        expect_end_of_definitions(buffer, Correction::Eof(status.into()));
    }
    let columns = expect_definitions(buffer, &fields.into(), DefaultValue::Omitted);
    if !columns.is_empty() {
        expect_end_of_definitions(buffer, Correction::Eof(status.into()));
    }
    writer.reply(id, repeat_n(&column(&placeholder[0]), parameters.into()), &columns).await
}

/// Whether column definitions end in a default value, as those of a field list do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DefaultValue {
    Omitted,
    Null,
}

/// Queues the correction of each field's definition, and returns the columns to give the crate.
fn expect_definitions(
    buffer: &SendBuffer,
    fields: &Arc<[Field]>,
    default: DefaultValue,
) -> Vec<Column> {
    let with_default = default == DefaultValue::Null;
    for index in 0..fields.len() {
        buffer.correct(Correction::Definition { fields: Arc::clone(fields), index, with_default });
    }
    fields.iter().map(column).collect()
}

/// Queues the correction of the EOF after column definitions, if the crate writes one.
fn expect_end_of_definitions(buffer: &SendBuffer, correction: Correction) {
    if buffer.eof_style() == EofStyle::Classic {
        buffer.correct(correction);
    }
}

/// Checks the number of columns, and returns the memory that their definitions take.
fn check_definitions(fields: &[Field]) -> Result<usize> {
    if fields.len() > Rows::MOST_FIELDS {
        bail!(TooBig, "A result may have at most {} columns.", Rows::MOST_FIELDS);
    }
    let bytes = |Field { schema, table, original_table, name, original_name, .. }: &Field| {
        let names = [schema, table, original_table, name, original_name];
        DEFINITION_BYTES + 2 * names.iter().map(|name| name.len()).sum::<usize>()
    };
    Ok(fields.iter().map(bytes).sum())
}

/// How a `?` is described: it takes a value of any type.
fn placeholder() -> Field {
    Field {
        schema: Default::default(),
        table: Default::default(),
        original_table: Default::default(),
        name: b"?".into(),
        original_name: Default::default(),
        collation: UTF8MB4,
        length: u16::MAX.into(),
        ty: ColumnType::MYSQL_TYPE_VAR_STRING,
        flags: ColumnFlags::empty(),
        decimals: 0,
    }
}
