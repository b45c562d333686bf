//! The shards.

mod connect;

pub(crate) use connect::options;
