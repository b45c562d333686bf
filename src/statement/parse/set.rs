//! `SET`, in all the forms that drivers send.

use super::cursor::Cursor;
use super::update;
use crate::error::{Result, bail};
use crate::row::Value;
use crate::statement::lex::bind::SystemVariable;
use crate::statement::lex::token::{Class, Token, split_list};
use crate::statement::lex::{bind, user_variables};
use crate::statement::{Context, Query, UserValue};

/// One item of a SET.
#[derive(Debug)]
pub(crate) enum Setting {
    Variable {
        name: String,
        value: SettingValue,
    },
    UserVariable {
        name: String,
        value: UserSetting,
    },
    /// `SET TRANSACTION` without `SESSION`: a variable, for the next transaction only.
    NextTransaction {
        name: &'static str,
        value: Value,
    },
    /// A character set of `None` is `DEFAULT`.
    Names {
        charset: Option<String>,
        collation: Option<String>,
    },
    CharacterSet(Option<String>),
}

#[derive(Debug)]
pub(crate) enum SettingValue {
    Default,
    Constant(Value),
    /// The SELECT of an expression.
    Computed(Box<Query>),
}

#[derive(Debug)]
pub(crate) enum UserSetting {
    Constant(UserValue),
    /// The SELECT of an expression.
    Computed(Box<Query>),
}

impl Setting {
    /// Whether its value comes from a query of tables.
    pub fn reads_tables(&self) -> bool {
        match self {
            Self::Variable { value: SettingValue::Computed(query), .. }
            | Self::UserVariable { value: UserSetting::Computed(query), .. } => {
                !query.tables.is_empty()
            }
            _ => false,
        }
    }
}

/// The transactions that a `SET TRANSACTION` is for.
#[derive(Clone, Copy)]
enum Applies {
    Once,
    FromNowOn,
}

pub(super) fn parse(tokens: &[Token], context: &Context) -> Result<Vec<Setting>> {
    let mut cursor = Cursor::new(tokens);
    match cursor.eat_any(&["transaction", "session transaction", "local transaction"]) {
        Some(phrase) => {
            let applies = if phrase == "transaction" { Applies::Once } else { Applies::FromNowOn };
            let parse = |item| parse_characteristic(item, applies);
            split_list(cursor.rest).into_iter().map(parse).collect()
        }
        None => split_list(tokens).into_iter().map(|item| parse_item(item, context)).collect(),
    }
}

fn parse_characteristic(tokens: &[Token], applies: Applies) -> Result<Setting> {
    const LEVELS: &[&str] =
        &["read uncommitted", "read committed", "repeatable read", "serializable"];
    let mut cursor = Cursor::new(tokens);
    let (name, value) = match cursor.eat_any(&["isolation level", "read only", "read write"]) {
        Some("isolation level") => {
            let level = cursor.eat_any(LEVELS).ok_or_else(|| cursor.error())?;
            ("transaction_isolation", level.into())
        }
        Some(mode) => ("transaction_read_only", Value::Int((mode == "read only").into())),
        None => return Err(cursor.error()),
    };
    cursor.end()?;
    Ok(match applies {
        Applies::Once => Setting::NextTransaction { name, value },
        Applies::FromNowOn => {
            Setting::Variable { name: name.into(), value: SettingValue::Constant(value) }
        }
    })
}

fn parse_item(tokens: &[Token], context: &Context) -> Result<Setting> {
    let mut cursor = Cursor::new(tokens);
    if let Ok(variable) = cursor.take(|token| Some(token).filter(|it| it.is_user_variable())) {
        return parse_user_variable(variable, cursor, context);
    }
    let charset = |cursor: &mut Cursor| match cursor.eat("default") {
        true => Ok(None),
        false => cursor.name_or_text().map(|name| Some(name.to_owned())),
    };
    let setting = match cursor.eat_any(&["names", "character set", "char set", "charset"]) {
        Some("names") => Setting::Names {
            charset: charset(&mut cursor)?,
            collation: if cursor.eat("collate") { charset(&mut cursor)? } else { None },
        },
        Some(_) => Setting::CharacterSet(charset(&mut cursor)?),
        None => return parse_assignment(cursor, context),
    };
    cursor.end()?;
    Ok(setting)
}

fn parse_user_variable(variable: &Token, mut cursor: Cursor, context: &Context) -> Result<Setting> {
    let name = user_variables::name(variable)?;
    cursor.eat_any(&["=", ":="]).ok_or_else(|| cursor.error())?;
    let computed = |expression: Vec<Token>| {
        let select = Token::phrase("SELECT").chain(expression).collect();
        Query::parse(select, context).map(|query| UserSetting::Computed(Box::new(query)))
    };
    let value = match cursor.rest {
        [word] if word.is("null") => UserSetting::Constant(UserValue::Null),
        [Token { class: Class::Text(text), .. }] => {
            UserSetting::Constant(UserValue::Text(text.clone()))
        }
        // Without parentheses, a number or a system variable needs no evaluator.
        [one] if one.class != Class::Symbol => computed(vec![one.clone()])?,
        expression => computed(update::parenthesized(expression)?.collect())?,
    };
    Ok(Setting::UserVariable { name, value })
}

fn parse_assignment(mut cursor: Cursor, context: &Context) -> Result<Setting> {
    if let Some(what) = cursor.eat_any(&["password", "role", "default role"]) {
        let what = what.to_ascii_uppercase();
        bail!(NotSupported, "SET {what} is not supported: users are in the configuration file.");
    }
    let scope = cursor.eat_any(&["session", "local", "global", "persist", "persist_only"]);
    let SystemVariable { name, global } =
        match cursor.take(|token| Some(token).filter(|t| t.class == Class::Variable)) {
            Ok(variable) => bind::system_variable(variable)?,
            Err(_) => SystemVariable { name: cursor.name()?.to_ascii_lowercase(), global: false },
        };
    if global || !matches!(scope, None | Some("session" | "local")) {
        bail!(
            NotSupported,
            "Global variables cannot be set. Use SET SESSION, or the configuration."
        );
    }
    cursor.eat_any(&["=", ":="]).ok_or_else(|| cursor.error())?;
    let value = match cursor.rest {
        [] => return Err(cursor.error()),
        [word] if word.is("default") => SettingValue::Default,
        [word] if word.is("null") => SettingValue::Constant(Value::NULL),
        [word] if word.is_any(&["true", "false"]) => {
            SettingValue::Constant(Value::Int(word.is("true").into()))
        }
        [Token { class: Class::Word, sql: text, .. }]
        | [Token { class: Class::Text(text) | Class::Name(text), .. }] => {
            SettingValue::Constant(text.as_str().into())
        }
        expression => {
            let select = Token::phrase("SELECT").chain(expression.iter().cloned());
            SettingValue::Computed(Box::new(Query::parse(select.collect(), context)?))
        }
    };
    Ok(Setting::Variable { name, value })
}
