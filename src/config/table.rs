//! TOML tables and values that know where in the file they stand, so that every fault has a line.
//!
//! A table is checked against its [`Section`] as it is opened: an unknown key is never ignored.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// What is wrong with a configuration, and on which line.
#[derive(Debug)]
pub(super) struct Mistake {
    pub line: Option<usize>,
    pub cause: String,
}

pub(super) type Checked<T> = Result<T, Mistake>;

/// A configuration's text, and what it is read by.
pub(super) struct Document<'a> {
    pub text: &'a str,
    /// Where its relative paths start.
    pub folder: &'a Path,
    /// Every section there is, to tell where a misplaced key belongs.
    pub sections: &'static [&'static Section],
}

impl<'a> Document<'a> {
    pub fn parse(&self) -> Checked<DeTable<'a>> {
        // The parser's `Display` would quote the line, password and all; its `message` does not.
        DeTable::parse(self.text).map(Spanned::into_inner).map_err(|error| {
            let line = error.span().map(|span| self.line(span.start));
            let written = line.and_then(|line| self.text.lines().nth(line - 1)).unwrap_or("");
            let hint = syntax_hint(error.message(), written);
            Mistake { line, cause: format!("not valid TOML: {}.{hint}", error.message()) }
        })
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }
}

/// The likely slip behind a syntax error.
fn syntax_hint(message: &str, line: &str) -> &'static str {
    let line = line.trim();
    let value = line.split_once('=').map(|(_, value)| value.trim_start());
    let is_boolean = |value: &str| matches!(value, "True" | "False" | "TRUE" | "FALSE");
    if message.starts_with("duplicate key") {
        if line.starts_with('[') {
            " A section is given once, but for [[users]] and [[shards]], with two brackets."
        } else {
            " Is it set twice, or is a [[users]] or [[shards]] line missing above it?"
        }
    } else if message.starts_with("carriage return") {
        " Save the file with LF or CRLF line ends."
    } else if value.is_some_and(is_boolean) {
        " Write true or false in lower case."
    } else if line.starts_with([';', '/']) {
        " A comment begins with #."
    } else if line.contains(['“', '”', '‘', '’']) {
        " The line has typographic quotes; use plain ones."
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        " The line has a no-break or invisible space; type it again."
    } else if message.contains("escape") || message.contains("unicode") {
        " Put text with backslashes in single quotes."
    } else if value.is_some_and(|value| !value.starts_with(['"', '\'', '[', '{'])) {
        " Text goes in quotes: key = \"text\"."
    } else if value.is_none() && !line.is_empty() && !line.starts_with('[') {
        " A setting is written key = \"value\"."
    } else {
        ""
    }
}

/// A section of the file, and the keys that it may have.
pub(super) struct Section {
    /// As it is written in a file, such as `[mysql.tls]`; empty for the top of the file.
    pub header: &'static str,
    pub keys: &'static [&'static str],
}

impl Section {
    fn place(&self) -> &'static str {
        if self.header.is_empty() { "the top of the file" } else { self.header }
    }

    fn unknown(&self, key: &str, all: &[&Self]) -> String {
        let homes = all.iter().filter(|section| section.keys.contains(&key));
        let homes: Vec<_> = homes.map(|section| section.place()).collect();
        let advice = match (nearest(key, self.keys), homes.as_slice()) {
            (None, []) => format!("The keys here are {}.", self.keys.join(", ")),
            (Some(near), []) => format!("Did you mean `{near}`?"),
            (_, ["the top of the file"]) => "It belongs above the first [section].".into(),
            (Some(near), _) => format!("Did you mean `{near}`, or {}?", homes.join(" or ")),
            (None, _) => format!("It belongs under {}.", homes.join(" or ")),
        };
        let key: String = key.chars().take(40).flat_map(char::escape_debug).collect();
        let at = if self.header.is_empty() { "at" } else { "in" };
        format!("unknown key `{key}` {at} {}. {advice}", self.place())
    }
}

/// The word that was probably meant.
pub(super) fn nearest(written: &str, words: &[&'static str]) -> Option<&'static str> {
    let written = written.to_lowercase().replace('-', "_");
    let likeness = |word: &str| {
        let slip = strsim::damerau_levenshtein(&written, word) == 1;
        strsim::jaro_winkler(&written, word).max(if slip { 0.9 } else { 0.0 })
    };
    let scored = words.iter().rev().map(|word| (likeness(word), *word));
    scored.filter(|(score, _)| *score >= 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

/// A table with no unknown key.
#[derive(Clone, Copy)]
pub(super) struct TomlTable<'a> {
    source: &'a Document<'a>,
    section: &'static Section,
    entries: &'a DeTable<'a>,
    /// Where its header stands; the top of the file has none.
    offset: Option<usize>,
}

impl<'a> TomlTable<'a> {
    pub fn open(
        source: &'a Document<'a>,
        section: &'static Section,
        entries: &'a DeTable<'a>,
        offset: Option<usize>,
    ) -> Checked<Self> {
        let unknown = entries.keys().filter(|key| !section.keys.contains(&key.get_ref().as_ref()));
        match unknown.min_by_key(|key| key.span().start) {
            None => Ok(Self { source, section, entries, offset }),
            Some(key) => Err(Mistake {
                line: Some(source.line(key.span().start)),
                cause: section.unknown(key.get_ref(), source.sections),
            }),
        }
    }

    pub fn get(&self, key: &'static str) -> Option<TomlValue<'a>> {
        debug_assert!(self.section.keys.contains(&key), "{key} is no key of its section");
        self.entries.get(key).map(|value| TomlValue { source: self.source, key, value })
    }

    /// Reads a key that may be absent.
    pub fn optional<T>(
        &self,
        key: &'static str,
        read: impl FnOnce(TomlValue<'a>) -> Checked<T>,
    ) -> Checked<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn required(&self, key: &'static str) -> Checked<TomlValue<'a>> {
        self.get(key).ok_or_else(|| self.fault(format_args!("needs `{key}`.")))
    }

    /// The one of these keys that is set, if any.
    pub fn one_of(&self, keys: &[&'static str]) -> Checked<Option<TomlValue<'a>>> {
        let mut set = keys.iter().filter_map(|key| self.get(key));
        match (set.next(), set.next()) {
            (Some(first), Some(second)) => Err(second.fault(format_args!(
                "and `{}` on line {} exclude each other. Keep one.",
                first.key,
                first.line()
            ))),
            (only, _) => Ok(only),
        }
    }

    pub fn line(&self) -> Option<usize> {
        self.offset.map(|offset| self.source.line(offset))
    }

    /// A fault whose sentence begins with the table's header.
    pub fn fault(&self, cause: impl Display) -> Mistake {
        let subject = if self.section.header.is_empty() { "the file" } else { self.section.header };
        Mistake { line: self.line(), cause: format!("{subject} {cause}") }
    }
}

/// The value of one key.
#[derive(Clone, Copy)]
pub(super) struct TomlValue<'a> {
    source: &'a Document<'a>,
    pub key: &'static str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> TomlValue<'a> {
    pub fn line(self) -> usize {
        self.source.line(self.value.span().start)
    }

    /// A fault whose sentence begins with the key.
    pub fn fault(self, cause: impl Display) -> Mistake {
        Mistake { line: Some(self.line()), cause: format!("`{}` {cause}", self.key) }
    }

    /// Text, exactly. An unquoted number, such as the shard `0` or `-80`, is taken as written.
    pub fn verbatim(self) -> Checked<&'a str> {
        match self.value.get_ref() {
            DeValue::String(text) => Ok(text),
            DeValue::Integer(_) | DeValue::Float(_) => Ok(&self.source.text[self.value.span()]),
            _ => Err(self.fault("must be text in quotes.")),
        }
    }

    /// One line of text, not empty, without the spaces around it.
    pub fn text(self) -> Checked<&'a str> {
        match self.verbatim()?.trim() {
            "" => Err(self.fault("is empty.")),
            text if text.contains(char::is_control) => {
                Err(self
                    .fault("has a control character. Put text with backslashes in single quotes."))
            }
            text => Ok(text),
        }
    }

    pub fn string(self) -> Checked<String> {
        self.text().map(String::from)
    }

    pub fn boolean(self) -> Checked<bool> {
        let value = self.value.get_ref().as_bool();
        value.ok_or_else(|| self.fault("must be true or false, without quotes."))
    }

    /// A path, which starts from the folder of the file unless it is absolute.
    pub fn path(self) -> Checked<PathBuf> {
        match self.text()? {
            path if path.starts_with("~/") => Err(self.fault("cannot use ~. Give the full path.")),
            path => Ok(self.source.folder.join(path)),
        }
    }

    pub fn folder(self) -> &'a Path {
        self.source.folder
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(self) -> Vec<Self> {
        match self.value.get_ref() {
            DeValue::Array(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            _ => vec![self],
        }
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    pub fn table(self, section: &'static Section) -> Checked<TomlTable<'a>> {
        let Some(entries) = self.value.get_ref().as_table() else {
            return Err(self.fault(format_args!("must be a section headed {}.", section.header)));
        };
        TomlTable::open(self.source, section, entries, Some(self.value.span().start))
    }
}
