//! Recognizes a SELECT so plain that the proxy may answer it without the evaluator: columns,
//! constants and simple aggregates from at most one table, grouped and ordered by columns. The
//! planner judges its WHERE.

use super::ColumnName;
use super::cursor::Cursor;
use super::token::{Class, Token, outermost, shown};
use crate::error::Result;
use crate::row::Value;

#[derive(Debug)]
pub(crate) struct Plain {
    pub items: Vec<Item>,
    pub group: Vec<ColumnName>,
    /// Each column with whether it descends.
    pub order: Vec<(ColumnName, bool)>,
    pub offset: u64,
    pub limit: Option<u64>,
}

#[derive(Debug)]
pub(crate) enum Item {
    /// `*`, or `table.*`.
    All(Option<String>),
    Column {
        column: ColumnName,
        heading: String,
    },
    Constant {
        value: Value,
        heading: String,
    },
    /// A column of `None` is `*`.
    Aggregate {
        aggregate: Aggregate,
        column: Option<ColumnName>,
        heading: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aggregate {
    Count,
    Sum,
    Min,
    Max,
}

impl Plain {
    pub(super) fn recognize(tokens: &[Token]) -> Option<Self> {
        let mut cursor = Cursor::new(tokens);
        cursor.expect("select").ok()?;
        let items = list(&mut cursor, item)?;
        if items.iter().skip(1).any(|item| matches!(item, Item::All(None))) {
            return None;
        }
        if cursor.eat("from") {
            cursor.table().ok()?;
            if cursor.eat("as") || !cursor.rest.first().is_none_or(is_clause) {
                cursor.name().ok()?;
            }
            if cursor.eat("where") {
                let rest = cursor.rest;
                let end = outermost(rest).find(|(_, token)| is_clause(token));
                cursor.rest = &rest[end.map_or(rest.len(), |(at, _)| at)..];
            }
        }
        let group_key = |cursor: &mut Cursor| Some(column(cursor)?.0);
        let group = if cursor.eat("group by") { list(&mut cursor, group_key)? } else { Vec::new() };
        let order = if cursor.eat("order by") { list(&mut cursor, sort_key)? } else { Vec::new() };
        let (offset, limit) = parse_limit(&mut cursor).ok()?;
        cursor.rest.is_empty().then_some(Self { items, group, order, offset, limit })
    }
}

/// An optional LIMIT, as its offset and its count.
pub(super) fn parse_limit(cursor: &mut Cursor) -> Result<(u64, Option<u64>)> {
    if !cursor.eat("limit") {
        return Ok((0, None));
    }
    let first = cursor.count()?;
    Ok(match cursor.eat_any(&[",", "offset"]) {
        Some(",") => (first, Some(cursor.count()?)),
        Some(_) => (cursor.count()?, Some(first)),
        None => (0, Some(first)),
    })
}

fn is_clause(token: &Token) -> bool {
    const CLAUSES: &[&str] = &[
        "where",
        "group",
        "having",
        "window",
        "order",
        "limit",
        "offset",
        "fetch",
        "union",
        "except",
        "intersect",
    ];
    token.is_any(CLAUSES)
}

fn list<T>(cursor: &mut Cursor, item: fn(&mut Cursor) -> Option<T>) -> Option<Vec<T>> {
    let mut items = vec![item(cursor)?];
    while cursor.eat(",") {
        items.push(item(cursor)?);
    }
    Some(items)
}

/// A column, and its name as written. `*` is a column here.
fn column<'a>(cursor: &mut Cursor<'a>) -> Option<(ColumnName, &'a str)> {
    let part =
        |cursor: &mut Cursor<'a>| if cursor.eat("*") { Some("*") } else { cursor.name().ok() };
    let first = part(cursor)?;
    let (table, name) =
        if cursor.eat(".") { (Some(first.into()), part(cursor)?) } else { (None, first) };
    Some((ColumnName { table, name: name.to_ascii_lowercase() }, name))
}

fn item(cursor: &mut Cursor) -> Option<Item> {
    let heading = |cursor: &mut Cursor, written: &str| match cursor.eat("as") {
        true => cursor.name_or_text().ok().filter(|alias| alias.len() < 64).map(str::to_owned),
        false => Some(written.to_owned()),
    };
    let first = cursor.rest.first()?;
    let value = match &first.class {
        Class::Integer(number) if first.sql.contains("UNSIGNED") => {
            Value::UInt((*number).try_into().ok()?)
        }
        Class::Integer(number) => i64::try_from(*number)
            .map(Value::Int)
            .or(u64::try_from(*number).map(Value::UInt))
            .ok()?,
        Class::Text(text) if first.original.is_some() => text.as_str().into(),
        Class::Literal if first.sql.trim() == "NULL" => Value::NULL,
        Class::Name(name) if name == "*" => return None,
        _ if cursor.rest.get(1).is_some_and(|next| next.is("(") && next.gap.is_empty()) => {
            let start = cursor.rest;
            let (aggregate, column) = aggregate(cursor)?;
            let written = shown(&start[..start.len() - cursor.rest.len()]);
            return Some(Item::Aggregate {
                aggregate,
                column,
                heading: heading(cursor, &written)?,
            });
        }
        _ => {
            return Some(match column(cursor)? {
                (column, "*") => Item::All(column.table),
                (column, written) => Item::Column { column, heading: heading(cursor, written)? },
            });
        }
    };
    cursor.rest = &cursor.rest[1..];
    Some(Item::Constant { value, heading: heading(cursor, first.shown())? })
}

fn aggregate(cursor: &mut Cursor) -> Option<(Aggregate, Option<ColumnName>)> {
    use Aggregate::*;
    if cursor.eat("count ( * )") {
        return Some((Count, None));
    }
    let calls = [("count (", Count), ("sum (", Sum), ("min (", Min), ("max (", Max)];
    let (_, aggregate) = calls.into_iter().find(|(call, _)| cursor.eat(call))?;
    let (column, _) = column(cursor)?;
    cursor.eat(")").then_some((aggregate, Some(column)))
}

fn sort_key(cursor: &mut Cursor) -> Option<(ColumnName, bool)> {
    let (column, _) = column(cursor)?;
    Some((column, cursor.eat_any(&["asc", "desc"]) == Some("desc")))
}
