//! The vttablet that runs a shard's streams.

use std::time::Duration;

use super::client::{CallDeadline, Client};
use super::proto::{VReplicationExecRequest, VReplicationExecResponse};
use crate::cluster::Address;
use crate::config::Grpc;
use crate::error::Result;

/// A client of one vttablet. It connects when first called, and clones share the connection.
#[derive(Clone, Debug)]
pub(crate) struct Tablet(Client);

impl Tablet {
    pub fn new(address: &Address, grpc: &Grpc) -> Result<Self> {
        Client::new(address, grpc).map(Self)
    }

    /// Whether a reload could succeed now. The query takes a reload's own path, so that it fails
    /// on a tablet that is no longer primary, and with credentials that the tablet refuses.
    pub async fn probe(&self, timeout: Duration) -> Result<(), String> {
        self.exec("select id from _vt.vreplication where id = 0", timeout).await
    }

    /// Runs `query` through `VReplicationExec`, where an UPDATE rebuilds each stream it matches.
    ///
    /// The query must be safe to repeat: it is sent again if an idle connection turns out to be
    /// broken. The tablet ignores deadlines, so that after a timeout it may still run.
    pub async fn exec(&self, query: &str, timeout: Duration) -> Result<(), String> {
        self.call(query, timeout).await.map(drop)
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
        self.0.call(METHOD, request, CallDeadline::after(timeout)).await
    }
}
