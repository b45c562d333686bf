//! Statements that a tablet runs for the proxy as its own `vt_dba`. No client's text comes here.

use std::time::Duration;

use prost::Message;

use super::client::{CallDeadline, Client};
use super::proto::{QueryResult, Row};
use crate::cluster::Address;
use crate::config::Grpc;
use crate::error::Result;

/// The tablet fails a query that has more.
const MOST_ROWS: u64 = 10_000;

/// A tablet's way into its MySQL, with one default database.
pub(crate) struct Dba {
    client: Client,
    database: String,
    timeout: Duration,
}

impl Dba {
    /// The tablet ignores a `database` that does not exist, and then runs statements with none.
    pub fn new(address: &Address, grpc: &Grpc, database: &str, timeout: Duration) -> Result<Self> {
        Ok(Self { client: Client::new(address, grpc)?, database: database.into(), timeout })
    }

    /// Runs one statement, which must be safe to repeat, and returns its rows with NULL as empty
    /// text. The statement goes into the binary log, and if it fails into the tablet's log too.
    pub async fn run(&self, statement: &str) -> Result<Vec<Vec<String>>, String> {
        const METHOD: &str = "/tabletmanagerservice.TabletManager/ExecuteFetchAsDba";
        let request = ExecuteFetchAsDbaRequest {
            query: statement.into(),
            db_name: self.database.clone(),
            max_rows: MOST_ROWS,
        };
        match self.client.call(METHOD, request, CallDeadline::after(self.timeout)).await {
            Ok(ExecuteFetchAsDbaResponse { result }) => Ok(result.rows.iter().map(texts).collect()),
            // The tablet goes on to quote the statement, which may hold a password's hash.
            Err(cause) => Err(cause.split(" during query").next().unwrap_or_default().into()),
        }
    }
}

/// A row's values, with NULL as empty text.
pub(super) fn texts(row: &Row) -> Vec<String> {
    let mut rest = &row.values[..];
    let next = |length: &i64| {
        let value = rest.split_off(..usize::try_from(*length).unwrap_or(0));
        String::from_utf8_lossy(value.unwrap_or_default()).into_owned()
    };
    row.lengths.iter().map(next).collect()
}

#[derive(Clone, Message)]
struct ExecuteFetchAsDbaRequest {
    #[prost(bytes = "vec", tag = "1")]
    query: Vec<u8>,
    #[prost(string, tag = "2")]
    db_name: String,
    #[prost(uint64, tag = "3")]
    max_rows: u64,
}

#[derive(Message)]
struct ExecuteFetchAsDbaResponse {
    #[prost(message, required, tag = "1")]
    result: QueryResult,
}
