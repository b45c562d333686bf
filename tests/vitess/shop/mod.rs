//! A shop that moves its tables from the unsharded `commerce` to the sharded `customer`, and what
//! can go wrong meanwhile. The tests in `readiness` and the long run in `oracle` share it.

mod application;
mod cluster;
mod migration;
pub mod mishaps;
mod query_service;
mod switch;
mod verdict;

pub use application::Ids;
pub use cluster::{COMMERCE, CUSTOMER, REPLICA, Reach, Shop, Side};
#[allow(unused_imports, reason = "for the oracle")]
pub use migration::with_sequence;
pub use migration::{Migration, Plan, by_shopper, definition};
pub use mishaps::Mishap;
pub use verdict::{Problem, Progress, within};
