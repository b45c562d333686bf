//! The tables that clients see: their names, columns and types. No rows, and no I/O.

pub(crate) mod grants;
pub(crate) mod information_schema;
pub(crate) mod show;
mod tables;
pub(crate) mod views;

pub(crate) use information_schema::Schema;
pub(crate) use show::Listing;
pub(crate) use tables::{OWN, SIDECAR, Table};
