//! What a system variable holds, and how it is shown.

use std::borrow::Cow;

use crate::row::{Charset, Collation, Value};

/// The value of a system variable.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum SystemValue {
    Null,
    Flag(bool),
    Number(u64),
    Real(f64),
    Text(Cow<'static, str>),
    Charset(Charset),
    Collation(&'static Collation),
}

impl SystemValue {
    pub fn text(text: &'static str) -> Self {
        Self::Text(text.into())
    }

    /// As `SELECT @@name` gives it.
    pub fn value(&self) -> Value {
        match self {
            Self::Null => Value::NULL,
            Self::Flag(on) => Value::Int(i64::from(*on)),
            Self::Number(number) => Value::UInt(*number),
            Self::Real(number) => Value::Double(*number),
            _ => self.to_string().into(),
        }
    }
}

/// As `SHOW VARIABLES` prints it.
impl std::fmt::Display for SystemValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Flag(on) => f.write_str(if *on { "ON" } else { "OFF" }),
            Self::Number(number) => write!(f, "{number}"),
            Self::Real(number) => write!(f, "{number:.6}"),
            Self::Text(text) => f.write_str(text),
            Self::Charset(charset) => f.write_str(charset.name()),
            Self::Collation(collation) => f.write_str(&collation.name),
        }
    }
}
