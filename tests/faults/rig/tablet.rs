//! Stands for vttablet: serves `VReplicationExec` on a shard's real MySQL, and remembers the state
//! with which it last built each stream. Like vttablet, it runs one call at a time, and finishes a
//! call whose caller has given up.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, OptsBuilder};
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service, http};
use tonic::server::{Grpc, UnaryService};
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Response, Status};

use crate::support::{Shard, block_on, runtime};

#[derive(Clone, prost::Message)]
struct ExecRequest {
    #[prost(string, tag = "1")]
    query: String,
}

pub struct MockTablet {
    address: SocketAddr,
    engine: Arc<Engine>,
    server: tokio::task::JoinHandle<Result<(), tonic::transport::Error>>,
}

struct Engine {
    options: OptsBuilder,
    conn: tokio::sync::Mutex<Option<Conn>>,
    /// By id. A stream that was never rebuilt is running.
    states: Mutex<HashMap<String, String>>,
    calls: AtomicUsize,
}

impl MockTablet {
    pub fn start(shard: &Shard) -> Self {
        let options = shard.server.admin_options().db_name(Some(&shard.sidecar));
        let (conn, states, calls) = Default::default();
        let engine = Arc::new(Engine { options, conn, states, calls });
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let serving = Server::builder().serve_with_incoming(Rpc(engine.clone()), incoming);
        Self { address, engine, server: runtime().spawn(serving) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn runs_as(&self, id: &str) -> String {
        self.engine.states.lock().unwrap().get(id).map_or("Running", String::as_str).to_owned()
    }

    /// How many calls it has finished.
    pub fn calls(&self) -> usize {
        self.engine.calls.load(Ordering::SeqCst)
    }

    /// Takes every stream for running again.
    pub fn forget(&self) {
        let _idle = self.engine.conn.blocking_lock();
        self.engine.states.lock().unwrap().clear();
    }
}

impl Drop for MockTablet {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Engine {
    async fn exec(
        self: Arc<Self>,
        query: String,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let mut slot = self.conn.lock().await;
        let mut conn = if let Some(mut conn) = slot.take()
            && conn.ping().await.is_ok()
        {
            conn
        } else {
            Conn::new(self.options.clone()).await?
        };
        if conn.query_first("select @@read_only").await? == Some(true) {
            return Err("vreplication engine is closed".into());
        }
        let query = query.replace("_vt.", "");
        match query.strip_prefix("update").and_then(|rest| rest.split_once(" where ")) {
            Some((assignment, condition)) => {
                let matched = format!("select id from vreplication where {condition}");
                let ids: Vec<String> = conn.query(matched).await?;
                if !ids.is_empty() {
                    let by_id = format!("where id in ({})", ids.join(", "));
                    conn.query_drop(format!("update {assignment} {by_id}")).await?;
                    let rebuilt = format!("select id, state from vreplication {by_id}");
                    let rebuilt: Vec<(String, String)> = conn.query(rebuilt).await?;
                    self.states.lock().unwrap().extend(rebuilt);
                }
            }
            None => conn.query_drop(query).await?,
        }
        *slot = Some(conn);
        self.calls.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }
}

#[derive(Clone)]
struct Rpc(Arc<Engine>);

impl UnaryService<ExecRequest> for Rpc {
    type Response = ();
    type Future = BoxFuture<Response<()>, Status>;

    fn call(&mut self, request: Request<ExecRequest>) -> Self::Future {
        let call = tokio::spawn(self.0.clone().exec(request.into_inner().query));
        Box::pin(async {
            let outcome = call.await.unwrap();
            outcome.map(Response::new).map_err(|error| Status::unavailable(error.to_string()))
        })
    }
}

impl Service<http::Request<Body>> for Rpc {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let (rpc, codec) = (self.clone(), tonic_prost::ProstCodec::default());
        Box::pin(async move { Ok(Grpc::new(codec).unary(rpc, request).await) })
    }
}
