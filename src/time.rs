//! Durations and times as text, by `humantime`, without the inputs on which that panics.

use std::time::{Duration, SystemTime};

/// The last second of the year 9999, after which a time cannot be written.
const LAST_SECOND: u64 = 253_402_300_799;

/// Reads a duration such as `90s` or `1h 30m`.
pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    // `humantime` can overflow as it adds the parts up, so it is given one at a time.
    let (mut rest, mut sum) = (text, Duration::ZERO);
    loop {
        let unit = rest.find(char::is_alphabetic).unwrap_or(rest.len());
        let Some(next) = rest[unit..].find(|it: char| it.is_ascii_digit()) else {
            return sum.checked_add(humantime::parse_duration(rest).ok()?);
        };
        let part;
        (part, rest) = rest.split_at(unit + next);
        sum = sum.checked_add(humantime::parse_duration(part).ok()?)?;
    }
}

/// A time in UTC, as in `2026-03-02T12:00:00Z`. `None` before 1970 and after 9999.
pub(crate) fn rfc3339(time: SystemTime) -> Option<String> {
    let seconds = time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
    (seconds <= LAST_SECOND).then(|| humantime::format_rfc3339_seconds(time).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_the_sum_of_its_parts() {
        for (text, millis) in
            [("0", 0), ("1h30m", 5_400_000), (" 1m 1.5s ", 61_500), ("2 days 2000µs", 172_800_002)]
        {
            assert_eq!(parse_duration(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "5", "s", "1h2", "-1s", "1s .5s", "1s, 2s", "1é2s"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }

    #[test]
    fn a_duration_that_overflows_is_none() {
        for text in [
            "18446744073709551615s 1000ms",
            "18446744073709551615.5s500ms",
            "500ms 18446744073709551615.5s",
            "18446744073709551616s",
        ] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }

    #[test]
    fn a_time_outside_the_calendar_is_none() {
        let at = |seconds| rfc3339(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
        assert_eq!(at(LAST_SECOND).unwrap(), "9999-12-31T23:59:59Z");
        assert_eq!(at(LAST_SECOND + 1), None);
        assert_eq!(rfc3339(SystemTime::UNIX_EPOCH - Duration::from_secs(1)), None);
    }
}
