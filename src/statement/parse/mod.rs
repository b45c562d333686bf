//! Tokens to a [`Statement`](super::Statement). [`command`] tells the statements apart. A SELECT
//! and an UPDATE go through sqlparser ([`grammar`]); the others are read with a [`cursor`].

pub(super) mod command;
mod cursor;
pub(super) mod grammar;
pub(super) mod group;
pub(super) mod move_tables;
mod outline;
pub(super) mod query;
pub(super) mod set;
pub(super) mod show;
mod table_locks;
pub(super) mod update;
