//! The sandbox, and `vrproxy demo` on it.

#[path = "../support/mod.rs"]
mod support;

mod sandbox;
