//! Real drivers and ORMs with their default settings, and what they rely on: session variables,
//! character sets, reflection and KILL. `scripts/test clients` installs and builds the programs.

#[path = "../support/mod.rs"]
mod support;

mod charsets;
mod dump;
mod matrix;
mod plain;
mod processes;
mod reflection;
mod rust_driver;
mod time_zone;
mod toolkit;
mod tour;
mod variables;

/// The `mysql` command-line client.
fn mysql_client() -> std::path::PathBuf {
    std::env::var_os("MYSQL").map_or_else(|| support::tools().join("mysql/bin/mysql"), Into::into)
}
