//! Vitess clusters on loopback. Every process is tethered to the test binary, and ends with it.

mod application;
mod cluster;
mod copies;
mod fixture;
mod gate;
#[allow(dead_code, reason = "the tests and the benchmark each use a part")]
mod ledger;
mod moves;
mod programs;
mod report;
mod store;
mod tablet;
mod traffic;

pub use application::Application;
#[allow(unused_imports, reason = "for the demo")]
pub use application::Route;
pub use cluster::{ACCOUNT, Vitess};
pub use copies::SMALL_BATCHES;
pub use fixture::{AUDIT, CATALOG, Fixture, REVERSE, SALES};
pub use gate::Gate;
#[allow(unused_imports)]
pub use ledger::{Ledger, Shape};
pub use moves::Move;
#[allow(unused_imports, reason = "for the demo")]
pub use programs::program;
pub use programs::{release, shared_folder};
pub use report::Checked;
pub use store::Store;
pub use tablet::Tablet;
pub use traffic::{Flow, Table, Traffic};
