//! From the facts about a shard to what is wrong with it, and how to mend that. No I/O.

use super::grants::{self, Needs};
use super::inspect::{ConnectFailure, Server, ShardInspection, SidecarInspection};
use super::report::{ReportSection, count};
use crate::cluster::{Rpc, ShardSpec};
use crate::config::{Config, JournalLocation, MysqlServer, TopologySource};
use crate::error::listing;
use crate::stream::{Column, Writable};

/// Judges `shard`, which is one of `fleet`.
pub(super) fn shard(
    shard: &ShardInspection,
    fleet: &[ShardInspection],
    config: &Config,
) -> ReportSection {
    let spec = &shard.spec;
    let mut section = ReportSection::new(name(spec));
    spec.tablet.iter().for_each(|alias| section.note(alias.to_string()));
    spec.mysql.iter().for_each(|address| section.note(address.to_string()));
    match &shard.mysql {
        None => section.fault(no_address(spec)),
        Some(Err(failure)) => no_login(failure, spec, config, &mut section),
        Some(Ok((server, sidecar))) => {
            section.note(format!("MySQL {}", server.version));
            let neighbours = fleet.iter().filter_map(|other| match &other.mysql {
                Some(Ok((its, sidecar))) if its.identity == server.identity => {
                    Some((&other.spec, sidecar))
                }
                _ => None,
            });
            let reached =
                Reached { spec, server, sidecar, on_server: neighbours.collect(), fleet, config };
            reached.judge_server(&mut section);
            reached.judge_schema(&mut section);
            reached.judge_grants(&mut section);
            reached.judge_rows(&mut section);
        }
    }
    judge_tablet(shard, &mut section);
    section
}

pub(super) fn evaluator(
    evaluator: &MysqlServer,
    found: &Result<Server, ConnectFailure>,
) -> ReportSection {
    let mut section = ReportSection::new(format!("evaluator {}", evaluator.address));
    match found {
        Err(ConnectFailure::Login { cause }) => {
            section.fault(format!("Login refused: {cause}. Correct the account in `evaluator`."));
        }
        Err(ConnectFailure::Unreachable { cause }) => {
            section
                .fault(format!("MySQL is unreachable: {cause}. Start it, or correct `evaluator`."));
        }
        Ok(server) => {
            section.note(format!("MySQL {}", server.version));
            if !server.can_evaluate {
                section.fault("This server cannot evaluate queries. Use MySQL 8.0 or later.");
            }
            let excess = server.grants.excess(&Needs::default());
            if !excess.is_empty() {
                section.warning(format!(
                    "Clients' queries run as {}, which needs no privilege but has {}.",
                    server.grants.account,
                    listing(excess)
                ));
            }
        }
    }
    section
}

fn name(spec: &ShardSpec) -> String {
    format!("{}/{}", spec.keyspace, spec.shard)
}

fn no_address(spec: &ShardSpec) -> String {
    match &spec.tablet {
        None => format!(
            "The shard has no primary. Elect one: vtctldclient PlannedReparentShard {}",
            name(spec)
        ),
        Some(alias) => format!(
            "The topology has no address for the primary: its vttablet is shut down, or its record \
             cannot be read. Start {alias}, or reparent the shard."
        ),
    }
}

fn no_login(
    failure: &ConnectFailure,
    spec: &ShardSpec,
    config: &Config,
    section: &mut ReportSection,
) {
    match failure {
        ConnectFailure::Unreachable { cause } => section.fault(format!(
            "MySQL is unreachable: {cause}. Check that it runs and listens on this address, and \
             that [mysql.tls] fits it. The certificates that MySQL generates need \
             mode = \"VERIFY_CA\" there."
        )),
        ConnectFailure::Login { cause } => {
            let account = grants::refused_account(&config.mysql.user, cause);
            let create = format!("CREATE USER {account} IDENTIFIED BY '<password>';");
            // The schema cannot be seen yet, and a GRANT of a column that it lacks would fail whole.
            let columns = Writable::granted_columns().filter(|it| *it != Column::Options.name());
            let needs =
                Needs { sidecars: vec![(&spec.sidecar, columns.collect())], ..Needs::default() };
            section.fault_mended_by(
                format!(
                    "Login refused: {cause}. If the account exists, correct [mysql]. If not, run \
                     vrproxy setup --config, or on the primary:"
                ),
                needs.granting(&account, vec![create]),
            );
        }
    }
}

fn judge_tablet(shard: &ShardInspection, section: &mut ReportSection) {
    let server = shard.mysql.iter().flatten().next().map(|(server, _)| server);
    match (&shard.spec.rpc, &shard.tablet) {
        (Rpc::At(address), Some(Err(cause))) => section.fault(format!(
            "The tablet at {address} cannot reload streams: {cause}. Until it can, only tags are \
             writable. Check that it runs and is the primary, and the gRPC TLS settings and \
             credentials."
        )),
        (Rpc::At(address), Some(Ok(Some(its)))) => {
            if server.and_then(|server| server.uuid.as_ref()).is_some_and(|ours| ours != its) {
                section.fault(format!(
                    "The tablet at {address} runs on another MySQL server (server_uuid {its}), so \
                     that changes would be stored here and never take effect. Correct `rpc` or \
                     `mysql`."
                ));
            }
        }
        (Rpc::Unconfigured, _) => section.warning(
            "Only tags are writable. Set `rpc` to the tablet's gRPC address for the rest.",
        ),
        (Rpc::NoTablet, _) => section.note("no tablet"),
        (Rpc::Down, _) if shard.mysql.is_some() => section.fault(
            "The topology has no gRPC address for the primary, so that only tags are writable. \
             Start its vttablet with --grpc-port.",
        ),
        (Rpc::At(_) | Rpc::Down, _) => {}
    }
}

/// A shard whose MySQL has answered.
struct Reached<'a> {
    spec: &'a ShardSpec,
    server: &'a Server,
    sidecar: &'a SidecarInspection,
    /// Every shard on the same server, this one included.
    on_server: Vec<(&'a ShardSpec, &'a SidecarInspection)>,
    fleet: &'a [ShardInspection],
    config: &'a Config,
}

impl Reached<'_> {
    fn is_listed(&self) -> bool {
        matches!(self.config.topology, TopologySource::Listed(_))
    }

    fn judge_server(&self, section: &mut ReportSection) {
        if self.server.read_only {
            section.fault(if self.is_listed() {
                "MySQL is read-only. Set `mysql`, `rpc` and `tablet` to the shard's primary."
            } else {
                "MySQL is read-only. Unless a reparent is under way, run vtctldclient \
                 PlannedReparentShard with this tablet as --new-primary."
            });
        }
        if !self.server.can_evaluate && self.config.evaluator.is_none() {
            section.fault(
                "This server cannot evaluate queries. Set `evaluator` to a MySQL 8.0 or later.",
            );
        }
    }

    fn judge_schema(&self, section: &mut ReportSection) {
        let (sidecar, missing) = (&self.spec.sidecar, &self.sidecar.missing_tables);
        if !missing.is_empty() {
            section.fault(format!(
                "{sidecar} has no table {}. A vttablet creates its tables when it becomes primary; \
                 if it has, check the address and `sidecar`.",
                listing(missing)
            ));
        }
        let stored = Column::ALL[..Column::STORED].iter();
        let lacking: Vec<_> = stored.filter(|column| self.sidecar.lacks(column.name())).collect();
        let old = format!("Old schema: {sidecar}.vreplication lacks {}", listing(&lacking));
        if lacking.contains(&&Column::Tags) {
            section.fault(format!("{old}. Nothing can be tagged here before Vitess 12; upgrade."));
        } else if !lacking.is_empty() {
            section.warning(format!("{old}, shown as NULL until Vitess is upgraded."));
        }
    }

    fn judge_grants(&self, section: &mut ReportSection) {
        let (grants, needs) = (&self.server.grants, self.needs());
        let (account, sidecar) = (&grants.account, &self.spec.sidecar);
        let unreadable = self.sidecar.unreadable_tables.iter();
        let mut missing: Vec<_> =
            unreadable.map(|it| format!("SELECT on {sidecar}.{it}")).collect();
        match &self.sidecar.unwritable_columns[..] {
            [] => {}
            // Accounts that were made before `overrides` lack it, and can do all else.
            [only] if *only == Column::Options.name() => section.warning_mended_by(
                format!("{account} cannot write `overrides`. To allow it, run on the primary:"),
                needs.granting(account, Vec::new()),
            ),
            columns => {
                missing.push(format!("UPDATE ({}) on {sidecar}.vreplication", columns.join(", ")))
            }
        }
        if !missing.is_empty() {
            section.fault_mended_by(
                format!("Missing grant: {account} lacks {}. Run on the primary:", listing(missing)),
                needs.granting(account, Vec::new()),
            );
        }
        let excess = grants.excess(&needs);
        if !excess.is_empty() {
            let danger = match grants.overrides_read_only() {
                true => ", and can write to a demoted primary",
                false => "",
            };
            section.fault_mended_by(
                format!(
                    "Too wide a grant: {account} has {}{danger}. If anything else uses the \
                     account, give the proxy one of its own. If not, run on the primary:",
                    listing(excess)
                ),
                grants.narrowing(&needs),
            );
        }
    }

    fn needs(&self) -> Needs<'_> {
        let mut needs = Needs::default();
        for (spec, sidecar) in [(self.spec, self.sidecar)].iter().chain(&self.on_server) {
            if !needs.has_sidecar(&spec.sidecar) {
                let columns = Writable::granted_columns().filter(|column| !sidecar.lacks(column));
                needs.sidecars.push((&spec.sidecar, columns.collect()));
            }
        }
        let silent = self.fleet.iter().filter(|shard| !matches!(shard.mysql, Some(Ok(_))));
        needs.possible_sidecars = silent.map(|shard| shard.spec.sidecar.as_str()).collect();
        if let JournalLocation::Mysql { server, database } = &self.config.journal
            && server.account.user == self.config.mysql.user
        {
            needs.journal = Some(database);
        }
        needs
    }

    /// Which rows are this shard's: those with its `db_name`, and no other shard's as well.
    fn judge_rows(&self, section: &mut ReportSection) {
        let ShardSpec { sidecar, db_name, .. } = self.spec;
        let sharing = self.on_server.iter().map(|(spec, _)| *spec);
        let sharing: Vec<_> = sharing.filter(|other| other.sidecar == *sidecar).collect();
        let twins =
            sharing.iter().filter(|other| other.db_name == *db_name && **other != self.spec);
        let twins = listing(twins.map(|other| name(other)));
        if !twins.is_empty() {
            section.fault(format!(
                "These are the same rows as {twins}: one server, sidecar and db_name. Every stream \
                 would show twice. Correct `mysql` or `db_name`."
            ));
        }
        if self.sidecar.columns.is_empty() {
            return;
        }
        let streams = &self.sidecar.streams_by_db_name;
        let own = streams.get(db_name).copied().unwrap_or_default();
        section.note(count(own, "stream"));
        let unclaimed =
            streams.iter().filter(|(name, _)| sharing.iter().all(|it| it.db_name != **name));
        let unclaimed =
            listing(unclaimed.map(|(name, n)| format!("{} under '{name}'", count(*n, "stream"))));
        if unclaimed.is_empty() {
            return;
        }
        if own == 0 && self.is_listed() {
            section.fault(format!(
                "No stream has db_name '{db_name}', but {sidecar}.vreplication has {unclaimed}, \
                 which no shard here claims. Correct `db_name`, or list that shard too."
            ));
        } else {
            section.warning(format!(
                "The proxy does not show {unclaimed}: no known shard on this server has that db_name."
            ));
        }
    }
}
