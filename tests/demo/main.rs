//! The sandbox, `vrproxy demo` on it, and the demo on real Vitess.

#[path = "../support/mod.rs"]
mod support;

mod demo;
mod sandbox;
mod vitess;
