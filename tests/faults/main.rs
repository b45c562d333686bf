//! A change is never left half done: the real binary and real MySQL, under faults.
//!
//! [`steps`] and [`torture`] break things at observed steps of a commit, and hand what clients were
//! told and what the shards hold to [`checker`]. The other modules each follow one story.

#[path = "../support/mod.rs"]
mod support;

mod checker;
mod deadlines;
mod economy;
mod emergency;
mod history;
mod keyspaces;
mod recovery;
mod rig;
mod shutdown;
mod steps;
mod storage;
mod tablets;
mod torture;
mod writers;
