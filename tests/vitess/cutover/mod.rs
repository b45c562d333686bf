//! SWITCH TRAFFIC, REVERSE TRAFFIC and COMPLETE, under an application that writes through vtgate. Each is
//! judged by the tables on both sides, and by what Vitess's `status` says.

mod faults;
pub mod rig;
mod statements;
