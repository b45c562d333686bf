//! `vrproxy setup`: from vtctld's address to a proxy that can serve.
//!
//! `files` writes a first configuration, and `accounts` gives each primary the account.

mod accounts;
mod files;

use std::io::Write;
use std::path::Path;

use self::accounts::Mode;
use self::files::{CONFIGURATION, DBA_PASSWORD, FirstFiles, MYSQL_PASSWORD};
use crate::check;
use crate::config::Config;
use crate::error::Result;

/// `--vtctld`: writes the files into the current folder, creates the accounts, and checks the
/// cluster. Returns whether all is well.
pub async fn first(
    vtctld: &str,
    account_host: Option<&str>,
    excluded_keyspaces: &[String],
    dry_run: bool,
) -> Result<bool> {
    let (files, folder) =
        (FirstFiles::new(vtctld, account_host, excluded_keyspaces)?, Path::new("."));
    let names = format!("{CONFIGURATION}, {MYSQL_PASSWORD} and {DBA_PASSWORD}");
    FirstFiles::check_absent(folder)?;
    if dry_run {
        say(format_args!("Would write {names}.\n"));
        return Ok(accounts::supply(&files.config, Mode::Preview).await);
    }
    files.write(folder)?;
    say(format_args!("Wrote {names}.\n\nThe account on each primary:"));
    let config = Config::load(CONFIGURATION)?;
    if !accounts::supply(&config, Mode::Run).await {
        say(format_args!("\nOnce that is mended: vrproxy setup --config {CONFIGURATION}"));
        return Ok(false);
    }
    let report = check::run(&config).await;
    say(format_args!("\nThe check:\n{report}\n"));
    if !report.is_ok() {
        say(format_args!("Once that is mended: vrproxy check --config {CONFIGURATION}\n"));
    }
    let (host, port) = (config.listen.ip(), config.listen.port());
    say(format_args!(
        "Serve, and connect from another terminal:\n\n  vrproxy serve --config {CONFIGURATION}\n  \
         MYSQL_PWD=$(cat {DBA_PASSWORD}) mysql -h {host} -P {port} -u dba"
    ));
    Ok(report.is_ok())
}

/// `--config`: the accounts alone. Returns whether every shard has one, or in a dry run could.
pub async fn again(path: &Path, dry_run: bool) -> Result<bool> {
    let mode = if dry_run { Mode::DryRun } else { Mode::Run };
    Ok(accounts::supply(&Config::load(path)?, mode).await)
}

/// Prints a line. A reader that has gone away does not stop the work halfway.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
