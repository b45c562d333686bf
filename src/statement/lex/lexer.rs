//! Cuts a client's bytes into lexemes by MySQL's own rules.
//!
//! sqlparser's tokenizer will not do here: it needs UTF-8 where clients put raw bytes into strings,
//! and it disagrees with MySQL on comments and escapes, which is how text turns into SQL.

use std::ops::Range;

/// The MySQL version that `/*!80400 ... */` comments are judged by.
const VERSION: u32 = 80400;

/// A text with more statements is not split, and so is refused before any of them runs.
const MOST_STATEMENTS: usize = 65_536;

/// The symbols that have more than one character, the longest first.
const LONG_SYMBOLS: [&str; 12] =
    ["<=>", "->>", "<=", ">=", "<>", "!=", "<<", ">>", "||", "&&", ":=", "->"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lexeme {
    Word,
    /// A name in backticks.
    Name,
    /// A string in single or double quotes.
    String,
    /// A hexadecimal or bit literal.
    Bits,
    Number,
    /// `@name`, `@'name'` or `@@name`.
    Variable,
    Placeholder,
    Symbol,
    /// Nothing that MySQL has, or an unclosed quote or comment.
    Invalid,
}

pub(crate) struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
    previous: Option<(Lexeme, Range<usize>)>,
    in_versioned_comment: bool,
    /// Whether the text has had a `/*! ... */` comment.
    pub saw_versioned_comment: bool,
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

pub(crate) fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            at: 0,
            previous: None,
            in_versioned_comment: false,
            saw_versioned_comment: false,
        }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    /// How many bytes pass the test, from `offset` bytes ahead.
    fn run(&self, offset: usize, test: impl Fn(u8) -> bool) -> usize {
        self.rest().iter().skip(offset).take_while(|byte| test(**byte)).count()
    }

    /// Skips spaces and comments. False if a comment is not closed.
    fn skip_gap(&mut self) -> bool {
        loop {
            self.at += self.run(0, is_space);
            match self.rest() {
                [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ' | 0x7f, ..] => {
                    self.at += self.run(0, |byte| byte != b'\n');
                }
                [b'*', b'/', ..] if self.in_versioned_comment => {
                    self.in_versioned_comment = false;
                    self.at += 2;
                }
                [b'/', b'*', body @ ..] => {
                    if body.starts_with(b"!") && self.enter_versioned_comment() {
                        continue;
                    }
                    match body.windows(2).position(|pair| pair == b"*/") {
                        Some(end) => self.at += end + 4,
                        None => return false,
                    }
                }
                [] => return !std::mem::take(&mut self.in_versioned_comment),
                _ => return true,
            }
        }
    }

    /// Steps into `/*!` if MySQL 8.4 would run what is inside.
    fn enter_versioned_comment(&mut self) -> bool {
        self.saw_versioned_comment = true;
        let digits = match self.run(3, |byte| byte.is_ascii_digit()) {
            6 => 6,
            5.. => 5,
            _ => 0,
        };
        let version =
            self.rest()[3..3 + digits].iter().fold(0, |n, d| n * 10 + u32::from(d - b'0'));
        if version <= VERSION {
            self.in_versioned_comment = true;
            self.at += 3 + digits;
        }
        version <= VERSION
    }

    /// The length up to and with the quote that closes the one at `offset`.
    fn quoted(&self, offset: usize) -> Option<usize> {
        let rest = self.rest();
        let quote = rest[offset];
        let mut at = offset + 1;
        loop {
            match *rest.get(at)? {
                b'\\' if quote != b'`' => at += 2,
                byte if byte == quote && rest.get(at + 1) == Some(&quote) => at += 2,
                byte if byte == quote => return Some(at + 1),
                _ => at += 1,
            }
        }
    }

    /// A number, or a word that begins with digits.
    fn number(&self) -> (Lexeme, usize) {
        let rest = self.rest();
        let digits = |from| self.run(from, |byte| byte.is_ascii_digit());
        let word = self.run(0, is_word);
        match &rest[..word] {
            [b'0', b'x', hex @ ..] if !hex.is_empty() && hex.iter().all(u8::is_ascii_hexdigit) => {
                return (Lexeme::Bits, word);
            }
            [b'0', b'b', bits @ ..]
                if !bits.is_empty() && bits.iter().all(|b| b"01".contains(b)) =>
            {
                return (Lexeme::Bits, word);
            }
            _ => {}
        }
        let whole = digits(0);
        let mut end = whole;
        if rest.get(end) == Some(&b'.') {
            end += 1 + digits(end + 1);
        }
        if matches!(rest.get(end), Some(b'e' | b'E')) {
            let exponent = end + 1 + usize::from(matches!(rest.get(end + 1), Some(b'+' | b'-')));
            if digits(exponent) > 0 {
                end = exponent + digits(exponent);
            }
        }
        if end == whole && word > whole { (Lexeme::Word, word) } else { (Lexeme::Number, end) }
    }

    fn lexeme(&self) -> Option<(Lexeme, usize)> {
        let touching = self.previous.as_ref().filter(|(_, span)| span.end == self.at);
        let after_dot = touching.is_some_and(|(_, span)| &self.text[span.clone()] == b".");
        let after_name = matches!(touching, Some((Lexeme::Word | Lexeme::Name, _)));
        Some(match self.rest() {
            [first, ..] if after_dot && is_word(*first) => (Lexeme::Word, self.run(0, is_word)),
            [b'\'' | b'"', ..] => (Lexeme::String, self.quoted(0)?),
            [b'`', ..] => (Lexeme::Name, self.quoted(0)?),
            [b'x' | b'X' | b'b' | b'B', b'\'', ..] => {
                let end = 2 + self.run(2, |byte| byte.is_ascii_hexdigit());
                (self.rest().get(end) == Some(&b'\'')).then_some((Lexeme::Bits, end + 1))?
            }
            [b'0'..=b'9', ..] => self.number(),
            [b'.', b'0'..=b'9', ..] if !after_name => self.number(),
            // MySQL 8.4 reserves `$tag$` for quoting, and its client probes for that with `$$`.
            [b'$', rest @ ..] if rest[..self.run(1, is_word)].contains(&b'$') => return None,
            [first, ..] if is_word(*first) => (Lexeme::Word, self.run(0, is_word)),
            [b'@', b'\'' | b'"' | b'`', ..] => (Lexeme::Variable, self.quoted(1)?),
            [b'@', ..] => (Lexeme::Variable, self.run(0, |b| is_word(b) || b"@.".contains(&b))),
            [b'?', ..] => (Lexeme::Placeholder, 1),
            [b'(' | b')' | b',' | b'.' | b';' | b'=', ..] => (Lexeme::Symbol, 1),
            rest => match LONG_SYMBOLS.iter().find(|it| rest.starts_with(it.as_bytes())) {
                Some(symbol) => (Lexeme::Symbol, symbol.len()),
                None => b"<>+-*/%|&^~!".contains(rest.first()?).then_some((Lexeme::Symbol, 1))?,
            },
        })
    }
}

impl Iterator for Lexer<'_> {
    type Item = (Lexeme, Range<usize>);

    fn next(&mut self) -> Option<Self::Item> {
        let closed = self.skip_gap();
        if closed && self.rest().is_empty() {
            return None;
        }
        let found = if closed { self.lexeme() } else { None };
        let (lexeme, length) = found.unwrap_or((Lexeme::Invalid, self.rest().len()));
        self.previous = Some((lexeme, self.at..self.at + length));
        self.at += length;
        self.previous.clone()
    }
}

/// A text's first lexeme, which tells the statements apart. Empty if it has none.
pub(crate) fn first_word(text: &[u8]) -> &[u8] {
    Lexer::new(text).next().map_or(&[], |(_, span)| &text[span])
}

/// The value of a string or of a name in backticks.
pub(super) fn unquote(quoted: &[u8]) -> Vec<u8> {
    let quote = quoted[0];
    let mut value = Vec::with_capacity(quoted.len());
    let mut bytes = quoted[1..quoted.len() - 1].iter().copied();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' if quote != b'`' => match bytes.next() {
                Some(b'0') => value.push(0),
                Some(b'b') => value.push(8),
                Some(b'n') => value.push(b'\n'),
                Some(b'r') => value.push(b'\r'),
                Some(b't') => value.push(b'\t'),
                Some(b'Z') => value.push(26),
                Some(wildcard @ (b'%' | b'_')) => value.extend([b'\\', wildcard]),
                other => value.extend(other),
            },
            _ if byte == quote => value.extend(bytes.next()),
            _ => value.push(byte),
        }
    }
    value
}

/// Where the statements of a text lie. There is always one, if only an empty one.
pub(crate) fn split(text: &[u8]) -> Vec<Range<usize>> {
    let whole = || std::iter::once(0..text.len()).collect();
    if !text.contains(&b';') {
        return whole();
    }
    let mut statements = Vec::new();
    let (mut start, mut empty) = (0, true);
    for (_, span) in Lexer::new(text) {
        let ends = &text[span.clone()] == b";";
        if ends {
            if !empty {
                statements.push(start..span.start);
            }
            if statements.len() > MOST_STATEMENTS {
                return whole();
            }
            start = span.end;
        }
        empty = ends;
    }
    if !empty || statements.is_empty() {
        statements.push(start..text.len());
    }
    statements
}
