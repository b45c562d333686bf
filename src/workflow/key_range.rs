//! The keyspace ids that a shard holds, as its name tells.

/// The bounds are hexadecimal fractions, which compare as text once their last zeros are gone.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KeyRange {
    start: String,
    end: String,
}

/// Beyond every hexadecimal digit.
const END: &str = "~";

impl KeyRange {
    /// A name that is no range, such as `0`, stands for all ids.
    pub fn of(shard: &str) -> Self {
        let (start, end) = shard.split_once('-').unwrap_or_default();
        let bound = |hex: &str| hex.trim_end_matches('0').to_ascii_lowercase();
        Self { start: bound(start), end: if end.is_empty() { END.into() } else { bound(end) } }
    }

    pub fn all() -> Self {
        Self::of("-")
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// The first part of it that none of these covers. They are in order.
    pub fn gap(&self, others: &[Self]) -> Option<Self> {
        let (mut start, mut end) = (&self.start, &self.end);
        for other in others {
            if other.start > *start {
                end = end.min(&other.start);
                break;
            }
            start = start.max(&other.end);
        }
        (start < end).then(|| Self { start: start.clone(), end: end.clone() })
    }
}

/// As a shard of just this range would be named.
impl std::fmt::Display for KeyRange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [start, end] = [&*self.start, self.end.trim_end_matches(END)]
            .map(|hex| format!("{hex:0<width$}", width = hex.len().next_multiple_of(2)));
        write!(f, "{start}-{end}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_the_first_range_that_no_shard_has() {
        for (wanted, shards, expected) in [
            ("0", "-80 80-", None),
            ("-", "0", None),
            ("40-C0", "-8000 80-c0", None),
            ("-", "-80", Some("80-")),
            ("-", "-40 80-", Some("40-80")),
            ("-80", "48-", Some("-48")),
            ("-80", "c0-", Some("-80")),
        ] {
            let shards: Vec<_> = shards.split(' ').map(KeyRange::of).collect();
            let gap = KeyRange::of(wanted).gap(&shards).map(|gap| gap.to_string());
            assert_eq!(gap.as_deref(), expected, "{wanted} in {shards:?}");
        }
    }
}
