//! How a stream is getting on, as `vtctldclient workflow show` reckons it.

use std::borrow::Cow;

use super::{Column, Stream, shown};

/// A running stream that has not touched its row for longer than this is lagging. An idle one
/// touches it at each heartbeat, and a tablet's flag, which no row shows, may set those 60 s apart.
pub(crate) const LAGGING_AFTER_SECONDS: i64 = 70;

/// By default a stream notes every second that it is alive, or that it is throttled.
const RECENT_SECONDS: i64 = 10;

/// A new row holds `YYYYMMDDhhmmss` in `time_updated`, not Unix seconds, until it first runs.
const NEVER_RAN: i64 = 10_000_000_000_000;

/// When a stream last touched its row, if it ever has.
pub(crate) fn last_update(stream: &Stream) -> Option<i64> {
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
pub(crate) fn lag_seconds(stream: &Stream) -> Option<i64> {
    if stream.bytes(Column::State) == b"Copying" {
        return None;
    }
    let updated = last_update(stream)?;
    let transaction = stream.number(Column::TransactionTimestamp);
    let idle = updated == stream.number(Column::TimeHeartbeat) && updated > transaction;
    let current_to = if transaction == 0 || idle { updated } else { transaction };
    Some(stream.now.saturating_sub(current_to).max(0))
}

/// For how long a stream has not touched its row, if it ever has.
pub(crate) fn silent_seconds(stream: &Stream) -> Option<i64> {
    Some(stream.now.saturating_sub(last_update(stream)?))
}

/// Whether a stream has not touched its row of late. A healthy one may be so too, between heartbeats.
pub(crate) fn is_quiet(stream: &Stream) -> bool {
    silent_seconds(stream).is_none_or(|silent| silent > RECENT_SECONDS)
}

/// Whether a throttler, on either side, has held a stream back just now.
pub(crate) fn is_throttled(stream: &Stream) -> bool {
    stream.is_live()
        && stream.now.saturating_sub(stream.number(Column::TimeThrottled)) <= RECENT_SECONDS
}

/// The age of the last transaction or heartbeat that a stream has applied.
pub(crate) fn seconds_since_applied(stream: &Stream) -> i64 {
    let applied =
        stream.number(Column::TransactionTimestamp).max(stream.number(Column::TimeHeartbeat));
    stream.now.saturating_sub(applied)
}
