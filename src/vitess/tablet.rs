//! The vttablet that runs a shard's streams.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::client::{CallDeadline, Client};
use super::proto::{self, VReplicationExecRequest, VReplicationExecResponse};
use crate::cluster::Address;
use crate::config::Grpc;
use crate::error::Result;
use crate::stream::overrides::Spelling;
use crate::workflow::TableSizes;

/// A client of one vttablet. It connects when first called, and clones share the connection.
#[derive(Clone, Debug)]
pub(crate) struct Vttablet {
    client: Client,
    /// Whether the last probe ran out of time.
    silent: Arc<AtomicBool>,
}

impl Vttablet {
    pub fn new(address: &Address, grpc: &Grpc) -> Result<Self> {
        Ok(Self { client: Client::new(address, grpc)?, silent: Arc::default() })
    }

    /// Whether a reload could succeed now. The query takes a reload's own path, so that it fails
    /// on a tablet that is no longer primary, and with credentials that the tablet refuses.
    ///
    /// A tablet that was silent last time is waited for only briefly. Its probe goes on meanwhile.
    pub async fn probe(&self, timeout: Duration) -> Result<(), String> {
        const QUERY: &str = "select id from _vt.vreplication where id = 0";
        let tablet = self.clone();
        let probe = async move {
            // A firewall may have forgotten the connection. A call that times out drops it.
            if tablet.client.is_connected() && tablet.exec(QUERY, timeout / 4).await.is_ok() {
                tablet.silent.store(false, Relaxed);
                return Ok(());
            }
            let began = Instant::now();
            let answer = tablet.exec(QUERY, timeout).await;
            tablet.silent.store(answer.is_err() && began.elapsed() >= timeout, Relaxed);
            answer
        };
        if !self.silent.load(Relaxed) {
            return probe.await;
        }
        match tokio::time::timeout(timeout / 10, tokio::spawn(probe)).await {
            Ok(Ok(answer)) => answer,
            _ => Err(CallDeadline::after(timeout).missed()),
        }
    }

    /// Runs `query` through `VReplicationExec`, where an UPDATE rebuilds each stream it matches.
    ///
    /// The query must be safe to repeat: it is sent again if an idle connection turns out to be
    /// broken. The tablet ignores deadlines, so that after a timeout it may still run.
    pub async fn exec(&self, query: &str, timeout: Duration) -> Result<(), String> {
        self.call(query, timeout).await.map(drop)
    }

    /// Whether [`Self::exec`] failed over a stream's `options`. The tablet has then halted every
    /// stream that matched and run the UPDATE, and has started none from the bad one on.
    pub fn is_refusal(cause: &str) -> bool {
        ["failed to process config options", "failed to parse options column"]
            .iter()
            .any(|it| cause.contains(it))
    }

    /// How the tablet spells the keys of overrides. No call tells its release, but gRPC's reflection
    /// tells whether it has a file that came with the new spelling, in Vitess 23.
    pub async fn spelling(&self, timeout: Duration) -> Result<Spelling, String> {
        const METHOD: &str = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
        let request = proto::ReflectionRequest { file_by_filename: "vtorcdata.proto".into() };
        let proto::ReflectionResponse { error_response } =
            self.client.call(METHOD, request, CallDeadline::after(timeout)).await?;
        Ok(if error_response.is_some() { Spelling::Underscores } else { Spelling::Dashes })
    }

    /// The sizes of these tables of the keyspace, or of all.
    pub async fn table_sizes(
        &self,
        tables: Option<&BTreeSet<String>>,
        timeout: Duration,
    ) -> Result<TableSizes, String> {
        const METHOD: &str = "/tabletmanagerservice.TabletManager/GetSchema";
        let tables = tables.into_iter().flatten().cloned().collect();
        let request = proto::GetSchemaRequest { tables, table_schema_only: true };
        let proto::GetSchemaResponse { schema_definition } =
            self.client.call(METHOD, request, CallDeadline::after(timeout)).await?;
        Ok(schema_definition
            .table_definitions
            .into_iter()
            .map(|it| (it.name, it.row_count))
            .collect())
    }

    /// Whether the tablet's process answers, whatever its type.
    pub async fn ping(&self, timeout: Duration) -> Result<(), String> {
        const METHOD: &str = "/tabletmanagerservice.TabletManager/Ping";
        self.client.call(METHOD, (), CallDeadline::after(timeout)).await
    }

    /// Has the tablet read its shard's record anew, with the tables that it denies.
    pub async fn refresh(&self, timeout: Duration) -> Result<(), String> {
        const METHOD: &str = "/tabletmanagerservice.TabletManager/RefreshState";
        self.client.call(METHOD, (), CallDeadline::after(timeout)).await
    }

    /// Whether its `vt_filtered` user may create and run streams. The tablet tries that in a
    /// transaction, which it rolls back. SwitchTraffic passes one that is too old to tell.
    pub async fn may_replicate(&self, timeout: Duration) -> Result<bool, String> {
        const METHOD: &str = "/tabletmanagerservice.TabletManager/ValidateVReplicationPermissions";
        match self.client.call(METHOD, (), CallDeadline::after(timeout)).await {
            Ok(proto::ValidateVReplicationPermissionsResponse { ok }) => Ok(ok),
            Err(cause) if cause.starts_with("unknown method") => Ok(true),
            Err(cause) => Err(cause),
        }
    }

    /// Runs `SELECT <rest>` as the tablet's `vt_app` user, with no default database. No client's
    /// text comes here. NULL is returned as empty text.
    pub async fn select(&self, rest: &str, timeout: Duration) -> Result<Vec<Vec<String>>, String> {
        const METHOD: &str = "/tabletmanagerservice.TabletManager/ExecuteFetchAsApp";
        /// The tablet fails a query that has more.
        const MOST_ROWS: u64 = 100_000;
        // The tablet ignores a call's deadline, and a table may be locked.
        let query = format!("select /*+ MAX_EXECUTION_TIME({}) */ {rest}", timeout.as_millis());
        let request = proto::ExecuteFetchAsAppRequest { query: query.into(), max_rows: MOST_ROWS };
        let proto::ExecuteFetchAsAppResponse { result } =
            self.client.call(METHOD, request, CallDeadline::after(timeout)).await?;
        Ok(result.rows.iter().map(super::dba::texts).collect())
    }

    /// The `server_uuid` of the MySQL server that the tablet runs on, if it tells.
    pub async fn server_uuid(&self, timeout: Duration) -> Option<String> {
        // The tablet takes a SELECT only from its own tables, and `count` makes sure of a row.
        const QUERY: &str = "select @@server_uuid, count(*) from _vt.vreplication where id = 0";
        let mut row = self.call(QUERY, timeout).await.ok()?.result.rows.pop()?;
        row.values.truncate(usize::try_from(*row.lengths.first()?).ok()?);
        String::from_utf8(row.values).ok()
    }

    async fn call(
        &self,
        query: &str,
        timeout: Duration,
    ) -> Result<VReplicationExecResponse, String> {
        const METHOD: &str = "/tabletmanagerservice.TabletManager/VReplicationExec";
        let request = VReplicationExecRequest { query: query.to_owned() };
        self.client.call(METHOD, request, CallDeadline::after(timeout)).await
    }
}
