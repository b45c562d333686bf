//! Gives each primary the proxy's account, and prints what became of each.

use std::collections::HashMap;
use std::fmt;

use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;

use super::say;
use crate::check::{self, printable};
use crate::cluster::ShardSpec;
use crate::config::{Config, TopologySource};
use crate::fleet::account::{AccountPlan, Lack, Obstacle};
use crate::vitess::Vtctld;

/// How many shards are served at once.
const PARALLEL_SHARDS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Run,
    /// Prints the statements in place of running them.
    DryRun,
    /// A dry run before there is a password. The statements have no hash, so that they cannot make
    /// an account whose password nobody knows.
    Preview,
}

/// Returns whether no shard has a fault.
pub(super) async fn supply(config: &Config, mode: Mode) -> bool {
    let shards = match shards(config).await {
        Ok(shards) => shards,
        Err(fault) => {
            say(format_args!("FAULT   {}", printable(&fault)));
            return false;
        }
    };
    // Shards on one server share the account, so they take turns.
    let turns: HashMap<_, _> = shards.iter().map(|it| (&it.mysql, Mutex::new(()))).collect();
    let serve = async |shard: &ShardSpec| {
        let _turn = turns[&shard.mysql].lock().await;
        let outcome = supply_one(shard, config, mode).await.unwrap_or_else(ShardReport::fault);
        (shard.to_string(), outcome)
    };
    let mut outcomes = stream::iter(&shards).map(serve).buffered(PARALLEL_SHARDS);
    let mut is_ok = true;
    while let Some((shard, ShardReport { label, text, statements })) = outcomes.next().await {
        say(format_args!("{label:<8}{}", printable(&format!("{shard}: {text}"))));
        statements.iter().for_each(|it| say(format_args!("            {}", printable(it))));
        is_ok &= label != Label::Fault;
    }
    is_ok
}

async fn shards(config: &Config) -> Result<Vec<ShardSpec>, String> {
    let (address, grpc) = match &config.topology {
        TopologySource::Listed(shards) => return Ok(shards.clone()),
        TopologySource::Vtctld { address, grpc } => (address, grpc),
    };
    let vtctld = Vtctld::new(address, grpc).map_err(|error| error.to_string())?;
    match vtctld.excluding(&config.excluded_keyspaces).discover(config.limits.shard_timeout).await {
        Ok(found) => {
            for name in &config.excluded_keyspaces {
                let (label, text) = match found.excluded.contains(name) {
                    true => (Label::Excluded, "is left alone"),
                    false => (Label::Warning, "is in exclude_keyspaces, and is no keyspace"),
                };
                say(format_args!("{label:<8}{name}: {text}"));
            }
            Some(found.shards).filter(|shards| !shards.is_empty()).ok_or_else(|| {
                format!("vtctld {address}: no shard has a primary. Is it the right cluster's?")
            })
        }
        Err(cause) => Err(format!(
            "vtctld {address} is unreachable: {cause}. Check that this is its --grpc-port. TLS \
             and credentials go into the configuration, under [vitess] and [tablets]."
        )),
    }
}

async fn supply_one(shard: &ShardSpec, config: &Config, mode: Mode) -> Result<ShardReport, String> {
    let Some(lack) = check::lack(shard, config).await? else {
        return Ok(ShardReport::new(Label::Ok, "has the account and its grants"));
    };
    let mut plan = AccountPlan::new(lack, shard, config).await.map_err(|it| it.to_string())?;
    let done = match plan.fit().await {
        Ok(primary) if mode == Mode::Run => plan.run(&primary).await,
        fitted => fitted.map(drop),
    };
    let with_statements = |outcome| {
        let hash = if mode == Mode::Preview { "<hash>".into() } else { plan.hash() };
        ShardReport { statements: plan.script(&hash), ..outcome }
    };
    match done {
        Ok(()) if mode == Mode::Run => Ok(confirm(&plan, shard, config).await),
        Ok(()) => Ok(with_statements(ShardReport::new(Label::ToDo, "its tablet would run"))),
        Err(Obstacle::Tablet(cause)) => {
            Ok(with_statements(ShardReport::fault(format!("{cause}. Run on the primary's MySQL:"))))
        }
        Err(Obstacle::Refused(cause)) => Err(cause),
        Err(elsewhere @ Obstacle::Elsewhere(_)) => Ok(ShardReport::new(Label::Warning, elsewhere)),
    }
}

/// Tries the account that a plan has just supplied.
async fn confirm(plan: &AccountPlan<'_>, shard: &ShardSpec, config: &Config) -> ShardReport {
    let account = &plan.account;
    match check::lack(shard, config).await {
        Ok(None) if plan.creates() => ShardReport::new(Label::Created, account),
        Ok(None) => ShardReport::new(Label::Granted, account),
        // It may be meant for another machine.
        Ok(Some(Lack::Account { .. })) if config.new_accounts.host.is_some() => ShardReport::new(
            Label::Warning,
            format!("created {account}, which this machine cannot log in to"),
        ),
        Ok(Some(_)) => ShardReport::fault(format!(
            "{account} is made, and does not work. Behind NAT, set `account_host` to the address \
             that MySQL sees. Otherwise run vrproxy check"
        )),
        Err(cause) => ShardReport::fault(format!("{account} is made, but {cause}")),
    }
}

/// What is printed for one shard.
struct ShardReport {
    label: Label,
    text: String,
    statements: Vec<String>,
}

impl ShardReport {
    fn new(label: Label, text: impl fmt::Display) -> Self {
        Self { label, text: text.to_string(), statements: Vec::new() }
    }

    fn fault(text: String) -> Self {
        Self::new(Label::Fault, text)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Label {
    Ok,
    Created,
    Granted,
    ToDo,
    Excluded,
    Warning,
    Fault,
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ok => "ok",
            Self::Created => "created",
            Self::Granted => "granted",
            Self::ToDo => "to do",
            Self::Excluded => "skipped",
            Self::Warning => "warning",
            Self::Fault => "FAULT",
        })
    }
}
