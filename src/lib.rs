//! A MySQL proxy that shows a Vitess cluster's `_vt.vreplication` as one table.
#![allow(dead_code, unused_imports)]

mod catalog;
mod change;
mod check;
mod config;
mod error;
mod fleet;
mod metrics;
mod reply;
#[doc(hidden)]
pub mod sandbox;
mod server;
#[doc(hidden)]
pub mod service;
mod session;
mod stream;
mod value;
mod vitess;
mod wire;

pub use config::Config;
pub use error::{Error, Result};
