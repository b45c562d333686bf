//! The `overrides` column: the `config` object within `options`, by which one workflow departs from
//! its tablet's flags.
//!
//! A tablet checks these only after it has halted the stream, and leaves it halted, still saying
//! Running, if a key or a value is not to its liking. So they are checked here first. A value that a
//! write sets has to be a safe one; a value that it leaves or restores, only one that a tablet parses.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Map, Value};

use super::{Column, shown, values};
use crate::error::{Kind, Result, bail, excerpt, listing};

/// The member of `options` that holds them.
const CONFIG: &str = "config";
/// No sensible number or duration is longer.
const LONGEST_VALUE: usize = 32;
/// How alike two keys are, from 0 to 1, for one to be offered in the other's place.
const NEAR: f64 = 0.8;

/// How a release of Vitess spells most keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// Vitess 21 and 22.
    Underscores,
    /// Vitess 23 and later.
    Dashes,
}

/// The values with which a stream both starts and makes progress.
enum Values {
    Integer(RangeInclusive<i64>),
    Duration { least: Duration },
    Bool,
}

/// One setting that a workflow may override.
pub(crate) struct Key {
    /// As Vitess 23 and later spell it.
    name: &'static str,
    values: Values,
}

const GIB: i64 = 1 << 30;
const SECOND: Duration = Duration::from_secs(1);
/// Half of gRPC's limit on a message. A packet is sent once its rows' values exceed this, and their
/// framing comes on top.
const LARGEST_PACKET: i64 = 8 << 20;
/// The longest that MySQL takes for a network timeout, in seconds.
const YEAR: i64 = 31_536_000;
/// The one key that has dashes in every release.
const PARALLEL_INSERT_WORKERS: &str = "vreplication-parallel-insert-workers";

const fn key(name: &'static str, values: Values) -> Key {
    Key { name, values }
}

static KEYS: [Key; 15] = [
    key("relay-log-max-items", Values::Integer(1..=GIB)),
    key("relay-log-max-size", Values::Integer(1..=GIB)),
    key("vreplication-copy-phase-duration", Values::Duration { least: SECOND }),
    key("vreplication-experimental-flags", Values::Integer(0..=7)),
    key("vreplication-heartbeat-update-interval", Values::Integer(1..=60)),
    key("vreplication-max-time-to-retry-on-error", Values::Duration { least: Duration::ZERO }),
    key("vreplication-net-read-timeout", Values::Integer(1..=YEAR)),
    key("vreplication-net-write-timeout", Values::Integer(1..=YEAR)),
    key(PARALLEL_INSERT_WORKERS, Values::Integer(1..=64)),
    key("vreplication-replica-lag-tolerance", Values::Duration { least: SECOND }),
    key("vreplication-retry-delay", Values::Duration { least: Duration::from_millis(100) }),
    key("vreplication-store-compressed-gtid", Values::Bool),
    key("vstream-dynamic-packet-size", Values::Bool),
    key("vstream-packet-size", Values::Integer(1..=LARGEST_PACKET)),
    key("vstream_binlog_rotation_threshold", Values::Integer(1..=i64::MAX)),
];

impl Key {
    /// The key that a name stands for, with dashes or with underscores.
    pub fn named(name: &str) -> Result<&'static Self> {
        if let Some(key) = Self::find(name) {
            return Ok(key);
        }
        let wanted = dashed(&excerpt(name)).to_lowercase();
        let likeness = |key: &Key| match dashed(key.name) {
            known if wanted.len() > 3 && known.contains(&wanted) => 1.0,
            known => strsim::normalized_damerau_levenshtein(&known, &wanted),
        };
        let near = listing(KEYS.iter().filter(|key| likeness(key) >= NEAR).map(|key| key.name));
        let hint = match near.is_empty() {
            true => format!("The keys are {}.", crate::sql::list(KEYS.iter().map(|key| key.name))),
            false => format!("Did you mean {near}?"),
        };
        bail!(InvalidValue, "'{}' is no key of 'overrides'. {hint}", excerpt(name))
    }

    fn find(name: &str) -> Option<&'static Self> {
        let wanted = dashed(&excerpt(name));
        KEYS.iter().find(|key| dashed(key.name) == wanted)
    }

    pub fn spelt(&self, spelling: Spelling) -> String {
        match spelling {
            Spelling::Underscores if self.name != PARALLEL_INSERT_WORKERS => {
                self.name.replace('-', "_")
            }
            _ => self.name.to_owned(),
        }
    }

    /// Every name under which some release of Vitess takes it.
    pub fn spellings(&self) -> [String; 2] {
        [Spelling::Dashes, Spelling::Underscores].map(|spelling| self.spelt(spelling))
    }

    /// Whether a tablet would start a stream that has this value, safe or not.
    fn parses(&self, text: &str) -> bool {
        const BOOLS: [&str; 12] =
            ["1", "t", "T", "true", "True", "TRUE", "0", "f", "F", "false", "False", "FALSE"];
        text.is_empty()
            || match self.values {
                Values::Integer(_) => text.parse::<i64>().is_ok(),
                Values::Duration { .. } => {
                    go_duration(text.strip_prefix(['+', '-']).unwrap_or(text)).is_some()
                }
                Values::Bool => BOOLS.contains(&text),
            }
    }

    /// Checks a value, and returns the string that a tablet reads it from.
    fn check(&self, value: &Value) -> Result<String> {
        let given = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = Some(given.trim()).filter(|text| text.len() <= LONGEST_VALUE);
        let (stored, expected) = match &self.values {
            Values::Integer(range) => (
                text.and_then(|it| it.parse().ok())
                    .filter(|it| range.contains(it))
                    .map(|it| it.to_string()),
                format!("a whole number from {} to {}", range.start(), range.end()),
            ),
            Values::Duration { least } => (
                text.filter(|it| go_duration(it).is_some_and(|it| it >= *least)).map(str::to_owned),
                format!(
                    "a duration of {} or more, with its unit: '500ms', '5s', '10m' or '1h30m'",
                    humantime::format_duration(*least)
                ),
            ),
            Values::Bool => {
                (text.and_then(go_bool).map(|it| it.to_string()), "true or false".into())
            }
        };
        stored.ok_or_else(|| {
            let (given, name) = (excerpt(&given), self.name);
            Kind::InvalidValue
                .error(format!("'{given}' is no value for {name}, which takes {expected}."))
        })
    }
}

fn dashed(name: &str) -> String {
    name.replace('_', "-")
}

fn go_bool(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "1" | "t" | "true" => Some(true),
        "0" | "f" | "false" => Some(false),
        _ => None,
    }
}

/// Reads a duration as Go does, which knows no days and no spaces. One that has a sign, or that Go
/// could not hold, is none.
fn go_duration(text: &str) -> Option<Duration> {
    const UNITS: [(&str, f64); 7] = [
        ("ns", 1e-9),
        ("us", 1e-6),
        ("µs", 1e-6),
        ("ms", 1e-3),
        ("s", 1.0),
        ("m", 60.0),
        ("h", 3600.0),
    ];
    const MOST_SECONDS: f64 = 9e9;
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let (mut rest, mut seconds) = (text, 0.0);
    loop {
        let (number, after) = rest.split_at(rest.find(|it| !is_numeric(it))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        seconds += number.parse::<f64>().ok()? * UNITS.iter().find(|(it, _)| *it == unit)?.1;
        rest = after;
        if rest.is_empty() {
            return (seconds < MOST_SECONDS).then(|| Duration::from_secs_f64(seconds));
        }
    }
}

/// Checks a value of the column, and returns it as a tablet of this spelling takes it. `old` is what
/// the stream has now, if that is known yet.
pub(crate) fn normalize(text: &str, old: Option<&[u8]>, spelling: Spelling) -> Result<String> {
    let (given, old) = (parse(text)?, old.map(|old| object(old).unwrap_or_default()));
    let mut stored = Map::new();
    for (name, value) in &given {
        let stands = old.as_ref().is_none_or(|old| old.get(name) == Some(value));
        if stands && can_stay(name, value) {
            let respelt = Key::find(name).map(|key| key.spelt(spelling));
            let name = respelt.filter(|it| !given.contains_key(it)).unwrap_or_else(|| name.clone());
            stored.insert(name, value.clone());
            continue;
        }
        let key = Key::named(name)?;
        if given.keys().any(|other| other != name && dashed(other) == dashed(name)) {
            bail!(InvalidValue, "'overrides' has {} in two spellings. Use override_set.", key.name);
        }
        stored.insert(key.spelt(spelling), key.check(value)?.into());
    }
    Ok(print(&stored.into()))
}

/// Whether a tablet may well take a member that it has already. A key that is unknown here may be
/// of a newer Vitess.
fn can_stay(name: &str, value: &Value) -> bool {
    value.as_str().is_some_and(|text| Key::find(name).is_none_or(|key| key.parses(text)))
}

/// Checks that a tablet would take a value that is stored.
pub(crate) fn check_stored(overrides: &[u8]) -> Result<()> {
    check_replacement(b"{}", overrides)
}

/// The same for a value that is to replace `old` just as it is.
pub(crate) fn check_replacement(old: &[u8], new: &[u8]) -> Result<()> {
    values::check_length(Column::Overrides, new)?;
    let old = object(old).unwrap_or_default();
    for (name, value) in &parse(&shown(new))? {
        let is_vouched_for =
            Key::find(name).is_some() || old.get(name) == Some(value) || value == "";
        if !(is_vouched_for && can_stay(name, value)) {
            let expected = Key::named(name)?.check(value)?;
            bail!(
                InvalidValue,
                "A tablet takes {name} only as the string \"{expected}\", not {value}."
            );
        }
    }
    Ok(())
}

fn parse(text: &str) -> Result<Map<String, Value>> {
    serde_json::from_str(text).map_err(|_| {
        Kind::InvalidValue.error(format!(
            "'{}' is no JSON object. Use override_set(overrides, 'key', 'value'), or '{{}}' for none.",
            excerpt(text)
        ))
    })
}

/// The overrides within a value of `options`.
pub(super) fn of(options: &[u8]) -> String {
    let config = members(options).find(|(name, value)| name == CONFIG && value.starts_with(b"{"));
    let Some((_, config)) = config else { return "{}".into() };
    object(config).map_or_else(|| shown(config).into_owned(), |config| print(&config.into()))
}

/// A value of `options`, with other overrides: what [`sql`] makes of it.
pub(super) fn within(options: &[u8], overrides: &[u8]) -> String {
    let others = members(options).filter(|(name, _)| name != CONFIG);
    let config = (!is_empty(overrides)).then(|| (CONFIG.to_owned(), overrides));
    print_object(others.chain(config).map(|(name, value)| (name, shown(value))).collect())
}

/// The expression that puts these overrides into a row's `options`, and keeps its other members.
pub(super) fn sql(overrides: &[u8]) -> String {
    // A row that is older than the column has JSON's null there, on which `json_set` does nothing.
    let options = "if(json_type(options) = 'OBJECT', options, json_object())";
    if is_empty(overrides) {
        return format!("json_remove({options}, '$.{CONFIG}')");
    }
    let text = crate::sql::hex(overrides);
    format!("json_set({options}, '$.{CONFIG}', json_extract(convert({text} using utf8mb4), '$'))")
}

/// Whether two values have the same settings, however their keys are spelt.
pub(crate) fn agree(a: &[u8], b: &[u8]) -> bool {
    let settings = |text| -> Option<Map<_, _>> {
        Some(object(text)?.into_iter().map(|(name, value)| (dashed(&name), value)).collect())
    };
    a == b || settings(a).is_some_and(|a| Some(a) == settings(b))
}

fn is_empty(overrides: &[u8]) -> bool {
    members(overrides).next().is_none()
}

/// A stored object, unless it is too long to be parsed.
fn object(json: &[u8]) -> Option<Map<String, Value>> {
    (json.len() <= values::LONGEST_VALUE).then(|| serde_json::from_slice(json).unwrap_or_default())
}

/// The members of a stored object of any length, each with the text of its value.
fn members(mut json: &[u8]) -> impl Iterator<Item = (String, &[u8])> {
    /// Takes a punctuation mark and the value after it off the text.
    fn take<'a, T: Deserialize<'a>>(json: &mut &'a [u8], mark: &[u8]) -> Option<(T, &'a [u8])> {
        let rest = json.trim_ascii_start().strip_prefix(mark)?.trim_ascii_start();
        let mut values = Deserializer::from_slice(rest).into_iter();
        let (value, text) = (values.next()?.ok()?, &rest[..values.byte_offset()]);
        *json = &rest[text.len()..];
        Some((value, text))
    }
    let marks = std::iter::once(b"{").chain(std::iter::repeat(b","));
    marks.map_while(move |mark| {
        Some((take(&mut json, mark)?.0, take::<IgnoredAny>(&mut json, b":")?.1))
    })
}

/// JSON as MySQL prints it: with spaces, and the shortest keys first.
fn print(value: &Value) -> String {
    match value {
        Value::Object(members) => {
            print_object(members.iter().map(|(name, value)| (name.clone(), print(value))).collect())
        }
        Value::Array(items) => format!("[{}]", crate::sql::list(items.iter().map(print))),
        scalar => scalar.to_string(),
    }
}

fn print_object(mut members: Vec<(String, impl Display)>) -> String {
    members.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
    let member = |(name, value)| format!("{}: {value}", Value::String(name));
    format!("{{{}}}", crate::sql::list(members.into_iter().map(member)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_get_the_tablets_spelling_and_values_become_strings() {
        let given = r#"{"vreplication_retry_delay": " 1m30.5s", "relay-log-max-items": 80,
            "vreplication_parallel_insert_workers": "+4", "vstream_dynamic_packet_size": false}"#;
        assert_eq!(
            normalize(given, Some(b"{}"), Spelling::Dashes).unwrap(),
            r#"{"relay-log-max-items": "80", "vreplication-retry-delay": "1m30.5s", "vstream-dynamic-packet-size": "false", "vreplication-parallel-insert-workers": "4"}"#
        );
        assert_eq!(
            normalize(given, Some(b"{}"), Spelling::Underscores).unwrap(),
            r#"{"relay_log_max_items": "80", "vreplication_retry_delay": "1m30.5s", "vstream_dynamic_packet_size": "false", "vreplication-parallel-insert-workers": "4"}"#
        );
    }

    #[test]
    fn a_duration_is_one_only_if_go_reads_it() {
        for (text, millis) in
            [("0", 0), ("1h30m", 5_400_000), (".5s", 500), ("1.s", 1000), ("2000µs", 2)]
        {
            assert_eq!(go_duration(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for text in [
            "", "5", "1d", "s", ".s", "1 s", "1h 2m", "1h2", "-1s", "1e3s", "1.2.3s", "5S",
            "9999999h",
        ] {
            assert_eq!(go_duration(text), None, "{text}");
        }
    }

    #[test]
    fn overrides_that_are_too_long_to_parse_are_shown_as_they_are() {
        let config = format!(r#"{{"a":"{}"}}"#, "x".repeat(values::LONGEST_VALUE));
        let options = format!(r#" {{ "n" : 1,"a\"}}": [{{"config": {{}}}}], "config":{config} }}"#);
        assert_eq!(of(options.as_bytes()), config);
        assert!(!agree(config.as_bytes(), b"{}"));
        assert!(sql(config.as_bytes()).starts_with("json_set"));
    }

    #[test]
    fn only_the_one_member_of_options_changes() {
        let options = br#"{"config": {"a": 1}, "shards": ["-80"], "tenant_id": "7"}"#;
        assert_eq!(of(options), r#"{"a": 1}"#);
        assert_eq!(within(options, b"{}"), r#"{"shards": ["-80"], "tenant_id": "7"}"#);
        for empty in ["{}", "null", r#"{"config": null}"#] {
            assert_eq!(of(empty.as_bytes()), "{}");
        }
    }
}
