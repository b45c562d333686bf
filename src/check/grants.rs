//! The proxy's MySQL account: what it needs, what `SHOW GRANTS` gives it beyond that, and the
//! statements that make the two agree. No I/O.

use crate::fleet::account::{self, identifier};
use crate::stream::Writable;

/// The tables of the sidecar database that the proxy reads.
pub(super) const READ_TABLES: [&str; 3] = ["vreplication", "copy_state", "vreplication_log"];
/// Those that it reads where Vitess is new enough to have them.
pub(super) const NEWER_TABLES: [&str; 3] = ["vdiff", "vdiff_table", "post_copy_action"];

/// An account's privileges, its active roles' included.
#[derive(Debug)]
pub(super) struct Grants {
    /// As SQL spells it: `'vrproxy'@'%'`.
    pub account: String,
    grants: Vec<Grant>,
    roles: Vec<String>,
}

/// One line of `SHOW GRANTS`, without its tail, which on MariaDB holds the password's hash.
#[derive(Debug)]
struct Grant {
    privileges: Vec<String>,
    object: String,
}

/// The databases of one server in which the account has work to do.
#[derive(Default)]
pub(super) struct Needs<'a> {
    /// Each sidecar, with those of [`Writable::granted_columns`] that it has.
    pub sidecars: Vec<(&'a str, Vec<&'static str>)>,
    /// The sidecars of shards that did not answer, and may be on this server too.
    pub possible_sidecars: Vec<&'a str>,
    /// The journal's database, if an account of the same name keeps it.
    pub journal: Option<&'a str>,
}

impl Grants {
    pub fn parse(current_user: &str, lines: &[String]) -> Self {
        let (mut grants, mut roles) = (Vec::new(), Vec::new());
        for line in lines.iter().filter_map(|line| line.strip_prefix("GRANT ")) {
            let granted = split(line, " TO ")[0];
            match split(granted, " ON ")[..] {
                ["PROXY", _] => {}
                [privileges, object] => {
                    let mut privileges: Vec<_> =
                        split(privileges, ",").iter().map(|name| name.trim().to_owned()).collect();
                    privileges.retain(|name| name != "USAGE");
                    if line.contains(" WITH GRANT OPTION") {
                        privileges.push("GRANT OPTION".to_owned());
                    }
                    grants.push(Grant { privileges, object: object.to_owned() });
                }
                _ => roles.push(granted.to_owned()),
            }
        }
        Self { account: account::current(current_user), grants, roles }
    }

    /// Each privilege that is not needed, as `DELETE on _vt.*`.
    pub fn excess(&self, needs: &Needs) -> Vec<String> {
        let mut excess = Vec::new();
        for grant in &self.grants {
            let object = grant.object.replace(['`', '\\'], "");
            let extra = grant.privileges.iter().filter(|name| !grant.is_needed(name, needs));
            excess.extend(extra.map(|name| format!("{} on {object}", name.replace('`', ""))));
        }
        excess
    }

    /// Whether the account can write to a server that is `read_only`.
    pub fn overrides_read_only(&self) -> bool {
        const OVERRIDING: [&str; 4] =
            ["ALL PRIVILEGES", "SUPER", "CONNECTION_ADMIN", "READ_ONLY ADMIN"];
        let global = self.grants.iter().filter(|grant| grant.object == "*.*");
        global.flat_map(|grant| &grant.privileges).any(|name| OVERRIDING.contains(&name.as_str()))
    }

    /// The statements that leave the account with what it needs and no more.
    pub fn narrowing(&self, needs: &Needs) -> Vec<String> {
        let account = &self.account;
        let mut first = vec![format!("REVOKE ALL PRIVILEGES, GRANT OPTION FROM {account};")];
        first.extend(self.roles.iter().map(|roles| format!("REVOKE {roles} FROM {account};")));
        let mut statements = needs.granting(account, first);
        // What the journal and the shards that did not answer have of their needs, they keep.
        for grant in self.grants.iter().filter(|grant| !needs.has_sidecar(&grant.database())) {
            let kept = grant.privileges.iter().filter(|name| grant.is_needed(name, needs));
            let kept = kept.map(String::as_str).collect::<Vec<_>>().join(", ");
            if !kept.is_empty() {
                statements.push(format!("GRANT {kept} ON {} TO {account};", grant.object));
            }
        }
        statements
    }
}

impl Grant {
    fn database(&self) -> String {
        unquote(split(&self.object, ".")[0])
    }

    fn is_needed(&self, privilege: &str, needs: &Needs) -> bool {
        let [database, table] = split(&self.object, ".")[..] else { return false };
        let (database, table) = (unquote(database), unquote(table));
        if needs.journal == Some(&database) {
            return true;
        }
        let (name, columns) = privilege.split_once(" (").unwrap_or((privilege, "*"));
        let mut columns = columns.trim_end_matches(')').split(", ").map(unquote);
        (needs.has_sidecar(&database) || needs.possible_sidecars.contains(&database.as_str()))
            && match name {
                "SELECT" => true,
                "UPDATE" if table == "vreplication" => {
                    columns.all(|column| Writable::granted_columns().any(|it| it == column))
                }
                _ => false,
            }
    }
}

impl Needs<'_> {
    pub fn has_sidecar(&self, database: &str) -> bool {
        self.sidecars.iter().any(|(name, _)| *name == database)
    }

    /// The statements `first`, then the grants on the sidecars.
    ///
    /// They begin with `USE`: Vitess takes an account statement that is logged with no database,
    /// or with the keyspace's, for a DDL, and that stops every stream that has `on_ddl = 'STOP'`.
    pub fn granting(&self, account: &str, first: Vec<String>) -> Vec<String> {
        let uses = self.sidecars.first().map(|(name, _)| format!("USE {};", identifier(name)));
        let grants = |(name, columns): &(&str, Vec<_>)| account::grants(account, name, columns);
        let grants = self.sidecars.iter().flat_map(grants).map(|grant| grant + ";");
        uses.into_iter().chain(first).chain(grants).collect()
    }
}

/// The account that a refused login asked for, with this machine's address if MySQL named it.
pub(super) fn refused_account(user: &str, refusal: &str) -> String {
    account::name(user, account::refused_host(refusal).unwrap_or("<proxy host>"))
}

/// A name as `SHOW GRANTS` prints it, where `\_` is an underscore that is no wildcard.
fn unquote(name: &str) -> String {
    let inner = name.strip_prefix(['`', '"']).and_then(|rest| rest.strip_suffix(['`', '"']));
    inner.unwrap_or(name).replace("``", "`").replace("\\_", "_")
}

/// Splits at each `separator` that is outside quotes and parentheses.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut quote, mut depth) = (Vec::new(), 0, None, 0_usize);
    for (at, character) in text.char_indices() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some(_), _) => {}
            (None, '`' | '\'' | '"') => quote = Some(character),
            (None, '(') => depth += 1,
            (None, ')') => depth = depth.saturating_sub(1),
            (None, _) if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            (None, _) => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs() -> Needs<'static> {
        Needs {
            sidecars: vec![("_vt", Writable::granted_columns().collect())],
            possible_sidecars: vec!["_vt_b"],
            journal: Some("journal"),
        }
    }

    fn grants(granted: &str) -> Grants {
        Grants::parse("p@%", &["GRANT USAGE ON *.* TO `p`@`%`".into(), format!("GRANT {granted}")])
    }

    #[test]
    fn needed_privileges_are_no_excess_however_they_are_spelled() {
        for granted in [
            "SELECT ON `_vt`.* TO `p`@`%`",
            r"SELECT ON `\_vt`.* TO `p`@`%`",
            r#"SELECT ON "_vt"."copy_state" TO "p"@"%""#,
            "SELECT, UPDATE (`cell`, `tags`) ON `_vt`.`vreplication` TO `p`@`%`",
            "UPDATE (tags, state) ON `_vt`.`vreplication` TO 'p'@'%'",
            "ALL PRIVILEGES ON `journal`.* TO `p`@`%`",
            "USAGE ON *.* TO `p`@`%` IDENTIFIED BY PASSWORD '*0123'",
            "`a ON b`@`%` TO `p`@`%`",
        ] {
            assert_eq!(grants(granted).excess(&needs()), [""; 0], "{granted}");
        }
    }

    #[test]
    fn every_other_privilege_is_named() {
        for (granted, excess) in [
            ("SELECT ON *.* TO `p`@`%` IDENTIFIED BY PASSWORD '*0123'", "SELECT on *.*"),
            ("SELECT ON `vt_a TO b`.* TO `p`@`%`", "SELECT on vt_a TO b.*"),
            ("SELECT, DELETE ON `_vt`.* TO `p`@`%`", "DELETE on _vt.*"),
            ("SELECT ON `_vt`.* TO `p`@`%` WITH GRANT OPTION", "GRANT OPTION on _vt.*"),
            ("USAGE ON *.* TO `p`@`%` WITH GRANT OPTION", "GRANT OPTION on *.*"),
            ("UPDATE ON `_vt`.`vreplication` TO `p`@`%`", "UPDATE on _vt.vreplication"),
            ("UPDATE (`state`) ON `_vt`.`vdiff` TO `p`@`%`", "UPDATE (state) on _vt.vdiff"),
            (
                "UPDATE (`pos`, `tags`) ON `_vt`.`vreplication` TO `p`@`%`",
                "UPDATE (pos, tags) on _vt.vreplication",
            ),
            ("EXECUTE ON FUNCTION `_vt`.`f` TO `p`@`%`", "EXECUTE on FUNCTION _vt.f"),
        ] {
            assert_eq!(grants(granted).excess(&needs()), [excess]);
        }
    }

    #[test]
    fn narrowing_leaves_a_shard_that_did_not_answer_what_it_needs() {
        let statements = grants("SELECT, DROP ON `_vt_b`.* TO `p`@`%`").narrowing(&needs());
        assert_eq!(statements.last().unwrap(), "GRANT SELECT ON `_vt_b`.* TO 'p'@'%';");
    }

    #[test]
    fn only_global_privileges_override_read_only() {
        assert!(grants("BACKUP_ADMIN,CONNECTION_ADMIN ON *.* TO `p`@`%`").overrides_read_only());
        assert!(!grants("ALL PRIVILEGES ON `_vt`.* TO `p`@`%`").overrides_read_only());
    }

    #[test]
    fn a_refused_login_names_the_account_to_create() {
        let denied = "Access denied for user 'o'p'@'10.0.0.5' (using password: YES)";
        assert_eq!(refused_account("o'p", denied), "'o''p'@'10.0.0.5'");
        let decoy = "Plugin 'mysql_native_password' is not loaded";
        assert_eq!(refused_account("p", decoy), "'p'@'<proxy host>'");
        let no_host = "Host '::1' is not allowed to connect to this MySQL server";
        assert_eq!(refused_account("p", no_host), "'p'@'::1'");
    }
}
