//! How a stream is getting on, as `vtctldclient workflow show` reckons it.

use std::borrow::Cow;

use super::{Column, Stream, shown};

/// A running stream that has not touched its row for longer than this is lagging. An idle one
/// touches it at each heartbeat, and a tablet's flag, which no row shows, may set those 60 s apart.
const LAGGING_AFTER_SECONDS: i64 = 70;

/// A new row holds `YYYYMMDDhhmmss` in `time_updated`, not Unix seconds, until it first runs.
const NEVER_RAN: i64 = 10_000_000_000_000;

fn last_update(stream: &Stream) -> Option<i64> {
    Some(stream.number(Column::TimeUpdated)).filter(|time| (1..NEVER_RAN).contains(time))
}

/// The `status` column.
pub(super) fn status(stream: &Stream) -> Cow<'_, str> {
    let message = stream.bytes(Column::Message);
    let stale = |time| stream.now.saturating_sub(time) > LAGGING_AFTER_SECONDS;
    match stream.bytes(Column::State) {
        _ if message.windows(5).any(|word| word.eq_ignore_ascii_case(b"error")) => "Error".into(),
        b"Running" if stream.copying => "Copying".into(),
        b"Running" if last_update(stream).is_some_and(stale) => "Lagging".into(),
        state => shown(state),
    }
}

/// The `lag_seconds` column: none while a stream copies, or before it has run.
pub(super) fn lag_seconds(stream: &Stream) -> Option<i64> {
    if stream.bytes(Column::State) == b"Copying" {
        return None;
    }
    let updated = last_update(stream)?;
    let transaction = stream.number(Column::TransactionTimestamp);
    let idle = updated == stream.number(Column::TimeHeartbeat) && updated > transaction;
    let current_to = if transaction == 0 || idle { updated } else { transaction };
    Some(stream.now.saturating_sub(current_to).max(0))
}
