//! SIGHUP: the file is read again, and takes effect whole or not at all.

use std::path::Path;

use secrecy::ExposeSecret;

use crate::config::{Config, JournalLocation, MysqlServer, is_private};
use crate::error::{Kind, Result, bail};
use crate::proxy::Proxy;

/// Reloads the configuration, and logs how that went.
pub(super) async fn reload(path: &Path, proxy: &Proxy) {
    let outcome = apply(path, proxy).await;
    proxy.metrics().config_reloaded(outcome.is_ok());
    match outcome {
        Ok(waiting) if waiting.is_empty() => tracing::info!("configuration reloaded"),
        Ok(waiting) => tracing::warn!(
            keys = waiting.join(","),
            "configuration reloaded, but some changes need a restart"
        ),
        Err(error) => tracing::error!(%error, "configuration not reloaded; the old one stays"),
    }
}

/// Returns the keys whose new values wait for a restart.
async fn apply(path: &Path, proxy: &Proxy) -> Result<Vec<&'static str>> {
    let path = path.to_owned();
    let loading = tokio::task::spawn_blocking(|| Config::load(path)).await;
    let mut new = loading.map_err(|error| Kind::Internal.error(error.to_string()))??;
    super::require_users(&new)?;
    let running = proxy.config().borrow().clone();
    let waiting = keep_until_restart(&running, &mut new)?;
    proxy.reconfigure(new)?;
    Ok(waiting)
}

/// Puts back what was opened at start, so that the configuration describes what runs.
fn keep_until_restart(running: &Config, new: &mut Config) -> Result<Vec<&'static str>> {
    // The file was checked for loopback, which needs neither TLS nor passwords.
    if is_private(new.listen) && !is_private(running.listen) {
        bail!(
            Internal,
            "`listen` moves to loopback, but the proxy is open on {} until it is restarted.",
            running.listen
        );
    }
    let changed = [
        ("listen", new.listen != running.listen),
        ("metrics", new.metrics != running.metrics),
        ("journal", !same_journal(&new.journal, &running.journal)),
    ];
    (new.listen, new.metrics) = (running.listen, running.metrics);
    new.journal = running.journal.clone();
    Ok(changed.into_iter().filter_map(|(key, changed)| changed.then_some(key)).collect())
}

fn same_journal(a: &JournalLocation, b: &JournalLocation) -> bool {
    use JournalLocation::{Mysql, Sqlite};
    fn login(MysqlServer { address, account }: &MysqlServer) -> impl PartialEq {
        let tls = account.tls.as_ref().map(|tls| {
            let own = tls.identity.as_ref().map(|identity| &identity.certificate);
            (&tls.ca, &tls.server_name, tls.verifies_name, own)
        });
        (address, &account.user, account.password.expose_secret(), tls)
    }
    match (a, b) {
        (Sqlite(a), Sqlite(b)) => a == b,
        (Mysql { server: a, database: in_a }, Mysql { server: b, database: in_b }) => {
            in_a == in_b && login(a) == login(b)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(top: &str) -> Config {
        let rest = "mysql = { user = 'u', password = 'p' }\nvitess.vtctld = '127.0.0.1'";
        Config::parse(&format!("{top}\n{rest}")).unwrap()
    }

    #[test]
    fn what_was_opened_at_start_stays() {
        let journal = "journal = 'mysql://u:a@127.0.0.1/j'";
        let running = config(journal);
        for (top, keys) in [
            (journal.to_owned(), &[][..]),
            (journal.replace(":a@", ":b@"), &["journal"]),
            ("listen = 1\nmetrics = 2".into(), &["listen", "metrics", "journal"]),
        ] {
            let mut new = config(&top);
            assert_eq!(keep_until_restart(&running, &mut new).unwrap(), keys);
            assert_eq!(keep_until_restart(&running, &mut new).unwrap(), [""; 0]);
        }
    }

    #[test]
    fn an_open_listener_never_gets_the_rules_of_loopback() {
        let open = config("listen = ':1'\ninsecure = true");
        let error = keep_until_restart(&open, &mut config("")).unwrap_err();
        assert!(error.message().contains("open on [::]:1 until"), "{error}");
    }
}
