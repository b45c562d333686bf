//! The calls that `vtctlclient` and `vtctldclient` make, and the one that vtctld makes to a tablet, on
//! connections that stay open.
//!
//! The messages have only the fields that are needed, so decoding costs less than in those programs.

use std::collections::HashMap;

use prost::Message;
use tonic::Request;
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};
use tonic_prost::ProstCodec;

use crate::support::{PATIENCE, block_on};

/// A value of `binlogdata.VReplicationWorkflowState`.
#[derive(Clone, Copy)]
pub enum State {
    Stopped = 2,
    Running = 4,
}

pub struct Vtctld(Channel);

impl Vtctld {
    pub fn connect(address: &str) -> Self {
        Self(connect(address))
    }

    /// What `vtctlclient` sends for these arguments.
    pub fn execute(&self, arguments: &[&str]) {
        let args = arguments.iter().map(ToString::to_string).collect();
        let command = Command { args, action_timeout: PATIENCE.as_nanos() as i64 };
        call::<_, ()>(&self.0, "/vtctlservice.Vtctl/ExecuteVtctlCommand", command);
    }

    /// `GetWorkflows`, without logs. Returns the number of streams.
    pub fn list(&self, keyspace: &str) -> usize {
        let request = GetWorkflows { keyspace: keyspace.into() };
        let replies: Vec<Workflows> = call(&self.0, "/vtctlservice.Vtctld/GetWorkflows", request);
        let shards = replies[0].workflows.iter().flat_map(|it| it.shard_streams.values());
        shards.map(|shard| shard.streams.len()).sum()
    }

    /// `WorkflowUpdate`, as `vtctldclient workflow stop` and `start` send it.
    pub fn set_state(&self, keyspace: &str, workflow: &str, state: State) {
        // `NULL` and -1 mean "unchanged".
        let tablet_request = Some(TabletUpdate {
            workflow: workflow.into(),
            cells: vec!["NULL".into()],
            tablet_types: vec![-1],
            state: Some(state as i32),
        });
        let request = WorkflowUpdate { keyspace: keyspace.into(), tablet_request };
        call::<_, ()>(&self.0, "/vtctlservice.Vtctld/WorkflowUpdate", request);
    }
}

pub struct Tablet(Channel);

impl Tablet {
    pub fn connect(address: &str) -> Self {
        Self(connect(address))
    }

    pub fn exec(&self, query: &str) {
        const METHOD: &str = "/tabletmanagerservice.TabletManager/VReplicationExec";
        call::<_, ()>(&self.0, METHOD, Exec { query: query.into() });
    }
}

fn connect(address: &str) -> Channel {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).unwrap();
    block_on(endpoint.timeout(PATIENCE).connect()).unwrap()
}

/// On the wire, a unary reply is a stream of one.
fn call<Q, R>(channel: &Channel, method: &'static str, request: Q) -> Vec<R>
where
    Q: Message + 'static,
    R: Message + Default + 'static,
{
    let mut grpc = Grpc::new(channel.clone());
    block_on(async {
        grpc.ready().await.unwrap();
        let (request, path) = (Request::new(request), PathAndQuery::from_static(method));
        let call = grpc.server_streaming(request, path, ProstCodec::default());
        let (mut stream, mut replies) = (call.await.unwrap().into_inner(), Vec::new());
        while let Some(reply) = stream.message().await.unwrap() {
            replies.push(reply);
        }
        replies
    })
}

#[derive(Message)]
struct Exec {
    #[prost(string, tag = "1")]
    query: String,
}

#[derive(Message)]
struct Command {
    #[prost(string, repeated, tag = "1")]
    args: Vec<String>,
    #[prost(int64, tag = "2")]
    action_timeout: i64,
}

#[derive(Message)]
struct GetWorkflows {
    #[prost(string, tag = "1")]
    keyspace: String,
}

#[derive(Message)]
struct Workflows {
    #[prost(message, repeated, tag = "1")]
    workflows: Vec<Workflow>,
}

#[derive(Message)]
struct Workflow {
    #[prost(map = "string, message", tag = "5")]
    shard_streams: HashMap<String, ShardStreams>,
}

#[derive(PartialEq, Message)]
struct ShardStreams {
    #[prost(message, repeated, tag = "1")]
    streams: Vec<()>,
}

#[derive(Message)]
struct WorkflowUpdate {
    #[prost(string, tag = "1")]
    keyspace: String,
    #[prost(message, optional, tag = "2")]
    tablet_request: Option<TabletUpdate>,
}

#[derive(Message)]
struct TabletUpdate {
    #[prost(string, tag = "1")]
    workflow: String,
    #[prost(string, repeated, tag = "2")]
    cells: Vec<String>,
    #[prost(int32, repeated, tag = "3")]
    tablet_types: Vec<i32>,
    #[prost(int32, optional, tag = "6")]
    state: Option<i32>,
}
