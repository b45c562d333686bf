//! Reads the short statements, which sqlparser lacks or reads loosely, token by token.

use crate::error::{Error, Result};
use crate::statement::TableName;
use crate::statement::lex::token::{Class, Token, syntax_error};

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub rest: &'a [Token],
}

impl<'a> Cursor<'a> {
    pub fn new(tokens: &'a [Token]) -> Self {
        Self { rest: tokens }
    }

    pub fn error(&self) -> Error {
        syntax_error(self.rest)
    }

    /// Takes the next token if `read` makes something of it.
    pub fn take<T>(&mut self, read: impl FnOnce(&'a Token) -> Option<T>) -> Result<T> {
        let value = self.rest.first().and_then(read).ok_or_else(|| self.error())?;
        self.rest = &self.rest[1..];
        Ok(value)
    }

    /// Takes all these keywords, with spaces between them, or none.
    pub fn eat(&mut self, phrase: &str) -> bool {
        let mut rest = self.rest.iter();
        let found = phrase.split(' ').all(|word| rest.next().is_some_and(|token| token.is(word)));
        if found {
            self.rest = rest.as_slice();
        }
        found
    }

    /// Takes the first of these phrases that comes next.
    pub fn eat_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.error()) }
    }

    /// Requires the end of the statement.
    pub fn end(&self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(self.error()) }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        self.take(Token::name)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        self.take(|token| match &token.class {
            Class::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    pub fn name_or_text(&mut self) -> Result<&'a str> {
        self.name().or_else(|_| self.text())
    }

    pub fn count(&mut self) -> Result<u64> {
        self.take(|token| match token.class {
            Class::Integer(count) => count.try_into().ok(),
            _ => None,
        })
    }

    /// `table` or `database.table`.
    pub fn table(&mut self) -> Result<TableName> {
        let first = self.name()?.to_owned();
        Ok(match self.eat(".") {
            true => TableName { schema: Some(first), name: self.name()?.to_owned() },
            false => TableName { schema: None, name: first },
        })
    }

    /// One argument as a shell would take it: a string, or tokens with no space between them, such
    /// as `zone1-300` or `customer/-80`.
    pub fn argument(&mut self) -> Result<String> {
        let mut argument = String::new();
        loop {
            argument += self.take(|token| match &token.class {
                Class::Name(value) | Class::Text(value) => Some(value.as_str()),
                _ => Some(token.shown()),
            })?;
            let touches =
                |next: &Token| next.gap.is_empty() && !matches!(next.class, Class::Text(_));
            if !self.rest.first().is_some_and(touches) {
                return Ok(argument);
            }
        }
    }
}
