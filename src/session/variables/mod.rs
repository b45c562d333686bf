//! A session's system variables. Each reads as what the proxy really does, and a SET that would
//! change the meaning of a statement is honoured, refused or warned of, never ignored.

mod definitions;
mod globals;
mod parse;
mod standard;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;
use std::time::Duration;

pub(super) use definitions::Endpoint;
use definitions::{DEFINITIONS, Definition, Effect};
use globals::GLOBALS;
use standard::STANDARD;
use value::SystemValue;

use crate::config::Limits;
use crate::error::{Kind, Result, bail, excerpt};
use crate::row::{Charset, Collation, Value, Warning};
use crate::statement::UserVariables;

/// The variables of one session.
#[derive(Clone, Debug)]
pub(crate) struct Variables {
    limits: Limits,
    pub endpoint: Endpoint,
    /// The variables that have been set. The others have their defaults.
    assigned: BTreeMap<&'static str, SystemValue>,
    pub user: UserVariables,
}

/// Every variable is in one of these.
const LISTS: [&[Definition]; 3] = [DEFINITIONS, STANDARD, GLOBALS];

/// Each of these character sets changes together with its collation.
const PAIRS: [(&str, &str); 3] = [
    ("character_set_connection", "collation_connection"),
    ("character_set_database", "collation_database"),
    ("character_set_server", "collation_server"),
];
const CONNECTION: (&str, &str) = PAIRS[0];
const DATABASE: (&str, &str) = PAIRS[1];

impl Variables {
    /// Whether the proxy speaks the character set of a handshake's collation.
    pub fn supports(collation_id: u16) -> bool {
        Collation::with_id(collation_id).is_some_and(|found| parse::is_spoken(found.charset))
    }

    /// The variables of a client that named this collation in its handshake.
    pub fn new(collation_id: u16, limits: &Limits) -> Self {
        let (endpoint, assigned, user) = Default::default();
        let mut variables = Self { limits: limits.clone(), endpoint, assigned, user };
        if let Some(collation) = Collation::with_id(collation_id) {
            variables.speak(collation.charset, collation);
        }
        variables
    }

    /// The variables that a new session on the same connection would have.
    pub fn renewed(&self, collation_id: u16, limits: &Limits) -> Self {
        Self { endpoint: self.endpoint, ..Self::new(collation_id, limits) }
    }

    /// `@@name`, or `@@global.name`.
    pub fn get(&self, name: &str, global: bool) -> Result<Value> {
        let variable = definition(name)?;
        Ok(if global { self.default(variable) } else { self.current(variable) }.value())
    }

    /// `SET name = value`, where `None` stands for `DEFAULT`. A refusal changes nothing. A warning
    /// says that the session gets less than it has asked for.
    pub fn set(&mut self, name: &str, value: Option<&Value>) -> Result<Option<Warning>> {
        let variable = definition(name)?;
        let setting = match value {
            None => self.default(variable),
            Some(Value::NULL) if variable.name == "character_set_results" => SystemValue::Null,
            Some(Value::NULL) => {
                bail!(BadVariableValue, "Variable '{}' can't be set to NULL.", variable.name)
            }
            Some(Value::Bytes(text)) => self.parse(variable, &String::from_utf8_lossy(text))?,
            Some(number) => self.parse(variable, &number.as_sql(true))?,
        };
        if setting == SystemValue::text(parse::REPEATABLE_READ) {
            self.assigned.remove(variable.name);
            let message = format!("REPEATABLE READ is not in effect. {}", parse::NO_SNAPSHOT);
            return Ok(Some(Warning::new(message)));
        }
        let pair = PAIRS.into_iter().find(|(a, b)| [*a, *b].contains(&variable.name));
        match (pair, setting) {
            (Some(pair), SystemValue::Collation(collation)) => self.collate(pair, collation),
            (Some(pair), SystemValue::Charset(it)) => self.collate(pair, it.default_collation()),
            (_, setting) => drop(self.assigned.insert(variable.name, setting)),
        }
        Ok(None)
    }

    /// `SET NAMES charset COLLATE collation`, where a `charset` of `None` stands for `DEFAULT`.
    pub fn set_names(&mut self, charset: Option<&str>, collation: Option<&str>) -> Result<()> {
        let charset = charset_named(charset)?;
        let collation = match collation {
            None => charset.default_collation(),
            Some(name) => match Collation::named(name) {
                Some(collation) if collation.charset == charset => collation,
                _ => bail!(
                    BadVariableValue,
                    "COLLATION '{}' is not valid for CHARACTER SET '{}'. See SHOW COLLATION.",
                    excerpt(name),
                    charset.name()
                ),
            },
        };
        self.speak(charset, collation);
        Ok(())
    }

    /// `SET CHARACTER SET charset`, where `None` stands for `DEFAULT`.
    pub fn set_character_set(&mut self, charset: Option<&str>) -> Result<()> {
        let collation = match self.named("collation_database") {
            SystemValue::Collation(collation) => collation,
            _ => Charset::Utf8mb4.default_collation(),
        };
        self.speak(charset_named(charset)?, collation);
        Ok(())
    }

    /// As in MySQL, `USE` puts back the database's own character set.
    pub fn enter_database(&mut self) {
        self.collate(DATABASE, Charset::Utf8mb4.default_collation());
    }

    /// The rows of `SHOW VARIABLES`.
    pub fn rows(&self) -> Vec<Vec<Value>> {
        let row = |variable: &Definition| {
            vec![variable.name.into(), self.current(variable).to_string().into()]
        };
        let mut all: Vec<_> = LISTS.into_iter().flatten().collect();
        all.sort_by_key(|variable| variable.name);
        all.into_iter().map(row).collect()
    }

    /// What to set on the server that evaluates this session's queries: the variables that bear on
    /// a result and differ from their defaults.
    pub fn evaluator_settings(&self) -> Vec<(&'static str, Value)> {
        let differs = |(name, setting): (&&str, &SystemValue)| {
            let variable = own(name).filter(|it| matches!(it.effect, Effect::Evaluator(_)))?;
            // The proxy's system zone is UTC, whatever the evaluator's is.
            let is_utc = variable.name == "time_zone" && !setting.to_string().contains(':');
            (!is_utc && *setting != self.default(variable))
                .then(|| (variable.name, setting.value()))
        };
        self.assigned.iter().filter_map(differs).collect()
    }

    pub fn autocommit(&self) -> bool {
        self.is_on("autocommit")
    }

    /// Whether an UPDATE has to be bounded.
    pub fn safe_updates(&self) -> bool {
        self.is_on("sql_safe_updates")
    }

    /// Whether Vitess's locks protect nothing, because their holder is known to be dead.
    pub fn ignores_locks(&self) -> bool {
        self.is_on("vrproxy_ignore_locks")
    }

    /// Whether a SELECT may leave out the shards that do not answer.
    pub fn partial_reads(&self) -> bool {
        self.is_on("vrproxy_partial_reads")
    }

    /// Whether the proxy may skip work that cannot change an answer.
    pub fn shortcuts(&self) -> bool {
        self.is_on("vrproxy_shortcuts")
    }

    /// Whether `sql_mode` has this mode.
    pub fn has_mode(&self, mode: &str) -> bool {
        matches!(self.named("sql_mode"), SystemValue::Text(all) if all.split(',').any(|it| it == mode))
    }

    pub fn read_only(&self) -> bool {
        self.is_on("transaction_read_only")
    }

    /// Whether `sql_mode` makes an error of a value that does not fit.
    pub fn strict(&self) -> bool {
        matches!(self.named("sql_mode"), SystemValue::Text(modes) if modes.contains("STRICT_"))
    }

    /// The most rows that a SELECT without a LIMIT returns.
    pub fn select_limit(&self) -> Option<u64> {
        match self.named("sql_select_limit") {
            SystemValue::Number(rows) if rows != u64::MAX => Some(rows),
            _ => None,
        }
    }

    /// The client's own time limit for a SELECT.
    pub fn max_execution_time(&self) -> Option<Duration> {
        match self.named("max_execution_time") {
            SystemValue::Number(milliseconds @ 1..) => Some(Duration::from_millis(milliseconds)),
            _ => None,
        }
    }

    /// The character set in which statements arrive.
    pub fn client_charset(&self) -> Charset {
        self.charset("character_set_client")
    }

    /// The character set in which results and messages leave.
    pub fn results_charset(&self) -> Charset {
        self.charset("character_set_results")
    }

    fn parse(&self, variable: &Definition, text: &str) -> Result<SystemValue> {
        let default = self.default(variable);
        let parsed = match variable.effect {
            Effect::Session(parse) | Effect::Evaluator(parse) => parse(text),
            Effect::Hint => Ok(default),
            Effect::Fixed if parse::spells(text, &default) => Ok(default),
            Effect::Fixed => {
                Err(Kind::BadVariableValue.error(format!("In vrproxy it is always '{default}'.")))
            }
        };
        parsed.map_err(|why| {
            let (name, text) = (variable.name, excerpt(text));
            why.kind().error(format!("Variable '{name}' can't be set to '{text}'. {why}"))
        })
    }

    fn speak(&mut self, charset: Charset, collation: &'static Collation) {
        self.assigned.insert("character_set_client", SystemValue::Charset(charset));
        self.assigned.insert("character_set_results", SystemValue::Charset(charset));
        self.collate(CONNECTION, collation);
    }

    /// Sets one of the [`PAIRS`].
    fn collate(&mut self, pair: (&'static str, &'static str), collation: &'static Collation) {
        self.assigned.insert(pair.0, SystemValue::Charset(collation.charset));
        self.assigned.insert(pair.1, SystemValue::Collation(collation));
    }

    fn default(&self, variable: &Definition) -> SystemValue {
        (variable.default)(&self.limits, &self.endpoint)
    }

    fn current(&self, variable: &Definition) -> SystemValue {
        self.assigned.get(variable.name).cloned().unwrap_or_else(|| self.default(variable))
    }

    fn named(&self, name: &'static str) -> SystemValue {
        self.current(own(name).expect("the proxy reads only variables that it defines"))
    }

    fn is_on(&self, name: &'static str) -> bool {
        self.named(name) == SystemValue::Flag(true)
    }

    /// NULL asks for text as it is stored.
    fn charset(&self, name: &'static str) -> Charset {
        match self.named(name) {
            SystemValue::Charset(charset) => charset,
            _ => Charset::Utf8mb4,
        }
    }
}

/// The definition of a variable that bears on what the proxy does, by its name in lower case.
fn own(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|variable| variable.name == name)
}

fn definition(name: &str) -> Result<&'static Definition> {
    let lowercase = || name.bytes().map(|byte| byte.to_ascii_lowercase());
    let search = |list: &'static [Definition]| {
        let at = list.binary_search_by(|variable| variable.name.bytes().cmp(lowercase()));
        at.ok().map(|at| &list[at])
    };
    match LISTS.into_iter().find_map(search) {
        Some(variable) => Ok(variable),
        None => bail!(
            UnknownVariable,
            "Unknown system variable '{}'. SHOW VARIABLES lists those that vrproxy has.",
            excerpt(name)
        ),
    }
}

fn charset_named(name: Option<&str>) -> Result<Charset> {
    let Some(name) = name else { return Ok(Charset::Utf8mb4) };
    match Charset::named(name) {
        Some(charset) if parse::is_spoken(charset) => Ok(charset),
        _ => bail!(
            UnknownCharset,
            "Character set '{}' is not supported. {}",
            excerpt(name),
            parse::CHARSETS
        ),
    }
}
