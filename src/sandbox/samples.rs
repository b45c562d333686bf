//! The sample cluster of `fixtures/`, compiled in, and how to put its tables on a server.

use mysql_async::Conn;
use mysql_async::prelude::Queryable;

use super::WhileDoing;
use crate::error::Result;
use crate::sql;
use crate::stream::Writable;

/// The release of Vitess that wrote the samples.
pub const NEWEST_VITESS: u32 = 24;

/// The primary of a sample shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tablet {
    /// The number in the alias: 300 in `zone1-300`.
    pub uid: u32,
    pub keyspace: &'static str,
    pub shard: &'static str,
}

/// The four sample shards.
pub const TABLETS: [Tablet; 4] = [
    Tablet { uid: 100, keyspace: "commerce", shard: "0" },
    Tablet { uid: 200, keyspace: "customer", shard: "0" },
    Tablet { uid: 300, keyspace: "customer", shard: "-80" },
    Tablet { uid: 400, keyspace: "customer", shard: "80-" },
];

impl Tablet {
    /// The tablet's entry under `[[shards]]`. No vttablet runs in the sandbox.
    pub fn config(&self, mysql: std::net::SocketAddr) -> toml::Table {
        let Self { uid, keyspace, shard } = *self;
        let (tablet, mysql) = (format!("zone1-{uid}"), mysql.to_string());
        toml::toml! {
            keyspace = keyspace
            shard = shard
            tablet = tablet
            mysql = mysql
            rpc = "none"
        }
    }
}

/// When the samples were taken. `fixtures/README.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// Before any workflow.
    Empty,
    /// A MoveTables has switched traffic.
    Moved,
    /// A Reshard is running.
    Resharding,
    /// The Reshard has switched traffic, and eight more workflows stand beside it.
    Switched,
}

impl Moment {
    fn rows(self, uid: u32) -> Option<&'static str> {
        Some(match (self, uid) {
            (Self::Moved, 100) => include_str!("../../fixtures/moved/zone1-100.sql"),
            (Self::Moved, 200) => include_str!("../../fixtures/moved/zone1-200.sql"),
            (Self::Resharding, 100) => include_str!("../../fixtures/resharding/zone1-100.sql"),
            (Self::Resharding, 200) => include_str!("../../fixtures/resharding/zone1-200.sql"),
            (Self::Resharding, 300) => include_str!("../../fixtures/resharding/zone1-300.sql"),
            (Self::Resharding, 400) => include_str!("../../fixtures/resharding/zone1-400.sql"),
            (Self::Switched, 100) => include_str!("../../fixtures/switched/zone1-100.sql"),
            (Self::Switched, 200) => include_str!("../../fixtures/switched/zone1-200.sql"),
            (Self::Switched, 300) => include_str!("../../fixtures/switched/zone1-300.sql"),
            (Self::Switched, 400) => include_str!("../../fixtures/switched/zone1-400.sql"),
            _ => return None,
        })
    }
}

/// What each release of Vitess changed in the tables, as the statements that take it back.
const SCHEMA_HISTORY: [(u32, &str); 10] = [
    (
        24,
        "ALTER TABLE vreplication MODIFY pos varbinary(10000) NOT NULL, MODIFY stop_pos varbinary(10000)",
    ),
    (23, "ALTER TABLE copy_state MODIFY lastpk varbinary(2000)"),
    (21, "ALTER TABLE vreplication DROP reason_throttled"),
    (20, "ALTER TABLE vreplication DROP options"),
    (18, "ALTER TABLE vreplication_log DROP KEY vrepl_id_idx"),
    (
        16,
        "DROP TABLE post_copy_action;
         ALTER TABLE vreplication DROP defer_secondary_keys;
         DELETE older FROM copy_state older JOIN copy_state newer USING (vrepl_id, table_name)
             WHERE older.id < newer.id;
         ALTER TABLE copy_state DROP id, DROP KEY vrepl_id, ADD PRIMARY KEY (vrepl_id, table_name)",
    ),
    (
        15,
        "DROP TABLE vdiff, vdiff_table;
         ALTER TABLE vreplication DROP time_throttled, DROP component_throttled, DROP workflow_sub_type",
    ),
    (14, "ALTER TABLE vreplication DROP workflow_type, MODIFY source blob NOT NULL"),
    (13, "ALTER TABLE vreplication DROP time_heartbeat"),
    (12, "ALTER TABLE vreplication DROP tags"),
];

/// A tablet's sidecar database.
#[derive(Clone, Debug)]
pub struct Sidecar {
    /// `_vt`, unless the keyspace names another.
    pub name: String,
    /// The release of Vitess whose tables it has: 11 to [`NEWEST_VITESS`].
    pub vitess: u32,
}

impl Sidecar {
    /// Creates the database with the rows that tablet `uid` had at `moment`, and selects it.
    pub async fn create(&self, admin: &mut Conn, uid: u32, moment: Moment) -> Result<()> {
        let name = &self.name;
        let create = format!("CREATE DATABASE `{name}`; USE `{name}`");
        let schema = include_str!("../../fixtures/schema.sql");
        let newer = SCHEMA_HISTORY.iter().filter(|(release, _)| *release > self.vitess);
        let scripts = [&create, schema].into_iter().chain(moment.rows(uid));
        for script in scripts.chain(newer.map(|(_, undo)| *undo)) {
            run(admin, script).await?;
        }
        Ok(())
    }

    /// Gives `user`, created if need be, what vrproxy needs on this database and no more.
    pub async fn grant(&self, admin: &mut Conn, user: &str, password: &str) -> Result<()> {
        let name = &self.name;
        let exists = |column: &&str| match *column {
            "tags" => self.vitess >= 12,
            "options" => self.vitess >= 20,
            _ => true,
        };
        let columns = sql::list(Writable::granted_columns().filter(exists));
        let script = format!(
            "USE `{name}`;
             CREATE USER IF NOT EXISTS `{user}` IDENTIFIED BY '{password}';
             GRANT SELECT ON `{name}`.* TO `{user}`;
             GRANT UPDATE ({columns}) ON `{name}`.vreplication TO `{user}`"
        );
        run(admin, &script).await
    }
}

/// Runs several statements, and fails if any does.
async fn run(admin: &mut Conn, script: &str) -> Result<()> {
    let done = async { admin.query_iter(script).await?.drop_result().await };
    done.await.context("set up a sample shard")
}
