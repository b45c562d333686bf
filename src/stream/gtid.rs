//! A position in the binary logs: the set of transactions that a stream has applied, or a server executed.

use std::collections::BTreeMap;
use std::fmt;

/// What Vitess writes before the set, in `pos` and `stop_pos`.
const FLAVOR: &str = "MySQL56/";

/// By server, the ranges of its transactions' numbers: in order, and with a gap between any two.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct GtidSet(BTreeMap<String, Vec<(u64, u64)>>);

impl GtidSet {
    /// Reads a stream's position. `None` if it is empty, or not of MySQL's GTIDs.
    pub fn of_position(position: &[u8]) -> Option<Self> {
        Self::parse(str::from_utf8(position).ok()?.strip_prefix(FLAVOR)?)
    }

    /// Reads MySQL's own form, as in `<uuid>:1-5:7,<uuid>:1`. Like Vitess, it takes no tagged GTID.
    pub fn parse(text: &str) -> Option<Self> {
        let mut ranges = Vec::new();
        for part in text.split(',') {
            let (server, numbers) = part.trim().split_once(':')?;
            if !server.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-') {
                return None;
            }
            for range in numbers.split(':') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                ranges.push((server, first.parse().ok()?, last.parse().ok()?));
            }
        }
        Some(Self::of_ranges(ranges))
    }

    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::of_ranges(sets.into_iter().flat_map(Self::ranges).collect())
    }

    pub fn contains(&self, other: &Self) -> bool {
        other.first_outside(self).is_none()
    }

    /// A range of its transactions that another set does not have whole, as MySQL writes it.
    pub fn first_outside(&self, other: &Self) -> Option<String> {
        let is_outside = |&(server, first, last): &(&str, u64, u64)| {
            let mut ranges = other.0.get(server).into_iter().flatten();
            !ranges.any(|&(from, to)| from <= first && last <= to)
        };
        self.ranges()
            .find(is_outside)
            .map(|(server, first, last)| format!("{server}:{first}-{last}"))
    }

    fn ranges(&self) -> impl Iterator<Item = (&str, u64, u64)> {
        let servers = self.0.iter();
        servers.flat_map(|(server, all)| all.iter().map(move |&(from, to)| (&**server, from, to)))
    }

    fn of_ranges(mut ranges: Vec<(&str, u64, u64)>) -> Self {
        ranges.sort_by_key(|&(_, first, _)| first);
        let mut set = Self::default();
        for (server, first, last) in ranges.into_iter().filter(|(_, first, last)| first <= last) {
            let own = set.0.entry(server.to_ascii_lowercase()).or_default();
            match own.last_mut() {
                Some((_, end)) if first <= end.saturating_add(1) => *end = last.max(*end),
                _ => own.push((first, last)),
            }
        }
        set
    }
}

/// As a stream's position.
impl fmt::Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, (server, ranges)) in self.0.iter().enumerate() {
            write!(f, "{}{server}", if at == 0 { FLAVOR } else { "," })?;
            ranges.iter().try_for_each(|(first, last)| write!(f, ":{first}-{last}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(text: &str) -> GtidSet {
        GtidSet::parse(text).unwrap()
    }

    #[test]
    fn a_union_has_what_either_has_and_nothing_between() {
        let (a, b) = (set("a:1-5:9,\nb:1"), set("A:6-7:3,c:4-4,d:1-0"));
        let union = GtidSet::union([&a, &b]);
        assert_eq!(union.to_string(), "MySQL56/a:1-7:9-9,b:1-1,c:4-4");
        assert_eq!(GtidSet::of_position(union.to_string().as_bytes()), Some(union.clone()));
        assert!(union.contains(&a) && union.contains(&b) && !a.contains(&b));
        assert_eq!(set("a:7-9").first_outside(&union).unwrap(), "a:7-9");
    }

    #[test]
    fn other_text_is_no_position() {
        for text in ["", "MySQL56/", "MariaDB/0-1-5", "MySQL56/a:tag:1", "MySQL56/a':1", "a:1"] {
            assert_eq!(GtidSet::of_position(text.as_bytes()), None, "{text}");
        }
    }
}
