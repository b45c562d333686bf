//! Reads expressions from tokens. Operators are not ranked: only their operands' sizes matter.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{CallShape, Growth, Over, QueryId, SelectShape, ValueShape, with_stack};
use crate::statement::token::{Class, Token, closing, is_keyword, outermost};
use crate::statement::{ColumnName, functions};

/// Reads the expressions of one SELECT.
pub(super) struct ValueReader<'a> {
    pub tokens: &'a [Token],
    /// The queries that have been read, by the position of their first token.
    pub subqueries: &'a BTreeMap<usize, Subquery>,
    /// Takes note of the aggregates and windows.
    pub select: &'a mut SelectShape,
}

#[derive(Clone, Copy)]
pub(super) enum Subquery {
    Expression(QueryId),
    /// One that a FROM has taken.
    Table,
}

/// Splits at the keywords or symbols that are outside all parentheses.
pub(super) fn split(tokens: &[Token], range: Range<usize>, at_any: &[&str]) -> Vec<Range<usize>> {
    if range.is_empty() {
        return Vec::new();
    }
    let outside = outermost(&tokens[range.clone()]).map(|(offset, _)| range.start + offset);
    let ends = outside.filter(|at| is_keyword(tokens, *at, at_any)).chain([range.end]);
    let mut start = range.start;
    ends.map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
}

impl ValueReader<'_> {
    /// The keys of a GROUP BY, an ORDER BY or a window.
    pub fn keys(&mut self, range: Range<usize>) -> Vec<ValueShape> {
        const BETWEEN_KEYS: &[&str] = &[",", "partition", "order", "by", "asc", "desc"];
        let keys = split(self.tokens, range, BETWEEN_KEYS).into_iter();
        let mut key = |key: Range<usize>| match self.value(key.clone()) {
            // Only a number as it is written is a position. Any other constant is no key at all.
            ValueShape::Integer(_) if self.tokens[key.start].sql.parse::<u64>().is_err() => {
                ValueShape::Bytes(0.0)
            }
            value => value,
        };
        keys.filter(|it| !it.is_empty()).map(&mut key).collect()
    }

    pub fn value(&mut self, range: Range<usize>) -> ValueShape {
        let tokens = self.tokens;
        // A size is often written as `1 << 20`.
        if let [left, shift, right] = &tokens[range.clone()]
            && let (Class::Integer(left), Class::Integer(right)) = (&left.class, &right.class)
            && shift.is("<<")
            && *left >= 0
        {
            return ValueShape::Integer(*left as f64 * (*right as f64).exp2());
        }
        if range.len() == 1
            && let (Some(only), _) = self.operand(range.start, range.end)
        {
            return only;
        }
        let (mut operands, mut outside) = (Vec::new(), Vec::new());
        let (mut at, mut literal_bytes) = (range.start, 0.0);
        while at < range.end {
            let token = &tokens[at];
            outside.push(token);
            let (operand, end) = with_stack(|| self.operand(at, range.end));
            match operand {
                // A long list of literals is summed as it is read.
                Some(ValueShape::Bytes(bytes)) => literal_bytes += bytes,
                operand => operands.extend(operand),
            }
            at = end;
        }
        if literal_bytes > 0.0 || operands.is_empty() {
            operands.push(ValueShape::Bytes(literal_bytes));
        }
        if outside.len() == 1
            && let Some(only) = operands.pop()
        {
            return only;
        }
        call(String::new(), Growth::of_operators(&outside), operands, Over::Row)
    }

    /// The operand that begins at a token, unless that is an operator, and where it ends.
    fn operand(&mut self, at: usize, end: usize) -> (Option<ValueShape>, usize) {
        let tokens = &self.tokens[..end];
        let token = &tokens[at];
        let value = match &token.class {
            Class::Integer(number) => ValueShape::Integer(number.unsigned_abs() as f64),
            Class::Symbol if token.is("(") => {
                let close = closing(tokens, at);
                let value = match self.subqueries.get(&(at + 1)) {
                    Some(Subquery::Expression(query)) => Some(ValueShape::Subquery(*query)),
                    Some(Subquery::Table) => None,
                    None => Some(self.value(at + 1..close)),
                };
                return (value, close + 1);
            }
            Class::Symbol => return (None, at + 1),
            Class::Word if is_keyword(tokens, at, &["select"]) => unknown("SELECT"),
            Class::Word if is_keyword(tokens, at, &["case"]) => return self.case(at, end),
            Class::Word | Class::Name(_) => return self.named(at, end),
            // Whatever is joined to such a string is converted to its wide characters.
            Class::Literal if is_wide(&token.sql) => unknown("a UTF-16 or UTF-32 string"),
            _ => literal(token),
        };
        (Some(value), at + 1)
    }

    /// A CASE, which is as long as its longest result. Its tests are computed, and add nothing.
    fn case(&mut self, at: usize, end: usize) -> (Option<ValueShape>, usize) {
        let tokens = &self.tokens[..end];
        let (mut parts, mut start, mut depth) = (Vec::new(), at, 0_usize);
        for next in outermost(&tokens[at..]).map(|(offset, _)| at + offset) {
            let is = |keywords| is_keyword(tokens, next, keywords);
            if depth == 1 && is(&["when", "then", "else", "end"]) {
                parts.push(std::mem::replace(&mut start, next)..next);
            }
            depth = depth + usize::from(is(&["case"])) - usize::from(is(&["end"]));
            if depth == 0 {
                break;
            }
        }
        let part = |part: Range<usize>| match self.value(part.start + 1..part.end) {
            result if tokens[part.start].is_any(&["then", "else"]) => result,
            test => call(String::new(), Growth::Scalar, vec![test], Over::Row),
        };
        let parts = parts.into_iter().map(part).collect();
        (Some(call(String::new(), Growth::Choice, parts, Over::Row)), start + 1)
    }

    /// A call, a type with its length, or a column.
    fn named(&mut self, at: usize, end: usize) -> (Option<ValueShape>, usize) {
        let tokens = &self.tokens[..end];
        let word = tokens[at].name().unwrap_or_default();
        if let [_, open, length, close, ..] = &tokens[at..]
            && let Class::Integer(length) = length.class
            && (open.is("(") && close.is(")"))
            && tokens[at].is_any(&["binary", "char", "nchar", "character"])
        {
            return (Some(ValueShape::Bytes(length.unsigned_abs() as f64 + 4.0)), at + 4);
        }
        if is_keyword(tokens, at + 1, &["("]) && functions::is_function(word) {
            let (call, end) = self.call(at, end);
            return (Some(call), end);
        }
        let mut last = at;
        while tokens.get(last + 2).is_some_and(|it| tokens[last + 1].is(".") && it.name().is_some())
        {
            last += 2;
        }
        let part = |at: usize| tokens[at].name().unwrap_or_default();
        let table = (last > at).then(|| part(last - 2).to_owned());
        let name = part(last).to_ascii_lowercase();
        (Some(ValueShape::Name(ColumnName { table, name, position: Some(last) })), last + 1)
    }

    fn call(&mut self, at: usize, end: usize) -> (ValueShape, usize) {
        let tokens = &self.tokens[..end];
        let name = tokens[at].name().unwrap_or_default().to_ascii_lowercase();
        let close = closing(tokens, at + 1);
        let inside = at + 2..close;
        let aggregates = functions::is_aggregate(&name);
        let separators: &[&str] =
            if aggregates { &[",", "distinct", "order", "by", "asc", "desc"] } else { &[","] };
        let mut parts = split(tokens, inside.clone(), separators);
        parts.retain(|part| !part.is_empty());
        let slices: Vec<_> = parts.iter().map(|part| &tokens[part.clone()]).collect();
        let growth = Growth::of(&name, &slices);
        let arguments = parts.into_iter().map(|part| self.value(part)).collect();

        let mut end = close + 1;
        if aggregates && is_keyword(tokens, end, &["respect"]) {
            end += 2;
        }
        let over = if !aggregates {
            Over::Row
        } else if is_keyword(tokens, end, &["over"]) {
            end = self.window(end + 1);
            Over::Window
        } else {
            let sorted = split(tokens, inside, &["distinct", "order"]).len() > 1;
            self.select.sorts_groups |=
                sorted || matches!(growth, Growth::JsonOfRows | Growth::TextOfRows);
            if sorted { Over::SortedGroup } else { Over::Group }
        };
        (call(name, growth, arguments, over), end)
    }

    /// Reads what follows OVER, and returns where that ends.
    fn window(&mut self, at: usize) -> usize {
        self.select.windows += 1;
        if !is_keyword(self.tokens, at, &["("]) {
            return at + 1;
        }
        let close = closing(self.tokens, at);
        let keys = self.keys(at + 1..close);
        self.select.sort_keys.extend(keys);
        close + 1
    }
}

fn call(name: String, growth: Growth, arguments: Vec<ValueShape>, over: Over) -> ValueShape {
    ValueShape::Call(Box::new(CallShape { name, growth, arguments, over }))
}

fn unknown(what: &str) -> ValueShape {
    call(what.into(), Growth::Unknown, Vec::new(), Over::Row)
}

/// Drivers may send a count as text. A `?` stands only in a statement that is
/// being prepared, and not run.
fn literal(token: &Token) -> ValueShape {
    const LONGEST_COUNT: usize = 10;
    match &token.class {
        _ if token.sql.trim() == "?" => ValueShape::Integer(0.0),
        Class::Text(text) => match text.parse::<u32>() {
            Ok(count) if text.len() <= LONGEST_COUNT => ValueShape::Integer(count.into()),
            _ => ValueShape::Bytes(text.len() as f64),
        },
        _ => ValueShape::Bytes(token.sql.len() as f64),
    }
}

fn is_wide(literal: &str) -> bool {
    let is = |prefix: &&str| literal.get(..5).is_some_and(|it| it.eq_ignore_ascii_case(prefix));
    ["_utf1", "_utf3", "_ucs2"].iter().any(is)
}
