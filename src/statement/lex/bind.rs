//! Puts values in the place of `?`, of variables, and of the functions that describe the session.
//!
//! They become literal tokens before anything is parsed, so that a bound value meets the same guard
//! and validation as a written one, and so that nothing is learnt about the evaluating server.

use super::token::{Class, Token, is_keyword, outermost, syntax_error};
use super::user_variables::{self, MOST_BOUND_BYTES};
use crate::error::{Result, bail};
use crate::row::{Parameter, Value};
use crate::sql;
use crate::statement::{Context, Parameters, SessionFact, UserValue};

/// What takes the place of a `?`, a variable or a call.
struct Substitute {
    class: Class,
    sql: String,
}

impl Substitute {
    fn new(class: Class, sql: impl Into<String>) -> Self {
        Self { class, sql: sql.into() }
    }

    fn replace(self, token: &mut Token) {
        token.replace(format!(" {} ", self.sql));
        token.class = self.class;
    }
}

/// A system variable, as `@@name` or `@@scope.name` gives it.
pub(crate) struct SystemVariable {
    pub name: String,
    pub global: bool,
}

/// Binds every `?`. Returns how many there are.
pub(crate) fn parameters(tokens: &mut [Token], context: &Context) -> Result<usize> {
    let mut count = 0;
    for at in 0..tokens.len() {
        if tokens[at].class != Class::Placeholder {
            continue;
        }
        let is_count = wants_count(tokens, at);
        let parameter = match context.parameters {
            Parameters::None => return Err(syntax_error(&tokens[at..])),
            Parameters::Unknown if is_count => &Parameter::Int(1),
            Parameters::Unknown => {
                count += 1;
                Substitute::new(Class::Text("?".into()), "?").replace(&mut tokens[at]);
                continue;
            }
            Parameters::Bound(values) => match values.get(count) {
                Some(value) => value,
                None => bail!(BadArgument, "The statement has more parameters than values."),
            },
        };
        count += 1;
        let substitute = match is_count {
            true => as_count(parameter, count)?,
            false => literal(parameter, count, context)?,
        };
        substitute.replace(&mut tokens[at]);
    }
    Ok(count)
}

/// Binds every user variable that is read. All get the values that they had before the statement.
pub(crate) fn user_variables(tokens: &mut [Token], context: &Context) -> Result<()> {
    // There, `@` joins a user and a host.
    if is_keyword(tokens, 0, &["show"]) && is_keyword(tokens, 1, &["grants"]) {
        return Ok(());
    }
    let (mut depth, mut bytes) = (0_usize, 0);
    for at in 1..tokens.len() {
        depth = depth + usize::from(tokens[at - 1].is("(")) - usize::from(tokens[at - 1].is(")"));
        let begins_item = at == 1 || (depth == 0 && tokens[at - 1].is(","));
        if !tokens[at].is_user_variable() || (begins_item && tokens[0].is("set")) {
            continue;
        }
        let name = user_variables::name(&tokens[at])?;
        if is_keyword(tokens, at + 1, &[":="]) {
            bail!(NotSupported, "@{name} cannot be set within a query. Use SET @{name} = (...).");
        }
        let Some(variables) = context.user_variables else {
            bail!(NotSupported, "VReplicationExec cannot read @{name}. Write its value instead.");
        };
        let value = variables.get(&name);
        bytes += value.bytes();
        if bytes > MOST_BOUND_BYTES {
            bail!(
                StatementTooLarge,
                "The statement's user variables come to more than {MOST_BOUND_BYTES} bytes."
            );
        }
        let substitute = match (value, wants_count(tokens, at)) {
            (UserValue::Int(count @ 0..), true) => count_of(count.unsigned_abs()),
            (UserValue::UInt(count), true) => count_of(*count),
            (_, true) if matches!(context.parameters, Parameters::Unknown) => count_of(1),
            (_, true) => bail!(BadArgument, "@{name} must be a whole number, 0 or more."),
            (UserValue::Null, _) => null(),
            (UserValue::Int(number), _) => integer((*number).into(), "SIGNED"),
            (UserValue::UInt(number), _) => integer((*number).into(), "UNSIGNED"),
            (UserValue::Double(number), _) => double(*number),
            (UserValue::Decimal(number), _) => decimal(number),
            (UserValue::Text(value), _) => text(value),
            (UserValue::Binary(bytes), _) => binary(bytes),
        };
        substitute.replace(&mut tokens[at]);
    }
    Ok(())
}

/// Whether MySQL's grammar takes only a whole number here.
fn wants_count(tokens: &[Token], at: usize) -> bool {
    let before = |back: usize, words: &[&str]| at >= back && is_keyword(tokens, at - back, words);
    before(1, &["limit", "offset"])
        || (before(1, &[","]) && before(3, &["limit"]))
        || (before(1, &["("]) && before(2, &["ntile"]))
        || is_window_offset(tokens, at)
        || is_keyword(tokens, at + 1, &["preceding", "following"])
}

/// Whether this is the second argument of LAG, LEAD or NTH_VALUE.
fn is_window_offset(tokens: &[Token], at: usize) -> bool {
    const LONGEST_ARGUMENT: usize = 64;
    let mut opens = (at.saturating_sub(LONGEST_ARGUMENT).max(1)..at).rev();
    opens.any(|open| {
        let is_call =
            tokens[open].is("(") && tokens[open - 1].is_any(&["lag", "lead", "nth_value"]);
        is_call
            && outermost(&tokens[open + 1..at])
                .find(|(_, it)| it.is(","))
                .map(|(comma, _)| open + comma + 2)
                == Some(at)
    })
}

/// Drivers send a count as a number of any type, or as text.
fn as_count(parameter: &Parameter, position: usize) -> Result<Substitute> {
    let count = match parameter {
        Parameter::Int(count) => u64::try_from(*count).ok(),
        Parameter::UInt(count) => Some(*count),
        Parameter::Double(count) => count.to_string().parse().ok(),
        Parameter::Text(count) | Parameter::Decimal(count) => {
            String::from_utf8_lossy(count).parse().ok()
        }
        _ => None,
    };
    match count {
        Some(count) => Ok(count_of(count)),
        None => bail!(BadArgument, "Parameter {position} must be a whole number, 0 or more."),
    }
}

fn literal(parameter: &Parameter, position: usize, context: &Context) -> Result<Substitute> {
    let typed = |ty, value| Substitute::new(Class::Literal, format!("{ty} {}", sql::text(value)));
    Ok(match parameter {
        Parameter::Null => null(),
        Parameter::Int(number) => integer((*number).into(), "SIGNED"),
        Parameter::UInt(number) => integer((*number).into(), "UNSIGNED"),
        Parameter::Double(number) if number.is_finite() => double(*number),
        Parameter::Decimal(number) if is_decimal(number) => decimal(number),
        Parameter::Double(_) | Parameter::Decimal(_) => {
            bail!(BadArgument, "Parameter {position} is not a number.")
        }
        Parameter::Text(bytes) => match context.charset.decode(bytes) {
            Some(value) => text(&value),
            None => binary(bytes),
        },
        // Some drivers send every long string as a BLOB.
        Parameter::Binary(bytes) => str::from_utf8(bytes).map_or_else(|_| binary(bytes), text),
        Parameter::Date(value) => typed("DATE", value),
        Parameter::DateTime(value) => typed("TIMESTAMP", value),
        Parameter::Time(value) => typed("TIME", value),
    })
}

fn is_decimal(number: &[u8]) -> bool {
    number.iter().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte))
        && String::from_utf8_lossy(number).parse::<f64>().is_ok()
}

fn null() -> Substitute {
    Substitute::new(Class::Literal, "NULL")
}

/// A bare number would be a position in ORDER BY and GROUP BY, and would lose its type.
fn integer(number: i128, ty: &str) -> Substitute {
    Substitute::new(Class::Integer(number), format!("CAST({number} AS {ty})"))
}

fn count_of(count: u64) -> Substitute {
    Substitute::new(Class::Integer(count.into()), count.to_string())
}

fn double(number: f64) -> Substitute {
    Substitute::new(Class::Literal, format!("({number:e})"))
}

/// Without a point, a whole number would be an integer.
fn decimal(number: &[u8]) -> Substitute {
    let point = if number.iter().any(|byte| b".eE".contains(byte)) { "" } else { "." };
    Substitute::new(Class::Literal, format!("({}{point})", String::from_utf8_lossy(number)))
}

fn binary(bytes: &[u8]) -> Substitute {
    Substitute::new(Class::Literal, format!("_binary {}", sql::hex(bytes)))
}

/// The parentheses keep MySQL from joining the string to a neighbour.
fn text(value: &str) -> Substitute {
    Substitute::new(Class::Text(value.to_owned()), format!("({})", sql::text(value)))
}

/// Text in the character set that MySQL's own variables and names have, which a COLLATE must fit.
fn system_text(value: &str) -> Substitute {
    Substitute::new(Class::Literal, format!("CONVERT({} USING utf8mb3)", sql::text(value)))
}

pub(crate) fn system_variable(token: &Token) -> Result<SystemVariable> {
    let Some(name) = token.sql.strip_prefix("@@").map(str::to_ascii_lowercase) else {
        return Err(syntax_error(std::slice::from_ref(token)));
    };
    Ok(match name.split_once('.') {
        Some(("session" | "local", name)) => SystemVariable { name: name.into(), global: false },
        Some(("global" | "persist" | "persist_only", name)) => {
            SystemVariable { name: name.into(), global: true }
        }
        _ => SystemVariable { name, global: false },
    })
}

/// Replaces variables and the session's functions in a query.
pub(crate) fn facts(tokens: Vec<Token>, context: &Context) -> Result<Vec<Token>> {
    let mut bound: Vec<Token> = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter();
    while let Some(mut token) = tokens.next() {
        let called =
            matches!(tokens.as_slice(), [open, close, ..] if open.is("(") && close.is(")"));
        let qualified = bound.last().is_some_and(|previous| previous.is("."));
        let fact = match token.name() {
            _ if token.class == Class::Variable => {
                let SystemVariable { name, global } = system_variable(&token)?;
                Some(SessionFact::Variable { name, global })
            }
            Some(name) if !qualified && (called || token.is("current_user")) => function(name),
            _ => None,
        };
        if let Some(fact) = fact {
            if called && token.class != Class::Variable {
                tokens.by_ref().take(2).for_each(|parenthesis| token.absorb(&parenthesis));
            }
            let collated = tokens.as_slice().first().is_some_and(|next| next.is("collate"));
            let substitute = match (context.facts)(&fact)? {
                Value::Int(number) => integer(number.into(), "SIGNED"),
                Value::UInt(number) => integer(number.into(), "UNSIGNED"),
                Value::Double(number) => double(number),
                Value::Bytes(bytes) if collated => system_text(&String::from_utf8_lossy(&bytes)),
                Value::Bytes(bytes) => text(&String::from_utf8_lossy(&bytes)),
                _ => null(),
            };
            substitute.replace(&mut token);
        }
        bound.push(token);
    }
    Ok(bound)
}

fn function(name: &str) -> Option<SessionFact> {
    Some(match name.to_ascii_lowercase().as_str() {
        "database" | "schema" => SessionFact::Database,
        "user" | "session_user" | "system_user" => SessionFact::User,
        "current_user" => SessionFact::CurrentUser,
        "version" => SessionFact::Variable { name: "version".into(), global: false },
        "connection_id" => SessionFact::ConnectionId,
        "row_count" => SessionFact::RowCount,
        "last_insert_id" => SessionFact::LastInsertId,
        _ => return None,
    })
}
