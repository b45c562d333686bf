//! An account and its grant, as SQL. No I/O.

use crate::sql;

/// `'vrproxy'@'10.0.0.5'`.
pub(crate) fn name(user: &str, host: &str) -> String {
    format!("{}@{}", sql::text(user), sql::text(host))
}

/// The same, from what `CURRENT_USER()` gives.
pub(crate) fn current(current_user: &str) -> String {
    let (user, host) = current_user.rsplit_once('@').unwrap_or((current_user, "%"));
    name(user, host)
}

/// All that the proxy needs in a sidecar that has these of the writable columns: SELECT, then UPDATE.
pub(crate) fn grants(account: &str, sidecar: &str, columns: &[&str]) -> [String; 2] {
    let (sidecar, columns) = (identifier(sidecar), columns.join(", "));
    [
        format!("GRANT SELECT ON {sidecar}.* TO {account}"),
        format!("GRANT UPDATE ({columns}) ON {sidecar}.vreplication TO {account}"),
    ]
}

/// A database's name in SQL. The usual `_vt` and its like stay bare.
pub(crate) fn identifier(name: &str) -> String {
    let bare =
        name.starts_with("_vt") && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if bare { name.to_owned() } else { sql::name(name) }
}
