//! The sandbox, and `vrproxy demo` on it.

#[path = "../support/mod.rs"]
mod support;

mod demo;
mod sandbox;
