//! The first configuration, and the two passwords beside it.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rand::distr::{Alphanumeric, SampleString};
use toml::Value;

use crate::config::Config;
use crate::error::{Result, bail};

pub(super) const CONFIGURATION: &str = "vrproxy.toml";
pub(super) const MYSQL_PASSWORD: &str = "mysql.password";
pub(super) const DBA_PASSWORD: &str = "dba.password";

/// Letters and digits: 190 bits.
const PASSWORD_CHARACTERS: usize = 32;

/// Files that are yet to be written.
pub(super) struct FirstFiles {
    /// What they will mean, but for the passwords.
    pub config: Config,
    text: String,
}

impl FirstFiles {
    pub fn new(vtctld: &str, account_host: Option<&str>, excluded: &[String]) -> Result<Self> {
        let vtctld = Value::from(vtctld);
        let excluded = match excluded {
            [] => r#"# exclude_keyspaces = ["legacy"]    # any whose MySQL Vitess does not manage"#
                .into(),
            names => format!("exclude_keyspaces = {}", Value::from(names.to_vec())),
        };
        let account_host = match account_host {
            Some(host) => format!("account_host = {}", Value::from(host)),
            None => {
                r#"# account_host = "10.0.%"         # by default, this machine's address"#.into()
            }
        };
        let text = format!(
            r#"listen = "127.0.0.1:15307"          # another interface needs [tls]

[vitess]
vtctld = {vtctld}
{excluded}

# The proxy's account on every shard.
[mysql]
user = "vrproxy"
password_file = "{MYSQL_PASSWORD}"
create_account = true               # on a shard that lacks it, as a Reshard's new ones do
{account_host}

# Who may log in to the proxy.
[[users]]
name = "dba"
password_file = "{DBA_PASSWORD}"
role = "admin"                      # or operator, tagger or reader
"#
        );
        // The passwords' files do not exist yet, so their names stand in for the passwords.
        let config = Config::generated(&text.replace("\npassword_file =", "\npassword ="))?;
        Ok(Self { config, text })
    }

    pub fn check_absent(folder: &Path) -> Result<()> {
        for name in [CONFIGURATION, MYSQL_PASSWORD, DBA_PASSWORD] {
            if folder.join(name).symlink_metadata().is_ok() {
                bail!(
                    Internal,
                    "{name} exists, and setup overwrites nothing. To go on with a configuration \
                     that you have, run vrproxy setup --config {CONFIGURATION}. To begin anew, \
                     use another folder."
                );
            }
        }
        Ok(())
    }

    /// Writes all of them or none, for their owner alone. They are on disk before any account
    /// depends on them.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let password = || Alphanumeric.sample_string(&mut rand::rng(), PASSWORD_CHARACTERS) + "\n";
        let mut made = Vec::new();
        for (name, text) in [
            (MYSQL_PASSWORD, password()),
            (DBA_PASSWORD, password()),
            (CONFIGURATION, self.text.clone()),
        ] {
            let path = folder.join(name);
            let file = File::options().write(true).create_new(true).mode(0o600).open(&path);
            let written = file.and_then(|mut file| {
                made.push(path);
                file.write_all(text.as_bytes())?;
                file.sync_all()
            });
            if let Err(error) = written {
                for path in made {
                    let _ = fs::remove_file(path);
                }
                bail!(Internal, "Cannot write {name}: {error}. Run setup in a folder of yours.");
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_appears_meanwhile_is_kept_and_the_others_are_taken_back() {
        let folder = tempfile::tempdir().unwrap();
        let theirs = folder.path().join(CONFIGURATION);
        fs::write(&theirs, "theirs").unwrap();
        let error = FirstFiles::new("vtctld", None, &[]).unwrap().write(folder.path()).unwrap_err();
        assert!(error.message().starts_with("Cannot write vrproxy.toml"), "{error}");
        assert_eq!(fs::read_to_string(theirs).unwrap(), "theirs");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
