//! The questions that `check` asks of servers and tablets. Nothing here writes, or judges.

use std::collections::{BTreeMap, HashMap};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error};
use tokio::time::timeout;

use super::grants::{self, Grants};
use crate::cluster::{Address, Rpc, ShardSpec};
use crate::config::{Account, Config, MysqlServer};
use crate::fleet::{self, account::identifier};
use crate::sql::code::{COLUMN_DENIED, TABLE_DENIED, UNKNOWN_DATABASE, UNKNOWN_TABLE};
use crate::stream::Writable;
use crate::vitess::Vttablet;

/// All that was learnt of one shard.
pub(super) struct ShardInspection {
    pub spec: ShardSpec,
    /// `None` if the shard has no MySQL address.
    pub mysql: Option<Result<(Server, SidecarInspection), ConnectFailure>>,
    /// The `server_uuid` of the tablet's own MySQL, if it tells. `None` if there is none to call.
    pub tablet: Option<Result<Option<String>, String>>,
}

pub(super) enum ConnectFailure {
    /// The server has no such account for this host, or another password.
    Login {
        cause: String,
    },
    Unreachable {
        cause: String,
    },
}

pub(super) struct Server {
    pub version: String,
    /// MariaDB has none.
    pub uuid: Option<String>,
    /// Equal for two addresses of one server. A copied data directory repeats the uuid alone.
    pub identity: [Option<String>; 4],
    pub read_only: bool,
    pub can_evaluate: bool,
    pub grants: Grants,
}

/// The sidecar database, as far as the account may see it.
#[derive(Default)]
pub(super) struct SidecarInspection {
    pub missing_tables: Vec<&'static str>,
    pub unreadable_tables: Vec<&'static str>,
    /// Those of `vreplication`; empty if it cannot be read.
    pub columns: Vec<String>,
    pub unwritable_columns: Vec<&'static str>,
    pub streams_by_db_name: BTreeMap<String, usize>,
}

impl SidecarInspection {
    /// Whether `vreplication` is known not to have the column.
    pub fn lacks(&self, column: &str) -> bool {
        !self.columns.is_empty() && !self.columns.iter().any(|name| name == column)
    }
}

pub(super) async fn shard(spec: ShardSpec, config: &Config) -> ShardInspection {
    let tablet = async {
        let Rpc::At(address) = &spec.rpc else { return None };
        Some(tablet(address, config).await)
    };
    let (mysql, tablet) = tokio::join!(mysql(&spec, config), tablet);
    ShardInspection { spec, mysql, tablet }
}

/// `None` if the shard has no MySQL address.
pub(super) async fn mysql(
    spec: &ShardSpec,
    config: &Config,
) -> Option<Result<(Server, SidecarInspection), ConnectFailure>> {
    let ask =
        async |conn: &mut Conn| Ok((server(conn).await?, sidecar(conn, &spec.sidecar).await?));
    Some(visit(spec.mysql.as_ref()?, &config.mysql, config, ask).await)
}

pub(super) async fn evaluator(
    evaluator: &MysqlServer,
    config: &Config,
) -> Result<Server, ConnectFailure> {
    visit(&evaluator.address, &evaluator.account, config, server).await
}

async fn tablet(address: &Address, config: &Config) -> Result<Option<String>, String> {
    let tablet = Vttablet::new(address, &config.tablets).map_err(|error| error.to_string())?;
    tablet.probe(config.limits.shard_timeout).await?;
    Ok(tablet.server_uuid(config.limits.shard_timeout).await)
}

/// Logs in, asks, and logs out, within the time that the proxy gives a shard.
async fn visit<T>(
    address: &Address,
    account: &Account,
    config: &Config,
    ask: impl AsyncFnOnce(&mut Conn) -> Result<T, Error>,
) -> Result<T, ConnectFailure> {
    let limit = config.limits.shard_timeout;
    let visit = async {
        let mut conn = Conn::new(fleet::options(address, account)).await?;
        let answer = ask(&mut conn).await?;
        conn.disconnect().await?;
        Ok(answer)
    };
    match timeout(limit, visit).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(Error::Server(error))) if fleet::is_refused_login(&error.clone().into()) => {
            Err(ConnectFailure::Login { cause: error.message })
        }
        Ok(Err(error)) if fleet::is_refused_login(&error) => {
            let cause = crate::vitess::root_cause(&error).trim_end_matches('.').to_owned();
            Err(ConnectFailure::Login { cause })
        }
        Ok(Err(Error::Server(error))) => Err(ConnectFailure::Unreachable { cause: error.message }),
        Ok(Err(error)) => {
            Err(ConnectFailure::Unreachable { cause: crate::vitess::root_cause(&error) })
        }
        Err(_) => {
            let cause = format!("no answer in {}", humantime::format_duration(limit));
            Err(ConnectFailure::Unreachable { cause })
        }
    }
}

async fn server(conn: &mut Conn) -> Result<Server, Error> {
    const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE variable_name IN \
        ('version', 'read_only', 'innodb_read_only', 'server_uuid', 'hostname', 'port', 'datadir')";
    const EVALUATION: &str = "WITH t AS (SELECT * FROM JSON_TABLE(?, '$[*]' \
        COLUMNS (n INT PATH '$' ERROR ON ERROR)) j) SELECT n FROM t";

    let variables: HashMap<_, _> = pairs(conn, VARIABLES).await?.into_iter().collect();
    let variable = |name: &str| variables.get(name).cloned();
    let account = texts(conn, "SELECT CURRENT_USER()").await?.concat();
    let grants = Grants::parse(&account, &texts(conn, "SHOW GRANTS").await?);
    Ok(Server {
        version: variable("version").unwrap_or_default(),
        uuid: variable("server_uuid"),
        identity: ["server_uuid", "hostname", "port", "datadir"].map(variable),
        read_only: ["read_only", "innodb_read_only"]
            .into_iter()
            .any(|name| variable(name).is_some_and(|value| value != "OFF")),
        can_evaluate: refusal(conn.exec_drop(EVALUATION, ("[1]",)).await)?.is_none(),
        grants,
    })
}

async fn sidecar(conn: &mut Conn, name: &str) -> Result<SidecarInspection, Error> {
    let name = identifier(name);
    let mut found = SidecarInspection::default();
    for table in grants::READ_TABLES.into_iter().chain(grants::NEWER_TABLES) {
        match conn.prep(format!("SELECT * FROM {name}.{table}")).await {
            Ok(statement) if table == "vreplication" => {
                let columns = statement.columns();
                found.columns = columns.iter().map(|it| it.name_str().into_owned()).collect();
            }
            Ok(_) => {}
            Err(Error::Server(error)) if matches!(error.code, TABLE_DENIED | COLUMN_DENIED) => {
                found.unreadable_tables.push(table);
            }
            Err(Error::Server(error)) if matches!(error.code, UNKNOWN_DATABASE | UNKNOWN_TABLE) => {
                found.missing_tables.extend(grants::READ_TABLES.contains(&table).then_some(table));
            }
            Err(error) => return Err(error),
        }
    }
    if found.columns.is_empty() {
        return Ok(found);
    }
    for column in Writable::granted_columns() {
        // Preparing checks the privilege, however it was granted. The statement never runs.
        let prepared =
            conn.prep(format!("UPDATE {name}.vreplication SET {column} = '0' WHERE FALSE"));
        if matches!(refusal(prepared.await)?, Some(TABLE_DENIED | COLUMN_DENIED))
            && !found.lacks(column)
        {
            found.unwritable_columns.push(column);
        }
    }
    let counts = format!("SELECT db_name, COUNT(*) FROM {name}.vreplication GROUP BY db_name");
    for (db_name, streams) in pairs(conn, &counts).await? {
        found.streams_by_db_name.insert(db_name, streams.parse().unwrap_or_default());
    }
    Ok(found)
}

/// The server's error number if it refused a statement, and an error if it did not answer.
fn refusal<T>(outcome: Result<T, Error>) -> Result<Option<u16>, Error> {
    match outcome {
        Ok(_) => Ok(None),
        Err(Error::Server(error)) => Ok(Some(error.code)),
        Err(error) => Err(error),
    }
}

async fn texts(conn: &mut Conn, query: &str) -> Result<Vec<String>, Error> {
    conn.query_map(query, |row| text(&row, 0)).await
}

async fn pairs(conn: &mut Conn, query: &str) -> Result<Vec<(String, String)>, Error> {
    conn.query_map(query, |row| (text(&row, 0), text(&row, 1))).await
}

fn text(row: &mysql_async::Row, index: usize) -> String {
    match row.as_ref(index) {
        Some(mysql_async::Value::Bytes(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
        _ => String::new(),
    }
}
