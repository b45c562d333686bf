//! The tables that clients see: their names, columns and types. No rows, and no I/O.

mod grants;
pub(crate) mod information_schema;
mod information_tables;
mod record;
mod schema;
pub(crate) mod show;
mod tables;
pub(crate) mod views;

pub(crate) use schema::Schema;
pub(crate) use show::Listing;
pub(crate) use tables::{OWN, SIDECAR, Table};
