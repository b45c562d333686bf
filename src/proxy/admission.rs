//! `limits.connections`, and the few connections beyond it that are kept for operators: however
//! many others are connected, somebody can still stop a workflow, or KILL them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::cluster::Role;
use crate::error::{Kind, Result};

/// How many operators may be logged in beyond `limits.connections`.
const RESERVED: usize = 8;

/// How many slots of each sort are taken.
#[derive(Default)]
pub(super) struct Admission {
    ordinary: Arc<AtomicUsize>,
    reserved: Arc<AtomicUsize>,
}

/// Counts one client until it is dropped.
pub(super) struct Slot(Arc<AtomicUsize>);

impl Admission {
    /// The slot for a client of this role. One that changes its user brings the slot that it has.
    pub fn admit(&self, role: Role, held: Option<Slot>, limit: usize) -> Result<Slot> {
        let is_operator = role >= Role::Operator;
        held.filter(|slot| is_operator || Arc::ptr_eq(&slot.0, &self.ordinary))
            .or_else(|| Slot::take(&self.ordinary, limit))
            .or_else(|| Slot::take(&self.reserved, if is_operator { RESERVED } else { 0 }))
            .ok_or_else(|| {
                let reserve = if is_operator { "are taken too" } else { "are for operators" };
                Kind::TooManyConnections.error(format!(
                    "Too many connections: limits.connections is {limit}, and the {RESERVED} \
                     beyond it {reserve}."
                ))
            })
    }
}

impl Slot {
    fn take(count: &Arc<AtomicUsize>, limit: usize) -> Option<Self> {
        count.fetch_update(Relaxed, Relaxed, |taken| (taken < limit).then_some(taken + 1)).ok()?;
        Some(Self(count.clone()))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
