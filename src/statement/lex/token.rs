//! A statement as a list of tokens, each with the SQL that stands for it on the evaluator.
//!
//! A query is passed on token by token and never printed from a tree, so that it means to MySQL
//! what it meant to the client. Comments and optimizer hints are dropped.

use std::borrow::Cow;

use super::lexer::{Lexeme, Lexer, is_space, unquote};
use crate::error::{Error, Kind, Result, bail, excerpt};
use crate::sql;
use crate::statement::Context;

/// MySQL takes quadratic time to join `'a' 'b' ...`, while it parses and so beyond any time limit.
const MOST_ADJACENT_STRINGS: usize = 32;

pub(crate) const QUERY_STARTS: &[&str] = &["select", "with", "table", "values"];
pub(crate) const SET_OPERATORS: &[&str] = &["union", "except", "intersect"];
/// The words that may stand between SELECT and its first item.
pub(crate) const MODIFIERS: &[&str] = &[
    "all",
    "distinct",
    "distinctrow",
    "high_priority",
    "straight_join",
    "sql_small_result",
    "sql_big_result",
    "sql_buffer_result",
    "sql_no_cache",
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Class {
    Word,
    /// A name in backticks, with its value.
    Name(String),
    /// A string, with its value.
    Text(String),
    /// A whole number.
    Integer(i128),
    /// Any other literal. Its value is MySQL's business.
    Literal,
    Variable,
    Placeholder,
    Symbol,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub class: Class,
    pub sql: String,
    /// The white space before it.
    pub gap: Cow<'static, str>,
    /// What the client wrote, where `sql` is something else.
    pub original: Option<String>,
    /// Whether the proxy added it. An error never quotes such a token.
    pub made_up: bool,
}

impl Token {
    /// A token of the proxy's own making.
    pub fn new(class: Class, sql: &str) -> Self {
        Self { class, sql: sql.to_owned(), gap: " ".into(), original: None, made_up: true }
    }

    /// Words and symbols of the proxy's own making, from a text with spaces between them.
    pub fn phrase(text: &str) -> impl Iterator<Item = Self> {
        text.split(' ').map(|part| match part.starts_with(char::is_alphabetic) {
            true => Self::new(Class::Word, part),
            false => Self::new(Class::Symbol, part),
        })
    }

    /// Whether this is the keyword or symbol.
    #[inline]
    pub fn is(&self, text: &str) -> bool {
        self.keyword().is_some_and(|keyword| keyword.eq_ignore_ascii_case(text))
    }

    #[inline]
    pub fn is_any(&self, texts: &[&str]) -> bool {
        self.keyword().is_some_and(|it| texts.iter().any(|text| it.eq_ignore_ascii_case(text)))
    }

    /// The keyword or symbol that this may be.
    fn keyword(&self) -> Option<&str> {
        matches!(self.class, Class::Word | Class::Symbol).then(|| self.shown())
    }

    /// Whether this is a word that a query can begin with.
    pub fn starts_query(&self) -> bool {
        self.is_any(QUERY_STARTS)
    }

    /// The identifier that this may be.
    pub fn name(&self) -> Option<&str> {
        match &self.class {
            Class::Word => Some(self.shown()),
            Class::Name(name) => Some(name),
            _ => None,
        }
    }

    /// Whether this is a user variable whose value has not been put in.
    pub fn is_user_variable(&self) -> bool {
        self.class == Class::Variable && !self.sql.starts_with("@@")
    }

    /// Whether this may be the column.
    pub fn names(&self, column: &str) -> bool {
        self.name().is_some_and(|name| name.eq_ignore_ascii_case(column))
    }

    /// The token as the client wrote it.
    pub fn shown(&self) -> &str {
        self.original.as_deref().unwrap_or(&self.sql)
    }

    /// Passes on other SQL in the token's place.
    pub fn replace(&mut self, sql: impl Into<String>) {
        let previous = std::mem::replace(&mut self.sql, sql.into());
        self.original.get_or_insert(previous);
    }

    /// Appends the next token to what the client wrote, so that this one can stand for both.
    pub fn absorb(&mut self, next: &Self) {
        self.original.get_or_insert_with(|| self.sql.clone()).extend([&next.gap, next.shown()]);
    }
}

/// The tokens as the client wrote them.
pub(crate) fn shown(tokens: &[Token]) -> String {
    let text: String = tokens.iter().flat_map(|token| [&token.gap, token.shown()]).collect();
    text.trim_start().to_owned()
}

/// Error 1064, pointing at the first of these tokens.
pub(crate) fn syntax_error(rest: &[Token]) -> Error {
    let written = rest.iter().take(40).take_while(|token| !token.made_up).count();
    match &rest[..written] {
        [] => Kind::Syntax.error("You have an error in your SQL syntax: something is missing."),
        near => error_near(&shown(near)),
    }
}

fn error_near(text: &str) -> Error {
    Kind::Syntax.error(format!("You have an error in your SQL syntax near '{}'.", excerpt(text)))
}

/// The position of the parenthesis that closes the one at `open`.
pub(crate) fn closing(tokens: &[Token], open: usize) -> usize {
    let mut depth = 0;
    let closes = |token: &Token| {
        depth += isize::from(token.is("(")) - isize::from(token.is(")"));
        depth == 0
    };
    open + tokens[open..].iter().position(closes).unwrap_or(tokens.len() - open - 1)
}

/// The tokens outside all parentheses, with their positions. It ends at a `)` that closes nothing.
pub(crate) fn outermost(tokens: &[Token]) -> impl Iterator<Item = (usize, &Token)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let at = next;
        let token = tokens.get(at).filter(|token| !token.is(")"))?;
        next = 1 + if token.is("(") { closing(tokens, at) } else { at };
        Some((at, token))
    })
}

/// Splits at the commas outside all parentheses.
pub(crate) fn split_list(tokens: &[Token]) -> Vec<&[Token]> {
    let commas = outermost(tokens).filter(|(_, token)| token.is(",")).map(|(at, _)| at);
    let mut start = 0;
    let cut = |end: usize| &tokens[std::mem::replace(&mut start, end + 1)..end];
    commas.chain([tokens.len()]).map(cut).collect()
}

/// Whether the token at `at` is this keyword, and not a column's name after a dot.
#[inline]
pub(crate) fn is_keyword(tokens: &[Token], at: usize, keywords: &[&str]) -> bool {
    tokens.get(at).is_some_and(|token| token.is_any(keywords))
        && !(at > 0 && tokens[at - 1].is("."))
}

/// Whether the token at `at` begins a clause of a query, and so ends the clause before it.
pub(crate) fn starts_clause(tokens: &[Token], at: usize) -> bool {
    const CLAUSES: &[&str] =
        &["select", "from", "where", "group", "having", "window", "order", "limit"];
    tokens[at].class == Class::Word
        && (is_keyword(tokens, at, CLAUSES) || is_keyword(tokens, at, SET_OPERATORS))
}

/// The position of a keyword's first use outside all parentheses.
pub(crate) fn find_keyword(tokens: &[Token], keyword: &str) -> Option<usize> {
    outermost(tokens).map(|(at, _)| at).find(|&at| is_keyword(tokens, at, &[keyword]))
}

/// Most statements have no more tokens than this.
const USUAL_TOKENS: usize = 64;

/// A statement's tokens, with balanced parentheses.
pub(crate) struct Tokens {
    pub list: Vec<Token>,
    pub has_versioned_comment: bool,
}

pub(crate) fn tokenize(text: &[u8], context: &Context) -> Result<Tokens> {
    let Context { charset, limits, .. } = context;
    let mut lexer = Lexer::new(text);
    let mut list: Vec<Token> = Vec::with_capacity(USUAL_TOKENS.min(text.len()));
    let (mut end, mut depth, mut strings) = (0, 0_usize, 0);
    for (count, (lexeme, span)) in lexer.by_ref().enumerate() {
        if count == limits.tokens {
            bail!(StatementTooLarge, "The statement has more than {count} tokens (limits.tokens).");
        }
        let gap: Cow<str> = match &text[std::mem::replace(&mut end, span.end)..span.start] {
            [] => "".into(),
            gap if gap == b" " || !gap.iter().copied().all(is_space) => " ".into(),
            gap => String::from_utf8_lossy(gap).into_owned().into(),
        };
        let near = || error_near(&String::from_utf8_lossy(&text[span.start..]));
        let raw = &text[span.clone()];
        match raw {
            b"(" => depth += 1,
            b")" => depth = depth.checked_sub(1).ok_or_else(near)?,
            _ => {}
        }
        if depth > limits.nesting {
            let limit = limits.nesting;
            bail!(StatementTooLarge, "Parentheses nest more than {limit} deep (limits.nesting).");
        }
        strings = if lexeme == Lexeme::String { strings + 1 } else { 0 };
        if strings > MOST_ADJACENT_STRINGS {
            bail!(
                StatementTooLarge,
                "More than {MOST_ADJACENT_STRINGS} strings stand side by side. Join them."
            );
        }
        let decoded = charset.decode(raw);
        let value = || charset.decode(&unquote(raw)).map(Cow::into_owned).unwrap_or_default();
        let transcoded = decoded.as_ref().is_some_and(|text| text.as_bytes() != raw);
        let introduced = list.last().is_some_and(|previous| is_introducer(previous, &gap));
        let class = match lexeme {
            Lexeme::Invalid if raw.starts_with(b"{") => {
                bail!(NotSupported, "ODBC escapes in braces are not supported. Use MySQL's syntax.")
            }
            Lexeme::Invalid => return Err(near()),
            // Bytes that are no text in the connection's character set are passed on as bytes.
            Lexeme::String if decoded.is_none() || (introduced && transcoded) => {
                let original = Some(String::from_utf8_lossy(raw).into_owned());
                let sql = format!(" {}", sql::hex(&unquote(raw)));
                push(
                    &mut list,
                    Token { class: Class::Literal, sql, gap, original, made_up: false },
                    introduced,
                );
                continue;
            }
            Lexeme::String => Class::Text(value()),
            Lexeme::Name => Class::Name(value()),
            Lexeme::Word => Class::Word,
            Lexeme::Number => {
                String::from_utf8_lossy(raw).parse().map_or(Class::Literal, Class::Integer)
            }
            Lexeme::Bits => Class::Literal,
            Lexeme::Variable => Class::Variable,
            Lexeme::Placeholder => Class::Placeholder,
            Lexeme::Symbol => Class::Symbol,
        };
        let Some(sql) = decoded.map(Cow::into_owned) else {
            bail!(InvalidText, "A name is not valid in the connection's character set.");
        };
        let introduced = introduced && matches!(lexeme, Lexeme::String | Lexeme::Bits);
        push(&mut list, Token { class, sql, gap, original: None, made_up: false }, introduced);
    }
    if depth > 0 {
        return Err(syntax_error(&[]));
    }
    while list.pop_if(|token| token.is(";")).is_some() {}
    if let Some(at) = list.iter().position(|token| token.is(";")) {
        return Err(syntax_error(&list[at..]).and("Send one statement at a time."));
    }
    Ok(Tokens { list, has_versioned_comment: lexer.saw_versioned_comment })
}

/// Whether a word names the character set of the string after it: `_binary 'a'` or `N'a'`.
fn is_introducer(word: &Token, gap: &str) -> bool {
    word.class == Class::Word && (word.sql.starts_with('_') || (word.is("n") && gap.is_empty()))
}

/// Adds a token. A literal is one token with its introducer, and with the strings that follow it.
fn push(list: &mut Vec<Token>, mut token: Token, introduced: bool) {
    // As in a shell, the tablet of `VReplicationExec 'zone1-100' 'select 1'` is a string apart.
    let is_tablet = matches!(&list[..], [.., verb, _] if verb.is("vreplicationexec"));
    let continues = |previous: &&mut Token| {
        let string = previous.class != Class::Variable && previous.sql.ends_with(['\'', '"']);
        introduced || (string && !is_tablet && matches!(token.class, Class::Text(_)))
    };
    let Some(previous) = list.last_mut().filter(continues) else {
        return list.push(token);
    };
    let utf8 = introduced && previous.is("_utf8mb4");
    if introduced && previous.is("n") && token.class == Class::Literal {
        previous.replace("_utf8mb3");
    }
    if previous.original.is_some() || token.original.is_some() {
        previous.absorb(&token);
    }
    previous.sql.extend([&token.gap, token.sql.as_str()]);
    match (&mut previous.class, &mut token.class) {
        (Class::Text(value), Class::Text(more)) => value.push_str(more),
        (class, Class::Text(value)) if utf8 => *class = Class::Text(std::mem::take(value)),
        (class, _) => *class = Class::Literal,
    }
}
