//! The `source` column: a `BinlogSource` message in protobuf's text format.
//!
//! An edit replaces one range of bytes and keeps all others, since
//! spacing differs between builds of Vitess and a filter's SQL may contain anything.

use std::ops::Range;

/// The values of `on_ddl`, by their number.
pub(crate) const ON_DDL_ACTIONS: [&str; 4] = ["IGNORE", "STOP", "EXEC", "EXEC_IGNORE"];

/// The top-level fields that the proxy shows as columns.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SourceField {
    Keyspace,
    Shard,
    OnDdl,
}

/// A replacement of the bytes from `from` to `to`, both counted back from the end. That is where
/// `on_ddl` stands, so one splice serves a whole workflow.
#[derive(Debug)]
pub(crate) struct Splice {
    pub from: usize,
    pub to: usize,
    pub text: Vec<u8>,
}

/// All that setting `on_ddl` needs to know of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnDdlSite {
    /// The field would go at the end, after this byte.
    Absent { gap: u8 },
    /// The bounds of its value, and of all that goes with the field, as in a [`Splice`].
    Present { value: (usize, usize), whole: (usize, usize) },
}

impl OnDdlSite {
    /// `None` if the text does not parse.
    pub fn of(source: &[u8]) -> Option<Self> {
        let Some(Entry { whole, value, .. }) = find(source, "on_ddl").ok()? else {
            let gap = if Scanner::ends_in_comment(source) { b'\n' } else { b' ' };
            return Some(Self::Absent { gap });
        };
        // The space before it goes too, unless that would join the neighbours.
        let spaced = source.get(whole.end).is_none_or(u8::is_ascii_whitespace);
        let space = usize::from(spaced && source[..whole.start].ends_with(b" "));
        let back = |start, end| (source.len() - start, source.len() - end);
        is_word(source[value.start]).then(|| Self::Present {
            value: back(value.start, value.end),
            whole: back(whole.start - space, whole.end),
        })
    }

    /// The edit that sets `on_ddl`. Like Vitess, it leaves the field out for `IGNORE`.
    pub fn set(self, action: &[u8]) -> Splice {
        let ignore = action == ON_DDL_ACTIONS[0].as_bytes();
        let ((from, to), text) = match self {
            Self::Present { whole, .. } if ignore => (whole, Vec::new()),
            Self::Present { value, .. } => (value, action.to_vec()),
            Self::Absent { .. } if ignore => ((0, 0), Vec::new()),
            Self::Absent { gap } => ((0, 0), [&[gap], &b"on_ddl:"[..], action].concat()),
        };
        Splice { from, to, text }
    }
}

/// A field's value; `None` if the text does not parse, or names no such keyspace or shard.
pub(crate) fn get(source: &[u8], field: SourceField) -> Option<Vec<u8>> {
    let name = match field {
        SourceField::Keyspace => "keyspace",
        SourceField::Shard => "shard",
        SourceField::OnDdl => "on_ddl",
    };
    let value = find(source, name).ok()?.map(|entry| &source[entry.value]);
    match (field, value) {
        (SourceField::OnDdl, None) => Some(ON_DDL_ACTIONS[0].into()),
        (SourceField::OnDdl, Some([digit @ b'0'..=b'3'])) => {
            Some(ON_DDL_ACTIONS[usize::from(digit - b'0')].into())
        }
        (SourceField::OnDdl, Some(word)) => {
            ON_DDL_ACTIONS.iter().any(|name| name.as_bytes() == word).then(|| word.to_vec())
        }
        (_, value) => unquote(value?),
    }
}

/// Whether the stream stops whenever it has nothing left to copy.
pub(crate) fn stops_after_copy(source: &[u8]) -> bool {
    let entry = find(source, "stop_after_copy").ok().flatten();
    entry.is_some_and(|entry| matches!(&source[entry.value], b"true" | b"True" | b"t" | b"1"))
}

/// Whether the stream reads from outside the cluster, as a Migrate does.
pub(super) fn is_external(source: &[u8]) -> bool {
    entries(source).map_while(Result::ok).any(|entry| entry.name.starts_with(b"external_"))
}

/// One rule of a stream's filter.
pub(crate) struct Rule {
    /// The target table, or a pattern that begins with a slash.
    pub table: String,
    /// A SELECT, a key range, `exclude`, or nothing.
    pub filter: String,
}

/// The rules of the stream's filter; `None` if the text does not parse.
pub(crate) fn rules(source: &[u8]) -> Option<Vec<Rule>> {
    fn inside(message: &[u8], value: Range<usize>) -> Option<&[u8]> {
        message.get(value.start + 1..value.end - 1)
    }
    let filter = inside(source, find(source, "filter").ok()??.value)?;
    let rule = |entry: Entry| {
        let rule = inside(filter, entry.value)?;
        let text = |name| match find(rule, name).ok()? {
            Some(entry) => String::from_utf8(unquote(&rule[entry.value])?).ok(),
            None => Some(String::new()),
        };
        Some(Rule { table: text("match")?, filter: text("filter")? })
    };
    let entries: Vec<_> = entries(filter).collect::<Result<_, _>>().ok()?;
    entries.into_iter().filter(|entry| entry.name == b"rules").map(rule).collect()
}

/// The source with another `on_ddl`; `None` if the text does not parse.
pub(crate) fn with_on_ddl(source: &[u8], action: &[u8]) -> Option<Vec<u8>> {
    let (Splice { from, to, text }, end) = (OnDdlSite::of(source)?.set(action), source.len());
    Some([&source[..end - from], &text, &source[end - to..]].concat())
}

struct Malformed;

/// Where a field lies: from its name to its separator, and its value alone.
struct Entry<'a> {
    name: &'a [u8],
    whole: Range<usize>,
    value: Range<usize>,
}

/// Looks for a top-level field. A field that is there twice is as malformed to Vitess as bad syntax.
fn find<'a>(source: &'a [u8], wanted: &str) -> Result<Option<Entry<'a>>, Malformed> {
    let mut found = None;
    for entry in entries(source) {
        let entry = entry?;
        if entry.name == wanted.as_bytes() && found.replace(entry).is_some() {
            return Err(Malformed);
        }
    }
    Ok(found)
}

/// The top-level fields of a message. Nothing after a malformed one counts.
fn entries(source: &[u8]) -> impl Iterator<Item = Result<Entry<'_>, Malformed>> {
    let mut scanner = Scanner { source, at: 0 };
    let mut next = move || {
        let Some(name) = scanner.next()? else { return Ok(None) };
        if !is_word(source[name.start]) {
            return Err(Malformed);
        }
        scanner.eat(b":");
        let value = scanner.value()?;
        scanner.eat(b",;");
        Ok(Some(Entry { whole: name.start..scanner.at, name: &source[name], value }))
    };
    std::iter::from_fn(move || next().transpose())
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.+-".contains(&byte)
}

#[derive(Clone)]
struct Scanner<'a> {
    source: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    fn ends_in_comment(source: &[u8]) -> bool {
        let mut scanner = Scanner { source, at: 0 };
        let last = std::iter::from_fn(|| scanner.next().ok().flatten()).last();
        source[last.map_or(0, |token| token.end)..].contains(&b'#')
    }

    fn skip_while(&mut self, skip: impl Fn(u8) -> bool) {
        self.at += self.source[self.at..].iter().take_while(|byte| skip(**byte)).count();
    }

    /// The next word, string or punctuation mark.
    fn next(&mut self) -> Result<Option<Range<usize>>, Malformed> {
        loop {
            self.skip_while(|byte| byte.is_ascii_whitespace());
            let start = self.at;
            match self.source.get(start).copied() {
                None => return Ok(None),
                Some(b'#') => {
                    self.skip_while(|byte| byte != b'\n');
                    continue;
                }
                Some(quote @ (b'"' | b'\'')) => self.string(quote)?,
                Some(byte) if is_word(byte) => self.skip_while(is_word),
                Some(_) => self.at += 1,
            }
            return Ok(Some(start..self.at));
        }
    }

    fn string(&mut self, quote: u8) -> Result<(), Malformed> {
        self.at += 1;
        loop {
            let byte = *self.source.get(self.at).ok_or(Malformed)?;
            self.at += if byte == b'\\' { 2 } else { 1 };
            if byte == quote {
                return Ok(());
            }
        }
    }

    /// Takes the next token if it begins with one of these bytes.
    fn eat(&mut self, first: &[u8]) -> bool {
        let mut ahead = self.clone();
        let found =
            matches!(ahead.next(), Ok(Some(token)) if first.contains(&self.source[token.start]));
        if found {
            self.at = ahead.at;
        }
        found
    }

    /// A scalar, adjacent strings, or a whole nested message or list.
    fn value(&mut self) -> Result<Range<usize>, Malformed> {
        let start = self.clone().next()?.ok_or(Malformed)?.start;
        let mut depth = 0_usize;
        loop {
            match self.source[self.next()?.ok_or(Malformed)?.start] {
                b'{' | b'<' | b'[' => depth += 1,
                b'}' | b'>' | b']' => depth = depth.checked_sub(1).ok_or(Malformed)?,
                b'"' | b'\'' => while self.eat(b"\"'") {},
                byte if depth == 0 && !is_word(byte) => return Err(Malformed),
                _ => {}
            }
            if depth == 0 {
                return Ok(start..self.at);
            }
        }
    }
}

/// The text of one quoted string, with the escapes that a query may need.
fn unquote(value: &[u8]) -> Option<Vec<u8>> {
    let [quote @ (b'"' | b'\''), text @ .., _] = value else { return None };
    let (mut bytes, mut plain) = (text.iter(), Vec::with_capacity(text.len()));
    while let Some(byte) = bytes.next() {
        plain.push(match byte {
            b'\\' => match bytes.next()? {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                same @ (b'"' | b'\'' | b'\\') => *same,
                _ => return None,
            },
            _ if byte == quote => return None,
            _ => *byte,
        });
    }
    Some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRAP: &str = r#"keyspace:"a" shard:"-80" filter:{rules:{filter:"} on_ddl:EXEC \" {"}}"#;

    fn with(source: &str, action: &str) -> Option<String> {
        Some(String::from_utf8(with_on_ddl(source.as_bytes(), action.as_bytes())?).unwrap())
    }

    #[test]
    fn only_the_top_level_is_read() {
        assert_eq!(get(TRAP.as_bytes(), SourceField::OnDdl).unwrap(), b"IGNORE");
        assert_eq!(get(TRAP.as_bytes(), SourceField::Shard).unwrap(), b"-80");
        assert_eq!(get(b"filter:<shard:'x' > on_ddl: 2", SourceField::OnDdl).unwrap(), b"EXEC");
        assert_eq!(get(b"filter:<shard:'x' >", SourceField::Shard), None);
    }

    #[test]
    fn rules_are_read_with_their_escapes() {
        let source = br#"shard:"0" filter:{rules:{match:"a" filter:"select \"}\"\nfrom b"} rules:<match:'/.*'> x:1}"#;
        let rules: Vec<_> =
            rules(source).unwrap().into_iter().map(|it| [it.table, it.filter]).collect();
        assert_eq!(rules, [["a", "select \"}\"\nfrom b"], ["/.*", ""]]);
        assert!(super::rules(b"filter:1").is_none());
    }

    #[test]
    fn an_edit_keeps_every_other_byte() {
        let stopping = with(TRAP, "STOP").unwrap();
        assert_eq!(stopping, format!("{TRAP} on_ddl:STOP"));
        assert_eq!(with(&stopping, "IGNORE").unwrap(), TRAP);
        assert_eq!(with("a:1  on_ddl: STOP  b:2", "EXEC").unwrap(), "a:1  on_ddl: EXEC  b:2");
        assert_eq!(with("a:1 on_ddl:STOP,b:2", "IGNORE").unwrap(), "a:1 b:2");
        assert_eq!(with("a:1 # note", "STOP").unwrap(), "a:1 # note\non_ddl:STOP");
    }

    #[test]
    fn malformed_text_is_never_edited() {
        for source in [
            "a:\"open",
            "a:{",
            "a:}",
            "a:\"x\\",
            "on_ddl:STOP on_ddl:EXEC",
            "a",
            "a::",
            "on_ddl:''b:1",
            "on_ddl{}",
        ] {
            assert_eq!(with(source, "STOP"), None, "{source}");
        }
    }
}
