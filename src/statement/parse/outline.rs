//! The simplified form of a SELECT or an UPDATE that sqlparser is given to parse.
//!
//! MySQL itself judges the syntax, so sqlparser gets a simpler query of the same shape. Operators
//! that it lacks, or ranks otherwise than MySQL does, are swapped for ones of the right rank, and
//! a function's arguments are cut down to their subqueries.

use std::collections::HashMap;
use std::sync::LazyLock;

use sqlparser::keywords::{ALL_KEYWORDS, ALL_KEYWORDS_INDEX, Keyword};
use sqlparser::tokenizer::{self, Location, Span, Token as Sql, TokenWithSpan};

use crate::error::Result;
use crate::statement::check::functions;
use crate::statement::lex::token::{
    Class, SET_OPERATORS, Token, closing, is_keyword, outermost, starts_clause, syntax_error,
};
use crate::statement::{Aggregate, Context};

/// Keywords of other dialects, which are plain names in MySQL.
const FOREIGN_KEYWORDS: &str = "anti apply array asof at cluster connect connect_by_root \
    distribute end_exec exclude format full global ilike isnull lambda list map match_condition \
    match_recognize minus notnull open operator output overlaps pivot prewhere prior qualify \
    returning sample semi settings similar sort start struct tablesample top unnest unpivot user \
    value view";

pub(super) fn outline(tokens: &[Token], context: &Context) -> Result<Vec<TokenWithSpan>> {
    let has_case = tokens.iter().any(|token| token.is("case"));
    let out = Vec::with_capacity(tokens.len());
    let mut outline = Outline { tokens, pipes_as_concat: context.pipes_as_concat, has_case, out };
    let clause = if is_keyword(tokens, 0, &["update"]) { Clause::Tables } else { Clause::Other };
    outline.outline(0, tokens.len(), clause)?;
    Ok(outline.out)
}

/// Where in a query a token stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clause {
    From,
    /// Among the tables of an UPDATE, or within parentheses around some of a FROM's tables.
    Tables,
    Other,
}

struct Outline<'a> {
    tokens: &'a [Token],
    pipes_as_concat: bool,
    has_case: bool,
    out: Vec<TokenWithSpan>,
}

impl Outline<'_> {
    fn push(&mut self, token: Sql, at: usize) {
        let location = Location::new(at as u64 + 1, 1);
        self.out.push(TokenWithSpan::new(token, Span::new(location, location)));
    }

    fn is(&self, at: usize, keywords: &[&str]) -> bool {
        is_keyword(self.tokens, at, keywords)
    }

    fn query(&mut self, at: usize, end: usize) -> Result<()> {
        self.outline(at, end, Clause::Other)
    }

    fn outline(&mut self, mut at: usize, end: usize, mut clause: Clause) -> Result<()> {
        while at < end {
            if self.is_call(at) {
                at = self.call(at)?;
            } else if self.is(at, &["("]) {
                at = self.parentheses(at, clause)?;
            } else if clause == Clause::Tables && self.is(at, &[","]) {
                // sqlparser takes no comma here. It becomes a RIGHT JOIN, which `analyze` draws no
                // conclusion from.
                self.push(Sql::make_keyword("RIGHT"), at);
                self.push(Sql::make_keyword("JOIN"), at);
            } else if let Some(token) = self.translate(at)? {
                if self.is(at, &["from"]) {
                    clause = Clause::From;
                } else if starts_clause(self.tokens, at) || self.is(at, &["set"]) {
                    clause = Clause::Other;
                }
                self.push(token, at);
            }
            at += 1;
        }
        Ok(())
    }

    /// Outlines a pair of parentheses, and returns the position of the closing one.
    fn parentheses(&mut self, open: usize, clause: Clause) -> Result<usize> {
        let close = closing(self.tokens, open);
        let tables = clause != Clause::Other
            && self.is(open - 1, &["update", "from", "join", "straight_join", ",", "("])
            && !self.holds_query(open);
        let mut inside = outermost(&self.tokens[open + 1..]);
        // sqlparser takes no parentheses around a single table.
        let kept = !tables || inside.any(|(_, it)| it.is_any(&[",", "join", "straight_join"]));
        if kept {
            self.push(Sql::LParen, open);
        }
        self.outline(open + 1, close, if tables { Clause::Tables } else { Clause::Other })?;
        if kept {
            self.push(Sql::RParen, close);
        }
        Ok(close)
    }

    /// Whether a built-in function is called here.
    fn is_call(&self, at: usize) -> bool {
        let Some(name) = self.tokens[at].name().filter(|_| self.is(at + 1, &["("])) else {
            return false;
        };
        let declares = at > 0 && self.is(at - 1, &["with", "recursive", "as"]);
        let has_list = || outermost(&self.tokens[at + 2..]).any(|(_, token)| token.is(","));
        !declares && (functions::is_function(name) || (self.is(at, &["interval"]) && has_list()))
    }

    /// Outlines a call, and returns the position of its closing parenthesis.
    fn call(&mut self, name: usize) -> Result<usize> {
        let close = closing(self.tokens, name + 1);
        self.push(plain_word(self.tokens[name].name().unwrap_or_default()), name);
        self.push(Sql::LParen, name + 1);
        if self.needs_arguments(name, close) {
            self.query(name + 2, close)?;
        } else {
            self.subqueries(name + 2, close)?;
        }
        self.push(Sql::RParen, close);
        Ok(close)
    }

    /// Whether the proxy looks at a call's arguments: a test for a tag can bound an UPDATE, and a
    /// simple aggregate of a column can be computed without the evaluator.
    fn needs_arguments(&self, name: usize, close: usize) -> bool {
        let is_column = || match &self.tokens[name + 2..close] {
            [column] => column.name().is_some() || column.is("*"),
            [table, dot, column] => dot.is(".") && table.name().and(column.name()).is_some(),
            _ => false,
        };
        self.is(name, &["has_tag", "find_in_set"])
            || (Aggregate::named(&self.tokens[name]).is_some() && is_column())
    }

    /// Outlines only the subqueries among some arguments, and checks the calls around them.
    fn subqueries(&mut self, mut at: usize, end: usize) -> Result<()> {
        let first = self.out.len();
        while at < end {
            let token = &self.tokens[at];
            if token.is("(") && self.holds_query(at) {
                if self.out.len() > first {
                    self.push(Sql::Comma, at);
                }
                let close = closing(self.tokens, at);
                self.query(at, close + 1)?;
                at = close;
            } else if self.is(at, &["select"]) {
                return Err(syntax_error(&self.tokens[at..]));
            } else if let Some(name) = token.name().filter(|_| self.is(at + 1, &["("]))
                && !functions::is_function(name)
                && !(token.class == Class::Word && functions::is_keyword(name))
            {
                return Err(functions::unknown(name));
            }
            at += 1;
        }
        Ok(())
    }

    fn holds_query(&self, open: usize) -> bool {
        let inside = &self.tokens[open + 1..];
        self.is(open + 1, &["select", "with", "values"])
            || outermost(inside).any(|(at, _)| is_keyword(inside, at, SET_OPERATORS))
    }

    fn translate(&self, at: usize) -> Result<Option<Sql>> {
        let token = &self.tokens[at];
        Ok(Some(match &token.class {
            Class::Word => return Ok(self.word(at)),
            Class::Name(name) => Sql::make_word(name, Some('`')),
            // sqlparser would keep no position for an alias that is a string, and would join one
            // to a bound string before it.
            Class::Text(alias)
                if at > 0
                    && (self.is(at - 1, &["as"])
                        || matches!(self.tokens[at - 1].class, Class::Text(_))) =>
            {
                Sql::make_word(alias, Some('`'))
            }
            Class::Text(_) => Sql::SingleQuotedString(String::new()),
            Class::Integer(_) | Class::Literal => Sql::Number("0".into(), false),
            Class::Symbol => match token.shown() {
                "," => Sql::Comma,
                "." => Sql::Period,
                "=" | ":=" => Sql::Eq,
                "<=>" => Sql::Spaceship,
                "<>" | "!=" => Sql::Neq,
                "<" => Sql::Lt,
                ">" => Sql::Gt,
                "<=" => Sql::LtEq,
                ">=" => Sql::GtEq,
                "*" => Sql::Mul,
                "||" if !self.pipes_as_concat => Sql::make_keyword("OR"),
                "&&" => Sql::make_keyword("AND"),
                // All the others bind tighter than a comparison, which is all that matters here.
                _ => Sql::Minus,
            },
            Class::Variable | Class::Placeholder => return Err(syntax_error(&self.tokens[at..])),
        }))
    }

    fn word(&self, at: usize) -> Option<Sql> {
        let word = self.tokens[at].shown();
        let after = |keywords| at > 0 && self.is(at - 1, keywords);
        if after(&["."]) || self.is(at + 1, &["."]) {
            return Some(plain_word(word));
        }
        Some(match word.to_ascii_lowercase().as_str() {
            // Where `a XOR b` holds, so does `a OR b`, and both rank below AND.
            "xor" => Sql::make_keyword("OR"),
            "binary" if after(&["collate"]) => plain_word(word),
            "binary" | "div" | "mod" => Sql::Minus,
            "sounds" if self.is(at + 1, &["like"]) => return None,
            // Elsewhere these two are names, as MySQL does not reserve them.
            "offset" if !(at >= 2 && self.is(at - 2, &["limit"])) => plain_word(word),
            "end" if !self.has_case => plain_word(word),
            // sqlparser would drop `LIMIT ALL` without a trace, and MySQL refuses it.
            "all" if after(&["limit"]) => plain_word(word),
            "distinctrow" => Sql::make_keyword("DISTINCT"),
            "year_month" | "day_hour" | "day_minute" | "day_second" | "day_microsecond"
            | "hour_minute" | "hour_second" | "hour_microsecond" | "minute_second"
            | "minute_microsecond" | "second_microsecond" => Sql::make_keyword("DAY"),
            lower => word_as(word, keyword(lower)),
        })
    }
}

/// The keyword that sqlparser has for a word in lower case, unless it is a foreign one.
fn keyword(word: &str) -> Keyword {
    static KEYWORDS: LazyLock<HashMap<String, Keyword>> = LazyLock::new(|| {
        let words = ALL_KEYWORDS.iter().map(|word| word.to_ascii_lowercase());
        let mut keywords: HashMap<_, _> = words.zip(ALL_KEYWORDS_INDEX.iter().copied()).collect();
        FOREIGN_KEYWORDS.split(' ').for_each(|foreign| _ = keywords.remove(foreign));
        keywords
    });
    KEYWORDS.get(word).copied().unwrap_or(Keyword::NoKeyword)
}

fn plain_word(word: &str) -> Sql {
    word_as(word, Keyword::NoKeyword)
}

fn word_as(word: &str, keyword: Keyword) -> Sql {
    Sql::Word(tokenizer::Word { value: word.into(), quote_style: None, keyword })
}
