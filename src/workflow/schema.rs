//! A shard's tables, as far as a cutover depends on them, and which column can take another's values.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Some tables of a shard, by name. One that was asked for, and is not here, does not exist.
pub(crate) type ShardSchema = BTreeMap<String, Arc<TableSchema>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct TableSchema {
    /// By name, in lower case.
    pub columns: BTreeMap<String, ColumnSchema>,
    /// The tables that its foreign keys refer to.
    pub parents: BTreeSet<String>,
    /// Those from which a delete or an update cascades into this one.
    pub cascading_parents: BTreeSet<String>,
}

/// A row of `information_schema.columns`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ColumnSchema {
    /// As in `decimal(10,2) unsigned`.
    pub column_type: String,
    /// The longest value of a string, in characters and in bytes.
    pub characters: u64,
    pub bytes: u64,
    /// Empty unless it is text.
    pub charset: String,
    pub is_nullable: bool,
    /// Whether it has a default, or is computed.
    pub has_default: bool,
    pub is_auto_increment: bool,
    /// Whether an index begins with it.
    pub is_indexed: bool,
}

/// The values that a type has.
enum Domain<'a> {
    Integer {
        least: i128,
        most: i128,
    },
    Decimal {
        digits: u32,
        scale: u32,
        is_signed: bool,
    },
    Float {
        is_double: bool,
    },
    Bits(u32),
    /// Text or bytes. A TEXT or a BLOB is bounded in bytes, however wide its characters are.
    String {
        is_large: bool,
    },
    Enum(BTreeSet<&'a str>),
    Set(BTreeSet<&'a str>),
    Date,
    /// With the digits of a second's fraction.
    Timestamp(u32),
    DateTime(u32),
    Time(u32),
    Other(&'a str),
}

impl ColumnSchema {
    /// Whether an INSERT has to give it a value.
    pub fn is_required(&self) -> bool {
        !self.is_nullable && !self.has_default && !self.is_auto_increment
    }

    /// Whether it is certain to take every value of another column unchanged.
    pub fn holds(&self, other: &Self) -> bool {
        use Domain::*;
        let holds_text = || self.holds_charset(&other.charset);
        let holds_type = match (self.domain(), other.domain()) {
            (Integer { least, most }, Integer { least: low, most: high }) => {
                least <= low && most >= high
            }
            (Decimal { digits, is_signed, .. }, Integer { least, most }) => {
                digits > most.ilog10() && (is_signed || least == 0)
            }
            (
                Decimal { digits, scale, is_signed },
                Decimal { digits: d, scale: s, is_signed: sign },
            ) => digits >= d && scale >= s && is_signed >= sign,
            (Float { is_double }, Float { is_double: other }) => is_double >= other,
            (String { is_large }, String { .. } | Enum(_) | Set(_)) => {
                holds_text()
                    && self.characters >= other.characters
                    && (!is_large || self.bytes >= other.bytes)
            }
            (Enum(all), Enum(some)) | (Set(all), Set(some)) => all.is_superset(&some),
            (Date | DateTime(_), Date) => true,
            (DateTime(own), DateTime(other) | Timestamp(other))
            | (Timestamp(own), Timestamp(other))
            | (Time(own), Time(other))
            | (Bits(own), Bits(other)) => own >= other,
            (Other(own), Other(other)) => own == other,
            _ => false,
        };
        holds_type && self.is_nullable >= other.is_nullable
    }

    fn holds_charset(&self, other: &str) -> bool {
        // MySQL 5.7 calls utf8mb3 utf8.
        match [&*self.charset, other].map(|name| name.trim_end_matches("mb3")) {
            [own, other] if own == other => true,
            ["", _] | [_, ""] => false,
            ["utf8mb4", _] | [_, "ascii"] | ["utf8", "latin1"] => true,
            _ => false,
        }
    }

    fn domain(&self) -> Domain<'_> {
        let ty = &*self.column_type;
        let name = ty.split(['(', ' ']).next().unwrap_or_default();
        let inside =
            ty.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')')).unwrap_or_default().0;
        let number =
            |at| inside.split(',').nth(at).and_then(|it| it.parse::<u32>().ok()).unwrap_or(0);
        let is_signed = !ty.contains(" unsigned");
        let integer = |bits: u32| {
            let least = if is_signed { -(1 << (bits - 1)) } else { 0 };
            Domain::Integer { least, most: least + (1 << bits) - 1 }
        };
        let members = || inside.trim_matches('\'').split("','").collect();
        match name {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "decimal" => Domain::Decimal {
                digits: number(0).saturating_sub(number(1)),
                scale: number(1),
                is_signed,
            },
            "float" | "double" if name == ty => Domain::Float { is_double: name == "double" },
            "bit" => Domain::Bits(number(0)),
            "char" | "varchar" | "binary" | "varbinary" => Domain::String { is_large: false },
            _ if name.ends_with("text") || name.ends_with("blob") => {
                Domain::String { is_large: true }
            }
            "enum" => Domain::Enum(members()),
            "set" => Domain::Set(members()),
            "date" => Domain::Date,
            "timestamp" => Domain::Timestamp(number(0)),
            "datetime" => Domain::DateTime(number(0)),
            "time" => Domain::Time(number(0)),
            "year" => Domain::Other(name),
            _ => Domain::Other(ty),
        }
    }
}

/// Its type as CREATE TABLE would give it.
impl std::fmt::Display for ColumnSchema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let charset = if self.charset.is_empty() { "" } else { " charset " };
        let null = if self.is_nullable { "" } else { " not null" };
        write!(f, "{}{charset}{}{null}", crate::error::excerpt(&self.column_type), self.charset)
    }
}
