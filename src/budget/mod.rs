//! What a statement may use up: time, rows, and its share of the process's memory.

mod deadline;
mod memory;
mod rows;

pub(crate) use deadline::Deadline;
pub(crate) use memory::{Memory, Priority, Reservation};
pub(crate) use rows::Budget;
