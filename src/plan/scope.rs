//! What a client can see: its user's keyspaces, narrowed by its database.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::catalog::{OWN, SIDECAR, Schema, Table, information_schema};
use crate::cluster::{ShardSpec, TabletAlias, User};
use crate::error::{Error, Kind, Result, bail, excerpt, listing};
use crate::sql;
use crate::statement::{Query, TableName, TableUse};

/// What a plan depends on, beside its statement.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub user: &'a User,
    pub database: Option<&'a str>,
    /// Every shard of the cluster.
    pub shards: &'a [Arc<ShardSpec>],
    pub safe_updates: bool,
    pub shortcuts: bool,
}

/// A part of the cluster. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub keyspace: Option<String>,
    pub shard: Option<String>,
}

impl Place {
    pub fn holds(&self, shard: &ShardSpec) -> bool {
        self.keyspace.as_ref().is_none_or(|keyspace| *keyspace == shard.keyspace)
            && self.shard.as_ref().is_none_or(|name| *name == shard.shard)
    }
}

impl<'a> Scope<'a> {
    /// The shards of the user's keyspaces.
    pub fn visible(&self) -> impl Iterator<Item = &'a Arc<ShardSpec>> + Clone + use<'a> {
        let user = self.user;
        self.shards.iter().filter(move |shard| user.sees(&shard.keyspace))
    }

    /// Whether a database exists whatever the topology is.
    pub fn is_builtin(database: &str) -> bool {
        [SIDECAR, OWN].contains(&database)
            || database.eq_ignore_ascii_case(information_schema::NAME)
    }

    /// The part of the cluster that a database stands for: `customer`, `customer/-80`, or all.
    pub fn place(&self, database: &str) -> Result<Place> {
        if Self::is_builtin(database) {
            return Ok(Place::default());
        }
        let (keyspace, shard) = match database.split_once('/') {
            Some((keyspace, shard)) => (keyspace, Some(shard.to_owned())),
            None => (database, None),
        };
        let name = excerpt(database);
        if !self.user.sees(keyspace) {
            bail!(
                KeyspaceDenied,
                "Access denied for user '{}' to database '{name}'",
                self.user.name
            );
        }
        let place = Place { keyspace: Some(keyspace.to_owned()), shard };
        if !self.shards.iter().any(|shard| place.holds(shard)) {
            let known = listing(self.schemas().into_iter().map(|schema| schema.name));
            bail!(UnknownDatabase, "Unknown database '{name}'. There are {known}.");
        }
        Ok(place)
    }

    fn tables(database: &str) -> Vec<Table> {
        match database {
            OWN => Table::OWN.to_vec(),
            _ if database.eq_ignore_ascii_case(information_schema::NAME) => {
                Table::of_information_schema().collect()
            }
            _ => Table::OF_SIDECAR.to_vec(),
        }
    }

    /// A database and its tables; by default the client's, else `_vt`.
    pub fn schema(&self, database: Option<&str>) -> Result<Schema> {
        let name = database.or(self.database).unwrap_or(SIDECAR);
        self.place(name)?;
        Ok(Self::describe(name))
    }

    fn describe(name: &str) -> Schema {
        let tables = Self::tables(name).into_iter().map(Table::definition).collect();
        Schema { name: name.to_owned(), tables }
    }

    /// The databases that the user sees, and the client's own if that is one shard.
    pub fn schemas(&self) -> Vec<Schema> {
        let keyspaces = self.visible().map(|shard| shard.keyspace.as_str());
        let shard = self.database.filter(|database| database.contains('/'));
        let names: BTreeSet<_> =
            keyspaces.chain([SIDECAR, OWN, information_schema::NAME]).chain(shard).collect();
        names.into_iter().map(Self::describe).collect()
    }

    /// A database's table.
    pub fn find_table(database: &str, name: &str) -> Result<Table> {
        let is_meant = |known: &Table| match known {
            Table::Information(known) => known.name.eq_ignore_ascii_case(name),
            _ => known.definition().name == name,
        };
        let Some(found) = Self::tables(database).into_iter().find(is_meant) else {
            let all = Table::OF_SIDECAR.iter().chain(Table::OWN).map(|table| table.definition());
            let name = excerpt(&format!("{database}.{name}"));
            bail!(UnknownTable, "Table '{name}' doesn't exist. vrproxy has {}.", sql::list(all));
        };
        Ok(found)
    }

    /// Whether a query has a table whose rows come from the shards.
    pub fn reads_shards(query: &Query, database: Option<&str>) -> bool {
        query.tables.iter().any(|TableUse { name, .. }| {
            let table = Self::find_table(
                name.schema.as_deref().or(database).unwrap_or(SIDECAR),
                &name.name,
            );
            table.is_ok_and(Table::is_on_shards)
        })
    }

    /// Finds a table, and the part of the cluster whose rows it has.
    pub fn table(&self, table: &TableName) -> Result<(Table, Place)> {
        let database = table.schema.as_deref().or(self.database).unwrap_or(SIDECAR);
        let found = Self::find_table(database, &table.name)?;
        if !found.is_on_shards() {
            return Ok((found, Place::default()));
        }
        let narrowest = if Self::is_builtin(database) { self.database } else { Some(database) };
        Ok((found, narrowest.map_or(Ok(Place::default()), |database| self.place(database))?))
    }

    /// Fails for the first of these tablets that is not the primary of a visible shard.
    pub fn require_tablets(&self, aliases: &[&str]) -> Result<()> {
        if aliases.is_empty() {
            return Ok(());
        }
        let primaries: BTreeSet<_> = self.visible().filter_map(|it| it.tablet.as_ref()).collect();
        let is_primary =
            |alias: &str| TabletAlias::parse(alias).is_some_and(|it| primaries.contains(&it));
        match aliases.iter().find(|alias| !is_primary(alias)) {
            Some(alias) => Err(self.no_such_tablet(alias)),
            None => Ok(()),
        }
    }

    /// The shard whose primary this tablet is.
    pub fn tablet(&self, alias: &str) -> Result<Place> {
        let parsed = TabletAlias::parse(alias);
        match self.visible().find(|shard| parsed.is_some() && shard.tablet == parsed) {
            Some(shard) => Ok(Place {
                keyspace: Some(shard.keyspace.clone()),
                shard: Some(shard.shard.clone()),
            }),
            None => Err(self.no_such_tablet(alias)),
        }
    }

    fn no_such_tablet(&self, alias: &str) -> Error {
        Kind::NotFound.error(format!(
            "Tablet {} is no shard's primary. The primaries are {}.",
            excerpt(alias),
            listing(self.visible().filter_map(|shard| shard.tablet.as_ref()))
        ))
    }
}
