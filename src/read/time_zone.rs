//! Times in the session's `time_zone`.
//!
//! Every `DATETIME` column of the proxy's tables holds instants, and is gathered in UTC. A query
//! sees it as MySQL shows a `TIMESTAMP`, so that it compares rightly with `NOW()`.

use chrono::{Datelike, FixedOffset, NaiveDate, Timelike};

use crate::gather::Caller;
use crate::plan::Source;
use crate::row::{Cell, Grid, Type, Value};

/// Moves the times in each source's rows from UTC to the caller's zone.
pub(super) fn localize(sources: &[Source], relations: &mut [Grid], caller: &Caller) {
    let Some(offset) = offset(caller) else { return };
    for (source, rows) in sources.iter().zip(relations) {
        for (at, _) in source.columns.iter().enumerate().filter(|(_, it)| it.ty == Type::DateTime) {
            rows.update(at, |time| shifted(time, offset).unwrap_or(Cell::Null));
        }
    }
}

/// `None` in UTC. Any other zone that a session can have is an offset.
fn offset(caller: &Caller) -> Option<FixedOffset> {
    match caller.settings.iter().find(|(name, _)| *name == "time_zone")? {
        (_, Value::Bytes(zone)) => str::from_utf8(zone).ok()?.parse().ok(),
        _ => None,
    }
}

/// `None` for what is no time, or would be none that a `DATETIME` holds.
fn shifted(time: Cell, offset: FixedOffset) -> Option<Cell<'static>> {
    let Cell::Date(year, month, day, hour, minute, second, micros) = time else { return None };
    let time = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into())?
        .and_hms_opt(hour.into(), minute.into(), second.into())?
        .checked_add_offset(offset)?;
    let year = u16::try_from(time.year()).ok().filter(|year| (1..=9999).contains(year))?;
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|it| it as u8);
    Some(Cell::Date(year, month, day, hour, minute, second, micros))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_crosses_days_and_years_but_not_the_end_of_the_calendar() {
        let shift = |time, zone: &str| shifted(time, zone.parse().unwrap());
        let leap_day = Cell::Date(2024, 2, 29, 23, 45, 1, 0);
        assert_eq!(shift(Cell::Date(2024, 3, 1, 0, 15, 1, 0), "-00:30"), Some(leap_day));
        let new_year = Cell::Date(2027, 1, 1, 0, 0, 0, 0);
        assert_eq!(shift(Cell::Date(2026, 12, 31, 10, 0, 0, 0), "+14:00"), Some(new_year));
        assert_eq!(shift(Cell::Date(9999, 12, 31, 23, 0, 0, 0), "+01:00"), None);
        assert_eq!(shift(Cell::Null, "+01:00"), None);
    }
}
