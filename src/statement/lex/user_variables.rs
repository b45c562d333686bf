//! A session's user variables, such as `@w`. They live in the proxy: a statement gets their values
//! as it gets those of its parameters, and no server ever sees their names.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::lexer::unquote;
use super::token::Token;
use crate::budget::Reservation;
use crate::error::{Result, bail, excerpt};
use crate::row::{BINARY, Cell, ColumnType, Field, text};

const MOST_VARIABLES: usize = 1024;
/// The most bytes in the values of one session.
const MOST_BYTES: usize = 1 << 20;
/// The most bytes that variables put into one statement, which may name each many times.
pub(super) const MOST_BOUND_BYTES: usize = 4 * MOST_BYTES;
/// In characters, as in MySQL.
const LONGEST_NAME: usize = 64;

/// A value of one of the types that MySQL keeps in a variable.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum UserValue {
    Null,
    Int(i64),
    UInt(u64),
    Double(f64),
    Decimal(Vec<u8>),
    Text(String),
    Binary(Vec<u8>),
}

/// A clone shares the values, and what they count for.
#[derive(Clone, Debug, Default)]
pub(crate) struct UserVariables(BTreeMap<Arc<str>, Arc<HeldValue>>);

#[derive(Debug)]
struct HeldValue {
    value: UserValue,
    _memory: Reservation,
}

impl UserValue {
    /// What a variable keeps of a query's value. Times and JSON become text.
    pub fn of(value: Cell, field: &Field) -> Self {
        use ColumnType::{MYSQL_TYPE_JSON, MYSQL_TYPE_NEWDECIMAL};
        match (value, field.ty) {
            (Cell::Int(number), _) => Self::Int(number),
            (Cell::UInt(number), _) => Self::UInt(number),
            (Cell::Float(number), _) => Self::Double(number.into()),
            (Cell::Double(number), _) => Self::Double(number),
            (Cell::Bytes(digits), MYSQL_TYPE_NEWDECIMAL) => Self::Decimal(digits.into()),
            (Cell::Bytes(bytes), ty) if field.collation == BINARY && ty != MYSQL_TYPE_JSON => {
                Self::Binary(bytes.into())
            }
            _ => match text::print(value, field) {
                Some(printed) => Self::Text(String::from_utf8_lossy(&printed).into_owned()),
                None => Self::Null,
            },
        }
    }

    pub(in crate::statement) fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Decimal(bytes) | Self::Binary(bytes) => bytes.len(),
            Self::Null | Self::Int(_) | Self::UInt(_) | Self::Double(_) => 0,
        }
    }
}

impl UserVariables {
    /// As in MySQL, a variable that has not been set is NULL.
    pub(in crate::statement) fn get(&self, name: &str) -> &UserValue {
        self.0.get(name).map_or(&UserValue::Null, |held| &held.value)
    }

    /// The bytes of the longest value.
    pub(in crate::statement) fn longest(&self) -> usize {
        self.0.values().map(|held| held.value.bytes()).max().unwrap_or(0)
    }

    /// Sets a variable, and counts it in `memory` for as long as it is kept. NULL frees it.
    pub fn set(&mut self, name: &str, value: UserValue, memory: Reservation) -> Result<()> {
        if value == UserValue::Null {
            self.0.remove(name);
            return Ok(());
        }
        let others = self.0.iter().filter(|(other, _)| ***other != *name);
        let bytes: usize = others.clone().map(|(_, held)| held.value.bytes()).sum();
        if others.count() >= MOST_VARIABLES || bytes + value.bytes() > MOST_BYTES {
            bail!(
                TooBig,
                "There is no room for @{name}: a connection keeps at most {MOST_VARIABLES} user \
                 variables, of {MOST_BYTES} bytes in all. Set others to NULL, or use a subquery."
            );
        }
        memory.grow(size_of::<HeldValue>() + name.len() + value.bytes())?;
        self.0.insert(name.into(), Arc::new(HeldValue { value, _memory: memory }));
        Ok(())
    }
}

/// The name in `@name`, `@'name'` or the like, in lower case.
pub(crate) fn name(variable: &Token) -> Result<String> {
    let name = match &variable.sql.as_bytes()[1..] {
        quoted @ [b'\'' | b'"' | b'`', ..] => unquote(quoted),
        bare => bare.to_vec(),
    };
    let name = String::from_utf8_lossy(&name);
    if !(1..=LONGEST_NAME).contains(&name.chars().count()) {
        bail!(
            BadVariableName,
            "User variable name '{}' is illegal: it takes 1 to {LONGEST_NAME} characters.",
            excerpt(&name)
        );
    }
    Ok(name.to_lowercase())
}
