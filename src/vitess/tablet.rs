//! The vttablet that runs a shard's streams.

use std::time::Duration;

use super::client::{Client, Deadline};
use super::proto::VReplicationExecRequest;
use crate::config::{Address, Grpc};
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
        const METHOD: &str = "/tabletmanagerservice.TabletManager/VReplicationExec";
        let request = VReplicationExecRequest { query: query.to_owned() };
        self.0.call(METHOD, request, Deadline::after(timeout)).await
    }
}
