//! The `source` column: a `BinlogSource` message in protobuf's text format.
//!
//! An edit replaces one range of bytes and keeps all others, since
//! spacing differs between builds of Vitess and a filter's SQL may contain anything.

use std::collections::BTreeMap;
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
    Some(StoredFilter::of(source)?.rules.into_iter().map(|(rule, _)| rule).collect())
}

/// The first source with the rules of all, each byte for byte; `None` if one does not parse.
pub(crate) fn with_all_rules(sources: &[&[u8]]) -> Option<Vec<u8>> {
    let mut filter = StoredFilter::of(sources.first()?)?;
    for other in &sources[1..] {
        filter.rules.extend(StoredFilter::of(other)?.rules);
    }
    Some(filter.into_source())
}

/// The source with only the rules for these tables; `None` if the text does not parse.
pub(crate) fn with_rules_for(source: &[u8], tables: &[String]) -> Option<Vec<u8>> {
    let mut filter = StoredFilter::of(source)?;
    filter.rules.retain(|(rule, _)| tables.contains(&rule.table));
    Some(filter.into_source())
}

/// The name of a field in which two sources differ, apart from their rules and their spacing.
pub(crate) fn difference(a: &[u8], b: &[u8]) -> Option<String> {
    let fields = |source| {
        let bare = with_rules_for(source, &[])?;
        let mut fields = BTreeMap::<_, Vec<u8>>::new();
        for entry in entries(&bare) {
            let Entry { name, value, .. } = entry.ok()?;
            let mut scanner = Scanner { source: &bare[value], at: 0 };
            let tokens = fields.entry(String::from_utf8_lossy(name).into_owned()).or_default();
            while let Some(token) = scanner.next().ok()? {
                tokens.extend(&scanner.source[token]);
            }
        }
        Some(fields)
    };
    let Some((a, b)) = fields(a).zip(fields(b)) else { return Some("source".into()) };
    a.keys().chain(b.keys()).find(|name| a.get(*name) != b.get(*name)).cloned()
}

/// A source, cut up at the fields of its filter.
struct StoredFilter<'a> {
    /// All before the first of them, and all after the last.
    around: [&'a [u8]; 2],
    rules: Vec<(Rule, &'a [u8])>,
    other_fields: Vec<&'a [u8]>,
}

impl<'a> StoredFilter<'a> {
    fn of(source: &'a [u8]) -> Option<Self> {
        let inside = |value: Range<usize>| value.start + 1..value.end - 1;
        let bounds = inside(find(source, "filter").ok()??.value);
        let filter = source.get(bounds.clone())?;
        let (mut rules, mut other_fields) = (Vec::new(), Vec::new());
        for entry in entries(filter) {
            let Entry { name, whole, value } = entry.ok()?;
            if name != b"rules" {
                other_fields.push(&filter[whole]);
                continue;
            }
            let rule = filter.get(inside(value))?;
            let text = |name| match find(rule, name).ok()? {
                Some(entry) => String::from_utf8(unquote(&rule[entry.value])?).ok(),
                None => Some(String::new()),
            };
            rules.push((Rule { table: text("match")?, filter: text("filter")? }, &filter[whole]));
        }
        Some(Self { around: [&source[..bounds.start], &source[bounds.end..]], rules, other_fields })
    }

    fn into_source(self) -> Vec<u8> {
        let fields = self.rules.iter().map(|(_, text)| *text).chain(self.other_fields);
        [self.around[0], &Vec::from_iter(fields).join(&b' '), self.around[1]].concat()
    }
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
    fn rules_are_merged_and_taken_apart_byte_for_byte() {
        let a =
            br#"shard:"0" filter:{rules:{match:"a" filter:"select \"}\" from a"} x:1} on_ddl:STOP"#;
        let b = br#"shard:"0"  filter:{rules:{match:"b"  y:{z:1}}  rules:<match:'c'>  x: 1}  on_ddl:STOP"#;
        let merged = with_all_rules(&[a, b]).unwrap();
        assert_eq!(
            str::from_utf8(&merged).unwrap(),
            r#"shard:"0" filter:{rules:{match:"a" filter:"select \"}\" from a"} rules:{match:"b"  y:{z:1}} rules:<match:'c'> x:1} on_ddl:STOP"#
        );
        assert_eq!(with_rules_for(&merged, &["a".into()]).unwrap(), a);
        assert_eq!(difference(a, b), None);
        assert_eq!(difference(a, &with_on_ddl(b, b"IGNORE").unwrap()).unwrap(), "on_ddl");
        assert_eq!(difference(a, br#"shard:"0" filter:{x:2} on_ddl:STOP"#).unwrap(), "filter");
        assert_eq!(with_all_rules(&[a, b"filter:{rules:[{match:'b'}]}"]), None);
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
