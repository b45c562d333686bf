//! Throwaway MySQL shards with sample workflows, for `vrproxy demo` and the tests.
//!
//! Servers listen on loopback only. Neither a process nor a file outlives its owner, however the
//! owner ends: see [`Tethered`] and [`Scratch`].

mod demo;
mod installation;
mod mysqld;
mod samples;
mod tether;

pub use demo::demo;
pub use installation::{Installation, Template};
pub use mysqld::{Mysqld, ReservedPort, login};
pub use samples::{Moment, NEWEST_VITESS, Sidecar, TABLETS, Tablet};
pub use tether::{Scratch, Tethered};

use crate::error::{Kind, Result};

/// Says what the sandbox was doing when something failed.
trait WhileDoing<T> {
    fn context(self, doing: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: std::fmt::Display> WhileDoing<T> for std::result::Result<T, E> {
    fn context(self, doing: impl std::fmt::Display) -> Result<T> {
        self.map_err(|cause| Kind::Internal.error(format!("Cannot {doing}: {cause}")))
    }
}

/// A password that no other user of the machine can guess.
fn random_password() -> String {
    format!("{:032x}", rand::random::<u128>())
}
