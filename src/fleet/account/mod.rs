//! Creating the proxy's account on a shard's primary, through its tablet.
//!
//! `vrproxy setup` and a running proxy's [`Keeper`] both find a [`Lack`], make an [`AccountPlan`] for it,
//! fit that to the shard, and run it. Whichever does:
//!
//! - The statements run in the sidecar database. Streams take one that runs elsewhere for a DDL.
//! - They go into the binary log, so that the replicas have the account when one is promoted.
//! - They are sent only to a primary that can commit them at once: see [`semi_sync`].
//! - Only the password's hash leaves the proxy.
//! - An account that the proxy cannot log in to is neither altered, nor granted anything, nor
//!   overridden by one with a narrower host.

mod grant;
mod hash;
mod host;
mod keeper;
mod obstacle;
mod semi_sync;

use std::net::IpAddr;

use secrecy::ExposeSecret;

pub(crate) use self::grant::{current, grants, identifier, name};
pub(crate) use self::host::refused_host;
pub(super) use self::keeper::Keeper;
pub(crate) use self::obstacle::Obstacle;
use self::obstacle::tablet_failed;
use self::semi_sync::SemiSync;
use crate::cluster::{Rpc, ShardSpec};
use crate::config::Config;
use crate::sql;
use crate::stream::Writable;
use crate::vitess::Dba;

/// The longest that `caching_sha2_password` takes.
const PASSWORD_BYTES: usize = 256;

/// What a login has shown a shard to lack.
#[derive(Clone, Debug)]
pub(crate) enum Lack {
    /// The login was refused, in these words.
    Account { refusal: String },
    /// This account logs in, and lacks a grant.
    Grant { account: String },
}

/// The statements that supply what one shard lacks.
pub(crate) struct AccountPlan<'a> {
    /// As SQL spells it.
    pub account: String,
    /// `None` if only grants are lacking.
    new: Option<NewAccount>,
    columns: Vec<&'static str>,
    shard: &'a ShardSpec,
    config: &'a Config,
}

/// A primary that a plan has been fitted to.
pub(crate) struct FittedPrimary {
    dba: Dba,
    semi_sync: SemiSync,
}

struct NewAccount {
    host: String,
    own_address: IpAddr,
}

impl<'a> AccountPlan<'a> {
    /// Plans for the newest Vitess, and asks the shard nothing.
    pub async fn new(
        lack: Lack,
        shard: &'a ShardSpec,
        config: &'a Config,
    ) -> Result<Self, Obstacle> {
        let (account, new) = match lack {
            // MySQL may take a login for that of an anonymous account, which is everybody's.
            Lack::Grant { account } if !account.starts_with(&sql::text(&config.mysql.user)) => {
                return Err(Obstacle::Refused(format!("MySQL logs the proxy in as {account}")));
            }
            Lack::Grant { account } => (account, None),
            Lack::Account { refusal } => {
                let new = NewAccount::new(&refusal, shard, config).await?;
                (name(&config.mysql.user, &new.host), Some(new))
            }
        };
        Ok(Self { account, new, columns: Writable::granted_columns().collect(), shard, config })
    }

    pub fn creates(&self) -> bool {
        self.new.is_some()
    }

    /// Makes sure that the statements can run and do no harm, and leaves out the columns that an
    /// older Vitess lacks. It changes nothing on the shard.
    pub async fn fit(&mut self) -> Result<FittedPrimary, Obstacle> {
        let (dba, db_name) = (self.dba().map_err(Obstacle::Tablet)?, &self.shard.db_name);
        let query = format!(
            "select @@global.read_only, \
             exists (select 1 from information_schema.schemata where schema_name = {}), \
             (select group_concat(column_name) from information_schema.columns \
              where table_schema = database() and table_name = 'vreplication')",
            sql::bytes(db_name.as_bytes())
        );
        let facts = dba.run(&query).await.map_err(tablet_failed)?.concat();
        let [read_only, has_keyspace, columns] = &facts[..] else {
            return Err(tablet_failed("it gave no row".into()));
        };
        // `vt_dba` can write to a read-only server, where that would be an errant transaction.
        if read_only != "0" {
            return Err(Obstacle::Refused("the tablet's MySQL is read-only".into()));
        }
        // On Kubernetes, a dead tablet's address may have gone to another cluster's.
        if has_keyspace != "1" {
            let cause = format!("the tablet has no database {db_name}, so it is not this shard's");
            return Err(Obstacle::Refused(cause));
        }
        // This also shows that the sidecar is the default database.
        self.columns.retain(|column| columns.split(',').any(|it| it == *column));
        if self.columns.is_empty() {
            return Err(Obstacle::Refused("the tablet has not made _vt.vreplication yet".into()));
        }
        if let Some(new) = &self.new {
            new.check_vacant(&dba, &self.config.mysql.user).await?;
        }
        Ok(FittedPrimary { semi_sync: SemiSync::of(&dba).await?, dba })
    }

    /// Runs the statements, with what [`Self::fit`] returned.
    pub async fn run(
        &self,
        FittedPrimary { dba, semi_sync }: &FittedPrimary,
    ) -> Result<(), Obstacle> {
        // A statement that waits for the account hears the cause before its own time is up.
        semi_sync.try_commit(dba, self.config.limits.shard_timeout / 2).await?;
        for statement in self.statements(&self.hash()) {
            dba.run(&statement).await.map_err(tablet_failed)?;
        }
        Ok(())
    }

    /// A hash of the configured password, with a new salt.
    pub fn hash(&self) -> String {
        hash::caching_sha2(self.config.mysql.password.expose_secret().as_bytes())
    }

    /// The statements, for a person to run.
    pub fn script(&self, hash: &str) -> Vec<String> {
        let first = format!("USE {}", identifier(&self.shard.sidecar));
        [first].into_iter().chain(self.statements(hash)).map(|it| it + ";").collect()
    }

    /// SELECT comes last, so that an account that can read is complete.
    fn statements(&self, hash: &str) -> Vec<String> {
        let account = &self.account;
        let create = self.creates().then(|| {
            format!(
                "CREATE USER IF NOT EXISTS {account} IDENTIFIED WITH caching_sha2_password AS '{hash}'"
            )
        });
        let [select, update] = grants(account, &self.shard.sidecar, &self.columns);
        create.into_iter().chain([update, select]).collect()
    }

    fn dba(&self) -> Result<Dba, String> {
        let (ShardSpec { rpc, sidecar, .. }, config) = (self.shard, self.config);
        match rpc {
            // Such a tablet parses each statement to rewrite `_vt`, and its parser has no GRANT.
            _ if sidecar != "_vt" => {
                Err("a tablet whose sidecar is not _vt runs no CREATE USER or GRANT".into())
            }
            Rpc::At(address) => {
                Dba::new(address, &config.tablets, sidecar, config.limits.shard_timeout)
                    .map_err(|error| error.to_string())
            }
            Rpc::Down => Err("the tablet is shut down".into()),
            Rpc::NoTablet | Rpc::Unconfigured => Err("the shard has no tablet in `rpc`".into()),
        }
    }
}

impl NewAccount {
    async fn new(refusal: &str, shard: &ShardSpec, config: &Config) -> Result<Self, Obstacle> {
        let refused = |cause: &str| Obstacle::Refused(cause.into());
        if !(1..=PASSWORD_BYTES).contains(&config.mysql.password.expose_secret().len()) {
            return Err(refused("a new account needs a password of 1 to 256 bytes in [mysql]"));
        }
        let server = shard.mysql.as_ref().ok_or_else(|| refused("the shard has no primary"))?;
        let own_address = host::own_address(server, refusal)
            .await
            .map_err(|error| refused(&format!("there is no route to {server}: {error}")))?;
        let host = config.new_accounts.host.clone().unwrap_or_else(|| own_address.to_string());
        Ok(Self { host, own_address })
    }

    /// Fails if the account exists, or the refused login was to another of the same user.
    async fn check_vacant(&self, dba: &Dba, user: &str) -> Result<(), Obstacle> {
        let query = format!(
            "select host, host = '' or '{}' like host from mysql.user where user = {}",
            self.own_address,
            sql::bytes(user.as_bytes())
        );
        let mut vacancy = Ok(());
        for row in dba.run(&query).await.map_err(tablet_failed)? {
            let [host, is_like] = &row[..] else { continue };
            let account = name(user, host);
            if is_like == "1" || host::is_network_of(host, self.own_address) {
                return Err(Obstacle::Refused(format!(
                    "{account} exists and refuses the login; correct [mysql] or its account_host"
                )));
            }
            if host.eq_ignore_ascii_case(&self.host) {
                vacancy = Err(Obstacle::Elsewhere(account));
            }
        }
        vacancy
    }
}
