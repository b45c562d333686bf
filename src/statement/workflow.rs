//! `WORKFLOW keyspace.name <verb>` and `WORKFLOWS TAGGED 'tag' <verb>`, each as the SQL that it stands
//! for, or that finds its members.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::command::parse_inner;
use super::cursor::Cursor;
use super::token::{self, Class, Token};
use super::{Context, Parameters, Query, Statement, Update, Write, update};
use crate::error::{Error, Kind, Result, bail, excerpt};
use crate::row::Charset;
use crate::sql;

const EXPIRY: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(365 * 24);
const DEFAULT_EXPIRY: Duration = Duration::from_hours(1);
const TIMEOUT: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_hours(24);
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);

/// What SHOW selects of each stream.
const SHOWN: &str = "keyspace, workflow, shard, tablet, id, source_keyspace, source_shard, state, \
    status, lag_seconds, tags, cell, tablet_types, on_ddl, protected, message";

/// What STATUS selects of `vrproxy.progress`.
const STATUS: &str = "keyspace, workflow, \
    IF(throttled AND phase IN ('copying', 'replicating'), 'throttled', phase) AS phase, \
    CONCAT(SUBSTR('##########..........', 11 - percent DIV 10, 10), LPAD(percent, 4, ' '), '%') AS copied, \
    CASE WHEN eta_seconds >= 3600 THEN CONCAT(eta_seconds DIV 3600, 'h', eta_seconds % 3600 DIV 60, 'm') \
    WHEN eta_seconds >= 60 THEN CONCAT(eta_seconds DIV 60, 'm') ELSE CONCAT(eta_seconds, 's') END AS eta, \
    max_lag_seconds AS `lag`, vdiff, traffic, ready";

/// A call to vtctld for each of some workflows.
#[derive(Debug)]
pub(crate) struct Action {
    pub verb: Verb,
    /// An UPDATE that changes nothing, and matches the members' streams.
    pub members: Box<Update>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verb {
    Throttle { ratio: f64, expire: Duration },
    Unthrottle,
    Vdiff,
    VdiffStop,
}

/// `WAIT UNTIL`.
#[derive(Debug)]
pub(crate) struct Wait {
    /// Gives each member's keyspace and name, and 1 if the condition holds for it.
    pub query: Query,
    pub timeout: Duration,
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Self::Throttle { .. } => "THROTTLE",
            Self::Unthrottle => "UNTHROTTLE",
            Self::Vdiff => "VDIFF",
            Self::VdiffStop => "VDIFF STOP",
        }
    }
}

/// The error for a subject that has no workflow.
pub(crate) fn no_member() -> Error {
    Kind::NotFound.error(
        "There is no such workflow. vrproxy.workflows lists them all, and vrproxy.tags their tags.",
    )
}

/// The workflows that a statement is about.
enum Subject {
    Named { keyspace: Option<String>, name: String },
    Tagged(String),
}

impl Subject {
    /// A condition on `_vt.vreplication`. A group has every stream of a workflow that has its tag on any.
    fn streams(&self) -> String {
        match self {
            Self::Named { .. } => self.workflows(),
            Self::Tagged(tag) => format!(
                "(keyspace, workflow) IN (SELECT keyspace, workflow FROM vrproxy.tags WHERE tag = {})",
                sql::text(tag)
            ),
        }
    }

    /// A condition on `vrproxy.progress`.
    fn workflows(&self) -> String {
        match self {
            Self::Named { keyspace: None, name } => format!("workflow = {}", sql::text(name)),
            Self::Named { keyspace: Some(keyspace), name } => {
                format!("keyspace = {} AND workflow = {}", sql::text(keyspace), sql::text(name))
            }
            Self::Tagged(tag) => format!("has_tag(tags, {})", sql::text(tag)),
        }
    }
}

/// What follows the word WORKFLOW.
pub(super) fn parse_named(cursor: &mut Cursor, context: &Context) -> Result<Statement> {
    let target = cursor.argument()?;
    let subject = match target.split_once('.') {
        Some((keyspace, name)) => {
            Subject::Named { keyspace: Some(keyspace.into()), name: name.into() }
        }
        None => Subject::Named { keyspace: None, name: target },
    };
    parse_verb(&subject, cursor, context)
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
    parse_verb(&Subject::Tagged(tag.into()), cursor, context)
}

fn parse_verb(subject: &Subject, cursor: &mut Cursor, context: &Context) -> Result<Statement> {
    const VERBS: [&str; 10] = [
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
    ];
    let update = |set: &str| match parse_inner(
        &format!("UPDATE _vt.vreplication SET {set} WHERE {}", subject.streams()),
        context,
    )? {
        Statement::Write(Write::Update(update)) => {
            Ok(Box::new(Update { needs_match: matches!(subject, Subject::Tagged(_)), ..*update }))
        }
        _ => bail!(Internal, "An UPDATE was read as something else."),
    };
    let write = |set: &str| update(set).map(|update| Statement::Write(Write::Update(update)));
    let act = |verb| Ok(Statement::Action(Action { verb, members: update("tags = tags")? }));
    let show = |select: String| {
        Query::parse(tokens(&select, context)?, context).map(Statement::ShowWorkflow)
    };
    match cursor.eat_any(&VERBS) {
        Some("tags") if cursor.rest.first().is_some_and(|value| value.sql.trim() == "NULL") => {
            bail!(Null, "Column 'tags' cannot be null; use '' to reset it.")
        }
        Some("tags") => write(&format!("tags = {}", sql::text(cursor.text()?))),
        Some("start") => write("state = 'Running'"),
        Some("stop") => write("state = 'Stopped'"),
        Some("show") => {
            let order = if matches!(subject, Subject::Tagged(_)) { "keyspace, workflow" } else { "keyspace" };
            show(format!("SELECT {SHOWN} FROM _vt.vreplication WHERE {} ORDER BY {order}, shard, id", subject.streams()))
        }
        Some("status") => show(format!("SELECT {STATUS} FROM vrproxy.progress WHERE {} ORDER BY keyspace, workflow", subject.workflows())),
        Some("throttle") => act(parse_throttle(cursor, context)?),
        Some("unthrottle") => act(Verb::Unthrottle),
        Some("vdiff") => act(Verb::Vdiff),
        Some("vdiff stop") => act(Verb::VdiffStop),
        Some(_) => parse_wait(subject, cursor, context).map(Statement::Wait),
        None => Err(cursor.error().and(
            "Use WORKFLOW ks.name TAGS 'a,b', START, STOP, SHOW, STATUS, THROTTLE, UNTHROTTLE, VDIFF, \
             VDIFF STOP or WAIT UNTIL.",
        )),
    }
}

/// `[EXPIRE '1h'] [RATIO 0.5]`, in either order.
fn parse_throttle(cursor: &mut Cursor, context: &Context) -> Result<Verb> {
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
            return Ok(Verb::Throttle {
                ratio: ratio.unwrap_or(1.0),
                expire: expire.unwrap_or(DEFAULT_EXPIRY),
            });
        }
    }
}

/// `<condition> [TIMEOUT '10m']`.
fn parse_wait(subject: &Subject, cursor: &mut Cursor, context: &Context) -> Result<Wait> {
    let end = token::find_keyword(cursor.rest, "timeout").unwrap_or(cursor.rest.len());
    let condition;
    (condition, cursor.rest) = cursor.rest.split_at(end);
    let timeout = match cursor.eat("timeout") {
        true => parse_duration("TIMEOUT", TIMEOUT, cursor, context)?,
        false => DEFAULT_TIMEOUT,
    };
    let mut select = tokens("SELECT keyspace, workflow,", context)?;
    select.extend(update::parenthesized(condition)?);
    let rest = format!(
        " IS TRUE AS holds FROM vrproxy.progress WHERE {} ORDER BY keyspace, workflow",
        subject.workflows()
    );
    select.extend(tokens(&rest, context)?);
    Ok(Wait { query: Query::parse(select, context)?, timeout })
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
fn parse_value(cursor: &mut Cursor, context: &Context) -> Result<Option<String>> {
    let sign = if cursor.eat("-") { "-" } else { "" };
    cursor.take(|token| match (&token.class, context.parameters) {
        (_, Parameters::Unknown) if token.shown() == "?" => Some(None),
        (Class::Text(text), _) => Some(Some(format!("{sign}{text}"))),
        (Class::Integer(number), _) => Some(Some(format!("{sign}{number}"))),
        // A fraction that was bound to a `?` is in parentheses.
        _ => Some(Some(format!("{sign}{}", token.sql.trim_matches([' ', '(', ')'])))),
    })
}

/// The tokens of SQL of the proxy's own making.
fn tokens(text: &str, context: &Context) -> Result<Vec<Token>> {
    Ok(token::tokenize(text.as_bytes(), &Context { charset: Charset::Utf8mb4, ..*context })?.list)
}
