//! What statements mean, through the real binary on real shards that have only the documented grant.
//!
//! A write is checked by reading the shards directly. A read is judged by one plain MySQL table.

#[path = "../support/mod.rs"]
mod support;

mod generate;
mod oracle;
mod stage;

mod access;
mod carry;
mod cookbook;
mod cost;
mod derived;
mod groups;
mod habits;
mod help;
mod holds;
mod limits;
mod operating;
mod overrides;
mod overview;
mod progress;
mod property;
mod protection;
mod refusals;
mod schemas;
mod select;
mod shard_trouble;
mod tagging;
mod transactions;
mod user_variables;
