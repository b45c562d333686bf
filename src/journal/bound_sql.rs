//! A statement for the journal, with its values apart from its text.
//!
//! Compiling the statements of a write takes SQLite longer than running them. A text that stays the
//! same from one write to the next is compiled once.

use std::fmt::{self, Display};

use crate::sql::hex;

/// SQL, or a condition within it, that names its values as `:holder`. It has no other colon.
#[derive(Clone)]
pub(super) struct BoundSql {
    pub text: String,
    /// By their names, colon and all.
    pub values: Vec<(&'static str, BoundValue)>,
}

#[derive(Clone)]
pub(super) enum BoundValue {
    Number(i64),
    Bytes(Vec<u8>),
}

impl BoundSql {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }

    pub fn number(mut self, name: &'static str, number: i64) -> Self {
        self.values.push((name, BoundValue::Number(number)));
        self
    }

    pub fn bytes(mut self, name: &'static str, bytes: impl Into<Vec<u8>>) -> Self {
        self.values.push((name, BoundValue::Bytes(bytes.into())));
        self
    }

    /// Adds a condition to the WHERE that it ends in.
    pub fn and(mut self, condition: Self) -> Self {
        self.text.extend([" AND ", &condition.text]);
        self.values.extend(condition.values);
        self
    }
}

impl From<String> for BoundSql {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

/// With each value in its place, as a number or in hex, and so never as text.
impl Display for BoundSql {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = self.text.split(':');
        f.write_str(parts.next().unwrap_or_default())?;
        for part in parts {
            let rest = part.trim_start_matches(|it: char| it.is_ascii_lowercase() || it == '_');
            let name = &part[..part.len() - rest.len()];
            match self.values.iter().find(|(known, _)| known[1..] == *name) {
                Some((_, BoundValue::Number(number))) => write!(f, "{number}{rest}")?,
                Some((_, BoundValue::Bytes(bytes))) => write!(f, "{}{rest}", hex(bytes))?,
                // The server refuses this.
                None => write!(f, ":{part}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_takes_the_place_of_its_whole_name_and_is_never_read_as_sql() {
        let sql = BoundSql::new("SELECT :user, :user_id WHERE id = :user_id")
            .bytes(":user", "':id")
            .number(":user_id", -7)
            .and(BoundSql::new("(last = :id)").number(":id", 3));
        assert_eq!(sql.to_string(), "SELECT x'273a6964', -7 WHERE id = -7 AND (last = 3)");
    }
}
