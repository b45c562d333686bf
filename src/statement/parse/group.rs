//! `WORKFLOW keyspace.name <verb>` and `WORKFLOWS TAGGED 'tag' <verb>`, either with `EXCEPT SHARD`.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use super::move_tables::{MoveTables, new_name};
use super::update;
use crate::catalog::views::View;
use crate::cluster::Role;
use crate::error::{Result, bail, excerpt};
use crate::statement::lex::token::{self, Class, Token};
use crate::statement::{Context, Parameters, Query, Statement, Write};
use crate::stream::Column;

const EXPIRY: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(365 * 24);
const DEFAULT_EXPIRY: Duration = Duration::from_hours(1);
const TIMEOUT: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_hours(24);
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
/// The checks that DESPITE can waive.
const WAIVABLE: [&str; 5] = ["vdiff", "schema", "sequence", "foreign key", "way back"];

/// The subject of a verb: one workflow, or all that have a tag.
#[derive(Debug)]
pub(crate) struct Group {
    pub selector: Selector,
    /// The shards to leave out, as `keyspace/shard`.
    pub except: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Selector {
    Named { keyspace: Option<String>, name: String },
    Tagged(String),
}

/// START, STOP or TAGS: one value for every stream of the members.
#[derive(Debug)]
pub(crate) struct GroupWrite {
    pub group: Group,
    pub column: Column,
    pub value: String,
}

/// The other verbs.
#[derive(Debug)]
pub(crate) enum Verb {
    View(View),
    Wait(Box<Wait>),
    Act(Action),
}

/// What an operation is to do for each member. The journal stores it, by these names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    Throttle { ratio: f64, expire: Duration },
    Unthrottle,
    Vdiff,
    VdiffStop,
    Switch(Switch),
    Complete { despite: Vec<String> },
    Merge { into: String },
    MoveTables(MoveTables),
}

/// SWITCH TRAFFIC or REVERSE TRAFFIC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Switch {
    pub direction: Direction,
    pub reads_only: bool,
    pub one_by_one: bool,
    /// The names of the checks to waive.
    pub despite: Vec<String>,
}

/// The way that traffic is to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Direction {
    /// To the workflow's target.
    Forward,
    Back,
}

impl Direction {
    pub fn opposite(self) -> Self {
        if self == Self::Forward { Self::Back } else { Self::Forward }
    }

    pub fn verb(self) -> &'static str {
        if self == Self::Forward { "SWITCH TRAFFIC" } else { "REVERSE TRAFFIC" }
    }
}

/// `WAIT UNTIL`.
#[derive(Debug)]
pub(crate) struct Wait {
    /// For each row of `vrproxy.progress`, its keyspace and name, and 1 if the condition holds.
    pub condition: Query,
    pub timeout: Duration,
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Throttle { .. } => "THROTTLE",
            Self::Unthrottle => "UNTHROTTLE",
            Self::Vdiff => "VDIFF",
            Self::VdiffStop => "VDIFF STOP",
            Self::Switch(it) => it.direction.verb(),
            Self::Complete { .. } => "COMPLETE",
            Self::Merge { .. } => "MERGE",
            Self::MoveTables(_) => "MOVE TABLES",
        }
    }

    pub fn is_cutover(&self) -> bool {
        matches!(self, Self::Switch(_) | Self::Complete { .. })
    }

    /// Whether one task serves all its members, and not each its own.
    pub fn is_joint(&self) -> bool {
        matches!(self, Self::Merge { .. } | Self::MoveTables(_))
    }

    pub fn role(&self) -> Role {
        if self.is_cutover() || self.is_joint() { Role::Admin } else { Role::Operator }
    }
}

/// What follows the word WORKFLOW.
pub(super) fn parse_named(cursor: &mut Cursor, context: &Context) -> Result<Statement> {
    let target = cursor.argument()?;
    let selector = match target.split_once('.') {
        Some((keyspace, name)) => {
            Selector::Named { keyspace: Some(keyspace.into()), name: name.into() }
        }
        None => Selector::Named { keyspace: None, name: target },
    };
    parse_verb(selector, cursor, context)
}

/// What follows the word WORKFLOWS.
pub(super) fn parse_tagged(cursor: &mut Cursor, context: &Context) -> Result<Statement> {
    let tag = cursor.expect("tagged").and_then(|()| cursor.text());
    let tag = tag
        .map_err(|error| error.and("Use WORKFLOWS TAGGED 'tag', and a verb."))?
        .trim_matches(' ');
    if tag.is_empty() || tag.contains(',') {
        bail!(InvalidValue, "TAGGED takes one tag, and '{}' is not one.", excerpt(tag));
    }
    parse_verb(Selector::Tagged(tag.into()), cursor, context)
}

fn parse_verb(selector: Selector, cursor: &mut Cursor, context: &Context) -> Result<Statement> {
    const VERBS: [&str; 14] = [
        "tags",
        "start",
        "stop",
        "show",
        "status",
        "throttle",
        "unthrottle",
        "vdiff stop",
        "vdiff",
        "wait until",
        "switch traffic",
        "reverse traffic",
        "complete",
        "merge into",
    ];
    let group = Group { selector, except: parse_except(cursor)? };
    let write = |group, column, value: &str| {
        Ok(Statement::Write(Write::Group(GroupWrite { group, column, value: value.into() })))
    };
    let verb = match cursor.eat_any(&VERBS) {
        Some("tags") if cursor.rest.first().is_some_and(|value| value.sql.trim() == "NULL") => {
            bail!(Null, "Column 'tags' cannot be null; use '' to reset it.")
        }
        Some("tags") => return write(group, Column::Tags, cursor.text()?),
        Some("start") => return write(group, Column::State, "Running"),
        Some("stop") => return write(group, Column::State, "Stopped"),
        Some("show") => Verb::View(View::Show),
        Some("status") => Verb::View(View::Status),
        Some("throttle") => Verb::Act(parse_throttle(cursor, context)?),
        Some("unthrottle") => Verb::Act(Action::Unthrottle),
        Some("vdiff") => Verb::Act(Action::Vdiff),
        Some("vdiff stop") => Verb::Act(Action::VdiffStop),
        Some("switch traffic") => Verb::Act(parse_switch(Direction::Forward, cursor)?),
        Some("reverse traffic") => Verb::Act(parse_switch(Direction::Back, cursor)?),
        Some("complete") => Verb::Act(Action::Complete { despite: parse_despite(cursor)? }),
        Some("merge into") => {
            Verb::Act(Action::Merge { into: new_name(cursor.name_or_text()?, context)? })
        }
        Some(_) => Verb::Wait(Box::new(parse_wait(cursor, context)?)),
        None => {
            return Err(cursor.error().and(
                "Use WORKFLOW ks.name TAGS 'a,b', START, STOP, SHOW, STATUS, THROTTLE, UNTHROTTLE, \
                 VDIFF, VDIFF STOP, WAIT UNTIL, MERGE INTO, SWITCH TRAFFIC, REVERSE TRAFFIC or COMPLETE.",
            ));
        }
    };
    if let Verb::Act(action) = &verb
        && action.role() == Role::Admin
        && !group.except.is_empty()
    {
        bail!(NotSupported, "{} needs every shard, and takes no EXCEPT SHARD.", action.name());
    }
    Ok(Statement::Group(group, verb))
}

/// `[READS] [ONE BY ONE] [DESPITE check, ...]`.
fn parse_switch(direction: Direction, cursor: &mut Cursor) -> Result<Action> {
    let (reads_only, one_by_one) = (cursor.eat("reads"), cursor.eat("one by one"));
    let despite = parse_despite(cursor)?;
    if direction == Direction::Back && !despite.is_empty() {
        bail!(InvalidValue, "REVERSE TRAFFIC makes none of the checks that DESPITE waives.");
    }
    Ok(Action::Switch(Switch { direction, reads_only, one_by_one, despite }))
}

fn parse_despite(cursor: &mut Cursor) -> Result<Vec<String>> {
    let (mut checks, mut lead) = (Vec::new(), "despite");
    while cursor.eat(lead) {
        let name = cursor.eat_any(&WAIVABLE).map_or_else(|| cursor.name_or_text(), Ok)?;
        let Some(check) = WAIVABLE.iter().find(|it| it.eq_ignore_ascii_case(name)) else {
            let (all, name) = (WAIVABLE.join(", "), excerpt(name));
            bail!(InvalidValue, "DESPITE waives only these checks: {all}. '{name}' is not one.");
        };
        if !checks.iter().any(|it| it == check) {
            checks.push(check.to_string());
        }
        lead = ",";
    }
    Ok(checks)
}

/// Takes `EXCEPT SHARD 'customer/-80', ...` off the end. It may be repeated, so that an error's advice
/// can be added to a statement that has one already.
fn parse_except(cursor: &mut Cursor) -> Result<Vec<String>> {
    let start = token::find_keyword(cursor.rest, "except").unwrap_or(cursor.rest.len());
    let (verb, clauses) = cursor.rest.split_at(start);
    let (mut clauses, mut shards) = (Cursor::new(clauses), Vec::new());
    while clauses.eat("except shard") || (!shards.is_empty() && clauses.eat(",")) {
        let shard = clauses.text()?;
        if !shard.contains('/') {
            bail!(
                InvalidValue,
                "EXCEPT SHARD takes a keyspace and a shard, as in 'customer/-80'; '{}' is not one.",
                excerpt(shard)
            );
        }
        shards.push(shard.to_owned());
    }
    clauses.end()?;
    cursor.rest = verb;
    Ok(shards)
}

/// `[EXPIRE '1h'] [RATIO 0.5]`, in either order.
fn parse_throttle(cursor: &mut Cursor, context: &Context) -> Result<Action> {
    let (mut expire, mut ratio) = (None, None);
    loop {
        if expire.is_none() && cursor.eat("expire") {
            expire = Some(parse_duration("EXPIRE", EXPIRY, cursor, context)?);
        } else if ratio.is_none() && cursor.eat("ratio") {
            let text = parse_value(cursor, context)?.unwrap_or_else(|| "1".into());
            ratio = text.parse().ok().filter(|ratio| *ratio > 0.0 && *ratio <= 1.0);
            if ratio.is_none() {
                bail!(
                    InvalidValue,
                    "RATIO is the share of the time to hold back: more than 0 and at most 1, and not {}.",
                    excerpt(&text)
                );
            }
        } else {
            return Ok(Action::Throttle {
                ratio: ratio.unwrap_or(1.0),
                expire: expire.unwrap_or(DEFAULT_EXPIRY),
            });
        }
    }
}

/// `<condition> [TIMEOUT '10m']`.
fn parse_wait(cursor: &mut Cursor, context: &Context) -> Result<Wait> {
    let end = token::find_keyword(cursor.rest, "timeout").unwrap_or(cursor.rest.len());
    let condition;
    (condition, cursor.rest) = cursor.rest.split_at(end);
    let timeout = match cursor.eat("timeout") {
        true => parse_duration("TIMEOUT", TIMEOUT, cursor, context)?,
        false => DEFAULT_TIMEOUT,
    };
    let select = Token::phrase("SELECT keyspace , workflow ,")
        .chain(update::parenthesized(condition)?)
        .chain(Token::phrase("IS TRUE AS holds FROM vrproxy . progress"));
    Ok(Wait { condition: Query::parse(select.collect(), context)?, timeout })
}

fn parse_duration(
    clause: &str,
    range: RangeInclusive<Duration>,
    cursor: &mut Cursor,
    context: &Context,
) -> Result<Duration> {
    let Some(text) = parse_value(cursor, context)? else { return Ok(*range.start()) };
    match crate::time::parse_duration(&text) {
        Some(duration) if range.contains(&duration) => Ok(duration),
        _ => bail!(
            InvalidValue,
            "{clause} takes a duration with its unit, as in '90s', '10m' or '2h', from {}s to {}h; '{}' is not one.",
            range.start().as_secs(),
            range.end().as_secs() / 3600,
            excerpt(&text)
        ),
    }
}

/// A string or a number, as text. `None` for the `?` of a statement that is being prepared.
pub(super) fn parse_value(cursor: &mut Cursor, context: &Context) -> Result<Option<String>> {
    let sign = if cursor.eat("-") { "-" } else { "" };
    cursor.take(|token| match (&token.class, context.parameters) {
        (_, Parameters::Unknown) if token.shown() == "?" => Some(None),
        (Class::Text(text), _) => Some(Some(format!("{sign}{text}"))),
        (Class::Integer(number), _) => Some(Some(format!("{sign}{number}"))),
        // A fraction that was bound to a `?` is in parentheses.
        _ => Some(Some(format!("{sign}{}", token.sql.trim_matches([' ', '(', ')'])))),
    })
}
