//! The columns that an UPDATE may change, with one record for each. Everything else that the proxy
//! knows of writing a column, down to the account's grant, is derived from these records.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::overrides::{self, Spelling};
use super::source::{ON_DDL_ACTIONS, OnDdlSite, Splice};
use super::{Column, tags, values};
use crate::cluster::Role;
use crate::error::{Result, bail};
use crate::sql;

/// The cells and cell aliases of the topology, where they are known.
pub(crate) type Cells<'a> = Option<&'a BTreeSet<String>>;

/// What a value has to fit, beside its column.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    pub cells: Cells<'a>,
    /// How the stream's tablet spells the keys of `overrides`.
    pub spelling: Spelling,
    /// The value that the stream has. Those of its parts that stay are not the write's to answer for.
    pub old: Option<&'a [u8]>,
}

impl Surroundings<'_> {
    /// For a check that comes before any shard is asked.
    pub const UNKNOWN: Self = Self { cells: None, spelling: Spelling::Dashes, old: None };
}

/// How one column is written.
pub(crate) struct Writable {
    pub column: Column,
    /// The least role that may change it.
    pub role: Role,
    /// Whether a tablet has to reload a stream for a new value to take effect.
    pub reloads: bool,
    /// The stored column that holds it, on which the proxy's account needs UPDATE.
    pub granted: Column,
    /// Checks a client's value, and gives it the form in which Vitess stores it.
    pub normalize: fn(&str, Surroundings) -> Result<String>,
    /// Whether two stored values mean the same to an operator.
    pub equivalent: fn(&[u8], &[u8]) -> bool,
    /// What UNDO stores, given the value before the change.
    pub restore: fn(Option<Bytes>) -> Option<Bytes>,
    /// The SQL expression that `granted` is set to for a new value. `None` if the stream's `source`
    /// is needed, and does not parse.
    pub sql: fn(Option<&[u8]>, Option<OnDdlSite>) -> Option<String>,
}

/// In the order in which the grant lists them.
pub(crate) static WRITABLE: &[Writable] = &[
    Writable {
        column: Column::Tags,
        role: Role::Tagger,
        reloads: false,
        granted: Column::Tags,
        normalize: |list, _| Ok(tags::normalize(list)),
        equivalent: same_bytes,
        restore: |old| old,
        sql: literal,
    },
    // Operators set only Running and Stopped. A stream moves by itself between Init, Copying and
    // Running, and finds its own way back to Error.
    Writable {
        column: Column::State,
        role: Role::Operator,
        reloads: true,
        granted: Column::State,
        normalize: |state, _| values::one_of(Column::State, state, &["Running", "Stopped"]),
        equivalent: |a, b| a == b || (values::is_live(a) && values::is_live(b)),
        restore: |old| match old {
            Some(state) if values::is_live(&state) => Some("Running".into()),
            _ => Some("Stopped".into()),
        },
        sql: literal,
    },
    Writable {
        column: Column::Message,
        role: Role::Operator,
        reloads: false,
        granted: Column::Message,
        normalize: |message, _| match message {
            "" => Ok(String::new()),
            _ => {
                bail!(InvalidValue, "Vitess acts on 'message', which can only be cleared: use ''.")
            }
        },
        equivalent: same_bytes,
        restore: |old| old,
        sql: literal,
    },
    Writable {
        column: Column::Cell,
        role: Role::Operator,
        reloads: true,
        granted: Column::Cell,
        normalize: |list, around| values::cell_list(list, around),
        equivalent: same_bytes,
        restore: |old| old,
        sql: literal,
    },
    Writable {
        column: Column::TabletTypes,
        role: Role::Operator,
        reloads: true,
        granted: Column::TabletTypes,
        normalize: |list, _| values::tablet_types(list),
        equivalent: same_bytes,
        restore: |old| old,
        sql: literal,
    },
    Writable {
        column: Column::OnDdl,
        role: Role::Operator,
        reloads: true,
        granted: Column::Source,
        normalize: |action, _| values::one_of(Column::OnDdl, action, &ON_DDL_ACTIONS),
        equivalent: same_bytes,
        restore: |old| old,
        sql: spliced_source,
    },
    Writable {
        column: Column::Overrides,
        role: Role::Operator,
        reloads: true,
        granted: Column::Options,
        normalize: |json, around| overrides::normalize(json, around.old, around.spelling),
        equivalent: same_bytes,
        restore: |old| old,
        sql: |json, _| Some(overrides::sql(json.unwrap_or_default())),
    },
];

impl Writable {
    /// A column's record, unless nobody may change it.
    pub fn of(column: Column) -> Option<&'static Self> {
        WRITABLE.iter().find(|writable| writable.column == column)
    }

    /// The names of the stored columns on which the proxy's account needs UPDATE.
    pub fn granted_columns() -> impl Iterator<Item = &'static str> {
        WRITABLE.iter().map(|writable| writable.granted.name())
    }
}

fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    a == b
}

fn literal(value: Option<&[u8]>, _: Option<OnDdlSite>) -> Option<String> {
    Some(sql::nullable(value))
}

/// Edits `source` in place, so that a large one need not travel to the shard again.
fn spliced_source(action: Option<&[u8]>, site: Option<OnDdlSite>) -> Option<String> {
    let Splice { from, to, text } = site?.set(action?);
    let text = sql::hex(&text);
    Some(format!("concat(left(source, length(source) - {from}), {text}, right(source, {to}))"))
}
