//! The patterns of `SHOW ... LIKE` and `HELP`.

/// SQL's LIKE, ignoring the case of ASCII letters. After a mismatch only the last `%` has to give
/// way, so that no pattern takes long.
pub(super) fn like(pattern: &str, name: &[u8]) -> bool {
    let pattern = pattern.as_bytes();
    let (mut at, mut seen, mut retry) = (0, 0, None);
    loop {
        let same = |byte: u8| name.get(seen).is_some_and(|it| it.eq_ignore_ascii_case(&byte));
        let step = match pattern[at..] {
            [] if seen == name.len() => return true,
            [b'%', ..] => {
                at += 1;
                retry = Some((at, seen));
                continue;
            }
            [b'\\', escaped, ..] => same(escaped).then_some(2),
            [b'_', ..] => (seen < name.len()).then_some(1),
            [byte, ..] => same(byte).then_some(1),
            [] => None,
        };
        match (step, retry) {
            (Some(step), _) => (at, seen) = (at + step, seen + 1),
            (None, Some((after, from))) if from < name.len() => {
                (at, seen) = (after, from + 1);
                retry = Some((at, seen));
            }
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn like_has_wildcards_and_escapes() {
        for (pattern, matches) in [
            ("SQL%", true),
            ("%m_de", true),
            (r"sql\_mode", true),
            (r"sq\_\_mode", false),
            ("sql", false),
        ] {
            assert_eq!(super::like(pattern, b"sql_mode"), matches, "{pattern}");
        }
    }
}
