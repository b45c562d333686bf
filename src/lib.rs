//! A MySQL proxy that shows a Vitess cluster's `_vt.vreplication` as one table, and applies an
//! UPDATE to every stream that it means, on every shard, or to none.
//!
//! [`Fleet`] runs the proxy's statements with no listener; [`Config`] says where the shards are.
//!
//! # Inside
//!
//! ```text
//! text -> statement -> plan -> gather -> evaluate -> rows                          (SELECT)
//!                                                \-> change set -> commit -> reload (UPDATE)
//! ```
//!
//! `wire` takes a client's packet to its `session`. `statement` parses the text, and `plan` checks
//! it and picks the shards and columns. `gather` fetches those through `fleet`, and `read` has MySQL evaluate
//! the client's expressions over them. For an UPDATE, `write` validates the answer by the rules in
//! `stream`, prepares it on all shards, records it in the `journal`, commits, and has the tablets
//! reload through `vitess`. `docs/architecture.md` follows one UPDATE the whole way.

mod api;
mod backends;
mod budget;
mod catalog;
mod change;
mod check;
mod cluster;
mod config;
mod error;
mod fleet;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod gather;
mod group;
mod journal;
mod metrics;
mod monitor;
mod operation;
mod parser;
mod plan;
mod proxy;
mod read;
mod row;
#[doc(hidden)]
pub mod sandbox;
#[doc(hidden)]
pub mod service;
mod session;
#[doc(hidden)]
pub mod setup;
mod sql;
mod statement;
mod stream;
mod time;
mod vitess;
mod wire;
mod workflow;
mod write;

pub use api::{Fleet, Outcome};
pub use config::Config;
pub use error::{Error, Result};

/// Locks a mutex. None of ours guards anything that a panic could leave half done.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
