//! `[limits]`: a key for each field of [`Limits`], with the range in which it makes sense.

use std::ops::RangeInclusive;
use std::time::Duration;

use humantime::format_duration;

use super::Limits;
use super::table::{Checked, Section, TomlValue};

const ZERO: Duration = Duration::ZERO;
const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_hours(24);
/// As `humantime` counts it.
const YEAR: Duration = Duration::from_hours(365 * 24 + 6);
const CENTURY: Duration = YEAR.saturating_mul(100);
const MILLION: usize = 1_000_000;
/// From one small row to the most that a MySQL packet holds.
const PACKET: RangeInclusive<usize> = 1 << 10..=1 << 30;

macro_rules! limits {
    ($($key:ident: $read:ident $range:expr,)*) => {
        pub(super) static LIMITS: Section = Section { header: "[limits]", keys: &[$(stringify!($key)),*] };

        pub(super) fn read(value: TomlValue) -> Checked<Limits> {
            let (table, default) = (value.table(&LIMITS)?, Limits::default());
            Ok(Limits {$(
                $key: table.optional(stringify!($key), |value| $read(value, $range))?.unwrap_or(default.$key),
            )*})
        }
    };
}

limits! {
    shard_timeout: duration MILLISECOND..=DAY,
    lock_timeout: whole_seconds SECOND..=DAY,
    reload_timeout: duration MILLISECOND..=DAY,
    statement_timeout: duration MILLISECOND..=DAY,
    login_timeout: duration MILLISECOND..=DAY,
    client_timeout: duration MILLISECOND..=DAY,
    idle_timeout: duration MILLISECOND..=YEAR,
    shutdown_timeout: duration ZERO..=DAY,
    turn_timeout: duration MILLISECOND..=DAY,
    turn_lease: duration 100 * MILLISECOND..=DAY,
    recovery_interval: duration ZERO..=DAY,
    recovery_age: duration ZERO..=CENTURY,
    history_age: duration SECOND..=CENTURY,
    connections: count 1..=MILLION,
    packet_bytes: size PACKET,
    tokens: count 16..=10 * MILLION,
    nesting: count 2..=256,
    gathered_rows: count 1..=1000 * MILLION,
    gathered_bytes: size PACKET,
    memory_bytes: size 16 << 20..=1 << 40,
    prepared_statements: count 1..=MILLION,
    transaction_streams: count 1..=1000 * MILLION,
    shard_connections: count 1..=1024,
    evaluations: count 1..=1024,
}

pub(super) fn duration(value: TomlValue, range: RangeInclusive<Duration>) -> Checked<Duration> {
    let malformed =
        || value.fault("must be a time with its unit, as in \"500ms\", \"5s\" or \"2h\".");
    let time = crate::time::parse_duration(value.text()?).ok_or_else(malformed)?;
    if range.contains(&time) {
        return Ok(time);
    }
    let (least, most) = (format_duration(*range.start()), format_duration(*range.end()));
    Err(value.fault(format_args!("must be from {least} to {most}.")))
}

fn whole_seconds(value: TomlValue, range: RangeInclusive<Duration>) -> Checked<Duration> {
    match duration(value, range)? {
        time if time.subsec_nanos() == 0 => Ok(time),
        _ => Err(value.fault("must be whole seconds, as MySQL counts it.")),
    }
}

fn count(value: TomlValue, range: RangeInclusive<usize>) -> Checked<usize> {
    let (least, most) = (range.start(), range.end());
    let found = number(value.text()?).filter(|number| range.contains(number));
    found.ok_or_else(|| value.fault(format_args!("must be a whole number from {least} to {most}.")))
}

fn size(value: TomlValue, range: RangeInclusive<usize>) -> Checked<usize> {
    let least = match range.start() >> 10 {
        kib @ ..1024 => format!("{kib}KiB"),
        kib => format!("{}MiB", kib >> 10),
    };
    let most = range.end() >> 30;
    bytes(value.text()?).filter(|bytes| range.contains(bytes)).ok_or_else(|| {
        value.fault(format_args!(
            "must be from {least} to {most}GiB: a number of bytes, or a size as in \"16MiB\"."
        ))
    })
}

/// `16MB` is decimal; `16M` is binary, as in MySQL's options.
fn bytes(text: &str) -> Option<usize> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit: usize = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "kb" => 1000,
        "mb" => MILLION,
        "gb" => 1000 * MILLION,
        "k" | "ki" | "kib" => 1 << 10,
        "m" | "mi" | "mib" => 1 << 20,
        "g" | "gi" | "gib" => 1 << 30,
        _ => return None,
    };
    number(digits.trim_end())?.checked_mul(unit)
}

fn number(text: &str) -> Option<usize> {
    text.replace('_', "").parse().ok()
}
