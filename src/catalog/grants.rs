//! A user's role and keyspaces as MySQL's privileges, for `SHOW GRANTS` and `information_schema`.

use super::schema::INFORMATION_SCHEMA;
use super::{Schema, Table};
use crate::cluster::{Role, User};
use crate::row::TableDef;
use crate::stream::Column;

/// What a user may do. Every account is one for any host.
pub(super) struct UserGrants<'a> {
    /// MySQL's static privileges on `*.*`.
    pub global: &'static [&'static str],
    /// Its dynamic ones, which it lists apart.
    pub dynamic: &'static [&'static str],
    /// The databases that it may read, unless it may read all.
    pub readable: Vec<&'a str>,
    /// In the order of the databases' names.
    pub writable: Vec<WritableColumns<'a>>,
}

/// The columns of one table that a user may update, in the order of their names.
pub(super) struct WritableColumns<'a> {
    pub schema: &'a str,
    pub table: &'static str,
    pub columns: Vec<&'static str>,
}

impl<'a> UserGrants<'a> {
    /// `schemas` are the databases that the user sees.
    pub fn of(user: &User, schemas: &'a [Schema]) -> Self {
        let (global, dynamic): (&[_], &[_]) = match (&user.keyspaces, user.role) {
            (Some(_), _) => (&["USAGE"], &[]),
            // Such a user sees and kills the connections of others.
            (None, Role::Operator | Role::Admin) => (&["SELECT", "PROCESS"], &["CONNECTION_ADMIN"]),
            (None, Role::Reader | Role::Tagger) => (&["SELECT"], &[]),
        };
        let schemas = schemas.iter().filter(|schema| schema.name != INFORMATION_SCHEMA);
        let readable = schemas.clone().filter(|_| user.keyspaces.is_some());
        let writable = schemas.flat_map(|schema| {
            schema.tables.iter().filter_map(|table| {
                let names = table.columns.iter().map(|column| column.name);
                let mut columns: Vec<_> =
                    names.filter(|name| may_update(user.role, table, name)).collect();
                columns.sort_unstable();
                let writable = WritableColumns { schema: &schema.name, table: table.name, columns };
                Some(writable).filter(|it| !it.columns.is_empty())
            })
        });
        Self {
            global,
            dynamic,
            readable: readable.map(|schema| schema.name.as_str()).collect(),
            writable: writable.collect(),
        }
    }
}

pub(super) fn may_update(role: Role, table: &TableDef, column: &str) -> bool {
    table == Table::Streams.definition()
        && Column::named(column).and_then(Column::writer).is_some_and(|least| role >= least)
}
