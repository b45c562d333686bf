//! The library's API: the proxy's statements with no listener.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use crate::cluster::{Role, User};
use crate::config::Config;
use crate::error::Result;
use crate::proxy::Proxy;
use crate::row::{Parameter, Reply, UTF8MB4};
use crate::session::Session;
use crate::statement::Parameters;
use crate::wire::Login;

/// A cluster's streams, as one table. Its statements run as those of an admin do, with the same
/// guard, validation and journal, under the user name `library`. Clones share their connections.
///
/// ```no_run
/// # async fn example() -> vrproxy::Result<()> {
/// let fleet = vrproxy::Fleet::open(vrproxy::Config::load("vrproxy.toml")?).await?;
/// for (tablet, rows) in fleet.tag_workflow("customer", "cust2cust", "a,b").await? {
///     println!("{tablet} {rows}");
/// }
/// fleet.close().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Fleet {
    proxy: Arc<Proxy>,
}

/// What a statement answered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// The names of a result's columns; none for a write.
    pub columns: Vec<String>,
    /// A result's rows, as MySQL prints them. `None` is NULL.
    pub rows: Vec<Vec<Option<String>>>,
    /// The streams that a write changed.
    pub rows_affected: u64,
    /// The same, by tablet alias, for every tablet that has a matching stream.
    pub rows_per_tablet: BTreeMap<String, u64>,
    /// What `SHOW WARNINGS` would say.
    pub warnings: Vec<String>,
}

impl Fleet {
    /// Opens the journal, and starts to finish what it has pending. Shards are contacted when a
    /// statement needs them. It must be called within a Tokio runtime.
    pub async fn open(config: Config) -> Result<Self> {
        Ok(Self { proxy: Proxy::start(config).await? })
    }

    /// Sets the tags of every stream of a workflow, or of none. `tags` is a comma list, and an
    /// empty one resets. Returns the rows changed on each tablet that has such a stream.
    pub async fn tag_workflow(
        &self,
        keyspace: &str,
        workflow: &str,
        tags: &str,
    ) -> Result<BTreeMap<String, u64>> {
        let sql = "update _vt.vreplication set tags = ? where keyspace = ? and workflow = ?";
        let values = [tags, keyspace, workflow].map(|value| Parameter::Text(value.into()));
        Ok(self.run(sql, Parameters::Bound(&values)).await?.rows_per_tablet)
    }

    /// Runs one statement in a session of its own, so that a write commits by itself. Statements
    /// that only change a session (`SET`, `USE`, `BEGIN` and the like) are refused.
    pub async fn execute(&self, sql: &str) -> Result<Outcome> {
        self.run(sql, Parameters::None).await
    }

    /// Waits for the changes in flight, and stops recovery.
    pub async fn close(self) {
        self.proxy.shutdown().await;
    }

    async fn run(&self, sql: &str, parameters: Parameters<'_>) -> Result<Outcome> {
        let name = "library".to_owned();
        let login = Login {
            connection_id: 0,
            peer: (Ipv4Addr::LOCALHOST, 0).into(),
            user: name.clone(),
            database: None,
            collation: UTF8MB4,
            found_rows: false,
            cipher: None,
        };
        let user = User { name, password: "".into(), role: Role::Admin, keyspaces: None };
        let mut session = Session::new(self.proxy.clone(), login, Some(user));
        let mut outcome = Outcome::default();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match session.run(sql.as_bytes(), parameters).await?.reply {
            Reply::Done(done) => outcome.rows_affected = done.rows_affected,
            Reply::Rows(result) => {
                outcome.columns = result.fields.iter().map(|field| text(&field.name)).collect();
                for row in result.rows.rows() {
                    let values = row.cells().zip(&result.fields);
                    let values = values.map(|(value, field)| crate::row::text::print(value, field));
                    outcome.rows.push(values.map(|value| value.as_deref().map(text)).collect());
                }
            }
        }
        for tally in session.tallies() {
            let tablet =
                tally.shard.tablet.as_ref().map_or(tally.shard.to_string(), ToString::to_string);
            outcome.rows_per_tablet.insert(tablet, tally.changed);
        }
        outcome.warnings = session.warnings().iter().map(|it| it.message.clone()).collect();
        Ok(outcome)
    }
}

impl std::fmt::Debug for Fleet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Fleet").finish_non_exhaustive()
    }
}
