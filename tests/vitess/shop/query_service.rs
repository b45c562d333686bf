//! Statements sent to a primary vttablet as vtgate sends them, so that denied tables and the
//! sequences' caches apply.

use prost::Message;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::Endpoint;
use tonic_prost::ProstCodec;

use crate::harness::Vitess;
use crate::support::{PATIENCE, block_on};

#[derive(Clone)]
pub struct QueryService {
    endpoint: Endpoint,
    target: Target,
}

impl QueryService {
    pub fn of(vitess: &Vitess, uid: u32) -> Self {
        const PRIMARY: i32 = 1;
        let tablet = vitess.tablet(uid);
        let endpoint = Endpoint::from_shared(format!("http://{}", tablet.grpc())).unwrap();
        let (keyspace, shard) = (tablet.keyspace.clone(), tablet.shard.clone());
        let target = Target { keyspace, shard, tablet_type: PRIMARY };
        Self { endpoint: endpoint.timeout(PATIENCE), target }
    }

    /// Returns the only value of the first row, if there is one.
    pub fn execute(&self, sql: &str) -> Result<Option<String>, String> {
        let query = Some(BoundQuery { sql: sql.into() });
        let request = tonic::Request::new(Request { target: Some(self.target.clone()), query });
        let response: Response = block_on(async {
            let channel = self.endpoint.connect().await.map_err(|error| error.to_string())?;
            let mut grpc = tonic::client::Grpc::new(channel);
            grpc.ready().await.map_err(|error| error.to_string())?;
            let method = PathAndQuery::from_static("/queryservice.Query/Execute");
            let response = grpc.unary(request, method, ProstCodec::default()).await;
            response.map(tonic::Response::into_inner).map_err(|status| status.message().to_owned())
        })?;
        Ok(response.result.and_then(|result| result.rows.into_iter().next()).map(|row| row.values))
    }
}

// The fields that are needed of Vitess's `proto/query.proto`.

#[derive(Clone, Message)]
struct Target {
    #[prost(string, tag = "1")]
    keyspace: String,
    #[prost(string, tag = "2")]
    shard: String,
    #[prost(int32, tag = "3")]
    tablet_type: i32,
}

#[derive(Message)]
struct BoundQuery {
    #[prost(string, tag = "1")]
    sql: String,
}

#[derive(Message)]
struct Request {
    #[prost(message, tag = "3")]
    target: Option<Target>,
    #[prost(message, tag = "4")]
    query: Option<BoundQuery>,
}

#[derive(Message)]
struct Response {
    #[prost(message, tag = "1")]
    result: Option<QueryResult>,
}

#[derive(Message)]
struct QueryResult {
    #[prost(message, repeated, tag = "4")]
    rows: Vec<Row>,
}

#[derive(Message)]
struct Row {
    #[prost(string, tag = "2")]
    values: String,
}
