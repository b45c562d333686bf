//! `create_account`: a connection that finds a shard without the account has it made, and goes on.

use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Error, Opts};
use tokio::sync::OwnedMutexGuard;

use super::{AccountPlan, Lack, Obstacle, current, identifier};
use crate::cluster::ShardSpec;
use crate::config::Config;
use crate::fleet::{ShardFault, is_refused_login};
use crate::lock;
use crate::sql::code::TABLE_DENIED;

/// The least time between attempts on one shard, however many statements want it.
const PAUSE: Duration = Duration::from_secs(1);

/// Logs in to one shard's primary.
pub(in crate::fleet) struct Keeper {
    config: Arc<Config>,
    shard: Mutex<ShardSpec>,
    /// Held during an attempt, so that those who wait share its outcome.
    last: Arc<tokio::sync::Mutex<Option<Attempt>>>,
}

struct Attempt {
    lack: Discriminant<Lack>,
    ended: Instant,
    outcome: Result<(), Obstacle>,
}

impl Keeper {
    /// `None` unless the configuration asks for one.
    pub fn new(shard: &ShardSpec, config: &Arc<Config>) -> Option<Self> {
        config.new_accounts.automatic.then(|| Self {
            config: config.clone(),
            shard: Mutex::new(shard.clone()),
            last: Arc::default(),
        })
    }

    /// Takes the shard's latest record. A tablet may come and go while its MySQL stays.
    pub fn follow(&self, shard: &ShardSpec) {
        let mut known = lock(&self.shard);
        if *known != *shard {
            known.clone_from(shard);
        }
    }

    pub async fn connect(&self, options: &Opts) -> Result<Conn, ShardFault> {
        // Another proxy may be halfway through making the account. So a failed attempt is followed
        // by a login too, and a lack of the account may turn into one of its grants.
        let (mut tried, mut fault) = (Vec::new(), ShardFault::NoAccount);
        loop {
            let lack = match self.log_in(options).await? {
                Ok(conn) => return Ok(conn),
                Err(lack) if tried.contains(&discriminant(&lack)) => return Err(fault),
                Err(lack) => lack,
            };
            tried.push(discriminant(&lack));
            let last = self.last.clone().lock_owned().await;
            let shard = lock(&self.shard).clone();
            // In a task of its own, it is not cut short with the statement that happened to need it.
            let attempt = tokio::spawn(attempt(lack, shard, self.config.clone(), last));
            if let Ok(Err(obstacle)) = attempt.await {
                fault = ShardFault::AccountNotMade(obstacle.to_string());
            }
        }
    }

    /// An account that cannot read the streams was left half made, and counts as lacking.
    async fn log_in(&self, options: &Opts) -> Result<Result<Conn, Lack>, Error> {
        let mut conn = match Conn::new(options.clone()).await {
            Err(error) if is_refused_login(&error) => {
                let refusal =
                    if let Error::Server(it) = error { it.message } else { String::new() };
                return Ok(Err(Lack::Account { refusal }));
            }
            conn => conn?,
        };
        let sidecar = identifier(&lock(&self.shard).sidecar);
        match conn.query_drop(format!("select id from {sidecar}.vreplication limit 0")).await {
            Err(Error::Server(error)) if error.code == TABLE_DENIED => {
                let user: Option<Vec<u8>> = conn.query_first("select current_user()").await?;
                conn.disconnect().await?;
                let account = current(&String::from_utf8_lossy(&user.unwrap_or_default()));
                Ok(Err(Lack::Grant { account }))
            }
            // Any other refusal is for the statement to meet and report.
            Ok(()) | Err(Error::Server(_)) => Ok(Ok(conn)),
            Err(error) => Err(error),
        }
    }
}

async fn attempt(
    lack: Lack,
    shard: ShardSpec,
    config: Arc<Config>,
    mut last: OwnedMutexGuard<Option<Attempt>>,
) -> Result<(), Obstacle> {
    let kind = discriminant(&lack);
    if let Some(recent) = last.as_ref().filter(|it| it.ended.elapsed() < PAUSE)
        && (recent.outcome.is_ok() || recent.lack == kind)
    {
        return recent.outcome.clone();
    }
    let supply = async {
        let mut plan = AccountPlan::new(lack, &shard, &config).await?;
        let primary = plan.fit().await?;
        plan.run(&primary).await?;
        let done = if plan.creates() { "created" } else { "completed" };
        tracing::info!(%shard, account = plan.account, "{done} the proxy's account");
        Ok::<_, Obstacle>(())
    };
    let outcome = supply.await;
    if let Err(obstacle) = &outcome
        && last.as_ref().is_none_or(|it| it.outcome != outcome)
    {
        tracing::warn!(%shard, cause = obstacle.to_string(), "cannot create the proxy's account");
    }
    *last = Some(Attempt { lack: kind, ended: Instant::now(), outcome: outcome.clone() });
    outcome
}
