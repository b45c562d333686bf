//! The real `vrproxy` binary in front of real Vitess. Run with `scripts/test vitess`.
//!
//! A change is made through the proxy, and confirmed by what Vitess then does: by `vtctldclient`,
//! by the tablets' logs, and by whether rows keep arriving.

#[path = "../support/mod.rs"]
mod support;

mod check;
mod check_grants;
mod cookbook;
mod cutover;
mod discovery;
mod groups;
mod harness;
mod lifecycle;
mod merge;
mod migration;
mod outages;
mod overrides;
mod readiness;
mod security;
mod semi_sync;
mod setup;
mod shop;
mod soak;
mod workflows;
