//! Calls to Vitess over gRPC: a [`Vtctld`] says which shards and locks there are, and a [`Vttablet`] makes a
//! stored change take effect.
//!
//! A call that fails gives a short cause, such as `connection refused`, for the caller to put in a
//! message that names the shard.

mod client;
mod dba;
mod locks;
mod proto;
mod tablet;
mod topo_server;
mod topology;
mod vtctld;
mod workflows;

pub(crate) use client::root_cause;
pub(crate) use dba::Dba;
pub(crate) use tablet::Vttablet;
pub(crate) use vtctld::{Discovery, Vtctld};
pub(crate) use workflows::{Shift, TabletRecord, WorkflowService};
